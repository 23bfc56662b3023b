//! The objects of one kind, what each is waiting for, and which runs next. Nothing here makes a request.
//!
//! Triggers come only from comparing one watch event with the one before, since those arrive in order. The stored
//! copy also takes the answers to our own writes, so that a run always sees the last run's status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rolecall_engine::Control;
use rolecall_kubernetes::{ApiResource, ObjectRef, RawObject};
use rolecall_template::Value;
use tokio::time::Instant;

use super::pace::Pace;
use super::subject::Reported;
use super::trigger::{Sighting, Trigger, digest};
use crate::conditions;
use crate::object::Metadata;
use crate::queue::{Priority, Queue};

pub(super) type Key = Arc<ObjectRef>;

/// More triggers than this for one run say nothing new.
const MOST_CAUSES: usize = 16;
/// Quick resyncs on every worker would keep the API server so busy that a new object has to wait at each request. So
/// they get one worker in this many, or this many workers if that is more.
const RESYNC_SHARE: usize = 4;
/// A resync that has run for this long is waiting for something, and no longer counts against that share.
const QUICK_RUN: Duration = Duration::from_secs(1);

/// An object as last seen, in one version of its kind.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) packed: RawObject,
    pub(super) kind: Arc<ApiResource>,
    pub(super) revision: u64,
}

#[derive(Debug)]
struct Cause {
    trigger: Trigger,
    /// The version of the object that showed it, or zero.
    revision: u64,
    /// Whether it came during a run or just after one.
    is_echo: bool,
}

/// How an object stands, for the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Pending,
    Running,
    Succeeded,
    Failed,
    Paused,
}

impl Standing {
    pub(super) const ALL: [(Self, &str); 5] = [
        (Self::Pending, "pending"),
        (Self::Running, "running"),
        (Self::Succeeded, "succeeded"),
        (Self::Failed, "failed"),
        (Self::Paused, "paused"),
    ];
}

struct Tracked {
    uid: u64,
    copy: Snapshot,
    seen: Sighting,
    /// Set while a new list has yet to show it.
    is_doubted: bool,
    /// The version that the last run began with. Events up to it hold nothing new.
    covered: u64,
    causes: Vec<Cause>,
    /// What its timer stands for.
    awaited: Trigger,
    is_running: bool,
    reported: Reported,
    pace: Pace,
    standing: Standing,
}

/// A run in progress. It outlives its object.
struct Active {
    uid: u64,
    started: Instant,
    priority: Priority,
    control: Arc<Control>,
    may_give_way: bool,
}

/// One run to do.
pub(super) struct Job {
    pub(super) key: Key,
    pub(super) copy: Snapshot,
    pub(super) watch: usize,
    pub(super) trigger: Trigger,
    pub(super) by_rollout: bool,
    pub(super) is_echo: bool,
    pub(super) reported: Reported,
    pub(super) control: Arc<Control>,
    pub(super) waited: Duration,
}

/// What comes after a run, short of a new trigger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Nothing,
    Retry,
    After(Duration, Trigger),
}

/// The end of a [`Job`].
pub(super) struct Ending {
    pub(super) next: Next,
    pub(super) standing: Option<Standing>,
    pub(super) copy: Option<Snapshot>,
    pub(super) reported: Reported,
    /// Whether the run changed something, other than by undoing what set it off.
    pub(super) has_changed: bool,
}

/// Whether a version of an object came from one of its own runs.
pub(super) type IsOwn<'a> = &'a dyn Fn(&ObjectRef, u64) -> bool;

/// How an object came to be seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    FirstList,
    /// A list can hide someone else's change behind one of ours.
    LaterList,
    Event,
}

#[derive(Default)]
pub(super) struct Roster {
    objects: HashMap<Key, Tracked>,
    active: HashMap<Key, Active>,
    queue: Queue<Key>,
    /// Settled objects from a first list that is not yet whole. Their runs would slow it, and so hide those with work.
    found: Vec<Key>,
    /// Set while resyncs have used up their share.
    resyncs_resume_at: Option<Instant>,
    pub(super) triggers: u64,
}

