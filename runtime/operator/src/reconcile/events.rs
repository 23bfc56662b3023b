//! Kubernetes Events about watched objects. They are sent in the background, and nothing depends on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rolecall_kubernetes::{Cluster, ErrorKind, Request, object};
use rolecall_template::Value;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::conditions::shortened;

const COMPONENT: &str = "ansible-operator";
/// The API's limit on an Event's note.
const LONGEST_MESSAGE: usize = 1024;
/// What leaves room in an Event's name for its suffix.
const LONGEST_NAME_PREFIX: usize = 200;
/// How long a namespace that refused an Event is left alone. Each try is a line in the audit log.
const REFUSAL_PAUSE: Duration = Duration::from_secs(3600);
/// Each takes a connection, and the API server's time from the runs.
const MOST_IN_FLIGHT: usize = 4;
/// Past this many that wait for their turn, an Event is dropped, as client-go drops them.
const MOST_UNSENT: usize = 4096;

#[derive(Clone)]
pub(crate) struct Recorder {
    cluster: Cluster,
    refusals: Arc<Mutex<HashMap<String, Instant>>>,
    in_flight: Arc<Semaphore>,
    unsent: Arc<Semaphore>,
}

impl Recorder {
    pub(crate) fn new(cluster: Cluster) -> Self {
        let [in_flight, unsent] = [MOST_IN_FLIGHT, MOST_UNSENT].map(|most| Arc::new(Semaphore::new(most)));
        Self { cluster, refusals: Arc::default(), in_flight, unsent }
    }

    pub(crate) fn warn(&self, object: &Value, reason: &str, message: &str) {
        self.record(object, "Warning", reason, message);
    }

    pub(crate) fn note(&self, object: &Value, reason: &str, message: &str) {
        self.record(object, "Normal", reason, message);
    }

    fn record(&self, object: &Value, severity: &str, reason: &str, message: &str) {
        // Events about cluster-scoped objects live in `default`.
        let namespace = object::namespace(object).unwrap_or("default").to_owned();
        let Some(place) = self.unsent.clone().try_acquire_owned().ok().filter(|_| !self.is_refused(&namespace)) else {
            return;
        };
        let now = Timestamp::now();
        let name = object::name(object).unwrap_or_default();
        let prefix = name[..name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['.', '-']);
        // Core Events, as those are what scaffolded operators have the right to create.
        let event = json!({
            "metadata": {"name": format!("{prefix}.{:x}", now.as_nanosecond())},
            "involvedObject": {
                "apiVersion": object.get("apiVersion"),
                "kind": object.get("kind"),
                "namespace": object::namespace(object),
                "name": name,
                "uid": object::uid(object),
            },
            "type": severity,
            "reason": reason,
            "message": shortened(message, LONGEST_MESSAGE),
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "count": 1,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
        });
        let Ok(request) = Request::post(format!("/api/v1/namespaces/{namespace}/events"), &event) else { return };
        let recorder = self.clone();
        tokio::spawn(async move {
            let (_place, _turn) = (place, recorder.in_flight.acquire().await);
            // Only the few that have their turn pay for the state of a request.
            Box::pin(recorder.send(namespace, request)).await;
        });
    }

    fn is_refused(&self, namespace: &str) -> bool {
        self.refusals.lock().get(namespace).is_some_and(|at| at.elapsed() < REFUSAL_PAUSE)
    }

    async fn send(&self, namespace: String, request: Request) {
        if self.is_refused(&namespace) {
            return;
        }
        match self.cluster.send(&request).await {
            Ok(_) => {}
            // The refusal of a namespace that is being deleted says nothing of one made in its place.
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                tracing::info!(namespace, %error, "The operator may not create Events here, and goes on without");
                let mut refusals = self.refusals.lock();
                refusals.retain(|_, at| at.elapsed() < REFUSAL_PAUSE);
                refusals.insert(namespace, Instant::now());
            }
            Err(error) => tracing::debug!(namespace, %error, "An Event was not recorded"),
        }
    }
}
