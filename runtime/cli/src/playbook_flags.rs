//! The options of ansible-playbook that both the `playbook` command and `run --ansible-args` take.

use std::path::PathBuf;

use rolecall_engine::{Engine, RunOptions, Settings};

#[derive(clap::Args)]
pub struct PlaybookFlags {
    /// Variables that beat all others: key=value pairs, YAML or JSON, or @FILE
    #[arg(short, long, value_name = "VARS")]
    extra_vars: Vec<String>,
    /// Run only the tasks with these tags
    #[arg(short, long, value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Leave out the tasks with these tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Change nothing, and report what would change
    #[arg(short = 'C', long)]
    check: bool,
    /// Have modules report what they change
    #[arg(short = 'D', long)]
    diff: bool,
    /// Run notified handlers even after a failure
    #[arg(long)]
    force_handlers: bool,
    /// The connection
    #[arg(short, long, value_parser = ["local"])]
    connection: Option<String>,
    /// A file that holds a vault password, or a program that prints one
    #[arg(long, visible_alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<PathBuf>,
    /// The same, as [LABEL@]FILE
    #[arg(long, value_name = "ID")]
    vault_id: Vec<String>,
    /// Show every result
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

impl PlaybookFlags {
    pub fn add_vault_passwords(&self, settings: &mut Settings) -> anyhow::Result<()> {
        for identity in &self.vault_id {
            settings.add_vault_identity(identity)?;
        }
        for file in &self.vault_password_file {
            settings.add_vault_password_file(file)?;
        }
        Ok(())
    }

    pub fn run_options(&self, engine: &Engine) -> anyhow::Result<RunOptions> {
        let trimmed =
            |usual: &[String], given: &[String]| usual.iter().chain(given).map(|tag| tag.trim().to_owned()).collect();
        Ok(RunOptions {
            extra_vars: engine.extra_vars(&self.extra_vars)?,
            check_mode: self.check,
            diff_mode: self.diff || engine.settings().always_diff,
            tags: trimmed(&engine.settings().run_tags, &self.tags),
            skip_tags: trimmed(&engine.settings().skip_tags, &self.skip_tags),
            force_handlers: self.force_handlers,
            verbosity: self.verbose,
            ..RunOptions::default()
        })
    }
}
