//! The one host: the variables that tasks give it, and the patterns that name it.

use rolecall_template::{Map, Text, Value, wildcard};

use super::Run;
use crate::Settings;
use crate::model::listed;

const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// What outlasts a play.
#[derive(Default)]
pub(super) struct Host {
    /// `ansible_facts`: what modules gathered, without the `ansible_` prefix.
    pub(super) gathered: Map,
    /// The same under their full names, and the variables of `add_host`.
    pub(super) injected: Map,
    /// What `include_vars` read.
    pub(super) included: Map,
    /// What `set_fact` and `register` set.
    pub(super) facts: Map,
    /// The groups that `add_host` and `group_by` put it in.
    pub(super) groups: Vec<Text>,
    pub(super) was_added: bool,
}

impl Host {
    pub(super) fn gather(&mut self, facts: &Map, settings: &Settings) {
        for (name, value) in facts {
            if !settings.hide_fact_variables || name.as_str() == Some("ansible_local") {
                self.injected.insert(name, value);
            }
            let short =
                name.as_str().filter(|name| *name != "ansible_local").and_then(|name| name.strip_prefix("ansible_"));
            self.gathered.insert(short.map_or_else(|| name.clone(), Value::from), value);
        }
    }
}

/// Whether `name` is the local host.
pub(crate) fn is_local(name: &str) -> bool {
    NAMES.contains(&name)
}

impl Run<'_> {
    /// Whether `all` holds the host. Ansible's implicit localhost is in no group.
    pub(super) fn is_in_inventory(&self) -> bool {
        self.options.host_vars.contains("inventory_file") || self.host.borrow().was_added
    }

    pub(super) fn group_names(&self) -> Vec<Text> {
        let mut groups = self.host.borrow().groups.clone();
        if groups.is_empty() && self.is_in_inventory() {
            groups.push("ungrouped".into());
        }
        groups.sort();
        groups.dedup();
        groups
    }

    pub(super) fn matches_host(&self, patterns: &Value) -> bool {
        let groups = self.group_names();
        let matches = |term: &str| {
            let names =
                groups.iter().map(Text::as_str).chain(["all", NAMES[0]].into_iter().filter(|_| self.is_in_inventory()));
            let is_named = is_local(term) || { names }.any(|name| wildcard::matches(term, name));
            Vec::from_iter(is_named.then_some(NAMES[0].into()))
        };
        !select_hosts(listed(patterns), matches).is_empty()
    }
}

/// The hosts that `patterns` name, given those that `named` finds for one group, host or wildcard.
pub(crate) fn select_hosts(patterns: &[Value], named: impl Fn(&str) -> Vec<Value>) -> Vec<Value> {
    let patterns: Vec<Text> = patterns.iter().map(Value::to_text).collect();
    let terms =
        patterns.iter().flat_map(|pattern| pattern.split(if is_local(pattern) { &[','][..] } else { &[',', ':'] }));
    let (limits, mut choices): (Vec<&str>, Vec<&str>) =
        terms.map(str::trim).partition(|term| term.starts_with(['!', '&']));
    if choices.is_empty() {
        choices.push("all");
    }
    let mut hosts: indexmap::IndexSet<Value> = choices.into_iter().flat_map(&named).collect();
    for limit in limits {
        let selected = named(&limit[1..]);
        hosts.retain(|host| selected.contains(host) == limit.starts_with('&'));
    }
    hosts.into_iter().collect()
}
