//! The workers that wait for a call. No call waits for another: with none free, a new one is forked.

use std::collections::{HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rolecall_engine::Control;

use crate::Options;
use crate::fault::Fault;
use crate::supervisor::Supervisor;
use crate::worker::Worker;

/// Each keeps a few MiB of its own, and a missing one costs a fork and the loading of its plugins.
const MAX_IDLE_WORKERS: usize = 8;

/// What a worker is set up for, once and for all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WorkerKey {
    pub(crate) folders: Vec<Arc<Path>>,
    pub(crate) collection_roots: Vec<PathBuf>,
    /// A task's `environment`, which libraries may read as they are imported.
    pub(crate) environment: Vec<(String, String)>,
    /// The one run that it serves, if what it loads keeps state in the worker itself.
    pub(crate) run: Option<RunId>,
}

/// A run, known by its control.
#[derive(Clone, Debug)]
pub(crate) struct RunId(pub(crate) Weak<Control>);

impl PartialEq for RunId {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for RunId {}

impl Hash for RunId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

struct Idle {
    key: WorkerKey,
    worker: Worker,
    since: Instant,
}

#[derive(Default)]
struct IdleWorkers {
    /// The longest idle comes first.
    workers: VecDeque<Idle>,
    is_watched: bool,
}

pub(crate) struct Pool {
    options: Options,
    supervisors: Mutex<HashMap<Vec<PathBuf>, Weak<Supervisor>>>,
    idle_workers: Arc<Mutex<IdleWorkers>>,
}

impl Pool {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, supervisors: Mutex::default(), idle_workers: Arc::default() }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn take(&self, key: &WorkerKey) -> Result<Worker, Fault> {
        // Dead workers are dropped last, since they keep the supervisor that forks their successor.
        let mut dead = Vec::new();
        while let Some(worker) = self.take_idle(key) {
            if worker.is_waiting() {
                return Ok(worker);
            }
            dead.push(worker);
        }
        let mut supervisors = self.supervisors.lock();
        let running = supervisors.get(&key.collection_roots).and_then(Weak::upgrade);
        if let Some(Ok(worker)) = running.map(Worker::start) {
            return Ok(worker);
        }
        let python = self.options.find_interpreter().ok_or_else(|| Fault::Unavailable("there is no Python".into()))?;
        let supervisor = Supervisor::start(&python, &key.collection_roots)
            .map_err(|cause| Fault::Unavailable(format!("{} cannot be started: {cause}", python.display())))?;
        tracing::debug!(interpreter = %python.display(), "Started Python");
        let supervisor = Arc::new(supervisor);
        supervisors.insert(key.collection_roots.clone(), Arc::downgrade(&supervisor));
        Ok(Worker::start(supervisor)?)
    }

    fn take_idle(&self, key: &WorkerKey) -> Option<Worker> {
        let workers = &mut self.idle_workers.lock().workers;
        let latest = workers.iter().rposition(|idle| idle.key == *key)?;
        workers.remove(latest).map(|idle| idle.worker)
    }

    pub(crate) fn put_back(&self, key: &WorkerKey, worker: Worker) {
        let mut idle_workers = self.idle_workers.lock();
        idle_workers.workers.retain(|idle| idle.key.run.as_ref().is_none_or(|run| run.0.strong_count() > 0));
        idle_workers.workers.push_back(Idle { key: key.clone(), worker, since: Instant::now() });
        if idle_workers.workers.len() > MAX_IDLE_WORKERS {
            idle_workers.workers.pop_front();
        }
        if !idle_workers.is_watched {
            let (watched, idle_time) = (Arc::downgrade(&self.idle_workers), self.options.idle_time);
            let watch = move || {
                while let Some(pause) = watched.upgrade().and_then(|idle_workers| idle_workers.lock().retire(idle_time))
                {
                    std::thread::sleep(pause);
                }
            };
            idle_workers.is_watched = std::thread::Builder::new().name("python-idle".into()).spawn(watch).is_ok();
        }
    }
}

impl IdleWorkers {
    /// Ends the workers that have waited for `idle_time`, and says when the next one will have.
    fn retire(&mut self, idle_time: Duration) -> Option<Duration> {
        self.workers.retain(|idle| idle.since.elapsed() < idle_time);
        self.is_watched = !self.workers.is_empty();
        self.workers.front().map(|idle| idle_time.saturating_sub(idle.since.elapsed()))
    }
}