impl Roster {
    /// Takes in an object from the watch. Returns the control of a run that should give way if the change was not its own.
    pub(super) fn observe(
        &mut self,
        id: ObjectRef,
        object: &Value,
        copy: Snapshot,
        seen: Sighting,
        source: Source,
        is_own: IsOwn<'_>,
    ) -> Option<Arc<Control>> {
        let uid = digest(object.uid());
        let Some((key, _)) = self.objects.get_key_value(&id).filter(|(_, tracked)| tracked.uid == uid) else {
            let is_settled = !has_work(object);
            let trigger = if source == Source::FirstList { Trigger::Found { is_settled } } else { Trigger::Created };
            self.insert(id.into(), uid, copy, seen, trigger);
            return None;
        };
        let key = key.clone();
        let tracked = self.objects.get_mut(&key)?;
        // Versions go back only when etcd is restored, and then all that we know is void.
        if seen.revision < tracked.seen.revision {
            (tracked.covered, tracked.copy.revision) = (0, 0);
        }
        if copy.revision > tracked.copy.revision || copy.revision == 0 {
            tracked.copy = copy;
        }
        tracked.is_doubted = false;
        let trigger = seen.trigger_since(&std::mem::replace(&mut tracked.seen, seen))?;
        if (1..=tracked.covered).contains(&seen.revision) {
            return None;
        }
        let run = self.active.get(&key).filter(|run| run.may_give_way && run.uid == uid && trigger.supersedes());
        let outdated = run.map(|run| run.control.clone());
        let revision = if source == Source::Event { seen.revision } else { 0 };
        let mut cause = Cause { trigger, revision, is_echo: false };
        if tracked.is_running || cause.survives_attribution(&key, is_own) {
            self.add(&key, cause);
        }
        outdated
    }

