//! The modules and the lookup of kubernetes.core and operator_sdk.util.

mod definitions;
mod k8s;
mod k8s_cluster_info;
mod k8s_event;
mod k8s_info;
mod k8s_json_patch;
mod k8s_scale;
mod k8s_status;
mod lookup;
mod pods;
mod requeue_after;
mod results;

use rolecall_engine::{Registry, module};

pub use results::failure;

/// Adds the Kubernetes modules and the `k8s` lookup.
pub fn register(registry: &mut Registry) {
    registry.add_module("kubernetes.core.k8s", module(k8s::spec(), k8s::run));
    registry.add_module("kubernetes.core.k8s_cluster_info", module(k8s_cluster_info::spec(), k8s_cluster_info::run));
    registry.add_module("kubernetes.core.k8s_cp", module(pods::copy::spec(), pods::copy::run));
    registry.add_module("kubernetes.core.k8s_exec", module(pods::exec::spec(), pods::exec::run));
    registry.add_module("kubernetes.core.k8s_facts", module(k8s_info::spec(), k8s_info::run));
    registry.add_module("kubernetes.core.k8s_info", module(k8s_info::spec(), k8s_info::run));
    registry.add_module("kubernetes.core.k8s_json_patch", module(k8s_json_patch::spec(), k8s_json_patch::run));
    registry.add_module("kubernetes.core.k8s_log", module(pods::log::spec(), pods::log::run));
    registry.add_module("kubernetes.core.k8s_scale", module(k8s_scale::spec(), k8s_scale::run));
    registry.add_module("operator_sdk.util.k8s_event", module(k8s_event::spec(), k8s_event::run));
    registry.add_module("operator_sdk.util.k8s_status", module(k8s_status::spec(), k8s_status::run));
    registry.add_module("operator_sdk.util.requeue_after", module(requeue_after::spec(), requeue_after::run));
    registry.add_lookup("kubernetes.core.k8s", lookup::run);
}
