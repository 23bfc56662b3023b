//! Runs a list of tasks in a folder of its own. The tasks check their own results with `assert`.
//!
//! The tests of the Python bridge use this file too.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rolecall_engine::{Control, Engine, Entry, Outcome, Registry, Report, RunOptions, Settings};
use rolecall_template::Value;
use tempfile::TempDir;

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_mins(1);

pub struct Play {
    folder: TempDir,
    engine: Engine,
    pub options: RunOptions,
}

impl Play {
    pub fn new() -> Self {
        Self::with_registry(Registry::with_builtins())
    }

    pub fn with_registry(registry: Registry) -> Self {
        Self::with_engine(Engine::new(Settings::default(), registry))
    }

    pub fn with_engine(engine: Engine) -> Self {
        Self { folder: TempDir::new().unwrap(), engine, options: RunOptions::default() }
    }

    pub fn with(mut self, variable: &str, value: impl Into<Value>) -> Self {
        self.options.extra_vars.insert(variable, value);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Runs `tasks`, and `meanwhile` beside them.
    pub fn run_with(&self, tasks: &str, meanwhile: impl FnOnce(&Control)) -> Outcome {
        self.report(tasks, meanwhile).outcome
    }

    pub fn report(&self, tasks: &str, meanwhile: impl FnOnce(&Control)) -> Report {
        std::thread::scope(|scope| {
            let running = scope.spawn(|| self.run_as(tasks, &self.options));
            meanwhile(&self.options.control);
            running.join().unwrap()
        })
    }

    /// Runs `tasks` with other options than its own.
    pub fn run_as(&self, tasks: &str, options: &RunOptions) -> Report {
        // A proxy in the environment of whoever runs the tests must not be asked for loopback.
        let head = "- hosts: localhost\n  gather_facts: false\n  environment: {no_proxy: '*'}\n  tasks:";
        let playbook = tempfile::NamedTempFile::with_suffix_in(".yml", self.folder.path()).unwrap();
        std::fs::write(&playbook, format!("{head}\n{tasks}")).unwrap();
        Engine::with_stack(|| self.engine.run(&Entry::Playbook(playbook.path().into()), options))
    }

    #[track_caller]
    pub fn succeeds(&self, tasks: &str) {
        let outcome = self.run_with(tasks, |_| {});
        assert!(matches!(outcome, Outcome::Succeeded), "{outcome:?}");
    }

    #[track_caller]
    pub fn fails(&self, tasks: &str, words: &str) {
        let outcome = self.run_with(tasks, |_| {});
        assert!(matches!(&outcome, Outcome::Failed(failure) if failure.message.contains(words)), "{outcome:?}");
    }
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}
