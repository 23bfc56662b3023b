//! `ansible-operator render`: prints the objects that a run would write, with no cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use rolecall_kubernetes::ObjectRef;
use rolecall_kubernetes::fake::as_authored;
use rolecall_template::{map, yaml};

use crate::project::{self, Flags};
use crate::simulator::{self, Answers, SimulationResult, Simulator};
use crate::terminal::{self, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ansible-operator render config/samples/app.yaml
  ansible-operator render app.yaml --existing pods.yaml --answers answers.yaml
  ansible-operator render app.yaml --vars")]
pub struct Arguments {
    /// The manifests of one or more objects, or - for standard input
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

/// Prints the objects as YAML documents, and as comments all else that the runs did. It fails if a run does.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let simulator = Simulator::new(&arguments.project)?;
    let given = simulator.sort(project::manifests(&arguments.object)?, &arguments.object.display().to_string())?;
    for other in &given.others {
        let other = ObjectRef::of(&other.clone().into());
        terminal::note(&format!("no watch serves {other}, so it is only taken to exist"));
    }
    let (cluster, mut existing) = (simulator::offline(&arguments.project)?, given.others);
    for path in &arguments.existing {
        existing.extend(project::manifests(path)?);
    }
    let targets = simulator::populate(&cluster, &given.watched, &arguments.namespace, existing)?;
    let (answers, is_alone) = (Answers::read(arguments.answers.as_deref())?, targets.len() == 1);
    let mut code = ExitCode::SUCCESS;
    for (object, target) in given.watched.iter().zip(targets) {
        let simulation = simulator.simulation(cluster.fork(), object, target)?;
        if !is_alone {
            show(&format!("{}# for {}\n", if arguments.vars { "---\n" } else { "" }, simulation.target));
        }
        if arguments.vars {
            show(&terminal::sorted_yaml(&simulation.variables()?.into())?);
            continue;
        }
        let result = simulation.run(&answers.for_one_object())?;
        print(&result)?;
        result.notes.tell();
        if let Some(failure) = result.explained_failure() {
            terminal::error(&if is_alone { failure } else { format!("{}: {failure}", simulation.target) });
            code = ExitCode::FAILURE;
        } else if result.revisions.is_empty() {
            terminal::note(&format!("the run of {} changes no object", simulation.target));
        }
    }
    if !arguments.vars {
        answers.unused().iter().for_each(|complaint| terminal::warn(complaint));
    }
    Ok(code)
}

fn print(result: &SimulationResult) -> anyhow::Result<()> {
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
    Ok(())
}
