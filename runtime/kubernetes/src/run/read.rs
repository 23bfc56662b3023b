//! Which reads the cache may answer, and what is learnt from those that the server answers.

use std::sync::Arc;
use std::time::Instant;

use rolecall_template::Value;

use super::Session;
use crate::cache::{Store, owner};
use crate::object;
use crate::{RawObject, Target};

impl Session {
    /// The store that reports changes to a dependent at `target`, if the policy wants one. Its watch starts now.
    pub(super) fn watch_dependents(&self, target: &Target) -> Option<Arc<Store>> {
        let policy = &self.policy;
        let in_reach = match &target.namespace {
            Some(namespace) => self.tracker.watches_namespace(namespace),
            None if target.kind.namespaced => false,
            None => {
                policy.watch_cluster_scoped || (self.id.namespace.is_none() && self.tracker.watches_all_namespaces())
            }
        };
        (in_reach && policy.inject_owner && policy.watch_dependents && policy.allows_watching(&target.kind)).then(
            || {
                let store = self.tracker.watch(target);
                store.subscribe(&self.id);
                store
            },
        )
    }

    pub(crate) fn is_owner(&self, target: &Target) -> bool {
        target.key() == self.id.key()
    }

    /// With `watchReadResources`, has every later change to `target` run the owner. It comes before the read.
    pub(crate) fn watch_read(&self, target: &Target) {
        if !self.policy.watch_reads || !self.policy.allows_watching(&target.kind) || self.is_owner(target) {
            return;
        }
        let identity = target.identity();
        if !self.state.lock().interests.contains_key(&identity) {
            let interest = self.tracker.watch(target).register(&self.id, target);
            self.state.lock().interests.insert(identity, interest);
        }
    }

    /// An answer for a role, where being out of date in any field would bring another run.
    pub(crate) fn cached_answer(&self, target: &Target) -> Option<Value> {
        self.tracker.store(target)?.cached_for(&self.id, target, true)
    }

    /// The version to base a write on, without asking the server. Its status may be a moment old.
    pub(crate) fn cached_base(&self, target: &Target) -> Option<Value> {
        if self.is_owner(target) {
            let state = self.state.lock();
            let usable = !state.owner_doubted && state.owner.str_at(&["apiVersion"]) == Some(&target.kind.api_version);
            return usable.then(|| state.owner.clone());
        }
        self.tracker.store(target)?.cached_for(&self.id, target, false)
    }

    /// Whether it is worth trying a create before a read.
    pub(crate) fn seems_absent(&self, target: &Target) -> bool {
        self.tracker.store(target).is_some_and(|store| store.seems_absent(target))
    }

    /// Takes in an object that the server gave in answer to a read made at `asked_at`.
    pub(crate) fn note_read(&self, target: &Target, object: &Value, asked_at: Instant) {
        self.note_owner(target, object);
        if self.policy.watch_reads || owner::may_be_owned_by(object, &self.id) {
            self.note_answer(target, &RawObject::new(object), asked_at);
        }
    }

    pub(super) fn note_answer(&self, target: &Target, packed: &RawObject, asked_at: Instant) {
        let header = packed.header();
        // This is how the watches come back after a restart, when nothing is created.
        if self.id.owner_kind().owners_of(&header).next().is_some() {
            self.watch_dependents(target);
        }
        for store in self.tracker.stores(target) {
            store.answered(target, packed, &header, asked_at);
        }
    }

    pub(super) fn note_owner(&self, target: &Target, object: &Value) {
        if self.is_owner(target) {
            let mut state = self.state.lock();
            let owner = &state.owner;
            let comparable =
                object::uid(owner) == object::uid(object) && owner.get("apiVersion") == object.get("apiVersion");
            if !comparable {
                state.owner_doubted = true;
            } else if object::revision(object) >= object::revision(owner) {
                (state.owner, state.owner_doubted) = (object.clone(), false);
            }
        }
    }

    /// Notes that the role has been shown this version of an object, which it may edit and write back.
    pub(crate) fn note_sighting(&self, target: &Target, object: &Value) {
        if let Some(version) = object::resource_version(object) {
            let sighting = object::read_back::sighting(&target.kind, object, version);
            self.state.lock().sightings.insert(sighting);
        }
    }

    pub(crate) fn has_seen(&self, sighting: u64) -> bool {
        self.state.lock().sightings.contains(&sighting)
    }

    /// When this run deleted `target`, if it has.
    pub(crate) fn deleted_at(&self, target: &Target) -> Option<Instant> {
        self.state.lock().deletions.get(&target.key()).copied()
    }

    /// Notes that what is cached of `target` may be out of date.
    pub(crate) fn invalidate(&self, target: &Target) {
        if self.is_owner(target) {
            self.state.lock().owner_doubted = true;
        }
        self.tracker.stores(target).iter().for_each(|store| store.invalidate(target));
    }
}
