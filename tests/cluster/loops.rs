//! The items of a `k8s` loop are in flight together, but only where their order cannot show.

use rolecall_tests::{Fault, Operator, Project, Relay, Signal, Value, eventually, json, name_of};

/// A loop over the ConfigMaps `m0` to `m7`, to which more keywords can be added.
const MAPS: &str = "
- k8s:
    state: '{{ state | default(\"present\") }}'
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: '{{ item }}', namespace: @NS@}
      data: {note: '{{ text | default(note) }}'}
  loop: '{{ names | default([\"m0\", \"m1\", \"m2\", \"m3\", \"m4\", \"m5\", \"m6\", \"m7\"]) }}'
  register: made
";
/// Logs a letter for each item: `c`hanged, `o`k, `s`kipped or `f`ailed.
const LOG_RESULTS: &str = "
- shell: >-
    echo {% for it in made.results %}{{ 's' if it is skipped else 'f' if it is failed else 'c' if it is changed else 'o' }}{% endfor %}
    >> $RUN_LOG
";
/// A Deployment whose pods take their environment from `m1` and `m2`.
const WORKLOAD: &str = "
- k8s:
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: @NS@}
      spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: '{{ pod }}'}}
  vars:
    pod: {containers: [{name: web, image: web, envFrom: [{configMapRef: {name: m1}}, {configMapRef: {name: m2}}]}]}
";

fn relayed(project: &Project, tasks: &str) -> (Relay, Operator) {
    project.app(&[tasks, LOG_RESULTS].concat(), "");
    let relay = Relay::new(project);
    let operator = project.operator().identity(&relay.identity).start();
    (relay, operator)
}

/// The results of the first run after `change` that changes something. An earlier run's second pass may come first.
fn results_after(project: &Project, change: impl FnOnce() -> Value) -> String {
    let before = project.runs().len();
    change();
    eventually("a run to end", || project.runs().into_iter().skip(before).find(|run| run.contains('c')))
}

fn notes(project: &Project) -> Vec<String> {
    let note = |map: &Value| format!("{}={}", name_of(map), map["data"]["note"].as_str().unwrap());
    project.list("ConfigMap").iter().map(note).collect()
}

/// Has the server get the second write with this method only at the next release.
fn hold_second(relay: &Relay, method: &str) {
    [Fault::Pass, Fault::HoldRequest].into_iter().for_each(|fault| relay.spoil(method, "/configmaps", fault));
}

/// Checks that no create passes the second one of a new object's run, and gives that run's results.
fn assert_one_by_one(project: &Project, relay: &Relay, spec: Value) -> String {
    results_after(project, || {
        hold_second(relay, "POST");
        let app = project.create("one", spec);
        eventually("the second create", || relay.is_spent());
        project.settle();
        assert_eq!(relay.arrivals("POST", "/configmaps").len(), 2);
        relay.release();
        app
    })
}

#[test]
fn creates_updates_and_deletions_pass_a_slow_item_and_results_keep_their_order() {
    let project = Project::new();
    let tasks = "
- k8s:
    state: '{{ state }}'
    apply: true
    definition: \"{{ lookup('template', 'map.j2') | from_yaml }}\"
  loop: '{{ range(8) | list }}'
  when: item != 3
  register: made
  failed_when: made.result.metadata.name | default('m%d' % item) != 'm%d' % item
";
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m{{ item }}, namespace: @NS@}, data: {note: {{ 'same' if item == 5 else note }} } }";
    project.write("roles/app/templates/map.j2", template);
    let (relay, _) = relayed(&project, tasks);
    let app = project.manifest("v1", "App", "one", json!({}));
    for (method, spec, last, expected) in [
        ("POST", json!({"state": "present", "note": "a"}), json!({"note": "a"}), "cccscccc"),
        ("PATCH", json!({"note": "b"}), json!({"note": "b"}), "cccscocc"),
        ("DELETE", json!({"state": "absent"}), Value::Null, "cccscccc"),
    ] {
        let results = results_after(&project, || {
            hold_second(&relay, method);
            let app = match method {
                "POST" => project.create("one", spec),
                _ => project.cluster.patch(&app, json!({"spec": spec})),
            };
            eventually("later items to pass", || ["m6", "m7"].iter().any(|name| project.data(name) == last));
            eventually("an item to be held", || relay.is_spent());
            relay.release();
            app
        });
        assert_eq!(results, expected, "{method}");
    }
    assert_eq!(relay.arrivals("POST", "/configmaps").len(), 7);
    assert_eq!(notes(&project), [""; 0]);
}

