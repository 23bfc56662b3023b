//! The `ansible-operator` binary: one module for each command.

mod galaxy;
mod logging;
mod playbook;
mod playbook_flags;
mod plugins;
mod run;
mod version;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs a Kubernetes operator's Ansible roles natively.
#[derive(Parser)]
#[command(name = "ansible-operator", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(Box<run::Arguments>),
    /// Print the version
    Version,
    /// Run a playbook on localhost, as ansible-playbook would
    Playbook(Box<playbook::Arguments>),
}

fn main() -> ExitCode {
    let outcome = if galaxy::is_invoked() { galaxy::run() } else { execute(Cli::parse().command) };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(arguments) => Ok(run::run(&arguments)),
        Command::Version => {
            println!("{}", version::line());
            Ok(ExitCode::SUCCESS)
        }
        Command::Playbook(arguments) => playbook::run(&arguments),
    }
}
