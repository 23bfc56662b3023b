//! The requests that runs save, and that saving them is safe.

use rolecall_tests::{Mark, Project, Relay, Value, eventually, json, secret_value};

use crate::snippets::{CONFIG_MAP, GATE, LOG_RUN, await_note, await_runs, open_gate};

/// Makes up a password unless one is stored, and logs the one that it has used.
const PASSWORD: &str = "
- {k8s_info: {kind: Secret, namespace: @NS@, name: password}, register: found}
- k8s: {kind: Secret, namespace: @NS@, name: password, definition: {stringData: {k: \"{{ lookup('password', '/dev/null chars=digits') }}\"}}}
  when: not found.resources
- shell: echo {{ lookup('k8s', kind='Secret', namespace='@NS@', resource_name='password').data.k | b64decode }} >> $RUN_LOG
";

const WEB: &str = "
- k8s:
    apply: '{{ apply | default(false) }}'
    wait: '{{ wait | default(false) }}'
    wait_sleep: '{{ sleep | default(600) }}'
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: '{{ ansible_operator_meta.name }}', namespace: @NS@}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 0.5}}}]}
  register: web
- shell: echo {{ web.changed }} {{ web.result.spec.replicas }} >> $RUN_LOG
";

fn run_again(project: &Project, app: &Value, round: u32) -> Value {
    project.reconciled(&project.cluster.patch(app, json!({"spec": {"round": round}})))
}

/// The operator's requests for anything but its own objects, once it has come to rest.
fn requests(project: &Project, mark: Mark) -> Vec<String> {
    project.settle();
    let requests = project.requests_since(mark).into_iter().filter(|request| request.resource != "apps");
    requests.map(|request| format!("{} {}", request.verb, request.resource)).collect()
}

#[test]
fn a_new_object_costs_its_creates_and_a_repeat_run_nothing() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, WEB].concat(), "");
    project.start();
    project.reconciled(&project.create("first", json!({})));
    project.settle();
    let mark = project.mark();
    let apps = [project.create("patched", json!({})), project.create("applied", json!({"apply": true}))];
    for app in &apps {
        project.reconciled(app);
        // Another controller's annotation starts a run, but gives it nothing to do.
        let web = project.wait("Deployment", app["metadata"]["name"].as_str().unwrap());
        project.cluster.patch(&web, json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}}}));
        run_again(&project, app, 1);
    }
    let mut made = requests(&project, mark);
    made.sort();
    assert_eq!(made, ["create configmaps", "create configmaps", "create deployments", "create deployments"]);
    assert_eq!(project.runs().last().unwrap(), "False 1");
}

#[test]
fn a_write_to_an_unwatched_object_is_skipped_only_after_a_look_at_it() {
    let project = Project::new();
    project.app(CONFIG_MAP, "watchDependentResources: false");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.settle();
    let mark = project.mark();
    run_again(&project, &app, 1);
    assert_eq!(requests(&project, mark), ["get configmaps"]);
    project.cluster.patch(&project.wait("ConfigMap", "one"), json!({"data": {"note": "drifted"}}));
    run_again(&project, &app, 2);
    assert_eq!(project.data("one")["note"], "a");
}

#[test]
fn a_stalled_watch_never_makes_a_role_generate_a_second_password() {
    let project = Project::new();
    project.app(PASSWORD, "");
    let relay = Relay::new(&project);
    relay.stall_watches("/secrets");
    project.operator().identity(&relay.identity).start();
    let app = project.reconciled(&project.create("one", json!({})));
    run_again(&project, &app, 1);
    project.reconciled(&project.create("two", json!({})));
    let first = secret_value(&project.wait("Secret", "password"), "k");
    assert_eq!(project.runs(), [first.as_str(); 3]);

    // What the cache said while it was stale is put right by another run.
    project.cluster.patch(&project.wait("Secret", "password"), json!({"stringData": {"k": "rotated"}}));
    run_again(&project, &app, 2);
    relay.release();
    eventually("a run with the new password", || project.runs().last().unwrap() == "rotated");
}

