//! The metrics page, custom metrics, and who may read them.

use std::net::TcpListener;

use rolecall_tests::{Api, Operator, Project, Value, eventually, free_port, json};

use crate::snippets::LOG_RUN;

#[track_caller]
fn await_line(operator: &Operator, start: &str, end: &str) {
    let is_it = |line: &str| line.starts_with(start) && line.ends_with(end);
    eventually(&format!("{start}...{end}"), || operator.metrics().lines().any(is_it));
}

#[test]
fn runs_objects_and_tasks_are_counted() {
    let project = Project::new();
    project.app("- name: Check \"it\"\n  assert: {that: fine}", "");
    let operator = project.start();
    project.reconciled(&project.create("good", json!({"fine": true})));
    project.failure(&project.create("bad", json!({"fine": false})));
    let gvk = format!("GVK=\"{}/v1, Kind=App\"", project.group);
    await_line(&operator, &format!("ansible_operator_reconcile_result{{{gvk},result=\"succeeded\"}}"), " 1");
    await_line(
        &operator,
        "controller_runtime_reconcile_total{controller=\"app-v1-controller\",result=\"requeue_after\"",
        " 1",
    );
    await_line(&operator, &format!("ansible_operator_objects{{{gvk},state=\"failed\"}}"), " 1");
    await_line(&operator, &format!("ansible_operator_task_seconds_total{{{gvk},task=\"Check \\\"it\\\"\""), "");
    await_line(&operator, "process_resident_memory_bytes ", "");
}

#[test]
fn custom_metrics_arrive_from_the_module_and_over_the_port() {
    let project = Project::new();
    let port = free_port();
    let tasks = format!(
        "
        - osdk_metric: {{name: made, description: d, counter: {{add: 2}}}}
        - osdk_metric: {{name: made, description: d, counter: {{increment: true}}, address: 'http://127.0.0.1:{port}/metrics'}}
        - osdk_metric: {{name: made, description: d, gauge: {{set: 1}}, address: 'http://127.0.0.1:{port}/metrics'}}
          register: refused
          failed_when: refused.status_code != 400
        "
    );
    project.app(&tasks, "");
    let operator = project.operator().arg(format!("--metrics-api-port={port}")).start();
    project.reconciled(&project.create("one", json!({})));
    await_line(&operator, "made 3", "made 3");
}

#[test]
fn a_taken_port_for_custom_metrics_is_only_a_warning() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let operator =
        project.operator().arg(format!("--metrics-api-port={}", squatter.local_addr().unwrap().port())).start();
    project.reconciled(&project.create("one", json!({})));
    operator.logged("Other processes cannot post custom metrics");
}

#[test]
fn secure_metrics_reach_only_a_caller_with_the_right() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let certificate = std::fs::read_to_string(project.cluster.certificate()).unwrap();
    let key = std::fs::read_to_string(project.cluster.certificate_key()).unwrap();
    project.write("k8s-metrics-server/serving-certs/tls.crt", &certificate);
    project.write("k8s-metrics-server/serving-certs/tls.key", &key);
    let launch = project.operator().args(["--metrics-secure", "--metrics-require-rbac"]);
    let operator = launch.env("TMPDIR", project.home()).start();

    let scrape = |token: &str| {
        let client = Api::new(format!("https://127.0.0.1:{}", operator.metrics_port), &certificate, token.to_owned());
        let reply = client.request("GET", "/metrics", "text/plain", &Value::Null).unwrap();
        (reply.code, reply.body.to_string().contains("ansible_operator_build_info"))
    };
    let reader = project.cluster.service_account(&project.ns, "prometheus");
    assert_eq!([scrape(""), scrape("unknown"), scrape(&reader.token)], [(401, false), (401, false), (403, false)]);
    project.cluster.grant(&reader, "", json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]));
    eventually("the metrics", || scrape(&reader.token) == (200, true));
    assert_eq!(operator.fetch(operator.metrics_port, "/metrics"), None);
}

#[test]
fn without_a_mounted_certificate_one_is_made() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let operator = project.operator().arg("--metrics-secure").env("TMPDIR", project.home()).start();
    #[expect(deprecated, reason = "ring is the only provider that is built in")]
    let ring = rustls::crypto::ring::default_provider();
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ring.into());
    let tls = tls.disable_verification(true).build();
    let agent = ureq::Agent::config_builder().proxy(None).tls_config(tls).build().new_agent();
    let mut page = agent.get(format!("https://127.0.0.1:{}/metrics", operator.metrics_port)).call().unwrap();
    assert!(page.body_mut().read_to_string().unwrap().contains("ansible_operator_build_info"));
}
