//! The parts of results that several modules share.

use rolecall_engine::{Args, Context, ModuleError};
use rolecall_template::{Map, Value};

use super::hidden_fields::hide;
use crate::Error;
use crate::object::diff;
use crate::object::marks::without_marks;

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

/// In diff mode, adds what differs between `before` and `after` to `result`.
pub(super) fn add_diff(result: &mut Map, before: Option<&Value>, after: &Value, args: &Args, context: &Context<'_>) {
    if !context.diff_mode() {
        return;
    }
    let mut sides = Map::new();
    if before.is_none_or(|before| diff::differs(before, after)) {
        let shown =
            |object: Option<&Value>| object.and_then(|it| without_marks(it).as_map().cloned()).unwrap_or_default();
        let (before, after) = (shown(before), shown(Some(after)));
        for (name, side, other) in [("before", &before, &after), ("after", &after, &before)] {
            sides.insert(name, hide(diff::differing_part(side, other).into(), args, context));
        }
    }
    result.insert("diff", sides);
}

/// `result` with more `warnings`, which the engine also logs. With none, it has no such field.
pub(super) fn with_warnings(result: Map, more: impl IntoIterator<Item = String>) -> Map {
    let earlier = result.get("warnings").and_then(Value::as_list).into_iter().flatten().cloned();
    let all: Vec<Value> = earlier.chain(more.into_iter().map(Value::from)).collect();
    if all.is_empty() { result } else { result.with("warnings", all) }
}

/// The task's selectors of one sort, as one.
pub(super) fn joined(args: &Args, name: &str) -> String {
    args.strings(name).collect::<Vec<_>>().join(",")
}

pub(super) fn any_changed(results: &[Map]) -> bool {
    results.iter().any(|result| result.get("changed").is_some_and(Value::is_truthy))
}
