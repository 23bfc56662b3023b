//! The `kubernetes.core.kustomize` lookup: the manifests that kustomize, or else kubectl, builds from a folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rolecall_engine::builtin::run_process;
use rolecall_engine::{ArgSpec, Args, Context, Param, ParamType};
use rolecall_template::{Error, Map, Result, Value};

use super::program::{find_program, is_program};

/// Each tool and its command, in order of preference.
const TOOLS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];

/// Like Ansible's, it passes over options that it does not know.
static SPEC: LazyLock<ArgSpec> = LazyLock::new(|| {
    let params = [
        Param::str("dir").default("."),
        Param::str("binary_path"),
        Param::list("opt_dirs").elements(ParamType::Str),
        Param::bool("enable_helm"),
        Param::raw("environment"),
    ];
    ArgSpec::new(params).open()
});

pub(super) fn run(_terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let args = SPEC.check("kustomize", options)?;
    let path = std::env::var("PATH").unwrap_or_default();
    let search = args.strings("opt_dirs").chain([path.as_str()]).collect::<Vec<_>>().join(":");
    let program = find_kustomize(args.str("binary_path"), &search, context.start_dir()).map_err(Error::lookup)?;
    let name = program.to_string_lossy();
    let (_, build) = TOOLS.iter().find(|(tool, _)| name.ends_with(tool)).ok_or_else(|| {
        Error::lookup(format!("unexpected tool provided as parameter {name}, expected one of kustomize, kubectl."))
    })?;
    let folder = args.str("dir").unwrap_or_default();
    let folder = if folder.starts_with('-') { format!("./{folder}") } else { folder.to_owned() };
    // A task's `environment` is for its module; Ansible keeps it from lookups.
    let of_run = context.options().child_environment.as_ref().map(|source| source.variables()).transpose()?;
    let mut command = Command::new(&program);
    command.arg(build).arg(folder).current_dir(context.start_dir());
    command.envs(of_run.unwrap_or_default()).envs(environment(&args)?);
    if args.flag("enable_helm") {
        command.arg("--enable-helm");
    }
    let output = run_process(&mut command, &[], context.control())?;
    if output.code != 0 {
        let (code, cause) = (output.code, output.stderr.trim_end());
        return Err(Error::lookup(format!("kustomize command failed. exit code: {code}, error: {cause}")));
    }
    Ok(vec![output.stdout.into()])
}

/// The binary that `binary_path` names from `folder`, or else the first of the tools in the folders of `search`, which is
/// a `PATH`. The error is the message for a role's author.
pub fn find_kustomize(binary_path: Option<&str>, search: &str, folder: &Path) -> Result<PathBuf, String> {
    let Some(name) = binary_path else {
        let found = TOOLS.iter().find_map(|(tool, _)| find_program(tool, search, folder));
        return found.ok_or_else(|| "Failed to find required executable 'kubectl' and 'kustomize' in paths".into());
    };
    let found = match name.contains('/') {
        true => Some(folder.join(name)).filter(|path| is_program(path)),
        false => find_program(name, search, folder),
    };
    found.ok_or_else(|| format!("Failed to find required executable '{name}', which is the binary_path of kustomize"))
}

/// The option `environment`: a mapping, or pairs such as `A=1 B=2`.
fn environment(args: &Args) -> Result<Vec<(String, String)>> {
    let pairs = match args.get("environment") {
        None => Some(Vec::new()),
        Some(Value::Map(all)) => Some(all.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()),
        Some(Value::Text(text)) => {
            let pairs = text.split_whitespace().map(|pair| pair.split_once('='));
            pairs.map(|pair| pair.map(|(name, value)| (name.into(), value.into()))).collect()
        }
        Some(_) => None,
    };
    pairs.ok_or_else(|| {
        Error::lookup("environment should be dict or string in the format key=value, with spaces between pairs")
    })
}
