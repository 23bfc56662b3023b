//! The operator's start and stop, and kinds and objects that come and go under it.

use rolecall_tests::{Project, Signal, eventually, json, operator_binary, succeeded};

use crate::snippets::{GATE, LOG_RUN, await_runs, open_gate};

#[test]
fn a_crd_may_come_late_go_and_come_back_in_another_scope() {
    let project = Project::new();
    project.write("roles/app/tasks/main.yml", LOG_RUN);
    project.write("watches.yaml", "- {group: @GROUP@, version: v1, kind: App, role: app}");
    let operator = project.start();
    operator.logged("is not served");
    let crd = project.crd("App", &["v1"]);
    project.reconciled(&project.create("early", json!({})));

    project.cluster.delete(&crd);
    project.gone(&crd);
    let mut crd = project.crd_manifest("App", &["v1"]);
    crd["spec"]["scope"] = json!("Cluster");
    project.cluster.install_crd(&crd);
    let late = json!({"apiVersion": format!("{}/v1", project.group), "kind": "App", "metadata": {"name": "late"}});
    let path = format!("/apis/{}/v1/apps", project.group);
    eventually("the new CRD", || {
        project.cluster.request("POST", &path, "application/json", &late).unwrap().code == 201
    });
    await_runs(&project, &["early -", "late -"]);
}

#[test]
fn the_run_of_a_deleted_object_neither_overlaps_nor_reports_on_its_namesake() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE, "- fail:\n  when: note == 'old'"].concat(), "");
    project.start();
    let old = project.create("one", json!({"note": "old"}));
    await_runs(&project, &["one old"]);
    project.cluster.delete(&old);
    let new = project.create("one", json!({"note": "new"}));
    assert_eq!(project.settle(), ["one old"]);
    let mut changes = project.cluster.watch(new["apiVersion"].as_str().unwrap(), "App", &project.ns);
    open_gate(&project);
    let first_outcome = changes.find(|event| event["object"]["status"]["conditions"][1].is_object()).unwrap();
    assert!(succeeded(&first_outcome["object"]), "{first_outcome}");
}

#[test]
fn an_operator_is_not_ready_until_it_has_the_rights_that_it_names() {
    let project = Project::restricted();
    project.app(LOG_RUN, "");
    let election =
        ["--leader-elect", "--leader-election-id=lock", &format!("--leader-election-namespace={}", project.ns)];
    let operator = project.operator().args(election).spawn();
    let probe = |path| operator.fetch(operator.health_port, path).is_some();
    let needs = [
        ("get", "leases", "coordination.k8s.io"),
        ("create", "leases", "coordination.k8s.io"),
        ("list", "apps", &project.group),
    ];
    for (verb, resource, group) in needs {
        operator.logged(&format!("lacks the right to {verb} {resource}.{group} in the namespace {}", project.ns));
        assert!(probe("/healthz") && !probe("/readyz"));
        let verbs = if verb == "get" { json!(["get"]) } else { json!(["*"]) };
        project.grant(json!([{"apiGroups": [group], "resources": ["*"], "verbs": verbs}]));
    }
    eventually("readiness", || probe("/readyz"));
    project.reconciled(&project.create("one", json!({})));
}

#[test]
fn an_operator_whose_credentials_are_rejected_is_not_ready() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let kubeconfig = std::fs::read_to_string(&project.identity.kubeconfig).unwrap();
    let kubeconfig = project.write("expired", &kubeconfig.replace(&project.identity.token, "expired"));
    let election =
        ["--leader-elect", "--leader-election-id=lock", &format!("--leader-election-namespace={}", project.ns)];
    for flags in [&[][..], &election] {
        let operator = project.operator().env("KUBECONFIG", &kubeconfig).args(flags).spawn();
        operator.logged("Not ready");
        assert!(operator.fetch(operator.health_port, "/readyz").is_none());
    }
}

#[test]
fn the_soft_limit_on_open_files_is_raised() {
    let project = Project::new();
    project.app("- shell: ulimit -Sn >> $RUN_LOG", "");
    let script = format!("#!/bin/sh\nulimit -Sn 100; ulimit -Hn 500; exec '{}' \"$@\"", operator_binary().display());
    let wrapper = project.write("limited", &script);
    std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.operator_from(&wrapper).start();
    project.create("one", json!({}));
    await_runs(&project, &["500"]);
}

#[test]
fn an_objects_working_folder_goes_with_it() {
    let project = Project::new();
    project.app("- shell: pwd >> $RUN_LOG", "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    let folder = std::path::PathBuf::from(&project.runs()[0]);
    assert!(folder.ends_with(app["metadata"]["uid"].as_str().unwrap()) && folder.is_dir());
    project.cluster.delete(&app);
    eventually("the folder to go", || !folder.exists());
}

#[test]
fn sigterm_lets_a_run_finish_and_starts_no_other() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE].concat(), "");
    let operator = project.start();
    let app = project.create("one", json!({}));
    await_runs(&project, &["one -"]);
    operator.signal(Signal::SIGTERM);
    operator.logged("Stopping");
    project.create("two", json!({}));
    open_gate(&project);
    assert!(operator.wait().success());
    assert!(succeeded(&project.cluster.fresh(&app).unwrap()));
    assert_eq!(project.runs(), ["one -"]);
}

#[test]
fn a_run_that_outlasts_the_grace_period_is_cancelled() {
    let project = Project::new();
    project.app(&[LOG_RUN, GATE].concat(), "");
    let operator = project.operator().arg("--graceful-shutdown-timeout=100ms").start();
    project.create("one", json!({}));
    await_runs(&project, &["one -"]);
    assert!(operator.stop(Signal::SIGTERM).success());
    operator.logged("The run was cancelled");
}

#[test]
fn ansible_args_and_the_inventory_reach_every_run() {
    let project = Project::new();
    let tasks = "- shell: echo {{ a }} {{ b }} {{ c }} {{ meta.name }} {{ ansible_verbosity }} >> $RUN_LOG\n- {fail: {}, tags: slow}";
    project.app(tasks, "");
    let launch = project.operator().env("ANSIBLE_INVENTORY", project.write("hosts", "localhost c=host"));
    launch.arg("--ansible-args='--skip-tags slow -e a=flag -e b=flag -v'").arg("--ansible-verbosity=3").start();
    project.reconciled(&project.create("one", json!({"b": "spec"})));
    assert_eq!(project.runs(), ["flag spec host one 4"]);
}

#[test]
fn a_secret_is_masked_even_in_results_from_before_it_was_known_to_be_one() {
    let project = Project::new();
    let tasks = "\
- set_fact: {password: \"{{ 'hunter' ~ 2 }}\"}
- k8s: {definition: {apiVersion: v1, kind: Secret, metadata: {name: s, namespace: @NS@}, stringData: {k: '{{ password }}'}}}
- fail: {msg: 'wrong: {{ password }}'}
";
    project.app(tasks, "");
    let operator = project.operator().env("ANSIBLE_DEBUG_LOGS", "True").start();
    let failure = project.failure(&project.create("one", json!({})));
    operator.logged("ansible_facts");
    let event = eventually("an Event", || project.list("Event").pop());
    assert!(!format!("{}{failure}{event}", operator.log()).contains("hunter2"));
}
