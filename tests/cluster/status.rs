//! The conditions, what they cost, and the Events beside them.

use rolecall_tests::{Project, Value, condition, eventually, json};

use crate::snippets::{CONFIG_MAP, GATE, LOG_RUN, annotate, await_runs, open_gate};

const OWN_STATUS: &str = "\
- k8s_status:
    {api_version: @GROUP@/v1, kind: App, name: one, namespace: @NS@, status: {phase: Ready},
     conditions: [{type: Available, status: 'True', reason: Up, message: up}]}
";
const FAIL_WHEN_ASKED: &str = "- name: Check the size\n  fail: {msg: too big}\n  when: size > 1\n";

fn requests(project: &Project, mark: rolecall_tests::Mark) -> Vec<String> {
    let own = project.requests_since(mark).into_iter().filter(|request| request.name == "one" || request.is_write());
    own.map(|request| format!("{} {}/{} {}", request.verb, request.resource, request.subresource, request.code))
        .collect()
}

#[test]
fn a_new_object_costs_two_status_writes_and_repeat_runs_cost_nothing() {
    let project = Project::new();
    project.app(LOG_RUN, "reconcilePeriod: 50ms");
    project.start();
    let mark = project.mark();
    let app = project.reconciled(&project.create("one", json!({})));
    eventually("five runs", || project.runs().len() >= 5);
    assert_eq!(requests(&project, mark), ["patch apps/status 200"; 2]);
    assert_eq!(condition(&app, "Running")["ansibleResult"]["changed"], 1);
    assert_eq!(condition(&app, "Successful")["observedGeneration"], 1);
}

#[test]
fn what_the_role_and_others_write_during_a_run_is_kept() {
    let project = Project::new();
    project.app(&[OWN_STATUS, LOG_RUN, GATE].concat(), "");
    project.start();
    let app = project.create("one", json!({}));
    await_runs(&project, &["one -"]);
    let running = project.cluster.fresh(&app).unwrap();
    assert_eq!(condition(&running, "Running")["reason"], "Running");
    let mut conditions = running["status"]["conditions"].as_array().unwrap().clone();
    conditions.push(json!({"type": "Theirs", "status": "True"}));
    project.cluster.patch_status(&app, json!({"conditions": conditions}));
    open_gate(&project);
    let done = project.reconciled(&app);
    assert_eq!(done["status"]["phase"], "Ready");
    assert_eq!([&condition(&done, "Available")["status"], &condition(&done, "Theirs")["status"]], ["True"; 2]);
}

#[test]
fn a_roles_own_status_write_causes_no_conflict() {
    let project = Project::new();
    project.app(OWN_STATUS, "");
    project.start();
    let mark = project.mark();
    project.reconciled(&project.create("one", json!({})));
    assert!(project.requests_since(mark).iter().all(|request| request.code != 409));
}

#[test]
fn a_failure_is_written_once_and_events_report_it_and_the_recovery() {
    let project = Project::new();
    project.app(&[LOG_RUN, FAIL_WHEN_ASKED].concat(), "");
    project.start();
    let mark = project.mark();
    let app = project.create("one", json!({"size": 2}));
    let message = project.failure(&app)["message"].to_string();
    assert!(["Check the size", "tasks/main.yml:2", "too big"].iter().all(|part| message.contains(part)), "{message}");
    eventually("two retries", || project.runs().len() >= 3);
    // The Event is sent beside the last status write, so either may arrive first.
    let mut made = requests(&project, mark);
    made.sort();
    assert_eq!(made, ["create events/ 201", "patch apps/status 200", "patch apps/status 200"]);

    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"size": 1}})));
    let reasons = || project.list("Event").iter().map(|event| event["reason"].clone()).collect::<Vec<_>>();
    eventually("both Events", || reasons() == ["Failed", "Recovered"]);
}

#[test]
fn forbidden_events_are_tried_once() {
    let project = Project::restricted();
    project.grant(json!([{"apiGroups": [project.group], "resources": ["*"], "verbs": ["*"]}]));
    project.app(FAIL_WHEN_ASKED, "");
    let (operator, mark) = (project.start(), project.mark());
    let app = project.create("one", json!({"size": 2}));
    operator.logged("may not create Events");
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"size": 1}})));
    project.settle();
    assert_eq!(project.requests_since(mark).iter().filter(|request| request.resource == "events").count(), 1);
}

#[test]
fn a_schema_that_prunes_the_conditions_causes_no_more_writes() {
    let project = Project::new();
    project.app(LOG_RUN, "reconcilePeriod: 50ms");
    let mut crd = project.crd_manifest("Strict", &["v1"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"status": {"type": "object"}}});
    project.cluster.install_crd(&crd);
    project.write("watches.yaml", "- {group: @GROUP@, version: v1, kind: Strict, role: app, reconcilePeriod: 50ms}");
    project.start();
    let mark = project.mark();
    project.cluster.create(&project.manifest("v1", "Strict", "one", json!({})));
    eventually("five runs", || project.runs().len() >= 5);
    assert_eq!(project.writes_since(mark).len(), 2);
}

#[test]
fn conditions_that_someone_removed_come_back_with_the_next_run() {
    let project = Project::new();
    project.app(LOG_RUN, "reconcilePeriod: 50ms");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.reconciled(&project.cluster.patch_status(&app, json!({"conditions": []})));
}

#[test]
fn a_kind_without_a_status_subresource_still_runs() {
    let project = Project::new();
    project.write("roles/app/tasks/main.yml", LOG_RUN);
    project.write("watches.yaml", "- {version: v1, kind: ConfigMap, role: app}");
    let operator = project.start();
    let object = project.add("ConfigMap", "one", json!({}));
    await_runs(&project, &["one -"]);
    operator.logged("no status subresource");
    project.cluster.patch(&object, json!({"data": {"a": "b"}}));
    await_runs(&project, &["one -", "one -"]);
}

#[test]
fn a_bad_period_annotation_is_a_failure_until_it_is_mended() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    annotate(&project, &app, "reconcile-period", json!("soon"));
    assert!(project.failure(&app)["message"].to_string().contains("Unable to parse reconcile period annotation"));
    annotate(&project, &app, "reconcile-period", Value::Null);
    project.reconciled(&app);
}
