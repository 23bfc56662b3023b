//! A release in an operator: its owner, its repair, and its revisions.

use rolecall_tests::{Operator, Project, Signal, Value, eventually, json};

use super::{add_chart, release};
use crate::snippets::LOG_RUN;

fn started(program: &str, options: &str, later_tasks: &str) -> (Project, Operator, Value) {
    let project = Project::new();
    add_chart(&project, program);
    project.app(&format!("{}{later_tasks}{LOG_RUN}", release(&project, options)), "");
    let operator = project.start();
    let app = project.create("one", json!({"note": "a"}));
    (project, operator, app)
}

/// Each revision's record, oldest first.
fn records(project: &Project) -> Vec<Value> {
    project.list("Secret").into_iter().filter(|secret| secret["type"] == "helm.sh/release.v1").collect()
}

fn statuses(project: &Project) -> Vec<Value> {
    records(project).iter().map(|record| record["metadata"]["labels"]["status"].clone()).collect()
}

fn owner(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]["uid"]
}

pub fn edit(project: &Project, app: &Value, spec: Value) {
    project.cluster.patch(app, json!({"spec": spec}));
    project.reconciled(app);
}

fn web(project: &Project) -> Value {
    project.wait("Deployment", "web")
}

fn is_owned_repaired_and_upgraded_only_for_a_change(program: &str) {
    let (project, operator, app) = started(program, "set_values: [{value: 'size=1000000'}]", "");
    project.reconciled(&app);
    let template = web(&project)["spec"]["template"].clone();
    edit(&project, &app, json!({"note": "b"}));
    assert_ne!(web(&project)["spec"]["template"], template);
    edit(&project, &app, json!({"other": 1}));
    assert_eq!(statuses(&project), ["superseded", "deployed"]);
    for object in records(&project).iter().chain(&[web(&project), project.wait("ConfigMap", "settings")]) {
        assert_eq!(owner(object), &app["metadata"]["uid"], "{}", object["metadata"]["name"]);
    }
    assert!(owner(&project.wait("ConfigMap", "kept")).is_null());

    let (login, template) = (project.wait("Secret", "login"), web(&project)["spec"]["template"].clone());
    let settings = json!({"note": "b", "at": "12:30"});
    project.cluster.delete(&login);
    assert_eq!(project.wait("Secret", "login")["data"], login["data"]);
    project.cluster.patch(&project.wait("ConfigMap", "settings"), json!({"data": {"note": "edited"}}));
    eventually("the setting to come back", || project.data("settings") == settings);

    let ports = || project.wait("Service", "web")["spec"]["ports"].clone();
    let before = ports();
    project.cluster.patch(&project.wait("Service", "web"), json!({"spec": {"ports": [{"port": 81}]}}));
    eventually("the port to come back", || ports() == before);

    operator.stop(Signal::SIGTERM);
    project.cluster.patch(&web(&project), json!({"spec": {"replicas": 5}}));
    project.start();
    eventually("the replicas to come back", || web(&project)["spec"]["replicas"] == 1);
    project.cluster.delete(&project.wait("ConfigMap", "settings"));
    assert_eq!(owner(&project.wait("ConfigMap", "settings")), &app["metadata"]["uid"]);
    edit(&project, &app, json!({"other": 2}));
    assert_eq!((records(&project).len(), &project.data("hook")["revision"]), (2, &json!("2")));
    assert_eq!((project.data("settings"), &web(&project)["spec"]["template"]), (settings, &template));

    // Helm can still change what was repaired, and an edit of the chart counts without a new version.
    project.write("chart/templates/more.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}");
    edit(&project, &app, json!({"other": 3}));
    eventually("the new template", || project.get("ConfigMap", "more").is_some());
    edit(&project, &app, json!({"note": "c"}));
    assert_eq!(project.data("settings")["note"], "c");
}

#[test]
fn a_release_of_helm_3_is_owned_repaired_and_upgraded_only_for_a_change() {
    is_owned_repaired_and_upgraded_only_for_a_change("helm3");
}

#[test]
fn a_release_of_helm_4_is_owned_repaired_and_upgraded_only_for_a_change() {
    is_owned_repaired_and_upgraded_only_for_a_change("helm");
}

#[test]
fn what_the_role_itself_does_to_an_object_of_the_chart_stays_also_after_a_restart() {
    let later = "\
        - k8s: {api_version: apps/v1, kind: Deployment, name: web, namespace: @NS@, \
                definition: {spec: {template: {spec: {containers: [{name: web, envFrom: null}]}}}}}\n\
        - k8s: {state: absent, kind: ConfigMap, name: settings, namespace: @NS@}\n";
    let (project, operator, app) = started("helm", "", later);
    project.reconciled(&app);
    let generation = web(&project)["metadata"]["generation"].clone();
    operator.stop(Signal::SIGTERM);
    project.start();
    edit(&project, &app, json!({"other": 1}));
    project.settle();
    assert_eq!((&web(&project)["metadata"]["generation"], project.get("ConfigMap", "settings")), (&generation, None));
}

#[test]
fn force_upgrades_on_each_run_and_starts_none() {
    let project = Project::new();
    add_chart(&project, "helm3");
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}";
    project.write("chart/templates/all.yaml", hook);
    project.app(&(release(&project, "force: true, history_max: 1") + LOG_RUN), "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    edit(&project, &app, json!({"other": 1}));
    edit(&project, &app, json!({"other": 2}));
    assert_eq!(project.settle().len(), 3);
    assert_eq!(records(&project).last().unwrap()["metadata"]["labels"]["version"], "3");
}

#[test]
fn a_revision_that_a_stopped_operator_has_left_pending_bars_nothing() {
    // No pod ever starts here, so a wait lasts until helm is killed.
    let (project, mut operator, app) = started("helm3", "wait: '{{ waits | default(true) }}', timeout: 60s", "");
    for (pending, ended) in [
        (&["pending-install"][..], &["deployed"][..]),
        (&["deployed", "pending-upgrade"], &["superseded", "failed", "deployed"]),
    ] {
        eventually("helm to wait", || statuses(&project) == pending && project.get("Deployment", "web").is_some());
        operator.stop(Signal::SIGKILL);
        project.cluster.patch(&app, json!({"spec": {"waits": false}}));
        operator = project.start();
        project.reconciled(&app);
        assert_eq!(statuses(&project), ended);
        if ended.len() == 1 {
            project.cluster.patch(&app, json!({"spec": {"waits": true, "note": "b"}}));
        }
    }
}
