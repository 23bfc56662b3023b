//! What outlives a run: the watches on dependents, the cache that they keep fresh, and what each owner has written.

mod ledger;
pub(crate) mod owner;
mod state;
mod store;

use std::collections::HashMap;
use std::sync::Arc;

use futures::channel::mpsc;
use parking_lot::Mutex;
use rolecall_template::Value;

pub(crate) use ledger::Ledger;
pub use owner::OwnerId;
pub(crate) use store::{Interest, Store};

use crate::object::ObjectKey;
use crate::{ApiResource, Cluster, Policy, Session, Target};

/// A reason to run an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// The object to run. It may be gone, or never have been served.
    pub owner: OwnerId,
    /// What happened, such as `ConfigMap shop/settings deleted`.
    pub description: String,
    /// Whether it is only the echo of a rollout that the owner's own run made.
    pub by_rollout: bool,
}

/// The stream of all triggers.
pub type Triggers = mpsc::UnboundedReceiver<Trigger>;

/// A group, a kind, and a namespace or none for the whole cluster.
type Scope = (String, String, Option<String>);

struct Shared {
    cluster: Cluster,
    namespaces: Vec<String>,
    triggers: mpsc::UnboundedSender<Trigger>,
    stores: Mutex<HashMap<Scope, Arc<Store>>>,
    ledgers: Mutex<HashMap<ObjectKey, Arc<Ledger>>>,
}

/// Follows what the runs of one operator own and read. Clones share everything.
#[derive(Clone)]
pub struct Tracker(Arc<Shared>);

impl Tracker {
    /// A tracker for dependents in `namespaces`, or in all if there are none, and the triggers that it finds.
    pub fn new(cluster: Cluster, namespaces: Vec<String>) -> (Self, Triggers) {
        let (triggers, receiver) = mpsc::unbounded();
        let shared = Shared { cluster, namespaces, triggers, stores: Mutex::default(), ledgers: Mutex::default() };
        (Self(Arc::new(shared)), receiver)
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// Begins a run of `owner`, which must be the latest version known, the operator's own status write included.
    /// `by_rollout` says that every trigger of this run had [`Trigger::by_rollout`].
    pub fn session(&self, owner: Value, policy: Arc<Policy>, by_rollout: bool) -> Arc<Session> {
        let key = OwnerId::of(&owner).key();
        let new_ledger = || Arc::new(Ledger::new(self.0.triggers.clone()));
        let ledger = self.0.ledgers.lock().entry(key).or_insert_with(new_ledger).clone();
        Arc::new(Session::new(self.clone(), ledger, owner, policy, by_rollout))
    }

    /// Whether one of `owner`'s own runs made this version of it. An event can beat the answer to the write that made
    /// it, so this is certain only between runs; during one, use [`Self::wrote_once_answered`].
    pub fn wrote(&self, owner: &OwnerId, resource_version: &str) -> bool {
        let revision = resource_version.parse().ok();
        self.ledger(owner).zip(revision).is_some_and(|(ledger, revision)| ledger.wrote(owner.key(), revision))
    }

    /// Like [`Self::wrote`], once the owner's writes in flight have their answers.
    pub async fn wrote_once_answered(&self, owner: &OwnerId, resource_version: &str) -> bool {
        if let Some(ledger) = self.ledger(owner) {
            ledger.all_answered().await;
        }
        self.wrote(owner, resource_version)
    }

    /// Drops all that is remembered for an owner that is gone or no longer served.
    pub fn forget(&self, owner: &OwnerId) {
        let ledger = self.0.ledgers.lock().remove(&owner.key());
        drop(ledger);
    }

    fn ledger(&self, owner: &OwnerId) -> Option<Arc<Ledger>> {
        self.0.ledgers.lock().get(&owner.key()).cloned()
    }

    pub(crate) fn watches_all_namespaces(&self) -> bool {
        self.0.namespaces.is_empty()
    }

    pub(crate) fn watches_namespace(&self, namespace: &str) -> bool {
        self.watches_all_namespaces() || self.0.namespaces.iter().any(|watched| watched == namespace)
    }

    fn scope(&self, kind: &ApiResource, namespace: Option<&String>) -> Scope {
        (kind.group.clone(), kind.kind.clone(), namespace.filter(|_| !self.watches_all_namespaces()).cloned())
    }

    /// The store for `target`, if its watch has been started.
    pub(crate) fn store(&self, target: &Target) -> Option<Arc<Store>> {
        self.0.stores.lock().get(&self.scope(&target.kind, target.namespace.as_ref())).cloned()
    }

    /// Every store that can hold `target`: its own, and one that a read of all namespaces has started.
    pub(crate) fn stores(&self, target: &Target) -> Vec<Arc<Store>> {
        let mut scopes = vec![self.scope(&target.kind, target.namespace.as_ref()), self.scope(&target.kind, None)];
        scopes.dedup();
        let stores = self.0.stores.lock();
        scopes.iter().filter_map(|scope| stores.get(scope).cloned()).collect()
    }

    /// The store for `target`, whose watch is started if need be.
    pub(crate) fn watch(&self, target: &Target) -> Arc<Store> {
        let scope = self.scope(&target.kind, target.namespace.as_ref());
        let collection = Target::new(&target.kind, scope.2.as_deref(), None);
        self.0.stores.lock().entry(scope).or_insert_with(|| Store::start(self.clone(), collection)).clone()
    }

    /// Drops the store of a kind that is no longer served.
    fn drop_store(&self, collection: &Target) {
        self.0.stores.lock().remove(&self.scope(&collection.kind, collection.namespace.as_ref()));
    }

    fn announce(&self, notices: Vec<state::Notice>) {
        for notice in notices {
            match self.ledger(&notice.owner) {
                Some(ledger) => ledger.consider(notice),
                None => drop(self.0.triggers.unbounded_send(notice.into_trigger(false))),
            }
        }
    }
}
