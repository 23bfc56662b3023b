//! Decides which names stand for Python plugins, and starts Python for that only where the disk cannot tell.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rolecall_engine::{ForeignPlugins, Lookup, Module, PluginSearch};
use rolecall_template::{Plugin, PluginKind, Result, Text};

use crate::Options;
use crate::catalog::{self, Kind};
use crate::fault::Fault;
use crate::folders::Contents;
use crate::plugins::{PythonPlugin, Target};
use crate::pool::Pool;

/// Roles can make up plugin names at run time, so the remembered answers start again at this many.
const MAX_REMEMBERED_NAMES: usize = 1_000;

/// Runs the plugins that are not native. It keeps what it has read, so a new bridge is the way to see edited plugins.
pub struct Bridge {
    pool: Arc<Pool>,
    roles: RwLock<HashMap<Arc<Path>, Contents>>,
    configured: OnceLock<Contents>,
    /// The full names that Python gave.
    full_names: RwLock<HashMap<Target, Option<Text>>>,
}

impl Bridge {
    /// A bridge that has started nothing yet.
    pub fn new(options: Options) -> Self {
        Self::with(Ok(options))
    }

    /// A bridge set up by `ROLECALL_PYTHON` and `ROLECALL_PYTHON_TIMEOUT`. A bad value fails what needs Python.
    pub fn from_environment() -> Self {
        Self::with(Options::from_environment())
    }

    fn with(options: Result<Options>) -> Self {
        let pool = Arc::new(Pool::new(options));
        Self { pool, roles: RwLock::default(), configured: OnceLock::new(), full_names: RwLock::default() }
    }

    fn seems_own(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> bool {
        let name = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        search.folders.iter().any(|folder| {
            let known = self.roles.read().get(folder).map(|contents| contents.has(kind, name));
            known.unwrap_or_else(|| {
                self.roles.write().entry(folder.clone()).or_insert_with(|| Contents::of_role(folder)).has(kind, name)
            })
        })
    }

    /// Whether there is reason enough to believe in `name` without asking Python.
    fn is_plausible(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> bool {
        let listed = |collection: &str, name: &str| catalog::has(kind, collection, name);
        let short = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        if let Some((collection, name)) = short.rsplit_once('.') {
            return collection.contains('.') && listed(collection, name).unwrap_or(true);
        }
        let in_searched = |collection: &Text| {
            listed(collection, short) == Some(true)
                || Contents::modules_of_collection(collection, search.collection_roots).has(kind, short)
        };
        self.seems_own(kind, short, search)
            || listed("ansible.builtin", short) == Some(true)
            || self.configured.get_or_init(Contents::configured).has(kind, short)
            || (kind == Kind::Module && search.collections.iter().any(in_searched))
    }

    /// What Python takes `plugin` for. Where there is no Python, it is nothing.
    fn full_name(&self, plugin: &PythonPlugin) -> Result<Option<Text>> {
        let target = plugin.target();
        if let Some(known) = self.full_names.read().get(target) {
            return Ok(known.clone());
        }
        let full_name = match plugin.find() {
            Ok(found) => found.as_text().cloned(),
            Err(Fault::Unavailable(_)) => None,
            Err(fault) => return Err(fault.into_error(target.kind, &target.name)),
        };
        let mut full_names = self.full_names.write();
        if full_names.len() >= MAX_REMEMBERED_NAMES {
            full_names.clear();
        }
        full_names.insert(target.clone(), full_name.clone());
        Ok(full_name)
    }

    fn handle(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Arc<PythonPlugin> {
        Arc::new(PythonPlugin::new(self.pool.clone(), Target::new(kind, name, search)))
    }

    fn own(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Option<Arc<PythonPlugin>> {
        self.seems_own(kind, name, search).then(|| self.handle(kind, name, PluginSearch { collections: &[], ..search }))
    }

    /// Python has the last word on a name that would be refused: it also knows `ansible.cfg`, the collections among
    /// its own packages, and filters whose names are computed.
    fn any(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<PythonPlugin>>> {
        let plugin = self.handle(kind, name, search);
        Ok((self.is_plausible(kind, name, search) || self.full_name(&plugin)?.is_some()).then_some(plugin))
    }
}

impl ForeignPlugins for Bridge {
    fn own_module(&self, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Module>> {
        Some(self.own(Kind::Module, name, search)?)
    }

    fn own_lookup(&self, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Lookup>> {
        Some(self.own(Kind::Lookup, name, search)?)
    }

    fn own_plugin(&self, kind: PluginKind, name: &str, search: PluginSearch<'_>) -> Option<Arc<dyn Plugin>> {
        // Source text can mislead, so Python confirms. If that fails, calling the plugin tells the user why.
        let plugin = self.own(kind.into(), name, search)?;
        let is_own = |full_name: Text| !full_name.contains('.');
        self.full_name(&plugin).map_or(true, |found| found.is_some_and(is_own)).then_some(plugin)
    }

    fn module(&self, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Module>>> {
        Ok(self.any(Kind::Module, name, search)?.map(|plugin| plugin as _))
    }

    fn lookup(&self, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Lookup>>> {
        Ok(self.any(Kind::Lookup, name, search)?.map(|plugin| plugin as _))
    }

    fn plugin(&self, kind: PluginKind, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<dyn Plugin>>> {
        Ok(self.any(kind.into(), name, search)?.map(|plugin| plugin as _))
    }
}
