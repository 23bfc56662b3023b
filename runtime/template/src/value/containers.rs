//! Lists and mappings: shared, copied on write, and able to say what they hold without a second walk.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use super::deferred::Deferred;
use super::entries::{Column, Entries, Iter};
use super::extended::Extended;
use super::shared::Shared;
use super::{Digest, Origin, Summary, Value};

impl Value {
    /// For a container that is volatile as a whole, the digest of what it was made from.
    pub(crate) fn shape_digest(&self) -> Option<Digest> {
        match self {
            Self::List(items) | Self::Tuple(items) => items.0.shape(),
            Self::Map(map) => map.0.shape(),
            _ => None,
        }
    }

    pub(super) fn deferred(&self) -> Option<&Deferred> {
        match self {
            Self::List(items) => items.0.deferred(),
            Self::Map(map) => map.deferred(),
            _ => None,
        }
    }

    pub(crate) fn with_shape_digest(mut self, digest: Option<Digest>) -> Self {
        match (&mut self, digest) {
            (Self::List(items) | Self::Tuple(items), Some(digest)) => Shared::set_shape(&mut items.0, digest),
            (Self::Map(map), Some(digest)) => Shared::set_shape(&mut map.0, digest),
            _ => {}
        }
        self
    }

    /// This value with `change` applied to each item of a list or tuple, or each value of a mapping. A container that
    /// is volatile stays so.
    #[must_use]
    pub fn map_items(&self, change: impl FnMut(&Self) -> Self) -> Self {
        let changed = match self {
            Self::List(items) => Self::List(items.iter().map(change).collect()),
            Self::Tuple(items) => Self::Tuple(items.iter().map(change).collect()),
            Self::Map(map) => Self::Map(map.entries().map_values(change).into()),
            other => return other.clone(),
        };
        changed.with_shape_digest(self.shape_digest())
    }
}

/// The items of a list or a tuple.
#[derive(Clone, Default)]
pub struct List(Arc<Shared<Vec<Value>>>);

impl List {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn deferring(deferred: Deferred) -> Self {
        Self(Shared::deferring(deferred))
    }

    pub(super) fn extended(extension: Arc<Extended<Self>>, summary: Summary) -> Self {
        Self(Shared::extending(extension, summary))
    }

    pub(super) fn as_extended(&self) -> Option<&Arc<Extended<Self>>> {
        self.0.extension()
    }

    pub(super) fn items(&self) -> &Vec<Value> {
        self.0.get()
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.as_extended().map_or_else(|| self.items().len(), |extension| extension.len)
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items, to change them. They are copied first if shared.
    pub fn edit(&mut self) -> &mut Vec<Value> {
        Shared::edit(&mut self.0)
    }

    /// Whether a change would have to copy it first.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Appends `other`, which must not be volatile as a whole, with no new walk over the items that are there.
    pub(crate) fn append(&mut self, other: &Self) {
        let summary = self.0.is_summarised().then(|| self.summary().joined(other.summary()));
        self.edit().extend_from_slice(other);
        summary.inspect(|summary| self.0.set_summary(*summary));
    }

    /// Appends an item.
    pub fn push(&mut self, item: impl Into<Value>) {
        self.edit().push(item.into());
    }

    /// Whether both share one allocation, and so are equal.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Tells this allocation from every other that is alive.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn summary(&self) -> Summary {
        self.0.summary(|items| items.iter())
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        self.0.get()
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Shared::new(items))
    }
}

impl<V: Into<Value>> FromIterator<V> for List {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Self(Shared::new(items.into_iter().map(Into::into).collect()))
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_like(&other.0) || **self == **other
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&Value::List(self.clone()), f)
    }
}

/// A mapping that keeps insertion order. Keys are values, and nearly always text.
#[derive(Clone, Default)]
pub struct Map(Arc<Shared<Entries>>);

/// Finds a [`Map`] again for as long as someone else holds it unchanged.
pub struct WeakMap(Weak<Shared<Entries>>);

impl WeakMap {
    /// The mapping, if it is still there.
    pub fn upgrade(&self) -> Option<Map> {
        self.0.upgrade().map(Map)
    }
}

impl Map {
    /// An empty mapping with room for this many entries.
    pub fn with_capacity(entries: usize) -> Self {
        Entries::from(Vec::with_capacity(entries)).into()
    }

