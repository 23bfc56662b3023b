//! `kubernetes.core.kubeconfig`: merges clusters, users and contexts into a kubeconfig file.

use std::path::Path;

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, ParamType};
use rolecall_template::yaml::{self, DumpOptions};
use rolecall_template::{Map, Origin, Value, map};

use crate::access::note_credentials;
use crate::object::items;
use crate::object::merge::overlay;

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];

pub(super) fn spec() -> ArgSpec {
    let lists = LISTS.map(|name| Param::list(name).elements(ParamType::Dict));
    let own = [Param::path("path").required(), Param::path("dest"), Param::dict("preferences")];
    ArgSpec::new(own.into_iter().chain(lists).chain([Param::str("current_context")])).check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    note_credentials(&args.all().clone().into(), context);
    let path = args.str("path").unwrap_or_default();
    let dest = args.str("dest").filter(|dest| !dest.is_empty()).unwrap_or(path);
    let existing = read(&context.base_dir().join(path), context)?;
    let either =
        |param, key| args.get(param).into_iter().chain(existing.get(key)).find(|value| value.is_truthy()).cloned();
    let preferences = either("preferences", "preferences").unwrap_or_else(|| Map::new().into());
    let mut config = map! { "apiVersion" => "v1", "kind" => "Config", "preferences" => preferences };
    for list in LISTS {
        config.insert(list, merged(items(&existing, &[list]), args.list(list), list)?);
    }
    config.insert("current-context", either("current_context", "current-context").unwrap_or_else(|| "".into()));
    let (config, file) = (Value::from(config), context.base_dir().join(dest));
    let changed = read(&file, context)? != config;
    if changed && !context.check_mode() {
        let text =
            yaml::dump_with(&config, &DumpOptions { flow: Some(false), sort_keys: false, ..Default::default() })?;
        std::fs::write(&file, text)
            .map_err(|cause| ModuleError::new(format!("Failed to write kubeconfig: {}: {cause}", file.display())))?;
    }
    let message = if changed { "Kubeconfig file has been updated." } else { "Kubeconfig file is already up to date." };
    Ok(map! { "changed" => changed, "kubeconfig" => config, "dest" => dest, "msg" => message })
}

/// The kubeconfig in `file`, which is a null if there is none.
fn read(file: &Path, context: &Context<'_>) -> Result<Value, ModuleError> {
    if !file.is_file() {
        return Ok(Value::None);
    }
    let config = yaml::parse(&context.read_text(file)?, Origin::Data).ok();
    // The parser's words could quote a token.
    let config = config.filter(|config| config.is_none() || config.as_map().is_some()).ok_or_else(|| {
        ModuleError::new(format!("Failed to load existing kubeconfig: {} holds no YAML mapping", file.display()))
    })?;
    note_credentials(&config, context);
    Ok(config)
}

/// The entries of one list, after each of `given` has met the one of its name as its `behavior` says.
fn merged(existing: &[Value], given: &[Value], list: &str) -> Result<Value, ModuleError> {
    let mut entries: Vec<Map> = existing.iter().filter_map(Value::as_map).cloned().collect();
    for mut entry in given.iter().filter_map(Value::as_map).cloned() {
        let behavior = entry.remove("behavior").map_or_else(|| "merge".into(), |behavior| behavior.to_string());
        let name = entry.get("name").ok_or_else(|| ModuleError::new(format!("each of `{list}` needs a `name`")))?;
        match (behavior.as_str(), entries.iter().position(|old| old.get("name") == Some(name))) {
            ("merge", Some(at)) => entries[at] = overlay(&entries[at], &entry),
            ("replace", Some(at)) => entries[at] = entry,
            ("remove", Some(at)) => drop(entries.remove(at)),
            ("merge" | "replace" | "keep", None) => entries.push(entry),
            ("keep" | "remove", _) => {}
            _ => {
                return Err(ModuleError::new(format!(
                    "value of behavior must be one of: merge, replace, keep, remove, got: {behavior} found in {list}"
                )));
            }
        }
    }
    Ok(Value::from_iter(entries))
}
