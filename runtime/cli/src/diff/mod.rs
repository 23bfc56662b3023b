//! `ansible-operator diff`: shows what runs would change in a live cluster, through dry runs.
//!
//! The objects are [`live`] ones or those of [`files`]. Each has a run of its own, on one of the [`workers`], which ends
//! in a [`report`]. [`output`] prints those. The operator's settings may come from its [`deployment`].

mod deployment;
mod describe;
mod earlier_secrets;
mod files;
mod live;
mod output;
mod report;
mod undone;
mod workers;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use rolecall_kubernetes::Cluster;
use rolecall_template::filters::paths::expand_variables_with;
use rolecall_template::process_env;

use crate::project::{self, Flags};
use crate::simulator::{self, Answers, Deployed, Notes, Simulator};
use crate::terminal::{self, show};
use report::{Report, Verdict};

/// As for `kubectl diff`, 1 means that there are differences, and more than that an error.
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ansible-operator diff app.yaml
  ansible-operator diff app/shop -n shops
  ansible-operator diff --all -A --env-from operators/deployment/app-operator

Exits with 0 if nothing would change, 1 if something would or might, and 2 on an error.")]
pub struct Arguments {
    /// Manifests as you would apply them (- for standard input), or live objects as KIND/NAME
    #[arg(value_name = "FILE|KIND/NAME", required_unless_present = "all", conflicts_with = "all")]
    objects: Vec<String>,
    /// Run every live object of the watched kinds
    #[arg(long)]
    all: bool,
    /// The namespace of the objects and the Deployment [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// With --all, take the objects of every namespace
    #[arg(short = 'A', long, conflicts_with = "objects")]
    all_namespaces: bool,
    /// Take the operator's environment and arguments from its Deployment
    #[arg(long, value_name = "[NAMESPACE/]deployment/NAME")]
    env_from: Option<deployment::Name>,
    /// The operator's container in that Deployment, where that is not evident
    #[arg(long, value_name = "NAME", requires = "env_from")]
    container: Option<String>,
    /// The results of the commands, execs and other calls that are not performed
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    /// Write the entries that the answers lack to this new file
    #[arg(long, value_name = "FILE")]
    answers_skeleton: Option<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// How many objects run at once
    #[arg(short, long, value_name = "N", default_value = "16")]
    jobs: NonZeroUsize,
    #[command(flatten)]
    project: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What the runs of all objects share.
struct DryRuns {
    simulator: Simulator,
    live: Cluster,
    /// Where an object is that names no namespace.
    namespace: String,
    answers: Answers,
    jobs: NonZeroUsize,
}

/// Prints the report, and gives the exit code of `kubectl diff`.
pub fn run(arguments: Arguments) -> ExitCode {
    compare(arguments).unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        TROUBLE.into()
    })
}

fn compare(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (names, files): (Vec<_>, Vec<_>) = arguments.objects.iter().cloned().partition(|word| live::is_name(word));
    if let (Some(name), Some(file)) = (names.first(), files.first()) {
        bail!("give either files or live objects: {file} is a file, and {name} is none");
    }
    let manifests = files.iter().map(|file| project::manifests(file.as_ref())).collect::<anyhow::Result<Vec<_>>>()?;
    if let Some(file) = &arguments.answers_skeleton {
        ensure!(!file.exists(), "{} exists, and --answers-skeleton only writes a new file", file.display());
    }
    let mut runs = prepare(&mut arguments)?;
    let (reports, is_single) = if files.is_empty() {
        let reports = if arguments.all { runs.all(arguments.all_namespaces) } else { runs.named(&names) };
        (reports?, false)
    } else {
        let given = runs.simulator.sort(manifests.concat(), &files.join(", "))?;
        (runs.applied(&given)?, given.watched.len() == 1)
    };

    let mut notes = output::common_notes(&reports);
    notes.warnings.extend(runs.answers.unused());
    name_unset_in_watches(&arguments.project, &mut notes);
    let skeleton = simulator::skeleton(
        reports.iter().flat_map(|report| report.notes.unanswered.iter().chain(&report.later_calls)),
    );
    match arguments.format {
        Format::Json => show(&format!("{:#}\n", output::json(&reports, &notes, &skeleton))),
        Format::Text if is_single => output::print_single(&reports, &skeleton),
        Format::Text => output::print_all(&reports, &skeleton),
    }
    notes.tell();
    if let Some(file) = arguments.answers_skeleton.filter(|_| !skeleton.is_empty()) {
        let written = std::fs::File::create_new(&file).and_then(|mut file| file.write_all(skeleton.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    ensure!(reports.iter().any(|report| report.verdict() != Verdict::Skipped), "no object was run");
    let code = |report: &Report| match report.verdict() {
        // The one object of a file has its calls named in warnings, and the exit code is that of the run as it went.
        Verdict::Unsure if is_single && report.failure.is_some() => TROUBLE,
        Verdict::Unsure if is_single => u8::from(!report.changes.is_empty()),
        Verdict::Unchanged | Verdict::Skipped => 0,
        Verdict::WouldChange | Verdict::WouldRoll | Verdict::Unsure => 1,
        Verdict::Failed => TROUBLE,
    };
    Ok(reports.iter().map(code).max().unwrap_or_default().into())
}

/// Connects, and reads the project as the operator's pod would.
fn prepare(arguments: &mut Arguments) -> anyhow::Result<DryRuns> {
    let runtime = rolecall_operator::runtime().context("cannot start the runtime")?;
    let live = runtime.block_on(Cluster::connect())?;
    let namespace = arguments.namespace.clone().unwrap_or_else(|| live.client().default_namespace().to_owned());
    let deployed = match &arguments.env_from {
        Some(name) => {
            let may_search = arguments.all_namespaces && arguments.namespace.is_none();
            let found = runtime.block_on(name.find(&live, &namespace, may_search))?;
            let imitation = deployment::imitate(&live, &found, arguments.container.as_deref(), &mut arguments.project);
            runtime.block_on(imitation).with_context(|| format!("cannot take the settings of {name}"))?
        }
        None => Deployed::default(),
    };
    let mut simulator = Simulator::on(runtime, &arguments.project)
        .map_err(|error| anyhow::anyhow!("{}", deployed.known_secrets().mask(&format!("{error:#}"))))?;
    simulator.deployed = deployed;
    let answers = Answers::read(arguments.answers.as_deref())?;
    Ok(DryRuns { simulator, live, namespace, answers, jobs: arguments.jobs })
}

/// Adds the variables that stay unexpanded in the watches file.
fn name_unset_in_watches(project: &Flags, notes: &mut Notes) {
    let (text, unset) = (project::read(&project.watches_file).unwrap_or_default(), std::cell::RefCell::new(notes));
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        expand_variables_with(line, |name| {
            let unset = &mut unset.borrow_mut().unset;
            if !name.is_empty() && process_env::get(name).is_none() && !unset.iter().any(|known| known == name) {
                unset.push(name.to_owned());
            }
            None
        });
    }
}
