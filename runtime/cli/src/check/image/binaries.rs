//! Whether the helm modules and the kustomize lookup will find their binaries.

use std::path::Path;

use rolecall_engine::lint::{BinaryUse, Finding, Violation};
use rolecall_kubernetes::{find_helm, find_kustomize};

use super::additions::Additions;
use crate::check::rules::MissingBinary;

/// What to say of a task that runs a binary. A Dockerfile that names it is taken to install it where the task looks.
pub(super) fn finding(used: &BinaryUse, additions: &Additions, has_dockerfile: bool) -> Option<Finding> {
    let (path, search) = (used.path.as_deref(), std::env::var("PATH").unwrap_or_default());
    let (programs, found): (&[&str], _) = if used.module.contains("helm") {
        (&["helm"], find_helm(path, &search, Path::new(".")))
    } else if used.module.ends_with("kustomize") {
        (&["kustomize", "kubectl"], find_kustomize(path, &search, Path::new(".")))
    } else {
        return None;
    };
    if programs.iter().any(|program| additions.names(program)) {
        return None;
    }
    let programs = programs.join(" or ");
    let (is_certain, message) = match found {
        Err(message) => (used.is_certain, message),
        Ok(_) if has_dockerfile => (false, format!("the Dockerfile does not install {programs}")),
        Ok(_) => return None,
    };
    let violation = MissingBinary::OfPlugin { message, plugin: used.module.to_string(), programs };
    Some(violation.at(used.location.clone()).doubtful_if(!is_certain))
}
