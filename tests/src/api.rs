//! A small blocking client for the Kubernetes API, on JSON values.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use ureq::config::ConfigBuilder;
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

use crate::eventually;
use crate::object::{LONG_AGO, condition, items, name_of, text};

const JSON: &str = "application/json";
/// Enough for every test thread to keep a connection, since a TLS handshake is slow in a debug build.
const IDLE_CONNECTIONS: usize = 64;

type Answer = Result<Response<Body>, ureq::Error>;

/// An HTTP client that ignores proxy settings and treats no status as an error.
pub(crate) fn loopback_agent() -> ConfigBuilder<AgentScope> {
    Agent::config_builder().proxy(None).http_status_as_error(false)
}

/// The answer to a request.
#[derive(Debug)]
pub struct Reply {
    /// The HTTP status.
    pub code: u16,
    /// The body: parsed if it is JSON, else a string.
    pub body: Value,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// A client with every right. Its requests are left out of the audit log.
pub struct Api {
    url: String,
    token: String,
    agent: Agent,
    resources: Mutex<HashMap<(String, String), Resource>>,
}

impl Api {
    /// A client for the HTTPS server at `url`, which shows `token` as its credentials.
    pub fn new(url: String, certificate_pem: &str, token: String) -> Self {
        let root = Certificate::from_pem(certificate_pem.as_bytes()).expect("a certificate in PEM");
        #[expect(deprecated, reason = "loopback needs no post-quantum key exchange, and kube builds ring anyway")]
        let ring = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[root]))
            .unversioned_rustls_crypto_provider(Arc::new(ring));
        let config = loopback_agent()
            .tls_config(tls.build())
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS);
        Self { url, token, agent: config.build().new_agent(), resources: Mutex::default() }
    }

    /// The API server's address, such as `https://127.0.0.1:6443`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Asks again while the answer is 429, as it is to lists and watches until a new kind's cache has filled.
    fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Answer {
        eventually(&format!("an answer to {method} {path} other than 429"), || {
            let answer = self.send_once(method, path, content_type, body);
            let too_early = answer.as_ref().is_ok_and(|response| response.status() == 429);
            (!too_early).then_some(answer)
        })
    }

    fn send_once(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Answer {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type);
        match body {
            Value::Null => self.agent.run(request.body(())?),
            Value::String(text) => self.agent.run(request.body(text.clone())?),
            body => self.agent.run(request.body(body.to_string())?),
        }
    }

    /// Makes any request. A null `body` sends none, and a string is sent as it is.
    /// Only a failure to get an answer is an error.
    pub fn request(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Reply, ureq::Error> {
        let response = self.send(method, path, content_type, body)?;
        let code = response.status().as_u16();
        let text = response.into_body().into_with_config().limit(u64::MAX).read_to_string()?;
        Ok(Reply { code, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) })
    }

    /// Makes a request that must succeed, and returns the body of the answer.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Value {
        match self.request(method, path, content_type, body) {
            Ok(Reply { code: 200..300, body }) => body,
            Ok(Reply { code, body }) => panic!("{method} {path}: {code} {body}"),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    /// The path of a kind's collection, once the kind is served. An empty `namespace` means all of them.
    #[track_caller]
    pub fn path(&self, api_version: &str, kind: &str, namespace: &str) -> String {
        let base = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let key = (api_version.to_owned(), kind.to_owned());
        let known = self.resources.lock().get(&key).cloned();
        let Resource { plural, namespaced } = match known {
            Some(resource) => resource,
            None => {
                let resource = eventually(&format!("{api_version} {kind} to be served"), || self.discover(&base, kind));
                self.resources.lock().insert(key, resource.clone());
                resource
            }
        };
        if namespaced && !namespace.is_empty() {
            format!("{base}/namespaces/{namespace}/{plural}")
        } else {
            format!("{base}/{plural}")
        }
    }

    fn discover(&self, base: &str, kind: &str) -> Option<Resource> {
        let served = self.request("GET", base, JSON, &Value::Null).ok()?.body;
        let found =
            items(&served["resources"]).iter().find(|r| r["kind"] == kind && !text(&r["name"]).contains('/'))?;
        Some(Resource { plural: text(&found["name"]).to_owned(), namespaced: found["namespaced"] == true })
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        self.path(text(&object["apiVersion"]), text(&object["kind"]), namespace)
    }

    /// The path of an object.
    #[track_caller]
    pub fn path_of(&self, object: &Value) -> String {
        format!("{}/{}", self.collection_of(object), name_of(object))
    }

    #[track_caller]
    fn find(&self, path: &str) -> Option<Value> {
        match self.request("GET", path, JSON, &Value::Null) {
            Ok(Reply { code: 200, body }) => Some(body),
            Ok(Reply { code: 404, .. }) => None,
            other => panic!("GET {path}: {other:?}"),
        }
    }

    /// An object, if it exists.
    #[track_caller]
    pub fn get(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        self.find(&format!("{}/{name}", self.path(api_version, kind, namespace)))
    }

    /// The object as it stands now, if it still exists.
    #[track_caller]
    pub fn fresh(&self, object: &Value) -> Option<Value> {
        self.find(&self.path_of(object))
    }

    /// All objects of a kind, each with its `apiVersion` and `kind`.
    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let mut list = self.call("GET", &self.path(api_version, kind, namespace), JSON, &Value::Null);
        let mut objects = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for object in &mut objects {
            object["apiVersion"] = json!(api_version);
            object["kind"] = json!(kind);
        }
        objects
    }

    /// Each change to objects of a kind from now on, as `{"type": ..., "object": ...}`, until the server hangs up.
    #[track_caller]
    pub fn watch(&self, api_version: &str, kind: &str, namespace: &str) -> impl Iterator<Item = Value> + Send + use<> {
        let path = self.path(api_version, kind, namespace);
        let list = self.call("GET", &format!("{path}?limit=1"), JSON, &Value::Null);
        let path = format!("{path}?watch=true&resourceVersion={}", text(&list["metadata"]["resourceVersion"]));
        let response = self.send("GET", &path, JSON, &Value::Null).expect("the watch starts");
        assert_eq!(response.status(), 200, "GET {path}");
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        lines.map_while(|line| serde_json::from_str(&line.ok()?).ok())
    }

    /// Creates an object, as `kubectl create` does.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.call("POST", &format!("{}?fieldManager=kubectl-create", self.collection_of(object)), JSON, object)
    }

    /// Applies an object, as `kubectl apply --server-side --force-conflicts` does.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=kubectl&force=true", self.path_of(object));
        self.call("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// Merges `patch` into an object, as `kubectl patch --type=merge` does.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        let path = format!("{}?fieldManager=kubectl-patch", self.path_of(object));
        self.call("PATCH", &path, "application/merge-patch+json", &patch)
    }

    /// Merges `status` into an object's status, as its controller would.
    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) -> Value {
        let path = format!("{}/status?fieldManager=controller", self.path_of(object));
        self.call("PATCH", &path, "application/merge-patch+json", &json!({"status": status}))
    }

    /// Deletes an object with no grace period. No garbage collector runs, so its dependents stay.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        self.call("DELETE", &self.path_of(object), JSON, &options);
    }

    /// Applies a CRD, and waits until each of its served versions is.
    #[track_caller]
    pub fn install_crd(&self, crd: &Value) -> Value {
        let installed = self.apply(crd);
        let spec = &installed["spec"];
        for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
            self.path(
                &format!("{}/{}", text(&spec["group"]), text(&version["name"])),
                text(&spec["names"]["kind"]),
                "",
            );
        }
        self.backdate(&installed)
    }

    /// For five seconds after a CRD is established, the API server holds each creation of its objects for two, so
    /// that other API servers can catch up. There are none, and the delay would slow tests and spoil timings.
    #[track_caller]
    pub(crate) fn backdate(&self, crd: &Value) -> Value {
        let mut status = eventually("the CRD to be established", || {
            self.fresh(crd)
                .filter(|now| condition(now, "Established")["status"] == "True")
                .map(|mut now| now["status"].take())
        });
        for condition in status["conditions"].as_array_mut().into_iter().flatten() {
            condition["lastTransitionTime"] = json!(LONG_AGO);
        }
        self.patch_status(crd, status)
    }

    /// Creates a namespace.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
}
