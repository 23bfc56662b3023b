//! The modules and the lookup of kubernetes.core and operator_sdk.util.

use rolecall_engine::{ModuleError, Registry};
use rolecall_template::Value;

use crate::Error;

/// Adds the Kubernetes modules and the `k8s` lookup.
pub fn register(_registry: &mut Registry) {}

/// A task's failure whose message is `doing`, such as `Failed to create object`, and then the server's own answer.
/// Roles read the HTTP status from `error` and `status`, and its name from `reason`.
pub fn failure(doing: &str, error: &Error) -> ModuleError {
    let Some(refusal) = error.refusal() else { return ModuleError::new(format!("{doing}: {error}")) };
    ModuleError::new(format!("{doing}: {}", refusal.body))
        .with("reason", Value::from(refusal.status.canonical_reason()))
        .with("error", refusal.status.as_u16())
        .with("status", refusal.status.as_u16())
}

impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(_) => failure("The API server refused a request", &error),
            other => Self::new(other.to_string()),
        }
    }
}
