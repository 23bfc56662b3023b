//! The modules that must also work where the cluster is only in memory, and what the pinned release changes.

use http::StatusCode;
use rolecall_engine::Release;

use super::*;
use crate::AccessKind;
use crate::fake::Fault;

fn pinned(release: &str) -> Fixture {
    let mut registry = Registry::with_builtins();
    crate::register(&mut registry);
    let settings = Settings { kubernetes_core: Release::parse(release).unwrap(), ..Settings::default() };
    Fixture { engine: Engine::new(settings, registry), ..Fixture::new() }
}

/// A node with a pod of each sort, and one on another node.
fn with_node(fixture: Fixture) -> Fixture {
    fixture.add("{apiVersion: v1, kind: Node, metadata: {name: n}, spec: {taints: [{key: old, effect: NoSchedule}]}}");
    for (name, owner, spec) in [
        ("web", "[{kind: ReplicaSet}]", "nodeName: n"),
        ("bare", "[]", "nodeName: n"),
        ("cache", "[{kind: ReplicaSet}]", "nodeName: n, volumes: [{emptyDir: {}}]"),
        ("agent", "[{kind: DaemonSet}]", "nodeName: n, volumes: [{emptyDir: {}}]"),
        ("far", "[{kind: ReplicaSet}]", "nodeName: m"),
    ] {
        let metadata = format!("name: {name}, labels: {{app: {name}}}, ownerReferences: {owner}");
        fixture.add(&format!("{{apiVersion: v1, kind: Pod, metadata: {{{metadata}}}, spec: {{{spec}}}}}"));
    }
    fixture
}

fn pods(fixture: &Fixture) -> Vec<&'static str> {
    ["web", "bare", "cache", "agent", "far"].into_iter().filter(|name| !fixture.get("Pod", name).is_none()).collect()
}

const DRAIN: &str = "
- k8s_drain:
    name: n
    delete_options: {force: true, ignore_daemonsets: true, delete_emptydir_data: true, wait_timeout: 0}
  register: drained
";

#[test]
fn a_drain_takes_what_its_options_allow_or_else_nothing() {
    let fixture = with_node(Fixture::new());
    let refusal = fixture.try_run(&["- k8s_drain: {name: n}"]).0.unwrap();
    assert!(
        ["StatefulSet: shop/bare", "storage: shop/cache", "Pods: shop/agent"].iter().all(|it| refusal.contains(it))
    );
    fixture.run(&[DRAIN, "  check_mode: true\n- assert: {that: drained.changed and '3 Pod' in drained.result}"]);
    assert_eq!((pods(&fixture).len(), fixture.get("Node", "n").at(&["spec", "unschedulable"])), (5, None));

    fixture.run(&["- k8s_drain: {name: n, label_selectors: [app=web], delete_options: {disable_eviction: true}}"]);
    assert_eq!(pods(&fixture), ["bare", "cache", "agent", "far"]);
    let record = fixture.run(&[DRAIN, "- assert: {that: drained.changed and drained.warnings is undefined}"]);
    assert_eq!(pods(&fixture), ["agent", "far"]);
    assert_eq!(record.changes().map(|(_, access)| access.kind).collect::<Vec<_>>(), [AccessKind::Deleted; 2]);
    fixture.run(&[DRAIN, "- assert: {that: not drained.changed}\n- k8s_drain: {name: n, state: uncordon}"]);
    assert_eq!(fixture.get("Node", "n").at(&["spec", "unschedulable"]), None);
}

#[test]
fn a_drain_lets_a_budget_catch_up_and_awaits_its_pods_whatever_their_labels_become() {
    let fixture = with_node(Fixture::new());
    fixture.fake.fail_next("POST", "/eviction", Fault::Refuse(StatusCode::TOO_MANY_REQUESTS));
    fixture.run(&["- k8s_drain: {name: n, pod_selectors: [app=web], delete_options: {wait_timeout: 0}}"]);
    let requests = fixture.fake.take_requests();
    let lists = requests.iter().filter(|request| request.starts_with("GET /api/v1/pods?"));
    assert_eq!(lists.map(|request| request.contains("labelSelector")).collect::<Vec<_>>(), [true, false]);
    assert_eq!(pods(&fixture), ["bare", "cache", "agent", "far"]);
}

