//! The objects of one kind that wait for a run: by priority, each at most once, and never while it runs.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

/// Every so many turns, the key that has waited longest goes first, so that a stream of edits starves nothing.
const FAIR_TURN: u64 = 16;

/// Which keys go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// Someone is waiting for it.
    Urgent,
    /// Something is known to need work.
    Normal,
    /// It is probably fine.
    Resync,
}

#[derive(Default)]
struct Slot {
    /// Its place in line, or the place that it takes when its run ends.
    wanted: Option<((Priority, u64), Instant)>,
    timer: Option<((Instant, u64), Priority)>,
    running: bool,
}

pub(crate) struct Queue<K> {
    slots: HashMap<K, Slot>,
    line: BTreeMap<(Priority, u64), K>,
    timers: BTreeMap<(Instant, u64), K>,
    tickets: u64,
    turns: u64,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self { slots: HashMap::new(), line: BTreeMap::new(), timers: BTreeMap::new(), tickets: 0, turns: 0 }
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    /// Puts `key` in line, or moves it up. This replaces its timer.
    pub(crate) fn push(&mut self, key: &K, priority: Priority) {
        let slot = self.slots.entry(key.clone()).or_default();
        if let Some((timer, _)) = slot.timer.take() {
            self.timers.remove(&timer);
        }
        let since = match slot.wanted {
            Some(((earlier, _), _)) if earlier <= priority => return,
            Some((place, since)) => {
                self.line.remove(&place);
                since
            }
            None => Instant::now(),
        };
        self.tickets += 1;
        slot.wanted = Some(((priority, self.tickets), since));
        if !slot.running {
            self.line.insert((priority, self.tickets), key.clone());
        }
    }

    /// Puts `key` in line at `due`, unless it gets there sooner.
    pub(crate) fn push_at(&mut self, key: &K, priority: Priority, due: Instant) {
        if due <= Instant::now() {
            return self.push(key, priority);
        }
        let slot = self.slots.entry(key.clone()).or_default();
        if slot.wanted.is_some() || slot.timer.is_some_and(|((earlier, _), _)| earlier <= due) {
            return;
        }
        self.tickets += 1;
        if let Some((timer, _)) = slot.timer.replace(((due, self.tickets), priority)) {
            self.timers.remove(&timer);
        }
        self.timers.insert((due, self.tickets), key.clone());
    }

    /// The next key of at least the priority `lowest`, with its priority and how long it stood in line. It counts as
    /// running until [`Self::finish`].
    pub(crate) fn pop(&mut self, lowest: Priority) -> Option<(K, Priority, Duration)> {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let key = timer.remove();
            if let Some((_, priority)) = self.slots.get(&key).and_then(|slot| slot.timer) {
                self.push(&key, priority);
            }
        }
        let eligible =
            |lane| self.line.range((lane, 0)..).next().map(|(place, _)| *place).filter(|place| place.0 <= lowest);
        let mut place = eligible(Priority::Urgent)?;
        self.turns += 1;
        if self.turns.is_multiple_of(FAIR_TURN) {
            let heads = [Priority::Normal, Priority::Resync].map(eligible);
            place = heads.into_iter().flatten().chain([place]).min_by_key(|head| head.1)?;
        }
        let key = self.line.remove(&place)?;
        let slot = self.slots.get_mut(&key)?;
        slot.running = true;
        let (_, since) = slot.wanted.take()?;
        Some((key, place.0, now - since))
    }

    /// Notes that the run of `key` has ended.
    pub(crate) fn finish(&mut self, key: &K) {
        let Some(slot) = self.slots.get_mut(key) else { return };
        slot.running = false;
        if let Some((place, _)) = slot.wanted {
            self.line.insert(place, key.clone());
        } else if slot.timer.is_none() {
            self.slots.remove(key);
        }
    }

    /// Takes `key` out of line and drops its timer. A run in progress still keeps a new one from starting.
    pub(crate) fn cancel(&mut self, key: &K) {
        let Some(slot) = self.slots.remove(key) else { return };
        if let Some((place, _)) = slot.wanted {
            self.line.remove(&place);
        }
        if let Some((timer, _)) = slot.timer {
            self.timers.remove(&timer);
        }
        if slot.running {
            self.slots.insert(key.clone(), Slot { running: true, ..Slot::default() });
        }
    }

    /// When the first timer is due.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// How many keys stand in line.
    pub(crate) fn depth(&self) -> usize {
        self.line.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn drain(queue: &mut Queue<u32>) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(Priority::Resync)).map(|(key, ..)| key).collect()
    }

    #[test]
    fn urgent_keys_go_first_and_a_key_stands_in_line_once() {
        let mut queue = Queue::default();
        for (key, priority) in
            [(1, Priority::Resync), (2, Priority::Resync), (3, Priority::Normal), (2, Priority::Urgent)]
        {
            queue.push(&key, priority);
        }
        queue.push(&2, Priority::Resync);
        assert_eq!(drain(&mut queue), [2, 3, 1]);
    }

    #[test]
    fn a_key_waits_for_its_own_run_even_after_it_was_cancelled() {
        let mut queue = Queue::default();
        queue.push(&1, Priority::Urgent);
        assert_eq!(drain(&mut queue), [1]);
        queue.cancel(&1);
        queue.push(&1, Priority::Urgent);
        assert!(queue.pop(Priority::Resync).is_none());
        queue.finish(&1);
        assert_eq!(drain(&mut queue), [1]);
        queue.finish(&1);
        assert!(queue.slots.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins_and_fires_once() {
        let mut queue = Queue::default();
        for seconds in [5, 2, 9] {
            queue.push_at(&1, Priority::Resync, Instant::now() + seconds * SECOND);
        }
        tokio::time::advance(SECOND).await;
        assert!(queue.pop(Priority::Resync).is_none());
        tokio::time::advance(SECOND).await;
        assert_eq!((drain(&mut queue), queue.next_due()), (vec![1], None));
    }

    #[test]
    fn a_stream_of_urgent_keys_does_not_starve_a_resync() {
        let mut queue = Queue::default();
        queue.push(&0, Priority::Resync);
        (1..100).for_each(|key| queue.push(&key, Priority::Urgent));
        assert_eq!(drain(&mut queue).iter().position(|key| *key == 0), Some(FAIR_TURN as usize - 1));
    }
}
