//! The objects of one kind that wait for a run: by priority, and each at most once.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

/// Every so many turns, the key that has waited longest goes first, so that a stream of edits starves nothing.
const FAIR_TURN: u64 = 16;
/// In a backlog, every so many turns go to the newest, so that one edit does not wait for the end of a bulk import.
const NEWEST_TURN: u64 = 4;

/// Which keys go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Someone is waiting for it.
    Urgent,
    /// Something is known to need work.
    Normal,
    /// It is probably fine.
    Resync,
}

#[derive(Default)]
struct Slot {
    /// Its place in line, and since when it has stood there.
    wanted: Option<((Priority, u64), Instant)>,
    timer: Option<((Instant, u64), Priority)>,
}

pub(super) struct Queue<K> {
    slots: HashMap<K, Slot>,
    line: BTreeMap<(Priority, u64), K>,
    timers: BTreeMap<(Instant, u64), K>,
    backlog: Option<usize>,
    tickets: u64,
    turns: u64,
}

impl<K: Clone + Eq + Hash> Queue<K> {
    /// With more than `backlog` urgent keys in line, the newest of them also get turns.
    pub(super) fn new(backlog: Option<usize>) -> Self {
        Self {
            slots: HashMap::default(),
            line: BTreeMap::new(),
            timers: BTreeMap::new(),
            backlog,
            tickets: 0,
            turns: 0,
        }
    }

    /// Puts `key` in line, or moves it up. This replaces its timer.
    pub(super) fn push(&mut self, key: &K, priority: Priority) {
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
        self.line.insert((priority, self.tickets), key.clone());
    }

    /// Puts `key` in line at `due`, unless it gets there sooner.
    pub(super) fn push_at(&mut self, key: &K, priority: Priority, due: Instant) {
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

    /// Puts the keys in line whose time has come.
    pub(super) fn fire_timers(&mut self) {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let key = timer.remove();
            if let Some((_, priority)) = self.slots.get(&key).and_then(|slot| slot.timer) {
                self.push(&key, priority);
            }
        }
    }

    /// The next key of at least the priority `lowest`, with its priority and how long it stood in line.
    pub(super) fn pop(&mut self, lowest: Priority) -> Option<(K, Priority, Duration)> {
        let eligible =
            |lane| self.line.range((lane, 0)..).next().map(|(place, _)| *place).filter(|place| place.0 <= lowest);
        let mut place = eligible(Priority::Urgent)?;
        self.turns += 1;
        if self.turns.is_multiple_of(FAIR_TURN) {
            let heads = [Priority::Normal, Priority::Resync].map(eligible);
            place = heads.into_iter().flatten().chain([place]).min_by_key(|head| head.1)?;
        } else if let Some(backlog) = self.backlog.filter(|_| self.turns.is_multiple_of(NEWEST_TURN)) {
            let mut urgent = self.line.range(..(Priority::Normal, 0));
            if urgent.clone().nth(backlog).is_some() {
                place = *urgent.next_back()?.0;
            }
        }
        let key = self.line.remove(&place)?;
        let (_, since) = self.slots.remove(&key)?.wanted?;
        Some((key, place.0, since.elapsed()))
    }

    /// Takes `key` out of line and drops its timer.
    pub(super) fn cancel(&mut self, key: &K) {
        let Some(slot) = self.slots.remove(key) else { return };
        if let Some((place, _)) = slot.wanted {
            self.line.remove(&place);
        }
        if let Some((timer, _)) = slot.timer {
            self.timers.remove(&timer);
        }
    }

    /// When the first timer is due.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// How many keys stand in line.
    pub(super) fn depth(&self) -> usize {
        self.line.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn drain(queue: &mut Queue<u32>) -> Vec<u32> {
        queue.fire_timers();
        std::iter::from_fn(|| queue.pop(Priority::Resync)).map(|(key, ..)| key).collect()
    }

    #[test]
    fn urgent_keys_go_first_and_a_key_stands_in_line_once() {
        let mut queue = Queue::new(None);
        for (key, priority) in
            [(1, Priority::Resync), (2, Priority::Resync), (3, Priority::Normal), (2, Priority::Urgent)]
        {
            queue.push(&key, priority);
        }
        queue.push(&2, Priority::Resync);
        assert_eq!(drain(&mut queue), [2, 3, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins_and_fires_once() {
        let mut queue = Queue::new(None);
        for seconds in [5, 2, 9] {
            queue.push_at(&1, Priority::Resync, Instant::now() + seconds * SECOND);
        }
        tokio::time::advance(SECOND).await;
        assert!(drain(&mut queue).is_empty());
        tokio::time::advance(SECOND).await;
        assert_eq!((drain(&mut queue), queue.next_due()), (vec![1], None));
    }

    #[test]
    fn in_a_backlog_the_newest_urgent_key_gets_a_turn() {
        let mut queue = Queue::new(Some(2));
        (1..=9).for_each(|key| queue.push(&key, Priority::Urgent));
        queue.push(&10, Priority::Normal);
        assert_eq!(drain(&mut queue), [1, 2, 3, 9, 4, 5, 6, 7, 8, 10]);
    }

    #[test]
    fn a_stream_of_urgent_keys_does_not_starve_a_resync() {
        let mut queue = Queue::new(None);
        queue.push(&0, Priority::Resync);
        (1..100).for_each(|key| queue.push(&key, Priority::Urgent));
        assert_eq!(drain(&mut queue).iter().position(|key| *key == 0), Some(FAIR_TURN as usize - 1));
    }
}
