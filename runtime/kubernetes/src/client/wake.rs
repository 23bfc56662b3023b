//! Wakes a waiting run when what it waits for changes, with a watch on just that.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use rolecall_engine::Control;
use rolecall_template::Value;
use tokio::task::AbortHandle;

use super::{Cluster, Target, WatchEvent};
use crate::object;

/// Most tasks with `until` are content with their first answer, and by this time have said so, which saves the watch.
const HEAD_START: Duration = Duration::from_millis(25);

/// The guards in use, by run and target, so that each attempt of a task finds that of the one before.
#[derive(Default)]
pub(super) struct WakeGuards(Mutex<HashMap<(usize, String), Weak<WakeGuard>>>);

/// Wakes a run until it is dropped.
pub(crate) struct WakeGuard(AbortHandle);

impl Drop for WakeGuard {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Cluster {
    /// Wakes `control` whenever `target` changes, starting from `seen`. There is no guard where watching is forbidden.
    pub(crate) fn wake_on_change(
        &self,
        target: &Target,
        seen: &[Value],
        control: &Arc<Control>,
    ) -> Option<Arc<WakeGuard>> {
        if !target.kind.is_stored() || self.is_watch_refused(target) {
            return None;
        }
        let key = (Arc::as_ptr(control).addr(), target.identity());
        let mut wake_guards = self.connection.wake_guards.0.lock();
        wake_guards.retain(|_, guard| guard.strong_count() > 0);
        if let Some(guard) = wake_guards.get(&key).and_then(Weak::upgrade) {
            return Some(guard);
        }
        let seen = seen.iter().filter_map(object::resource_version).map(str::to_owned).collect();
        let task = self.runtime().spawn(wake(self.clone(), target.clone(), seen, control.clone()));
        let guard = Arc::new(WakeGuard(task.abort_handle()));
        wake_guards.insert(key, Arc::downgrade(&guard));
        Some(guard)
    }
}

async fn wake(cluster: Cluster, target: Target, seen: BTreeSet<String>, control: Arc<Control>) {
    tokio::time::sleep(HEAD_START).await;
    let mut events = cluster.watch(&target);
    let (mut seen, mut listed) = (Some(seen), BTreeSet::new());
    while let Some(event) = events.next().await {
        match event {
            WatchEvent::Listing => listed.clear(),
            WatchEvent::Listed(object) => drop(listed.insert(object.meta().resource_version.into_owned())),
            WatchEvent::Synced if seen.take().is_some_and(|seen| seen == listed) => {}
            WatchEvent::Synced | WatchEvent::Applied(_) | WatchEvent::Deleted(_) => control.wake(),
            WatchEvent::Connected | WatchEvent::Disconnected => {}
            WatchEvent::Unavailable(_) => return,
        }
    }
}
