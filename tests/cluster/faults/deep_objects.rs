//! Objects that are nested far deeper than JSON readers go by default.

use rolecall_tests::{Project, eventually, json};

use crate::snippets::{LOG_RUN, await_runs};

/// Nearly the API server's limit, and too deep for the tests' own JSON.
const DEPTH: usize = 9_900;

/// Creates the Part `name`, whose spec has `end` at the bottom.
fn create_part(project: &Project, name: &str, end: &str) {
    let deep = ["[".repeat(DEPTH), "]".repeat(DEPTH)].join(end);
    let part = project.manifest("v1", "Part", name, json!({"deep": "@DEEP@"}));
    let body = part.to_string().replace(r#""@DEEP@""#, &deep);
    let path = project.cluster.path(&format!("{}/v1", project.group), "Part", &project.ns);
    assert_eq!(project.cluster.request("POST", &path, "application/json", &body.into()).unwrap().code, 201);
}

#[test]
fn a_deep_object_is_listed_watched_and_patched() {
    let project = Project::new();
    project.crd("Part", &["v1"]);
    create_part(&project, "a", "1");
    let tasks = "
- {k8s_info: {api_version: @GROUP@/v1, kind: Part, namespace: @NS@}, register: parts}
- k8s: {api_version: @GROUP@/v1, kind: Part, namespace: @NS@, name: a, definition: {spec: {note: seen}}}
  register: patched
  failed_when: patched.result.spec.note != 'seen'
- set_fact: {note: '{{ parts.resources | map(attribute=\"metadata.name\") | join }}'}
";
    project.app(&[tasks, LOG_RUN].concat(), "watchReadResources: true");
    let operator = project.start();
    project.reconciled(&project.create("one", json!({})));
    await_runs(&project, &["one a"]);
    create_part(&project, "b", "2");
    eventually("a run for the second part", || project.runs().contains(&"one ab".into()));
    operator.assert_running();
}

#[test]
fn a_watched_object_that_is_deep_has_its_failure_told_and_its_finalizer_run() {
    let project = Project::new();
    project.crd("Part", &["v1"]);
    let tasks = "- debug: {msg: '{{ deep | to_json | from_json }}'}\n  when: note is undefined\n";
    project.write("roles/app/tasks/main.yml", &[tasks, LOG_RUN].concat());
    let finalizer = "finalizer: {name: example.com/f, vars: {note: bye}}";
    project.write("watches.yaml", &format!("- {{group: @GROUP@, version: v1, kind: Part, role: app, {finalizer}}}"));
    project.start();
    create_part(&project, "a", "1");
    let event = eventually("an Event", || project.list("Event").pop());
    assert!(event["message"].to_string().contains("levels"), "{event}");
    let path = project.cluster.path_of(&project.manifest("v1", "Part", "a", json!({})));
    let code = |method| project.cluster.request(method, &path, "application/json", &json!(null)).unwrap().code;
    code("DELETE");
    eventually("the object to go", || code("GET") == 404);
    assert_eq!(project.runs(), ["a bye"]);
}
