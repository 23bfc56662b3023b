//! The API server restarts, stalls, throttles or loses an answer.

use std::time::Duration;

use rolecall_tests::{Cluster, Fault, Node, Project, condition, eventually, json};

use super::{FINALIZER, behind_relay};
use crate::snippets::{CONFIG_MAP, GATE, LOG_RUN, await_note, await_runs, open_gate};

#[test]
fn a_restart_loses_neither_the_run_in_progress_nor_a_watch() {
    let project = Project::on(Cluster::private());
    project.app(&[LOG_RUN, GATE, CONFIG_MAP].concat(), "");
    let operator = project.start();
    let app = project.create("one", json!({"note": "a"}));
    await_runs(&project, &["one a"]);

    project.cluster.stop_api_server();
    open_gate(&project);
    assert!(operator.fetch(operator.health_port, "/healthz").is_some());
    project.cluster.start_api_server();
    await_note(&project, "a");
    project.reconciled(&app);

    project.cluster.restart_api_server();
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_note(&project, "b");
    operator.assert_running();
}

#[test]
fn a_stalled_read_holds_up_no_other_object_and_is_made_again() {
    let project = Project::new();
    project.app("- k8s_info: {kind: Secret, namespace: @NS@, name: '{{ ansible_operator_meta.name }}'}", "");
    let (relay, _) = behind_relay(&project);
    relay.spoil("GET", "/secrets/stalled", Fault::HoldRequest);
    let stalled = project.create("stalled", json!({}));
    eventually("the read", || relay.is_spent());
    project.reconciled(&project.create("other", json!({})));
    project.reconciled(&stalled);
    assert_eq!(relay.arrivals("GET", "/secrets/stalled").len(), 2);
    assert!(project.list("Event").is_empty(), "a run has failed");
}

#[test]
fn a_throttled_write_waits_as_long_as_the_server_asks() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    let (relay, _) = behind_relay(&project);
    relay.spoil("POST", "/configmaps", Fault::Throttle(1));
    project.reconciled(&project.create("one", json!({})));
    let attempts = relay.arrivals("POST", "/configmaps");
    assert_eq!(attempts.len(), 2);
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(1));
}

#[test]
fn an_exec_that_may_have_started_fails_its_task_and_is_not_repeated() {
    let project = Project::new();
    let tasks = "
        - k8s_exec: {namespace: @NS@, pod: db, command: 'true'}
          register: ran
          ignore_errors: true
          loop: [lost, refused]
        - shell: echo {{ ran.results | map(attribute='failed') | join(' ') }} >> $RUN_LOG
    ";
    project.app(tasks, "");
    let node = Node::start(&project);
    node.pod("db", &["main"]);
    let (relay, _) = behind_relay(&project);
    relay.spoil("GET", "/exec", Fault::LoseAnswer);
    relay.spoil("GET", "/exec", Fault::Answer(500));
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(project.runs(), ["True True"]);
    assert_eq!(relay.arrivals("GET", "/exec").len(), 2);
}

#[test]
fn lost_answers_to_status_and_finalizer_writes_repeat_no_run() {
    let project = Project::new();
    project.app(LOG_RUN, FINALIZER);
    let (relay, _) = behind_relay(&project);
    relay.spoil("PATCH", "/apps/one?", Fault::LoseAnswer);
    relay.spoil("PATCH", "/apps/one/status", Fault::LoseAnswer);
    let app = project.reconciled(&project.create("one", json!({})));
    assert_eq!(app["metadata"]["finalizers"], json!(["example.com/last"]));
    relay.spoil("PATCH", "/apps/one?", Fault::LoseAnswer);
    project.cluster.delete(&app);
    project.gone(&app);
    assert!(relay.is_spent());
    assert_eq!(project.settle(), ["one -", "one last"]);
}

#[test]
fn an_outcome_that_could_not_be_written_reaches_the_status_later() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE].concat(), "");
    let (relay, operator) = behind_relay(&project);
    let app = project.create("one", json!({}));
    await_runs(&project, &["one -"]);
    (0..8).for_each(|_| relay.spoil("PATCH", "/status", Fault::Answer(500)));
    open_gate(&project);
    operator.logged("cannot write the status");
    assert_eq!(condition(&project.reconciled(&app), "Failure")["status"], "False");
}

#[test]
fn a_list_has_every_page_once_even_if_its_snapshot_expires() {
    const MORE_THAN_A_PAGE: usize = 501;
    let project = Project::new();
    let tasks = "
        - {k8s_info: {kind: ConfigMap, namespace: @NS@}, register: found, loop: [expired, whole], no_log: true}
        - shell: echo {{ found.results | map(attribute='resources') | map('length') | join(' ') }} >> $RUN_LOG
    ";
    project.app(tasks, "");
    (0..MORE_THAN_A_PAGE).for_each(|number| drop(project.add("ConfigMap", &format!("m{number}"), json!({}))));
    let (relay, _) = behind_relay(&project);
    relay.spoil("GET", "continue=", Fault::Answer(410));
    project.create("one", json!({}));
    await_runs(&project, &[&format!("{MORE_THAN_A_PAGE} {MORE_THAN_A_PAGE}")]);
    assert_eq!(relay.arrivals("GET", "continue=").len(), 2);
}
