//! `--ansible-args`: the options of ansible-playbook that apply to every run.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Parser;
use rolecall_engine::Engine;
use rolecall_template::process_env;

use crate::playbook_flags::PlaybookFlags;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true, infer_long_args = true)]
pub struct AnsibleArgs {
    #[command(flatten)]
    pub flags: PlaybookFlags,
    #[arg(short, long, alias = "inventory-file")]
    inventory: Vec<PathBuf>,
    // The rest change nothing for a single local host.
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

    /// The variables that these inventories, and that of `ANSIBLE_INVENTORY`, give localhost.
    pub fn host_vars(&self, engine: &Engine) -> anyhow::Result<rolecall_template::Map> {
        let named = process_env::var("ANSIBLE_INVENTORY").filter(|path| !path.is_empty()).map(PathBuf::from);
        let mut variables = rolecall_template::Map::new();
        for path in self.inventory.iter().chain(&named) {
            variables.update(&engine.inventory_variables(path)?);
        }
        Ok(variables)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_around_the_whole_value_are_dropped() {
        let args = AnsibleArgs::read(r#"'--tags "a,b" -vv --forks 5'"#).unwrap();
        assert_eq!((args.flags.tags, args.flags.verbose), (vec!["a".into(), "b".into()], 2));
    }

    #[test]
    fn an_option_that_cannot_be_honoured_is_named() {
        assert!(AnsibleArgs::read("--step").err().unwrap().to_string().contains("'--step'"));
    }
}
