//! The harness itself: what other tests take on trust.

use std::net::TcpStream;
use std::process::Command;

use rolecall_tests::{Cluster, Process, Project, condition, eventually, json};

#[test]
fn the_audit_log_tells_one_projects_requests_from_anothers() {
    let (ours, theirs) = (Project::new(), Project::new());
    let mark = ours.mark();
    let kubeconfig = ours.identity.kubeconfig.to_str().unwrap();
    ours.cluster.kubectl(&["--kubeconfig", kubeconfig, "create", "configmap", "seen"]);
    ours.add("ConfigMap", "unseen", json!({}));

    let writes = eventually("the write to be logged", || Some(ours.writes_since(mark)).filter(|w| !w.is_empty()));
    assert_eq!(writes.iter().map(|write| (&*write.verb, &*write.name)).collect::<Vec<_>>(), [("create", "seen")]);
    assert_eq!(theirs.requests_since(mark), []);
}

#[test]
fn a_restricted_project_has_only_the_rights_it_is_granted() {
    let project = Project::restricted();
    project.grant(json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]));
    let may = |verb| {
        project.cluster.allows(&project.identity, &json!({"namespace": project.ns, "resource": "pods", "verb": verb}))
    };
    assert!(may("get"));
    assert!(!may("delete"));
}

#[test]
fn the_api_server_accepts_every_hand_written_status() {
    let project = Project::new();
    let pod = project.cluster.running_pod(&project.ns, "pod", json!({"app": "a"}));
    assert_eq!(pod["status"]["phase"], "Running");

    let mut template = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": pod["spec"]["containers"]}});
    for (kind, ready) in
        [("Deployment", "readyReplicas"), ("StatefulSet", "readyReplicas"), ("DaemonSet", "numberReady")]
    {
        let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
        assert_eq!(project.cluster.mark_ready(&project.add(kind, "a", json!({"spec": spec})))["status"][ready], 1);
    }

    template["spec"]["restartPolicy"] = json!("Never");
    let job = |name| project.add("Job", name, json!({"spec": {"template": template}}));
    assert_eq!(condition(&project.cluster.mark_ready(&job("good")), "Complete")["status"], "True");
    assert_eq!(condition(&project.cluster.mark_failed(&job("bad")), "Failed")["status"], "True");
}

#[test]
fn a_private_cluster_keeps_its_objects_over_a_restart_and_stops_when_dropped() {
    let project = Project::on(Cluster::private());
    project.crd("App", &["v1", "v2"]);
    let mut changes = project.cluster.watch(&format!("{}/v2", project.group), "App", &project.ns);
    let app = project.create("one", json!({"size": 1}));
    assert_eq!(changes.next().unwrap()["object"]["spec"], app["spec"]);

    project.cluster.restart_api_server();
    assert_eq!(project.cluster.fresh(&app).unwrap()["spec"], app["spec"]);

    let address = project.cluster.url().trim_start_matches("https://").to_owned();
    drop(project);
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn dropping_a_process_ends_its_children_too() {
    let folder = tempfile::tempdir().unwrap();
    let process =
        Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]), &folder.path().join("log"));
    let child = eventually("the child's id", || process.log().strip_suffix('\n').map(str::to_owned));
    let sleeping = || {
        let state = Command::new("ps").args(["-o", "state=", "-p", &child]).output().unwrap().stdout;
        state.first().is_some_and(|&state| state != b'Z')
    };
    assert!(sleeping());
    drop(process);
    eventually("the child to end", || !sleeping());
}
