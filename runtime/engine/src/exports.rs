//! What a run has handed to files and processes, so that text which comes back from them gets the right marks.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use rolecall_template::{Map, Text, Value};

/// The kernel stamps files from a clock that lags by up to a tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);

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

/// Whether `command` names the file, or a folder of it that is more than the root or `/tmp`.
fn mentions(command: &str, path: &Path) -> bool {
    let is_part = |character: char| character.is_alphanumeric() || "/._-".contains(character);
    let mut words = command.split(|character| !is_part(character)).map(Path::new);
    words.any(|word| match word.components().count() {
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

    /// The latest process and all files so far.
    pub(crate) fn all(&self) -> Value {
        let state = self.0.borrow();
        let files = state.files.values().map(|file| file.inputs.clone().into());
        state.processes.last().map(|(_, inputs)| inputs.clone()).into_iter().chain(files).collect()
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
