//! Large text, lists and mappings with a little added, which are put together when they are first read.
//!
//! Roles collect with `names + [item]` or `combine` in a loop, and a copy at each turn would take time in the square of
//! the length. By the time that the sum is read, its base has mostly been given up, and then grows in place.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{List, Map, Origin, Summary, Text, Value};

/// Anything shorter is copied sooner than it is put off.
pub(super) const FEWEST_ITEMS: usize = 32;
pub(super) const FEWEST_BYTES: usize = 1024;
/// About what an extension itself takes, so shorter additions to text are copied together.
const MOST_JOINED_BYTES: usize = 128;

/// What can be [`Extended`].
pub(super) trait Extensible: Clone {
    fn extension(&self) -> Option<&Arc<Extended<Self>>>;
    /// Whether nobody else holds the allocation that leads to its extension.
    fn is_only_holder(&self) -> bool;
    /// Itself with the pieces `before` and `after`, both in the order in which they were added.
    fn assemble(self, before: &[Self], after: &[Self]) -> Self;
}

#[derive(Clone)]
pub(super) struct Parts<T> {
    pub(super) base: T,
    pub(super) more: T,
    pub(super) is_in_front: bool,
}

pub(super) struct Extended<T: Extensible> {
    /// Given up when `whole` is made.
    parts: Mutex<Option<Parts<T>>>,
    whole: OnceLock<T>,
    pub(super) len: usize,
    /// Set on a list that is known to hold no item twice.
    is_distinct: AtomicBool,
}

impl<T: Extensible> Extended<T> {
    pub(super) fn new(parts: Parts<T>, len: usize) -> Arc<Self> {
        Arc::new(Self { parts: Mutex::new(Some(parts)), whole: OnceLock::new(), len, is_distinct: false.into() })
    }

    /// Like [`Self::new`] for text or a list. Adding nothing takes no memory, however often a loop does it.
    fn of(parts: Parts<T>, len: usize) -> Arc<Self> {
        let same = parts.base.extension().filter(|extension| extension.len == len).cloned();
        same.unwrap_or_else(|| Self::new(parts, len))
    }

    /// The plain value that it stands for.
    pub(super) fn whole(&self) -> &T {
        self.whole.get_or_init(|| {
            let (mut before, mut after) = (Vec::new(), Vec::new());
            let mut next = self.parts.lock().take();
            loop {
                let Parts { base, more, is_in_front } = next.expect("an extension has its parts until it is whole");
                if is_in_front { &mut before } else { &mut after }.push(more);
                next = parts_of(&base);
                if next.is_none() {
                    let plain = base.extension().map_or(&base, |extension| extension.whole()).clone();
                    drop(base);
                    before.reverse();
                    after.reverse();
                    return plain.assemble(&before, &after);
                }
            }
        })
    }
}

impl<T: Extensible> Drop for Extended<T> {
    /// Takes a chain apart link by link, since recursion would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.parts.get_mut().take();
        while let Some(Parts { base, .. }) = next {
            let last = base.extension().filter(|extension| base.is_only_holder() && Arc::strong_count(extension) == 1);
            next = last.and_then(|extension| extension.parts.lock().take());
        }
    }
}

pub(super) fn parts_of<T: Extensible>(value: &T) -> Option<Parts<T>> {
    value.extension()?.parts.lock().clone()
}

/// Two neighbours as the parts of an extension, if one is long and the other far shorter.
fn split<T: Clone>(left: (&T, usize), right: (&T, usize), fewest: usize) -> Option<Parts<T>> {
    let is_in_front = left.1 < right.1;
    let (base, more) = if is_in_front { (right, left) } else { (left, right) };
    (base.1 >= fewest && more.1 < base.1 / 2).then(|| Parts { base: base.0.clone(), more: more.0.clone(), is_in_front })
}

fn in_order<'a, T>(before: &'a [T], base: &'a T, after: &'a [T]) -> impl Iterator<Item = &'a T> {
    before.iter().rev().chain([base]).chain(after)
}

