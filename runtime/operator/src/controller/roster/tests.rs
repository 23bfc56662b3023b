use serde_json::json;

use super::*;
use crate::object::from_json;
use crate::watches::sample;

const FOREIGN: IsOwn<'static> = &|_, _| false;
const OWN: IsOwn<'static> = &|_, _| true;
const SECOND: Duration = Duration::from_secs(1);

fn id() -> ObjectRef {
    ObjectRef { group: "example.com".into(), kind: "App".into(), namespace: None, name: "one".into() }
}

/// Shows the roster the object `one`. Returns whether its run may have to give way.
fn show(roster: &mut Roster, uid: &str, generation: i64, revision: u64, source: Source) -> bool {
    let metadata = json!({"uid": uid, "generation": generation, "resourceVersion": revision.to_string()});
    let object = from_json(json!({"metadata": metadata}));
    let copy = Snapshot { packed: RawObject::new(&object), kind: Arc::default(), revision };
    roster.observe(id(), &object, copy, Sighting::of(&object, &[sample("v1", "")], 0), source, FOREIGN).is_some()
}

fn ending(next: Next) -> Ending {
    Ending { next, standing: None, copy: None, reported: Reported::default(), has_changed: true }
}

/// A roster whose one object has begun a run on revision 10.
fn running() -> (Roster, Job) {
    let mut roster = Roster::default();
    show(&mut roster, "a", 1, 10, Source::Event);
    let job = roster.next_job(1).unwrap();
    assert!(roster.begin(&job.key, 10, true));
    (roster, job)
}

fn next_trigger(roster: &mut Roster) -> Option<Trigger> {
    roster.next_job(1).map(|job| job.trigger)
}

#[test]
fn a_change_during_a_run_starts_one_more_after_it() {
    let (mut roster, job) = running();
    assert!((2..100).all(|generation| show(&mut roster, "a", generation, 10 + generation as u64, Source::Event)));
    assert!(roster.next_job(9).is_none());
    roster.finish(&job, ending(Next::Nothing), FOREIGN);
    let second = roster.next_job(1).unwrap();
    assert_eq!((&second.trigger, second.copy.revision), (&Trigger::SpecChanged, 109));
    roster.finish(&second, ending(Next::Nothing), FOREIGN);
    assert_eq!(next_trigger(&mut roster), None);
}

#[test]
fn a_late_event_for_what_the_run_already_has_is_no_trigger() {
    let (mut roster, job) = running();
    roster.begin(&job.key, 12, true);
    assert!(!show(&mut roster, "a", 2, 11, Source::Event));
    roster.finish(&job, ending(Next::Nothing), FOREIGN);
    assert_eq!(next_trigger(&mut roster), None);
}

#[test]
fn a_change_after_etcd_was_restored_is_a_trigger() {
    let (mut roster, job) = running();
    roster.finish(&job, ending(Next::Nothing), FOREIGN);
    show(&mut roster, "a", 2, 5, Source::LaterList);
    assert_eq!(roster.next_job(1).unwrap().copy.revision, 5);
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_but_an_edit_does_not_and_starts_the_delays_afresh() {
    let (mut roster, job) = running();
    roster.finish(&job, ending(Next::Retry), FOREIGN);
    assert_eq!(next_trigger(&mut roster), None);
    tokio::time::advance(SECOND).await;
    let retry = roster.next_job(1).unwrap();
    roster.finish(&retry, ending(Next::Retry), FOREIGN);
    assert_eq!((retry.trigger, roster.next_due()), (Trigger::Retry, Some(Instant::now() + 2 * SECOND)));

    show(&mut roster, "a", 2, 11, Source::Event);
    let edit = roster.next_job(1).unwrap();
    roster.finish(&edit, ending(Next::Retry), FOREIGN);
    assert_eq!(roster.next_due(), Some(Instant::now() + SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_own_edits_is_slowed_but_someone_elses_edit_is_not() {
    let (mut roster, mut job) = running();
    let mut generation = 1;
    let hold = loop {
        generation += 1;
        show(&mut roster, "a", generation, 10 + generation as u64, Source::Event);
        if let Some(hold) = roster.finish(&job, ending(Next::Nothing), OWN) {
            break hold;
        }
        job = roster.next_job(1).unwrap();
    };
    assert_eq!((next_trigger(&mut roster), roster.next_due()), (None, Some(Instant::now() + hold)));
    show(&mut roster, "a", 99, 999, Source::Event);
    assert_eq!(next_trigger(&mut roster), Some(Trigger::SpecChanged));
}

#[test]
fn a_namesake_waits_for_the_old_run_and_inherits_nothing() {
    let (mut roster, job) = running();
    show(&mut roster, "b", 1, 11, Source::LaterList);
    assert!(job.control.sleep(Duration::MAX).is_err());
    assert!(roster.next_job(9).is_none() && roster.latest(&job.key).is_none());
    roster.finish(&job, ending(Next::Retry), FOREIGN);
    assert_eq!((next_trigger(&mut roster), roster.next_due()), (Some(Trigger::Created), None));
}

/// Has the first list show a settled object of each of these numbers.
fn find_settled(roster: &mut Roster, numbers: std::ops::Range<usize>) {
    let object = from_json(json!({"status": {"conditions": [{"type": "Successful", "status": "True"}]}}));
    for number in numbers {
        let copy = Snapshot { packed: RawObject::new(&object), kind: Arc::default(), revision: 1 };
        let seen = Sighting::of(&object, &[sample("v1", "")], 0);
        roster.observe(ObjectRef { name: number.to_string(), ..id() }, &object, copy, seen, Source::FirstList, FOREIGN);
    }
}

#[test]
fn only_settled_objects_wait_for_the_end_of_the_list_and_missing_ones_are_dropped() {
    let mut roster = Roster::default();
    show(&mut roster, "a", 1, 10, Source::FirstList);
    find_settled(&mut roster, 0..1);
    assert_eq!((roster.depth(), roster.end_list(None).len(), roster.depth()), (1, 0, 2));
    roster.begin_list(None);
    assert_eq!((roster.end_list(None).len(), roster.depth()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn quick_resyncs_leave_workers_free_but_slow_ones_fill_the_limit() {
    const LIMIT: usize = 10;
    let start_all = |roster: &mut Roster| std::iter::from_fn(|| roster.next_job(LIMIT)).collect::<Vec<_>>();
    let mut roster = Roster::default();
    find_settled(&mut roster, 0..100);
    roster.end_list(None);
    let first = start_all(&mut roster);
    assert_eq!((first.len(), roster.next_due()), (RESYNC_SHARE, Some(Instant::now() + QUICK_RUN)));

    show(&mut roster, "a", 1, 10, Source::Event);
    assert_eq!(roster.next_job(LIMIT).unwrap().trigger, Trigger::Created);
    roster.finish(&first[0], ending(Next::Nothing), FOREIGN);
    assert_eq!(start_all(&mut roster).len(), 1);
    for started in [RESYNC_SHARE, 1, 0] {
        tokio::time::advance(QUICK_RUN).await;
        assert_eq!(start_all(&mut roster).len(), started);
    }
}

#[test]
fn a_reload_queues_an_object_that_is_running_too() {
    let (mut roster, job) = running();
    roster.trigger_all(&Trigger::Reload);
    roster.finish(&job, ending(Next::Nothing), FOREIGN);
    assert_eq!(next_trigger(&mut roster), Some(Trigger::Reload));
}
