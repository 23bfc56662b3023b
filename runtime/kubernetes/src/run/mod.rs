//! One run's dealings with the cluster: whose run it is, what it has read and written, and what is left to do.

mod policy;
mod read;
pub(crate) mod rollout;
mod write;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use rolecall_engine::TaskInfo;
use rolecall_template::{Map, Value};

pub use policy::{Policy, RolloutPolicy};
pub use write::{ROLE_FIELD_MANAGER, Write};

use crate::cache::owner;
use crate::run::rollout::Rollouts;
use crate::{Cache, Cluster, Error, ObjectRef, Target, WriteHistory};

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
    requeue_after: Option<Duration>,
    changes: Vec<Change>,
    outcomes: HashSet<u64>,
    rollouts: Rollouts,
}

/// The state of one run. Its methods block.
pub struct Session {
    cache: Cache,
    cluster: Cluster,
    history: WriteHistory,
    id: ObjectRef,
    policy: Arc<Policy>,
    reads: Mutex<read::Reads>,
    state: Mutex<State>,
}

impl Session {
    /// Begins a run of `owner`, which must be the latest version known, the operator's own status write included.
    pub fn new(cache: Cache, cluster: Cluster, history: WriteHistory, owner: Value, policy: Arc<Policy>) -> Self {
        let id = ObjectRef::of(&owner);
        let state = State {
            requeue_after: None,
            changes: Vec::new(),
            outcomes: HashSet::default(),
            rollouts: Rollouts::new(policy.rollout, false),
        };
        Self {
            cache,
            cluster,
            history,
            id,
            policy,
            reads: Mutex::new(read::Reads::new(owner)),
            state: Mutex::new(state),
        }
    }

    /// The run's handle on the operator's cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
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
        self.history.end_run(std::mem::take(&mut state.outcomes), self.take_interests(), succeeded);
        RunSummary {
            owner: self.owner(),
            requeue_after: state.requeue_after,
            rollouts: state.rollouts.take_made(),
            changes: std::mem::take(&mut state.changes),
            rollout_error: errors.into_iter().next(),
        }
    }
}
