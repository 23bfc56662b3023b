//! The watches of one group and kind, and which of their versions the API server serves.

use std::cmp::Reverse;
use std::sync::Arc;

use rolecall_kubernetes::{ApiResource, Cluster, Result};

use crate::version;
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
