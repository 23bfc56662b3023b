//! The parts of results that several modules share.

use rolecall_engine::{Args, Context, ModuleError};
use rolecall_template::{Map, Value, map};

use crate::Error;
use crate::object::diff;

/// A task's failure whose message is `doing`, such as `Failed to create object`, and then the server's own answer.
/// Roles read the HTTP status from `error` and `status`, and its name from `reason`.
pub fn failure(doing: &str, error: &Error) -> ModuleError {
    if let Error::Interrupted { source, .. } = error {
        return source.clone().into();
    }
    let Some(refusal) = error.api() else { return ModuleError::new(format!("{doing}: {error}")) };
    ModuleError::new(format!("{doing}: {}", refusal.body))
        .with("reason", refusal.code.canonical_reason())
        .with("error", refusal.code.as_u16())
        .with("status", refusal.code.as_u16())
}

impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Api(_) | Error::Interrupted { .. } => failure("The API server refused a request", &error),
            other => Self::new(other.to_string()),
        }
    }
}

/// The failure of a task that needs an object which is not there.
pub(super) fn missing(target: &crate::Target) -> ModuleError {
    failure(crate::access::RETRIEVING, &crate::ApiError::not_found(target).into())
}

/// `object` without the task's `hidden_fields`, which are paths such as `metadata.managedFields`.
pub(super) fn without_hidden_fields(mut object: Value, args: &Args) -> Value {
    for path in args.strings("hidden_fields") {
        let mut keys = path.split('.');
        let last = keys.next_back().unwrap_or_default();
        let holder = keys.try_fold(&mut object, |value, key| value.as_map_mut()?.get_mut(key));
        if let Some(holder) = holder.and_then(Value::as_map_mut) {
            holder.remove(last);
        }
    }
    object
}

/// In diff mode, adds what differs between `before` and `after` to `result`.
pub(super) fn add_diff(result: &mut Map, before: Option<&Value>, after: &Value, args: &Args, context: &Context<'_>) {
    if context.diff_mode() {
        let shown = |object: Option<&Value>| {
            let object = object.map(|object| without_hidden_fields(diff::significant(object), args));
            object.as_ref().and_then(Value::as_map).cloned().unwrap_or_default()
        };
        let (before, after) = (shown(before), shown(Some(after)));
        let sides = map! { "before" => diff::differing_part(&before, &after), "after" => diff::differing_part(&after, &before) };
        result.insert("diff", if before == after { Map::new() } else { sides });
    }
}

/// The task's selectors of one sort, as one.
pub(super) fn joined(args: &Args, name: &str) -> String {
    args.strings(name).collect::<Vec<_>>().join(",")
}

pub(super) fn any_changed(results: &[Map]) -> bool {
    results.iter().any(|result| result.get("changed").is_some_and(Value::is_truthy))
}
