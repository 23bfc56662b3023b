//! One watch on one kind, and the cache that it keeps fresh.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use rolecall_template::Value;
use tokio::sync::watch;

use super::state::{ListReader, State};
use super::{OwnerId, Tracker};
use crate::object::selector::Selector;
use crate::object::{ObjectKey, PartialMeta};
use crate::{RawObject, Target, WatchEvent};

/// How long a read waits for the first list of its kind, which it needs in order to miss no change.
const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Store {
    tracker: Tracker,
    collection: Target,
    state: Mutex<State>,
    /// Whether the first list has ended, well or badly.
    started: watch::Sender<bool>,
}

enum Subject {
    Object(ObjectKey, OwnerId),
    List(ListReader),
}

/// Runs an owner again when something that it has read changes, until this is dropped.
pub(crate) struct Interest {
    store: Arc<Store>,
    subject: Subject,
}

impl Drop for Interest {
    fn drop(&mut self) {
        let mut state = self.store.state.lock();
        match &self.subject {
            Subject::List(reader) => remove_one(&mut state.list_readers, reader),
            Subject::Object(key, owner) => {
                let readers = state.readers.entry(*key).or_default();
                remove_one(readers, owner);
                if readers.is_empty() {
                    state.readers.remove(key);
                    state.release(*key);
                }
            }
        }
    }
}

fn remove_one<T: PartialEq>(items: &mut Vec<T>, unwanted: &T) {
    if let Some(position) = items.iter().position(|item| item == unwanted) {
        items.swap_remove(position);
    }
}

impl Store {
    pub(super) fn start(tracker: Tracker, collection: Target) -> Arc<Self> {
        tracing::info!(watch = %collection, "Watching a kind that a role uses");
        let state = Mutex::new(State::new(collection.clone()));
        let store = Arc::new(Self { tracker, collection, state, started: watch::Sender::new(false) });
        store.tracker.cluster().runtime().spawn(store.clone().follow());
        store
    }

    async fn follow(self: Arc<Self>) {
        let mut events = self.tracker.cluster().watch(&self.collection);
        while let Some(event) = events.next().await {
            self.update(|state| match &event {
                WatchEvent::Listing | WatchEvent::Unavailable(_) => state.begin_list(),
                WatchEvent::Listed(object) | WatchEvent::Applied(object) => state.applied(object),
                WatchEvent::Deleted(object) => state.deleted(object),
                WatchEvent::Synced => state.end_list(),
            });
            if matches!(event, WatchEvent::Synced | WatchEvent::Unavailable(_)) {
                self.started.send_replace(true);
            }
            if matches!(&event, WatchEvent::Unavailable(error) if error.is_not_found()) {
                return self.tracker.drop_store(&self.collection);
            }
        }
    }

    /// Changes the state, and then acts on what that has brought up with the lock released.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let (notices, suspects) = {
            let mut state = self.state.lock();
            change(&mut state);
            (std::mem::take(&mut state.notices), std::mem::take(&mut state.suspects))
        };
        self.tracker.announce(notices);
        if !suspects.is_empty() {
            self.tracker.cluster().runtime().spawn(self.clone().check(suspects));
        }
    }

    async fn check(self: Arc<Self>, suspects: Vec<(Target, u64)>) {
        for (target, revision) in suspects {
            // A failed check counts as a deletion, which costs a run and loses nothing.
            if !matches!(self.tracker.cluster().get(&target).await, Ok(Some(_))) {
                self.update(|state| state.confirm_deletion(target.key(), revision));
            }
        }
    }

    /// From now on, changes to the dependents of this owner's kind run their owners.
    pub(crate) fn subscribe(&self, owner: &OwnerId) {
        let (kind, mut state) = (owner.owner_kind(), self.state.lock());
        if !state.owner_kinds.contains(&kind) {
            state.owner_kinds.push(kind);
        }
    }

    /// From now on, every change to what `target` selects runs `owner`.
    pub(crate) fn register(self: &Arc<Self>, owner: &OwnerId, target: &Target) -> Interest {
        let mut started = self.started.subscribe();
        self.tracker.cluster().block_on(async {
            tokio::time::timeout(FIRST_LIST_PATIENCE, started.wait_for(|started| *started)).await.ok();
        });
        let mut state = self.state.lock();
        let subject = if target.name.is_some() {
            state.readers.entry(target.key()).or_default().push(owner.clone());
            Subject::Object(target.key(), owner.clone())
        } else {
            let selector = Selector::new(&target.labels, &target.fields);
            let reader = ListReader { owner: owner.clone(), namespace: target.namespace.clone(), selector };
            state.list_readers.push(reader.clone());
            Subject::List(reader)
        };
        Interest { store: self.clone(), subject }
    }

    /// A store holds one version of its kind: the first that a role used.
    fn holds_version_of(&self, target: &Target) -> bool {
        self.collection.kind.version == target.kind.version
    }

    /// The cached object, if a change to it would run `owner`. With `status_too` that must hold for its status also.
    pub(crate) fn cached_for(&self, owner: &OwnerId, target: &Target, status_too: bool) -> Option<Value> {
        let state = self.state.lock();
        let object = state.cached(target.key()).filter(|_| self.holds_version_of(target))?.clone();
        let is_read = state.readers.get(&target.key()).is_some_and(|readers| readers.contains(owner));
        let is_subscribed = state.owner_kinds.contains(&owner.owner_kind());
        drop(state);
        if !(is_read || (is_subscribed && owner.owns(&object.header()))) {
            return None;
        }
        let object = object.unpack(&target.kind);
        let has_status = target.kind.has_subresource("status") || object.get("status").is_some();
        (is_read || !status_too || !has_status).then_some(object)
    }

    /// Whether the watch has seen no such object. That is a good guess, and never an answer to a role.
    pub(crate) fn seems_absent(&self, target: &Target) -> bool {
        self.state.lock().seems_absent(target.key())
    }

    /// Takes in an object that the server gave in answer to a request made at `asked_at`.
    pub(crate) fn answered(
        self: &Arc<Self>,
        target: &Target,
        packed: &RawObject,
        header: &PartialMeta<'_>,
        asked_at: Instant,
    ) {
        if self.holds_version_of(target) {
            self.update(|state| state.answered(packed, header, asked_at));
        } else {
            self.invalidate(target);
        }
    }

    /// Stops answering for `target` until the server has been asked.
    pub(crate) fn invalidate(&self, target: &Target) {
        self.state.lock().invalidate(target.name.as_ref().map(|_| target.key()));
    }
}
