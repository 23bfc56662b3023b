//! Compares the keys that a CRD allows in a spec with the variables that the roles read and set.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rolecall_engine::lint::{Finding, Lint, PartRead, Violation};
use rolecall_operator::snake_case;
use rolecall_operator::watches::Watch;
use rolecall_template::{Location, Text};

use super::rules::{OverriddenFact, SnakeCase, Undefined};
use super::schema::{Key, Schema};
use super::slips::Slips;
use super::sources::Sources;

/// Shorter names are too often one letter from each other by design.
const SHORTEST_MISSPELLING: usize = 5;

/// The keys of a read. An index or a computed key is `None`.
type Keys = [Option<Text>];

/// One watch's spec, beside what its role and its finalizer do.
pub(super) struct Spec<'a> {
    pub(super) watch: &'a Watch,
    pub(super) schema: &'a Schema,
    pub(super) lints: &'a [Lint],
}

fn with_key(finding: Finding, key: &Key) -> Finding {
    finding.with_related(key.location.clone(), format!("this reaches the role as '{}'", key.name))
}

fn misread(read: &str, key: &Key, location: &Location) -> Finding {
    let violation = SnakeCase::Misread { read: read.into(), key: key.written.clone(), given: key.name.clone() };
    with_key(violation.at(location.clone()), key)
}

impl Spec<'_> {
    pub(super) fn findings(&self, sources: &Sources) -> Vec<Finding> {
        let mut findings = [self.misspellings(), self.overridden_facts()].concat();
        if self.watch.snake_case_parameters {
            findings.extend(self.renamed_keys(&self.words(sources)));
        }
        findings
    }

    fn read(&self, name: &str) -> Option<&Location> {
        self.lints.iter().find_map(|lint| lint.reads.get(name))
    }

    fn parts(&self, name: &str) -> BTreeMap<&Keys, &PartRead> {
        let all = self.lints.iter().filter_map(|lint| lint.parts.get(name)).flatten();
        all.rev().map(|(keys, read)| (keys.as_slice(), read)).collect()
    }

    /// The names in the roles' files.
    fn words(&self, sources: &Sources) -> HashSet<String> {
        let mut words = HashSet::new();
        for file in BTreeSet::from_iter(self.lints.iter().flat_map(|lint| &lint.files)) {
            for word in
                sources.lines(file).iter().flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'))
            {
                if !words.contains(word) {
                    words.insert(word.to_owned());
                }
            }
        }
        words
    }

    fn renamed_keys(&self, words: &HashSet<String>) -> Vec<Finding> {
        // A role that reads the spec as it was written has found its own way round.
        let whole = self.watch.object_variable();
        let has_original = [&whole, &format!("{whole}_spec")].iter().any(|name| words.contains(*name))
            || ["vars", "hostvars"].iter().any(|name| self.read(name).is_some());
        let all_parts = self.lints.iter().flat_map(|lint| lint.parts.values()).flat_map(BTreeMap::keys);
        let keys_read: HashSet<&str> = all_parts.flatten().flatten().map(Text::as_str).collect();
        let reads_original = |key: &Key| {
            // A name in camel case that is no variable may stand in a query.
            let is_in_query =
                key.written != key.name && words.contains(&key.written) && self.read(&key.written).is_none();
            has_original && (keys_read.contains(key.written.as_str()) || is_in_query)
        };
        let mut findings = Vec::new();
        for (name, location) in self.lints.iter().flat_map(|lint| &lint.reads) {
            let meant = self.schema.alike(name).filter(|_| self.schema.given(name).is_none());
            if let Some(key) = meant.filter(|key| self.read(&key.name).is_none() && !reads_original(key)) {
                findings.push(misread(name, key, location));
            }
        }
        for key in &self.schema.keys {
            if let Some(twin) = self.schema.given(&key.name).filter(|first| first.written != key.written) {
                let (first, second, given) = (twin.written.clone(), key.written.clone(), key.name.clone());
                findings.push(SnakeCase::Twins { first, second, given }.at(key.location.clone()));
            }
            let parts = self.parts(&key.name);
            findings.extend(parts.iter().filter_map(|(keys, read)| misread_inside(&key.schema, keys, read, &parts)));
            if !reads_original(key) {
                findings.extend(self.passed_on(key, &parts, words));
            }
        }
        findings
    }

    /// A warning if keys inside `key` are renamed although the roles never speak of them, and use what holds them.
    fn passed_on(&self, key: &Key, parts: &BTreeMap<&Keys, &PartRead>, words: &HashSet<String>) -> Option<Finding> {
        let mut renamed = Vec::new();
        collect_renamed(&key.schema, &mut renamed);
        if renamed.iter().any(|inner| words.contains(&inner.name) || words.contains(&inner.written)) {
            return None;
        }
        parts.iter().filter(|(_, read)| read.is_used).find_map(|(keys, read)| {
            let mut renamed = Vec::new();
            collect_renamed(keys.iter().try_fold(&key.schema, step)?, &mut renamed);
            let (inner, object_variable) = (renamed.first()?, self.watch.object_variable());
            let violation =
                SnakeCase::PassedOn { key: key.written.clone(), inner: inner.written.clone(), object_variable };
            Some(with_key(violation.at(read.location.clone()), inner))
        })
    }

    /// The variables that nothing can give, and that are a slip of the finger from one that is given.
    fn misspellings(&self) -> Vec<Finding> {
        if self.schema.is_open || self.schema.keys.is_empty() {
            return Vec::new();
        }
        let mut findings = Vec::new();
        for lint in self.lints {
            let keys = self.schema.keys.iter().map(|key| key.name.as_str());
            let slips = std::cell::LazyCell::new(|| Slips::among(keys.chain(lint.variables.iter().map(Text::as_str))));
            let doubtful = lint.unset.iter().filter(|(name, unset)| {
                !unset.is_guarded && name.len() >= SHORTEST_MISSPELLING && !name.starts_with("ansible_")
            });
            for (name, unset) in doubtful.filter(|(name, _)| self.schema.alike(name).is_none()) {
                let undefined = |meant: &str| Undefined { name: name.to_string(), meant: meant.into() };
                findings.extend(slips.meant_by(name).map(|meant| undefined(meant).at(unset.location.clone())));
            }
        }
        findings
    }

    fn overridden_facts(&self) -> Vec<Finding> {
        let facts = self.lints.iter().flat_map(|lint| &lint.facts);
        let finding = |fact: &rolecall_engine::lint::Fact| {
            let (default, location) = self.schema.given(&fact.name)?.schema.default.as_ref()?;
            let finding = OverriddenFact(fact.name.to_string()).at(fact.location.clone());
            (fact.value != *default)
                .then(|| finding.with_related(location.clone(), "every spec has this, or a value of its own"))
        };
        facts.filter_map(finding).collect()
    }
}