#[test]
fn a_refused_item_is_tried_again_in_its_turn_and_a_lost_answer_is_not() {
    let project = Project::new();
    let (relay, _) = relayed(&project, MAPS);
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    relay.spoil("PATCH", "/configmaps/m3", Fault::Answer(403));
    relay.spoil("PATCH", "/configmaps/m5", Fault::LoseAnswer);
    assert_eq!(results_after(&project, || project.cluster.patch(&app, json!({"spec": {"note": "b"}}))), "cccccccc");
    assert_eq!(["/configmaps/m3", "/configmaps/m5"].map(|path| relay.arrivals("PATCH", path).len()), [2, 1]);
    assert!(notes(&project).iter().all(|note| note.ends_with("=b")));
}

#[test]
fn a_failed_item_does_not_end_the_loop_but_an_undefined_variable_does() {
    for keywords in [
        "  vars: {text: \"{{ missing if item == 'm5' else 'a' }}!\"}\n",
        "  vars: {text: a!}\n  delay: \"{{ missing if item == 'm5' else 1 }}\"\n",
    ] {
        let project = Project::new();
        let _running = relayed(&project, &[&MAPS.replace("text | default(note)", "text"), keywords].concat());
        let names = ["m0", "m1", "Not Valid", "m3", "m4", "m5", "m6", "m7"];
        project.failure(&project.create("one", json!({"names": names})));
        assert_eq!(notes(&project), ["m0=a!", "m1=a!", "m3=a!", "m4=a!"], "{keywords}");
    }
}

#[test]
fn of_two_items_with_one_name_the_later_counts() {
    let project = Project::new();
    let keywords = "  vars: {text: 'at {{ place }}'}\n  loop_control: {index_var: place}\n";
    let (relay, _) = relayed(&project, &[MAPS, keywords].concat());
    let names = ["m0", "m1", "m1", "m2", "m1", "m0"];
    assert_eq!(assert_one_by_one(&project, &relay, json!({"names": names, "note": ""})), "cccccc");
    assert_eq!(notes(&project), ["m0=at 5", "m1=at 4", "m2=at 3"]);
}

#[test]
fn an_item_that_could_see_an_earlier_one_keeps_its_turn() {
    let count = "query('k8s', kind='ConfigMap', namespace='@NS@') | length";
    let counted = |text: &str| format!("  vars: {{text: \"{{{{ {text} }}}}\"}}\n");
    let cases = [
        (counted("made.result.metadata.name | default('none')"), "cccccccc", "m7=m6"),
        (counted("vars.made.result.metadata.name | default('none')"), "cccccccc", "m7=m6"),
        (counted(&format!("'n%d' % {count}")), "cccccccc", "m7=n7"),
        (counted("lookup('template', 'count.j2') | trim"), "cccccccc", "m7=n7"),
        (format!("  when: {count} < 3\n"), "cccsssss", "m2=a"),
        (format!("  changed_when: {count} < 3\n"), "ccoooooo", "m7=a"),
        ("  loop_control: {break_when: item == 'm3'}\n".into(), "cccc", "m3=a"),
    ];
    let check = |(keywords, results, last): &(String, &str, &str)| {
        let project = Project::new();
        project.write("roles/app/templates/count.j2", &format!("n{{{{ {count} -}}}}"));
        let (relay, _) = relayed(&project, &[MAPS, keywords].concat());
        assert_eq!(assert_one_by_one(&project, &relay, json!({"note": "a"})), *results, "{keywords}");
        assert_eq!(notes(&project).last().unwrap(), last, "{keywords}");
    };
    std::thread::scope(|scope| cases.iter().for_each(|case| drop(scope.spawn(move || check(case)))));
}

#[test]
fn under_a_quota_the_first_items_get_in() {
    let project = Project::new();
    let quota = project.add("ResourceQuota", "few", json!({"spec": {"hard": {"configmaps": "3"}}}));
    project.cluster.patch_status(&quota, json!({"hard": {"configmaps": "3"}, "used": {"configmaps": "0"}}));
    let (relay, _) = relayed(&project, &[MAPS, "  ignore_errors: true\n"].concat());
    assert_eq!(assert_one_by_one(&project, &relay, json!({"note": "a"})), "cccfffff");
    assert_eq!(notes(&project), ["m0=a", "m1=a", "m2=a"]);
}

