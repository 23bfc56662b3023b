//! Runs a role for one object without changing anything: what `render`, `test` and `diff` share.
//!
//! The engine and the Kubernetes modules are those of `run`, but their cluster is a [`FakeCluster`]. Whatever would act
//! on anything else has one of the [`stand_ins`], which takes the author's [`answers`].

mod answers;
mod scratch;
mod stand_ins;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use rolecall_engine::{Engine, Outcome, RunOptions, Secrets};
use rolecall_kubernetes::fake::{FakeCluster, Revision, as_authored};
use rolecall_kubernetes::{Cache, Policy, Session, Target};
use rolecall_operator::watches::Watch;
use rolecall_operator::{annotation, version};
use rolecall_template::{Map, Value};
use tokio::runtime::Runtime;

pub use answers::Answers;
use stand_ins::Prompter;

use crate::project::{self, Flags};
use crate::terminal;

/// An operator that is ready to rehearse.
pub struct Stage {
    /// What connections to clusters live on.
    pub runtime: Runtime,
    engine: Engine,
    base: RunOptions,
    watches: Vec<Watch>,
}

/// One object in its rehearsal.
pub struct Scene<'a> {
    stage: &'a Stage,
    watch: &'a Watch,
    rehearsal: FakeCluster,
    /// The object.
    pub target: Target,
}

/// What one run came to.
pub struct Performance {
    /// Why it failed.
    pub failure: Option<String>,
    /// The objects that it made, changed or deleted. A new status alone is no change.
    pub revisions: Vec<Revision>,
    /// The workloads that it rolled because their configuration changed.
    pub rollouts: Vec<Target>,
    /// What the role has put in the object's status.
    pub status: Map,
    /// The calls that were not performed, and had no answer.
    pub unanswered: Vec<String>,
    /// The waits that were passed over.
    pub waits: Vec<String>,
    /// What deserves a look.
    pub warnings: Vec<String>,
    /// The secrets that it met.
    pub secrets: Arc<Secrets>,
}

impl Stage {
    /// Reads the project.
    pub fn new(project: &Flags) -> anyhow::Result<Self> {
        let watches = project.watches()?;
        let (engine, base) = project.engine(stand_ins::registry())?;
        Ok(Self { runtime: rolecall_operator::runtime().context("cannot start the runtime")?, engine, base, watches })
    }

    /// The watch that serves `object`, if any does.
    fn watch_for(&self, object: &Map) -> Option<&Watch> {
        let (group, written) = rolecall_kubernetes::split_api_version(object.get_str("apiVersion")?);
        let is_its =
            |watch: &&Watch| watch.gvk.group == group && Some(watch.gvk.kind.as_str()) == object.get_str("kind");
        let versions: Vec<Watch> = self.watches.iter().filter(is_its).cloned().collect();
        let object = Value::Map(object.clone());
        let is_steered = rolecall_kubernetes::object::annotation(&object, annotation::VERSION).is_some();
        let as_written = versions.iter().find(|watch| watch.gvk.version == written && !is_steered);
        let chosen = as_written.or_else(|| versions.get(version::choose(&versions, &object).0))?;
        self.watches.iter().find(|watch| watch.gvk == chosen.gvk)
    }

    /// The first object in `file` that a watch serves, and the others.
    pub fn read_object(&self, file: &Path) -> anyhow::Result<(Map, Vec<Map>)> {
        let mut objects = project::manifests(file)?;
        let Some(position) = objects.iter().position(|object| self.watch_for(object).is_some()) else {
            let kinds: Vec<_> =
                self.watches.iter().map(|watch| format!("{} in {}", watch.gvk.kind, watch.gvk.api_version())).collect();
            bail!("{} has no object of a watched kind: {}", file.display(), kinds.join(", "));
        };
        Ok((objects.remove(position), objects))
    }

    /// A scene with no cluster, in which `existing` exist. They go in the object's namespace unless they name one.
    pub fn offline(&self, object: &Map, namespace: &str, mut existing: Vec<Map>) -> anyhow::Result<Scene<'_>> {
        let rehearsal = FakeCluster::offline();
        let namespace =
            object.get("metadata").and_then(|metadata| metadata.str_at(&["namespace"])).unwrap_or(namespace);
        existing.sort_by_key(|object| !project::is_crd(object));
        let home = rolecall_template::map! { "name" => namespace };
        let home = rolecall_template::map! { "apiVersion" => "v1", "kind" => "Namespace", "metadata" => home };
        for other in std::iter::once(&home).chain(&existing) {
            rehearsal.add(other, namespace)?;
        }
        let target = rehearsal.add(object, namespace)?;
        self.scene(rehearsal, object, target)
    }

    /// The scene of `object`, which `rehearsal` has at `target`.
    pub fn scene(&self, rehearsal: FakeCluster, object: &Map, target: Target) -> anyhow::Result<Scene<'_>> {
        let watch = self.watch_for(object).with_context(|| format!("no watch serves {target}"))?;
        Ok(Scene { stage: self, watch, rehearsal, target })
    }
}

