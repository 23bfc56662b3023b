//! One watch request, and the changes that it brings.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::api::WatchEvent;
use tokio::time::{Instant, sleep_until};

use crate::object::Unread;
use crate::{Cluster, Error, RawObject, Request, Result, Target};

/// When the server is asked to end a watch.
const WATCH_TIME: Duration = Duration::from_secs(60);
/// A watch that outlasts its time by this much is on a connection that has died silently.
const GRACE: Duration = Duration::from_secs(5);

pub(super) enum Delta {
    /// The server has accepted the request.
    Opened,
    Applied(RawObject),
    Deleted(RawObject),
    /// Nothing else has happened up to this version.
    Bookmark(String),
}

pub(super) type Deltas = BoxStream<'static, Result<Delta>>;

/// The changes to `target` after `version`, asked for at `start`, until the request ends.
pub(super) fn changes(cluster: &Cluster, target: &Target, version: &str, start: Instant) -> Deltas {
    let request = Request::get(target.collection_path())
        .query("watch", "true")
        .selecting(target)
        .query("timeoutSeconds", &WATCH_TIME.as_secs().to_string())
        .query("allowWatchBookmarks", "true")
        .query("resourceVersion", version);
    let client = cluster.client().clone();
    let opened = async move {
        if start > Instant::now() {
            sleep_until(start).await;
        }
        let request = http::Request::get(request.path).body(Vec::new());
        let events = client.request_events(request.map_err(|error| Error::Invalid(error.to_string()))?).await?;
        let changes = events.map(|event| translate(event?));
        Ok::<_, Error>(stream::iter([Ok(Delta::Opened)]).chain(changes))
    };
    stream::once(opened).try_flatten().take_until(sleep_until(start + WATCH_TIME + GRACE)).boxed()
}

fn translate(event: WatchEvent<Unread>) -> Result<Delta> {
    match event {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => Ok(Delta::Applied(object.0)),
        WatchEvent::Deleted(object) => Ok(Delta::Deleted(object.0)),
        WatchEvent::Bookmark(bookmark) => Ok(Delta::Bookmark(bookmark.metadata.resource_version)),
        WatchEvent::Error(status) => Err(kube::Error::Api(status).into()),
    }
}
