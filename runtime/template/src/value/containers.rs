//! Lists and mappings: shared, copied on write, and able to say what they hold without a second walk.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::{Equivalent, IndexMap};

use super::deferred::Deferred;
use super::{Digest, Origin, Summary, Value};

pub(super) type Entries = IndexMap<Value, Value, foldhash::fast::RandomState>;

#[derive(Default)]
struct Shared<T> {
    contents: T,
    summary: AtomicU64,
    /// Set where its length, its keys and its numbers are volatile: the digest of what they were made from.
    shape: Option<Box<Digest>>,
}

impl<T: Clone> Shared<T> {
    fn new(contents: T) -> Arc<Self> {
        Arc::new(Self { contents, summary: AtomicU64::new(0), shape: None })
    }

    fn edit(this: &mut Arc<Self>) -> &mut T {
        let shared = Arc::make_mut(this);
        *shared.summary.get_mut() = 0;
        shared.shape = None;
        &mut shared.contents
    }

    fn set_shape(this: &mut Arc<Self>, digest: Digest) {
        Self::edit(this);
        Arc::make_mut(this).shape = Some(Box::new(digest));
    }

    fn summary<'a>(&self, children: impl Iterator<Item = &'a Value>) -> Summary {
        Summary::unpack(self.summary.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let summary = Summary::around(children).with_volatile_shape(self.shape.is_some());
            self.summary.store(summary.pack(), Ordering::Relaxed);
            summary
        })
    }
}

impl<T: Clone> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { contents: self.contents.clone(), summary: AtomicU64::new(0), shape: None }
    }
}

impl Value {
    /// For a container that is volatile as a whole, the digest of what it was made from.
    pub(crate) fn shape_digest(&self) -> Option<Digest> {
        match self {
            Self::List(items) | Self::Tuple(items) => items.0.shape.as_deref().copied(),
            Self::Map(map) => map.0.shape.as_deref().copied(),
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
    pub fn map_items(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        let changed = match self {
            Self::List(items) => Self::List(items.iter().map(change).collect()),
            Self::Tuple(items) => Self::Tuple(items.iter().map(change).collect()),
            Self::Map(map) => Self::Map(map.iter().map(|(key, item)| (key, change(item))).collect()),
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

    /// The items, to change them. They are copied first if shared.
    pub fn edit(&mut self) -> &mut Vec<Value> {
        Shared::edit(&mut self.0)
    }

    /// Whether a change would have to copy it first.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Appends the items of `other`, with no new walk over those that are there. Neither may be volatile as a whole.
    pub(crate) fn append(&mut self, other: &Self) {
        let summary = self.summary().joined(other.summary());
        self.edit().extend_from_slice(other);
        self.0.summary.store(summary.pack(), Ordering::Relaxed);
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
        self.0.summary(self.iter())
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.contents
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
        self.is_same(other) || **self == **other
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&Value::List(self.clone()), f)
    }
}

/// A mapping that keeps insertion order. Keys are values, and nearly always text.
#[derive(Clone, Default)]
pub struct Map(Arc<Shared<Contents>>);

#[derive(Clone)]
enum Contents {
    Read(Entries),
    Deferred(Deferred),
}

impl Default for Contents {
    fn default() -> Self {
        Self::Read(Entries::default())
    }
}

/// Finds a text key without building a [`Value`].
struct TextKey<'a>(&'a str);

impl Hash for TextKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Equivalent<Value> for TextKey<'_> {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self.0)
    }
}

impl Map {
    /// An empty mapping.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn deferred(deferred: Deferred) -> Self {
        Self(Shared::new(Contents::Deferred(deferred)))
    }

    /// Whether it has been put aside by [`Value::from_json_deferring`].
    pub fn is_deferred(&self) -> bool {
        matches!(self.0.contents, Contents::Deferred(_))
    }

    fn entries(&self) -> &Entries {
        match &self.0.contents {
            Contents::Read(entries) => entries,
            Contents::Deferred(deferred) => deferred.entries(),
        }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    /// The entry under a text key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entries().get(&TextKey(key))
    }

    /// The entry under any key.
    pub fn get_by(&self, key: &Value) -> Option<&Value> {
        self.entries().get(key)
    }

    /// The text under a text key.
    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// The entry under a text key, to change it.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let index = self.entries().get_index_of(&TextKey(key))?;
        Some(&mut self.edit()[index])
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
        let index = self.entries().get_index_of(&TextKey(key))?;
        self.edit().shift_remove_index(index).map(|(_, value)| value)
    }

    /// The mapping under `key`, to change it. Anything else there is replaced by an empty one.
    pub fn child_mut(&mut self, key: &str) -> &mut Self {
        let slot = self.edit().entry(key.into()).or_default();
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

    /// This mapping with all its text trusted no more than `origin`.
    #[must_use]
    pub fn marked(&self, origin: Origin) -> Self {
        if !Summary::of(&Value::Map(self.clone())).has_text_more_trusted_than(origin) {
            return self.clone();
        }
        let mut marked: Self = self.iter().map(|(key, item)| (key.marked(origin), item.marked(origin))).collect();
        if let Some(digest) = &self.0.shape {
            Shared::set_shape(&mut marked.0, **digest);
        }
        marked
    }

    /// This mapping with all its text of the origin `origin`, which may be a more trusted one.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Value::Map(self).with_origin(origin).as_map().cloned().unwrap_or_default()
    }

    /// The entries, to change them. They are copied first if shared.
    pub fn edit(&mut self) -> &mut Entries {
        let contents = Shared::edit(&mut self.0);
        loop {
            match contents {
                Contents::Read(entries) => return entries,
                Contents::Deferred(deferred) => *contents = Contents::Read(deferred.take_entries()),
            }
        }
    }

    /// The entries in order.
    pub fn iter(&self) -> indexmap::map::Iter<'_, Value, Value> {
        self.entries().iter()
    }

    /// The keys in order.
    pub fn keys(&self) -> indexmap::map::Keys<'_, Value, Value> {
        self.entries().keys()
    }

    /// The values in order.
    pub fn values(&self) -> indexmap::map::Values<'_, Value, Value> {
        self.entries().values()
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
        match &self.0.contents {
            Contents::Read(entries) => self.0.summary(entries.iter().flat_map(|(key, item)| [key, item])),
            Contents::Deferred(deferred) => deferred.summary().with_volatile_shape(self.0.shape.is_some()),
        }
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(Shared::new(Contents::Read(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())))
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.entries() == other.entries()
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
        <$crate::Map as ::std::iter::FromIterator<_>>::from_iter([$(($crate::Value::from($key), $crate::Value::from($value))),+])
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
