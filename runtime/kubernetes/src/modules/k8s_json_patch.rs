//! `kubernetes.core.k8s_json_patch`: applies a JSON patch to an object.

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, ParamType};
use rolecall_template::{Value, map};

use super::definitions::{name_params, named_target};
use super::hidden_fields::{self, hide};
use super::results::{add_diff, missing};
use crate::access::{Base, Failure, Intent, Wait, wait_params};
use crate::object::diff;
use crate::object::digest::{self, Exact};
use crate::run::{Verb, Write};
use crate::{Access, PatchType, Result, Target, connection_params};

pub(super) fn spec() -> ArgSpec {
    let patch = Param::list("patch").elements(ParamType::Dict).required();
    ArgSpec::new(
        name_params(&["kind", "name"])
            .into_iter()
            .chain([patch, hidden_fields::param()])
            .chain(wait_params())
            .chain(connection_params()),
    )
    .check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (access, wait) = (Access::new(args, context)?, Wait::from_args(args)?);
    let target = named_target(&access, args)?;
    let operations = args.get("patch").cloned().unwrap_or_default();
    if target.kind.is("", "Secret") {
        for operation in args.list("patch") {
            note_secrets(&access, &target, operation);
        }
    }
    let updated = access.update(&target, Intent::Once, |base| {
        let patched = base.existing.map(|existing| patch(&access, &target, &operations, existing, base));
        patched.transpose().map_err(Failure::of("Failed to patch existing object"))
    })?;
    let object = updated.after.clone().ok_or_else(|| missing(&target))?;
    let shown = |object| access.mark_state(&target, hide(object, args, context), args);
    let changed = hidden_fields::shows_change(&updated, args, context);
    let mut result = map! { "changed" => changed, "result" => shown(object.clone()) };
    add_diff(&mut result, updated.before.as_ref(), &object, args, context);
    let Some(wait) = wait.filter(|_| !context.check_mode()) else { return Ok(result) };
    let (waited, last) = access.wait_for(&target, &wait, &object)?;
    let result = result.with("result", shown(last)).with("duration", waited.seconds);
    if waited.succeeded {
        Ok(result)
    } else {
        Err(ModuleError::Failed(result.with("msg", "Resource update timed out")))
    }
}

/// The server quotes a patch that it refuses, so its data must be known before it is sent.
fn note_secrets(access: &Access<'_>, target: &Target, operation: &Value) {
    let field = operation.str_at(&["path"]).and_then(|path| path.split('/').nth(1));
    if let Some((field, value)) = field.zip(operation.get("value")) {
        let entries = value.as_map().cloned().unwrap_or_else(|| map! { "" => value });
        access.note_secrets(target, &map! { field => entries }.into());
    }
}

fn patch(access: &Access<'_>, target: &Target, operations: &Value, existing: &Value, base: Base<'_>) -> Result<Value> {
    // The operations may test any field, the status too.
    let outcome = || digest::of((Exact(operations), Exact(&diff::significant(existing))));
    if access.knows_outcome(outcome) {
        return access.skip(target, existing, operations);
    }
    let guard = base
        .version
        .map(|version| map! { "op" => "replace", "path" => "/metadata/resourceVersion", "value" => version });
    let body: Value = operations.as_list().into_iter().flatten().cloned().chain(guard.map(Value::from)).collect();
    let patched = access.write(Write::new(target, None, Verb::Patch(PatchType::Json), body)?.before(Some(existing)))?;
    // Only a patch that has changed nothing is known to change nothing the next time.
    if patched == *existing {
        access.remember_outcome(outcome);
    }
    Ok(patched)
}
