//! The chart that a task names: where it comes from, what it says of itself, and whether its files have changed.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rolecall_engine::{Args, Context, ModuleError, Param};
use rolecall_template::{Origin, Text, Value, yaml};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::binary::{Helm, Line};
use super::{Step, text};

/// The kernel stamps files from a clock that lags by up to a tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// `helm dependency update` writes the time into these.
const LOCK_FILES: [&str; 2] = ["Chart.lock", "requirements.lock"];

/// The parameters that `helm` and `helm_template` share, but for `chart_ref` and the values.
pub(super) fn params() -> [Param; 6] {
    [
        Param::str("chart_repo_url"),
        Param::str("chart_version"),
        Param::bool("dependency_update").aliases(&["dep_up"]),
        Param::bool("update_repo_cache"),
        Param::bool("disable_hook"),
        Param::bool("plain_http"),
    ]
}

pub(super) fn reference(args: &Args) -> &str {
    args.str("chart_ref").unwrap_or_default()
}

/// Adds the flags that say where to get the chart.
pub(super) fn add_source(line: &mut Line, args: &Args) {
    line.option("--version", text(args, "chart_version"))
        .option("--repo", text(args, "chart_repo_url"))
        .flag(args.flag("insecure_skip_tls_verify") || args.flag("insecure_registry"), "--insecure-skip-tls-verify")
        .flag(args.flag("plain_http"), "--plain-http");
}

/// The chart's folder or archive, unless helm would download it.
pub(super) fn local_path(args: &Args, context: &Context<'_>) -> Option<PathBuf> {
    let path = context.start_dir().join(text(args, "chart_ref")?);
    (text(args, "chart_repo_url").is_none() && path.exists()).then_some(path)
}

pub(super) fn update_repositories(helm: &Helm<'_>, args: &Args) -> Step<()> {
    if args.flag("update_repo_cache") { helm.run(&Line::new(&["repo", "update"])).map(drop) } else { Ok(()) }
}

/// The content of its `Chart.yaml`.
pub(super) fn metadata(helm: &Helm<'_>, args: &Args) -> Step<Value> {
    let mut line = Line::new(&["show", "chart"]);
    add_source(line.operand("chart_ref", reference(args))?, args);
    Ok(yaml::parse(&helm.run(&line)?.stdout, Origin::Data)?)
}

/// The `chart` and `app_version` that `helm list` shows for a chart with this metadata.
pub(super) fn versions(metadata: &Value) -> (String, String) {
    let field = |name| metadata.get(name).map(Value::to_string).unwrap_or_default();
    (format!("{}-{}", field("name"), field("version")), field("appVersion"))
}

/// Does what `dependency_update` asks for before an upgrade. A chart that is downloaded is left to `helm install`.
pub(super) fn update_dependencies(helm: &Helm<'_>, args: &Args, metadata: &Value) -> Step<()> {
    if !metadata.get("dependencies").is_some_and(Value::is_truthy) {
        helm.warn("There is no dependencies block defined in Chart.yaml, so dependency_update does nothing");
    } else if local_path(args, &helm.context).is_some() {
        helm.run(Line::new(&["dependency", "update"]).operand("chart_ref", reference(args))?)?;
    } else if !args.flag("replace") {
        return Err(ModuleError::new("dependency_update needs a chart on disk, or else the 'replace' option"));
    }
    Ok(())
}

/// A digest of the chart in `folder`. There is none if the run that began at `started` has written anything there that
/// may differ each time.
pub(super) fn digest(folder: &Path, started: SystemTime, context: &Context<'_>) -> Option<String> {
    let counts = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || LOCK_FILES.contains(&&*name))
    };
    let mut hasher = Sha256::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(counts) {
        let entry = entry.ok()?;
        let path = entry.path();
        if !entry.file_type().is_file() {
            continue;
        }
        hasher.update(Sha256::digest(path.strip_prefix(folder).ok()?.as_os_str().as_encoded_bytes()));
        // An archive has its version in its name, and other bytes each time that it is packed.
        if path.extension().is_some_and(|ending| ending == "tgz") {
            continue;
        }
        let is_new = path.metadata().ok()?.modified().ok()? + CLOCK_TICK >= started;
        let content = std::fs::read(path).ok()?;
        let marked = || Value::from(context.mark_read(path, Text::data(String::from_utf8_lossy(&content))));
        if is_new && marked().is_volatile() {
            return None;
        }
        hasher.update(Sha256::digest(content));
    }
    folder.is_dir().then(|| hex::encode(&hasher.finalize()[..16]))
}
