//! The engine: what every run shares, and the way to start one.

use std::path::PathBuf;

use rolecall_template::{Environment, Error, Result};

use crate::files::Files;
use crate::{Failure, Outcome, Recap, Registry, Report, RunOptions, Settings, Stage};

/// What a run executes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    /// A playbook file.
    Playbook(PathBuf),
    /// A role's folder, as the only role of a play on localhost.
    Role(PathBuf),
}

/// Runs playbooks and roles. It keeps what it has read, so a new engine is the way to see edited files.
pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) environment: Environment,
    pub(crate) registry: Registry,
    pub(crate) files: Files,
}

impl Engine {
    /// An engine that has read nothing yet.
    pub fn new(settings: Settings, registry: Registry) -> Self {
        Self { environment: Environment::new(settings.template.clone()), files: Files::default(), settings, registry }
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The template environment.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The modules and lookups.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Reads `entry` and all that it imports, to find a broken file before the first run.
    pub fn load(&self, _entry: &Entry) -> Result<()> {
        Err(Error::syntax("nothing can be loaded yet"))
    }

    /// Runs `entry` on this thread, which needs a stack of [`Self::STACK_SIZE`].
    pub fn run(&self, _entry: &Entry, _options: &RunOptions) -> Report {
        let failure = Failure { stage: Stage::Setup, task: None, message: "nothing can run yet".into() };
        Report { outcome: Outcome::Failed(failure), recap: Recap::default(), stats: Default::default() }
    }

    /// The stack that a run needs at the limits on depth. Pages that it does not touch cost nothing.
    pub const STACK_SIZE: usize = 64 << 20;
}
