//! Looks over all that an entry reaches, on every branch, without running any of it.
//!
//! [`walk`] lays the tasks out as a run would, [`inspect`] reads each one's templates and files, [`params`] checks its
//! arguments, and [`facts`] looks for reads that come too early. Computed names are worked out by a probe that can
//! do nothing, and [`source`] finds the word that a finding is about.

mod facts;
mod inspect;
mod params;
mod source;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::analysis::Analysis;
use rolecall_template::{Error, ErrorKind, Location, Result, Text};

use crate::run::Run;
use crate::run::flow::Cursor;
use crate::run::roles::NOT_INSTALLED;
use crate::{Engine, Entry, RunOptions};

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A run that comes this way may not do what was meant.
    Warning,
    /// A run that comes this way fails.
    Error,
}

/// One fault, or cause for doubt.
#[derive(Clone, Debug)]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// Its sort, such as `missing-file`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// Where it is.
    pub location: Location,
    /// Another place that is part of it, and what happens there.
    pub related: Option<(Location, String)>,
    /// What follows from it, or what to do.
    pub help: Option<String>,
    /// The variable that it is about.
    pub variable: Option<Text>,
}

impl Finding {
    /// A finding with one place.
    pub fn new(severity: Severity, code: &'static str, message: impl Into<String>, location: Location) -> Self {
        Self { severity, code, message: message.into(), location, related: None, help: None, variable: None }
    }

    /// The finding for an error, which stands at `fallback` unless it has a place.
    pub fn of_error(error: &Error, fallback: &Location) -> Self {
        let code = if error.kind() == ErrorKind::File { "missing-file" } else { "syntax" };
        let severity = if error.message().ends_with(NOT_INSTALLED) { Severity::Warning } else { Severity::Error };
        Self::new(severity, code, error.message(), error.location().unwrap_or(fallback).clone())
    }

    /// This finding with advice.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// A variable that is read where no file gives it a value.
#[derive(Clone, Debug)]
pub struct Unset {
    /// Its first read.
    pub location: Location,
    /// Whether some read has a `default` or a test for it.
    pub is_guarded: bool,
}

/// A task whose native module or lookup runs a program that its `binary_path` may name.
#[derive(Clone, Debug)]
pub struct BinaryUse {
    /// The module or the lookup, as written.
    pub module: Text,
    /// Its `binary_path`.
    pub path: Option<Text>,
    /// Whether a run can look nowhere else: no variable makes the path, and the task has no `environment`.
    pub is_certain: bool,
    /// Where the task names it.
    pub location: Location,
}

/// What is known of an entry without running it.
#[derive(Clone, Debug, Default)]
pub struct Lint {
    /// What is wrong, in the order of the tasks.
    pub findings: Vec<Finding>,
    /// The plugins that are not native, by kind and name, each with its first use.
    pub foreign: BTreeMap<(&'static str, Text), Location>,
    /// The tasks that need a binary which the role does not bring itself, as far as their arguments can be known.
    pub binaries: Vec<BinaryUse>,
    /// Every variable that is read, with its first read.
    pub reads: BTreeMap<Text, Location>,
    /// The variables that only the object can give.
    pub unset: BTreeMap<Text, Unset>,
    /// The variables that roles, plays and tasks give.
    pub variables: BTreeSet<Text>,
    /// The place of every task.
    pub tasks: BTreeSet<(PathBuf, u32)>,
    /// The playbooks, task files, variable files and templates.
    pub files: BTreeSet<PathBuf>,
    /// Those of `files` that are templates.
    pub templates: BTreeSet<PathBuf>,
    /// The folders of the roles.
    pub roles: BTreeSet<PathBuf>,
}

impl Engine {
    /// Lints `entry` on this thread, which needs a stack of [`Self::STACK_SIZE`]. It calls no module, no plugin that
    /// is not native, and no lookup that does more than read.
    pub fn lint(&self, entry: &Entry, options: &RunOptions) -> Lint {
        let run = Run::dry(self, options);
        let mut linter = Linter::new(&run);
        linter.walk_entry(entry);
        for index in 0..linter.visits.len() {
            linter.inspect(index);
        }
        linter.inspect_possible_templates();
        linter.judge_reads();
        linter.lint.files.extend(self.files.playbooks.paths());
        linter.lint
    }
}

/// One lint under way.
struct Linter<'a> {
    run: &'a Run<'a>,
    lint: Lint,
    visits: Vec<walk::Visit>,
    /// What is left of each task list around the walk, outermost first.
    cursors: Vec<Cursor>,
    /// The includes whose computed names may stand for more files than were found.
    open_includes: Vec<usize>,
    /// Templates that a computed name may stand for, each with the task that has the name.
    possible_templates: BTreeMap<PathBuf, usize>,
    /// The computed names whose templates are among those, each with its search path.
    guessed: HashSet<(Vec<Arc<Path>>, Text)>,
    /// Whether what is being looked at is reached only if a computed name happens to be its own.
    is_guess: bool,
    analyses: HashMap<inspect::Subject, Result<Rc<Analysis>>>,
    /// The plugins that are known to exist, by kind and name.
    plugins: HashSet<(&'static str, Text)>,
    reads: Vec<facts::Reading>,
    sources: source::Sources,
}

impl<'a> Linter<'a> {
    fn new(run: &'a Run<'a>) -> Self {
        Self {
            run,
            lint: Lint::default(),
            visits: Vec::new(),
            cursors: Vec::new(),
            open_includes: Vec::new(),
            possible_templates: BTreeMap::new(),
            guessed: HashSet::new(),
            is_guess: false,
            analyses: HashMap::new(),
            plugins: HashSet::new(),
            reads: Vec::new(),
            sources: source::Sources::default(),
        }
    }

    fn report(&mut self, mut finding: Finding) {
        if self.is_guess && finding.severity == Severity::Error {
            finding.severity = Severity::Warning;
            finding.help = Some("only a computed name can lead to this file, so it may be unused".into());
        }
        let is_same = |known: &Finding| known.location == finding.location && known.message == finding.message;
        if !self.lint.findings.iter().any(is_same) {
            self.lint.findings.push(finding);
        }
    }

    fn report_error(&mut self, code: &'static str, message: impl Into<String>, location: Location) {
        self.report(Finding::new(Severity::Error, code, message, location));
    }
}