/// What `schema` holds below `key`, where that is known.
fn step<'s>(schema: &'s Schema, key: &Option<Text>) -> Option<&'s Schema> {
    key.as_ref().and_then(|key| schema.given(key)).map(|key| &key.schema).or(schema.items.as_deref())
}

/// A warning for the first of `keys` that a spec can never have in that spelling, unless the right one is read too.
fn misread_inside(
    schema: &Schema,
    keys: &Keys,
    read: &PartRead,
    parts: &BTreeMap<&Keys, &PartRead>,
) -> Option<Finding> {
    let (mut schema, mut is_open) = (Some(schema), false);
    for (depth, key) in keys.iter().enumerate() {
        is_open = schema.map_or(is_open, |schema| schema.is_open);
        if let Some(name) = key.as_ref().filter(|name| schema.is_none_or(|schema| schema.given(name).is_none())) {
            let declared = schema.and_then(|schema| schema.alike(name));
            let given = declared.map_or_else(|| snake_case(name), |key| key.name.clone());
            let right = [&keys[..depth], &[Some(given.as_str().into())]].concat();
            if parts.range(right.as_slice()..).next().is_some_and(|(other, _)| other.starts_with(&right)) {
                return None;
            } else if let Some(declared) = declared {
                return Some(misread(name, declared, &read.location));
            } else if is_open && !read.is_given && given != **name {
                let violation = SnakeCase::Misread { read: name.to_string(), key: name.to_string(), given };
                return Some(violation.at(read.location.clone()));
            }
        }
        schema = schema.and_then(|schema| step(schema, key));
    }
    None
}

/// Adds each key below `schema` that snake case changes.
fn collect_renamed<'s>(schema: &'s Schema, renamed: &mut Vec<&'s Key>) {
    for key in &schema.keys {
        if key.name != key.written {
            renamed.push(key);
        }
        collect_renamed(&key.schema, renamed);
    }
    schema.items.iter().for_each(|items| collect_renamed(items, renamed));
}
