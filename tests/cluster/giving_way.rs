//! A run that only waits gives way to someone else's newer spec or deletion.

use rolecall_tests::{Project, Value, condition, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note};

const WAIT_ON_TYPO: &str = "\
- block: [{pause: {seconds: 3600}, ignore_errors: true}]
  rescue: [fail: {msg: rescued}]
  when: note == 'typo'
";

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
        "interruptWaits: true\nfinalizer: {name: example.com/f, vars: {note: bye}}",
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
