//! One run's dealings with the cluster: whose run it is, what it has read and written, and what is left to do.

mod policy;
mod read;
pub(crate) mod rollout;
mod write;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rolecall_engine::TaskInfo;
use rolecall_template::{Map, Value};

pub use policy::{KindName, Policy, RolloutPolicy};
pub use write::{ROLE_FIELD_MANAGER, Write};

use crate::cache::{Interest, Ledger, owner};
use crate::object::ObjectKey;
use crate::run::rollout::Rollouts;
use crate::{Cluster, Error, OwnerId, Target, Tracker};

/// Something that a run changed.
#[derive(Clone, Debug)]
pub struct Change {
    /// The task, unless the write came through the proxy.
    pub task: Option<TaskInfo>,
    /// The object, such as `ConfigMap shop/settings`.
    pub object: String,
    /// The first field that differs, such as `data.note`, or else `created`, `deleted` or `written`.
    pub field: String,
}

/// What the operator needs to know of a finished run.
#[derive(Debug)]
pub struct RunSummary {
    /// The latest version of the owner that the run wrote or read.
    pub owner: Value,
    /// What `requeue_after` asked for.
    pub requeue_after: Option<Duration>,
    /// The workloads that were rolled because their configuration changed.
    pub rollouts: Vec<Target>,
    /// The run's last changes, in order.
    pub changes: Vec<Change>,
    /// Why a rollout at the end could not be made. The run must then be tried again.
    pub rollout_error: Option<Error>,
}

struct State {
    owner: Value,
    /// Whether a write may have left `owner` behind.
    owner_doubted: bool,
    requeue_after: Option<Duration>,
    changes: Vec<Change>,
    outcomes: HashSet<u64>,
    /// The versions that the role has been shown.
    sightings: HashSet<u64>,
    /// What the run has deleted, and when.
    deletions: HashMap<ObjectKey, Instant>,
    interests: HashMap<String, Interest>,
    rollouts: Rollouts,
}

/// The state of one run, which [`Tracker::session`] begins. Its methods block.
pub struct Session {
    tracker: Tracker,
    ledger: Arc<Ledger>,
    id: OwnerId,
    policy: Arc<Policy>,
    state: Mutex<State>,
}

impl Session {
    pub(crate) fn new(
        tracker: Tracker,
        ledger: Arc<Ledger>,
        owner: Value,
        policy: Arc<Policy>,
        by_rollout: bool,
    ) -> Self {
        let id = OwnerId::of(&owner);
        let state = State {
            owner,
            owner_doubted: false,
            requeue_after: None,
            changes: Vec::new(),
            outcomes: HashSet::default(),
            sightings: HashSet::default(),
            deletions: HashMap::default(),
            interests: HashMap::default(),
            rollouts: Rollouts::new(policy.rollout, by_rollout),
        };
        Self { tracker, ledger, id, policy, state: Mutex::new(state) }
    }

    /// The operator's cluster.
    pub fn cluster(&self) -> &Cluster {
        self.tracker.cluster()
    }

    /// The latest version of the object that is being run.
    pub fn owner(&self) -> Value {
        self.state.lock().owner.clone()
    }

    /// Gives `object`, which is about to be created at `target`, its owner reference or annotations, if it gets any.
    pub fn add_owner(&self, target: &Target, object: &mut Map) {
        if self.policy.inject_owner && target.kind.is_stored() {
            owner::add_owner(&self.owner(), target, object);
        }
    }

    /// Asks for another run after `delay`. The first such wish counts.
    pub(crate) fn requeue_after(&self, delay: Duration) {
        self.state.lock().requeue_after.get_or_insert(delay);
    }

    /// Ends the run. After a success, it rolls the workloads whose configuration was written after they were.
    pub fn finish(&self, succeeded: bool) -> RunSummary {
        let workloads = if succeeded { self.state.lock().rollouts.workloads() } else { Vec::new() };
        let errors: Vec<Error> =
            workloads.iter().filter_map(|target| self.settle(self.cluster(), target).err()).collect();
        let mut state = self.state.lock();
        self.ledger.end_run(std::mem::take(&mut state.outcomes), std::mem::take(&mut state.interests), succeeded);
        RunSummary {
            owner: state.owner.clone(),
            requeue_after: state.requeue_after,
            rollouts: state.rollouts.take_made(),
            changes: std::mem::take(&mut state.changes),
            rollout_error: errors.into_iter().next(),
        }
    }
}
