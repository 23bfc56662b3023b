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
    pub(crate) fn named(word: &str) -> Option<Self> {
        [Self::Module, Self::Lookup, Self::Filter, Self::Test].into_iter().find(|kind| kind.word() == word)
    }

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

/// The second word of each line for `kind` that lists `name`.
fn headings(kind: Kind, name: &str) -> impl Iterator<Item = &'static str> {
    let lines = NAMES.lines().filter_map(move |line| line.strip_prefix(kind.word())?.trim_start().split_once(' '));
    lines.filter(move |(_, list)| list.contains(name) && list.split(' ').any(|known| known == name)).map(|line| line.0)
}

/// Whether `collection` has a plugin of this name, or `None` if the collection is not listed.
pub(crate) fn has(kind: Kind, collection: &str, name: &str) -> Option<bool> {
    let listed_as = rolecall_engine::native_collection(collection)?;
    let is_core = listed_as == "ansible.builtin";
    Some(headings(kind, name).any(|heading| heading == listed_as || (is_core && heading.starts_with('>'))))
}

/// The collection that ansible-core sends a short name of Ansible 2.9 to.
pub(crate) fn redirect(kind: Kind, name: &str) -> Option<&'static str> {
    headings(kind, name).find_map(|heading| heading.strip_prefix('>'))
}
