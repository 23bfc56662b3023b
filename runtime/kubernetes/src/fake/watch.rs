//! Serves watches from a log of all changes.

use std::convert::Infallible;

use axum::body::Body;
use futures::stream;
use rolecall_template::{Value, map};
use tokio::sync::watch;

use super::FakeCluster;
use super::serve::Call;
use crate::object::selector::Selector;
use crate::{ResourceVersion, Target, object};

/// One write. A deleted object is shown as it was, with the version of its deletion.
pub(super) struct LogEntry {
    pub(super) target: Target,
    pub(super) before: Option<Value>,
    pub(super) object: Value,
    pub(super) is_deletion: bool,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) entries: Vec<LogEntry>,
    /// How often the watches have been broken.
    breaks: usize,
}

impl LogEntry {
    /// The line that a watch on `collection` gets for it, if any.
    fn event(&self, collection: &Target, selector: &Selector) -> Option<String> {
        let was_in = self.before.as_ref().is_some_and(|before| selector.matches(before));
        let kind = match (was_in, !self.is_deletion && selector.matches(&self.object)) {
            _ if !collection.spans(&self.target) => return None,
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        let mut object = self.object.as_map()?.clone();
        collection.kind.label(&mut object);
        Some(serde_json::to_string(&map! { "type" => kind, "object" => object }).ok()? + "\n")
    }
}

impl FakeCluster {
    /// Ends every watch that is open.
    pub fn break_watches(&self) {
        self.0.log.send_modify(|log| log.breaks += 1);
    }

    pub(super) fn watch(&self, call: &Call<'_>) -> Body {
        let selector = Selector::new(&call.query("labelSelector"), &call.query("fieldSelector"));
        let since = ResourceVersion::parse(&call.query("resourceVersion"));
        let mut log = self.0.log.subscribe();
        log.mark_changed();
        let (next, breaks) = {
            let log = log.borrow();
            (log.entries.partition_point(|entry| object::version(&entry.object) <= since), log.breaks)
        };
        let collection = call.target.clone();
        let lines = move |(mut log, next): (watch::Receiver<Log>, usize)| {
            let (collection, selector) = (collection.clone(), selector.clone());
            async move {
                log.changed().await.ok()?;
                let (lines, next) = {
                    let log = Some(log.borrow_and_update()).filter(|log| log.breaks == breaks)?;
                    let events = log.entries[next..].iter().filter_map(|entry| entry.event(&collection, &selector));
                    (events.collect::<String>(), log.entries.len())
                };
                Some((Ok::<_, Infallible>(lines), (log, next)))
            }
        };
        Body::from_stream(stream::unfold((log, next), lines))
    }
}
