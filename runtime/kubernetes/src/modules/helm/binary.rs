//! Finds and runs helm. No shell is involved, and no text of a task can become a flag.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use parking_lot::Mutex;
use rolecall_engine::builtin::{Output, run_process};
use rolecall_engine::{Args, Context, ModuleError};
use rolecall_template::filters::shell_quote;
use rolecall_template::{Map, Value};
use tempfile::TempDir;

use super::{Step, failed_to, text};
use crate::modules::program::{find_program, is_program};

/// A major and a minor version.
pub(super) type Version = (u32, u32);

/// The version that each binary has given, with the time at which the binary was written.
static VERSIONS: Mutex<Vec<(PathBuf, Option<SystemTime>, String)>> = Mutex::new(Vec::new());

/// The binary that `binary_path` names from `folder`, or else the `helm` in the folders of `search`, which is a `PATH`.
/// The error is the message for a role's author.
pub fn find_helm(binary_path: Option<&str>, search: &str, folder: &Path) -> Result<PathBuf, String> {
    let name = binary_path.unwrap_or("helm");
    if name.contains('/') {
        let path = folder.join(name);
        let cause = if path.exists() { "it is not an executable file" } else { "No such file or directory" };
        return Some(path)
            .filter(|path| is_program(path))
            .ok_or(format!("Failed to find the helm binary at {name}: {cause}"));
    }
    find_program(name, search, folder).ok_or_else(|| {
        format!(
            "Failed to find required executable \"{name}\" in paths: {search}. Install Helm 3 or 4, or set binary_path"
        )
    })
}

/// The arguments of one call of helm, and its standard input.
#[derive(Default)]
pub(super) struct Line {
    words: Vec<String>,
    /// Values and passwords go here, where no other process sees them.
    pub(super) input: String,
}

impl Line {
    pub(super) fn new(words: &[&'static str]) -> Self {
        Self { words: words.iter().map(|word| (*word).to_owned()).collect(), input: String::new() }
    }

    pub(super) fn flag(&mut self, is_set: bool, flag: &'static str) -> &mut Self {
        if is_set {
            self.words.push(flag.to_owned());
        }
        self
    }

    /// Adds a flag with its value, if there is one. They are one word, so the value is never read as a flag.
    pub(super) fn option(&mut self, flag: &'static str, value: Option<impl std::fmt::Display>) -> &mut Self {
        self.words.extend(value.map(|value| format!("{flag}={value}")));
        self
    }

    /// Adds the value of the parameter `name` as a positional argument.
    pub(super) fn operand(&mut self, name: &str, value: &str) -> Step<&mut Self> {
        if value.is_empty() || value.starts_with('-') {
            return Err(ModuleError::new(format!("{name} must not be empty or start with a dash")));
        }
        self.words.push(value.to_owned());
        Ok(self)
    }
}

/// The helm of one task.
pub(super) struct Helm<'a> {
    pub(super) context: Context<'a>,
    /// Whether the run's cluster is simulated, so that helm may only render.
    pub(super) is_simulated: bool,
    path: PathBuf,
    /// Such as `3.19.0+conda-forge`.
    version: String,
    environment: Vec<(String, String)>,
    /// Private files, which go with the task.
    scratch: RefCell<Option<TempDir>>,
    warnings: RefCell<Vec<String>>,
}

impl<'a> Helm<'a> {
    pub(super) fn find(args: &Args, context: &Context<'a>) -> Step<Self> {
        let (path, version, scratch, warnings) = Default::default();
        let environment = context.child_environment()?;
        let mut helm = Self { context: *context, is_simulated: false, path, version, environment, scratch, warnings };
        let search = helm.variable("PATH").unwrap_or_default();
        helm.path = find_helm(text(args, "binary_path"), &search, context.start_dir()).map_err(ModuleError::new)?;
        helm.version = helm.ask_version()?;
        if !helm.is_at_least((3, 0)) {
            let message = format!("Helm version must be >= 3.0.0, current version is {}", helm.version);
            return Err(ModuleError::new(message));
        }
        Ok(helm)
    }

