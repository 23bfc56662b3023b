//! Each key of `watches.yaml` has its effect.

use rolecall_tests::{Project, eventually, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note, await_runs};

#[test]
fn a_bad_file_stops_the_start_with_its_line_and_cause() {
    let project = Project::new();
    project.app(LOG_RUN, "manageStatus: maybe");
    let operator = project.operator().spawn();
    assert!(!operator.wait().success());
    operator.logged("watches.yaml:5: manageStatus must be true or false");
}

#[test]
fn an_unknown_key_is_a_warning_with_the_nearest_name() {
    let project = Project::new();
    project.app(LOG_RUN, "manageStatuss: false");
    let operator = project.start();
    project.reconciled(&project.create("one", json!({})));
    operator.logged("watches.yaml:5: a watch has no key 'manageStatuss'; did you mean 'manageStatus'?");
}

#[test]
fn a_playbook_serves_a_kind_with_vars_from_the_environment() {
    let project = Project::new();
    project.app(LOG_RUN, "playbook: site.yml\nvars:\n  note: ${NOTE}");
    project.write("site.yml", "- {hosts: localhost, roles: [app]}");
    project.operator().env("NOTE", "expanded").start();
    project.reconciled(&project.create("one", json!({"note": "beaten"})));
    assert_eq!(project.runs(), ["one expanded"]);
}

#[test]
fn a_broken_role_fails_only_its_own_objects() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    project.crd("Tool", &["v1"]);
    project.write("roles/tool/tasks/main.yml", "- debug: {msg: [a}");
    let watch = |kind, role| format!("- {{group: @GROUP@, version: v1, kind: {kind}, role: {role}}}\n");
    project.write("watches.yaml", &(watch("Tool", "tool") + &watch("App", "app")));
    project.start();
    let failure = project.failure(&project.cluster.create(&project.manifest("v1", "Tool", "broken", json!({}))));
    assert!(failure["message"].as_str().unwrap().contains("tool/tasks/main.yml:1"), "{failure}");
    project.reconciled(&project.create("one", json!({})));
}

#[test]
fn snake_case_can_be_turned_off_and_spec_text_made_literal() {
    let project = Project::new();
    let tasks = format!("- set_fact: {{note: '{{{{ myNote }}}}'}}\n{CONFIG_MAP}");
    project.app(&tasks, "snakeCaseParameters: false\nmarkUnsafe: true");
    project.start();
    project.create("one", json!({"myNote": "a{{ 1 }}"}));
    await_note(&project, "a{{ 1 }}");
}

#[test]
fn a_spec_may_call_a_lookup_only_when_mark_unsafe_is_false() {
    let spec = json!({"note": "{{ lookup('env', 'ANSIBLE_GATHERING') }}"});
    let (guarded, trusting) = (Project::new(), Project::new());
    for (project, keys) in [(&guarded, ""), (&trusting, "markUnsafe: false")] {
        project.app(CONFIG_MAP, keys);
        project.start();
    }
    assert!(guarded.failure(&guarded.create("one", spec.clone()))["message"].to_string().contains("markUnsafe"));
    trusting.create("one", spec);
    await_note(&trusting, "explicit");
}

#[test]
fn the_reconcile_period_repeats_runs() {
    let project = Project::new();
    project.app(LOG_RUN, "reconcilePeriod: 50ms\nmaxRunnerArtifacts: 3");
    project.start();
    project.create("one", json!({}));
    eventually("three runs", || project.runs().len() >= 3);
}

#[test]
fn an_unmanaged_status_is_never_written() {
    let project = Project::new();
    project.app(LOG_RUN, "manageStatus: false");
    project.start();
    let app = project.create("one", json!({}));
    await_runs(&project, &["one -"]);
    project.settle();
    assert!(project.cluster.fresh(&app).unwrap()["status"].is_null());
}

#[test]
fn annotations_start_a_run_when_asked_to_but_labels_do_not() {
    let project = Project::new();
    project.app(LOG_RUN, "watchAnnotationsChanges: true");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.cluster.patch(&app, json!({"metadata": {"annotations": {"a": "b"}}}));
    await_runs(&project, &["one -", "one -"]);
    project.cluster.patch(&app, json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(project.settle().len(), 2);
}

#[test]
fn dependents_can_be_left_unwatched() {
    for keys in ["watchDependentResources: false", "blacklist: [{version: v1, kind: ConfigMap}]"] {
        let project = Project::new();
        project.app(&[CONFIG_MAP, LOG_RUN].concat(), keys);
        project.start();
        project.reconciled(&project.create("one", json!({})));
        project.cluster.delete(&project.wait("ConfigMap", "one"));
        assert_eq!(project.settle(), ["one -"], "{keys}");
    }
}

#[test]
fn cluster_scoped_dependents_are_watched_when_asked() {
    let project = Project::new();
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: @NS@-made}}";
    project.app(&format!("- k8s: {{definition: {role}}}\n{LOG_RUN}"), "watchClusterScopedResources: true");
    project.start();
    project.reconciled(&project.create("one", json!({})));
    let made =
        || project.cluster.get("rbac.authorization.k8s.io/v1", "ClusterRole", "", &format!("{}-made", project.ns));
    project.cluster.delete(&made().unwrap());
    eventually("the ClusterRole to be made again", made);
}

#[test]
fn what_a_role_reads_can_be_watched() {
    let project = Project::new();
    let read =
        "- set_fact: {note: \"{{ lookup('k8s', kind='ConfigMap', namespace='@NS@', resource_name='in').data.a }}\"}\n";
    project.app(&[read, CONFIG_MAP].concat(), "watchReadResources: true");
    let input = project.add("ConfigMap", "in", json!({"data": {"a": "old"}}));
    project.start();
    project.reconciled(&project.create("one", json!({})));
    project.cluster.patch(&input, json!({"data": {"a": "new"}}));
    await_note(&project, "new");
}

#[test]
fn an_object_is_served_only_while_the_selector_matches() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, LOG_RUN].concat(), "selector: {matchLabels: {tier: gold}}");
    project.start();
    let app = project.create("one", json!({"note": "a"}));
    project.cluster.patch(&app, json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"note": "b"}}));
    project.reconciled(&app);
    project.cluster.patch(&app, json!({"metadata": {"labels": {"tier": "tin"}}}));
    project.settle();
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    assert_eq!(project.settle(), ["one b"]);
}

#[test]
fn task_order_decides_whether_a_late_fact_is_computed_early() {
    let tasks = "- debug: {msg: '{{ late }}'}\n- set_fact: {late: 1}";
    let (early, literal) = (Project::new(), Project::new());
    for (project, keys) in [(&early, ""), (&literal, "taskOrder: file")] {
        project.app(tasks, keys);
        project.start();
    }
    early.reconciled(&early.create("one", json!({})));
    assert!(literal.failure(&literal.create("one", json!({})))["message"].to_string().contains("'late' is undefined"));
}

#[test]
fn rollouts_can_be_widened_to_any_use_and_are_reported() {
    let project = Project::new();
    let deployment = "\
- k8s:
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: @NS@}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            volumes: [{name: conf, configMap: {name: one}}]
            containers: [{name: web, image: web, volumeMounts: [{name: conf, mountPath: /conf}]}]
";
    project.app(&[CONFIG_MAP, deployment].concat(), "rolloutOnConfigChange: always");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    let before = project.wait("Deployment", "web");
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    assert_ne!(project.wait("Deployment", "web")["spec"]["template"], before["spec"]["template"]);
    eventually("an Event", || project.list("Event").iter().any(|event| event["reason"] == "RolledOut"));
}
