//! What one owner's runs have written, so that their own updates start no run and their no-ops make no request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use futures::channel::{mpsc, oneshot};
use parking_lot::Mutex;

use super::state::Notice;
use super::{Interest, Trigger};
use crate::object::ObjectKey;

/// The event of a write follows within moments. One that comes later than these limits costs a needless run.
const OWN_VERSION_LIFETIME: Duration = Duration::from_secs(300);
const MOST_OWN_VERSIONS: usize = 4096;

#[derive(Default)]
struct State {
    own_versions: VecDeque<(ObjectKey, u64, Instant)>,
    writes_in_flight: usize,
    /// Changes that may yet turn out to be those writes.
    held: Vec<Notice>,
    waiting: Vec<oneshot::Sender<()>>,
    /// Each workload that a run has rolled, with the generation that this gave it.
    rolled: Vec<(ObjectKey, i64)>,
    /// Digests of a request together with the object that it left.
    outcomes: HashSet<u64>,
    interests: HashMap<String, Interest>,
}

impl State {
    fn wrote(&self, key: ObjectKey, revision: u64) -> bool {
        self.own_versions.iter().rev().any(|own| (own.0, own.1) == (key, revision))
    }
}

/// The memory of one owner.
pub(crate) struct Ledger {
    triggers: mpsc::UnboundedSender<Trigger>,
    state: Mutex<State>,
}

/// Holds back the owner's triggers until it is dropped.
pub(crate) struct WriteInFlight<'a>(&'a Ledger);

impl WriteInFlight<'_> {
    /// Notes the version that the write has made.
    pub(crate) fn made(&self, key: ObjectKey, revision: u64) {
        let own = &mut self.0.state.lock().own_versions;
        while own.len() >= MOST_OWN_VERSIONS || own.front().is_some_and(|old| old.2.elapsed() > OWN_VERSION_LIFETIME) {
            own.pop_front();
        }
        own.push_back((key, revision, Instant::now()));
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.writes_in_flight -= 1;
        if state.writes_in_flight == 0 {
            state.waiting.clear();
            for notice in std::mem::take(&mut state.held) {
                self.0.pass_on(&state, notice);
            }
        }
    }
}

impl Ledger {
    pub(super) fn new(triggers: mpsc::UnboundedSender<Trigger>) -> Self {
        Self { triggers, state: Mutex::default() }
    }

    pub(crate) fn begin_write(&self) -> WriteInFlight<'_> {
        self.state.lock().writes_in_flight += 1;
        WriteInFlight(self)
    }

    pub(super) fn wrote(&self, key: ObjectKey, revision: u64) -> bool {
        self.state.lock().wrote(key, revision)
    }

    pub(super) async fn all_answered(&self) {
        let (sender, answered) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.writes_in_flight == 0 {
                return;
            }
            state.waiting.push(sender);
        }
        // Dropping the sender is the signal.
        answered.await.ok();
    }

    /// Makes a trigger of a change, unless the owner's own run made it.
    pub(super) fn consider(&self, notice: Notice) {
        let mut state = self.state.lock();
        if state.writes_in_flight > 0 { state.held.push(notice) } else { self.pass_on(&state, notice) }
    }

    fn pass_on(&self, state: &State, notice: Notice) {
        if notice.revision.is_some_and(|revision| state.wrote(notice.key, revision)) {
            return;
        }
        let by_rollout = notice.generation.is_some_and(|generation| state.rolled.contains(&(notice.key, generation)));
        // Nobody listens once the operator is stopping.
        self.triggers.unbounded_send(notice.into_trigger(by_rollout)).ok();
    }

    /// Notes that the events of a workload at `generation` are the echo of a rollout.
    pub(crate) fn note_rollout(&self, key: ObjectKey, generation: i64) {
        let rolled = &mut self.state.lock().rolled;
        rolled.retain(|(other, _)| *other != key);
        rolled.push((key, generation));
    }

    pub(crate) fn knows_outcome(&self, outcome: u64) -> bool {
        self.state.lock().outcomes.contains(&outcome)
    }

    /// Takes over what a run has used. One that stopped early cannot say what is no longer needed.
    pub(crate) fn end_run(&self, outcomes: HashSet<u64>, interests: HashMap<String, Interest>, complete: bool) {
        let mut state = self.state.lock();
        // The limit ends the growth under a role that writes something new and then fails, time after time.
        if complete || state.outcomes.len() > MOST_OWN_VERSIONS {
            state.outcomes = outcomes;
            state.interests = interests;
        } else {
            state.outcomes.extend(outcomes);
            state.interests.extend(interests);
        }
    }
}
