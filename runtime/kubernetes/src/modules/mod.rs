//! The modules and the lookups of kubernetes.core and operator_sdk.util.

mod definitions;
mod effects;
mod helm;
mod hidden_fields;
mod k8s;
mod k8s_cluster_info;
mod k8s_event;
mod k8s_info;
mod k8s_json_patch;
mod k8s_loop;
mod k8s_rollback;
mod k8s_scale;
mod k8s_service;
mod k8s_status;
mod kubeconfig;
mod kustomize;
mod lookup;
mod nodes;
mod pods;
mod program;
mod requeue_after;
mod results;

use rolecall_engine::{Effects, Lookup, Module, Registry, module};

pub use helm::{SimulateHelm, find_helm, helm_simulation};
pub use kustomize::find_kustomize;
pub use results::failure;

/// Adds the Kubernetes modules and lookups.
pub fn register(registry: &mut Registry) {
    helm::register(registry);
    registry.add_module("kubernetes.core.k8s", k8s::K8s::new().with_effects(effects::k8s));
    registry.add_module(
        "kubernetes.core.k8s_cluster_info",
        module(k8s_cluster_info::spec(), k8s_cluster_info::run).with_effects(|_| Effects::READS_CLUSTER),
    );
    registry
        .add_module("kubernetes.core.k8s_cp", module(pods::copy::spec(), pods::copy::run).with_effects(effects::copy));
    registry.add_module(
        "kubernetes.core.k8s_drain",
        module(nodes::drain::spec(), nodes::drain::run).with_effects(effects::drain),
    );
    registry.add_module(
        "kubernetes.core.k8s_exec",
        module(pods::exec::spec(), pods::exec::run).with_effects(|_| Effects::REMOTE_ACTION | Effects::VOLATILE),
    );
    registry.add_module(
        "kubernetes.core.k8s_facts",
        module(k8s_info::spec(), k8s_info::run).with_effects(effects::reading),
    );
    registry
        .add_module("kubernetes.core.k8s_info", module(k8s_info::spec(), k8s_info::run).with_effects(effects::reading));
    registry.add_module(
        "kubernetes.core.k8s_json_patch",
        module(k8s_json_patch::spec(), k8s_json_patch::run).with_effects(effects::writing),
    );
    registry.add_module(
        "kubernetes.core.k8s_log",
        module(pods::log::spec(), pods::log::run)
            .with_effects(|_| Effects::READS_CLUSTER | Effects::READS_NETWORK | Effects::VOLATILE),
    );
    registry.add_module(
        "kubernetes.core.k8s_rollback",
        module(k8s_rollback::spec(), k8s_rollback::run).with_effects(effects::disrupting),
    );
    registry.add_module(
        "kubernetes.core.k8s_scale",
        module(k8s_scale::spec(), k8s_scale::run).with_effects(effects::scale),
    );
    registry.add_module(
        "kubernetes.core.k8s_service",
        module(k8s_service::spec(), k8s_service::run).with_effects(effects::k8s),
    );
    registry.add_module(
        "kubernetes.core.k8s_taint",
        module(nodes::taint::spec(), nodes::taint::run).with_effects(effects::disrupting),
    );
    registry.add_module(
        "kubernetes.core.kubeconfig",
        module(kubeconfig::spec(), kubeconfig::run).with_effects(|_| Effects::WRITES_FILES),
    );
    registry.add_module(
        "operator_sdk.util.k8s_event",
        module(k8s_event::spec(), k8s_event::run).with_effects(effects::writing),
    );
    registry.add_module(
        "operator_sdk.util.k8s_status",
        module(k8s_status::spec(), k8s_status::run).with_effects(effects::writing),
    );
    registry.add_module(
        "operator_sdk.util.requeue_after",
        module(requeue_after::spec(), requeue_after::run).with_effects(|_| Effects::NONE),
    );
    registry.add_lookup("kubernetes.core.k8s", lookup::run.with_effects(|_| Effects::READS_CLUSTER));
    registry
        .add_lookup("kubernetes.core.kustomize", kustomize::run.with_effects(|_| Effects::PROCESS | Effects::VOLATILE));
}
