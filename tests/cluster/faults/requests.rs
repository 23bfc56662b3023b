//! A run's requests when the API server throttles, fails, loses an answer or expires a watch.

use rolecall_tests::{Fault, Project, Relay, condition, eventually, json};

use crate::snippets::{CONFIG_MAP, await_note, await_runs};

const LOG_RESULT: &str = "  register: written\n- shell: echo {{ written.method }} {{ written.changed }} >> $RUN_LOG\n";

fn relayed(tasks: &str) -> (Project, Relay) {
    let project = Project::new();
    project.app(tasks, "watchDependentResources: false");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    (project, relay)
}

#[test]
fn throttling_and_server_errors_fail_no_run() {
    let (project, relay) = relayed(&[CONFIG_MAP, LOG_RESULT].concat());
    for fault in [Fault::Answer(429), Fault::Answer(503), Fault::Answer(500)] {
        ["GET", "POST", "PATCH"].iter().for_each(|method| relay.spoil(method, "/configmaps", fault));
    }
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    assert!(relay.is_spent());
    assert_eq!(project.runs(), ["create True", "update True"]);
}

#[test]
fn a_write_whose_answer_was_lost_is_not_repeated_and_still_counts_as_changed() {
    let (project, relay) = relayed(&[CONFIG_MAP, LOG_RESULT].concat());
    ["POST", "PATCH"].iter().for_each(|method| relay.spoil(method, "/configmaps", Fault::LoseAnswer));
    let mark = project.mark();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    assert_eq!(project.settle(), ["create True", "update True"]);
    assert_eq!(project.writes_since(mark).iter().filter(|write| write.resource == "configmaps").count(), 2);
}

#[test]
fn a_create_or_json_patch_that_cannot_be_repeated_safely_fails_its_task() {
    let (project, relay) = relayed(
        "
        - {k8s: {kind: Secret, namespace: @NS@, generate_name: s-}, register: made, ignore_errors: true}
        - k8s_json_patch: {kind: ConfigMap, namespace: @NS@, name: m, patch: [{op: add, path: /metadata/finalizers/-, value: a.io/b}]}
          register: patched
          ignore_errors: true
        - shell: echo {{ made.failed }} {{ patched.failed }} >> $RUN_LOG
        ",
    );
    let map = project.add("ConfigMap", "m", json!({}));
    project.cluster.patch(&map, json!({"metadata": {"finalizers": ["a.io/a"]}}));
    relay.spoil("POST", "/secrets", Fault::LoseAnswer);
    relay.spoil("PATCH", "/configmaps", Fault::LoseAnswer);
    project.create("one", json!({}));
    await_runs(&project, &["True True"]);
    assert_eq!(project.list("Secret").len(), 1);
    assert_eq!(project.wait("ConfigMap", "m")["metadata"]["finalizers"], json!(["a.io/a", "a.io/b"]));
}

#[test]
fn a_repeated_delete_spares_a_new_object_of_the_same_name() {
    let (project, relay) = relayed("- k8s: {kind: ConfigMap, namespace: @NS@, name: m, state: absent}");
    project.add("ConfigMap", "m", json!({}));
    relay.spoil("DELETE", "/configmaps", Fault::LoseAnswer);
    relay.spoil("DELETE", "/configmaps", Fault::HoldRequest);
    let app = project.create("one", json!({}));
    eventually("the second attempt", || relay.is_spent());
    let new = project.add("ConfigMap", "m", json!({}));
    relay.release();
    assert_eq!(condition(&project.reconciled(&app), "Failure")["status"], "False");
    assert_eq!(project.get("ConfigMap", "m"), Some(new));
}

#[test]
fn a_deletion_while_a_watch_is_expired_is_found_by_the_next_list() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    relay.spoil("GET", "/configmaps?watch", Fault::Answer(410));
    relay.spoil("GET", "/configmaps?watch", Fault::Answer(410));
    relay.spoil("GET", "/configmaps?watch", Fault::Answer(410));
    project.reconciled(&project.create("one", json!({"note": "a"})));
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_note(&project, "a");
    eventually("every watch to have been refused", || relay.is_spent());
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_note(&project, "a");
}