    /// An empty mapping.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn deferring(deferred: Deferred) -> Self {
        Self(Shared::deferring(deferred))
    }

    pub(super) fn deferred(&self) -> Option<&Deferred> {
        self.0.deferred()
    }

    pub(super) fn extended(extension: Arc<Extended<Self>>, summary: Summary) -> Self {
        Self(Shared::extending(extension, summary))
    }

    pub(super) fn as_extended(&self) -> Option<&Arc<Extended<Self>>> {
        self.0.extension()
    }

    /// Whether a change would have to copy it first.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// A reference that does not keep it.
    pub fn downgrade(&self) -> WeakMap {
        WeakMap(Arc::downgrade(&self.0))
    }

    #[inline]
    pub(super) fn entries(&self) -> &Entries {
        self.0.get()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.as_extended().map_or_else(|| self.entries().pairs().len(), |extension| extension.len)
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry under a text key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let entries = self.entries();
        Some(&entries.pairs()[entries.position_of_text(key)?].1)
    }

    /// The entry under any key.
    pub fn get_by(&self, key: &Value) -> Option<&Value> {
        let entries = self.entries();
        Some(&entries.pairs()[entries.position(key)?].1)
    }

    /// The text under a text key.
    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// The entry under a text key, to change it.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let position = self.entries().position_of_text(key)?;
        Some(self.edit().value_mut(position))
    }

    /// Whether there is an entry under a text key.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Sets an entry. A key that exists keeps its position.
    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        self.edit().insert(key.into(), value.into())
    }

    /// This mapping with one more entry.
    #[must_use]
    pub fn with(mut self, key: impl Into<Value>, value: impl Into<Value>) -> Self {
        self.insert(key, value);
        self
    }

    /// Takes out the entry under a text key, keeping the order of the rest.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let position = self.entries().position_of_text(key)?;
        Some(self.edit().remove_at(position).1)
    }

    /// The mapping under `key`, to change it. Anything else there is replaced by an empty one.
    pub fn child_mut(&mut self, key: &str) -> &mut Self {
        let slot = self.edit().get_or_insert_with(key.into(), Value::default);
        loop {
            match slot {
                Value::Map(child) => return child,
                _ => *slot = Value::Map(Self::new()),
            }
        }
    }

    /// Sets every entry of `other`, as Python's `update` does.
    pub fn update(&mut self, other: &Self) {
        if self.is_empty() {
            *self = other.clone();
        } else if !other.is_empty() {
            self.edit().extend(other.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
    }

    /// Like [`Self::update`], with no new walk over the entries that are there.
    pub(crate) fn append(&mut self, other: &Self) {
        let measured = (self.0.is_summarised() && !self.is_empty()).then(|| self.measured_with(other)).flatten();
        self.update(other);
        measured.inspect(|(_, summary)| self.0.set_summary(*summary));
    }

    /// This mapping with all its text trusted no more than `origin`.
    #[must_use]
    pub fn marked(&self, origin: Origin) -> Self {
        Value::Map(self.clone()).marked(origin).as_map().cloned().unwrap_or_default()
    }

    /// This mapping with all its text of the origin `origin`, which may be a more trusted one.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Value::Map(self).with_origin(origin).as_map().cloned().unwrap_or_default()
    }

    /// The entries, to change them. They are copied first if shared.
    pub fn edit(&mut self) -> &mut Entries {
        Shared::edit(&mut self.0)
    }

    /// The entries in order.
    pub fn iter(&self) -> Iter<'_> {
        Iter(self.entries().pairs().iter())
    }

    /// The keys in order.
    pub fn keys(&self) -> Column<'_> {
        self.iter().map(|(key, _)| key)
    }

    /// The values in order.
    pub fn values(&self) -> Column<'_> {
        self.iter().map(|(_, value)| value)
    }

    /// Whether both share one allocation, and so are equal.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Tells this allocation from every other that is alive.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn summary(&self) -> Summary {
        self.0.summary(|entries| entries.pairs().iter().flat_map(|(key, item)| [key, item]))
    }
}

impl From<Entries> for Map {
    fn from(entries: Entries) -> Self {
        Self(Shared::new(entries))
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Entries::from(Vec::from_iter(entries.into_iter().map(|(key, value)| (key.into(), value.into())))).into()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_like(&other.0) || self.entries() == other.entries()
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&Value::Map(self.clone()), f)
    }
}

/// Builds a [`Map`]: `map! { "changed" => true, "rc" => 0 }`.
#[macro_export]
macro_rules! map {
    () => { $crate::Map::new() };
    ($($key:expr => $value:expr),+ $(,)?) => {
        $crate::Map::from($crate::Entries::from(::std::vec![$(($crate::Value::from($key), $crate::Value::from($value))),+]))
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Text;

    #[test]
    fn an_edit_leaves_other_holders_alone_and_renews_the_summary() {
        let mut map = map! { Text::role("a") => Text::role("plain") };
        let before = Value::Map(map.clone());
        assert!(!before.needs_templating());
        map.insert(Text::role("b"), Text::new("{{ x }}", Origin::Spec));
        let after = Value::Map(map);
        assert_eq!((after.needs_templating(), after.origin()), (true, Origin::Spec));
        assert_eq!((before.needs_templating(), before.origin()), (false, Origin::Role));
    }

    #[test]
    fn marks_take_no_room_in_a_value() {
        assert_eq!(size_of::<Value>(), 32);
    }

    #[test]
    fn data_is_never_a_template() {
        assert!(!Value::from("{{ x }}").needs_templating());
        let marked = Value::from(map! { "a" => vec![Text::role("{{ x }}").into()] }).marked(Origin::Data);
        assert_eq!((marked.needs_templating(), marked.origin()), (false, Origin::Data));
    }
}
