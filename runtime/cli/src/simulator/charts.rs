//! The paths of a helm task, which are written for the image, on an author's machine.

use std::path::Path;

use rolecall_engine::{Args, normalize_path};
use rolecall_template::Value;

use crate::dockerfile::IMAGE_HOME;

/// `path`, or the project's file if it is one in the image's home that is not there.
fn in_project(path: &Value) -> Value {
    let missing = path.as_str().map(Path::new).filter(|path| !path.exists());
    let inside = missing.and_then(|path| path.strip_prefix(IMAGE_HOME).ok());
    inside.map_or_else(|| path.clone(), |inside| normalize_path(inside).as_path().into())
}

/// `args` with the project's own chart and values, and with the helm on `PATH` if the image's is not there.
pub(super) fn outside_image(args: &Args) -> Args {
    let has_helm =
        || rolecall_kubernetes::find_helm(None, &std::env::var("PATH").unwrap_or_default(), Path::new(".")).is_ok();
    let is_usable = |path: &&Path| !path.is_absolute() || path.exists() || !has_helm();
    args.clone()
        .with("binary_path", args.path("binary_path").filter(is_usable))
        .with("chart_ref", args.get("chart_ref").map(in_project))
        .with("values_files", args.list("values_files").iter().map(in_project).collect::<Value>())
}
