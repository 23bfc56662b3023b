//! The ways in which a call to a Python plugin ends without a value.

use std::time::Duration;

use rolecall_template::{Error, ErrorKind};

use crate::catalog::Kind;
use crate::options::TIME_LIMIT_VARIABLE;

/// Each message continues a sentence that starts with the plugin.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "is not native and needs Python with ansible-core, but {0}; build on Rolecall's full image, which has both"
    )]
    Unavailable(String),
    #[error("was not found; check its spelling, and that its collection is installed")]
    Missing,
    #[error("failed: {0}")]
    Failed(String),
    #[error("used an undefined value: {0}")]
    Undefined(String),
    #[error("failed: its Python worker {0}")]
    Died(String),
    #[error("was stopped at its time limit of {0:?}, which {TIME_LIMIT_VARIABLE} sets")]
    TimedOut(Duration),
    #[error("failed: its Python worker cannot be reached: {0}")]
    Unreachable(#[from] std::io::Error),
    #[error("failed: its Python worker sent what cannot be read: {0}")]
    Garbled(String),
    /// An error of the engine's own, which passes unchanged.
    #[error(transparent)]
    Engine(#[from] Error),
}

impl Fault {
    /// Whether the worker said so itself, and so is fit for another call.
    pub(crate) fn is_answer(&self) -> bool {
        matches!(self, Self::Missing | Self::Failed(_) | Self::Undefined(_))
    }

    pub(crate) fn into_error(self, kind: Kind, name: &str) -> Error {
        let error_kind = match (&self, kind) {
            (Self::Engine(error), _) => return error.clone(),
            (Self::Undefined(_), _) => ErrorKind::Undefined,
            // `errors='ignore'` is for a lookup that found nothing, not for one that could not run.
            (Self::Failed(_), Kind::Lookup) => ErrorKind::Lookup,
            _ => ErrorKind::Evaluation,
        };
        Error::new(error_kind, format!("the {} '{name}' {self}", kind.word()))
    }
}
