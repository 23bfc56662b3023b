//! `ansible-operator render`: prints the objects that a run would write, with no cluster.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use rolecall_kubernetes::fake::as_authored;
use rolecall_template::{map, yaml};

use crate::project::{self, Flags};
use crate::simulator::{Answers, Simulator};
use crate::terminal::{self, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ansible-operator render config/samples/app.yaml
  ansible-operator render app.yaml --existing pods.yaml --answers answers.yaml
  ansible-operator render app.yaml --vars")]
pub struct Arguments {
    /// The manifest of the object, or - for standard input
    object: PathBuf,
    /// A file or folder with objects that already exist; may be repeated
    #[arg(long, value_name = "PATH")]
    existing: Vec<PathBuf>,
    /// The results of the commands, execs and other calls that are not performed
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    /// The object's namespace, if its manifest names none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Print the variables that the role would get, and run nothing
    #[arg(long)]
    vars: bool,
    #[command(flatten)]
    project: Flags,
}

/// Prints the objects as YAML documents, and as comments all else that the run did. It fails if the run does.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let simulator = Simulator::new(&arguments.project)?;
    let (object, beside) = simulator.read_object(&arguments.object)?;
    let mut existing: Vec<_> = arguments.project.crds()?.into_iter().map(|(_, crd)| crd).chain(beside).collect();
    for path in &arguments.existing {
        existing.extend(project::manifests(path)?);
    }
    let simulation = simulator.offline(&object, &arguments.namespace, existing)?;
    if arguments.vars {
        show(&terminal::sorted_yaml(&simulation.variables()?.into())?);
        return Ok(ExitCode::SUCCESS);
    }
    let answers = Arc::new(Answers::read(arguments.answers.as_deref())?);
    let result = simulation.run(&answers)?;
    for object in result.revisions.iter().filter_map(|revision| revision.after.as_ref()) {
        show(&format!("---\n{}", yaml::dump(&as_authored(object))?));
    }
    for revision in &result.revisions {
        if revision.after.is_none() {
            show(&format!("# deleted: {}\n", revision.target));
        } else if revision.rolls() {
            show(&format!("# rolled: {}\n", revision.target));
        }
    }
    if !result.status.is_empty() {
        let status = yaml::dump(&map! { "status" => result.status.clone() }.into())?;
        status.lines().for_each(|line| show(&format!("# {line}\n")));
    }
    result.tell(&answers);
    Ok(if result.failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
