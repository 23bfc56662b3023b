//! Runs a role for one object without changing anything: what `render`, `test` and `diff` share.
//!
//! The engine and the Kubernetes modules are those of `run`, but their cluster is a [`FakeCluster`]. Whatever would act
//! on anything else has one of the [`stubs`], which takes the author's [`answers`].

mod answers;
mod charts;
mod scratch;
mod stubs;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use rolecall_engine::{Engine, Outcome, RunOptions, Secrets, WorkDir};
use rolecall_kubernetes::fake::{FakeCluster, Revision, as_authored};
use rolecall_kubernetes::{Cache, ObjectRef, RECORD_PREFIX, Target, WriteHistory};
use rolecall_operator::watches::Watch;
use rolecall_operator::{Mode, RunOutput, Runner, annotation, version};
use rolecall_template::{Map, Value};
use tokio::runtime::Handle;

pub use answers::Answers;
use stubs::Stubs;

use crate::project::{self, Flags};
use crate::terminal;

/// An operator that is ready to simulate.
pub struct Simulator {
    /// What connections to clusters live on.
    pub runtime: Handle,
    engine: Engine,
    base: RunOptions,
    watches: Vec<Watch>,
}

/// One object in its simulation.
pub struct Simulation<'a> {
    simulator: &'a Simulator,
    watch: &'a Watch,
    cluster: FakeCluster,
    /// The working folder of its runs.
    work_dir: tempfile::TempDir,
    /// The object.
    pub target: Target,
}

/// What one run came to.
pub struct SimulationResult {
    /// Why it failed.
    pub failure: Option<String>,
    /// The objects that it made, changed or deleted. A new status alone is no change.
    pub revisions: Vec<Revision>,
    /// The workloads that it rolled because their configuration changed.
    pub rollouts: Vec<ObjectRef>,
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

impl Simulator {
    /// Reads the project.
    pub fn new(project: &Flags) -> anyhow::Result<Self> {
        let watches = project.watches()?;
        for key in watches.iter().flat_map(|watch| &watch.unknown_keys) {
            crate::terminal::warn(&format!("a key is ignored: {key}"));
        }
        let (engine, base) = project.engine(stubs::registry())?;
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
        let chosen = as_written.or_else(|| versions.get(version::choose(&versions, &object).watch))?;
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

    /// A simulation with no cluster, in which `existing` exist. They go in the object's namespace unless they name one.
    pub fn offline(&self, object: &Map, namespace: &str, mut existing: Vec<Map>) -> anyhow::Result<Simulation<'_>> {
        let cluster = FakeCluster::offline();
        let namespace =
            object.get("metadata").and_then(|metadata| metadata.str_at(&["namespace"])).unwrap_or(namespace);
        existing.sort_by_key(|object| !project::is_crd(object));
        let home = rolecall_template::map! { "name" => namespace };
        let home = rolecall_template::map! { "apiVersion" => "v1", "kind" => "Namespace", "metadata" => home };
        for other in std::iter::once(&home).chain(&existing) {
            cluster.add(other, namespace)?;
        }
        let target = cluster.add(object, namespace)?;
        self.simulation(cluster, object, target)
    }

    /// The simulation of `object`, which `cluster` has at `target`.
    pub fn simulation(&self, cluster: FakeCluster, object: &Map, target: Target) -> anyhow::Result<Simulation<'_>> {
        let watch = self.watch_for(object).with_context(|| format!("no watch serves {target}"))?;
        let work_dir = tempfile::tempdir().context("cannot make a working folder")?;
        Ok(Simulation { simulator: self, watch, cluster, work_dir, target })
    }
}

impl Simulation<'_> {
    /// The object as a run gets it: in the watch's version, with its finalizer and its first status.
    fn owner(&self) -> anyhow::Result<Value> {
        let owner = self.cluster.prepare(&self.target, |object| self.watch.as_first_run_sees(object));
        owner.with_context(|| format!("{} no longer exists", self.target))
    }

    /// The variables that the role gets.
    pub fn variables(&self) -> anyhow::Result<Map> {
        Ok(self.watch.run_options_over(self.simulator.base.clone(), &self.owner()?).extra_vars)
    }

    /// Runs the role once, as an operator that has just started would. It needs the engine's stack.
    pub fn run(&self, answers: &Arc<Answers>) -> anyhow::Result<SimulationResult> {
        let (owner, simulator) = (self.owner()?, self.simulator);
        let (cache, _events) = Cache::new(simulator.runtime.block_on(async { self.cluster.connect() }), Vec::new());
        let (stubs, secrets) = (Arc::new(Stubs::new(answers.clone(), self.work_dir.path())), Arc::<Secrets>::default());
        let mut options = RunOptions {
            control: Arc::default(),
            secrets: secrets.clone(),
            observer: Some(stubs.clone()),
            work_dir: Some(WorkDir::new(self.work_dir.path()).into()),
            ..simulator.base.clone()
        };
        options.extensions.insert(stubs.clone());

        let runner = Runner::new(cache, Mode::Simulated);
        let RunOutput { report, record, .. } =
            runner.run(&simulator.engine, self.watch, &owner, WriteHistory::default(), options);
        let failure = match report.outcome {
            Outcome::Succeeded => None,
            Outcome::Failed(failure) => Some(failure.to_string()),
            Outcome::Interrupted(_) => Some("the run was interrupted".into()),
        };
        let mut revisions = self.cluster.take_revisions();
        // An Event tells of a change and is none itself. Its name and times differ in each run.
        revisions.retain(|revision| {
            let [before, after] = [&revision.before, &revision.after].map(|object| object.as_ref().map(as_authored));
            let is_helm_record = revision.target.name.as_ref().is_some_and(|name| name.starts_with(RECORD_PREFIX));
            revision.target.kind.kind != "Event" && !is_helm_record && (before != after || revision.rolls())
        });
        let (unanswered, waits, mut warnings) = stubs.finish(&secrets);
        warnings.extend(
            self.cluster.take_pruned().iter().map(|field| format!("{field} is not in the CRD, and is dropped")),
        );
        if !self.watch.selector.matches(&owner) {
            warnings.push(format!(
                "the watch's selector does not match {}, so the operator would leave it alone",
                self.target
            ));
        }
        let status = self.cluster.object(&self.target).map(|object| self.watch.own_status(&object)).unwrap_or_default();
        Ok(SimulationResult {
            failure,
            revisions,
            rollouts: record.rollouts,
            status,
            unanswered,
            waits,
            warnings,
            secrets,
        })
    }
}

impl SimulationResult {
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

    /// The failure, with a hint where the simulation may be its cause.
    pub fn explained_failure(&self) -> Option<String> {
        let failure = self.failure.as_ref()?;
        let hint = if failure.contains("gave up after") {
            "\nNothing starts or becomes ready in a simulation. Supply what the task waits for, or an answer for it."
        } else if failure.contains("Failed to find exact match for") {
            "\nThe cluster has no such kind. Without a cluster, supply its CRD."
        } else {
            ""
        };
        Some(format!("{failure}{hint}"))
    }
}
