//! What one watch knows, and whom each change concerns. This is plain bookkeeping: [`super::store`] feeds it.

use std::time::Instant;

use foldhash::HashMap;

use super::owner::OwnerKind;
use super::{OwnerId, Trigger};
use crate::object::selector::Selector;
use crate::object::{ObjectKey, PartialMeta};
use crate::{RawObject, Target};

/// A change that concerns an owner, unless the owner's own run made it.
#[derive(Debug)]
pub(super) struct Notice {
    pub(super) owner: OwnerId,
    pub(super) key: ObjectKey,
    /// The version that an update or a creation made. A deletion has none, as it always counts.
    pub(super) revision: Option<u64>,
    pub(super) generation: Option<i64>,
    description: String,
}

impl Notice {
    pub(super) fn into_trigger(self, by_rollout: bool) -> Trigger {
        Trigger { owner: self.owner, description: self.description, by_rollout }
    }
}

/// The essence of a version. Most objects never change, so it is not worked out before it is needed.
enum Essence {
    Of(RawObject),
    Digest(u64),
}

impl Essence {
    fn digest(&self) -> u64 {
        match self {
            Self::Of(object) => object.content_hash(),
            Self::Digest(digest) => *digest,
        }
    }
}

/// An object that is owned or read.
struct Entry {
    /// The latest version, from the watch or from an answer.
    object: RawObject,
    revision: u64,
    /// The version that the next event is compared with. Answers do not move it, so a change that came just before one
    /// of our writes is still noticed.
    baseline: (u64, Essence),
    /// Whether this process knows of a write that `object` may not show.
    doubted: bool,
}

impl Entry {
    fn new(object: &RawObject, revision: u64) -> Self {
        Self { object: object.clone(), revision, baseline: (revision, Essence::Of(object.clone())), doubted: false }
    }
}

/// An owner's read of a collection.
#[derive(Clone, PartialEq)]
pub(super) struct ListReader {
    pub(super) owner: OwnerId,
    pub(super) namespace: Option<String>,
    pub(super) selector: Selector,
}

pub(super) struct State {
    collection: Target,
    /// When the current list was completed, unless one is under way or impossible.
    pub(super) synced_at: Option<Instant>,
    /// The version of every object, ours or not: sixteen bytes each.
    revisions: HashMap<ObjectKey, u64>,
    /// The same from before the list that is under way, less what that list has shown so far.
    unlisted: Option<HashMap<ObjectKey, u64>>,
    newest_revision: u64,
    entries: HashMap<ObjectKey, Entry>,
    pub(super) owner_kinds: Vec<OwnerKind>,
    pub(super) readers: HashMap<ObjectKey, Vec<OwnerId>>,
    pub(super) list_readers: Vec<ListReader>,
    pub(super) notices: Vec<Notice>,
    /// Entries that may have been deleted unseen, with their versions. The server must be asked.
    pub(super) suspects: Vec<(Target, u64)>,
}

impl State {
    pub(super) fn new(collection: Target) -> Self {
        Self {
            collection,
            synced_at: None,
            revisions: HashMap::default(),
            unlisted: None,
            newest_revision: 0,
            entries: HashMap::default(),
            owner_kinds: Vec::new(),
            readers: HashMap::default(),
            list_readers: Vec::new(),
            notices: Vec::new(),
            suspects: Vec::new(),
        }
    }

    fn target(&self, header: &PartialMeta<'_>) -> Target {
        Target::new(&self.collection.kind, Some(&header.namespace), Some(&header.name))
    }

    fn owners(&self, header: &PartialMeta<'_>) -> Vec<OwnerId> {
        self.owner_kinds.iter().flat_map(|kind| kind.owners_of(header)).collect()
    }

    /// The owners that have read this object, or a collection that it belongs to.
    fn readers_of(&self, target: &Target, object: &RawObject) -> Vec<OwnerId> {
        let mut readers = self.readers.get(&target.key()).cloned().unwrap_or_default();
        if !self.list_readers.is_empty() {
            let object = object.unpack(&target.kind);
            let near = |reader: &&ListReader| reader.namespace.is_none() || reader.namespace == target.namespace;
            let matching = self.list_readers.iter().filter(near).filter(|reader| reader.selector.matches(&object));
            readers.extend(matching.map(|reader| reader.owner.clone()));
        }
        readers
    }

