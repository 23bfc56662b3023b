//! The `ansible-operator` binary: one module for each command.

mod playbook;
mod plugins;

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
    /// Run a playbook on localhost, as ansible-playbook would
    Playbook(playbook::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Playbook(arguments) => playbook::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
