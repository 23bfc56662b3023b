//! The one host that tasks run on, and the variables that they give it.

use rolecall_template::{Map, Value};

use super::inventory::Inventory;
use crate::Settings;

/// What outlasts a play.
#[derive(Default)]
pub(super) struct Host {
    /// `ansible_facts`: what modules gathered, without the `ansible_` prefix.
    pub(super) gathered: Map,
    /// The same under their full names.
    pub(super) injected: Map,
    /// What `include_vars` read.
    pub(super) included: Map,
    /// What `set_fact` and `register` set.
    pub(super) facts: Map,
    pub(super) inventory: Inventory,
}

impl Host {
    pub(super) fn gather(&mut self, facts: &Map, settings: &Settings) {
        for (name, value) in facts {
            let is_shown = !settings.hide_fact_variables || name.as_str() == Some("ansible_local");
            if is_shown && !name.as_str().is_some_and(steers_connection) {
                self.injected.insert(name, value);
            }
            let short =
                name.as_str().filter(|name| *name != "ansible_local").and_then(|name| name.strip_prefix("ansible_"));
            self.gathered.insert(short.map_or_else(|| name.clone(), Value::from), value);
        }
    }

    /// Whether `setup` has run.
    pub(super) fn has_facts(&self) -> bool {
        self.gathered.contains("module_setup")
    }
}

/// Whether a variable says where, as whom or with what a module runs, which no module's facts may decide.
fn steers_connection(name: &str) -> bool {
    name.strip_prefix("ansible_").is_some_and(|name| {
        matches!(name, "connection" | "host" | "port" | "user" | "password" | "shell_executable" | "shell_type")
            || name.starts_with("become")
            || name.ends_with("_interpreter")
            || (name.starts_with("ssh_") && !name.starts_with("ssh_host_key_"))
    })
}
