//! CRDs and namespaces that change under a running operator.

use rolecall_tests::{Project, Value, eventually, json};

use super::FINALIZER;
use crate::snippets::{CONFIG_MAP, LOG_RUN, await_runs};

/// Whether a read gets this status. The API server may hang up while it replaces a CRD's handlers.
fn answers(project: &Project, path: &str, code: u16) -> bool {
    project.cluster.request("GET", path, "application/json", &Value::Null).is_ok_and(|reply| reply.code == code)
}

/// Stops serving one version of a CRD, and waits until that holds.
fn withdraw(project: &Project, mut crd: Value, index: usize) {
    crd["spec"]["versions"][index]["served"] = json!(false);
    project.cluster.apply(&crd);
    let path = format!("/apis/{}/{}", project.group, crd["spec"]["versions"][index]["name"].as_str().unwrap());
    for path in [format!("{path}/apps"), path] {
        eventually("the version to go", || answers(project, &path, 404));
    }
}

/// An object that was written in `written` and has run, in a project that watches `v1` and `v2`.
fn served_in_two_versions(project: &Project, written: &str) -> Value {
    project.crd("App", &["v1", "v2"]);
    project.write("roles/app/tasks/main.yml", "- shell: echo {{ served }} {{ note }} >> $RUN_LOG");
    let watch = |version| {
        format!("- {{group: @GROUP@, version: {version}, kind: App, role: app, vars: {{served: {version}}}}}\n")
    };
    project.write("watches.yaml", &[watch("v1"), watch("v2")].concat());
    project.start();
    project.reconciled(&project.cluster.create(&project.manifest(
        written,
        "App",
        "one",
        json!({"note": "a", "size": 1}),
    )));
    project.crd_manifest("App", &["v1", "v2"])
}

#[test]
fn an_object_whose_version_is_withdrawn_runs_in_the_one_that_is_left() {
    let project = Project::new();
    withdraw(&project, served_in_two_versions(&project, "v1"), 0);
    project.cluster.patch(&project.manifest("v2", "App", "one", json!({})), json!({"spec": {"note": "b"}}));
    await_runs(&project, &["v1 a", "v2 b"]);
}

#[test]
fn the_watch_moves_on_when_its_version_is_withdrawn() {
    let project = Project::new();
    withdraw(&project, served_in_two_versions(&project, "v2"), 1);
    project.cluster.patch(&project.manifest("v1", "App", "one", json!({})), json!({"spec": {"note": "b"}}));
    await_runs(&project, &["v2 a", "v1 b"]);
}

#[test]
fn a_status_subresource_that_is_added_later_is_used() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let whole = project.crd_manifest("App", &["v1"]);
    let mut without = whole.clone();
    without["spec"]["versions"][0]["subresources"] = json!({});
    project.cluster.apply(&without);
    let app = project.create("one", json!({}));
    let path = format!("{}/status", project.cluster.path_of(&app));
    let await_status = |code| eventually("the CRD's change", || answers(&project, &path, code));
    await_status(404);
    project.start();
    await_runs(&project, &["one -"]);
    project.cluster.apply(&whole);
    await_status(200);
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
}

#[test]
fn a_dependents_crd_may_come_late_go_and_come_back() {
    let project = Project::new();
    project.app("- k8s: {api_version: @GROUP@/v1, kind: Part, namespace: @NS@, name: one}", "");
    project.start();
    let app = project.create("one", json!({}));
    assert!(project.failure(&app)["message"].as_str().unwrap().contains("Part"));
    let part = project.manifest("v1", "Part", "one", json!({}));
    for round in ["first", "second"] {
        let crd = project.crd("Part", &["v1"]);
        project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": round}})));
        project.cluster.delete(&part);
        eventually("the dependent to be made again", || project.cluster.fresh(&part));
        project.cluster.delete(&crd);
        project.gone(&crd);
    }
}

#[test]
fn in_a_terminating_namespace_a_refusal_shows_and_the_finalizer_still_runs() {
    let project = Project::new();
    project.app(&[LOG_RUN, CONFIG_MAP, "  when: note != 'last'\n"].concat(), FINALIZER);
    let operator = project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.ns}});
    project.cluster.delete(&namespace);
    let (path, probe) = (project.cluster.path("v1", "Secret", &project.ns), json!({"metadata": {"generateName": "p"}}));
    let create = || project.cluster.request("POST", &path, "application/json", &probe).unwrap().code;
    eventually("creations to be refused", || create() == 403);

    // The namespace's controller deletes its objects in no fixed order.
    let mark = project.mark();
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    assert!(project.failure(&app)["message"].as_str().unwrap().contains("being terminated"));
    eventually("the Event's refusal", || project.writes_since(mark).iter().any(|write| write.resource == "events"));
    project.cluster.delete(&app);
    project.gone(&app);
    assert_eq!(project.settle().last().unwrap(), "one last");
    // That would silence a new namespace of the same name.
    assert!(!operator.log().contains("may not create Events"));
}
