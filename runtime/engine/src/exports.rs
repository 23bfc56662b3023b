//! What a run has handed to files and processes, so that text which comes back from them gets the right marks.

use std::cell::RefCell;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use indexmap::{IndexMap, IndexSet};
use rolecall_template::{Map, Text, Value};
use walkdir::WalkDir;

use crate::normalize_path;

/// The kernel stamps files from a clock that lags by up to a tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const MANIFEST_EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "tgz"];
/// Every file below a folder with one of these may end up in a manifest.
const PACKAGE_FILES: [&str; 3] = ["Chart.yaml", "kustomization.yaml", "kustomization.yml"];
const MOST_FOLDER_ENTRIES: usize = 2000;
const MOST_MANIFEST_BYTES: u64 = 4 << 20;

/// When the program was about to start its first process. No command has made a file that is older.
static FIRST_PROCESS: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// A file that a module has written.
#[derive(Default)]
struct File {
    /// What each task that wrote to it was given.
    inputs: Vec<Value>,
    /// Its text, if one task gave all of it.
    content: Option<Text>,
}

#[derive(Default)]
struct State {
    files: IndexMap<PathBuf, File>,
    /// When each process was started, and what it was given.
    processes: Vec<(SystemTime, Value)>,
    /// What the module at work has rendered.
    rendered: Option<Value>,
}

/// The files and processes of one run.
#[derive(Default)]
pub(crate) struct Exports(RefCell<State>);

