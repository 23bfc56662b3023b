//! What the controller does to an object around a run, for the commands that run a role without one.

use jiff::Timestamp;
use rolecall_kubernetes::object;
use rolecall_template::{Map, Text, Value};

use super::conditions::{self, RunStatus};
use crate::watches::Watch;

impl Watch {
    /// `object` as its run gets it: in this version, with the finalizer and, if it is new, the `Running` condition.
    pub fn as_first_run_sees(&self, object: &Value) -> Value {
        let mut seen = object.as_map().cloned().unwrap_or_default();
        seen.insert("apiVersion", Text::data(self.gvk.api_version()));
        if let Some(finalizer) =
            self.finalizer.as_ref().filter(|finalizer| !object::has_finalizer(object, &finalizer.name))
        {
            let names = object::finalizers(object).iter().cloned().chain([Text::data(finalizer.name.as_str()).into()]);
            seen.child_mut("metadata").insert("finalizers", names.collect::<Value>());
        }
        if self.manage_status && !conditions::of(object).iter().any(conditions::is_ours) {
            let running =
                conditions::updated(object, &RunStatus::Running, object::generation(object), Timestamp::UNIX_EPOCH);
            seen.child_mut("status").insert("conditions", running);
        }
        seen.into()
    }

    /// The status of `object` without the conditions that the controller keeps there.
    pub fn own_status(&self, object: &Value) -> Map {
        let mut status = object.get("status").and_then(Value::as_map).cloned().unwrap_or_default();
        if self.manage_status {
            let others: Value = conditions::of(object).iter().filter(|each| !conditions::is_ours(each)).collect();
            if others.is_truthy() {
                status.insert("conditions", others)
            } else {
                status.remove("conditions")
            };
        }
        status
    }
}
