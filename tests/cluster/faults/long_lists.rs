//! A start with more objects than fit one page, whose later pages are slow or fail.

use rolecall_tests::{Fault, Project, Relay, eventually, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN};

const PAGE: usize = 200;
const LATER_PAGE: &str = "/apps?continue=";

/// A project whose first page is full of objects that log no run.
fn with_a_full_page(project: Project, tasks: &str) -> Project {
    project.app(&format!("{LOG_RUN}  when: note is defined\n{tasks}"), "");
    (0..PAGE).for_each(|number| drop(project.create(&format!("a-{number}"), json!({}))));
    project
}

fn sorted_runs(project: &Project) -> Vec<String> {
    let mut runs = project.settle();
    runs.sort();
    runs
}

#[test]
fn new_and_edited_objects_do_not_wait_for_the_list_and_it_undoes_nothing() {
    let project = with_a_full_page(Project::new(), "");
    let [edited, deleted, untouched] = ["edited", "deleted", "untouched"].map(|name| {
        let settled = json!({"conditions": [{"type": "Successful", "status": "True"}]});
        project.cluster.patch_status(&project.create(name, json!({"note": "old"})), settled)
    });
    let while_down = project.create("while-down", json!({"note": "a"}));
    let relay = Relay::new(&project);
    relay.spoil("GET", LATER_PAGE, Fault::HoldRequest);
    let operator = project.operator().identity(&relay.identity).start();
    eventually("the second page to be held", || relay.is_spent());

    project.cluster.delete(&deleted);
    project.cluster.patch(&edited, json!({"spec": {"note": "b"}}));
    let new = project.create("new", json!({"note": "c"}));
    project.reconciled(&new);
    eventually("two runs", || project.runs().len() >= 2);
    assert_eq!(sorted_runs(&project), ["edited b", "new c"]);

    relay.release();
    [untouched, while_down].iter().for_each(|app| drop(project.reconciled(app)));
    assert_eq!(sorted_runs(&project), ["edited b", "new c", "untouched old", "while-down a"]);
    assert!(!operator.log().contains(r#""name":"deleted""#));
}

#[test]
fn a_list_that_fails_half_way_is_made_again_and_runs_nothing_twice() {
    let project = with_a_full_page(Project::new(), "");
    let apps = ["a", "z"].map(|name| project.create(name, json!({"note": 1})));
    let relay = Relay::new(&project);
    relay.spoil("GET", LATER_PAGE, Fault::Answer(410));
    project.operator().identity(&relay.identity).start();
    eventually("the list to be made again", || relay.arrivals("GET", LATER_PAGE).len() == 2);
    apps.iter().for_each(|app| drop(project.reconciled(app)));
    project.reconciled(&project.create("new", json!({"note": 2})));
    assert_eq!(sorted_runs(&project), ["a 1", "new 2", "z 1"]);
}

#[test]
fn a_throttled_page_is_asked_for_again_without_the_pages_before_it() {
    let project = with_a_full_page(Project::new(), "");
    let last = project.create("z", json!({}));
    let relay = Relay::new(&project);
    relay.spoil("GET", LATER_PAGE, Fault::Throttle(1));
    project.operator().identity(&relay.identity).start();
    project.reconciled(&last);
    assert_eq!([relay.arrivals("GET", "/apps?limit").len(), relay.arrivals("GET", LATER_PAGE).len()], [1, 2]);
}

#[test]
fn a_list_that_is_stuck_does_not_keep_another_from_its_turn() {
    let project = with_a_full_page(Project::new(), CONFIG_MAP);
    project.create("z", json!({}));
    (0..=PAGE).for_each(|number| drop(project.add("ConfigMap", &format!("other-{number}"), json!({}))));
    let relay = Relay::new(&project);
    relay.spoil("GET", LATER_PAGE, Fault::HoldRequest);
    project.operator().identity(&relay.identity).start();
    eventually("the watch after the other list", || !relay.arrivals("GET", "/configmaps?watch").is_empty());
    let lists = relay.arrivals("GET", "/apps?limit").len() + relay.arrivals("GET", LATER_PAGE).len();
    assert_eq!(lists, 2, "the stuck list was given up first");
}