#[test]
fn an_older_drain_warns_and_takes_a_daemon_sets_pod_for_its_storage() {
    let fixture = with_node(pinned("5.3.0"));
    fixture.run(&[DRAIN, "- assert: {that: drained.warnings | length == 2}"]);
    assert_eq!(pods(&fixture), ["far"]);
}

#[test]
fn taints_are_added_updated_replaced_and_removed() {
    with_node(Fixture::new()).run(&["
- k8s_taint: {name: n}
  args: '{{ item }}'
  loop:
    - {taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}]}
    - {taints: [{key: a, effect: NoSchedule}]}
    - {taints: [{key: a, effect: NoSchedule, value: x}]}
    - {taints: [{key: a}], state: absent}
    - {taints: [{key: a}], state: absent}
    - {taints: [{key: b, effect: NoSchedule}], replace: true}
  register: steps
- assert:
    that:
      - steps.results | map(attribute='changed') == [true, false, true, true, false, true]
      - steps.results.2.result.spec.taints | map(attribute='value') == [none, none, 'x']
      - steps.results.4.result == {} and steps.results.5.result.api_version == 'v1'
      - steps.results.5.result.spec.taints == [dict(effect='NoSchedule', key='b', time_added=none, value=none)]
"]);
}

#[test]
fn a_service_is_owned_and_its_parameters_beat_its_definition() {
    let fixture = Fixture::new();
    fixture.run(&["
- k8s_service:
    name: web
    namespace: shop
    selector: {app: web}
    definition: {metadata: {name: other}, spec: {selector: {app: other, tier: front}, ports: [{port: 80}]}}
  loop: [1, 2]
  register: made
- assert: {that: made.results.0.changed and not made.results.1.changed}
"]);
    let service = fixture.get("Service", "web");
    assert_eq!(service.get("spec"), Some(&read("{selector: {app: web, tier: front}, ports: [{port: 80}]}").into()));
    assert_eq!(object::items(&service, &["metadata", "ownerReferences"]).len(), 1);
    fixture.run(&["- k8s_service: {name: web, namespace: shop, state: absent}"]);
    assert!(fixture.get("Service", "web").is_none());
}

#[test]
fn a_rollback_passes_over_rollouts_and_the_history_of_others() {
    let fixture = Fixture::new();
    let add = |kind: &str, name: &str, revision: u8, image: &str, stamp: &str, owners: &str| {
        let annotations = format!("deployment.kubernetes.io/revision: '{revision}', kept: as is");
        let metadata =
            format!("name: {name}, labels: {{app: web}}, annotations: {{{annotations}}}, ownerReferences: {owners}");
        let pod = format!("metadata: {{labels: {{app: web}}, annotations: {{{}: {stamp}}}}}", marks::STAMP.key);
        let spec = format!(
            "selector: {{matchLabels: {{app: web}}}}, template: {{{pod}, spec: {{containers: [{{image: {image}}}]}}}}"
        );
        fixture.add(&format!("{{apiVersion: apps/v1, kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}"));
    };
    add("Deployment", "web", 4, "new", "later", "[]");
    let rollback = "- {k8s_rollback: {kind: Deployment, namespace: shop, name: web}, register: back}\n";
    fixture.run(&[rollback, "- assert: {that: not back.changed and 'No rollout history' in back.warnings.0}"]);
    add("ReplicaSet", "first", 1, "old", "early", "[]");
    add("ReplicaSet", "foreign", 2, "theirs", "early", "[{uid: other, controller: true}]");
    add("ReplicaSet", "unrolled", 3, "new", "early", "[]");
    fixture.run(&[rollback, "- assert: {that: back.changed and back.rollback_info.0.method == 'patch'}"]);
    let web = fixture.get("Deployment", "web");
    assert_eq!(object::items(&web, &["spec", "template", "spec", "containers"]), [read("{image: old}").into()]);
    assert_eq!((object::annotation(&web, "kept"), marks::STAMP.of(&web)), (Some("as is"), Some("later")));
    assert!(fixture.try_run(&["- k8s_rollback: {kind: Deployment, namespace: shop}"]).0.unwrap().contains("`name`"));
}

#[test]
fn a_cluster_operator_is_ready_when_it_is_available_and_at_rest() {
    let is_ready = |release, degraded: &str| {
        let fixture = pinned(release);
        let conditions = format!(
            "{{type: Available, status: 'True'}}, {{type: Progressing, status: 'False'}}, {{type: Degraded, status: '{degraded}'}}"
        );
        let head = "apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: dns}";
        fixture.add(&format!("{{{head}, status: {{conditions: [{conditions}]}}}}"));
        let wait =
            "- k8s_info: {api_version: config.openshift.io/v1, kind: ClusterOperator, wait: true, wait_timeout: 0}";
        fixture.try_run(&[wait]).0.is_none()
    };
    assert_eq!([is_ready("5.2.0", "False"), is_ready("5.2.0", "True"), is_ready("5.1.0", "True")], [true, false, true]);
}

#[test]
fn results_are_those_of_the_pinned_release() {
    let tasks = "
- {k8s: {kind: ConfigMap, namespace: shop, name: m, definition: {data: {a: '{{ item }}'}}}, loop: [x, z], register: set}
- {k8s_scale: {kind: StatefulSet, namespace: shop, name: db, replicas: 2, current_replicas: 3}, register: held}
- {k8s_info: {kind: Secret, namespace: shop}, register: denied, ignore_errors: true}
- assert: {that: \"[set.results.1.method, 'warning' in held, 'warnings' in held, denied is failed] == expected\"}
";
    for (release, expected) in [
        ("2.3.2", "[patch, true, false, false]"),
        ("6.2.0", "[update, true, false, true]"),
        ("6.5.0", "[update, false, true, true]"),
    ] {
        let mut fixture = pinned(release);
        fixture.policy.rollout = crate::RolloutPolicy::Never;
        fixture.fake.fail_next("GET", "/secrets", Fault::Refuse(StatusCode::FORBIDDEN));
        fixture.edit(&format!("{{expected: {expected}}}")).run(&[DATABASE, tasks]);
    }
}

#[test]
fn a_kubeconfig_is_merged_entry_by_entry() {
    let fixture = Fixture::new();
    fixture.run(&["
- kubeconfig: {path: config}
  args: '{{ item }}'
  loop:
    - {users: [{name: a, user: {token: first-token}}, {name: b, user: {}}], current_context: one}
    - {users: [{name: a, behavior: keep, user: {token: other-token}}, {name: c, behavior: remove}]}
    - {users: [{name: a, user: {as: admin}}, {name: b, behavior: remove}]}
    - {users: [{name: a, behavior: replace, user: {as: guest}}], dest: copy}
  register: steps
- assert: {that: \"steps.results | map(attribute='changed') == [true, false, true, true]\"}
"]);
    let file = |name| read(&std::fs::read_to_string(fixture.folder.path().join(name)).unwrap());
    let users = |text: &str| yaml::parse(text, Origin::Data).ok();
    assert_eq!(file("config").get("users"), users("[{name: a, user: {token: first-token, as: admin}}]").as_ref());
    assert_eq!(file("copy").get("users"), users("[{name: a, user: {as: guest}}]").as_ref());
    assert_eq!(file("copy").get_str("current-context"), Some("one"));
}

#[test]
fn two_lists_of_one_run_share_no_object() {
    with_node(Fixture::new()).run(&["
- {k8s_info: {kind: Node}, register: first}
- {k8s_info: {kind: Node}, register: second}
- assert: {that: ['first.resources == second.resources', 'first.resources[0] is not sameas second.resources[0]']}
"]);
}
