//! An object runs once, with the role of the version that it was written in.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rolecall_tests::{Project, Signal, Value, eventually, json};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::snippets::{CONFIG_MAP, annotate, await_runs};

/// A role for each version, which logs its version and the spec that it was given.
fn watch_versions(project: &Project, versions: &[&str], keys: &str) {
    let mut watches = String::new();
    for version in versions {
        let spec = format!("_{}_app_spec", project.group.replace('.', "_"));
        let log = format!("- shell: echo \"{version} {{{{ {spec} }}}}\" >> \"$RUN_LOG\"\n");
        project.write(&format!("roles/{version}/tasks/main.yml"), &[CONFIG_MAP, &log].concat());
        watches += &format!("- {{group: @GROUP@, version: {version}, kind: App, role: {version}, {keys}}}\n");
    }
    project.write("watches.yaml", &watches);
}

#[test]
fn the_choice_holds_for_dependents_after_a_restart_and_for_the_finalizer() {
    let project = Project::new();
    let versions = ["v2", "v1beta1", "v1"];
    project.crd("App", &versions);
    watch_versions(&project, &versions, "finalizer: {name: example.com/f, vars: {a: 1}}");
    let first = project.start();
    let app = project.reconciled(&project.cluster.create(&project.manifest("v1beta1", "App", "one", json!({}))));
    first.logged("kubectl-create wrote the spec in it");
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_runs(&project, &["v1beta1 {}"; 2]);
    first.stop(Signal::SIGKILL);
    project.start();
    await_runs(&project, &["v1beta1 {}"; 3]);
    project.cluster.delete(&app);
    project.gone(&app);
    assert_eq!(project.settle(), ["v1beta1 {}"; 4]);
}

#[test]
fn a_new_choice_is_a_trigger() {
    let project = Project::new();
    project.crd("App", &["v1", "v2"]);
    watch_versions(&project, &["v1", "v2"], "");
    project.start();
    let apply = |version| project.cluster.apply(&project.manifest(version, "App", "one", json!({"n": 1})));
    let app = project.reconciled(&apply("v1"));
    apply("v2");
    await_runs(&project, &["v1 {'n': 1}", "v2 {'n': 1}"]);
    annotate(&project, &app, "version", json!("v1"));
    await_runs(&project, &["v1 {'n': 1}", "v2 {'n': 1}", "v1 {'n': 1}"]);
    annotate(&project, &app, "version", json!("v9"));
    assert!(project.failure(&app)["message"].to_string().contains("v9, which is not watched"));
}

#[test]
fn a_restore_and_a_passing_write_through_another_version_move_nothing() {
    let project = Project::new();
    project.crd("App", &["v1", "v2"]);
    watch_versions(&project, &["v1", "v2"], "");
    project.start();
    let app = project.reconciled(&project.cluster.create(&project.manifest("v1", "App", "one", json!({"n": 1}))));
    let mut backup = project.manifest("v2", "App", "restored", json!({"n": 2}));
    backup["metadata"]["annotations"] = app["metadata"]["annotations"].clone();
    project.reconciled(&project.cluster.create(&backup));
    project.cluster.patch(&backup, json!({"spec": {"n": 3}}));
    await_runs(&project, &["v1 {'n': 1}", "v1 {'n': 2}", "v1 {'n': 3}"]);
}

#[test]
fn a_first_apply_that_changes_only_the_version_moves_the_object() {
    let project = Project::new();
    project.crd("App", &["v1", "v2"]);
    watch_versions(&project, &["v1", "v2"], "");
    project.start();
    project.reconciled(&project.cluster.create(&project.manifest("v1", "App", "one", json!({"n": 1}))));
    project.cluster.apply(&project.manifest("v2", "App", "one", json!({"n": 1})));
    await_runs(&project, &["v1 {'n': 1}", "v2 {'n': 1}"]);
}

#[test]
fn a_watched_version_that_is_not_served_is_passed_over() {
    let project = Project::new();
    project.crd("App", &["v1alpha1", "v1"]);
    watch_versions(&project, &["v1", "v2"], "");
    project.start();
    project.reconciled(&project.cluster.create(&project.manifest("v1alpha1", "App", "one", json!({}))));
    assert_eq!(project.runs(), ["v1 {}"]);
}

/// `v1` has `spec.size` where `v2` has `spec.replicas`.
fn convert(mut object: Value, api_version: &str) -> Value {
    let (old, new) = if api_version.ends_with("/v1") { ("replicas", "size") } else { ("size", "replicas") };
    if let Some(count) = object["spec"].as_object_mut().and_then(|spec| spec.remove(old)) {
        object["spec"][new] = count;
    }
    object["apiVersion"] = json!(api_version);
    object
}

fn answer_review(config: Arc<ServerConfig>, socket: TcpStream) -> io::Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket));
    let head: Vec<String> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap_or(0);
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
    let request = review["request"].take();
    let wanted = request["desiredAPIVersion"].as_str().unwrap();
    let objects: Vec<_> = request["objects"].as_array().unwrap().iter().map(|o| convert(o.clone(), wanted)).collect();
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    let body = review.to_string();
    let head = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}")?;
    stream.get_mut().flush()
}

/// Starts a conversion webhook on loopback, which lives as long as the tests, and returns its `clientConfig`.
fn start_webhook(project: &Project) -> Value {
    let certificate = CertificateDer::from_pem_file(project.cluster.certificate()).unwrap();
    let key = PrivateKeyDer::from_pem_file(project.cluster.certificate_key()).unwrap();
    #[expect(deprecated, reason = "only one provider is built in")]
    let config =
        Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/convert", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let config = config.clone();
            thread::spawn(move || answer_review(config, socket));
        }
    });
    json!({"url": url, "caBundle": BASE64_STANDARD.encode(fs::read(project.cluster.certificate()).unwrap())})
}

#[test]
fn with_a_conversion_webhook_each_role_sees_its_own_schema() {
    let project = Project::new();
    let mut crd = project.crd_manifest("App", &["v1", "v2"]);
    for (index, field) in ["size", "replicas"].into_iter().enumerate() {
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
        crd["spec"]["versions"][index]["schema"]["openAPIV3Schema"] = schema;
    }
    let webhook = json!({"clientConfig": start_webhook(&project), "conversionReviewVersions": ["v1"]});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    project.cluster.install_crd(&crd);
    watch_versions(&project, &["v1", "v2"], "finalizer: {name: example.com/f, vars: {a: 1}}");
    project.start();

    project.reconciled(&project.cluster.create(&project.manifest("v2", "App", "new", json!({"replicas": 2}))));
    let old = project.reconciled(&project.cluster.create(&project.manifest("v1", "App", "one", json!({"size": 1}))));
    assert_eq!(project.settle(), ["v2 {'replicas': 2}", "v1 {'size': 1}"]);

    let mark = project.mark();
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    eventually("a third run", || project.runs().len() == 3);
    assert!(project.requests_since(mark).iter().all(|request| request.resource != "apps"));
    project.cluster.delete(&old);
    project.gone(&old);
    assert_eq!(project.runs()[1..], ["v1 {'size': 1}"; 3]);
}