/// The parts of `command` that could be paths.
fn words(command: &str) -> impl Iterator<Item = &Path> {
    command.split(|character: char| !(character.is_alphanumeric() || "/._-".contains(character))).map(Path::new)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| MANIFEST_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The files that kubectl or Helm would read for `path`: a manifest, a folder of them, a chart or a kustomization.
fn manifests(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_package = PACKAGE_FILES.iter().any(|name| path.join(name).exists());
    let entries = WalkDir::new(path).max_depth(if is_package { usize::MAX } else { 1 }).sort_by_file_name();
    let paths = entries.into_iter().take(MOST_FOLDER_ENTRIES).flatten().map(walkdir::DirEntry::into_path);
    paths.filter(move |path| is_package || is_manifest(path))
}

/// Whether `command` names the file, or a folder of it that is more than the root or `/tmp`.
fn mentions(command: &str, path: &Path) -> bool {
    words(command).any(|word| match word.components().count() {
        0 => false,
        parts if word.is_absolute() => word == path || (parts > 2 && path.starts_with(word)),
        _ => path.ancestors().take(2).any(|part| part.ends_with(word.strip_prefix(".").unwrap_or(word))),
    })
}

impl Exports {
    pub(crate) fn note_rendered(&self, rendered: &Value) {
        self.0.borrow_mut().rendered = Some(rendered.clone());
    }

    pub(crate) fn take_rendered(&self) -> Option<Value> {
        self.0.borrow_mut().rendered.take()
    }

    /// Notes that a module has written `path` from `args`. `content` is all of the file, where that is known.
    pub(crate) fn note_file(&self, path: PathBuf, args: Value, content: Option<&Value>) {
        let mut state = self.0.borrow_mut();
        let file = state.files.entry(path).or_default();
        file.content = content.and_then(Value::as_text).cloned();
        match content {
            Some(content) => file.inputs = vec![content.clone()],
            None => file.inputs.push(args),
        }
    }

    /// Notes a process. The result is all that its output is made from: `command`, and the files that it names.
    pub(crate) fn note_process(&self, command: Value) -> Value {
        let mut state = self.0.borrow_mut();
        let line = command.to_string();
        let files = state.files.iter().filter(|(path, _)| mentions(&line, path));
        let inputs: Value = std::iter::once(command).chain(files.map(|(_, file)| file.inputs.clone().into())).collect();
        state.processes.push((SystemTime::now(), inputs.clone()));
        inputs
    }

    /// The latest process, all files so far, and the manifests that the process names, if no run has made them.
    pub(crate) fn all(&self, base: &Path) -> Value {
        self.all_with_manifests_before(*FIRST_PROCESS, base)
    }

    fn all_with_manifests_before(&self, time: SystemTime, base: &Path) -> Value {
        let state = self.0.borrow();
        let process = state.processes.last().map(|(_, inputs)| inputs.clone());
        let command = process.as_ref().and_then(|inputs| inputs.as_list()?.first()).map(Value::to_string);
        let is_path =
            |word: &&Path| is_manifest(word) || word.components().count() > 1 + usize::from(word.is_absolute());
        let named: IndexSet<_> = command.iter().flat_map(|command| words(command)).filter(is_path).collect();
        let is_fixed = |path: &PathBuf| {
            let is_old = |file: &Metadata| file.modified().is_ok_and(|modified| modified + CLOCK_TICK < time);
            !path.ancestors().any(|part| state.files.contains_key(part))
                && path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.len() <= MOST_MANIFEST_BYTES && is_old(&file))
        };
        let fixed = named.iter().flat_map(|word| manifests(&normalize_path(&base.join(word)))).filter(is_fixed);
        let texts = fixed.filter_map(|path| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned().into()));
        let files = state.files.values().map(|file| file.inputs.clone().into());
        process.into_iter().chain(files).chain(texts).collect()
    }

    /// `read`, which was made from the file at `path`, with the marks of what was written there.
    pub(crate) fn mark_read(&self, path: &Path, read: Text) -> Text {
        let state = self.0.borrow();
        let file = state.files.get(path);
        if let Some(content) = file.and_then(|file| file.content.as_ref()).filter(|content| **content == read) {
            return content.clone().with_origin(read.origin()).with_flavor(read.flavor());
        }
        let mut inputs = Map::new();
        let mut is_volatile = false;
        if let Some(written) = file.map(|file| Value::from(file.inputs.clone())) {
            is_volatile = written.is_volatile();
            inputs.insert("written", written);
        }
        if let Some((started, _)) = state.processes.first()
            && path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time + CLOCK_TICK >= *started)
        {
            let all = || state.processes.iter().map(|(_, inputs)| inputs);
            let naming: Vec<_> = all().filter(|inputs| mentions(&inputs.to_string(), path)).cloned().collect();
            is_volatile |= file.is_none() || !naming.is_empty();
            inputs.insert(
                "processes",
                if naming.is_empty() && file.is_none() { all().cloned().collect() } else { naming },
            );
        }
        if is_volatile { Value::from(read).volatile(&inputs.into()).to_text() } else { read }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_given_the_chart_that_it_names_but_for_what_runs_have_written() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("chart/templates")).unwrap();
        for name in ["chart/Chart.yaml", "chart/templates/a.tpl", "chart/values.yaml", "extra.yaml", "other.yaml"] {
            fs::write(folder.path().join(name), format!("<{name}>")).unwrap();
        }
        let exports = Exports::default();
        exports.note_file(folder.path().join("chart/values.yaml"), Value::None, Some(&"given".into()));
        exports.note_process("helm upgrade shop ./chart -f extra.yaml".into());
        let count = |time| exports.all_with_manifests_before(time, folder.path()).to_string().matches('<').count();
        assert_eq!([count(SystemTime::now() + CLOCK_TICK * 2), count(SystemTime::UNIX_EPOCH)], [3, 0]);
    }

    #[test]
    fn a_command_names_a_file_by_its_path_its_folder_or_its_name() {
        let path = Path::new("/tmp/chart/values.yaml");
        for command in ["helm -f=/tmp/chart/values.yaml", "helm template /tmp/chart/", "cat values.yaml", "ls ./chart"]
        {
            assert!(mentions(command, path), "{command}");
        }
        for command in ["openssl rand -hex 8", "ls /tmp /", "cat /tmp/chart2/values.yaml"] {
            assert!(!mentions(command, path), "{command}");
        }
    }
}
