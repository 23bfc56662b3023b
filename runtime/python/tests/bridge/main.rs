//! Playbooks with Python plugins, run through the bridge. They need ansible-core on `PATH`, as `make test` arranges.

mod faults;
mod modules;
mod names;
mod templates;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rolecall_engine::{Engine, Entry, Event, Observer, Outcome, Registry, RunOptions, Settings};
use rolecall_python::{Bridge, Options};
use tempfile::TempDir;

/// A playbook's folder, with the plugins of `tests/fixtures` beside it.
struct Project {
    folder: TempDir,
    engine: Engine,
    warnings: Arc<Warnings>,
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Observer for Warnings {
    fn observe(&self, event: &Event<'_>) {
        if let Event::Warning { message } = event {
            self.0.lock().push((*message).to_owned());
        }
    }
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn without_python() -> Options {
    Options { interpreter: Some("/nonexistent/python3".into()), ..Options::default() }
}

impl Project {
    fn new() -> Self {
        Self::with(Options::default())
    }

    fn with(options: Options) -> Self {
        let folder = TempDir::new().unwrap();
        for entry in std::fs::read_dir(fixtures()).unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
        let mut registry = Registry::with_builtins();
        registry.set_foreign(Arc::new(Bridge::new(options)));
        Self { folder, engine: Engine::new(Settings::default(), registry), warnings: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `tasks`, a YAML list at any indentation.
    fn run_with(&self, tasks: &str, options: RunOptions) -> Outcome {
        let playbook = tempfile::NamedTempFile::with_suffix_in(".yml", self.folder.path()).unwrap();
        let tasks: String = tasks.lines().map(|line| format!("    {line}\n")).collect();
        std::fs::write(&playbook, format!("- hosts: localhost\n  gather_facts: false\n  tasks:\n{tasks}")).unwrap();
        let options = RunOptions { observer: Some(self.warnings.clone()), ..options };
        let run = || self.engine.run(&Entry::Playbook(playbook.path().into()), &options).outcome;
        let thread = std::thread::Builder::new().stack_size(Engine::STACK_SIZE);
        std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join().unwrap())
    }

    #[track_caller]
    fn passes_with(&self, tasks: &str, options: RunOptions) {
        let outcome = self.run_with(tasks, options);
        assert!(matches!(outcome, Outcome::Succeeded), "{outcome:?}");
    }

    #[track_caller]
    fn passes(&self, tasks: &str) {
        self.passes_with(tasks, RunOptions::default());
    }

    /// Checks that each of the expressions is true.
    #[track_caller]
    fn holds(&self, expressions: &[&str]) {
        self.passes(&format!("- assert: {}", serde_json::json!({ "that": expressions })));
    }

    #[track_caller]
    fn fails(&self, tasks: &str, words: &[&str]) {
        let Outcome::Failed(failure) = self.run_with(tasks, RunOptions::default()) else { panic!("it did not fail") };
        assert!(words.iter().all(|word| failure.message.contains(word)), "{failure}");
    }
}
