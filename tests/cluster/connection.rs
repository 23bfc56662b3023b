//! The operator's connection, and those that tasks make for themselves.

use rolecall_tests::{Fault, Project, Relay, Value, eventually, json};

use crate::snippets::{LOG_RUN, await_runs};

/// A kubeconfig for the project's cluster, as `user`.
fn kubeconfig(project: &Project, user: Value) -> String {
    let cluster = json!({"server": project.cluster.url(), "certificate-authority": project.cluster.certificate()});
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}],
    });
    project.write("remote/config", &config.to_string()).display().to_string()
}

/// Runs `reads`, which are three tasks, and expects the second alone to fail.
fn only_the_second_fails(project: &Project, reads: [String; 3]) {
    let task = |read: &String| {
        format!("{read}\n  register: read\n  ignore_errors: true\n- shell: echo {{{{ read.failed }}}} >> $RUN_LOG\n")
    };
    project.app(&reads.iter().map(task).collect::<String>(), "");
    project.start();
    project.create("one", json!({}));
    await_runs(project, &["False", "True", "False"]);
}

#[test]
fn each_task_acts_with_what_its_files_hold_at_the_time() {
    let project = Project::new();
    let config = kubeconfig(&project, json!({"tokenFile": "token"}));
    let (file, good) = (project.home().join("remote/token"), &project.identity.token);
    let read = |token: &str| {
        format!(
            "- shell: echo {token} > {}\n- k8s_info: {{kind: Pod, namespace: @NS@, kubeconfig: {config}}}",
            file.display()
        )
    };
    only_the_second_fails(&project, [read(good), read("wrong"), read(good)]);
}

#[test]
fn a_credential_plugin_gets_the_environment_of_its_task() {
    let project = Project::new();
    let print = r#"printf '{"apiVersion": "v", "status": {"token": "%s"}}' "$CLOUD_KEY""#;
    let config = kubeconfig(&project, json!({"exec": {"apiVersion": "v", "command": "sh", "args": ["-c", print]}}));
    let read = |token: &str| {
        format!(
            "- k8s_info: {{kind: Pod, namespace: @NS@, kubeconfig: {config}}}\n  environment: {{CLOUD_KEY: {token}}}"
        )
    };
    only_the_second_fails(&project, [read(&project.identity.token), read("wrong"), read(&project.identity.token)]);
}

#[test]
fn the_operator_and_its_traces_take_the_proxy_for_their_scheme() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let relay = Relay::new(&project);
    let text = std::fs::read_to_string(&relay.identity.kubeconfig).unwrap();
    let config: Value = serde_json::from_str(&text).unwrap();
    let proxy = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let far = project.write("far", &text.replace(proxy, "http://cluster.invalid"));
    relay.spoil("POST", "http://collector.invalid/v1/traces", Fault::Answer(200));
    let launch = project.operator().env("KUBECONFIG", far).env("HTTP_PROXY", proxy).env("NO_PROXY", "other,");
    let launch = launch.env("HTTPS_PROXY", "ftp://unused").env("OTEL_BSP_SCHEDULE_DELAY", "20");
    launch.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid").start();
    project.reconciled(&project.create("one", json!({})));
    eventually("a trace at the proxy", || relay.is_spent());
}

#[test]
fn a_write_through_the_api_proxy_is_sent_once_and_its_refusal_keeps_its_headers() {
    let project = Project::new();
    let tasks = "
        - set_fact: {config: \"{{ lookup('pipe', 'cat $KUBECONFIG') | from_json }}\"}
        - uri:
            url: '{{ config.clusters[0].cluster.server }}/api/v1/namespaces/@NS@/configmaps'
            method: POST
            body: {metadata: {name: m}}
            body_format: json
            status_code: 429
            use_proxy: false
          register: answer
        - shell: echo {{ answer.retry_after }} >> $RUN_LOG
        ";
    project.app(tasks, "");
    let relay = Relay::new(&project);
    relay.spoil("POST", "/configmaps", Fault::Throttle(3));
    project.operator().identity(&relay.identity).start();
    project.create("one", json!({}));
    await_runs(&project, &["3"]);
    assert_eq!(relay.arrivals("POST", "/configmaps").len(), 1);
}
