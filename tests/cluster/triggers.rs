//! What starts a run, in what order, and how many at once.

use rolecall_tests::{Project, Signal, Value, condition, eventually, json};

use crate::snippets::{CONFIG_MAP, GATE, LOG_RUN, annotate, await_runs, open_gate};

#[test]
fn each_run_logs_its_trigger() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    let operator = project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.reconciled(&project.cluster.patch(&app, json!({"spec": {"note": "b"}})));
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    operator.logged(r#""trigger":"spec changed""#);
    let line: Value = serde_json::from_str(&operator.logged(&format!("ConfigMap {}/one deleted", project.ns))).unwrap();
    assert_eq!([&line["level"], &line["name"], &line["msg"]], ["info", "one", "Run started"]);
}

#[test]
fn an_edit_goes_ahead_of_the_objects_found_at_the_start() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE].concat(), "");
    let [_, _, last] = ["a", "b", "c"].map(|name| project.create(name, json!({})));
    let limit = format!("MAX_CONCURRENT_RECONCILES_APP_{}", project.group.replace('.', "_").to_uppercase());
    let operator = project.operator().arg("--max-concurrent-reconciles=8").env(&limit, "1").start();
    await_runs(&project, &["a -"]);
    project.cluster.patch(&last, json!({"spec": {"note": "edited"}}));
    let is_fourth_trigger = |line: &str| line.starts_with("workqueue_adds_total") && line.ends_with(" 4");
    eventually("the edit to be seen", || operator.metrics().lines().any(is_fourth_trigger));
    open_gate(&project);
    await_runs(&project, &["a -", "c edited", "b -"]);
}

#[test]
fn runs_that_wait_or_hang_make_room_for_the_next() {
    let project = Project::new();
    let hang = "- {command: sleep 600, when: note == 'command'}\n- {pause: {seconds: 600}, when: note == 'wait'}\n";
    project.app(hang, "");
    let operator = project.operator().arg("--graceful-shutdown-timeout=1ms").start();
    let limit = std::thread::available_parallelism().unwrap().get().max(16);
    for note in ["command", "wait"] {
        (0..limit).for_each(|number| drop(project.create(&format!("{note}-{number}"), json!({"note": note}))));
    }
    project.reconciled(&project.create("quick", json!({"note": "none"})));
    operator.stop(Signal::SIGTERM);
}

#[test]
fn only_the_listed_namespaces_are_served() {
    let project = Project::new();
    let (listed, unlisted) = (project.namespace("listed"), project.namespace("unlisted"));
    project.app(LOG_RUN, "");
    project.operator().env("WATCH_NAMESPACE", format!("{}, {listed},", project.ns)).start();
    for (name, namespace) in [("out", unlisted), ("in", listed)] {
        let mut manifest = project.manifest("v1", "App", name, json!({}));
        manifest["metadata"]["namespace"] = json!(namespace);
        project.cluster.create(&manifest);
    }
    await_runs(&project, &["in -"]);
    assert_eq!(project.settle(), ["in -"]);
}

#[test]
fn a_paused_object_waits_and_resuming_is_a_trigger() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    annotate(&project, &app, "paused", json!("true"));
    project.until(&app, "paused", |now| condition(now, "Running")["reason"] == "Paused");
    annotate(&project, &app, "paused", Value::Null);
    project.reconciled(&app);
    assert_eq!(project.runs(), ["one -", "one -"]);
}

#[test]
fn a_period_annotation_takes_effect_when_it_is_set() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    project.start();
    annotate(&project, &project.reconciled(&project.create("one", json!({}))), "reconcile-period", json!("50ms"));
    eventually("four runs", || project.runs().len() >= 4);
}

#[test]
fn requeue_after_beats_the_period_and_leaves_the_object_running() {
    let project = Project::new();
    project.app(&[LOG_RUN, "- requeue_after: {time: 1s}"].concat(), "");
    let operator = project.operator().arg("--reconcile-period=0s").start();
    let app = project.create("one", json!({}));
    operator.logged(r#""trigger":"requeue_after""#);
    assert_eq!(condition(&project.cluster.fresh(&app).unwrap(), "Running")["reason"], "Running");
}

#[test]
fn a_runs_own_update_of_an_object_without_a_generation_starts_the_next_stage() {
    let project = Project::new();
    let tasks = "\
- set_fact: {note: '{{ __configmap.data.stage | default(\"new\") }}'}
- k8s: {kind: ConfigMap, name: one, namespace: @NS@, definition: {data: {stage: done}}}
";
    project.write("roles/app/tasks/main.yml", &[tasks, LOG_RUN].concat());
    project.write("watches.yaml", "- {version: v1, kind: ConfigMap, role: app, finalizer: {name: a.io/f, role: app}}");
    project.start();
    project.add("ConfigMap", "one", json!({}));
    await_runs(&project, &["one new", "one done"]);
    assert_eq!(project.settle().len(), 2);
}

#[test]
fn an_object_that_keeps_triggering_itself_is_slowed_and_the_cause_is_named() {
    let project = Project::new();
    let stamp = "\
- name: Note the time
  k8s: {api_version: @GROUP@/v1, kind: App, name: one, namespace: @NS@, definition: {spec: {at: 'at {{ now() }}'}}}
";
    project.app(stamp, "");
    let operator = project.start();
    project.create("one", json!({}));
    let warning = operator.logged("keeps triggering itself");
    assert!(warning.contains("Note the time") && warning.contains("spec.at"), "{warning}");
}
