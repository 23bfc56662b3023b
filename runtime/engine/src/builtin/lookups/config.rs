//! `config` and `inventory_hostnames`: what Ansible knows of its own set-up.

use std::path::PathBuf;

use rolecall_template::{Error, Map, Result, Value, did_you_mean, map, wildcard};

use super::{read_options, text_of};
use crate::builtin::support::refuse_options;
use crate::run::{is_local, select_hosts};
use crate::{Context, Param};

/// The settings that mean something here, under Ansible's names.
fn settings(context: &Context<'_>) -> Map {
    let (settings, options) = (context.engine().settings(), context.options());
    let paths = |paths: &[PathBuf]| Value::from_iter(paths.iter().map(PathBuf::as_path));
    let texts = |texts: &[String]| Value::from_iter(texts.iter().map(String::as_str));
    map! {
        "CONFIG_FILE" => settings.config_file.as_deref(),
        "COLLECTIONS_PATHS" => paths(&settings.collections_path),
        "DEFAULT_ROLES_PATH" => paths(&settings.roles_path),
        "DEFAULT_GATHERING" => format!("{:?}", settings.gathering).to_lowercase(),
        "DEFAULT_HASH_BEHAVIOUR" => if settings.merge_hashes { "merge" } else { "replace" },
        "DEFAULT_JINJA2_NATIVE" => settings.template.native_types,
        "DEFAULT_PRIVATE_ROLE_VARS" => settings.private_role_vars == Some(true),
        "DEFAULT_FORCE_HANDLERS" => settings.force_handlers,
        "DEFAULT_MANAGED_STR" => settings.ansible_managed.as_deref().unwrap_or("Ansible managed"),
        "DEFAULT_VERBOSITY" => u32::from(options.verbosity),
        "TAGS_RUN" => texts(&options.tags),
        "TAGS_SKIP" => texts(&options.skip_tags),
        "DEFAULT_UNDEFINED_VAR_BEHAVIOR" => !settings.template.keep_undefined,
        "INJECT_FACTS_AS_VARS" => !settings.hide_fact_variables,
        "ERROR_ON_MISSING_HANDLER" => !settings.allow_missing_handlers,
        "TASK_TIMEOUT" => settings.task_timeout.map_or(0, |limit| limit.as_secs() as i64),
        "DEFAULT_BECOME" => false,
        "DEFAULT_BECOME_USER" => "root",
        "DEFAULT_REMOTE_USER" => Value::None,
        "DEFAULT_STRATEGY" => "linear",
        "DEFAULT_FORKS" => 5,
        "DEFAULT_TIMEOUT" => 10,
    }
}

pub(super) fn config(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let options = read_options(
        [Param::str("on_missing").choices(&["error", "warn", "skip"]).default("error"), Param::bool("show_origin")],
        options,
    )?;
    refuse_options(&options, &["plugin_type", "plugin_name"])?;
    let (settings, mut found) = (settings(context), Vec::new());
    for term in terms {
        let name = text_of(term)?;
        let complaint =
            || format!("Unable to find setting {name}{}", did_you_mean(name, settings.keys().map(Value::to_text)));
        match (settings.get(name), options.str("on_missing")) {
            // Ansible knows the origin only of a plugin's options.
            (Some(value), _) if options.flag("show_origin") => {
                found.push(Value::Tuple(vec![value.clone(), Value::None].into()))
            }
            (Some(value), _) => found.push(value.clone()),
            (None, Some("skip")) => {}
            (None, Some("warn")) => context.warn(&complaint()),
            (None, _) => return Err(Error::lookup(complaint())),
        }
    }
    Ok(found)
}

pub(super) fn inventory_hostnames(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let groups = context.templar().variable("groups")?.unwrap_or_default();
    let select = |pattern: &str| -> Vec<Value> {
        let names = |name: &Value| wildcard::matches(pattern, &name.to_text());
        let members =
            groups.as_map().into_iter().flatten().filter_map(|(group, hosts)| Some((group, hosts.as_list()?)));
        let listed =
            members.flat_map(|(group, hosts)| hosts.iter().filter(move |host| names(group) || names(host)).cloned());
        listed.chain(is_local(pattern).then(|| pattern.into())).collect()
    };
    Ok(select_hosts(terms, select))
}
