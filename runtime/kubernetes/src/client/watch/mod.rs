//! An endless stream of what exists and what changes: a [`list`], and then one request for [`changes`] after another.

mod changes;
mod list;
mod recent;

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use parking_lot::Mutex;
use rolecall_template::Value;
use tokio::time::Instant;

use super::{Cluster, Error, Result, Target, retry_delay};
use crate::RawObject;
use changes::{Change, Changes, changes};
use list::{List, Step};

/// How long a forbidden watch is left alone. Rights are seldom granted later, and each try is a line in the audit log.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(60);
/// A watch that has lasted this long was healthy, so its failure starts the delays afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
/// The least time from one watch request to the next, for a server that ends them at once.
const REOPEN_PAUSE: Duration = Duration::from_millis(250);
/// An API server that has just started forbids everything until it has loaded its RBAC rules. A watch that has worked
/// before sits this many refusals out, which takes about twenty seconds.
const PASSING_REFUSALS: u32 = 15;
/// After these answers the server would refuse the same version for ever.
const NEEDS_LIST: [StatusCode; 4] =
    [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND, StatusCode::GONE, StatusCode::GATEWAY_TIMEOUT];

/// What a watch reports.
#[derive(Debug)]
pub enum WatchEvent {
    /// A list begins, at the start or because the watch has expired.
    Listing,
    /// One object of that list.
    Listed(RawObject),
    /// The list is whole. What was known before and is not in it has been deleted.
    Synced,
    /// An object was created or changed.
    Applied(RawObject),
    /// An object was deleted, or no longer matches the selectors.
    Deleted(RawObject),
    /// The kind is forbidden or not served. This is logged already, and a new list is tried after a pause.
    Unavailable(Error),
}

/// The collections that may not be watched, each with the time of its last refusal.
#[derive(Default)]
pub(super) struct RefusedWatches(Mutex<HashMap<String, Instant>>);

/// Says whether an object should not wait for its turn in a list.
pub type HasWork = fn(&Value) -> bool;

/// Where the next watch request begins.
enum Position {
    Version(String),
    /// At the version of this object, which is read only if it is needed.
    After(RawObject),
}

struct Watch {
    cluster: Cluster,
    target: Target,
    /// Set until the first page of an eager watch.
    has_work: Option<HasWork>,
    list: Option<List>,
    changes: Option<Changes>,
    /// `None` until a list has shown a version.
    position: Option<Position>,
    /// When the next watch request may be made.
    reopens_at: Instant,
    /// How many more refusals are taken to be passing.
    patience: u32,
    pause: Duration,
    failures: u32,
    last_failure: Instant,
}

impl Cluster {
    /// Lists and then watches `target`. The stream never ends: it resumes, lists again and backs off by itself.
    pub fn watch(&self, target: &Target) -> BoxStream<'static, WatchEvent> {
        Watch::stream(self, target, None)
    }

    /// Like [`Self::watch`], for a first list that may be long. Changes do not wait for its end, and it leaves out the
    /// objects that they have shown. Those with work that were written just before it come early, and may come twice.
    pub fn watch_eagerly(&self, target: &Target, has_work: HasWork) -> BoxStream<'static, WatchEvent> {
        Watch::stream(self, target, Some(has_work))
    }

    /// Whether a watch of the collection around `target` was forbidden a moment ago.
    pub(crate) fn is_watch_refused(&self, target: &Target) -> bool {
        self.0.refused_watches.0.lock().get(&collection(target)).is_some_and(|at| at.elapsed() < FORBIDDEN_PAUSE)
    }
}

fn collection(target: &Target) -> String {
    target.kind.path(target.namespace.as_deref(), None)
}

