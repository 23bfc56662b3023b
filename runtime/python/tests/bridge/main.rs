//! Playbooks with Python plugins, run through the bridge. They need ansible-core on `PATH`, as `make test` arranges.

mod faults;
mod modules;
mod names;
#[path = "../../../engine/tests/builtin/play.rs"]
#[expect(dead_code, reason = "the engine's own tests use the rest")]
mod play;
mod templates;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rolecall_engine::{Event, Observer, Outcome, Registry, RunOptions};
use rolecall_python::{Bridge, Options};

use play::Play;

/// A playbook's folder, with the plugins of `tests/fixtures` beside it.
struct Project {
    play: Play,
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
        let mut registry = Registry::with_builtins();
        registry.set_foreign(Arc::new(Bridge::new(options)));
        let play = Play::with_registry(registry);
        for entry in std::fs::read_dir(fixtures()).unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(entry.path(), play.path("").join(entry.file_name())).unwrap();
        }
        Self { play, warnings: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.play.path(name)
    }

    /// Runs `tasks`, a YAML list at any indentation.
    fn run_with(&self, tasks: &str, options: RunOptions) -> Outcome {
        let tasks: String = tasks.lines().map(|line| format!("    {line}\n")).collect();
        self.play.run_as(&tasks, &RunOptions { observer: Some(self.warnings.clone()), ..options }).outcome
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
