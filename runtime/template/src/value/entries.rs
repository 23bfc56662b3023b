//! The entries of a mapping, in insertion order.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Value;

/// Up to this many keys are searched in order, which is as quick as hashing one and takes no table.
const MOST_UNINDEXED: usize = 12;

/// The entries of a [`super::Map`]. Of equal keys, the first keeps its place and the last gives its value.
#[derive(Clone, Default)]
pub struct Entries {
    pairs: Vec<(Value, Value)>,
    index: Option<Box<Index>>,
}

/// The position of each key.
#[derive(Clone)]
struct Index {
    positions: HashTable<usize>,
    hasher: RandomState,
}

impl Index {
    fn add(&mut self, pairs: &[(Value, Value)], position: usize) {
        let hash = |position: &usize| self.hasher.hash_one(&pairs[*position].0);
        self.positions.insert_unique(hash(&position), position, hash);
    }
}

impl Entries {
    pub(super) fn pairs(&self) -> &[(Value, Value)] {
        &self.pairs
    }

    pub(super) fn into_pairs(self) -> Vec<(Value, Value)> {
        self.pairs
    }

    #[inline]
    fn find(&self, hashed: impl Hash, is_key: impl Fn(&Value) -> bool) -> Option<usize> {
        match &self.index {
            None => self.pairs.iter().position(|(key, _)| is_key(key)),
            Some(index) => {
                index.positions.find(index.hasher.hash_one(hashed), |at| is_key(&self.pairs[*at].0)).copied()
            }
        }
    }

    pub(super) fn position_of_text(&self, text: &str) -> Option<usize> {
        self.find(text, |key| matches!(key, Value::Text(key) if key.is(text)))
    }

    pub(super) fn position(&self, wanted: &Value) -> Option<usize> {
        match wanted {
            Value::Text(text) => self.position_of_text(text),
            _ => self.find(wanted, |key| key.as_text().is_none() && key == wanted),
        }
    }

    pub(super) fn value_mut(&mut self, position: usize) -> &mut Value {
        &mut self.pairs[position].1
    }

    fn reindex(&mut self) {
        self.index = (self.pairs.len() > MOST_UNINDEXED).then(|| {
            let positions = HashTable::with_capacity(self.pairs.capacity());
            let mut index = Index { positions, hasher: RandomState::default() };
            (0..self.pairs.len()).for_each(|position| index.add(&self.pairs, position));
            Box::new(index)
        });
    }

    fn push(&mut self, key: Value, value: Value) -> usize {
        let position = self.pairs.len();
        self.pairs.push((key, value));
        match &mut self.index {
            Some(index) => index.add(&self.pairs, position),
            None if position >= MOST_UNINDEXED => self.reindex(),
            None => {}
        }
        position
    }

    pub(super) fn remove_at(&mut self, position: usize) -> (Value, Value) {
        let removed = self.pairs.remove(position);
        if let Some(index) = &mut self.index {
            if let Ok(entry) = index.positions.find_entry(index.hasher.hash_one(&removed.0), |at| *at == position) {
                entry.remove();
            }
            if position < self.pairs.len() {
                index.positions.iter_mut().filter(|at| **at > position).for_each(|at| *at -= 1);
            }
        }
        removed
    }

    /// Sets an entry, and gives the value that it had.
    pub fn insert(&mut self, key: Value, value: Value) -> Option<Value> {
        if let Some(position) = self.position(&key) {
            return Some(std::mem::replace(self.value_mut(position), value));
        }
        self.push(key, value);
        None
    }

    /// The value under `key`, which `make` gives if there is none yet.
    pub fn get_or_insert_with(&mut self, key: Value, make: impl FnOnce() -> Value) -> &mut Value {
        let position = self.position(&key).unwrap_or_else(|| self.push(key, make()));
        self.value_mut(position)
    }

    /// Takes out an entry, keeping the order of the rest.
    pub fn shift_remove(&mut self, key: &Value) -> Option<Value> {
        Some(self.remove_at(self.position(key)?).1)
    }

