//! The one place where every crate's modules and lookups come together.

use std::sync::Arc;

use rolecall_engine::Registry;
use rolecall_python::Bridge;

/// Every native module and lookup, and the bridge to all others.
pub fn registry() -> Registry {
    let mut registry = Registry::with_builtins();
    rolecall_kubernetes::register(&mut registry);
    rolecall_operator::register_modules(&mut registry);
    registry.set_foreign(Arc::new(Bridge::from_environment()));
    registry
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use rolecall_engine::model::Action;
    use rolecall_template::{PluginKind, native_names};

    use super::*;

    /// A row for each collection, from pairs of a collection and a name.
    fn rows<'a>(kind: &str, names: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let mut collections = BTreeMap::<&str, BTreeSet<String>>::new();
        for (collection, name) in names {
            collections.entry(collection).or_default().insert(format!("`{name}`"));
        }
        let row = |(collection, names): (&str, BTreeSet<String>)| {
            format!("| {kind} | {collection} | {} |\n", Vec::from_iter(names).join(" "))
        };
        collections.into_iter().map(row).collect()
    }

    #[test]
    fn the_manual_lists_exactly_what_is_native() {
        let registry = registry();
        let modules = registry.module_names().iter().filter_map(|name| name.rsplit_once('.'));
        let table = [
            rows("Modules", modules.chain(Action::STEERING.map(|(name, _)| ("ansible.builtin", name)))),
            rows("Lookups", registry.lookup_names().iter().filter_map(|name| name.rsplit_once('.'))),
            rows("Filters", native_names(PluginKind::Filter)),
            rows("Tests", native_names(PluginKind::Test)),
        ]
        .concat();
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md")).unwrap();
        assert!(manual.contains(&format!("|---|---|---|\n{table}\n")), "docs/compatibility.md should list:\n{table}");
    }
}
