//! Requests that are sent before their loop item's turn, and whose answers are taken in when it comes.

use std::sync::Arc;
use std::time::Instant;

use rolecall_engine::{Change, Control};
use rolecall_template::Value;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Session, Write};
use crate::{Cache, Cluster, Error, Reply, Result, Target};

/// For all runs together, since each request in flight takes a connection. A loop that finds none left goes one by one.
static PLACES: Semaphore = Semaphore::const_new(32);

/// A request in flight. Dropping it gives the request up.
pub(crate) struct Flight<T> {
    task: AbortOnDropHandle<Result<T>>,
    asked_at: Instant,
}

impl<T: Send + 'static> Flight<T> {
    fn start(cluster: &Cluster, call: impl Future<Output = Result<T>> + Send + 'static) -> Option<Self> {
        let (place, asked_at) = (PLACES.try_acquire().ok()?, Instant::now());
        let call = async move {
            let _place = place;
            call.await
        };
        Some(Self { task: AbortOnDropHandle::new(cluster.runtime().spawn(call.in_current_span())), asked_at })
    }

    /// Waits for the answer, and gives it with the time of asking.
    pub(crate) fn answer(self, cluster: &Cluster) -> (Result<T>, Instant) {
        let answer = cluster.block_on(self.task);
        (answer.unwrap_or_else(|error| Err(Error::Transport { source: error.into(), sent: true })), self.asked_at)
    }
}

impl Flight<Option<Value>> {
    /// Asks for the object at `target`, if there is a place for one more request.
    pub(crate) fn get(cluster: &Cluster, target: &Target) -> Option<Self> {
        let (own, target) = (cluster.clone(), target.clone());
        Self::start(cluster, async move { own.get(&target).await })
    }
}

/// A write in flight. If its turn never comes, it counts as one whose answer was lost.
pub(crate) struct EarlyWrite {
    flight: Option<Flight<Reply>>,
    target: Target,
    change: Change,
    cache: Cache,
    control: Option<Arc<Control>>,
}

impl EarlyWrite {
    /// Waits for the answer. There is none for a write that was refused, perhaps only because it came too early.
    pub(super) fn answer(mut self, cluster: &Cluster) -> Option<(Result<Reply>, Instant)> {
        let (answer, asked_at) = self.flight.take()?.answer(cluster);
        answer.as_ref().err().is_none_or(Error::is_uncertain).then_some((answer, asked_at))
    }
}

impl Drop for EarlyWrite {
    fn drop(&mut self) {
        if self.flight.take().is_some() {
            self.cache.stores(&self.target).iter().for_each(|store| store.invalidate(&self.target));
            self.control.iter().for_each(|control| control.note(self.change));
        }
    }
}

impl Session {
    /// Sends `write` without waiting, unless it must keep its turn. In that turn [`Self::write`] is given the same
    /// write with the result of this, and keeps the cache, the record and the rollouts in the order of the items.
    pub(crate) fn write_early(&self, cluster: &Cluster, mut write: Write<'_>) -> Option<EarlyWrite> {
        if self.policy.inject_owner {
            write.add_owner(&self.owner()).ok()?;
        }
        self.prepare(&mut write).ok()?;
        if self.marks_workloads(&write) {
            return None;
        }
        let (own, request) = (cluster.clone(), write.encoded().ok()?.clone());
        Some(EarlyWrite {
            flight: Some(Flight::start(cluster, async move { own.send(&request).await })?),
            target: write.target.clone(),
            change: write.change(),
            cache: self.cache.clone(),
            control: self.run.get().map(|(control, _)| control.clone()),
        })
    }

    /// Whether `namespace` is known to have no ResourceQuota.
    pub(crate) fn has_no_quota(&self, namespace: &str) -> bool {
        let quotas = self.collection("v1", "ResourceQuota", Some(namespace)).ok().flatten();
        quotas.and_then(|quotas| self.list(&quotas, true).ok()?).is_some_and(|quotas| quotas.is_empty())
    }
}
