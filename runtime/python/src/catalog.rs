//! The kinds of plugin, and the names that ansible-core and the native collections are known to have.

use rolecall_template::PluginKind;

const NAMES: &str = include_str!("catalog.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A module or an action plugin.
    Module,
    Lookup,
    Filter,
    Test,
}

impl Kind {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Module => "module",
            Self::Lookup => "lookup",
            Self::Filter => "filter",
            Self::Test => "test",
        }
    }
}

impl From<PluginKind> for Kind {
    fn from(kind: PluginKind) -> Self {
        match kind {
            PluginKind::Filter => Self::Filter,
            PluginKind::Test => Self::Test,
        }
    }
}

/// Whether `collection` has a plugin of this name, or `None` if the collection is not listed.
pub(crate) fn has(kind: Kind, collection: &str, name: &str) -> Option<bool> {
    let listed_as = rolecall_engine::native_collection(collection)?;
    let heading = format!("{} {listed_as} ", kind.word());
    let mut lists = NAMES.lines().filter_map(|line| line.strip_prefix(&heading));
    Some(lists.any(|list| list.contains(name) && list.split(' ').any(|known| known == name)))
}
