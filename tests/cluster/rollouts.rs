//! Workloads roll once when configuration that their pods cannot see again has changed, and never otherwise.

use rolecall_tests::{Fault, Project, Relay, Signal, Value, eventually, json, tool};

const STAMP: &str = "ansible.sdk.operatorframework.io/config-rollout";
const SETTINGS: &str = "\
- k8s: {kind: ConfigMap, namespace: @NS@, name: settings, definition: {data: {used: '{{ used }}', other: '{{ other | default(\"-\") }}'}}}
";
const WORKLOAD: &str = "\
- k8s: {definition: '{{ workload }}'}
  args: '{{ how | default({}) }}'
  register: written
  vars:
    workload:
      apiVersion: apps/v1
      kind: '{{ kind | default(\"Deployment\") }}'
      metadata: {name: web, namespace: @NS@}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: '{{ dict(labels=dict(app=\"web\"), annotations=dict(checksum=used) if checksum is defined else none) }}'
          spec:
            containers:
              - {name: web, image: web, env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: used}}}]}
- shell: echo {{ written.changed }} >> $RUN_LOG
";

/// A running operator with one object, and the pod templates that its workload has had.
struct Scene {
    project: Project,
    app: Value,
    kind: String,
}

impl Scene {
    fn new(tasks: [&str; 2], mut spec: Value) -> Self {
        let project = Project::new();
        project.app(&tasks.concat(), "");
        let kind = spec["kind"].as_str().unwrap_or("Deployment").to_owned();
        spec["used"] = json!("a");
        let app = project.create("one", spec);
        Self { project, app, kind }
    }

    fn started(self) -> Self {
        self.project.start();
        self.project.reconciled(&self.app);
        self
    }

    fn workload(&self) -> Value {
        self.project.wait(&self.kind, "web")
    }

    fn template(&self) -> Value {
        self.workload()["spec"]["template"].clone()
    }

    /// Edits the spec, and counts how often that changes the pod template.
    fn rollouts_after(&self, spec: Value) -> usize {
        let events = self.project.cluster.watch("apps/v1", &self.kind, &self.project.ns);
        let mut templates = vec![self.template()];
        self.project.reconciled(&self.project.cluster.patch(&self.app, json!({"spec": spec})));
        // A label of our own marks the end of the events that the run has made.
        let mark = json!(self.workload()["metadata"]["resourceVersion"]);
        self.project.cluster.patch(&self.workload(), json!({"metadata": {"labels": {"mark": mark}}}));
        let events = events.take_while(|event| event["object"]["metadata"]["labels"]["mark"] != mark);
        templates.extend(events.map(|event| event["object"]["spec"]["template"].clone()));
        templates.dedup();
        templates.len() - 1
    }
}

#[test]
fn a_key_in_use_rolls_the_workload_once_and_another_key_does_not_however_it_is_written() {
    let server_side = json!({"apply": true, "server_side_apply": {"field_manager": "role"}});
    for (kind, how) in [
        ("Deployment", json!({})),
        ("StatefulSet", json!({"apply": true})),
        ("DaemonSet", json!({"force": true})),
        ("Deployment", server_side),
    ] {
        let scene = Scene::new([SETTINGS, WORKLOAD], json!({"kind": kind, "how": how})).started();
        assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1, "{how}");
        assert_eq!(scene.rollouts_after(json!({"other": "x"})), 0, "{how}");
        assert_eq!(scene.rollouts_after(json!({"used": "a"})), 1, "{how}");
        if how["force"] != true {
            assert!(scene.project.runs()[1..].iter().all(|changed| changed == "False"), "{how}");
        }
    }
}

#[test]
fn configuration_written_after_the_workload_rolls_it_at_the_end_of_the_run() {
    let scene = Scene::new([WORKLOAD, SETTINGS], json!({})).started();
    assert!(scene.template()["metadata"]["annotations"].is_null());
    assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
    assert_eq!(scene.rollouts_after(json!({"other": "x"})), 0);
}

#[test]
fn a_role_with_its_own_checksum_rolls_once_in_either_order() {
    for tasks in [[SETTINGS, WORKLOAD], [WORKLOAD, SETTINGS]] {
        let scene = Scene::new(tasks, json!({"checksum": true})).started();
        assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
    }
}

#[test]
fn a_kill_between_the_two_writes_loses_no_rollout() {
    let scene = Scene::new([SETTINGS, WORKLOAD], json!({}));
    let (project, relay) = (&scene.project, Relay::new(&scene.project));
    let operator = project.operator().identity(&relay.identity).start();
    project.reconciled(&scene.app);
    relay.spoil("PATCH", "/configmaps", Fault::HoldAnswer);
    let app = project.cluster.patch(&scene.app, json!({"spec": {"used": "b"}}));
    eventually("the new setting", || project.data("settings")["used"] == "b");
    operator.stop(Signal::SIGKILL);
    assert!(scene.template()["metadata"]["annotations"].is_null());

    // The next run writes neither of the two.
    project.app("[]", "");
    project.start();
    project.reconciled(&app);
    assert!(scene.template()["metadata"]["annotations"][STAMP].is_string());
}

