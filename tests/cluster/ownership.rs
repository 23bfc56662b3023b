//! Who owns what a role creates, and which changes to it start a run.

use rolecall_tests::{Fault, Project, Relay, Signal, eventually, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note, await_runs};

#[test]
fn a_created_object_gets_a_reference_or_annotations_and_an_existing_one_is_not_adopted() {
    let project = Project::new();
    let other = project.namespace("other");
    project.add("ConfigMap", "theirs", json!({}));
    let tasks = "
        - k8s: {kind: ConfigMap, name: '{{ item.0 }}', namespace: '{{ item.1 }}', definition: {data: {a: b}}}
          loop: [[ours, @NS@], [theirs, @NS@], [far, '{{ other }}']]
        ";
    project.app(tasks, "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"other": other})));
    let reference =
        json!({"apiVersion": app["apiVersion"], "kind": "App", "name": "one", "uid": app["metadata"]["uid"]});
    assert_eq!(project.wait("ConfigMap", "ours")["metadata"]["ownerReferences"], json!([reference]));
    assert!(project.wait("ConfigMap", "theirs")["metadata"]["ownerReferences"].is_null());
    let annotations = json!({
        "operator-sdk/primary-resource": format!("{}/one", project.ns),
        "operator-sdk/primary-resource-type": format!("App.{}", project.group),
    });
    assert_eq!(project.cluster.get("v1", "ConfigMap", &other, "far").unwrap()["metadata"]["annotations"], annotations);
}

#[test]
fn force_keeps_the_owner_and_one_that_the_role_removed_stays_away() {
    let project = Project::new();
    let tasks = "
        - k8s: {kind: ConfigMap, name: '{{ item }}', namespace: @NS@, force: true, definition: {data: {a: '{{ note }}'}}}
          loop: [kept, freed]
        - k8s: {kind: ConfigMap, name: freed, namespace: @NS@, definition: {metadata: {ownerReferences: null}}}
          when: note == 'a'
        ";
    project.app(tasks, "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    assert_eq!(project.wait("ConfigMap", "kept")["metadata"]["ownerReferences"][0]["name"], "one");
    assert!(project.wait("ConfigMap", "freed")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn server_side_apply_owns_what_it_creates_unless_that_holds_data() {
    let project = Project::new();
    let other = project.namespace("other");
    project.add("ConfigMap", "theirs", json!({}));
    let tasks = "
        - k8s:
            apply: true
            server_side_apply: {field_manager: role}
            definition:
              apiVersion: v1
              kind: '{{ item.0 }}'
              metadata: {name: '{{ item.1 }}', namespace: '{{ item.2 }}', labels: {note: '{{ note }}'}}
          loop: [[ConfigMap, ours, @NS@], [ConfigMap, freed, @NS@], [ConfigMap, theirs, @NS@], [Secret, data, @NS@], [ConfigMap, far, '{{ other }}']]
        - k8s: {kind: ConfigMap, name: freed, namespace: @NS@, definition: {metadata: {ownerReferences: null}}}
          when: note == 'a'
        ";
    project.app(tasks, "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a", "other": other})));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    let is_owned = |(kind, name)| project.wait(kind, name)["metadata"]["ownerReferences"][0]["name"] == "one";
    let objects = [("ConfigMap", "ours"), ("ConfigMap", "freed"), ("ConfigMap", "theirs"), ("Secret", "data")];
    assert_eq!(objects.map(is_owned), [true, false, false, false]);
    let far = project.cluster.get("v1", "ConfigMap", &other, "far").unwrap();
    assert_eq!(far["metadata"]["annotations"]["operator-sdk/primary-resource"], format!("{}/one", project.ns));
}

#[test]
fn dependents_are_watched_again_after_a_restart() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, LOG_RUN].concat(), "");
    let operator = project.start();
    project.reconciled(&project.create("one", json!({"note": "a"})));
    operator.stop(Signal::SIGKILL);
    project.start();
    await_runs(&project, &["one a", "one a"]);
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_note(&project, "a");
}

#[test]
fn a_change_made_before_the_watch_has_started_is_not_lost() {
    for deletes in [false, true] {
        let project = Project::new();
        project.app(CONFIG_MAP, "");
        let relay = Relay::new(&project);
        relay.spoil("GET", "/configmaps?", Fault::HoldRequest);
        project.operator().identity(&relay.identity).start();
        project.reconciled(&project.create("one", json!({"note": "a"})));
        let map = project.wait("ConfigMap", "one");
        if deletes {
            project.cluster.delete(&map);
        } else {
            project.cluster.patch(&map, json!({"data": {"note": "drifted"}}));
        }
        eventually("the list to be held", || relay.is_spent());
        relay.release();
        await_note(&project, "a");
    }
}

#[test]
fn an_own_update_starts_no_run_even_when_its_event_beats_its_answer() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, LOG_RUN].concat(), "");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    relay.spoil("PATCH", "/configmaps/one", Fault::HoldAnswer);
    let app = project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    await_note(&project, "b");
    project.settle();
    relay.release();
    project.reconciled(&app);
    assert_eq!(project.settle(), ["one a", "one b"]);
}

#[test]
fn a_list_that_a_role_read_is_watched_for_objects_that_join_and_leave() {
    let project = Project::new();
    let tasks = "
        - {k8s_info: {kind: Secret, namespace: @NS@, label_selectors: [use=yes]}, register: found}
        - shell: echo {{ found.resources | length }} >> $RUN_LOG
        ";
    project.app(tasks, "watchReadResources: true");
    project.start();
    project.reconciled(&project.create("one", json!({})));
    let secret = project.add("Secret", "s", json!({}));
    project.cluster.patch(&secret, json!({"metadata": {"labels": {"use": "yes"}}}));
    await_runs(&project, &["0", "1"]);
    project.settle();
    project.cluster.patch(&secret, json!({"metadata": {"labels": {"use": "no"}}}));
    await_runs(&project, &["0", "1", "0"]);
}
