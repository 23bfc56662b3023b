//! `ansible-operator diff`: shows what applying an object would change in a live cluster, through dry runs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use rolecall_engine::Secrets;
use rolecall_kubernetes::Cluster;
use rolecall_kubernetes::fake::{FakeCluster, Revision, as_authored};
use rolecall_template::{Map, Value};

use crate::project::Flags;
use crate::simulator::{Answers, SimulationResult, Simulator};
use crate::terminal::{self, DOUBTFUL, count, paint, show};

/// As for `kubectl diff`, 1 means that there are differences, and more than that an error.
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Example:
  ansible-operator diff app.yaml

Exits with 0 if nothing would change, 1 if something would, and 2 on an error.")]
pub struct Arguments {
    /// The manifest of the object as you would apply it, or - for standard input
    object: PathBuf,
    /// The results of the commands, execs and other calls that are not performed
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    /// The object's namespace, if its manifest names none [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    project: Flags,
}

/// Prints the diff, and gives the exit code of `kubectl diff`.
pub fn run(arguments: &Arguments) -> ExitCode {
    match simulate(arguments) {
        Ok(result) if result.failure.is_some() => TROUBLE.into(),
        Ok(result) => u8::from(!result.revisions.is_empty()).into(),
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            TROUBLE.into()
        }
    }
}

fn simulate(arguments: &Arguments) -> anyhow::Result<SimulationResult> {
    let simulator = Simulator::new(&arguments.project)?;
    let (object, beside) = simulator.read_object(&arguments.object)?;
    let answers = Arc::new(Answers::read(arguments.answers.as_deref())?);
    let (cluster, target) = simulator.runtime.block_on(async {
        let live = Cluster::connect().await?;
        let namespace = arguments.namespace.clone().unwrap_or_else(|| live.client().default_namespace().to_owned());
        let cluster = FakeCluster::over(live);
        for other in &beside {
            cluster.apply(other, &namespace).await?;
        }
        let target = cluster.apply(&object, &namespace).await?;
        anyhow::Ok((cluster, target))
    })?;
    let result = simulator.simulation(cluster, &object, target)?.run(&answers)?;
    let secrets = result.revisions.iter().filter(|revision| is_secret(revision));
    for secret in secrets.flat_map(|revision| revision.before.iter().chain(&revision.after)) {
        data_of(Some(secret)).values().filter_map(Value::as_text).for_each(|text| result.secrets.add_encoded(text));
    }
    for revision in &result.revisions {
        show(&terminal::paint_diff(&describe(revision, &result.secrets)?));
    }
    show(&summary(&result));
    result.tell(&answers);
    Ok(result)
}

fn is_secret(revision: &Revision) -> bool {
    revision.target.kind.kind == "Secret" && revision.target.kind.group.is_empty()
}

fn data_of(secret: Option<&Value>) -> Map {
    secret.and_then(|secret| secret.get("data")?.as_map()).cloned().unwrap_or_default()
}

/// The diff of one object, with no secret in it.
fn describe(revision: &Revision, secrets: &Secrets) -> anyhow::Result<String> {
    let (before, after) = (revision.before.as_ref(), revision.after.as_ref());
    let text = |object: Option<&Value>, other: Option<&Value>, side: &str| {
        let Some(object) = object else { return Ok(String::new()) };
        let mut shown = secrets.mask_value(&as_authored(object));
        if let Some(secret) = shown.as_map_mut().filter(|secret| is_secret(revision) && secret.contains("data")) {
            let others = data_of(other);
            let mask = |(key, value): (&Value, &Value)| match others.get_by(key) {
                Some(other) if other != value => (key.clone(), format!("*** ({side})")),
                _ => (key.clone(), "***".to_owned()),
            };
            secret.insert("data", data_of(Some(object)).iter().map(mask).collect::<Map>());
        }
        terminal::sorted_yaml(&shown)
    };
    let (old, new) = (text(before, after, "before")?, text(after, before, "after")?);
    let name = |object: Option<&Value>, present: &str, absent: &str| {
        format!("{} ({})", revision.target, if object.is_some() { present } else { absent })
    };
    let (old_name, new_name) = (name(before, "live", "absent"), name(after, "after the run", "deleted"));
    if old == new && before.map(as_authored) != after.map(as_authored) {
        return Ok(format!("--- {old_name}\n+++ {new_name}\n Only masked text differs.\n"));
    }
    Ok(terminal::unified_diff((&old_name, &old), (&new_name, &new)))
}

fn summary(result: &SimulationResult) -> String {
    let revisions = &result.revisions;
    if revisions.is_empty() {
        return String::new();
    }
    let created = revisions.iter().filter(|revision| revision.before.is_none()).count();
    let deleted = revisions.iter().filter(|revision| revision.after.is_none()).count();
    // A workload that only rolls has no diff, and gets a line of its own.
    let differs =
        |revision: &&Revision| revision.before.as_ref().map(as_authored) != revision.after.as_ref().map(as_authored);
    let changed = count(revisions.iter().filter(differs).count() - created - deleted, "object");
    let mut text = format!("\n{changed} to change, {created} to create, {deleted} to delete.\n");
    for workload in revisions.iter().filter(|revision| revision.rolls()).map(|revision| revision.target.to_string()) {
        let is_for_configuration = result.rollouts.iter().any(|rolled| rolled.to_string() == workload);
        let cause = if is_for_configuration { "configuration that its pods use" } else { "its pod template" };
        text += &(paint(DOUBTFUL, &format!("{workload} would roll: {cause} changes.")) + "\n");
    }
    text
}
