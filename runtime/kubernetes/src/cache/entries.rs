//! The objects that one store keeps, by name and by owner.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::compressed::Compressed;
use crate::object::ObjectKey;
use crate::{ObjectRef, ResourceVersion};

/// The content hash of a version. Most objects never change, so it is not worked out before it is needed.
pub(super) enum ContentHash {
    Of(Compressed),
    Known(u64),
}

impl ContentHash {
    pub(super) fn get(&self) -> u64 {
        match self {
            Self::Of(object) => object.expand().content_hash(),
            Self::Known(hash) => *hash,
        }
    }
}

/// An object that is owned or read.
pub(super) struct Entry {
    /// The latest version, from the watch or from an answer.
    pub(super) object: Compressed,
    pub(super) version: ResourceVersion,
    owners: Box<[ObjectKey]>,
    /// The version that the next event is compared with. Answers do not move it, so a change that came just before one
    /// of our writes is still noticed.
    pub(super) baseline: (ResourceVersion, ContentHash),
    /// Whether this process knows of a write that `object` may not show.
    pub(super) is_invalid: bool,
}

impl Entry {
    pub(super) fn new(object: Compressed, version: ResourceVersion, owners: &[ObjectRef]) -> Self {
        let (baseline, owners) = ((version, ContentHash::Of(object.clone())), owners.iter().map(ObjectRef::key));
        Self { object, version, owners: owners.collect(), baseline, is_invalid: false }
    }

    /// This entry with a later state of its object.
    pub(super) fn advanced(self, object: Compressed, version: ResourceVersion, owners: &[ObjectRef]) -> Self {
        Self { baseline: self.baseline, is_invalid: self.is_invalid, ..Self::new(object, version, owners) }
    }

    pub(super) fn is_owned(&self) -> bool {
        !self.owners.is_empty()
    }

    pub(super) fn is_owned_by(&self, owner: &ObjectRef) -> bool {
        self.owners.contains(&owner.key())
    }

    /// Without an order of versions, there is no telling whether an answer or an event was the later.
    pub(super) fn is_usable(&self) -> bool {
        !self.is_invalid && self.version.is_ordered()
    }
}

#[derive(Default)]
pub(super) struct Entries {
    by_key: HashMap<ObjectKey, Entry>,
    /// Each owner with each of its dependents.
    by_owner: BTreeSet<(ObjectKey, ObjectKey)>,
}

impl Entries {
    pub(super) fn get(&self, key: ObjectKey) -> Option<&Entry> {
        self.by_key.get(&key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = ObjectKey> {
        self.by_key.keys().copied()
    }

    pub(super) fn owned_by(&self, owner: &ObjectRef) -> impl Iterator<Item = &Entry> {
        let owner = owner.key();
        let pairs = self.by_owner.range((owner, ObjectKey::FIRST)..).take_while(move |pair| pair.0 == owner);
        pairs.filter_map(|(_, key)| self.get(*key))
    }

    /// Adds an entry where there is none.
    pub(super) fn insert(&mut self, key: ObjectKey, entry: Entry) {
        self.by_owner.extend(entry.owners.iter().map(|owner| (*owner, key)));
        self.by_key.insert(key, entry);
    }

    pub(super) fn remove(&mut self, key: ObjectKey) -> Option<Entry> {
        let entry = self.by_key.remove(&key)?;
        for owner in &entry.owners {
            self.by_owner.remove(&(*owner, key));
        }
        Some(entry)
    }

    /// Stops answering for one object, or for all, until the server has been asked.
    pub(super) fn invalidate(&mut self, key: Option<ObjectKey>) {
        match key {
            Some(key) => self.by_key.get_mut(&key).into_iter().for_each(|entry| entry.is_invalid = true),
            None => self.by_key.values_mut().for_each(|entry| entry.is_invalid = true),
        }
    }
}
