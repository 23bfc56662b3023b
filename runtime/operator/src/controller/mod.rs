//! The controller of one group and kind, for all its watched versions.
//!
//! `follow` feeds the `roster` from the API server, `dispatch` takes runs from it within the limit, and `reconcile`
//! takes one object from its finalizer and status through `play` to its status again.

mod follow;
mod pace;
mod play;
mod reconcile;
mod roster;
mod subject;
mod trigger;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rolecall_engine::Engine;
use rolecall_kubernetes::{Cache, CacheEvent, Cluster, Fence, ObjectRef, Policy, Proxy, ResourceVersion, WriteHistory};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

pub use reconcile::RUN_SPAN;
use roster::{Roster, Standing};
use trigger::Trigger;

use crate::events::Recorder;
use crate::metrics::{Metrics, QueueMetrics, WatchMetrics};
use crate::watches::Watch;
use crate::{Config, version};

/// What all controllers use.
pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) engine: RwLock<Arc<Engine>>,
    pub(crate) cache: Cache,
    pub(crate) fence: Fence,
    pub(crate) proxy: Proxy,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) recorder: Recorder,
}

impl Shared {
    pub(crate) fn cluster(&self) -> &Cluster {
        self.cache.cluster()
    }
}

/// What is worked out once for each watch.
struct Served {
    policy: Arc<Policy>,
    verbosity: u8,
    metrics: Arc<WatchMetrics>,
}

pub(crate) struct Controller {
    shared: Arc<Shared>,
    watches: Vec<Watch>,
    /// In the order of `watches`.
    served: Vec<Served>,
    limit: usize,
    roster: Mutex<Roster>,
    histories: Mutex<std::collections::HashMap<ObjectRef, WriteHistory>>,
    /// Tells the dispatcher to look at the roster again.
    changed: Notify,
    metrics: QueueMetrics,
    no_status_warning: Once,
    writes_by_update: AtomicBool,
}

impl Controller {
    /// `watches` are of one group and kind. Without any there is no controller.
    pub(crate) fn new(shared: Arc<Shared>, watches: Vec<Watch>) -> Option<Self> {
        let highest = &watches.iter().max_by_key(|watch| version::rank(&watch.gvk.version))?.gvk;
        let limit = shared.config.concurrency_of(highest);
        let served = watches.iter().map(|watch| Served {
            policy: watch.policy(shared.config.inject_owner_ref).into(),
            verbosity: shared.config.verbosity_of(&watch.gvk),
            metrics: shared.metrics.watch(&watch.gvk).into(),
        });
        Some(Self {
            served: served.collect(),
            metrics: shared.metrics.queue(highest, limit),
            roster: Mutex::default(),
            histories: Mutex::default(),
            changed: Notify::new(),
            no_status_warning: Once::new(),
            writes_by_update: AtomicBool::new(false),
            limit,
            watches,
            shared,
        })
    }

    /// Watches the kind and starts runs until it is dropped. Runs in progress then go on.
    pub(crate) async fn serve(self: Arc<Self>) {
        tokio::join!(self.follow(), self.dispatch());
    }

    async fn dispatch(self: &Arc<Self>) {
        loop {
            let due = {
                let mut roster = self.roster.lock();
                while let Some(job) = roster.next_job(self.limit) {
                    tokio::spawn(self.clone().work(job));
                }
                // With every worker busy, a timer can wait for the end of a run.
                roster.next_due().filter(|_| roster.run_ages().len() < self.limit)
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    /// Waits until no run is in progress. [`Self::serve`] must have been dropped.
    pub(crate) async fn drained(&self) {
        while self.roster.lock().run_ages().len() > 0 {
            self.changed.notified().await;
        }
    }

    pub(crate) fn cancel_runs(&self) {
        self.roster.lock().cancel_runs();
    }

    /// Takes a dependent's trigger, if its owner is of this kind.
    pub(crate) fn offer(self: &Arc<Self>, event: &CacheEvent) {
        let Some(history) = self.histories.lock().get(&event.owner).cloned() else { return };
        let (controller, event) = (self.clone(), event.clone());
        tokio::spawn(async move {
            history.answered().await;
            if !history.is_own(&event) {
                let trigger = Trigger::Dependent { description: event.to_string(), by_rollout: false };
                controller.roster.lock().trigger(&event.owner, trigger);
                controller.changed.notify_one();
            }
        });
    }

    fn history(&self, id: &ObjectRef) -> WriteHistory {
        self.histories.lock().entry(id.clone()).or_default().clone()
    }

    fn forget(&self, id: &ObjectRef) {
        self.histories.lock().remove(id);
    }

    pub(crate) fn run_all_again(&self) {
        self.roster.lock().trigger_all(&Trigger::Reload);
        self.changed.notify_one();
    }

    fn is_own(&self, id: &ObjectRef, revision: u64) -> bool {
        ResourceVersion::parse(&revision.to_string()).is_some_and(|version| self.history(id).wrote(id, version))
    }

    /// Brings up to date the metrics that are read off the roster.
    pub(crate) fn measure(&self) {
        let mut roster = self.roster.lock();
        self.metrics.adds.inc_by(std::mem::take(&mut roster.triggers));
        self.metrics.depth.set(roster.depth() as i64);
        self.metrics.active_workers.set(roster.run_ages().len() as i64);
        self.metrics.unfinished_work.set(roster.run_ages().sum::<Duration>().as_secs_f64());
        self.metrics.longest_running.set(roster.run_ages().max().unwrap_or_default().as_secs_f64());
        for (watch, served) in self.served.iter().enumerate() {
            for (standing, name) in Standing::ALL {
                served.metrics.set_objects(name, roster.count(watch, standing));
            }
        }
    }
}
