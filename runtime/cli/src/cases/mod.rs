//! `ansible-operator test`: runs an author's cases, each a folder, with no cluster.

mod expected;
mod junit;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rolecall_kubernetes::fake::{FakeCluster, as_authored};
use rolecall_template::Value;

use crate::project::{self, Flags};
use crate::simulator::{self, Answers, SimulationResult, Simulator};
use crate::terminal::{self, BAD, DOUBTFUL, GOOD, paint, show};
use expected::Expected;

/// The file that makes a folder a case.
const OBJECT: &str = "object.yaml";

#[derive(clap::Args)]
#[command(
    after_help = "A case is a folder with object.yaml, expected.yaml and, if it needs them, existing.yaml and answers.yaml.

Examples:
  ansible-operator test
  ansible-operator test tests/three-replicas --update
  ansible-operator test --idempotent --junit results.xml"
)]
pub struct Arguments {
    /// Cases, or folders with cases anywhere below them
    #[arg(value_name = "FOLDER", default_value = "tests")]
    folders: Vec<PathBuf>,
    /// Write what each run did to its expected.yaml
    #[arg(long)]
    update: bool,
    /// Run each case a second time, which must change nothing
    #[arg(long)]
    idempotent: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    project: Flags,
}

/// How one case went.
struct Verdict {
    name: String,
    took: Duration,
    /// All that is wrong. It is empty for a pass.
    faults: Vec<String>,
}

/// Runs the cases. It fails if one does.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let simulator = Simulator::new(&arguments.project)?;
    let empty = simulator::offline(&arguments.project)?;
    let mut verdicts = Vec::new();
    for folder in find_cases(&arguments.folders)? {
        let (started, mut is_updated) = (Instant::now(), false);
        let faults = run_case(&simulator, empty.fork(), &folder, arguments, &mut is_updated)
            .unwrap_or_else(|error| vec![format!("{error:#}")]);
        let faults: Vec<String> = faults.iter().map(|fault| terminal::shorten(fault)).collect();
        let (style, word) = match faults.is_empty() {
            true if is_updated => (DOUBTFUL, "updated"),
            true => (GOOD, "ok     "),
            false => (BAD, "FAILED "),
        };
        let verdict = Verdict { name: terminal::short_path(&folder), took: started.elapsed(), faults };
        show(&format!("{} {} ({} ms)\n", paint(style, word), verdict.name, verdict.took.as_millis()));
        verdict.faults.iter().for_each(|fault| show(&(terminal::paint_diff(fault) + "\n")));
        verdicts.push(verdict);
    }
    let failed = verdicts.iter().filter(|verdict| !verdict.faults.is_empty()).count();
    let tally = format!("{} passed, {failed} failed", verdicts.len() - failed);
    show(&format!("\n{}\n", paint(if failed == 0 { GOOD } else { BAD }.bold(), &tally)));
    if let Some(file) = &arguments.junit {
        std::fs::write(file, junit::report(&verdicts)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn find_cases(folders: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    for folder in folders {
        let count = cases.len();
        for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
            let path = entry.with_context(|| format!("cannot look for cases in {}", folder.display()))?.into_path();
            // A case that has lost its object must fail, not vanish.
            if [OBJECT, expected::FILE].iter().any(|name| path.join(name).is_file()) {
                cases.push(path);
            }
        }
        if cases.len() == count {
            bail!("there is no case in {}: a case is a folder with an {OBJECT}", folder.display());
        }
    }
    Ok(cases)
}

/// What is wrong with one case.
fn run_case(
    simulator: &Simulator,
    cluster: FakeCluster,
    folder: &Path,
    arguments: &Arguments,
    is_updated: &mut bool,
) -> anyhow::Result<Vec<String>> {
    let optional = |name: &str| Some(folder.join(name)).filter(|path| path.exists());
    let mut given =
        simulator.sort(project::manifests(&folder.join(OBJECT))?, &folder.join(OBJECT).display().to_string())?;
    let beside = given.watched.split_off(1);
    let mut existing = [given.others, beside].concat();
    for path in ["existing.yaml", "existing"].into_iter().filter_map(optional) {
        existing.extend(project::manifests(&path)?);
    }
    let answers = Arc::new(Answers::read(optional("answers.yaml").as_deref())?.with_fixed_passwords());
    let mut expected = Expected::read(folder, arguments.update)?;
    let targets = simulator::populate(&cluster, &given.watched, "default", existing)?;
    let simulation = simulator.simulation(cluster, &given.watched[0], targets[0].clone())?;
    let first = simulation.run(&answers)?;

    let mut faults: Vec<String> = first
        .notes
        .unanswered
        .iter()
        .filter(|call| !call.has_failed)
        .map(|call| format!("{call}\nIt needs an entry in answers.yaml."))
        .collect();
    if arguments.update && faults.is_empty() {
        *is_updated = expected.update(&first)?;
    }
    faults.extend(expected.faults(&first)?);
    if first.failure.is_none() && expected.is_idempotent().unwrap_or(arguments.idempotent) {
        let second = simulation.run(&answers)?;
        faults.extend(repeat_faults(&first, &second)?);
    }
    if faults.is_empty() {
        faults = answers.unused();
    }
    if !faults.is_empty() {
        faults.extend(first.notes.warnings.iter().map(|warning| format!("warning: {warning}")));
    }
    Ok(faults)
}

/// What a second run did that it should not have.
fn repeat_faults(first: &SimulationResult, second: &SimulationResult) -> anyhow::Result<Vec<String>> {
    let mut faults: Vec<String> =
        second.explained_failure().iter().map(|failure| format!("A second run failed: {failure}")).collect();
    let unanswered =
        second.notes.unanswered.iter().filter(|call| !call.has_failed && !first.notes.unanswered.contains(call));
    faults.extend(unanswered.map(|call| format!("In a second run, {call}\nIt needs an entry in answers.yaml.")));
    let authored = |object: &Option<Value>| object.as_ref().map(as_authored);
    let objects =
        second.revisions.iter().map(|each| (each.target.to_string(), authored(&each.before), authored(&each.after)));
    let [before, after] = [first, second].map(|run| Some(Value::Map(run.status.clone())));
    let status = (first.status != second.status).then(|| ("the status".to_owned(), before, after));
    for (what, before, after) in objects.chain(status) {
        let text =
            |value: Option<Value>| value.map_or_else(|| Ok(String::new()), |value| terminal::sorted_yaml(&value));
        let diff = terminal::unified_diff(("first run", &text(before)?), ("second run", &text(after)?));
        faults.push(format!("A second run changed {what}:\n{diff}"));
    }
    Ok(faults)
}
