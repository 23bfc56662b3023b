//! Whether there is room for one more run of a kind.

use crate::Concurrency;

/// How many runs may have started a process, as a multiple of the default limit. Each may keep one going.
const PROCESS_FACTOR: usize = 8;
/// How many may be in progress. One that only waits holds a thread, its variables and a watch.
const WAITING_FACTOR: usize = 32;
/// How much the runs between those two numbers may add to the process's memory, since a large role holds megabytes.
const WAITING_BYTES: u64 = 48 << 20;

/// The runs in progress.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) runs: usize,
    pub(super) at_work: usize,
    pub(super) with_process: usize,
}

pub(super) struct Limits {
    pub(super) concurrency: Concurrency,
    resident_bytes: fn() -> Option<u64>,
    /// The resident memory when there came to be so many runs that it counts.
    bytes_before: Option<u64>,
}

impl Limits {
    pub(super) fn new(concurrency: Concurrency, resident_bytes: fn() -> Option<u64>) -> Self {
        Self { concurrency, resident_bytes, bytes_before: None }
    }

    pub(super) fn has_room(&mut self, load: Load) -> bool {
        let Concurrency::Default(limit) = self.concurrency else { return load.runs < self.concurrency.at_work() };
        if load.runs < limit.saturating_mul(PROCESS_FACTOR) {
            self.bytes_before = None;
            return load.at_work < limit;
        }
        load.at_work < limit
            && load.runs < limit.saturating_mul(WAITING_FACTOR)
            && self.has_room_for_process(load)
            && (self.resident_bytes)().is_some_and(|now| now < *self.bytes_before.get_or_insert(now) + WAITING_BYTES)
    }

    /// Runs that have waited for one thing all go on at once, so this is asked again when a run starts its first.
    pub(super) fn has_room_for_process(&self, load: Load) -> bool {
        load.with_process < self.concurrency.at_work().saturating_mul(PROCESS_FACTOR)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn waiting_runs_past_the_ceiling_for_processes_may_add_only_so_much_memory() {
        static BYTES: AtomicU64 = AtomicU64::new(1 << 30);
        let mut limits = Limits::new(Concurrency::Default(1), || Some(BYTES.load(Ordering::Relaxed)));
        let mut has_room = |runs| limits.has_room(Load { runs, ..Load::default() });
        assert!(has_room(PROCESS_FACTOR));
        BYTES.fetch_add(WAITING_BYTES, Ordering::Relaxed);
        assert!(!has_room(PROCESS_FACTOR + 1) && has_room(PROCESS_FACTOR - 1));
    }
}