impl Extensible for List {
    fn extension(&self) -> Option<&Arc<Extended<Self>>> {
        self.as_extended()
    }

    fn is_only_holder(&self) -> bool {
        !self.is_shared()
    }

    fn assemble(mut self, before: &[Self], after: &[Self]) -> Self {
        let items = self.edit();
        if !before.is_empty() {
            items.splice(..0, before.iter().rev().flatten().cloned().collect::<Vec<_>>());
        }
        after.iter().for_each(|more| items.extend_from_slice(more));
        self
    }
}

impl Extensible for Map {
    fn extension(&self) -> Option<&Arc<Extended<Self>>> {
        self.as_extended()
    }

    fn is_only_holder(&self) -> bool {
        !self.is_shared()
    }

    fn assemble(mut self, _: &[Self], after: &[Self]) -> Self {
        after.iter().for_each(|more| self.update(more));
        self
    }
}

impl Extensible for Text {
    fn extension(&self) -> Option<&Arc<Extended<Self>>> {
        self.as_extended()
    }

    fn is_only_holder(&self) -> bool {
        true
    }

    fn assemble(self, before: &[Self], after: &[Self]) -> Self {
        Self::copy_of(&in_order(before, &self, after).map(Self::as_str).collect::<Vec<_>>().concat(), Origin::Data)
    }
}

impl List {
    /// Whether it came from [`Self::followed_by_new`], and so holds no item twice.
    pub(crate) fn is_distinct(&self) -> bool {
        self.as_extended().is_some_and(|extension| extension.is_distinct.load(Ordering::Relaxed))
    }

    /// Like [`Self::followed_by`], where no two of all the items are equal.
    pub(crate) fn followed_by_new(&self, other: &Self) -> Self {
        let whole = self.followed_by(other);
        whole.as_extended().inspect(|extension| extension.is_distinct.store(true, Ordering::Relaxed));
        whole
    }

    /// Its items, and then those of `other`.
    pub(crate) fn followed_by(&self, other: &Self) -> Self {
        let has_shape = |list: &Self| Value::List(list.clone()).has_volatile_shape();
        match split((self, self.len()), (other, other.len()), FEWEST_ITEMS) {
            Some(parts) if !has_shape(self) && !has_shape(other) => {
                Self::extended(Extended::of(parts, self.len() + other.len()), self.summary().joined(other.summary()))
            }
            _ => [&**self, other].concat().into(),
        }
    }
}

impl Map {
    /// This mapping with the entries of `other` set.
    pub(crate) fn updated(&self, other: &Self) -> Self {
        self.extended_by(other).unwrap_or_else(|| {
            let mut updated = self.clone();
            updated.update(other);
            updated
        })
    }

    fn extended_by(&self, other: &Self) -> Option<Self> {
        let parts = split((self, self.len()), (other, other.len()), FEWEST_ITEMS);
        let parts = parts.filter(|parts| !parts.is_in_front && !Value::Map(self.clone()).has_volatile_shape())?;
        let (len, summary) = self.measured_with(other)?;
        Some(Self::extended(Extended::new(parts, len), summary))
    }

    /// The length and the summary that setting the entries of `other` would give, if those need no walk.
    pub(super) fn measured_with(&self, other: &Self) -> Option<(usize, Summary)> {
        let (mut len, mut summary) = (self.len(), self.summary());
        for (key, item) in other {
            summary = match self.get_by(key) {
                Some(old) => summary.replacing(Summary::of(old), Summary::of(item))?,
                None => {
                    len += 1;
                    summary.joined(Summary::around([key, item].into_iter()))
                }
            };
        }
        Some((len, summary))
    }
}

impl Text {
    /// Whether adding to it may be worth putting off.
    pub(crate) fn is_long(&self) -> bool {
        self.len() >= FEWEST_BYTES
    }

