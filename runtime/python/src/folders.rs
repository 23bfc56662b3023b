//! What plugin folders seem to hold, judged from file names and source text, without Python.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::catalog::Kind;

/// For each sort of folder: what it holds, its name in a role and in `ansible.cfg`, and its name below `plugins`.
const FOLDERS: [(Kind, &str, &str); 5] = [
    (Kind::Module, "library", "modules"),
    (Kind::Module, "action_plugins", "action"),
    (Kind::Lookup, "lookup_plugins", "lookup"),
    (Kind::Filter, "filter_plugins", "filter"),
    (Kind::Test, "test_plugins", "test"),
];
/// Ansible looks this many levels below a configured folder, and not at all below a role's.
const CONFIGURED_DEPTH: usize = 2;
/// Files beside plugins that are none themselves.
const OTHER_EXTENSIONS: [&str; 8] = ["pyc", "pyo", "md", "rst", "txt", "yml", "yaml", "bak"];

/// Plugin names, by kind.
#[derive(Debug, Default)]
pub(crate) struct Contents([HashMap<String, Evidence>; 4]);

/// How much speaks for a plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// Its name is a key somewhere in a plugin's source.
    Weak,
    /// Its name is a file's, or a key inside the method `filters` or `tests`.
    Strong,
}

impl Contents {
    /// The plugins of a role, or those beside a playbook.
    pub(crate) fn of_role(folder: &Path) -> Self {
        let mut contents = Self::default();
        for (kind, name, _) in FOLDERS {
            contents.scan(kind, &folder.join(name), 0);
        }
        contents
    }

    /// The plugins in `ANSIBLE_LIBRARY` and its kin: each folder with its key.
    pub(crate) fn configured(folders: &[(&str, PathBuf)]) -> Self {
        let mut contents = Self::default();
        for (kind, name, _) in FOLDERS {
            for (_, folder) in folders.iter().filter(|(key, _)| *key == name) {
                contents.scan(kind, folder, CONFIGURED_DEPTH);
            }
        }
        contents
    }

    /// The modules and action plugins of an installed collection.
    pub(crate) fn modules_of_collection(collection: &str, roots: &[PathBuf]) -> Self {
        let mut contents = Self::default();
        for root in roots {
            let plugins = root.join("ansible_collections").join(collection.replace('.', "/")).join("plugins");
            for (kind, _, name) in FOLDERS.into_iter().filter(|(kind, ..)| *kind == Kind::Module) {
                contents.scan(kind, &plugins.join(name), 0);
            }
        }
        contents
    }

    pub(crate) fn has(&self, kind: Kind, name: &str) -> bool {
        self.evidence(kind, name).is_some()
    }

    pub(crate) fn evidence(&self, kind: Kind, name: &str) -> Option<Evidence> {
        self.0[kind as usize].get(name).copied()
    }

    fn add(&mut self, kind: Kind, name: &str, evidence: Evidence) {
        let known = self.0[kind as usize].entry(name.into()).or_insert(evidence);
        *known = evidence.max(*known);
    }

    fn scan(&mut self, kind: Kind, folder: &Path, depth: usize) {
        for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            match kind {
                _ if path.is_dir() && depth > 0 => self.scan(kind, &path, depth - 1),
                _ if path.is_dir() || OTHER_EXTENSIONS.contains(&&*extension) => {}
                // A leading underscore marks a plugin as deprecated, and is no part of its name.
                Kind::Module => {
                    self.add(kind, &stem, Evidence::Strong);
                    self.add(kind, stem.trim_start_matches('_'), Evidence::Strong);
                }
                _ if extension != "py" => {}
                Kind::Lookup => self.add(kind, &stem, Evidence::Strong),
                Kind::Filter | Kind::Test => {
                    let source = std::fs::read(&path).unwrap_or_default();
                    for (name, evidence) in keys_in(&String::from_utf8_lossy(&source), kind) {
                        self.add(kind, name, evidence);
                    }
                }
            }
        }
    }
}

/// The words that Python source uses as keys: `'a': …`, `['a'] = …`, and `dict(a=…)` inside `def filters`.
fn keys_in(source: &str, kind: Kind) -> impl Iterator<Item = (&str, Evidence)> {
    let start = source.find(&format!("def {}s(", kind.word())).unwrap_or(source.len());
    let next_function = source.match_indices("def ").map(|(at, _)| at).find(|at| *at > start);
    let table = start..next_function.unwrap_or(source.len());
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let ends = source.match_indices(move |c| !is_letter(c));
    ends.filter_map(move |(end, _)| {
        let (before, after) = source.split_at(end);
        let lead = before.trim_end_matches(is_letter);
        let is_key = match after.strip_prefix(['\'', '"']).map(str::trim_start) {
            Some(rest) => {
                let assigned = rest.strip_prefix(']').is_some_and(|rest| rest.trim_start().starts_with("= "));
                lead.ends_with(['\'', '"']) && (rest.starts_with(':') || assigned)
            }
            None => {
                table.contains(&end) && after.trim_start().starts_with('=') && lead.trim_end().ends_with(['(', ','])
            }
        };
        let evidence = if table.contains(&end) { Evidence::Strong } else { Evidence::Weak };
        before.get(lead.len()..).filter(|word| is_key && !word.is_empty()).map(|word| (word, evidence))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_count_as_filter_names() {
        let source = "def f(x, default=1):\n    return int(x.split('m')[0])\n\
            def filters(self):\n    first = {'one': f, \"two\" : f}\n    first['three'] = f\n    return dict(first, four=f)\n";
        assert_eq!(
            keys_in(source, Kind::Filter).map(|(name, _)| name).collect::<Vec<_>>(),
            ["one", "two", "three", "four"]
        );
    }
}
