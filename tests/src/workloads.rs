//! What controllers and kubelets would report, written by hand.

use serde_json::{Value, json};

use crate::Api;
use crate::object::{LONG_AGO, items, text};

fn holds(kind: &str) -> Value {
    json!({"type": kind, "status": "True", "lastTransitionTime": LONG_AGO})
}

impl Api {
    /// Reports the current generation of a Deployment, StatefulSet, DaemonSet or Pod as ready, or a Job as complete.
    #[track_caller]
    pub fn mark_ready(&self, workload: &Value) -> Value {
        let workload = self.fresh(workload).expect("the workload exists");
        let generation = &workload["metadata"]["generation"];
        let count = &workload["spec"]["replicas"];
        let mut replicated = json!({
            "observedGeneration": generation,
            "replicas": count, "readyReplicas": count, "availableReplicas": count, "updatedReplicas": count,
        });
        let status = match text(&workload["kind"]) {
            "Deployment" => {
                let mut progressing = holds("Progressing");
                progressing["reason"] = json!("NewReplicaSetAvailable");
                replicated["conditions"] = json!([holds("Available"), progressing]);
                replicated
            }
            "StatefulSet" => {
                replicated["currentReplicas"] = count.clone();
                replicated["currentRevision"] = json!(format!("revision-{generation}"));
                replicated["updateRevision"] = replicated["currentRevision"].clone();
                replicated
            }
            "DaemonSet" => json!({
                "observedGeneration": generation,
                "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
                "numberReady": 1, "numberAvailable": 1,
            }),
            "Job" => json!({
                "succeeded": 1, "startTime": LONG_AGO, "completionTime": LONG_AGO,
                "conditions": [holds("SuccessCriteriaMet"), holds("Complete")],
            }),
            "Pod" => running_status(&workload),
            other => panic!("a {other} has no readiness"),
        };
        self.patch_status(&workload, status)
    }

    /// Reports a Job as failed.
    #[track_caller]
    pub fn mark_failed(&self, job: &Value) -> Value {
        let conditions = [holds("FailureTarget"), holds("Failed")];
        self.patch_status(job, json!({"failed": 1, "startTime": LONG_AGO, "conditions": conditions}))
    }

    /// Creates a pod with one container, `main`, and reports it as running and ready. It is on no node.
    #[track_caller]
    pub fn running_pod(&self, namespace: &str, name: &str, labels: Value) -> Value {
        self.mark_ready(&self.create(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "labels": labels},
            "spec": {"containers": [{"name": "main", "image": "example.com/main:1"}]},
        })))
    }
}

fn running_status(pod: &Value) -> Value {
    let running = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}},
        })
    };
    let containers: Vec<_> = items(&pod["spec"]["containers"]).iter().map(running).collect();
    json!({"phase": "Running", "conditions": [holds("Ready")], "containerStatuses": containers})
}
