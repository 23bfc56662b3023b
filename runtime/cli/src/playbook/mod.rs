//! `ansible-operator playbook`: ansible-playbook's options, recap and exit codes, on localhost.

mod printer;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use rolecall_engine::{Engine, Entry, FailedAt, Outcome, RunOptions, Settings};

use crate::playbook_flags::PlaybookFlags;
use printer::Printer;

/// ansible-playbook's exit code after an interrupt.
const INTERRUPTED: u8 = 99;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ansible-operator playbook site.yml -e size=3 --tags deploy")]
pub struct Arguments {
    /// The playbook
    playbook: PathBuf,
    #[command(flatten)]
    flags: PlaybookFlags,
    /// Only read the playbook and what it imports
    #[arg(long)]
    syntax_check: bool,
    /// Pass over the tasks before the first of this name
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Make localhost a member of `all`
    #[arg(short, long, value_parser = ["localhost,", "127.0.0.1,"])]
    inventory: Option<String>,
    /// `dependency` computes a fact that is read before its set_fact, as the operator does
    #[arg(long, default_value = "file", value_parser = ["file", "dependency"])]
    task_order: String,
}

/// Runs the playbook and prints its progress. It needs a stack of [`Engine::STACK_SIZE`].
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let mut settings = Settings::discover()?;
    settings.follow_requirements(arguments.playbook.parent().unwrap_or(&arguments.playbook));
    arguments.flags.add_vault_passwords(&mut settings)?;
    let engine = Engine::new(settings, crate::plugins::registry());
    let entry = Entry::Playbook(arguments.playbook.clone());
    let mut options = RunOptions {
        start_at_task: arguments.start_at_task.clone(),
        early_facts: arguments.task_order == "dependency",
        ..arguments.flags.run_options(&engine)?
    };
    if let Some(inventory) = &arguments.inventory {
        options.host_vars.insert("inventory_file", inventory.as_str());
    }
    if arguments.syntax_check {
        return Ok(engine.load(&entry).map_or_else(|error| stop(FailedAt::of(&error), &error), |()| ExitCode::SUCCESS));
    }
    let printer = Arc::new(Printer::new(options.secrets.clone(), options.verbosity > 0));
    options.observer = Some(printer.clone());
    let report = engine.run(&entry, &options);
    printer.flush();
    // The process is about to end, and freeing large variables one by one takes as long as a filter over them.
    std::mem::forget((options.extra_vars.clone(), report.facts));
    Ok(match report.outcome {
        Outcome::Succeeded => {
            printer.recap(report.recap);
            ExitCode::SUCCESS
        }
        Outcome::Failed(failure) => {
            let code = stop(failure.stage, &failure);
            if failure.stage == FailedAt::Task {
                printer.recap(report.recap);
            }
            code
        }
        Outcome::Interrupted(_) => ExitCode::from(INTERRUPTED),
    })
}

fn stop(stage: FailedAt, cause: &dyn std::fmt::Display) -> ExitCode {
    eprintln!("ERROR! {cause}");
    ExitCode::from(match stage {
        FailedAt::Setup => 1,
        FailedAt::Task => 2,
        FailedAt::Parsing => 4,
    })
}
