//! Decides which names stand for Python plugins, and starts Python for that only where the disk cannot tell.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::RwLock;
use rolecall_engine::{ForeignPlugins, Lookup, Module, PluginSearch, Provider, native_collection};
use rolecall_template::{Plugin, PluginKind, Result, Text, Value, is_native};

use crate::Options;
use crate::catalog::{self, Kind};
use crate::fault::Fault;
use crate::folders::{Contents, Evidence};
use crate::plugins::{PluginRef, PythonPlugin};
use crate::pool::Pool;

/// Roles can make up plugin names at run time, so the remembered answers start again at this many.
const MAX_REMEMBERED_NAMES: usize = 1_000;

/// What Python takes a name for.
#[derive(Clone, Copy)]
enum Verdict {
    /// A plugin in no collection.
    Own,
    /// A plugin of ansible-core or of a collection.
    Shipped,
    Unknown,
    NoPython,
}

/// Runs the plugins that are not native. It keeps what it has read, so a new bridge is the way to see edited plugins.
pub struct Bridge {
    pool: Arc<Pool>,
    roles: RwLock<HashMap<OsString, Contents>>,
    configured: OnceLock<Contents>,
    verdicts: RwLock<HashMap<PluginRef, Verdict>>,
}

impl Bridge {
    /// A bridge that has started nothing yet.
    pub fn new(options: Options) -> Self {
        let pool = Arc::new(Pool::new(options));
        Self { pool, roles: RwLock::default(), configured: OnceLock::new(), verdicts: RwLock::default() }
    }

    /// A bridge set up by `ROLECALL_PYTHON` and `ROLECALL_PYTHON_TIMEOUT`.
    pub fn from_environment() -> Self {
        Self::new(Options::read(|name| std::env::var(name).ok()))
    }

    /// What speaks for `name` in the folders of roles and of the playbook, and in the configured ones.
    fn own_evidence(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Option<Evidence> {
        let name = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        let in_folder = |folder: &Arc<Path>| {
            let known = self.roles.read().get(folder.as_os_str()).map(|contents| contents.evidence(kind, name));
            known.unwrap_or_else(|| {
                self.roles
                    .write()
                    .entry(folder.as_os_str().into())
                    .or_insert_with(|| Contents::of_role(folder))
                    .evidence(kind, name)
            })
        };
        let configured = self.configured.get_or_init(|| Contents::configured(search.configured));
        search.folders.iter().filter_map(in_folder).chain(configured.evidence(kind, name)).max()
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
        self.own_evidence(kind, short, search).is_some()
            || listed("ansible.builtin", short) == Some(true)
            || (kind == Kind::Module && search.collections.iter().any(in_searched))
    }

    fn verdict(&self, plugin: &PythonPlugin) -> Result<Verdict> {
        let target = plugin.target();
        if let Some(known) = self.verdicts.read().get(target) {
            return Ok(*known);
        }
        let verdict = match plugin.find() {
            Ok(Value::Text(found)) if found.contains('.') => Verdict::Shipped,
            Ok(Value::Text(_)) => Verdict::Own,
            Ok(_) => Verdict::Unknown,
            Err(Fault::Unavailable(_)) => Verdict::NoPython,
            Err(fault) => return Err(fault.into_error(target.kind, &target.name)),
        };
        let mut verdicts = self.verdicts.write();
        if verdicts.len() >= MAX_REMEMBERED_NAMES {
            verdicts.clear();
        }
        verdicts.insert(target.clone(), verdict);
        Ok(verdict)
    }

    fn handle(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Arc<PythonPlugin> {
        Arc::new(PythonPlugin::new(self.pool.clone(), PluginRef::new(kind, name, search), search.control.clone()))
    }

    fn own(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Option<Arc<PythonPlugin>> {
        self.own_evidence(kind, name, search)
            .map(|_| self.handle(kind, name, PluginSearch { collections: &[], ..search }))
    }

    /// Python has the last word on a name that would be refused: it also knows `ansible.cfg`, the collections among
    /// its own packages, and filters whose names are computed.
    fn any(&self, kind: Kind, name: &str, search: PluginSearch<'_>) -> Result<Option<Arc<PythonPlugin>>> {
        let plugin = self.handle(kind, name, search);
        let exists =
            self.is_plausible(kind, name, search) || matches!(self.verdict(&plugin)?, Verdict::Own | Verdict::Shipped);
        Ok(exists.then_some(plugin))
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
        // Any other name overrides nothing, and is found by `plugin` without Python.
        let evidence = self.own_evidence(kind.into(), name, search).filter(|_| is_native(kind, name))?;
        let plugin = self.handle(kind.into(), name, search);
        // Source text can mislead, so Python confirms. If it cannot, calling the plugin tells the user why.
        let overrides = match self.verdict(&plugin) {
            Ok(Verdict::Own) | Err(_) => true,
            Ok(Verdict::NoPython) => evidence == Evidence::Strong,
            Ok(Verdict::Shipped | Verdict::Unknown) => false,
        };
        overrides.then_some(plugin)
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

    fn provider(&self, kind: &str, name: &str, search: PluginSearch<'_>) -> Option<Provider> {
        let kind = Kind::named(kind)?;
        let (collection, short) = name.rsplit_once('.').unwrap_or(("ansible.legacy", name));
        if native_collection(collection).is_none() {
            let collection: Vec<&str> = collection.split('.').take(2).collect();
            return Some(Provider::Collection(collection.join(".").into()));
        }
        if native_collection(collection) != Some("ansible.builtin") || self.own_evidence(kind, name, search).is_some() {
            return None;
        }
        let has_it =
            |collection: &&Text| Contents::modules_of_collection(collection, search.collection_roots).has(kind, name);
        if let Some(collection) = search.collections.iter().find(has_it) {
            return native_collection(collection).is_none().then(|| Provider::Collection(collection.clone()));
        }
        let target = catalog::redirect(kind, short)?;
        match catalog::has(kind, target, short) {
            None => Some(Provider::Redirect(target.into())),
            Some(is_there) => (!is_there).then_some(Provider::Removed),
        }
    }
}