    /// This text and then `other`, if that is worth putting off.
    pub(crate) fn extended_by(&self, other: &Self, origin: Origin) -> Option<Self> {
        let parts = split((self, self.len()), (other, other.len()), FEWEST_BYTES)?;
        // What is known of the pieces must hold for the whole, so no tag or header may come about at the seam.
        let may_join = if parts.is_in_front {
            self.ends_with('{') || self.starts_with('#')
        } else {
            other.starts_with(['{', '%', '#'])
        };
        let is_simple = |text: &Self| !text.has_template_syntax() && !text.has_marks();
        (!may_join && is_simple(self) && is_simple(other)).then(|| {
            let extension = Extended::of(parts.joined_with_last(), self.len() + other.len());
            Self::extended(extension, self.is_ascii() && other.is_ascii(), origin)
        })
    }
}

impl Parts<Text> {
    /// The same text, with this addition and the one before it as one if both are short.
    fn joined_with_last(self) -> Self {
        match parts_of(&self.base) {
            Some(last)
                if last.is_in_front == self.is_in_front && last.more.len() + self.more.len() <= MOST_JOINED_BYTES =>
            {
                let (left, right) = if self.is_in_front { (&self.more, &last.more) } else { (&last.more, &self.more) };
                Self { more: [left.as_str(), right].concat().into(), ..last }
            }
            _ => self,
        }
    }
}

impl Value {
    /// Whether it has yet to be put together, and so has taken next to no memory.
    pub(crate) fn is_put_off(&self) -> bool {
        fn has_parts(value: &impl Extensible) -> bool {
            value.extension().is_some_and(|extension| extension.whole.get().is_none())
        }
        match self {
            Self::Text(text) => has_parts(text),
            Self::List(items) => has_parts(items),
            Self::Map(map) => has_parts(map),
            _ => false,
        }
    }

    /// This container with `change` applied to what was added to it, if its base has no need of that.
    pub(super) fn changing_addition(
        &self,
        is_due: impl Fn(Summary) -> bool,
        change: impl Fn(Self) -> Self,
    ) -> Option<Self> {
        match self {
            _ if self.has_volatile_shape() => None,
            Self::List(items) => {
                let Parts { base, more, is_in_front } =
                    parts_of(items).filter(|parts| !is_due(parts.base.summary()))?;
                let more = change(more.into()).as_list()?.clone();
                let join = if items.is_distinct() { List::followed_by_new } else { List::followed_by };
                Some(if is_in_front { join(&more, &base) } else { join(&base, &more) }.into())
            }
            Self::Map(map) => {
                let Parts { base, more, .. } = parts_of(map).filter(|parts| !is_due(parts.base.summary()))?;
                Some(base.updated(change(more.into()).as_map()?).into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links<T: Extensible>(value: &T) -> usize {
        std::iter::successors(parts_of(value), |parts| parts_of(&parts.base)).count()
    }

    #[test]
    fn adding_nothing_to_a_list_keeps_nothing() {
        let (first, nothing) = (List::from_iter(0..40).followed_by(&List::from_iter([40])), List::new());
        let last = (0..100).fold(first.clone(), |list, _| nothing.followed_by(&list.followed_by(&nothing)));
        assert_eq!(links(&last), 1);
        assert!(!last.is_same(&first));
        let kept = Value::from(List::from_iter(0..41));
        let shared = Value::from(last.clone()).built_on(&first.into(), &kept);
        assert!(shared.as_list().zip(kept.as_list()).is_some_and(|(shared, kept)| shared.is_same(kept)));
        assert_eq!(last, List::from_iter(0..41));
    }

    #[test]
    fn short_additions_to_text_are_kept_together_and_in_order() {
        let mut expected = "x".repeat(FEWEST_BYTES);
        let mut text = Text::from(expected.as_str());
        let add = |left: &Text, right: &Text| left.extended_by(right, Origin::Data).unwrap();
        for turn in 0..1000 {
            let (digit, nothing) = (Text::from((turn % 10).to_string()), Text::default());
            text = if turn < 500 { add(&text, &digit) } else { add(&digit, &text) };
            text = add(&nothing, &add(&text, &nothing));
            expected.insert_str(if turn < 500 { expected.len() } else { 0 }, &digit);
        }
        assert!(links(&text) <= 10);
        assert_eq!(text.as_str(), expected);
    }
}
