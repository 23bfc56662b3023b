//! Whether the helm modules and the kustomize lookup will find their binaries.

use std::path::Path;

use rolecall_engine::{BinaryUse, Finding, Severity};
use rolecall_kubernetes::{find_helm, find_kustomize};

use crate::dockerfile::Dockerfile;

/// What to say of a task that runs a binary. A Dockerfile that names it is taken to install it where the task looks.
pub(super) fn finding(used: &BinaryUse, dockerfile: &Dockerfile) -> Option<Finding> {
    let (path, search) = (used.path.as_deref(), std::env::var("PATH").unwrap_or_default());
    let (programs, found): (&[&str], _) = if used.module.contains("helm") {
        (&["helm"], find_helm(path, &search, Path::new(".")))
    } else if used.module.ends_with("kustomize") {
        (&["kustomize", "kubectl"], find_kustomize(path, &search, Path::new(".")))
    } else {
        return None;
    };
    if programs.iter().any(|program| dockerfile.names_program(program)) {
        return None;
    }
    let programs = programs.join(" or ");
    let (severity, message) = match found {
        Err(message) if used.is_certain => (Severity::Error, message),
        Err(message) => (Severity::Warning, message),
        Ok(_) if dockerfile.exists() => (Severity::Warning, format!("the Dockerfile does not install {programs}")),
        Ok(_) => return None,
    };
    let help = format!("{} runs the {programs} binary, which neither image has; copy it into yours", used.module);
    Some(Finding::new(severity, "missing-binary", message, used.location.clone()).help(help))
}
