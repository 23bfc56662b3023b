//! The objects of a fake cluster. Its forks share those that they have not written.

use std::collections::HashMap;
use std::sync::Arc;

use rolecall_template::Value;

use super::Revision;
use crate::Target;
use crate::object::ObjectKey;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) revision: Revision,
    /// The object in the live cluster, which a dry run starts from.
    pub(super) live: Option<Value>,
    /// How many objects were given or written before it.
    rank: usize,
}

#[derive(Clone, Default)]
struct Layer {
    entries: HashMap<ObjectKey, Entry>,
    /// The keys of the entries, by the name of their kind.
    kinds: HashMap<String, Vec<ObjectKey>>,
}

impl Layer {
    fn insert(&mut self, key: ObjectKey, entry: Entry) {
        if !self.entries.contains_key(&key) {
            self.kinds.entry(entry.revision.target.kind.kind.clone()).or_default().push(key);
        }
        self.entries.insert(key, entry);
    }

    fn keys_of(&self, kind: &str) -> impl Iterator<Item = &ObjectKey> {
        self.kinds.get(kind).into_iter().flatten()
    }
}

/// The objects that were given or written.
#[derive(Clone, Default)]
pub(super) struct Entries {
    /// None of these has a change that is yet to be taken.
    shared: Arc<Layer>,
    own: Layer,
    count: usize,
}

impl Entries {
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.own.entries.get(key).or_else(|| self.shared.entries.get(key))
    }

    pub(super) fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Entry> {
        if !self.own.entries.contains_key(key) {
            self.own.insert(*key, self.shared.entries.get(key)?.clone());
        }
        self.own.entries.get_mut(key)
    }

    pub(super) fn insert(&mut self, revision: Revision, live: Option<Value>) {
        let key = revision.target.key();
        let rank = self.get(&key).map_or(self.count, |known| known.rank);
        self.count = self.count.max(rank + 1);
        self.own.insert(key, Entry { revision, live, rank });
    }

    /// The revisions of the kinds with this name, in any group.
    pub(super) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Revision> {
        let added = self.own.keys_of(kind).filter(|key| !self.shared.entries.contains_key(key));
        self.shared.keys_of(kind).chain(added).filter_map(|key| Some(&self.get(key)?.revision))
    }

    /// The objects `found` in the live `collection`, as the writes so far have left it. `is_wanted` chose them.
    pub(super) fn overlay(
        &self,
        collection: &Target,
        mut found: Vec<Value>,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Vec<Value> {
        found.retain(|item| self.get(&Target::of(&collection.kind, item).key()).is_none());
        let own = self.of_kind(&collection.kind.kind).filter(|revision| collection.spans(&revision.target));
        for object in own.filter_map(|revision| revision.after.as_ref()).filter(|object| is_wanted(object)) {
            let mut object = object.as_map().cloned().unwrap_or_default();
            collection.kind.label(&mut object);
            found.push(object.into());
        }
        found
    }

    /// The revisions that are changes, in the order of their objects' first writes. Each then starts anew.
    pub(super) fn take_revisions(&mut self) -> Vec<Revision> {
        let mut changed: Vec<_> = self.own.entries.values_mut().filter(|entry| entry.is_change()).collect();
        changed.sort_by_key(|entry| entry.rank);
        let take = |Entry { revision, .. }: &mut Entry| {
            let before = std::mem::replace(&mut revision.before, revision.after.clone());
            Revision { before, ..revision.clone() }
        };
        changed.into_iter().map(take).collect()
    }

    /// Makes clones cheap, however many objects there are.
    pub(super) fn share(&mut self) {
        for (key, entry) in std::mem::take(&mut self.own).entries {
            let layer = if entry.is_change() { &mut self.own } else { Arc::make_mut(&mut self.shared) };
            layer.insert(key, entry);
        }
    }
}

impl Entry {
    fn is_change(&self) -> bool {
        self.revision.before != self.revision.after
    }
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use crate::fake::FakeCluster;
    use crate::{PatchType, Request, Target};

    #[tokio::test]
    async fn a_fork_sees_what_was_there_and_keeps_its_writes_to_itself() {
        let base = FakeCluster::offline();
        let one = map! { "apiVersion" => "v1", "kind" => "ConfigMap", "metadata" => map! { "name" => "one" } };
        let target = base.add(&one, "shop").unwrap();
        let (writer, other) = (base.fork(), base.fork());
        let patch = map! { "data" => map! { "a" => "b" } };
        writer.connect().send(&Request::patch(target.path(), PatchType::Merge, &patch).unwrap()).await.unwrap();
        for (fake, has_write) in [(writer, true), (other, false), (base, false)] {
            let listed = fake.connect().list(&Target::new(&target.kind, None, None)).await.unwrap();
            assert_eq!(listed.iter().map(|object| object.get("data").is_some()).collect::<Vec<_>>(), [has_write]);
            assert_eq!(fake.take_revisions().len(), usize::from(has_write));
        }
    }
}