#[test]
fn an_object_that_the_watch_has_not_seen_yet_is_patched_and_not_adopted() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    project.reconciled(&project.create("first", json!({})));
    project.settle();
    relay.stall_watches("/configmaps");
    project.add("ConfigMap", "one", json!({"data": {"theirs": "kept"}}));
    project.reconciled(&project.create("one", json!({"note": "a"})));
    assert_eq!(project.data("one"), json!({"theirs": "kept", "note": "a"}));
    assert!(project.wait("ConfigMap", "one")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_run_sees_its_own_deletion_and_the_real_status_whatever_the_watch_says() {
    let project = Project::new();
    let reads = "
- {k8s: {kind: ConfigMap, namespace: @NS@, name: one, state: absent}, when: round is defined}
- {k8s_info: {kind: ConfigMap, namespace: @NS@, name: one}, register: map}
- {k8s_info: {kind: Deployment, namespace: @NS@, name: one}, register: web}
- shell: echo {{ map.resources | length }} {{ web.resources.0.status.readyReplicas | default(0) }} >> $RUN_LOG
";
    project.app(&[CONFIG_MAP, WEB, reads].concat(), "");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.settle();
    relay.stall_watches("/configmaps");
    relay.stall_watches("/deployments");
    project.cluster.mark_ready(&project.wait("Deployment", "one"));
    project.cluster.patch(&app, json!({"spec": {"round": 1}}));
    await_runs(&project, &["True 1", "1 0", "False 1", "0 1"]);
}

#[test]
fn a_write_on_a_stale_base_is_retried_and_what_others_changed_is_not_counted() {
    let project = Project::new();
    let tasks = CONFIG_MAP.to_owned() + "  register: map\n- shell: echo {{ map.changed }} >> $RUN_LOG\n";
    project.app(&tasks, "");
    let relay = Relay::new(&project);
    project.operator().identity(&relay.identity).start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.settle();
    relay.stall_watches("/configmaps");
    project.cluster.patch(&project.wait("ConfigMap", "one"), json!({"data": {"note": "b", "theirs": "x"}}));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    assert_eq!(project.runs(), ["True", "False"]);
}

#[test]
fn a_status_that_the_schema_prunes_is_sent_once() {
    let project = Project::new();
    let status =
        "- k8s_status: {api_version: @GROUP@/v1, kind: App, namespace: @NS@, name: one, status: {pruned: x}}\n";
    project.app(&[status, LOG_RUN].concat(), "manageStatus: false\nreconcilePeriod: 200ms");
    let mut crd = project.crd_manifest("App", &["v1"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"status": {"type": "object"}});
    project.cluster.install_crd(&crd);
    project.start();
    let mark = project.mark();
    project.create("one", json!({}));
    eventually("four runs", || project.runs().len() >= 4);
    assert_eq!(project.writes_since(mark).iter().filter(|write| write.subresource == "status").count(), 1);
}

#[test]
fn waits_wake_on_events_long_before_their_next_look() {
    let project = Project::new();
    let until = "
- k8s_info: {kind: Secret, namespace: @NS@, name: awaited}
  register: found
  until: found.resources
  delay: 600
";
    project.app(&[WEB, until, CONFIG_MAP].concat(), "");
    project.start();
    project.create("one", json!({"wait": true, "note": "done"}));
    project.cluster.mark_ready(&project.wait("Deployment", "one"));
    await_runs(&project, &["True 1"]);
    project.settle();
    project.add("Secret", "awaited", json!({}));
    await_note(&project, "done");
}

#[test]
fn where_watching_is_forbidden_waits_poll_and_it_is_said_once() {
    let project = Project::restricted();
    project.app(WEB, "");
    project.grant(json!([
        {"apiGroups": [project.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "create"]},
    ]));
    let operator = project.start();
    let app = project.create("one", json!({"wait": true, "sleep": 1}));
    operator.logged("Watching is forbidden");
    project.cluster.mark_ready(&project.wait("Deployment", "one"));
    project.reconciled(&app);
    assert_eq!(operator.log().matches("Watching is forbidden").count(), 1);
}

#[test]
fn an_object_that_is_read_and_written_back_conflicts_with_an_edit_but_not_with_a_new_status() {
    let write_back = "
- k8s: {definition: \"{{ web.result | combine(dict(spec=dict(paused=true)), recursive=true) }}\"}
  register: back
  ignore_errors: true
- shell: echo {{ back.reason | default('written') }} >> $RUN_LOG
";
    for (is_edited, outcome) in [(false, "written"), (true, "Conflict")] {
        let project = Project::new();
        project.app(&[WEB, GATE, write_back].concat(), "watchDependentResources: false");
        project.start();
        project.create("one", json!({}));
        let web = project.cluster.mark_ready(&project.wait("Deployment", "one"));
        project.cluster.patch(&web, json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}}}));
        if is_edited {
            project.cluster.patch(&web, json!({"spec": {"replicas": 2}}));
        }
        open_gate(&project);
        await_runs(&project, &["True 1", outcome]);
    }
}

#[test]
fn an_object_that_a_run_deletes_and_makes_again_gets_a_moment_to_go() {
    let project = Project::new();
    let delete = "- k8s: {kind: ConfigMap, namespace: @NS@, name: one, state: absent}\n";
    project.app(&[delete, CONFIG_MAP].concat(), "watchDependentResources: false");
    let old = project.add("ConfigMap", "one", json!({}));
    project.cluster.patch(&old, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    project.start();
    let mark = project.mark();
    let app = project.create("one", json!({"note": "new"}));
    let reads = || {
        project
            .requests_since(mark)
            .into_iter()
            .filter(|request| request.resource == "configmaps" && request.verb == "get")
    };
    eventually("a second look after the delete", || reads().count() > 2);
    project.cluster.patch(&old, json!({"metadata": {"finalizers": null}}));
    project.reconciled(&app);
    assert_eq!(project.data("one")["note"], "new");
}

#[test]
fn runs_that_start_together_ask_for_a_groups_kinds_once() {
    let project = Project::new();
    project.app(WEB, "");
    let apps: Vec<Value> = (0..5).map(|number| project.create(&format!("app-{number}"), json!({}))).collect();
    let mark = project.mark();
    project.operator().arg("--max-concurrent-reconciles=5").start();
    apps.iter().for_each(|app| drop(project.reconciled(app)));
    assert_eq!(project.requests_since(mark).iter().filter(|request| request.uri == "/apis/apps/v1").count(), 1);
}
