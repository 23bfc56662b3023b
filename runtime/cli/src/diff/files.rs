//! What `kubectl apply` of some manifests would do, and the runs after it.

use std::collections::HashMap;

use anyhow::Context;
use rolecall_kubernetes::fake::FakeCluster;
use rolecall_kubernetes::{ObjectRef, Target};
use rolecall_operator::Hold;
use rolecall_template::Map;

use super::describe::secret_values;
use super::report::Report;
use super::{DryRuns, workers};
use crate::simulator::{self, Given};

impl DryRuns {
    /// Applies all of `given`, and then runs each watched object on the outcome. The others' reports come first.
    pub(super) fn applied(&mut self, given: &Given) -> anyhow::Result<Vec<Report>> {
        let cluster = FakeCluster::over(self.live.clone());
        let apply = |object: &Map| {
            let applied = self.live.block_on(cluster.apply(object, &self.namespace));
            applied.with_context(|| format!("cannot apply {}", ObjectRef::of(&object.clone().into())))
        };
        // In the order of the file, since one may be the namespace or the kind of the next.
        let others = given.others.iter().map(apply).collect::<anyhow::Result<Vec<_>>>()?;
        let targets = workers::each(self.jobs, "applied", &given.watched, apply)?;
        let targets = targets.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        simulator::ensure_distinct(&targets)?;

        let (changes, _) = simulator::take_revisions(&cluster);
        let secrets = self.simulator.deployed.known_secrets();
        for value in changes.iter().flat_map(secret_values) {
            secrets.add_encoded(&value);
            self.simulator.deployed.secrets.extend(super::deployment::decode(&value));
        }
        let changes: HashMap<_, _> = changes.iter().map(|change| (change.target.object_ref(), change)).collect();
        let unwatched =
            |target: &Target| Report::of_manifest(target, changes.get(&target.object_ref()).copied(), &secrets);
        let mut reports = others.iter().map(unwatched).collect::<anyhow::Result<Vec<_>>>()?;

        let watched: Vec<_> = given.watched.iter().zip(targets).collect();
        reports.extend(workers::each(self.jobs, "run", &watched, |(object, target)| {
            let cluster = cluster.fork();
            let change = changes.get(&target.object_ref()).copied().inspect(|change| cluster.restore(change));
            let simulation = self.simulator.simulation(cluster, object, target.clone());
            let report = simulation.and_then(|simulation| {
                let (why, mut report) = match simulation.hold()? {
                    None => return Report::of_run(&simulation, &self.answers),
                    Some(Hold::Refuse(message)) => return Ok(Report::failed(target, message)),
                    // Whoever asks about one object alone wants to see its run, as before they resume it.
                    Some(Hold::Skip(why)) if watched.len() == 1 => (why, Report::of_run(&simulation, &self.answers)?),
                    Some(Hold::Skip(why)) if change.is_none() => return Ok(Report::skipped(target, why)),
                    Some(Hold::Skip(why)) => (why, Report::of_manifest(target, change, &secrets)?),
                };
                report.is_unwatched = false;
                report.notes.warnings.push(format!("{why}, so the operator would leave {target} alone"));
                Ok(report)
            });
            report.unwrap_or_else(|error| Report::failed(target, format!("{error:#}")))
        })?);
        Ok(reports)
    }
}
