//! A run that only waits gives way to someone else's newer spec or deletion.

use rolecall_tests::{Project, Value, condition, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note, await_runs};

const WAIT_ON_TYPO: &str = "\
- block: [{pause: {seconds: 3600}, ignore_errors: true}]
  rescue: [fail: {msg: rescued}]
  when: note == 'typo'
";
const SHORT_WAIT: &str = "- pause: {seconds: 2}\n  when: note == 'a'\n";

/// Starts an operator, and an object whose run has written `note`.
fn started(project: &Project, note: &str) -> Value {
    project.start();
    let app = project.create("one", json!({"note": note}));
    await_note(project, note);
    app
}

#[test]
fn a_new_spec_ends_the_wait_and_that_is_no_failure() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, WAIT_ON_TYPO, LOG_RUN].concat(), "interruptWaits: true");
    let app = started(&project, "typo");
    let done = project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "mended"}})));
    assert_eq!(project.runs(), ["one mended"]);
    assert_eq!((&condition(&done, "Failure")["status"], project.list("Event").len()), (&json!("False"), 0));
}

#[test]
fn a_deletion_ends_the_wait() {
    let project = Project::new();
    project.app(
        &[CONFIG_MAP, WAIT_ON_TYPO].concat(),
        "interruptWaits: true, finalizer: {name: example.com/f, vars: {note: bye}}",
    );
    let app = started(&project, "typo");
    project.cluster.delete(&app);
    project.gone(&app);
}

#[test]
fn an_object_made_again_under_its_name_does_not_wait_for_the_old_run() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, WAIT_ON_TYPO, LOG_RUN].concat(), "interruptWaits: true");
    project.cluster.delete(&started(&project, "typo"));
    project.reconciled(&project.create("one", json!({"note": "again"})));
    assert_eq!(project.runs(), ["one again"]);
}

#[test]
fn a_run_does_not_give_way_to_its_own_edit_but_that_edit_starts_another() {
    let project = Project::new();
    let edit =
        "- k8s: {api_version: @GROUP@/v1, kind: App, name: one, namespace: @NS@, definition: {spec: {note: b}}}\n";
    project.app(&[CONFIG_MAP, edit, SHORT_WAIT, LOG_RUN].concat(), "interruptWaits: true");
    project.start();
    project.create("one", json!({"note": "a"}));
    await_runs(&project, &["one a", "one b"]);
}
