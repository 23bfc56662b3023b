//! The folder that one object's runs work in.

use rolecall_engine::WorkDir;
use rolecall_kubernetes::{Target, object};
use rolecall_template::Value;
use tracing::warn;

use super::{LOGGER, Reconciler, Snapshot};

/// It is named by the uid, so that it is found again after a restart, and never by another object of the same name.
pub(super) fn of(object: &Value) -> WorkDir {
    let uid = object::uid(object).unwrap_or("none").replace(['/', '.'], "_");
    WorkDir::new(std::env::temp_dir().join("ansible-operator/work").join(uid))
}

impl Reconciler {
    /// Removes the folder of an object that is no longer served, once its last run has ended.
    pub(crate) async fn remove_work_dir(&self, last_seen: &Snapshot) {
        let object = last_seen.unpack();
        let folder = of(&object);
        if !folder.path().exists() {
            return;
        }
        // One that has only left the selector may come back, and want the passwords that its role kept there.
        if self.kind.watches.iter().any(|watch| watch.selector != Default::default()) {
            match self.kind.cluster.get(&Target::of(&last_seen.resource, &object)).await {
                Ok(found) if found.as_ref().and_then(object::uid) != object::uid(&object) => {}
                _ => return,
            }
        }
        let remove = move || {
            if let Err(error) = folder.remove() {
                warn!(target: LOGGER, path = %folder.path().display(), %error, "Cannot remove an object's working folder");
            }
        };
        tokio::task::spawn_blocking(remove).await.ok();
    }
}
