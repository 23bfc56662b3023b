//! The hosts and groups that tasks add, and the patterns that name them. Other hosts than localhost are only data.

use indexmap::{IndexMap, IndexSet};
use rolecall_template::{Error, Map, Result, Text, Value, map, wildcard};

use super::Run;
use crate::model::listed;

pub(super) const LOCALHOST: &str = "localhost";
const LOCAL_NAMES: [&str; 3] = [LOCALHOST, "127.0.0.1", "::1"];

/// Whether `name` is the local host.
pub(crate) fn is_local(name: &str) -> bool {
    LOCAL_NAMES.contains(&name)
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Member {
    pub(super) vars: Map,
    /// The groups that it was put in.
    groups: IndexSet<Text>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Inventory {
    pub(super) local: Member,
    /// How many other hosts there were when `add_host` named localhost, if it has.
    local_position: Option<usize>,
    pub(super) others: IndexMap<Text, Member>,
    /// The groups that `group_by` has put each group in.
    parents: IndexMap<Text, IndexSet<Text>>,
}

fn names(list: Option<&Value>) -> impl Iterator<Item = Text> {
    list.map_or(&[][..], listed).iter().map(Value::to_text).filter(|name| &**name != "all")
}

impl Inventory {
    /// Obeys the result of `add_host` or `group_by`. It gives whether that changed anything, or `None` for any other.
    pub(super) fn edit(&mut self, result: &Map) -> Option<bool> {
        let before = self.clone();
        if let Some(added) = result.get("add_host") {
            let name = added.get("host_name")?.to_text();
            if is_local(&name) {
                self.local_position.get_or_insert(self.others.len());
            }
            let member = if is_local(&name) { &mut self.local } else { self.others.entry(name).or_default() };
            member.groups.extend(names(added.get("groups")));
            added.get("host_vars").and_then(Value::as_map).inspect(|variables| member.vars.update(variables));
        } else {
            let group = result.get("add_group")?.to_text();
            self.parents.entry(group.clone()).or_default().extend(names(result.get("parent_groups")));
            self.local.groups.insert(group);
        }
        Some(*self != before)
    }

    /// `groups` and all that hold them.
    fn with_ancestors(&self, mut groups: IndexSet<Text>) -> IndexSet<Text> {
        let mut next = 0;
        while let Some(group) = groups.get_index(next).cloned() {
            groups.extend(self.parents.get(&group).into_iter().flatten().cloned());
            next += 1;
        }
        groups
    }

    /// The groups of a host, weakest first: parents before their children, then by name.
    pub(super) fn groups_of(&self, member: &Member) -> Vec<Text> {
        let mut groups = Vec::from_iter(self.with_ancestors(member.groups.clone()));
        groups.sort_by_cached_key(|group| (self.with_ancestors([group.clone()].into()).len(), group.clone()));
        groups
    }

    /// `group_names` of a host that `all` holds if it `is_listed`.
    pub(super) fn group_names(&self, member: &Member, is_listed: bool) -> Vec<Text> {
        let mut groups = self.groups_of(member);
        if groups.is_empty() && is_listed {
            groups.push("ungrouped".into());
        }
        groups.sort();
        groups
    }
}

impl Run<'_> {
    /// Whether `all` holds localhost. Ansible's implicit one is in no group.
    pub(super) fn is_in_inventory(&self) -> bool {
        self.options.host_vars.contains("inventory_file") || self.host.borrow().inventory.local_position.is_some()
    }

    /// `groups`: the hosts of each group.
    pub(super) fn groups(&self) -> Map {
        let inventory = &self.host.borrow().inventory;
        let mut groups: IndexMap<Text, Vec<Value>> = ["all", "ungrouped"].map(|name| (name.into(), Vec::new())).into();
        let mut hosts: Vec<_> = inventory.others.iter().map(|(name, member)| (name.clone(), member, true)).collect();
        let local = (Text::role(LOCALHOST), &inventory.local, self.is_in_inventory());
        hosts.insert(inventory.local_position.unwrap_or(0), local);
        for (name, member, is_listed) in hosts {
            for group in inventory.group_names(member, is_listed).into_iter().chain(is_listed.then(|| "all".into())) {
                groups.entry(group).or_default().push(name.clone().into());
            }
        }
        groups.into_iter().collect()
    }

    /// What `hostvars` shows of each other host.
    pub(super) fn other_hosts(&self) -> Map {
        let inventory = &self.host.borrow().inventory;
        let variables = |name: &Text, member: &Member| {
            let short = if name.parse::<std::net::IpAddr>().is_ok() { None } else { name.split('.').next() };
            let mut all = map! {
                "inventory_hostname" => name.clone(),
                "inventory_hostname_short" => short.map_or_else(|| name.clone(), |short| name.derive(short)),
                "group_names" => Value::from_iter(inventory.group_names(member, true)),
            };
            all.update(&member.vars);
            all.update(&self.options.extra_vars);
            all
        };
        inventory.others.iter().map(|(name, member)| (name.clone(), variables(name, member))).collect()
    }

    /// Whether a play's `hosts` name localhost. Tasks for any other host would run here unnoticed, or never.
    pub(super) fn matches_host(&self, patterns: &Value) -> Result<bool> {
        let named = |term: &str| {
            if is_local(term) {
                return vec![LOCALHOST.into()];
            }
            let is_named = |name: &Value| wildcard::matches(term, &name.to_text());
            let groups = self.groups();
            let members = groups.iter().flat_map(|(group, hosts)| listed(hosts).iter().map(move |host| (group, host)));
            members.filter(|(group, host)| is_named(group) || is_named(host)).map(|(_, host)| host.clone()).collect()
        };
        let hosts = select_hosts(listed(patterns), named);
        match hosts.iter().find(|host| host.as_str() != Some(LOCALHOST)) {
            Some(other) => Err(Error::evaluation(format!(
                "a play on the host {} is not supported: tasks run only on localhost",
                other.masked()
            ))),
            None => Ok(!hosts.is_empty()),
        }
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
    let mut hosts: IndexSet<Value> = choices.into_iter().flat_map(&named).collect();
    for limit in limits {
        let selected = named(&limit[1..]);
        hosts.retain(|host| selected.contains(host) == limit.starts_with('&'));
    }
    hosts.into_iter().collect()
}
