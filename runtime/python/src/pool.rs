//! The workers that wait for a call. No call waits for another: with none free, a new one is forked.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rolecall_template::{Error, Result};

use crate::Options;
use crate::fault::Fault;
use crate::supervisor::Supervisor;
use crate::worker::Worker;

/// Each keeps a few MiB of its own, and a missing one costs a fork and the loading of its plugins.
const MAX_IDLE_WORKERS: usize = 8;

/// What a worker is set up for, once and for all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Habitat {
    pub(crate) folders: Vec<Arc<Path>>,
    pub(crate) collection_roots: Vec<PathBuf>,
    /// A task's `environment`, which libraries may read as they are imported.
    pub(crate) environment: Vec<(String, String)>,
}

struct Idle {
    habitat: Habitat,
    worker: Worker,
    since: Instant,
}

#[derive(Default)]
struct Bench {
    /// The longest idle comes first.
    workers: VecDeque<Idle>,
    is_watched: bool,
}

pub(crate) struct Pool {
    options: Result<Options>,
    supervisors: Mutex<HashMap<Vec<PathBuf>, Weak<Supervisor>>>,
    bench: Arc<Mutex<Bench>>,
}

impl Pool {
    pub(crate) fn new(options: Result<Options>) -> Self {
        Self { options, supervisors: Mutex::default(), bench: Arc::default() }
    }

    pub(crate) fn options(&self) -> Result<&Options> {
        self.options.as_ref().map_err(Error::clone)
    }

    pub(crate) fn take(&self, habitat: &Habitat) -> Result<Worker, Fault> {
        // Dead workers are dropped last, since they keep the supervisor that forks their successor.
        let mut dead = Vec::new();
        while let Some(worker) = self.take_idle(habitat) {
            if worker.is_waiting() {
                return Ok(worker);
            }
            dead.push(worker);
        }
        let mut supervisors = self.supervisors.lock();
        let running = supervisors.get(&habitat.collection_roots).and_then(Weak::upgrade);
        if let Some(Ok(worker)) = running.map(Worker::start) {
            return Ok(worker);
        }
        let python =
            self.options()?.find_interpreter().ok_or_else(|| Fault::Unavailable("there is no Python".into()))?;
        let supervisor = Supervisor::start(&python, &habitat.collection_roots)
            .map_err(|cause| Fault::Unavailable(format!("{} cannot be started: {cause}", python.display())))?;
        tracing::debug!(interpreter = %python.display(), "Started Python");
        let supervisor = Arc::new(supervisor);
        supervisors.insert(habitat.collection_roots.clone(), Arc::downgrade(&supervisor));
        Ok(Worker::start(supervisor)?)
    }

    fn take_idle(&self, habitat: &Habitat) -> Option<Worker> {
        let workers = &mut self.bench.lock().workers;
        let latest = workers.iter().rposition(|idle| idle.habitat == *habitat)?;
        workers.remove(latest).map(|idle| idle.worker)
    }

    pub(crate) fn put_back(&self, habitat: &Habitat, worker: Worker) {
        let mut bench = self.bench.lock();
        bench.workers.push_back(Idle { habitat: habitat.clone(), worker, since: Instant::now() });
        if bench.workers.len() > MAX_IDLE_WORKERS {
            bench.workers.pop_front();
        }
        if let (false, Ok(options)) = (bench.is_watched, self.options()) {
            let (watched, idle_time) = (Arc::downgrade(&self.bench), options.idle_time);
            let watch = move || {
                while let Some(pause) = watched.upgrade().and_then(|bench| bench.lock().retire(idle_time)) {
                    std::thread::sleep(pause);
                }
            };
            bench.is_watched = std::thread::Builder::new().name("python-idle".into()).spawn(watch).is_ok();
        }
    }
}

impl Bench {
    /// Ends the workers that have waited for `idle_time`, and says when the next one will have.
    fn retire(&mut self, idle_time: Duration) -> Option<Duration> {
        self.workers.retain(|idle| idle.since.elapsed() < idle_time);
        self.is_watched = !self.workers.is_empty();
        self.workers.front().map(|idle| idle_time.saturating_sub(idle.since.elapsed()))
    }
}