    fn notify(&mut self, owners: Vec<OwnerId>, target: &Target, verb: &str, version: Option<&PartialMeta<'_>>) {
        let first = self.notices.len();
        for owner in owners {
            if !self.notices.iter().skip(first).any(|notice| notice.owner == owner) {
                self.notices.push(Notice {
                    owner,
                    key: target.key(),
                    revision: version.map(revision),
                    generation: version.and_then(|header| header.generation),
                    description: format!("{target} {verb}"),
                });
            }
        }
    }

    /// Nothing in the cache is trusted from now until [`Self::end_list`].
    pub(super) fn begin_list(&mut self) {
        let known = std::mem::take(&mut self.revisions);
        if self.synced_at.take().is_some() || self.unlisted.is_some() {
            self.unlisted.get_or_insert_default().extend(known);
        }
    }

    pub(super) fn end_list(&mut self) {
        self.synced_at = Some(Instant::now());
        for key in self.unlisted.take().into_iter().flat_map(HashMap::into_keys) {
            let readers = self.readers.get(&key).filter(|_| !self.entries.contains_key(&key));
            self.notify(readers.cloned().unwrap_or_default(), &self.collection.clone(), "deleted", None);
        }
        let unseen: Vec<_> = self.entries.keys().filter(|key| !self.revisions.contains_key(key)).copied().collect();
        unseen.into_iter().for_each(|key| self.verify(key));
    }

    fn verify(&mut self, key: ObjectKey) {
        if let Some(entry) = self.entries.get(&key) {
            self.suspects.push((self.target(&entry.object.header()), entry.revision));
        }
    }

    /// The server has said that a suspect is gone.
    pub(super) fn confirm_deletion(&mut self, key: ObjectKey, revision: u64) {
        if let Some(entry) = self.entries.get(&key).filter(|entry| entry.revision == revision) {
            self.deleted(&entry.object.clone());
        }
    }

    /// The watch has shown a version of an object.
    pub(super) fn applied(&mut self, object: &RawObject) {
        let header = object.header();
        let (target, revision) = (self.target(&header), revision(&header));
        let key = target.key();
        let in_first_list = self.synced_at.is_none() && self.unlisted.is_none();
        let earlier = self.revisions.insert(key, revision).or_else(|| self.unlisted.as_mut()?.remove(&key));
        self.newest_revision = self.newest_revision.max(revision);
        if earlier == Some(revision) {
            return;
        }
        let owners = self.owners(&header);
        let wanted = !owners.is_empty() || self.readers.contains_key(&key);
        let mut concerned = if in_first_list { Vec::new() } else { self.readers_of(&target, object) };
        // A watch goes back only when etcd is restored, and then the newer version that we hold is void.
        let known = self.entries.remove(&key).filter(|_| earlier.is_none_or(|earlier| earlier < revision));
        let existed = earlier.is_some() || known.as_ref().is_some_and(|entry| entry.baseline.0 < revision);
        match known {
            Some(mut entry) => {
                if revision > entry.baseline.0 {
                    let content_hash = object.content_hash();
                    if std::mem::replace(&mut entry.baseline, (revision, Essence::Digest(content_hash))).1.digest()
                        != content_hash
                    {
                        concerned.extend(owners.into_iter().chain(self.owners(&entry.object.header())));
                    }
                }
                if revision > entry.revision {
                    (entry.object, entry.revision) = (object.clone(), revision);
                }
                if wanted || entry.revision > revision {
                    self.entries.insert(key, entry);
                }
            }
            None if wanted => {
                // With nothing to compare it to, an update has to count. A creation never does.
                concerned.extend(owners.into_iter().filter(|_| existed));
                self.entries.insert(key, Entry::new(object, revision));
            }
            None => {}
        }
        self.notify(concerned, &target, if existed { "changed" } else { "created" }, Some(&header));
    }

