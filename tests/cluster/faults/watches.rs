//! Watches that expire, end early, go silent or are refused for a moment.

use std::time::Duration;

use rolecall_tests::{Fault, Operator, Project, Relay, eventually, json};

use super::behind_relay;
use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note};

const WATCH: &str = "/apps?watch=true";

/// An operator whose watch on its kind has delivered an event.
fn watching(project: &Project) -> (Relay, Operator) {
    project.app(&[LOG_RUN, CONFIG_MAP].concat(), "");
    let (relay, operator) = behind_relay(project);
    eventually("the watch", || !relay.arrivals("GET", WATCH).is_empty());
    project.reconciled(&project.create("one", json!({})));
    (relay, operator)
}

#[test]
fn the_list_after_an_expired_watch_runs_what_changed_and_nothing_else() {
    let project = Project::new();
    let (relay, operator) = watching(&project);
    let [edited, deleted, replaced] =
        ["edited", "deleted", "replaced"].map(|name| project.reconciled(&project.create(name, json!({}))));
    let before = project.settle().len();

    relay.stall_watches("/apps");
    project.cluster.patch(&edited, json!({"spec": {"note": "b"}}));
    project.cluster.delete(&deleted);
    project.cluster.delete(&replaced);
    let namesake = project.create("replaced", json!({"note": "c"}));
    let new = project.create("new", json!({"note": "d"}));
    relay.spoil("GET", WATCH, Fault::ExpireWatch);
    relay.break_watches("/apps");
    [edited, namesake, new].iter().for_each(|app| drop(project.reconciled(app)));

    project.cluster.delete(&project.wait("ConfigMap", "deleted"));
    let mut runs = project.settle().split_off(before);
    runs.sort();
    assert_eq!(runs, ["edited b", "new d", "replaced c"]);
    operator.assert_running();
}

#[test]
fn a_broken_watch_resumes_where_it_was_without_a_list() {
    let project = Project::new();
    let (relay, _) = watching(&project);
    let lists = relay.arrivals("GET", "/apps?limit").len();
    relay.stall_watches("/apps");
    project.cluster.patch(&project.manifest("v1", "App", "one", json!({})), json!({"spec": {"note": "b"}}));
    relay.break_watches("/apps");
    relay.release();
    await_note(&project, "b");
    assert!(lists > 0);
    assert_eq!(relay.arrivals("GET", "/apps?limit").len(), lists);
}

#[test]
fn no_write_is_skipped_on_the_word_of_a_watch_that_is_down() {
    let project = Project::new();
    let (relay, _) = watching(&project);
    eventually("the watch on dependents", || !relay.arrivals("GET", "/configmaps?watch").is_empty());
    relay.spoil("GET", "/configmaps?watch", Fault::HoldRequest);
    relay.break_watches("/configmaps");
    eventually("the next watch to be held", || relay.is_spent());
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    let app = project.manifest("v1", "App", "one", json!({}));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"round": 2}})));
    assert!(project.get("ConfigMap", "one").is_some());
}

#[test]
fn watches_that_end_at_once_are_not_reopened_in_a_tight_loop() {
    let project = Project::new();
    let (relay, _) = watching(&project);
    let earlier = relay.arrivals("GET", WATCH).len();
    (0..5).for_each(|_| relay.spoil("GET", WATCH, Fault::EndWatch));
    relay.break_watches("/apps");
    project.reconciled(&project.create("two", json!({})));
    eventually("every early end", || relay.is_spent());
    let attempts = relay.arrivals("GET", WATCH).split_off(earlier);
    assert!(attempts[4] - attempts[0] >= Duration::from_millis(500), "{attempts:?}");
}

#[test]
fn a_watch_asks_for_bookmarks_and_for_an_end_that_would_expose_a_dead_connection() {
    let project = Project::new();
    let mark = project.mark();
    watching(&project);
    let watches = project.cluster.watches_by(&project.identity, mark);
    assert!(!watches.is_empty());
    for watch in watches {
        assert!(watch.uri.contains("allowWatchBookmarks=true") && watch.uri.contains("timeoutSeconds=60"), "{watch:?}");
    }
}

/// An API server that has just started refuses everyone until it has loaded the RBAC rules.
#[test]
fn a_watch_that_worked_is_not_given_up_at_the_first_refusal() {
    let project = Project::new();
    let (relay, operator) = watching(&project);
    (0..3).for_each(|_| relay.spoil("GET", "/apps?", Fault::Answer(403)));
    relay.break_watches("/apps");
    project.reconciled(&project.create("two", json!({})));
    assert!(!operator.log().contains("Watching is forbidden"));
}