    fn ask_version(&self) -> Step<String> {
        let written = self.path.metadata().and_then(|file| file.modified()).ok();
        let known = VERSIONS.lock().iter().find(|(path, time, _)| *path == self.path && *time == written).cloned();
        if let Some((.., version)) = known {
            return Ok(version);
        }
        let line = Line::new(&["version"]);
        let output = self.try_run(&line)?;
        let version = output.stdout.split('"').nth(1).and_then(|quoted| quoted.strip_prefix('v'));
        let version = version.ok_or_else(|| self.failure("Unable to determine Helm version", &line, &output))?;
        let mut versions = VERSIONS.lock();
        // A role may download helm to a new temporary folder on each run.
        versions.retain(|(path, ..)| *path != self.path && path.exists());
        versions.push((self.path.clone(), written, version.to_owned()));
        Ok(version.to_owned())
    }

    pub(super) fn is_at_least(&self, wanted: Version) -> bool {
        let mut numbers = self.version.split(|letter: char| !letter.is_ascii_digit()).map(|part| part.parse().ok());
        let mut next = || numbers.next().flatten().unwrap_or(0);
        (next(), next()) >= wanted
    }

    /// What to say of a parameter that this helm is too old for, if it is.
    pub(super) fn lacks(&self, name: &str, (major, minor): Version) -> Option<String> {
        let message = || format!("{name} requires helm >= {major}.{minor}.0, current version is {}", self.version);
        (!self.is_at_least((major, minor))).then(message)
    }

    /// Fails if the task sets a parameter that came with a later version.
    pub(super) fn require(&self, args: &Args, versions: &[(&str, Version)]) -> Step<()> {
        let mut set = versions.iter().filter(|(name, _)| args.get(name).is_some_and(Value::is_truthy));
        set.find_map(|(name, version)| self.lacks(name, *version)).map_or(Ok(()), |text| Err(ModuleError::new(text)))
    }

    /// A variable that is not empty, as helm would see it.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let own = self.environment.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    pub(super) fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.environment.push((name.to_owned(), value.into()));
    }

    /// Writes a file that only this user can reach, and gives its path.
    pub(super) fn write_private(&self, name: &str, content: &str) -> Step<PathBuf> {
        let write = || {
            let mut slot = self.scratch.borrow_mut();
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let make = || tempfile::Builder::new().prefix("helm-").permissions(private).tempdir();
            let folder = slot.take().map_or_else(make, Ok)?;
            let path = slot.insert(folder).path().join(name);
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(&path, content)?;
            // Helm warns about a kubeconfig that others may read.
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).map(|()| path)
        };
        write().map_err(failed_to("write a temporary file for helm"))
    }

    /// Runs it, whatever its exit code.
    pub(super) fn try_run(&self, line: &Line) -> Step<Output> {
        let mut command = Command::new(&self.path);
        command.args(&line.words).current_dir(self.context.start_dir()).envs(self.environment.iter().cloned());
        Ok(run_process(&mut command, line.input.as_bytes(), self.context.control())?)
    }

    /// Runs it, and fails the task if it fails.
    pub(super) fn run(&self, line: &Line) -> Step<Output> {
        let output = self.try_run(line)?;
        if output.code == 0 { Ok(output) } else { Err(self.command_failure(line, &output)) }
    }

    pub(super) fn command_failure(&self, line: &Line, output: &Output) -> ModuleError {
        let Output { code, stdout, stderr } = output;
        let message =
            format!("Failure when executing Helm command. Exited {code}.\nstdout: {stdout}\nstderr: {stderr}");
        self.failure(&message, line, output)
    }

    fn failure(&self, message: &str, line: &Line, output: &Output) -> ModuleError {
        ModuleError::Failed(self.result(false, line, output).with("rc", output.code).with("msg", message))
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.warnings.borrow_mut().push(message.into());
    }

    /// What most results have: `changed`, `command`, the output, and the warnings so far.
    pub(super) fn result(&self, changed: bool, line: &Line, output: &Output) -> Map {
        let program = self.path.to_string_lossy();
        let words = std::iter::once(&*program).chain(line.words.iter().map(String::as_str));
        let command = words.map(shell_quote).collect::<Vec<_>>().join(" ");
        let mut result = output.to_result().with("changed", changed).with("command", command);
        result.remove("rc");
        let warnings = self.warnings.borrow();
        if !warnings.is_empty() {
            result.insert("warnings", warnings.iter().map(String::as_str).collect::<Value>());
        }
        result
    }
}