    /// The watch has shown the end of an object.
    pub(super) fn deleted(&mut self, object: &RawObject) {
        let header = object.header();
        let (target, revision) = (self.target(&header), revision(&header));
        let key = target.key();
        self.revisions.remove(&key);
        self.newest_revision = self.newest_revision.max(revision);
        // A run may have made it again already.
        if let Some(mut entry) = self.entries.remove(&key).filter(|entry| entry.revision > revision) {
            entry.baseline = (entry.revision, Essence::Of(entry.object.clone()));
            self.entries.insert(key, entry);
        }
        let concerned = [self.owners(&header), self.readers_of(&target, object)].concat();
        self.notify(concerned, &target, "deleted", None);
    }

    /// The server has given this version in answer to a request made at `asked_at`.
    pub(super) fn answered(&mut self, object: &RawObject, header: &PartialMeta<'_>, asked_at: Instant) {
        let (target, revision) = (self.target(header), revision(header));
        let key = target.key();
        if let Some(entry) = self.entries.get_mut(&key) {
            if revision >= entry.revision {
                (entry.object, entry.revision, entry.doubted) = (object.clone(), revision, false);
            }
            // The event came first. One copy serves as both.
            if matches!(entry.baseline, (seen, Essence::Of(_)) if seen == revision) {
                entry.baseline.1 = Essence::Of(object.clone());
            }
            return;
        }
        let owners = self.owners(header);
        if revision == 0 || (owners.is_empty() && !self.readers.contains_key(&key)) {
            return;
        }
        let watched = self.revisions.get(&key).copied();
        if watched.is_some_and(|watched| watched > revision) {
            return self.notify(owners, &target, "changed", None);
        }
        self.entries.insert(key, Entry::new(object, revision));
        // If the watch is past this version and has not got the object, no event would ever remove the entry.
        let passed = self.synced_at.is_some_and(|synced_at| synced_at >= asked_at || self.newest_revision >= revision);
        if watched.is_none() && passed {
            self.verify(key);
        }
    }

    /// Stops answering for one object, or for all, until the server has been asked.
    pub(super) fn invalidate(&mut self, key: Option<ObjectKey>) {
        match key {
            Some(key) => self.entries.get_mut(&key).into_iter().for_each(|entry| entry.doubted = true),
            None => self.entries.values_mut().for_each(|entry| entry.doubted = true),
        }
    }

    /// Drops an entry that only a reader needed.
    pub(super) fn release(&mut self, key: ObjectKey) {
        if self.entries.get(&key).is_some_and(|entry| self.owners(&entry.object.header()).is_empty()) {
            self.entries.remove(&key);
        }
    }

    /// The cached object, while the watch is working.
    pub(super) fn cached(&self, key: ObjectKey) -> Option<&RawObject> {
        self.entries.get(&key).filter(|entry| self.synced_at.is_some() && !entry.doubted).map(|entry| &entry.object)
    }

    /// Whether the watch is working and has seen no such object.
    pub(super) fn seems_absent(&self, key: ObjectKey) -> bool {
        self.synced_at.is_some() && !self.revisions.contains_key(&key) && !self.entries.contains_key(&key)
    }
}

