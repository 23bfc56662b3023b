//! A finalizer holds its object until its own run succeeds.

use rolecall_tests::{Project, condition, json};

use crate::snippets::{GATE, LOG_RUN, annotate, await_runs, open_gate};

const FINALIZER: &str = "finalizer: {name: example.com/cleanup, vars: {note: bye}}";

#[test]
fn it_is_added_before_the_first_run_and_others_are_left_alone() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE].concat(), FINALIZER);
    project.start();
    let mut manifest = project.manifest("v1", "App", "one", json!({}));
    manifest["metadata"]["finalizers"] = json!(["example.com/theirs"]);
    let app = project.cluster.create(&manifest);
    await_runs(&project, &["one -"]);
    let finalizers = &project.cluster.fresh(&app).unwrap()["metadata"]["finalizers"];
    assert_eq!(*finalizers, json!(["example.com/theirs", "example.com/cleanup"]));

    project.cluster.delete(&app);
    open_gate(&project);
    project.until(&app, "released", |now| now["metadata"]["finalizers"] == json!(["example.com/theirs"]));
    assert_eq!(project.settle(), ["one -", "one bye"]);
}

#[test]
fn a_failing_finalizer_is_retried_until_it_succeeds() {
    let project = Project::new();
    project.app(LOG_RUN, "finalizer: {name: example.com/cleanup, role: cleanup}");
    project.write("roles/cleanup/tasks/main.yml", "- shell: test -e \"$RUN_LOG.gate\"");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.cluster.delete(&app);
    assert!(project.failure(&app)["message"].to_string().contains("cleanup/tasks/main.yml:1"));
    open_gate(&project);
    project.gone(&app);
}

#[test]
fn a_deletion_while_the_operator_was_down_is_caught_up() {
    let project = Project::new();
    project.app(LOG_RUN, FINALIZER);
    let first = project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    first.stop(rolecall_tests::Signal::SIGKILL);
    project.cluster.delete(&app);
    project.start();
    project.gone(&app);
    assert_eq!(project.runs(), ["one -", "one bye"]);
}

#[test]
fn a_pause_holds_changes_but_not_the_deletion() {
    let project = Project::new();
    project.app(LOG_RUN, FINALIZER);
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    annotate(&project, &app, "paused", json!("true"));
    project.until(&app, "paused", |now| condition(now, "Running")["reason"] == "Paused");
    project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    project.cluster.delete(&app);
    project.gone(&app);
    assert_eq!(project.runs(), ["one a", "one bye"]);
}

#[test]
fn the_right_to_update_is_enough_and_a_missing_right_shows_in_the_status() {
    let project = Project::restricted();
    let rule = |resource, verbs| json!([{"apiGroups": [project.group], "resources": [resource], "verbs": verbs}]);
    project.grant(rule("apps", ["get", "list", "watch"].as_slice()));
    project.grant(rule("apps/status", &["update"]));
    project.app(LOG_RUN, FINALIZER);
    project.start();
    let app = project.create("one", json!({}));
    assert!(project.failure(&app)["message"].to_string().contains("cannot update the finalizers"));
    project.grant(rule("apps", &["update"]));
    project.cluster.delete(&project.reconciled(&app));
    project.gone(&app);
    assert_eq!(project.runs(), ["one -", "one bye"]);
}

#[test]
fn a_finalizer_that_asks_to_come_back_keeps_its_object() {
    let project = Project::new();
    project.app(LOG_RUN, "finalizer: {name: example.com/cleanup, role: cleanup}");
    let come_back = "- requeue_after: {time: 1s}\n  when: (lookup('env', 'RUN_LOG') ~ '.gate') is not exists";
    project.write("roles/cleanup/tasks/main.yml", come_back);
    let operator = project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.cluster.delete(&app);
    operator.logged(r#""trigger":"requeue_after""#);
    assert!(project.cluster.fresh(&app).is_some());
    open_gate(&project);
    project.gone(&app);
}
