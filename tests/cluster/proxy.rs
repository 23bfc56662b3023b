//! The loopback proxy, as kubectl in a task and a sidecar use it.

use std::net::TcpListener;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use rolecall_tests::{Node, Operator, Project, Signal, Value, eventually, free_port, json, tool};

/// Starts an operator whose role runs `script` in the project's folder, with `k` for kubectl.
fn start(project: &Project, script: &str, flags: &[&str]) -> Operator {
    let kubectl = format!("k() {{ {} --cache-dir=cache -n @NS@ \"$@\"; }}", tool("kubectl").display());
    let script =
        project.write("script.sh", &format!("set -e; cd \"${{0%/*}}\"; echo run >> \"$RUN_LOG\"; {kubectl}\n{script}"));
    project.app(&format!("- command: sh {}", script.display()), "");
    project.operator().args(flags).start()
}

fn owner_uids(project: &Project, name: &str) -> Vec<Value> {
    let references = project.wait("ConfigMap", name)["metadata"]["ownerReferences"].take();
    references.as_array().into_iter().flatten().map(|reference| reference["uid"].clone()).collect()
}

#[test]
fn what_kubectl_creates_is_owned_in_json_and_in_protobuf() {
    let project = Project::new();
    let other = project.namespace("other");
    project.write("map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: json}");
    let script = format!(
        "k create -f map.yaml; k create configmap protobuf --from-literal=a=b; k create configmap far -n {other}"
    );
    start(&project, &script, &[]);
    let app = project.reconciled(&project.create("one", json!({})));
    for name in ["json", "protobuf"] {
        assert_eq!(owner_uids(&project, name), [app["metadata"]["uid"].clone()]);
    }
    assert_eq!(project.data("protobuf"), json!({"a": "b"}));
    let far = project.cluster.get("v1", "ConfigMap", &other, "far").unwrap();
    assert_eq!(far["metadata"]["annotations"]["operator-sdk/primary-resource"], format!("{}/one", project.ns));
}

#[test]
fn the_secrets_that_kubectl_reads_and_writes_stay_out_of_the_status() {
    let project = Project::new();
    project.add("Secret", "root", json!({"stringData": {"password": "read-by-kubectl"}}));
    let script =
        "k create secret generic made --from-literal=key=made-by-kubectl --dry-run=client -o json | k apply -f -
        echo \"<made-by-kubectl $(k get secret root -o jsonpath={.data.password} | base64 -d)>\" >&2; exit 1";
    start(&project, script, &[]);
    let failure = project.failure(&project.create("one", json!({})));
    assert!(failure["message"].as_str().unwrap().contains("<******** ********>"), "{failure}");
}

#[test]
fn a_secret_that_the_server_sends_in_chunks_can_be_read() {
    let project = Project::new();
    project.add("Secret", "large", json!({"stringData": {"key": "x".repeat(100_000)}}));
    start(&project, "test $(k get secret large -o json | wc -c) -gt 100000", &[]);
    project.reconciled(&project.create("one", json!({})));
}

