//! The flags that a container gives to `ansible-operator run`.

use anyhow::bail;
use clap::error::{ContextKind, ErrorKind};
use clap::{Args, FromArgMatches};
use rolecall_engine::Secrets;
use rolecall_kubernetes::object;
use rolecall_template::filters::paths::expand_variables_with;
use rolecall_template::{Map, Value};

use super::variables::expand;
use crate::{run, terminal};

/// The words of `command` and `args` from the first flag on. Before that stands the entry point, or a script.
fn words(container: &Value, variables: &Map) -> Vec<String> {
    let given = object::texts(container, &["command"]).chain(object::texts(container, &["args"]));
    let mut words: Vec<String> = given.map(|word| expand(word, variables).to_string()).collect();
    // As in `sh -c 'exec ansible-operator run "$@"'`, whose first argument is the script's name.
    if let Some(position) = words.iter().position(|word| word.contains("ansible-operator run")) {
        let script = words[position].replace("\\\n", "");
        let line =
            script.rsplit("ansible-operator run").next().and_then(|rest| rest.lines().next()).unwrap_or_default();
        let own = shlex::split(line).unwrap_or_default().into_iter();
        let own = own.take_while(|word| !["&&", "||", "|", ";", "&"].contains(&word.as_str()));
        let own = own.flat_map(|word| match word.as_str() {
            "$@" => words.get(position + 2..).unwrap_or_default().to_vec(),
            _ => vec![expand_variables_with(&word, |name| variables.get_str(name).map(str::to_owned))],
        });
        words = own.collect();
    } else if let Some(position) =
        words.windows(2).position(|pair| pair[0].ends_with("ansible-operator") && pair[1] == "run")
    {
        words.drain(..position + 2);
    }
    words.into_iter().skip_while(|word| !word.starts_with("--") || word == "--").collect()
}

/// The flags of `container`, which has `variables`. One that `run` does not know may be a wrapper's, and is named.
pub(super) fn of(container: &Value, variables: &Map, secrets: &Secrets) -> anyhow::Result<run::Arguments> {
    let mut words = words(container, variables);
    loop {
        let command = run::Arguments::augment_args(clap::Command::new("run").no_binary_name(true));
        let error = match command.try_get_matches_from(&words) {
            Ok(matches) => return Ok(run::Arguments::from_arg_matches(&matches)?),
            Err(error) => error,
        };
        let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
        let flag = unknown.map(ToString::to_string).unwrap_or_default();
        let Some(position) = words.iter().position(|word| !flag.is_empty() && word.split('=').next() == Some(&flag))
        else {
            let report = error.to_string();
            bail!(
                "its arguments: {}",
                secrets.mask(report.lines().next().unwrap_or_default().trim_start_matches("error: "))
            );
        };
        terminal::warn(&format!("the Deployment passes {}, which `run` refuses", secrets.mask(&flag)));
        words.remove(position);
    }
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;
    use crate::diff::deployment::from_yaml;

    #[test]
    fn flags_are_found_behind_any_entry_point() {
        let flags = |container| of(&from_yaml(container), &map! { "FILE" => "w.yaml" }, &Secrets::default());
        for container in [
            "{args: ['--watches-file=$(FILE)', --own=1, --inject-owner-ref=false]}",
            "{command: [/tini, --, /bin/ansible-operator, run, --watches-file, w.yaml], args: [--inject-owner-ref=0]}",
            "{command: [sh, -c, 'cd x; exec ansible-operator run --watches-file=$FILE \"$@\"', sh, --inject-owner-ref=0]}",
        ] {
            let flags = flags(container).unwrap();
            assert_eq!(
                (flags.watches_file.to_str().unwrap(), flags.inject_owner_ref),
                ("w.yaml", false),
                "{container}"
            );
        }
        assert!(flags("{args: [--inject-owner-ref=perhaps]}").is_err());
    }
}
