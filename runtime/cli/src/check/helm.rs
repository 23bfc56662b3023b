//! Whether the helm modules will find their binary.

use std::path::Path;

use rolecall_engine::{BinaryUse, Finding, Severity};
use rolecall_kubernetes::find_helm;

use crate::dockerfile::Dockerfile;

/// What to say of a task that runs helm. A Dockerfile that names helm is taken to install it where the task looks.
pub(super) fn finding(used: &BinaryUse, dockerfile: &Dockerfile) -> Option<Finding> {
    if !used.module.contains("helm") || dockerfile.names_program("helm") {
        return None;
    }
    let search = std::env::var("PATH").unwrap_or_default();
    let (severity, message) = match find_helm(used.path.as_deref(), &search, Path::new(".")) {
        Err(message) if used.is_certain => (Severity::Error, message),
        Err(message) => (Severity::Warning, message),
        Ok(_) if dockerfile.exists() => (Severity::Warning, "the Dockerfile does not install helm".to_owned()),
        Ok(_) => return None,
    };
    let help = format!("{} runs the helm binary, which neither image has; copy it into yours", used.module);
    Some(Finding::new(severity, "missing-binary", message, used.location.clone()).help(help))
}
