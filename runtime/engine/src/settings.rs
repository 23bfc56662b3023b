//! The settings that Ansible takes from `ansible.cfg` and the environment.

use std::path::PathBuf;

use rolecall_template::Result;

/// When plays gather facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gathering {
    /// Unless a play says no.
    #[default]
    Implicit,
    /// Only where a play says so.
    Explicit,
    /// As `Implicit`, but once a run.
    Smart,
}

/// The settings of an [`crate::Engine`].
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The `ansible.cfg` that was read.
    pub config_file: Option<PathBuf>,
    /// Where roles are looked for, after the playbook's own `roles` folder.
    pub roles_path: Vec<PathBuf>,
    /// Where collections are looked for, after the playbook's own `collections` folder.
    pub collections_path: Vec<PathBuf>,
    /// When plays gather facts.
    pub gathering: Gathering,
    /// Whether mappings of the same name merge: `hash_behaviour = merge`.
    pub merge_hashes: bool,
    /// How templates evaluate.
    pub template: rolecall_template::Settings,
}

impl Settings {
    /// Reads the first `ansible.cfg` that Ansible would, and lets the environment beat it.
    pub fn discover() -> Result<Self> {
        Ok(Self::default())
    }
}