#[test]
fn an_operator_that_cannot_see_quotas_creates_one_by_one_and_is_refused_nothing() {
    let project = Project::restricted();
    project.grant(json!([
        {"apiGroups": [project.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps", "events"], "verbs": ["*"]},
    ]));
    let ((relay, _), mark) = (relayed(&project, MAPS), project.mark());
    assert_eq!(assert_one_by_one(&project, &relay, json!({"note": "a"})), "cccccccc");
    assert!(project.requests_since(mark).iter().all(|request| request.resource != "resourcequotas"));
}

#[test]
fn the_order_is_kept_for_writes_that_bear_on_others_of_their_kind() {
    let pod = json!({"spec": {"containers": [{"name": "web", "image": "web"}]}});
    let policy =
        json!({"apiVersion": "networking.k8s.io/v1", "spec": {"podSelector": {"matchLabels": {"app": "web"}} }});
    for (kind, path, method, fields) in [
        ("Pod", "/pods", "POST", pod),
        ("NetworkPolicy", "/networkpolicies", "POST", policy),
        ("ServiceAccount", "/serviceaccounts", "DELETE", json!({})),
    ] {
        let project = Project::new();
        let state = if method == "POST" { "present" } else { "absent" };
        for number in (0..8).filter(|_| state == "absent") {
            project.add(kind, &format!("m{number}"), json!({}));
        }
        let object = format!("kind: {kind}, namespace: @NS@, name: 'm{{{{ item }}}}', definition: {fields}");
        let task = format!("- {{k8s: {{{object}, state: {state}}}, with_sequence: 0-7, register: made}}");
        let (relay, _) = relayed(&project, &task.replace("definition: {}", "api_version: v1"));
        [Fault::Pass, Fault::HoldRequest].into_iter().for_each(|fault| relay.spoil(method, path, fault));
        project.create("one", json!({}));
        eventually("the second write", || relay.is_spent());
        project.settle();
        assert_eq!(relay.arrivals(method, path).len(), 2, "{kind}");
        relay.release();
        assert_eq!(eventually("the run to end", || project.runs().into_iter().next()), "cccccccc", "{kind}");
    }
}

#[test]
fn a_cancelled_loop_sends_nothing_more() {
    let project = Project::new();
    project.app(MAPS, "");
    let relay = Relay::new(&project);
    let operator = project.operator().identity(&relay.identity).arg("--graceful-shutdown-timeout=1s").start();
    let names: Vec<_> = (0..40).map(|number| format!("m{number}")).collect();
    let app = project.reconciled(&project.create("one", json!({"names": names, "note": "a"})));
    relay.spoil("PATCH", "/configmaps/m1?", Fault::HoldRequest);
    project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    // The first item, and a full window from the one that is held.
    let sent = || relay.arrivals("PATCH", "/configmaps").len();
    eventually("later items to pass", || sent() > 16);
    operator.stop(Signal::SIGTERM);
    assert_eq!(sent(), 17);
}

#[test]
fn the_sources_of_a_workload_that_exists_are_created_one_by_one() {
    let project = Project::new();
    let (relay, _) = relayed(&project, &[WORKLOAD, MAPS].concat());
    assert_eq!(assert_one_by_one(&project, &relay, json!({"note": "a"})), "cccccccc");
}

#[test]
fn a_crash_amid_the_updates_of_one_workloads_sources_loses_no_rollout() {
    let project = Project::new();
    let (relay, operator) = relayed(&project, &[MAPS, WORKLOAD].concat());
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    let template = || project.wait("Deployment", "web")["spec"]["template"].take();
    let before = template();
    relay.spoil("PATCH", "/configmaps/m1", Fault::HoldAnswer);
    let app = project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    eventually("the first source's update", || project.data("m1")["note"] == "b");
    project.settle();
    assert_eq!(project.data("m2")["note"], "a");
    operator.stop(Signal::SIGKILL);
    project.start();
    project.reconciled(&app);
    assert_ne!(template(), before);
}

#[test]
fn a_wait_for_many_objects_starts_no_watch_for_those_that_became_ready_meanwhile() {
    let project = Project::new();
    let spec = json!({"spec": {"containers": [{"name": "web", "image": "web"}]}});
    let pods: Vec<_> = (0..5).map(|number| project.add("Pod", &format!("p{number}"), spec.clone())).collect();
    let wait = "wait: true, wait_sleep: 600, wait_timeout: 600, wait_condition: {type: Ready}";
    project.app(&format!("- k8s_info: {{kind: Pod, namespace: @NS@, {wait}}}"), "");
    let (_operator, mark) = (project.start(), project.mark());
    let watches =
        || project.cluster.watches_by(&project.identity, mark).iter().filter(|it| it.resource == "pods").count();
    let app = project.create("one", json!({}));
    eventually("the wait for the first pod", || watches() == 1);
    for pod in pods.iter().rev() {
        project.cluster.patch_status(pod, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    }
    project.reconciled(&app);
    let lists = project.requests_since(mark).into_iter().filter(|it| it.resource == "pods" && it.verb == "list");
    assert_eq!(lists.count(), 2);
}
