//! The modules that work on a node: `k8s_drain` and `k8s_taint`.

pub(super) mod drain;
mod pods;
mod python_model;
pub(super) mod taint;

use rolecall_engine::{Args, ModuleError};
use rolecall_template::{Map, Value, map};

use crate::access::{Base, Failure, RETRIEVING};
use crate::run::{Verb, Write};
use crate::{Access, PatchType, Target, failure};

/// The node that the task names.
fn named_node(access: &Access<'_>, args: &Args) -> Result<Target, ModuleError> {
    let node = Target::new(&access.kind("v1", "Node")?, None, args.str("name"));
    if node.name.is_none() {
        return Err(ModuleError::new("'name' must not be empty"));
    }
    Ok(node)
}

/// Sets the fields in `spec`.
fn patch(access: &Access<'_>, node: &Target, base: Base<'_>, spec: Map) -> Result<Value, Failure> {
    let body = base.guard(map! { "spec" => spec }).into();
    let send =
        || access.write(Write::new(node, None, Verb::Patch(PatchType::Merge), body)?.before(base.existing).once());
    send().map_err(Failure::of("Failed to patch node due to"))
}

/// The task's failure for a node that could not be read or patched.
fn node_failure(node: &Target, failed: Failure) -> ModuleError {
    if failed.doing != RETRIEVING {
        return failed.into();
    }
    failure(&format!("Failed to retrieve node '{}' due to", node.name.as_deref().unwrap_or_default()), &failed.error)
}