    fn insert(&mut self, key: Key, uid: u64, copy: Snapshot, seen: Sighting, trigger: Trigger) {
        self.remove(&key);
        let can_wait = trigger == Trigger::Found { is_settled: true };
        let tracked = Tracked {
            uid,
            copy,
            seen,
            is_doubted: false,
            covered: 0,
            causes: vec![Cause { trigger, revision: 0, is_echo: false }],
            awaited: Trigger::Period,
            is_running: false,
            reported: Reported::default(),
            pace: Pace::default(),
            standing: Standing::Pending,
        };
        self.objects.insert(key.clone(), tracked);
        self.triggers += 1;
        if can_wait { self.found.push(key) } else { self.schedule(&key) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Whether `id` is known as another object than the one with `uid`.
    pub(super) fn has_namesake(&self, id: &ObjectRef, uid: &str) -> bool {
        self.objects.get(id).is_some_and(|tracked| tracked.uid != digest(uid))
    }

    /// Drops an object that is gone or no longer selected.
    pub(super) fn remove(&mut self, id: &ObjectRef) {
        let Some((key, _)) = self.objects.remove_entry(id) else { return };
        self.queue.cancel(&key);
        if let Some(run) = self.active.get(id).filter(|run| run.may_give_way) {
            run.control.ask_to_give_way();
        }
    }

    /// Notes that a new list of a namespace, or of all, begins.
    pub(super) fn begin_list(&mut self, namespace: Option<&str>) {
        for (key, tracked) in &mut self.objects {
            tracked.is_doubted |= is_within(key, namespace);
        }
    }

    /// Notes that the list is whole. Returns the objects that it lacked, which are dropped.
    pub(super) fn end_list(&mut self, namespace: Option<&str>) -> Vec<Key> {
        let missing = self.objects.iter().filter(|(key, tracked)| tracked.is_doubted && is_within(key, namespace));
        let missing: Vec<Key> = missing.map(|(key, _)| key.clone()).collect();
        missing.iter().for_each(|key| self.remove(key));
        let (found, later) = std::mem::take(&mut self.found).into_iter().partition(|key| is_within(key, namespace));
        self.found = later;
        found.iter().for_each(|key: &Key| self.schedule(key));
        missing
    }

    /// Asks for a run of `id`, if it is served.
    pub(super) fn trigger(&mut self, id: &ObjectRef, trigger: Trigger) {
        if let Some((key, tracked)) = self.objects.get_key_value(id) {
            let is_echo =
                matches!(trigger, Trigger::Dependent { .. }) && (tracked.is_running || tracked.pace.hears_echo());
            self.add(&key.clone(), Cause { trigger, revision: 0, is_echo });
        }
    }

    pub(super) fn trigger_all(&mut self, trigger: &Trigger) {
        for key in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.trigger(&key, trigger.clone());
        }
    }

    fn add(&mut self, key: &Key, mut cause: Cause) {
        let Some(tracked) = self.objects.get_mut(key) else { return };
        self.triggers += 1;
        if tracked.causes.len() >= MOST_CAUSES {
            // The one that is kept stands for the other too, so nothing may explain it away.
            if let Some(last) = tracked.causes.pop().filter(|last| last.trigger.priority() < cause.trigger.priority()) {
                cause = last;
            }
            cause.revision = 0;
        }
        tracked.causes.push(cause);
        self.schedule(key);
    }

    /// Queues `key` for its causes. During a run they wait, as they may turn out to be that run's own doing.
    fn schedule(&mut self, key: &Key) {
        let Some(tracked) = self.objects.get(key).filter(|tracked| !tracked.is_running) else { return };
        for cause in &tracked.causes {
            let due = if cause.is_echo { tracked.pace.next_echo() } else { Instant::now() };
            self.queue.push_at(key, cause.trigger.priority(), due);
        }
    }

    /// The next run, unless `limit` runs are in progress.
    pub(super) fn next_job(&mut self, limit: usize) -> Option<Job> {
        if self.active.len() >= limit {
            return None;
        }
        let is_share_used = self.quick_resyncs().count() >= RESYNC_SHARE.max(limit / RESYNC_SHARE);
        self.resyncs_resume_at = is_share_used.then(|| self.quick_resyncs().min().unwrap_or_else(Instant::now));
        let (key, priority, waited) =
            self.queue.pop(if is_share_used { Priority::Normal } else { Priority::Resync })?;
        let tracked = self.objects.get_mut(&key)?;
        tracked.is_running = true;
        let causes = std::mem::take(&mut tracked.causes);
        let all = |test: fn(&Cause) -> bool| !causes.is_empty() && causes.iter().all(test);
        let first = causes.iter().map(|cause| &cause.trigger).min_by_key(|trigger| trigger.priority());
        let control = Arc::<Control>::default();
        let run = Active {
            uid: tracked.uid,
            started: Instant::now(),
            priority,
            control: control.clone(),
            may_give_way: false,
        };
        self.active.insert(key.clone(), run);
        Some(Job {
            copy: tracked.copy.clone(),
            watch: tracked.seen.watch,
            trigger: first.unwrap_or(&tracked.awaited).clone(),
            by_rollout: all(|cause| matches!(cause.trigger, Trigger::Dependent { by_rollout: true, .. })),
            is_echo: all(|cause| cause.is_echo),
            reported: tracked.reported,
            key,
            control,
            waited,
        })
    }

    /// The object that the run of `key` is about, unless it has gone since.
    fn subject_of(&mut self, key: &Key) -> Option<&mut Tracked> {
        let uid = self.active.get(key)?.uid;
        self.objects.get_mut(key).filter(|tracked| tracked.uid == uid && tracked.is_running)
    }

    /// Notes that the role of `key` starts on `revision` of it. `false` means that the object has gone.
    pub(super) fn begin(&mut self, key: &Key, revision: u64, may_give_way: bool) -> bool {
        let Some(tracked) = self.subject_of(key) else { return false };
        tracked.covered = revision;
        tracked.causes.retain(|cause| !(1..=revision).contains(&cause.revision));
        let is_outdated = tracked.causes.iter().any(|cause| cause.trigger.supersedes());
        if let Some(run) = self.active.get_mut(key) {
            run.may_give_way = may_give_way;
            if may_give_way && is_outdated {
                run.control.ask_to_give_way();
            }
        }
        true
    }

    /// The newest copy of the object that the run of `key` is about.
    pub(super) fn latest(&mut self, key: &Key) -> Option<Snapshot> {
        self.subject_of(key).map(|tracked| tracked.copy.clone())
    }

    /// Ends a run and plans the next. Returns how long an echo is held, if the object is being slowed.
    pub(super) fn finish(&mut self, job: &Job, ending: Ending, is_own: IsOwn<'_>) -> Option<Duration> {
        let key = &job.key;
        let planned = self.subject_of(key).map(|tracked| tracked.end_run(job, ending, is_own));
        self.active.remove(key);
        self.queue.finish(key);
        let (timer, hold) = planned?;
        if let Some((due, priority)) = timer {
            self.queue.push_at(key, priority, due);
        }
        self.schedule(key);
        hold
    }

    /// When each resync that counts against their share will stop counting.
    fn quick_resyncs(&self) -> impl Iterator<Item = Instant> {
        let (resyncs, now) = (self.active.values().filter(|run| run.priority == Priority::Resync), Instant::now());
        resyncs.map(|run| run.started + QUICK_RUN).filter(move |end| *end > now)
    }

    /// When [`Self::next_job`] may have a run to give, if nothing else happens.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.resyncs_resume_at.into_iter().chain(self.queue.next_due()).min()
    }