/// Leaves the objects as an operator that knows nothing of rollouts would have made them.
fn installed_without_digests() -> Scene {
    let scene = Scene::new([SETTINGS, WORKLOAD], json!({"how": {"apply": true}}));
    let watches = "- {group: @GROUP@, version: v1, kind: App, role: app, rolloutOnConfigChange: POLICY}";
    scene.project.write("watches.yaml", &watches.replace("POLICY", "never"));
    let operator = scene.project.start();
    scene.project.reconciled(&scene.app);
    operator.stop(Signal::SIGTERM);
    assert!(!scene.workload().to_string().contains("config-digests"));
    scene.project.write("watches.yaml", &watches.replace("POLICY", "stale"));
    scene
}

#[test]
fn taking_over_objects_without_digests_restarts_no_pod() {
    let scene = installed_without_digests();
    let template = scene.template();
    scene.project.start();
    eventually("the digests", || scene.workload().to_string().contains("config-digests"));
    assert_eq!(scene.project.settle(), ["True", "False"]);
    assert_eq!(scene.template(), template);
    assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
}

#[test]
fn an_edit_made_during_the_takeover_still_reaches_the_pods() {
    let scene = installed_without_digests();
    let app = scene.project.cluster.patch(&scene.app, json!({"spec": {"used": "b"}}));
    scene.project.start();
    scene.project.reconciled(&app);
    assert!(scene.template()["metadata"]["annotations"][STAMP].is_string());
}

#[test]
fn the_time_in_a_key_rolls_for_no_run_but_one_with_a_new_value_beside_it() {
    let restless = SETTINGS.replace("{{ used }}", "{{ used }} at {{ now().isoformat() }}");
    let scene = Scene::new([&restless, WORKLOAD], json!({})).started();
    assert_eq!(scene.rollouts_after(json!({"other": "x"})), 0);
    assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
    let (project, rolled) = (&scene.project, scene.template());
    project.cluster.mark_ready(&scene.workload());
    eventually("the run that the new status starts", || project.runs().len() >= 4);
    project.settle();
    assert_eq!(scene.template(), rolled);
}

const MANIFESTS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {used: 'USED'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'IMAGE', envFrom: [{configMapRef: {name: settings}}]}]}
";

#[test]
fn a_chart_with_a_random_value_rolls_once_for_new_values_and_not_for_another_run() {
    let helm = format!(
        "- command: {} upgrade --install web {{{{ lookup('env', 'CHART') }}}} -n @NS@ --set used={{{{ used }}}},image={{{{ image }}}}\n",
        tool("helm").display()
    );
    let scene = Scene::new(["", ""], json!({"image": "web"}));
    let project = &scene.project;
    project.app(&helm, "watchDependentResources: false");
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let manifests =
        MANIFESTS.replace("USED", "{{ .Values.used }}{{ randAlphaNum 9 }}").replace("IMAGE", "{{ .Values.image }}");
    project.write("chart/templates/all.yaml", &manifests);
    project.operator().env("CHART", project.home().join("chart")).env("HOME", project.home()).start();
    project.reconciled(&scene.app);
    assert_eq!(scene.rollouts_after(json!({"other": "x"})), 0);
    assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
    assert_eq!(scene.rollouts_after(json!({"used": "c", "image": "new"})), 1);
}

#[test]
fn a_script_sees_the_rollout_that_its_own_write_has_made_necessary() {
    let manifests = MANIFESTS.replace("USED", "{{ used }} at {{ now().isoformat() }}").replace("IMAGE", "web");
    let kubectl = format!("{} --cache-dir=cache -n @NS@", tool("kubectl").display());
    let script =
        format!("- shell: {kubectl} apply -f all.yaml && {kubectl} get deployment web -o json > $RUN_LOG.seen\n");
    let scene = Scene::new(["- template: {src: all.yaml.j2, dest: all.yaml}\n", &script], json!({}));
    scene.project.write("roles/app/templates/all.yaml.j2", &manifests);
    // A later run would hide what the script saw in this one.
    scene
        .project
        .write("watches.yaml", "- {group: @GROUP@, version: v1, kind: App, role: app, watchDependentResources: false}");
    let scene = scene.started();
    assert_eq!(scene.rollouts_after(json!({"other": "x"})), 0);
    assert_eq!(scene.rollouts_after(json!({"used": "b"})), 1);
    assert!(std::fs::read_to_string(scene.project.home().join("runs.log.seen")).unwrap().contains(STAMP));
}
