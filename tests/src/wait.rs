//! Polling for an outcome.

use std::time::{Duration, Instant};
use std::{env, thread};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Only a failing test waits this long, so it is sized for a debug build on an overloaded machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// What a probe may return: `true` or `Some` ends the wait.
pub trait Probe {
    /// What the wait returns.
    type Output;

    /// The outcome, if there is one yet.
    fn outcome(self) -> Option<Self::Output>;
}

impl Probe for bool {
    type Output = ();

    fn outcome(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Probe for Option<T> {
    type Output = T;

    fn outcome(self) -> Self {
        self
    }
}

/// How long [`eventually`] waits. `TEST_PATIENCE` overrides it, in seconds.
pub fn patience() -> Duration {
    env::var("TEST_PATIENCE")
        .map_or(PATIENCE, |seconds| Duration::from_secs(seconds.parse().expect("TEST_PATIENCE is in whole seconds")))
}

/// Polls until `probe` gives `true` or `Some`, or panics naming `what`.
#[track_caller]
pub fn eventually<P: Probe>(what: &str, probe: impl FnMut() -> P) -> P::Output {
    eventually_within(patience(), what, probe)
}

/// Like [`eventually`], with a time limit of its own.
#[track_caller]
pub fn eventually_within<P: Probe>(limit: Duration, what: &str, probe: impl FnMut() -> P) -> P::Output {
    let Some(outcome) = poll(limit, probe) else { panic!("after {limit:?}, still waiting for {what}") };
    outcome
}

pub(crate) fn poll<P: Probe>(limit: Duration, mut probe: impl FnMut() -> P) -> Option<P::Output> {
    let start = Instant::now();
    loop {
        let outcome = probe().outcome();
        if outcome.is_some() || start.elapsed() > limit {
            return outcome;
        }
        // Quick outcomes are seen quickly, and long waits stay cheap.
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}
