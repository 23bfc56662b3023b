//! OpenTelemetry traces, sent to a collector on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rolecall_tests::{Launch, Project, Signal, Value, eventually, json};

use crate::snippets::CONFIG_MAP;

/// The head, in lower case, and the body of each request.
type Requests = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

/// Prepares an operator with a collector that answers with `status`.
fn traced(project: &Project, status: u16) -> (Launch<'_>, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Requests::default());
    let (endpoint, received) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).unwrap();
            received.lock().push((head, body));
            write!(stream.get_mut(), "HTTP/1.1 {status} Any\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
        }
    });
    (project.operator().env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("NO_PROXY", "127.0.0.1"), requests)
}

#[test]
fn a_run_is_one_trace_with_its_tasks_and_their_calls() {
    let project = Project::new();
    project.app(&format!("{CONFIG_MAP}- name: Give up\n  fail: {{msg: '{{{{ note }}}}'}}\n"), "");
    let (launch, requests) = traced(&project, 200);
    let launch = launch.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").env("OTEL_BSP_SCHEDULE_DELAY", "20");
    launch.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b").env("OTEL_SERVICE_NAME", "shop").start();
    project.create("one", json!({"note": "private"}));

    let spans = || {
        let bodies =
            requests.lock().iter().map(|(_, body)| serde_json::from_slice(body).unwrap()).collect::<Vec<Value>>();
        bodies
            .iter()
            .flat_map(|body| body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone())
            .collect::<Vec<_>>()
    };
    let run = eventually("a run's span", || spans().into_iter().find(|span| span["name"] == "reconcile App"));
    let child = |parent: &Value, name: &str| {
        let is_it = |span: &Value| span["parentSpanId"] == parent["spanId"] && span["name"] == name;
        spans().into_iter().find(is_it).unwrap_or_else(|| panic!("no {name} in {:#?}", spans()))
    };
    let task = child(&run, "Write the note");
    let call = child(&task, "POST");
    assert_eq!((&call["traceId"], &call["kind"]), (&run["traceId"], &json!(3)));
    assert!(
        call["attributes"]
            .as_array()
            .unwrap()
            .contains(&json!({"key": "http.response.status_code", "value": {"intValue": "201"}}))
    );
    assert_eq!([&task, &child(&run, "Give up"), &run].map(|span| span["status"]["code"] == 2), [false, true, true]);
    let (head, body) = requests.lock()[0].clone();
    assert!(head.starts_with("post /v1/traces ") && head.contains("x-team: a b"), "{head}");
    let resource = serde_json::from_slice::<Value>(&body).unwrap()["resourceSpans"][0]["resource"].take();
    let service = json!({"key": "service.name", "value": {"stringValue": "shop"}});
    assert!(resource["attributes"].as_array().unwrap().contains(&service), "{resource}");
    assert!(!json!(spans()).to_string().contains("private"));
}

#[test]
fn the_last_spans_are_sent_at_the_end_and_a_refusal_is_only_logged() {
    let project = Project::new();
    project.app(CONFIG_MAP, "");
    let (launch, requests) = traced(&project, 400);
    let operator = launch.env("OTEL_BSP_SCHEDULE_DELAY", "3600000").start();
    project.reconciled(&project.create("one", json!({})));
    assert!(operator.stop(Signal::SIGTERM).success());
    let (head, body) = requests.lock()[0].clone();
    assert!(head.contains("application/x-protobuf"), "{head}");
    // Field 5 of a span, with its length.
    assert!(String::from_utf8_lossy(&body).contains("\x2a\x0eWrite the note"));
    operator.logged("Cannot send traces");
}
