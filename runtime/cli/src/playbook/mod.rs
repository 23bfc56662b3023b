//! `ansible-operator playbook`: ansible-playbook's options, recap and exit codes, on localhost.

mod printer;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use rolecall_engine::{Engine, Entry, Outcome, RunOptions, Settings, Stage};

use printer::Printer;

/// ansible-playbook's exit code after an interrupt.
const INTERRUPTED: u8 = 99;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ansible-operator playbook site.yml -e size=3 --tags deploy")]
pub struct Arguments {
    /// The playbook
    playbook: PathBuf,
    /// Variables that beat all others: key=value pairs, YAML or JSON, or @FILE
    #[arg(short, long, value_name = "VARS")]
    extra_vars: Vec<String>,
    /// Run only the tasks with these tags
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// Leave out the tasks with these tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Change nothing, and report what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Set ansible_diff_mode
    #[arg(short = 'D', long)]
    diff: bool,
    /// Run notified handlers even after a failure
    #[arg(long)]
    force_handlers: bool,
    /// Only read the playbook and what it imports
    #[arg(long)]
    syntax_check: bool,
    /// Make localhost a member of `all`
    #[arg(short, long, value_parser = ["localhost,", "127.0.0.1,"])]
    inventory: Option<String>,
    /// The connection
    #[arg(short, long, value_parser = ["local"])]
    connection: Option<String>,
    /// A file that holds a vault password, or a program that prints one
    #[arg(long, visible_alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<PathBuf>,
    /// The same, as [LABEL@]FILE
    #[arg(long, value_name = "ID")]
    vault_id: Vec<String>,
    /// `dependency` computes a fact that is read before its set_fact, as the operator does
    #[arg(long, default_value = "file", value_parser = ["file", "dependency"])]
    task_order: String,
    /// Show every result
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// Runs the playbook and prints its progress.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(Engine::STACK_SIZE);
        let handle = thread.spawn_scoped(scope, || play(arguments)).context("cannot start the run's thread")?;
        handle.join().map_err(|_| anyhow!("the run panicked"))?
    })
}

fn play(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let mut settings = Settings::discover()?;
    let id_files =
        arguments.vault_id.iter().map(|id| PathBuf::from(id.split_once('@').map_or(&**id, |(_, file)| file)));
    for file in arguments.vault_password_file.iter().cloned().chain(id_files) {
        settings.add_vault_password_file(&file)?;
    }
    let engine = Engine::new(settings, crate::plugins::registry());
    let entry = Entry::Playbook(arguments.playbook.clone());
    let mut options = RunOptions {
        extra_vars: engine.extra_vars(&arguments.extra_vars)?,
        check_mode: arguments.check,
        diff_mode: arguments.diff,
        tags: arguments.tags.iter().map(|tag| tag.trim().to_owned()).collect(),
        skip_tags: arguments.skip_tags.iter().map(|tag| tag.trim().to_owned()).collect(),
        force_handlers: arguments.force_handlers,
        verbosity: arguments.verbose,
        early_facts: arguments.task_order == "dependency",
        ..RunOptions::default()
    };
    if let Some(inventory) = &arguments.inventory {
        options.host_vars.insert("inventory_file", inventory.as_str());
    }
    if arguments.syntax_check {
        return Ok(engine.load(&entry).map_or_else(|error| stop(Stage::of(&error), &error), |()| ExitCode::SUCCESS));
    }
    let printer = Arc::new(Printer::new(options.secrets.clone(), arguments.verbose > 0));
    options.observer = Some(printer.clone());
    let report = engine.run(&entry, &options);
    Ok(match report.outcome {
        Outcome::Succeeded => {
            printer.recap(report.recap);
            ExitCode::SUCCESS
        }
        Outcome::Failed(failure) => {
            let code = stop(failure.stage, &failure);
            if failure.stage == Stage::Task {
                printer.recap(report.recap);
            }
            code
        }
        Outcome::Interrupted(_) => ExitCode::from(INTERRUPTED),
    })
}

fn stop(stage: Stage, cause: &dyn std::fmt::Display) -> ExitCode {
    eprintln!("ERROR! {cause}");
    ExitCode::from(match stage {
        Stage::Setup => 1,
        Stage::Task => 2,
        Stage::Parsing => 4,
    })
}
