//! Which of a node's pods a drain may take away.

use rolecall_engine::{Args, Context};
use rolecall_template::Value;

use crate::object::{self, items};
use crate::releases::Feature;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    /// It has finished, or its controller will replace it.
    Replaceable,
    Unmanaged,
    /// The kubelet runs it from a file.
    Mirror,
    LocalStorage,
    OfDaemonSet,
}

fn sort_of(pod: &Value, context: &Context<'_>) -> Sort {
    let owners = items(pod, &["metadata", "ownerReferences"]);
    let is_daemon = owners.iter().any(|owner| owner.str_at(&["kind"]) == Some("DaemonSet"));
    let has_storage = items(pod, &["spec", "volumes"]).iter().any(|volume| volume.get("emptyDir").is_some());
    if object::annotation(pod, MIRROR_ANNOTATION).is_some() {
        Sort::Mirror
    } else if matches!(pod.str_at(&["status", "phase"]), Some("Succeeded" | "Failed")) {
        Sort::Replaceable
    } else if is_daemon && (!has_storage || Feature::DaemonSetBeforeStorage.is_on(context)) {
        Sort::OfDaemonSet
    } else if has_storage {
        Sort::LocalStorage
    } else if owners.is_empty() {
        Sort::Unmanaged
    } else {
        Sort::Replaceable
    }
}

/// `shop/web-0`.
pub(super) fn full_name(pod: &Value) -> String {
    format!("{}/{}", object::namespace(pod).unwrap_or_default(), object::name(pod).unwrap_or_default())
}

/// What a drain is to do. With any error, it does nothing.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) leaving: Vec<Value>,
    pub(super) warnings: Vec<String>,
    pub(super) errors: Vec<String>,
}

impl Plan {
    /// The plan for `pods` under the task's `delete_options`. Roles match on how its messages start.
    pub(super) fn new(pods: &[Value], options: &Args, context: &Context<'_>) -> Self {
        let all = |sort| pods.iter().filter(move |pod| sort_of(pod, context) == sort);
        let names = |sort| Some(all(sort).map(full_name).collect::<Vec<_>>().join(",")).filter(|text| !text.is_empty());
        let mut plan = Self { leaving: all(Sort::Replaceable).cloned().collect(), ..Self::default() };
        if let Some(names) = names(Sort::Mirror) {
            plan.warnings.push(format!("cannot delete mirror Pods using API server: {names}."));
        }
        let unmanaged = "Pods not managed by ReplicationController, ReplicaSet, Job, DaemonSet or StatefulSet";
        for (sort, what, option) in [
            (Sort::Unmanaged, unmanaged, "force"),
            (Sort::LocalStorage, "Pods with local storage", "delete_emptydir_data"),
            (Sort::OfDaemonSet, "DaemonSet-managed Pods", "ignore_daemonsets"),
        ] {
            let Some(names) = names(sort) else { continue };
            if !options.flag(option) {
                plan.errors.push(format!("cannot delete {what}: {names} (`delete_options.{option}` is not set)."));
                continue;
            }
            let stays = sort == Sort::OfDaemonSet;
            if !stays {
                plan.leaving.extend(all(sort).cloned());
            }
            if !Feature::QuietDrain.is_on(context) {
                plan.warnings.push(format!("{} {what}: {names}.", if stays { "Ignoring" } else { "Deleting" }));
            }
        }
        plan
    }
}
