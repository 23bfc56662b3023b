//! How the world outside a run stops it, wakes it, or asks it to give way.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rolecall_template::{Error, ErrorKind, Result};

/// Why a run ended early without failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// It was only waiting, and newer work came.
    GaveWay,
    /// It was told to stop.
    Cancelled,
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// Its time passed.
    Elapsed,
    /// [`Control::wake`] was called.
    Woken,
}

#[derive(Debug, Default)]
struct State {
    cancelled: bool,
    asked_to_give_way: bool,
    committed: bool,
    woken: bool,
    skips_waits: bool,
    /// When the task under way must have ended.
    deadline: Option<Instant>,
    is_overdue: bool,
    interruption: Option<Interruption>,
}

impl State {
    fn interrupt(&mut self, blocked: bool) -> Result<()> {
        if self.cancelled {
            self.interruption = Some(Interruption::Cancelled);
        } else if blocked && self.asked_to_give_way && !self.committed {
            self.interruption = Some(Interruption::GaveWay);
        }
        self.is_overdue = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        match self.interruption {
            None if self.is_overdue => Err(Error::new(ErrorKind::Interrupted, "the task's time is up")),
            None => Ok(()),
            Some(Interruption::GaveWay) => Err(Error::new(ErrorKind::Interrupted, "the run gave way to newer work")),
            Some(Interruption::Cancelled) => Err(Error::new(ErrorKind::Interrupted, "the run was cancelled")),
        }
    }
}

/// Shared between one run and whoever started it.
#[derive(Debug, Default)]
pub struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

impl Control {
    fn change(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// Has every wait end at once, for a run around which nothing will change.
    pub fn skip_waits(&self) {
        self.change(|state| state.skips_waits = true);
    }

    /// Stops the run at its next task, wait or check.
    pub fn cancel(&self) {
        self.change(|state| state.cancelled = true);
    }

    /// Ends the run when it next blocks, unless it has committed by then.
    pub fn ask_to_give_way(&self) {
        self.change(|state| state.asked_to_give_way = true);
    }

    /// Notes that the run is about to do what a new run might not make good: delete, scale, exec or run a command.
    /// From now on it never gives way.
    pub fn commit(&self) {
        self.state.lock().committed = true;
    }

    /// Ends the current or the next [`Self::wait`] early.
    pub fn wake(&self) {
        self.change(|state| state.woken = true);
    }

    /// Fails if the run must stop. Long work calls this now and then.
    pub fn check(&self) -> Result<()> {
        self.state.lock().interrupt(false)
    }

    /// Why the run was interrupted, once a check or a wait has said so.
    pub fn interruption(&self) -> Option<Interruption> {
        self.state.lock().interruption
    }

    /// Blocks for `duration`. It fails when the run is cancelled or gives way.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.block(duration, false).map(drop)
    }

    /// Like [`Self::sleep`], but [`Self::wake`] ends it.
    pub fn wait(&self, duration: Duration) -> Result<Waited> {
        self.block(duration, true)
    }

    /// Does `work`, whose checks and waits fail once `limit` has passed. It gives `None` if one did.
    pub(crate) fn limited<T>(&self, limit: Option<Duration>, work: impl FnOnce() -> T) -> Option<T> {
        let Some(limit) = limit else { return Some(work()) };
        self.state.lock().deadline = Some(Instant::now() + limit);
        let result = work();
        let mut state = self.state.lock();
        state.deadline = None;
        (!std::mem::take(&mut state.is_overdue)).then_some(result)
    }

    fn block(&self, duration: Duration, wakeable: bool) -> Result<Waited> {
        let started = Instant::now();
        let mut state = self.state.lock();
        loop {
            state.interrupt(true)?;
            if wakeable && std::mem::take(&mut state.woken) {
                return Ok(Waited::Woken);
            }
            let left = duration.saturating_sub(started.elapsed());
            if left.is_zero() || state.skips_waits {
                return Ok(Waited::Elapsed);
            }
            let until_deadline = state.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            self.changed.wait_for(&mut state, left.min(until_deadline.unwrap_or(left)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOREVER: Duration = Duration::MAX;

    #[test]
    fn a_run_gives_way_only_when_it_blocks() {
        let control = Control::default();
        control.ask_to_give_way();
        assert!(control.check().is_ok());
        assert!(control.sleep(FOREVER).is_err());
        assert_eq!(control.interruption(), Some(Interruption::GaveWay));
    }

    #[test]
    fn a_committed_run_does_not_give_way_but_can_be_cancelled() {
        let control = Control::default();
        control.commit();
        control.ask_to_give_way();
        assert!(control.sleep(Duration::from_millis(1)).is_ok());
        control.cancel();
        assert!(control.sleep(FOREVER).is_err());
    }

    #[test]
    fn a_wake_that_comes_before_the_wait_is_not_lost() {
        let control = Control::default();
        control.wake();
        assert_eq!(control.wait(FOREVER).unwrap(), Waited::Woken);
    }
}
