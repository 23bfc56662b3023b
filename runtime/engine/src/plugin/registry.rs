//! Finds modules and lookups by the names that roles use for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rolecall_template::{Plugin, PluginKind, Result, Text};

use super::{Lookup, Module};
use crate::Control;

/// The collections that work without being installed, each with the one whose plugins it has.
pub const NATIVE_COLLECTIONS: [(&str, &str); 5] = [
    ("ansible.builtin", "ansible.builtin"),
    ("ansible.legacy", "ansible.builtin"),
    ("kubernetes.core", "kubernetes.core"),
    ("community.kubernetes", "kubernetes.core"),
    ("operator_sdk.util", "operator_sdk.util"),
];

/// The native collection whose plugins `collection` has, if it is one or another name for one.
pub fn native_collection(collection: &str) -> Option<&'static str> {
    NATIVE_COLLECTIONS.iter().find(|(name, _)| *name == collection).map(|(_, target)| *target)
}

/// Where a task's plugins may be, beyond the native ones.
#[derive(Clone, Copy, Debug)]
pub struct PluginSearch<'a> {
    /// The playbook's folder and the roles loaded so far, where these have a `library` or a `*_plugins` folder.
    pub folders: &'a [Arc<Path>],
    /// [`crate::Settings::plugin_paths`].
    pub configured: &'a [(&'static str, PathBuf)],
    /// The collections that short names are looked for in: the `collections` keyword.
    pub collections: &'a [Text],
    /// The folders that hold `ansible_collections`.
    pub collection_roots: &'a [PathBuf],
    /// The control of the task that asks, which ends a call when the run is cancelled.
    pub control: &'a Arc<Control>,
}

/// Where a plugin comes from that is in neither the project nor the full image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provider {
    /// A collection.
    Collection(Text),
    /// Ansible 2.9 had it, and ansible-core sends its name to this collection.
    Redirect(Text),
    /// Ansible 2.9 had it, and its name leads nowhere now.
    Removed,
}

/// Plugins that are not native. `Ok(None)` means that there is none of that name.
///
/// The `own_` methods answer for the plugins in [`PluginSearch::folders`] and the configured ones, which beat native ones of the same
/// short name. They are asked for every such name whenever there are such folders, so they must be quick.
pub trait ForeignPlugins: Send + Sync {
    /// A role's own module or action plugin.
    fn own_module(&self, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Module>>;
    /// A role's own lookup.
    fn own_lookup(&self, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Lookup>>;
    /// A role's own filter or test.
    fn own_plugin(&self, kind: PluginKind, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Plugin>>;
    /// A module or action plugin that is not native. It is also asked before a play starts, to refuse unknown names.
    fn module(&self, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Module>>>;
    /// A lookup that is not native.
    fn lookup(&self, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Lookup>>>;
    /// A filter or test that is not native.
    fn plugin(&self, kind: PluginKind, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Plugin>>>;
    /// Where the `module`, `lookup`, `filter` or `test` of this name comes from, if it has to be installed.
    fn provider(&self, _kind: &str, _name: &str, _search: PluginSearch<'_>) -> Option<Provider> {
        None
    }
}

struct Table<T: ?Sized> {
    /// Each plugin under its short name and under every full one.
    by_name: HashMap<String, Arc<T>>,
    full_names: Vec<String>,
}

impl<T: ?Sized> Default for Table<T> {
    fn default() -> Self {
        Self { by_name: HashMap::default(), full_names: Vec::new() }
    }
}

impl<T: ?Sized> Table<T> {
    fn add(&mut self, full_name: &str, plugin: Arc<T>) {
        let (collection, short) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        let aliases = NATIVE_COLLECTIONS
            .iter()
            .filter(|(alias, target)| *target == collection && alias != target)
            .map(|(alias, _)| *alias);
        for name in
            aliases.chain(["ansible.legacy"]).map(|alias| [alias, ".", short].concat()).chain([short.to_owned()])
        {
            self.by_name.insert(name, plugin.clone());
        }
        if self.by_name.insert(full_name.to_owned(), plugin).is_none() {
            self.full_names.push(full_name.to_owned());
        }
    }
}

/// The native modules and lookups, and the way to all others.
#[derive(Default)]
pub struct Registry {
    modules: Table<dyn Module>,
    lookups: Table<dyn Lookup>,
    foreign: Option<Arc<dyn ForeignPlugins>>,
}

impl Registry {
    /// A registry with the modules and lookups of [`crate::builtin`].
    pub fn with_builtins() -> Self {
        let mut registry = Self::default();
        crate::actions::register(&mut registry);
        crate::builtin::register(&mut registry);
        registry
    }

    /// Adds or replaces a module under a full name such as `kubernetes.core.k8s`. It answers to its short name too.
    pub fn add_module(&mut self, full_name: &str, module: impl Module + 'static) {
        self.modules.add(full_name, Arc::new(module));
    }

    /// Adds or replaces a lookup under a full name. It answers to its short name too.
    pub fn add_lookup(&mut self, full_name: &str, lookup: impl Lookup + 'static) {
        self.lookups.add(full_name, Arc::new(lookup));
    }

    /// Sets where plugins that are not native come from.
    pub fn set_foreign(&mut self, foreign: Arc<dyn ForeignPlugins>) {
        self.foreign = Some(foreign);
    }

    /// The native module with this short or full name.
    pub fn module(&self, name: &str) -> Option<&Arc<dyn Module>> {
        self.modules.by_name.get(name)
    }

    /// The native lookup with this short or full name.
    pub fn lookup(&self, name: &str) -> Option<&Arc<dyn Lookup>> {
        self.lookups.by_name.get(name)
    }

    /// The full names of the native modules.
    pub fn module_names(&self) -> &[String] {
        &self.modules.full_names
    }

    /// The full names of the native lookups.
    pub fn lookup_names(&self) -> &[String] {
        &self.lookups.full_names
    }

    /// Where plugins that are not native come from.
    pub fn foreign(&self) -> Option<&dyn ForeignPlugins> {
        self.foreign.as_deref()
    }
}
