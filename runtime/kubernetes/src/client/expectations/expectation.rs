//! What one write leaves a controller to do, how its answer shows, and which reads could tell.

use http::Method;
use rolecall_template::{Value, map};
use tokio::time::Instant;

use super::PATIENCE;
use crate::client::path::ResourcePath;
use crate::object::selector::Selector;
use crate::object::{self, items};
use crate::{Reply, Target};

/// By `apiVersion` and plural.
const WORKLOADS: [(&str, &str); 6] = [
    ("apps/v1", "deployments"),
    ("apps/v1", "statefulsets"),
    ("apps/v1", "daemonsets"),
    ("apps/v1", "replicasets"),
    ("batch/v1", "jobs"),
    ("v1", "replicationcontrollers"),
];
pub(super) const CRDS: (&str, &str) = ("apiextensions.k8s.io/v1", "customresourcedefinitions");

/// What shows that the controller has answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    /// A workload's status is about its latest spec, and counts pods of that spec.
    Observed,
    /// A workload's status shows that it has lost a pod.
    PodMissed,
    /// A service account's Secret has its token.
    Token,
    /// A CRD is served.
    Established,
}

impl Sign {
    pub(super) fn shows_in(self, object: &Value) -> bool {
        let count = |field| object.at(&["status", field]).and_then(Value::as_i64).unwrap_or(0);
        let kind = object.str_at(&["kind"]).unwrap_or_default();
        let (wanted, ready, updated) = match kind {
            "DaemonSet" => (count("desiredNumberScheduled"), count("numberReady"), count("updatedNumberScheduled")),
            _ => {
                let wanted = object.at(&["spec", "replicas"]).and_then(Value::as_i64).unwrap_or(1);
                (wanted, count("readyReplicas"), count("updatedReplicas"))
            }
        };
        let is_held = object.at(&["spec", "paused"]).is_some_and(Value::is_truthy)
            || object.str_at(&["spec", "updateStrategy", "type"]) == Some("OnDelete");
        let has_new_pods = is_held || (wanted.min(1)..=wanted).contains(&updated);
        match self {
            Self::Observed if !is_observed(object) => false,
            Self::Observed => match kind {
                "Job" => true,
                "Deployment" => has_new_pods && count("replicas") >= wanted,
                "StatefulSet" | "DaemonSet" => has_new_pods,
                _ => count("replicas") == wanted,
            },
            Self::PodMissed => ready < wanted || wanted == 0,
            Self::Token => object.at(&["data", "token"]).is_some(),
            Self::Established => items(object, &["status", "conditions"]).iter().any(|condition| {
                condition.str_at(&["type"]) == Some("Established") && condition.str_at(&["status"]) == Some("True")
            }),
        }
    }
}

/// Whether any controller has ever written the status of a workload.
pub(super) fn is_attended(workload: &Value) -> bool {
    ["observedGeneration", "startTime", "conditions"].iter().any(|field| workload.at(&["status", field]).is_some())
}

fn is_observed(workload: &Value) -> bool {
    match workload.at(&["status", "observedGeneration"]) {
        Some(observed) => observed.as_i64() >= object::generation(workload),
        // A Job keeps no such field.
        None => workload.str_at(&["kind"]) == Some("Job") && is_attended(workload),
    }
}

pub(super) struct Expectation {
    pub(super) sign: Sign,
    pub(super) api_version: &'static str,
    pub(super) plural: &'static str,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    /// The object's labels and those of its pods, where known.
    labels: Option<Value>,
    pod_labels: Option<Value>,
    pub(super) deadline: Instant,
}

impl Expectation {
    /// What a successful write leaves to expect, and whether the object has been attended before.
    pub(super) fn of(method: &Method, path: &ResourcePath<'_>, reply: &Reply) -> Option<(Self, bool)> {
        let written = (path.api_version.as_str(), path.plural);
        let workload = WORKLOADS.into_iter().find(|workload| *workload == written);
        let (sign, (api_version, plural)) = match (method == Method::DELETE, written, path.subresource) {
            (true, ("v1", "pods"), None) => return Self::of_deleted_pod(&reply.value().ok()?).map(|it| (it, true)),
            (false, ("v1", "secrets"), None) => (Sign::Token, ("v1", "secrets")),
            (false, CRDS, None) => (Sign::Established, CRDS),
            (false, _, None | Some("scale")) => (Sign::Observed, workload?),
            _ => return None,
        };
        let answer = reply.value().ok()?;
        let is_whole = path.subresource.is_none();
        let is_due = match sign {
            Sign::Observed => !is_observed(&answer),
            Sign::Token if answer.str_at(&["type"]) != Some("kubernetes.io/service-account-token") => false,
            _ => !sign.shows_in(&answer),
        };
        let labels = |path: &[&str]| is_whole.then(|| answer.at(path).cloned().unwrap_or_default());
        let expectation = Self {
            sign,
            api_version,
            plural,
            namespace: object::namespace(&answer).map(str::to_owned),
            name: object::name(&answer).filter(|_| is_due)?.to_owned(),
            labels: labels(&["metadata", "labels"]),
            pod_labels: labels(&["spec", "template", "metadata", "labels"]),
            deadline: Instant::now() + PATIENCE,
        };
        let has_pods = answer.at(&["status", "replicas"]).is_some_and(Value::is_truthy);
        Some((expectation, sign != Sign::Observed || has_pods || is_attended(&answer)))
    }

    pub(super) fn of_deleted_pod(pod: &Value) -> Option<Self> {
        let mut owners = items(pod, &["metadata", "ownerReferences"]).iter();
        let owner = owners.find(|owner| owner.get("controller").is_some_and(Value::is_truthy))?;
        let name = owner.str_at(&["name"])?;
        let hash = pod.str_at(&["metadata", "labels", "pod-template-hash"]);
        let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
        let plural = match owner.str_at(&["kind"])? {
            "ReplicaSet" if deployment.is_some() => "deployments",
            "ReplicaSet" => "replicasets",
            "StatefulSet" => "statefulsets",
            "DaemonSet" => "daemonsets",
            _ => return None,
        };
        Some(Self {
            sign: Sign::PodMissed,
            api_version: "apps/v1",
            plural,
            namespace: object::namespace(pod).map(str::to_owned),
            name: deployment.unwrap_or(name).to_owned(),
            labels: None,
            pod_labels: pod.at(&["metadata", "labels"]).cloned(),
            deadline: Instant::now() + PATIENCE,
        })
    }

    /// Whether the answer could change what a read of `target` gives.
    pub(super) fn bears_on(&self, target: &Target) -> bool {
        if target.namespace.is_some() && target.namespace.as_deref() != self.namespace.as_deref() {
            return false;
        }
        let selects = |labels: &Option<Value>| {
            let selector = Selector::new(&target.labels, "");
            labels
                .as_ref()
                .is_none_or(|labels| selector.matches(&map! { "metadata" => map! { "labels" => labels } }.into()))
        };
        let kind = (target.kind.api_version.as_str(), target.kind.plural.as_str());
        if kind == (self.api_version, self.plural) {
            return target.name.as_ref().map_or_else(|| selects(&self.labels), |name| *name == self.name);
        }
        let is_made_by_it = matches!(self.sign, Sign::Observed | Sign::PodMissed)
            && matches!(kind, ("v1", "pods") | ("apps/v1", "replicasets"));
        // Controllers add labels of their own, whose values start with the workload's name.
        let names_it = |text: &str| text.contains(&format!("{}-", self.name));
        is_made_by_it
            && target.name.as_deref().map_or_else(|| names_it(&target.labels) || selects(&self.pod_labels), names_it)
    }
}
