//! The keywords that plays, roles, blocks and tasks share, and pass down to what they hold.

use rolecall_template::yaml::Node;
use rolecall_template::{Error, Map, Result, Text, Value, did_you_mean};

use super::{is_identifier, listed};

/// Keywords that add to those of the enclosing block.
const ACCUMULATING: [&str; 6] = ["vars", "when", "tags", "environment", "module_defaults", "collections"];
/// Keywords of which the innermost counts.
const REPLACING: [&str; 11] = [
    "ignore_errors",
    "no_log",
    "check_mode",
    "diff",
    "notify",
    "timeout",
    "become",
    "become_user",
    "delegate_to",
    "connection",
    "debugger",
];
/// Keywords that can change nothing where the only host is the local one.
const WITHOUT_EFFECT: [&str; 10] = [
    "run_once",
    "throttle",
    "any_errors_fatal",
    "ignore_unreachable",
    "delegate_facts",
    "port",
    "remote_user",
    "become_method",
    "become_flags",
    "become_exe",
];

/// The inheritable keywords of one play, role, block or task, or of several nested ones together.
#[derive(Clone, Debug, Default)]
pub struct Keywords {
    /// `vars`
    pub vars: Map,
    /// The conditions, outermost first.
    pub when: Vec<Value>,
    /// `tags`
    pub tags: Vec<Value>,
    /// Each `environment`, outermost first.
    pub environment: Vec<Value>,
    /// Each `module_defaults`, outermost first.
    pub module_defaults: Vec<Value>,
    /// `collections`
    pub collections: Vec<Text>,
    /// The keywords of which the innermost counts, such as `ignore_errors`, as written.
    pub settings: Map,
}

impl Keywords {
    pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
        ACCUMULATING.into_iter().chain(REPLACING).chain(WITHOUT_EFFECT)
    }

    /// Takes one entry, and says whether it is such a keyword.
    pub(super) fn take(&mut self, key: &str, node: &Node) -> Result<bool> {
        let value = &node.value;
        match key {
            "vars" => self.vars = variables(value).map_err(|error| error.at(&node.location))?,
            "when" => self.when = listed(value).to_vec(),
            "tags" => match value.as_text().filter(|text| !text.is_template()) {
                Some(text) => self.tags = text.split(',').map(|tag| Text::role(tag.trim()).into()).collect(),
                None => self.tags = listed(value).to_vec(),
            },
            "environment" => self.environment = listed(value).to_vec(),
            "module_defaults" => self.module_defaults = listed(value).to_vec(),
            "collections" => self.collections = listed(value).iter().map(Value::to_text).collect(),
            "debugger" if value.as_str() != Some("never") => {
                return Err(Error::syntax("the task debugger is not supported").at(&node.location));
            }
            _ if REPLACING.contains(&key) && value.is_none() => {}
            _ if REPLACING.contains(&key) => drop(self.settings.insert(key, value)),
            _ => return Ok(WITHOUT_EFFECT.contains(&key)),
        }
        Ok(true)
    }

    /// The error for a key that is neither one of these nor of `others`.
    pub(super) fn unknown(key: &Node, what: &str, others: &[&str]) -> Error {
        let name = key.value.to_string();
        let hint = did_you_mean(&name, Self::names().chain(others.iter().copied()));
        Error::syntax(format!("'{name}' is not a valid keyword for {what}{hint}")).at(&key.location)
    }

    /// Adds the keywords of something that this one holds.
    pub(crate) fn extend(&mut self, inner: &Self) {
        self.vars.update(&inner.vars);
        self.when.extend_from_slice(&inner.when);
        self.tags.extend_from_slice(&inner.tags);
        self.environment.extend_from_slice(&inner.environment);
        self.module_defaults.extend_from_slice(&inner.module_defaults);
        self.collections.splice(0..0, inner.collections.iter().cloned());
        self.settings.update(&inner.settings);
    }
}

/// A mapping of variables, or in the old way a list of such mappings.
fn variables(value: &Value) -> Result<Map> {
    let mut all = Map::new();
    for part in listed(value) {
        all.update(
            part.as_map().ok_or_else(|| Error::syntax(format!("vars must be a mapping, not {}", part.type_name())))?,
        );
    }
    match all.keys().find(|name| !name.as_str().is_some_and(is_identifier)) {
        Some(name) => Err(Error::syntax(format!("{name:?} is not a valid variable name"))),
        None => Ok(all),
    }
}
