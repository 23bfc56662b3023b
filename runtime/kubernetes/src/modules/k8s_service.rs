//! `kubernetes.core.k8s_service`: `k8s` for one Service, whose type, ports and selector are parameters.

use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param, ParamType};
use rolecall_template::{Map, Value, map};

use super::definitions::source_params;
use super::k8s;
use crate::connection_params;

pub(super) fn spec() -> ArgSpec {
    let own = [
        Param::str("name").required(),
        Param::str("namespace").required(),
        Param::str("state").default("present").choices(&["present", "absent"]),
        Param::str("type").choices(&["NodePort", "ClusterIP", "LoadBalancer", "ExternalName"]),
        Param::list("ports").elements(ParamType::Dict),
        Param::dict("selector"),
    ];
    ArgSpec::new(own.into_iter().chain(k8s::strategy_params()).chain(source_params()).chain(connection_params()))
        .check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    // What neither a parameter nor the definition gives is a null, which takes it from a Service that has it.
    let given = map! {
        "apiVersion" => "v1", "kind" => "Service",
        "metadata" => map! { "name" => args.get("name"), "namespace" => args.get("namespace") },
        "spec" => map! { "type" => args.get("type"), "ports" => args.get("ports"), "selector" => args.get("selector") },
    };
    let definition = k8s::load(args, context)?.into_iter().next().unwrap_or_default();
    k8s::perform_all(vec![with_given(&definition, &given)], args, context)
}

/// `definition` under the parameters, of which an empty one hides nothing.
fn with_given(definition: &Map, given: &Map) -> Map {
    let mut merged = definition.clone();
    for (key, value) in given {
        match (definition.get_by(key), value) {
            (Some(Value::Map(old)), Value::Map(new)) => drop(merged.insert(key, with_given(old, new))),
            (Some(_), _) if !value.is_truthy() => {}
            _ => drop(merged.insert(key, value)),
        }
    }
    merged
}