    /// Takes out the last entry.
    pub fn pop(&mut self) -> Option<(Value, Value)> {
        Some(self.remove_at(self.pairs.len().checked_sub(1)?))
    }

    /// Keeps the entries that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&Value, &mut Value) -> bool) {
        self.pairs.retain_mut(|(key, value)| keep(key, value));
        self.reindex();
    }

    /// Takes out all entries.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The values in order, to change them.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.pairs.iter_mut().map(|(_, value)| value)
    }

    /// The same keys, with `change` applied to each value.
    pub(super) fn map_values(&self, mut change: impl FnMut(&Value) -> Value) -> Self {
        let pairs = self.pairs.iter().map(|(key, value)| (key.clone(), change(value))).collect();
        Self { pairs, index: self.index.clone() }
    }
}

impl From<Vec<(Value, Value)>> for Entries {
    fn from(pairs: Vec<(Value, Value)>) -> Self {
        let is_new = |at: usize| match &pairs[at].0 {
            Value::Text(text) => pairs[..at].iter().all(|(earlier, _)| earlier.as_text() != Some(text)),
            _ => false,
        };
        if pairs.len() <= MOST_UNINDEXED && (1..pairs.len()).all(is_new) {
            return Self { pairs, index: None };
        }
        let mut entries = Self { pairs: Vec::with_capacity(pairs.len()), index: None };
        entries.extend(pairs);
        entries
    }
}

impl Extend<(Value, Value)> for Entries {
    fn extend<I: IntoIterator<Item = (Value, Value)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        let is_in_other = |(at, (key, value)): (usize, &(Value, Value))| {
            // Equal mappings mostly have the same order.
            let position = if other.pairs[at].0 == *key { Some(at) } else { other.position(key) };
            position.is_some_and(|position| other.pairs[position].1 == *value)
        };
        self.pairs.len() == other.pairs.len() && self.pairs.iter().enumerate().all(is_in_other)
    }
}

/// The keys and values of a [`super::Map`], in order.
#[derive(Clone, Default)]
pub struct Iter<'a>(pub(super) std::slice::Iter<'a, (Value, Value)>);

/// The keys alone, or the values.
pub type Column<'a> = std::iter::Map<Iter<'a>, fn((&'a Value, &'a Value)) -> &'a Value>;

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a Value, &'a Value);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (key, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for Iter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|(key, value)| (key, value))
    }
}

impl ExactSizeIterator for Iter<'_> {}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use proptest::prelude::*;

    use super::*;

    fn key(number: u8) -> Value {
        if number.is_multiple_of(3) { i32::from(number).into() } else { format!("k{number}").into() }
    }

    proptest! {
        #[test]
        fn any_edits_give_what_an_index_map_gives(
            first in prop::collection::vec(0..30_u8, 0..30),
            edits in prop::collection::vec((0..10_u8, 0..30_u8), 0..80),
        ) {
            let pairs: Vec<_> = first.iter().enumerate().map(|(at, number)| (key(*number), Value::from(at))).collect();
            let (mut model, mut entries) = (IndexMap::<_, _>::from_iter(pairs.clone()), Entries::from(pairs));
            for (edit, number) in edits {
                let (key, value) = (key(number), Value::from(i32::from(edit)));
                match edit {
                    0 => prop_assert_eq!(entries.pop(), model.pop()),
                    1 | 2 => prop_assert_eq!(entries.shift_remove(&key), model.shift_remove(&key)),
                    3 => {
                        entries.retain(|other, _| *other != key);
                        model.retain(|other, _| *other != key);
                    }
                    _ => prop_assert_eq!(entries.insert(key.clone(), value.clone()), model.insert(key, value)),
                }
            }
            prop_assert!((0..30).map(key).all(|key| entries.position(&key) == model.get_index_of(&key)));
            prop_assert_eq!(entries.into_pairs(), Vec::from_iter(model));
        }
    }
}