impl Watch {
    fn stream(cluster: &Cluster, target: &Target, has_work: Option<HasWork>) -> BoxStream<'static, WatchEvent> {
        let watch = Self {
            cluster: cluster.clone(),
            target: target.clone(),
            has_work,
            list: None,
            changes: None,
            position: None,
            reopens_at: Instant::now(),
            patience: 0,
            pause: Duration::ZERO,
            failures: 0,
            last_failure: Instant::now(),
        };
        futures::stream::unfold(Box::new(watch), |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    async fn next(&mut self) -> WatchEvent {
        loop {
            let pause = std::mem::take(&mut self.pause);
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            match self.advance().await {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                Err(error) => {
                    self.changes = None;
                    if self.list.take().is_some() || error.status().is_some_and(|status| NEEDS_LIST.contains(&status)) {
                        self.position = None;
                    }
                    if self.back_off(&error) {
                        return WatchEvent::Unavailable(error);
                    }
                }
            }
        }
    }

    /// Takes one step, which may have nothing to report.
    async fn advance(&mut self) -> Result<Option<WatchEvent>> {
        let step = match (&mut self.list, &mut self.changes) {
            (None, None) if self.position.is_none() => {
                self.list = Some(List::start(&self.cluster, &self.target));
                return Ok(Some(WatchEvent::Listing));
            }
            (None, None) => return self.open().map(|()| None),
            (None, Some(changes)) => {
                let change = changes.next().await.transpose()?;
                return Ok(self.take_change(change));
            }
            (Some(list), None) => list.next().await?,
            (Some(list), Some(changes)) => tokio::select! {
                step = list.next() => step?,
                // After a failure the list goes on alone. The request at its end meets whatever fault is left.
                change = changes.next() => return Ok(self.take_change(change.and_then(Result::ok))),
            },
        };
        self.take_step(step)
    }

    fn open(&mut self) -> Result<()> {
        let version = match self.position.take() {
            Some(Position::Version(version)) => version,
            Some(Position::After(object)) => object.header().resource_version.into_owned(),
            None => String::new(),
        };
        if version.is_empty() {
            return Err(Error::Invalid("the server gave no resourceVersion to watch from".into()));
        }
        let start = self.reopens_at.max(Instant::now());
        self.changes = Some(changes(&self.cluster, &self.target, &version, start));
        (self.position, self.reopens_at) = (Some(Position::Version(version)), start + REOPEN_PAUSE);
        Ok(())
    }

    fn take_step(&mut self, step: Step) -> Result<Option<WatchEvent>> {
        match step {
            Step::Page { version, is_last } => {
                let revision = version.parse().ok();
                self.position.get_or_insert(Position::Version(version));
                if let Some(has_work) = self.has_work.take().filter(|_| !is_last) {
                    self.open()?;
                    if let Some((list, revision)) = self.list.as_mut().zip(revision) {
                        list.bring_forward(recent::members(&self.cluster, &self.target, revision, has_work));
                    }
                }
                Ok(None)
            }
            Step::Object(object) => Ok(Some(WatchEvent::Listed(object))),
            Step::End => {
                self.list = None;
                Ok(Some(WatchEvent::Synced))
            }
        }
    }

    /// `None` is the end of the watch request.
    fn take_change(&mut self, change: Option<Change>) -> Option<WatchEvent> {
        match change {
            Some(Change::Applied(object)) => return Some(WatchEvent::Applied(self.pass(object))),
            Some(Change::Deleted(object)) => return Some(WatchEvent::Deleted(self.pass(object))),
            Some(Change::Opened) => self.patience = PASSING_REFUSALS,
            Some(Change::Bookmark(version)) => self.position = Some(Position::Version(version)),
            None => self.changes = None,
        }
        None
    }

    /// Moves past the change that `object` shows.
    fn pass(&mut self, object: RawObject) -> RawObject {
        if let Some(list) = &mut self.list {
            list.pass_over(&object);
        }
        self.position = Some(Position::After(object.clone()));
        object
    }

    fn excuses_refusal(&mut self) -> bool {
        self.patience.checked_sub(1).map(|left| self.patience = left).is_some()
    }

    /// Sets the pause and logs the failure. It says whether the kind is unavailable, as opposed to the server.
    fn back_off(&mut self, error: &Error) -> bool {
        let is_forbidden = error.is_forbidden() && !self.excuses_refusal();
        if self.last_failure.elapsed() > HEALTHY_AFTER + FORBIDDEN_PAUSE * u32::from(is_forbidden) {
            self.failures = 0;
        }
        self.pause = retry_delay(self.failures);
        if is_forbidden {
            let refused = &self.cluster.0.refused_watches.0;
            if refused.lock().insert(collection(&self.target), Instant::now()).is_none() {
                tracing::warn!(watch = %self.target, %error, "Watching is forbidden, so changes there are not noticed");
            }
            self.pause = FORBIDDEN_PAUSE;
        } else if self.failures == 0 && error.status() != Some(StatusCode::GONE) {
            tracing::info!(watch = %self.target, %error, "A watch failed and is tried again");
        }
        if error.is_not_found() {
            self.cluster.forget_kinds(&self.target.kind.api_version);
        }
        self.failures = self.failures.saturating_add(1);
        self.last_failure = Instant::now();
        is_forbidden || error.is_not_found()
    }
}
