//! What modules and lookups share, apart from writing files.

pub(super) mod process;
pub(super) mod text;

use std::fmt::Display;

use rolecall_template::Value;

use crate::{Args, ModuleError, ModuleResult};

/// The result of one step of a module.
pub(super) type Step<T> = Result<T, ModuleError>;

/// Fails the task with `message`.
pub(super) fn fail<T>(message: impl Into<String>) -> Step<T> {
    Err(ModuleError::new(message))
}

/// `outcome` with `warnings` in its result, whether it is a success or a failure.
pub(super) fn warned(outcome: ModuleResult, warnings: impl IntoIterator<Item = String>) -> ModuleResult {
    let warnings: Vec<Value> = warnings.into_iter().map(Value::from).collect();
    match outcome {
        _ if warnings.is_empty() => outcome,
        Ok(result) => Ok(result.with("warnings", warnings)),
        Err(failure) => Err(failure.with("warnings", warnings)),
    }
}

/// Turns any error into a task's failure.
pub(super) trait OrFail<T> {
    /// The failure's message is `what`, then the cause.
    fn or_fail(self, what: impl Display) -> Step<T>;
}

impl<T, E: Display> OrFail<T> for Result<T, E> {
    fn or_fail(self, what: impl Display) -> Step<T> {
        self.map_err(|cause| ModuleError::new(format!("{what}: {cause}")))
    }
}

/// Refuses options that Ansible has and Rolecall cannot honour, when they are set to anything but empty or false.
pub(super) fn refuse_options(args: &Args, names: &[&str]) -> rolecall_template::Result<()> {
    match names.iter().find(|name| args.get(name).is_some_and(Value::is_truthy)) {
        Some(name) => Err(rolecall_template::Error::evaluation(format!("the option '{name}' is not supported"))),
        None => Ok(()),
    }
}
