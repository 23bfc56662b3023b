//! `--ansible-args`: the options of ansible-playbook that apply to every run.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Parser;
use rolecall_engine::{Engine, RunOptions, Settings};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true, infer_long_args = true)]
pub struct AnsibleArgs {
    #[arg(short, long)]
    extra_vars: Vec<String>,
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    #[arg(long, value_delimiter = ',')]
    skip_tags: Vec<String>,
    #[arg(short = 'C', long)]
    check: bool,
    #[arg(short = 'D', long)]
    diff: bool,
    #[arg(long)]
    force_handlers: bool,
    #[arg(long, alias = "vault-pass-file")]
    vault_password_file: Vec<PathBuf>,
    #[arg(long)]
    vault_id: Vec<String>,
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    #[arg(short, long, alias = "inventory-file")]
    pub inventory: Vec<PathBuf>,
    // The rest change nothing for a single local host.
    #[arg(short, long, value_parser = ["local"])]
    connection: Option<String>,
    #[arg(short, long, value_parser = ["localhost", "all"])]
    limit: Option<String>,
    #[arg(short, long)]
    forks: Option<u32>,
    #[arg(short = 'T', long)]
    timeout: Option<u32>,
    #[arg(long)]
    flush_cache: bool,
}

impl AnsibleArgs {
    /// Reads the flag's value. Manifests often wrap all of it in single quotes, which no shell then removes.
    pub fn read(text: &str) -> anyhow::Result<Self> {
        let text = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text);
        let words = shlex::split(text).context("--ansible-args: a quote is left open")?;
        Self::try_parse_from(words).map_err(|error| {
            let report = error.to_string();
            anyhow!("--ansible-args: {}", report.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })
    }

    pub fn add_vault_passwords(&self, settings: &mut Settings) -> anyhow::Result<()> {
        let labelled = self.vault_id.iter().map(|id| id.split_once('@').map_or(&**id, |(_, file)| file).into());
        for file in self.vault_password_file.iter().cloned().chain(labelled) {
            settings.add_vault_password_file(&file)?;
        }
        Ok(())
    }

    pub fn run_options(&self, engine: &Engine) -> anyhow::Result<RunOptions> {
        let trimmed = |tags: &[String]| tags.iter().map(|tag| tag.trim().to_owned()).collect();
        Ok(RunOptions {
            extra_vars: engine.extra_vars(&self.extra_vars)?,
            check_mode: self.check,
            diff_mode: self.diff,
            tags: trimmed(&self.tags),
            skip_tags: trimmed(&self.skip_tags),
            force_handlers: self.force_handlers,
            verbosity: self.verbose,
            ..RunOptions::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_around_the_whole_value_are_dropped() {
        let args = AnsibleArgs::read(r#"'--tags "a,b" -vv --forks 5'"#).unwrap();
        assert_eq!((args.tags, args.verbose), (vec!["a".into(), "b".into()], 2));
    }

    #[test]
    fn an_option_that_cannot_be_honoured_is_named() {
        assert!(AnsibleArgs::read("--step").err().unwrap().to_string().contains("'--step'"));
    }
}
