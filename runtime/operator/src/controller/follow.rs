//! Follows a kind on the API server, whenever and in whichever watched version it is served.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rolecall_kubernetes::{ApiResource, ObjectRef, RawObject, Target, WatchEvent};

use super::Controller;
use super::roster::{Snapshot, Source};
use super::trigger::Sighting;
use crate::object::Metadata;
use crate::version;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The longest that a new CRD goes unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Controller {
    /// Keeps the roster up to date, for ever.
    pub(super) async fn follow(&self) {
        loop {
            let kind = self.await_kind().await;
            self.follow_version(&kind).await;
            self.forget_kinds();
            tokio::time::sleep(FIRST_PAUSE).await;
        }
    }

    /// Drops what is known of which versions are served.
    pub(super) fn forget_kinds(&self) {
        self.watches.iter().for_each(|watch| self.shared.cluster().forget_kinds(&watch.gvk.api_version()));
    }

    /// The highest watched version that is served, once there is one.
    async fn await_kind(&self) -> Arc<ApiResource> {
        let (mut pause, mut last_complaint) = (FIRST_PAUSE, String::new());
        loop {
            let complaint = match self.served_kind().await {
                Ok(Some(kind)) => return kind,
                Ok(None) => {
                    self.roster.lock().begin_list(None);
                    self.end_list(None);
                    "The kind is not served; waiting for its CRD".to_owned()
                }
                Err(error) => format!("Cannot look the kind up: {error}"),
            };
            if complaint != last_complaint {
                tracing::warn!(gvk = %self.watches[0].gvk, "{complaint}");
                last_complaint = complaint;
            }
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    pub(super) async fn served_kind(&self) -> rolecall_kubernetes::Result<Option<Arc<ApiResource>>> {
        let mut versions: Vec<usize> = (0..self.watches.len()).collect();
        versions.sort_by_key(|index| Reverse(version::rank(&self.watches[*index].gvk.version)));
        for index in versions {
            if let Some(kind) = self.kind_of(index).await? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// The kind of a watch, if it is served.
    pub(super) async fn kind_of(&self, watch: usize) -> rolecall_kubernetes::Result<Option<Arc<ApiResource>>> {
        let gvk = &self.watches[watch].gvk;
        let found = self.shared.cluster().find_kind(&gvk.api_version(), &gvk.kind).await?;
        Ok(found.filter(|kind| kind.group == gvk.group && kind.kind == gvk.kind))
    }

    /// Returns when `kind` is no longer served as it was.
    async fn follow_version(&self, kind: &Arc<ApiResource>) {
        let listed = self.shared.config.namespaces.iter().filter(|_| kind.namespaced);
        let mut scopes: Vec<Option<&str>> = listed.map(|namespace| Some(namespace.as_str())).collect();
        if scopes.is_empty() {
            scopes.push(None);
        }
        // The server filters where it can, so that other shards' objects cost no memory.
        let selector = &self.watches[0].selector;
        let is_shared = self.watches.iter().all(|watch| watch.selector == *selector);
        let labels = if is_shared { selector.to_string() } else { String::new() };
        // Of an object that is known already, the state that a list leaves out could be someone else's change.
        let (cluster, is_eager) = (self.shared.cluster(), self.roster.lock().is_empty());
        let watch = |(index, scope): (usize, &Option<&str>)| {
            let target = Target::new(kind, *scope, None).selecting(&labels, "");
            let events = if is_eager { cluster.watch_eagerly(&target) } else { cluster.watch(&target) };
            events.map(move |event| (index, event))
        };
        let mut events = futures::stream::select_all(scopes.iter().enumerate().map(watch));
        let mut lists = vec![Source::FirstList; scopes.len()];
        tracing::info!(apiVersion = kind.api_version, kind = kind.kind, "Watching resource");

        while let Some((index, event)) = events.next().await {
            let (packed, source) = match event {
                WatchEvent::Listed(packed) => (packed, lists[index]),
                WatchEvent::Applied(packed) => (packed, Source::Event),
                WatchEvent::Unavailable(error) if error.is_not_found() => return,
                WatchEvent::Unavailable(_) | WatchEvent::Connected | WatchEvent::Disconnected => continue,
                WatchEvent::Deleted(packed) => {
                    self.drop_object(&ObjectRef::of(&packed.unpack(kind)));
                    continue;
                }
                WatchEvent::Listing => {
                    self.roster.lock().begin_list(scopes[index]);
                    continue;
                }
                WatchEvent::Synced => {
                    lists[index] = Source::LaterList;
                    self.end_list(scopes[index]);
                    continue;
                }
            };
            if !self.observe(packed, kind, source) {
                return;
            }
        }
    }

    /// `false` means that the object does not fit `kind`, whose CRD must have been replaced.
    fn observe(&self, packed: RawObject, kind: &Arc<ApiResource>, source: Source) -> bool {
        let object = packed.unpack(kind);
        let id = ObjectRef::of(&object);
        if id.name.is_empty() {
            tracing::warn!(kind = kind.kind, "An object that cannot be read is passed over");
            return true;
        } else if id.namespace.is_some() != kind.namespaced {
            return false;
        }
        let (watch, _) = version::choose(&self.watches, &object);
        if !self.watches[watch].selector.matches(&object) {
            self.drop_object(&id);
            return true;
        }
        let seen = Sighting::of(&object, &self.watches, watch);
        let copy = Snapshot { packed, kind: kind.clone(), revision: seen.revision };
        let mut roster = self.roster.lock();
        if roster.has_namesake(&id, object.uid()) {
            self.forget(&id);
        }
        let outdated = roster.observe(id, &object, copy, seen, source, &|id, revision| self.is_own(id, revision));
        drop(roster);
        self.changed.notify_one();

        if let Some(control) = outdated {
            let id = ObjectRef::of(&object);
            let history = self.history(&id);
            tokio::spawn(async move {
                history.answered().await;
                if !rolecall_kubernetes::object::version(&object).is_some_and(|version| history.wrote(&id, version)) {
                    control.ask_to_give_way();
                }
            });
        }
        true
    }

    fn drop_object(&self, id: &ObjectRef) {
        self.roster.lock().remove(id);
        self.forget(id);
    }

    fn end_list(&self, namespace: Option<&str>) {
        let missing = self.roster.lock().end_list(namespace);
        missing.iter().for_each(|id| self.forget(id));
        self.changed.notify_one();
    }
}