impl Scene<'_> {
    /// The object as a run gets it: in the watch's version, with its finalizer and its first status.
    fn owner(&self) -> anyhow::Result<Value> {
        let owner = self.rehearsal.prepare(&self.target, |object| self.watch.as_first_run_sees(object));
        owner.with_context(|| format!("{} no longer exists", self.target))
    }

    /// The variables that the role gets.
    pub fn variables(&self) -> anyhow::Result<Map> {
        Ok(self.watch.run_options_over(self.stage.base.clone(), &self.owner()?).extra_vars)
    }

    /// Runs the role once, as an operator that has just started would. It needs the engine's stack.
    pub fn perform(&self, answers: &Arc<Answers>) -> anyhow::Result<Performance> {
        let (owner, stage) = (self.owner()?, self.stage);
        let cluster = stage.runtime.block_on(async { self.rehearsal.connect() });
        let policy = Policy { inject_owner: true, rollout: self.watch.rollout_on_config_change, ..Policy::default() };
        let (cache, _events) = Cache::new(cluster.clone(), Vec::new());
        let session = Arc::new(Session::new(cache, cluster, Default::default(), owner.clone(), Arc::new(policy)));
        let prompter = Arc::new(Prompter::new(answers.clone()));
        let (control, secrets) = Default::default();
        let base = RunOptions { control, secrets, observer: Some(prompter.clone()), ..stage.base.clone() };
        let mut options = self.watch.run_options_over(base, &owner);
        options.control.skip_waits();
        options.extensions.insert(session.clone());
        options.extensions.insert(prompter.clone());

        let outcome = stage.engine.run(self.watch.entry_for(&owner), &options).outcome;
        let summary = session.finish(matches!(outcome, Outcome::Succeeded));
        let failure = match outcome {
            Outcome::Succeeded => summary.rollout_error.map(|error| format!("cannot roll out: {error}")),
            Outcome::Failed(failure) => Some(failure.to_string()),
            Outcome::Interrupted(_) => Some("the run was interrupted".into()),
        };
        let mut revisions = self.rehearsal.take_revisions();
        // An Event tells of a change and is none itself. Its name and times differ in each run.
        revisions.retain(|revision| {
            let [before, after] = [&revision.before, &revision.after].map(|object| object.as_ref().map(as_authored));
            revision.target.kind.kind != "Event" && (before != after || revision.rolls())
        });
        let (unanswered, waits, mut warnings) = prompter.finish(&options.secrets);
        warnings.extend(
            self.rehearsal.take_pruned().iter().map(|field| format!("{field} is not in the CRD, and is dropped")),
        );
        if !self.watch.selector.matches(&owner) {
            warnings.push(format!(
                "the watch's selector does not match {}, so the operator would leave it alone",
                self.target
            ));
        }
        let status =
            self.rehearsal.object(&self.target).map(|object| self.watch.own_status(&object)).unwrap_or_default();
        let secrets = options.secrets;
        Ok(Performance { failure, revisions, rollouts: summary.rollouts, status, unanswered, waits, warnings, secrets })
    }
}

impl Performance {
    /// Says on standard error all that makes this less than a real run, and why it failed.
    pub fn tell(&self, answers: &Answers) {
        self.waits.iter().for_each(|wait| terminal::note(wait));
        self.warnings.iter().chain(&self.unanswered).chain(&answers.unused()).for_each(|text| terminal::warn(text));
        if !self.unanswered.is_empty() {
            terminal::note("what was not performed gave an empty result; --answers supplies others");
        }
        if let Some(failure) = self.explained_failure() {
            terminal::error(&failure);
        }
    }

    /// The failure, with a hint where the rehearsal may be its cause.
    pub fn explained_failure(&self) -> Option<String> {
        let failure = self.failure.as_ref()?;
        let hint = if failure.contains("gave up after") {
            "\nNothing starts or becomes ready in a rehearsal. Supply what the task waits for, or an answer for it."
        } else if failure.contains("Failed to find exact match for") {
            "\nThe cluster has no such kind. Without a cluster, supply its CRD."
        } else {
            ""
        };
        Some(format!("{failure}{hint}"))
    }
}
