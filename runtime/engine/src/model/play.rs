//! Playbooks and plays.

use std::sync::Arc;

use rolecall_template::yaml::Node;
use rolecall_template::{Error, Location, Map, Result, Value};

use super::task::builtin_name;
use super::{Keywords, RoleUse, Step, entries, items, listed};

/// Keywords that are read as values when the play starts.
const OPTIONS: [&str; 7] =
    ["name", "hosts", "gather_facts", "gather_subset", "gather_timeout", "fact_path", "force_handlers"];
/// Keywords that matter only among several hosts.
const WITHOUT_EFFECT: [&str; 3] = ["serial", "order", "max_fail_percentage"];
const SECTIONS: [&str; 8] =
    ["vars_files", "roles", "pre_tasks", "tasks", "post_tasks", "handlers", "strategy", "vars_prompt"];
/// Keywords of blocks and tasks that a play may not have.
const NOT_FOR_PLAYS: [&str; 4] = ["when", "notify", "delegate_to", "delegate_facts"];
/// On one host these all run tasks in order.
const STRATEGIES: [&str; 3] = ["linear", "free", "host_pinned"];

/// One entry of a playbook.
#[derive(Debug)]
pub(crate) enum PlaybookItem {
    Play(Arc<Play>),
    Import { file: Value, keywords: Keywords, location: Location },
}

#[derive(Debug)]
pub(crate) struct Play {
    pub(crate) location: Location,
    pub(crate) keywords: Keywords,
    /// The keywords of [`OPTIONS`], as written.
    pub(crate) options: Map,
    pub(crate) vars_files: Vec<Value>,
    pub(crate) roles: Vec<RoleUse>,
    pub(crate) pre_tasks: Vec<Step>,
    pub(crate) tasks: Vec<Step>,
    pub(crate) post_tasks: Vec<Step>,
    pub(crate) handlers: Vec<Step>,
}

impl PlaybookItem {
    /// Reads a playbook.
    pub(crate) fn list(node: &Node) -> Result<Vec<Self>> {
        let plays = items(node, "a playbook")?;
        if plays.is_empty() {
            return Err(Error::syntax("a playbook must hold at least one play").at(&node.location));
        }
        plays.iter().map(Self::parse).collect()
    }

    fn parse(node: &Node) -> Result<Self> {
        let entries = entries(node, "a play")?;
        let is_import = |name: &str| matches!(builtin_name(name), "import_playbook" | "include");
        let Some((_, _, file)) = entries.iter().find(|(name, ..)| is_import(name)) else {
            return Play::parse(node, &entries).map(|play| Self::Play(Arc::new(play)));
        };
        let mut keywords = Keywords::default();
        for &(name, key, value) in &entries {
            if name != "name" && !is_import(name) && !keywords.take(name, value)? {
                return Err(Keywords::unknown(key, "import_playbook", &[]));
            }
        }
        Ok(Self::Import { file: file.value.clone(), keywords, location: node.location.clone() })
    }
}

impl Play {
    pub(crate) fn empty(location: Location) -> Self {
        Self {
            location,
            keywords: Keywords::default(),
            options: Map::new(),
            vars_files: Vec::new(),
            roles: Vec::new(),
            pre_tasks: Vec::new(),
            tasks: Vec::new(),
            post_tasks: Vec::new(),
            handlers: Vec::new(),
        }
    }

    fn parse(node: &Node, entries: &[(&str, &Node, &Node)]) -> Result<Self> {
        let mut play = Self::empty(node.location.clone());
        for &(name, key, value) in entries {
            let unsupported = |what: &str| Err(Error::syntax(format!("{what} is not supported")).at(&key.location));
            match name {
                "vars_files" => play.vars_files = listed(&value.value).to_vec(),
                "roles" => play.roles = RoleUse::list(value, "roles")?,
                "pre_tasks" => play.pre_tasks = Step::list(value, name)?,
                "tasks" => play.tasks = Step::list(value, name)?,
                "post_tasks" => play.post_tasks = Step::list(value, name)?,
                "handlers" => play.handlers = Step::list(value, name)?,
                "strategy" if !STRATEGIES.contains(&builtin_name(&value.value.to_text())) => {
                    return unsupported(&format!("the strategy {:?}", value.value));
                }
                "vars_prompt" if value.value.is_truthy() => return unsupported("vars_prompt"),
                _ if OPTIONS.contains(&name) => drop(play.options.insert(name, &value.value)),
                _ if SECTIONS.contains(&name) || WITHOUT_EFFECT.contains(&name) => {}
                _ if !NOT_FOR_PLAYS.contains(&name) && play.keywords.take(name, value)? => {}
                _ => return Err(Keywords::unknown(key, "a play", &[&OPTIONS[..], &SECTIONS].concat())),
            }
        }
        if !play.options.get("hosts").is_some_and(Value::is_truthy) {
            return Err(Error::syntax("a play needs 'hosts'").at(&node.location));
        }
        Ok(play)
    }
}