fn revision(header: &PartialMeta<'_>) -> u64 {
    header.resource_version.parse().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rolecall_template::{Value, map};

    use super::*;
    use crate::client::kind::tests::config_maps;

    fn owner() -> OwnerId {
        OwnerId { group: "a.io".into(), kind: "App".into(), namespace: Some("shop".into()), name: "one".into() }
    }

    fn version(revision: u64, data: &str, owner_kind: &str) -> RawObject {
        let reference = map! { "apiVersion" => "a.io/v1", "kind" => owner_kind, "name" => "one" };
        let metadata = map! {
            "name" => "m", "namespace" => "shop", "resourceVersion" => revision.to_string(),
            "ownerReferences" => vec![Value::from(reference)],
        };
        RawObject::new(&map! { "metadata" => metadata, "data" => data, "status" => revision }.into())
    }

    fn owned(revision: u64, data: &str) -> RawObject {
        version(revision, data, "App")
    }

    fn key() -> ObjectKey {
        ObjectKey::new("", "ConfigMap", Some("shop"), "m")
    }

    fn listing() -> State {
        let mut state = State::new(Target::new(&config_maps(), Some("shop"), None));
        state.owner_kinds.push(owner().owner_kind());
        state.begin_list();
        state
    }

    fn synced() -> State {
        let mut state = listing();
        state.end_list();
        state
    }

    fn answer(state: &mut State, object: &RawObject) {
        state.answered(object, &object.header(), Instant::now());
    }

    fn told(state: &mut State) -> Vec<String> {
        state.notices.drain(..).map(|notice| notice.description).collect()
    }

    fn cached_revision(state: &State) -> Option<u64> {
        state.cached(key()).map(|object| revision(&object.header()))
    }

    #[test]
    fn a_creation_or_a_new_status_concerns_nobody_but_an_edit_or_a_deletion_does() {
        let mut state = synced();
        state.applied(&owned(1, "a"));
        state.applied(&owned(2, "a"));
        assert!(told(&mut state).is_empty());
        state.applied(&owned(3, "b"));
        state.deleted(&owned(4, "b"));
        assert_eq!(told(&mut state), ["ConfigMap shop/m changed", "ConfigMap shop/m deleted"]);
    }

    #[test]
    fn an_edit_before_the_first_list_is_noticed() {
        let mut state = listing();
        answer(&mut state, &owned(1, "a"));
        state.applied(&owned(2, "b"));
        assert_eq!(told(&mut state), ["ConfigMap shop/m changed"]);
    }

    #[test]
    fn a_deletion_before_the_first_list_is_noticed() {
        let mut state = listing();
        answer(&mut state, &owned(1, "a"));
        state.end_list();
        assert_eq!(state.suspects.len(), 1);
        state.confirm_deletion(key(), 1);
        assert_eq!((told(&mut state), cached_revision(&state)), (vec!["ConfigMap shop/m deleted".into()], None));
    }

    #[test]
    fn a_late_event_is_noticed_but_does_not_hide_a_newer_write() {
        let mut state = synced();
        state.applied(&owned(1, "a"));
        answer(&mut state, &owned(3, "ours"));
        state.applied(&owned(2, "theirs"));
        assert_eq!((told(&mut state).len(), cached_revision(&state)), (1, Some(3)));
    }

    #[test]
    fn an_answer_that_comes_after_the_deletion_is_checked() {
        let mut state = synced();
        state.applied(&owned(1, "a"));
        state.deleted(&owned(2, "a"));
        answer(&mut state, &owned(1, "a"));
        assert_eq!(state.suspects.len(), 1);
    }

    #[test]
    fn a_late_event_does_not_bring_back_what_a_run_deleted() {
        let mut state = synced();
        state.applied(&owned(1, "a"));
        state.invalidate(Some(key()));
        state.applied(&owned(2, "b"));
        assert_eq!(cached_revision(&state), None);
    }

    #[test]
    fn an_object_of_someone_else_is_not_kept_but_is_known_to_exist() {
        let mut state = synced();
        state.applied(&version(1, "a", "Other"));
        assert!(state.entries.is_empty() && !state.seems_absent(key()));
    }

    #[test]
    fn an_older_version_from_a_restored_etcd_replaces_the_cached_one() {
        let mut state = synced();
        state.applied(&owned(9, "new"));
        state.begin_list();
        state.applied(&owned(4, "old"));
        state.end_list();
        assert_eq!((told(&mut state).len(), cached_revision(&state)), (1, Some(4)));
    }

    #[test]
    fn a_new_list_reports_only_what_changed_meanwhile() {
        let mut state = synced();
        state.applied(&owned(1, "a"));
        for (object, notices) in [(owned(1, "a"), 0), (owned(5, "b"), 1)] {
            state.begin_list();
            assert_eq!(cached_revision(&state), None);
            state.applied(&object);
            state.end_list();
            assert_eq!(told(&mut state).len(), notices);
        }
    }
}
