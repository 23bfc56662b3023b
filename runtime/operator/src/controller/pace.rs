//! How long an object waits after failures, and after runs that only set off the next.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_secs(1);
/// controller-runtime's limit.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);
/// Short enough that real drift is still repaired in a slowed object.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// Other controllers answer a write well within this.
const ECHO_WINDOW: Duration = Duration::from_secs(2);
/// A role may build its objects in stages, each set off by the last. Few have as many stages as this.
const FREE_ECHOES: u32 = 10;

fn doubled(times: u32, limit: Duration) -> Duration {
    FIRST_DELAY.saturating_mul(2_u32.saturating_pow(times)).min(limit)
}

#[derive(Debug, Default)]
pub(super) struct Pace {
    failures: u32,
    /// How many runs in a row were set off by the one before, and changed something again.
    echoes: u32,
    /// When the last run ended, if it changed something.
    changed_at: Option<Instant>,
}

impl Pace {
    /// Counts a failure, and returns the wait before the retry.
    pub(super) fn back_off(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        doubled(self.failures - 1, LONGEST_BACKOFF)
    }

    pub(super) fn forgive(&mut self) {
        self.failures = 0;
    }

    /// Whether something that happens now may be the last run's doing.
    pub(super) fn hears_echo(&self) -> bool {
        self.changed_at.is_some_and(|at| at.elapsed() < ECHO_WINDOW)
    }

    pub(super) fn count_run(&mut self, was_echo: bool, has_changed: bool) {
        self.echoes = if was_echo && has_changed { self.echoes.saturating_add(1) } else { 0 };
        self.changed_at = has_changed.then(Instant::now);
    }

    /// How long after the last run the next echo must wait, if the object is being slowed.
    pub(super) fn hold(&self) -> Option<Duration> {
        self.echoes.checked_sub(FREE_ECHOES).map(|excess| doubled(excess, LONGEST_HOLD))
    }

    /// The first moment at which an echo may start a run.
    pub(super) fn next_echo(&self) -> Instant {
        self.changed_at.zip(self.hold()).map_or_else(Instant::now, |(at, hold)| at + hold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_from_a_second_up_to_a_limit() {
        let mut pace = Pace::default();
        let delays: Vec<u64> = (0..40).map(|_| pace.back_off().as_secs()).collect();
        assert_eq!((&delays[..3], delays[39]), (&[1, 2, 4][..], 1000));
        pace.forgive();
        assert_eq!(pace.back_off(), FIRST_DELAY);
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unbroken_chain_of_echoes_is_slowed() {
        let mut pace = Pace::default();
        (0..=FREE_ECHOES).for_each(|_| pace.count_run(true, true));
        assert_eq!((pace.hears_echo(), pace.next_echo()), (true, Instant::now() + 2 * FIRST_DELAY));
        tokio::time::advance(ECHO_WINDOW).await;
        assert!(!pace.hears_echo());
        pace.count_run(true, false);
        assert_eq!(pace.hold(), None);
    }
}
