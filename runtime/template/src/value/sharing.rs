//! Keeps many versions of a growing value in little more memory than the last one takes.

use std::sync::Arc;

use super::extended::{Extended, FEWEST_BYTES, FEWEST_ITEMS, Parts, parts_of};
use super::{List, Map, Summary, Text, Value};

impl Value {
    /// An equal value for keeping. As far as this one only adds to `earlier`, it is made of that addition and of
    /// `kept`, which must be equal to `earlier`. That is not read, and so stays as small as it is.
    #[must_use]
    pub fn built_on(&self, earlier: &Self, kept: &Self) -> Self {
        self.sharing(earlier, kept).unwrap_or_else(|| self.clone())
    }

    fn sharing(&self, earlier: &Self, kept: &Self) -> Option<Self> {
        match (self, earlier, kept) {
            _ if self.is_identical(earlier) => Some(kept.clone()),
            _ if Summary::of(earlier).bytes() < FEWEST_BYTES => None,
            _ if self.has_volatile_shape() || earlier.has_volatile_shape() => None,
            (Self::Text(text), Self::Text(earlier), Self::Text(kept)) => text.sharing(earlier, kept).map(Self::Text),
            (Self::List(items), Self::List(earlier), Self::List(kept)) => items.sharing(earlier, kept).map(Self::List),
            (Self::Map(map), Self::Map(earlier), Self::Map(kept)) => map.sharing(earlier, kept).map(Self::Map),
            _ => None,
        }
    }

    /// Whether nothing tells the two apart: not their types, origins or marks. Containers must share their items.
    fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => one.is_identical(other),
            (Self::Int(one), Self::Int(other)) => one == other,
            (Self::List(one), Self::List(other)) => one.is_same(other) || one.has_extension_of(other),
            (Self::Map(one), Self::Map(other)) => one.is_same(other),
            _ => false,
        }
    }
}

impl Text {
    fn sharing(&self, earlier: &Self, kept: &Self) -> Option<Self> {
        let more = self.strip_prefix(earlier.as_str()).filter(|_| !self.has_marks() && !self.has_template_syntax())?;
        Some(kept.extended_by(&more.into(), self.origin())?.with_flavor(self.flavor()))
    }
}

impl List {
    fn has_extension_of(&self, other: &Self) -> bool {
        self.as_extended().zip(other.as_extended()).is_some_and(|(one, other)| Arc::ptr_eq(one, other))
    }

    fn sharing(&self, earlier: &Self, kept: &Self) -> Option<Self> {
        let parts = match parts_of(self).filter(|parts| parts.base.is_same(earlier)) {
            Some(parts) => Parts { base: kept.clone(), ..parts },
            None => {
                let (start, more) = self.split_at_checked(earlier.len())?;
                if !start.iter().zip(earlier).all(|(one, other)| one.is_identical(other)) {
                    return None;
                }
                Parts { base: kept.clone(), more: more.to_vec().into(), is_in_front: false }
            }
        };
        Some(Self::extended(Extended::new(parts, self.len()), self.summary()))
    }
}

impl Map {
    fn sharing(&self, earlier: &Self, kept: &Self) -> Option<Self> {
        if self.len().max(earlier.len()) > FEWEST_ITEMS {
            let parts = parts_of(self).filter(|parts| parts.base.is_same(earlier))?;
            let parts = Parts { base: kept.clone(), ..parts };
            return Some(Self::extended(Extended::new(parts, self.len()), self.summary()));
        }
        let mut shared = None;
        for (key, item) in self {
            let versions = earlier.get_by(key).zip(kept.get_by(key));
            if let Some(item) = versions.and_then(|(earlier, kept)| item.sharing(earlier, kept)) {
                shared.get_or_insert_with(|| self.clone()).insert(key, item);
            }
        }
        shared
    }
}