#[test]
fn a_body_in_yaml_is_owned_too_and_the_owner_may_be_the_user_name() {
    let project = Project::new();
    project.app(
        "
        - uri:
            url: \"{{ config.clusters[0].cluster.server | regex_replace('/owners/.*', '') }}/api/v1/namespaces/@NS@/configmaps\"
            method: POST
            headers: {Content-Type: application/yaml}
            user: '{{ config.users[0].user.username }}'
            password: unused
            force_basic_auth: true
            body: \"metadata:\\n  name: yaml\\n\"
            status_code: 201
          vars: {config: \"{{ lookup('pipe', 'cat $K8S_AUTH_KUBECONFIG') | from_yaml }}\"}
        ",
        "",
    );
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    assert_eq!(owner_uids(&project, "yaml"), [app["metadata"]["uid"].clone()]);
}

#[test]
fn a_runs_own_update_starts_no_run_but_someone_elses_deletion_does() {
    let project = Project::new();
    start(&project, "k create configmap kept; k annotate configmap kept a=b", &[]);
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(project.settle().len(), 1);
    project.cluster.delete(&project.wait("ConfigMap", "kept"));
    eventually("a second run", || project.runs().len() == 2);
    project.wait("ConfigMap", "kept");
}

#[test]
fn owners_can_be_switched_off() {
    let project = Project::new();
    start(&project, "k create configmap free", &["--inject-owner-ref=false"]);
    project.reconciled(&project.create("one", json!({})));
    assert!(owner_uids(&project, "free").is_empty());
}

#[test]
fn exec_logs_watches_and_refusals_pass_through() {
    let project = Project::new();
    let node = Node::start(&project);
    node.pod("web", &["main"]);
    let script = "echo piped | k exec -i web -- cat > exec.out; k logs web > logs.out\n\
        k create configmap Bad_Name 2> refusal.out || true\n\
        k wait --for=jsonpath={.metadata.labels.go}=on pod/web --timeout=80s";
    start(&project, script, &[]);
    let app = project.create("one", json!({}));
    let mark = project.mark();
    eventually("kubectl to watch", || {
        project.cluster.watches_by(&project.identity, mark).iter().any(|watch| watch.resource == "pods")
    });
    project.cluster.patch(&project.wait("Pod", "web"), json!({"metadata": {"labels": {"go": "on"}}}));
    project.reconciled(&app);
    let output = |name| std::fs::read_to_string(project.home().join(name)).unwrap();
    assert_eq!(output("exec.out"), "piped\n");
    assert!(output("logs.out").contains("/web/main"));
    assert!(output("refusal.out").contains("RFC 1123"));
}

#[test]
fn only_in_a_pod_a_caller_needs_no_credentials_and_it_must_call_it_localhost() {
    let (project, port) = (Project::new(), free_port());
    project.app("[]", "");
    let url = format!("http://127.0.0.1:{port}/api/v1/namespaces/{}/configmaps", project.ns);
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();

    let outside = project.operator().arg(format!("--proxy-port={port}")).start();
    assert!(matches!(agent.get(&url).call(), Err(ureq::Error::StatusCode(401))));
    let user =
        URL_SAFE.encode(json!({"apiVersion": "v1", "kind": "App", "name": "a", "uid": "a", "Token": "a"}).to_string());
    assert!(matches!(
        agent.get(url.replace("/api/", &format!("/owners/{user}/api/"))).call(),
        Err(ureq::Error::StatusCode(401))
    ));
    outside.stop(Signal::SIGTERM);

    project.operator().arg(format!("--proxy-port={port}")).env("KUBERNETES_SERVICE_HOST", "127.0.0.1").start();
    agent.post(&url).content_type("application/json").send(r#"{"metadata": {"name": "side"}}"#).unwrap();
    assert!(owner_uids(&project, "side").is_empty());
    assert!(agent.get(&url).call().unwrap().body_mut().read_to_string().unwrap().contains("side"));
    assert!(matches!(agent.get(&url).header("Host", "example.com").call(), Err(ureq::Error::StatusCode(403))));
}

#[test]
fn the_kubeconfig_can_be_edited_and_is_gone_after_the_run() {
    let project = Project::new();
    let edit = format!("{} config set-context --current --user=other", tool("kubectl").display());
    start(&project, &format!("echo $KUBECONFIG > path; {edit}; k create configmap made"), &[]);
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(owner_uids(&project, "made").len(), 1);
    let path = std::fs::read_to_string(project.home().join("path")).unwrap();
    eventually("the kubeconfig to go", || !std::path::Path::new(path.trim()).parent().unwrap().exists());
}

#[test]
fn without_a_writable_folder_the_kubeconfig_is_in_memory() {
    let project = Project::new();
    project.app("- shell: grep -q proxy-server $KUBECONFIG && echo $KUBECONFIG >> $RUN_LOG\n  args: {chdir: /}", "");
    project.operator().env("TMPDIR", "/proc/none").start();
    project.reconciled(&project.create("one", json!({})));
    assert!(project.runs()[0].contains("/fd/"));
}

#[test]
fn what_kubectl_applies_on_the_server_is_owned_unless_it_existed_or_is_to_be_kept() {
    let project = Project::new();
    project.add("ConfigMap", "theirs", json!({}));
    let maps = [("ours", "{}"), ("theirs", "{}"), ("kept", "{helm.sh/resource-policy: keep}")].map(|(name, notes)| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {notes}}}}}")
    });
    project.write("maps.yaml", &format!("---\n{}", maps.join("\n---\n")));
    start(&project, "k apply --server-side -f maps.yaml; k apply --server-side -f maps.yaml", &[]);
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(["ours", "theirs", "kept"].map(|name| owner_uids(&project, name).len()), [1, 0, 0]);
}

#[test]
fn a_script_that_reads_an_object_and_then_changes_it_runs_again() {
    let project = Project::new();
    let script = "k get configmap stage || k create configmap stage; k annotate --overwrite configmap stage a=b";
    start(&project, script, &[]);
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(project.settle().len(), 2);
}

#[test]
fn a_port_that_was_asked_for_and_is_taken_stops_the_start() {
    let project = Project::new();
    project.app("[]", "");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let operator = project.operator().arg(format!("--proxy-port={port}")).spawn();
    assert!(!operator.wait().success());
    operator.logged(&format!("cannot listen on 127.0.0.1:{port}"));
}
