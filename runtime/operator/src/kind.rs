//! The watches of one group and kind, and which of their versions the API server serves.

use std::cmp::Reverse;
use std::sync::Arc;

use rolecall_kubernetes::{ApiResource, Cluster, Result};
use rolecall_template::Value;

use crate::version::{self, Choice};
use crate::watches::{GroupVersionKind, Watch};

pub(crate) struct WatchedKind {
    pub(crate) cluster: Cluster,
    /// Highest version first. There is at least one.
    pub(crate) watches: Vec<Watch>,
}

impl WatchedKind {
    /// `watches` must be one group of [`crate::watches::by_kind`].
    pub(crate) fn new(cluster: Cluster, mut watches: Vec<Watch>) -> Self {
        watches.sort_by_key(|watch| Reverse(version::rank(&watch.gvk.version)));
        Self { cluster, watches }
    }

    /// The kind in its highest watched version.
    pub(crate) fn gvk(&self) -> &GroupVersionKind {
        &self.watches[0].gvk
    }

    /// The choice of a version for `object`, and the index of the watch that is to run.
    pub(crate) fn choose(&self, object: &Value) -> (Choice, usize) {
        let choice = version::choose(&self.watches, object);
        // Versions may name their finalizers differently, and whichever is on the object must be seen to.
        let is_due = |index: &usize| self.watches[*index].due_finalizer(object).is_some();
        let watch = [choice.watch].into_iter().chain(0..self.watches.len()).find(is_due).unwrap_or(choice.watch);
        (choice, watch)
    }

    /// The resource of `watch`, if it is served.
    pub(crate) async fn resource_of(&self, watch: &Watch) -> Result<Option<Arc<ApiResource>>> {
        let found = self.cluster.find_kind(&watch.gvk.api_version(), &watch.gvk.kind).await?;
        Ok(found.filter(|resource| resource.group == watch.gvk.group && resource.kind == watch.gvk.kind))
    }

    /// The highest watched version that is served.
    pub(crate) async fn highest_served(&self) -> Result<Option<Arc<ApiResource>>> {
        for watch in &self.watches {
            if let Some(resource) = self.resource_of(watch).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Drops what is known of which versions are served.
    pub(crate) fn invalidate_discovery(&self) {
        self.watches.iter().for_each(|watch| self.cluster.forget_kinds(&watch.gvk.api_version()));
    }
}