    pub(super) fn depth(&self) -> usize {
        self.queue.depth()
    }

    /// How long each run in progress has taken so far.
    pub(super) fn run_ages(&self) -> impl ExactSizeIterator<Item = Duration> {
        self.active.values().map(|run| run.started.elapsed())
    }

    pub(super) fn cancel_runs(&self) {
        self.active.values().for_each(|run| run.control.cancel());
    }

    pub(super) fn count(&self, watch: usize, standing: Standing) -> usize {
        let stands = |tracked: &Tracked| if tracked.is_running { Standing::Running } else { tracked.standing };
        self.objects.values().filter(|tracked| tracked.seen.watch == watch && stands(tracked) == standing).count()
    }
}

/// Whether an object that is found at start-up shows that it needs a run.
pub(super) fn has_work(object: &Value) -> bool {
    object.is_deleting() || !conditions::show_success(object)
}

fn is_within(key: &ObjectRef, namespace: Option<&str>) -> bool {
    namespace.is_none() || key.namespace.as_deref() == namespace
}

impl Cause {
    /// Accounts for a change that the object's own run made. `false` means that it is then no trigger.
    fn survives_attribution(&mut self, key: &ObjectRef, is_own: IsOwn<'_>) -> bool {
        let is_edit = self.trigger == Trigger::SpecChanged;
        if self.revision == 0 || !(is_edit || self.trigger.must_be_foreign()) || !is_own(key, self.revision) {
            return true;
        }
        (self.trigger, self.is_echo) = (Trigger::OwnEdit, true);
        is_edit
    }
}

impl Tracked {
    /// Returns the timer to set, and the hold on echoes.
    fn end_run(
        &mut self,
        job: &Job,
        ending: Ending,
        is_own: IsOwn<'_>,
    ) -> (Option<(Instant, Priority)>, Option<Duration>) {
        self.is_running = false;
        self.reported = ending.reported;
        self.standing = ending.standing.unwrap_or(self.standing);
        // Of two equal copies the run's is kept, as it is in the version that the next run needs.
        if let Some(copy) = ending.copy.filter(|copy| copy.revision >= self.copy.revision.max(1)) {
            self.copy = copy;
        }
        self.causes.retain_mut(|cause| cause.survives_attribution(&job.key, is_own));
        self.pace.count_run(job.is_echo, ending.has_changed);
        if ending.next != Next::Retry || job.trigger.supersedes() {
            self.pace.forgive();
        }
        let timer = match ending.next {
            Next::Nothing => None,
            Next::Retry => Some((self.pace.back_off(), Trigger::Retry)),
            Next::After(delay, trigger) => Some((delay, trigger)),
        };
        let timer = timer.and_then(|(delay, trigger)| {
            self.awaited = trigger;
            Some((Instant::now().checked_add(delay)?, self.awaited.priority()))
        });
        (timer, self.pace.hold())
    }
}

#[cfg(test)]
mod tests;
