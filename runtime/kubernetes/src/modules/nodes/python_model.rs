//! A Node as `k8s_taint` gives it, which is as the Python client models it: with names in snake case, and with a null
//! for a field that is not set.

use rolecall_template::{Map, Value};

/// The mappings whose keys are no fields.
const FREE_FORM: [&str; 5] = ["labels", "annotations", "capacity", "allocatable", "fields_v1"];
const TIMES: [&str; 6] =
    ["creation_timestamp", "deletion_timestamp", "last_heartbeat_time", "last_transition_time", "time", "time_added"];

/// The fields that what is called `name` always has.
fn fields_of(name: &str) -> &'static str {
    match name {
        "metadata" => {
            "annotations creation_timestamp deletion_grace_period_seconds deletion_timestamp finalizers generate_name \
             generation labels managed_fields name namespace owner_references resource_version self_link uid"
        }
        "spec" => "config_source external_id pod_cidr pod_cid_rs provider_id taints unschedulable",
        "taints" => "effect key time_added value",
        "status" => {
            "addresses allocatable capacity conditions config daemon_endpoints features images node_info phase \
             runtime_handlers volumes_attached volumes_in_use"
        }
        "conditions" => "last_heartbeat_time last_transition_time message reason status type",
        _ => "",
    }
}

pub(super) fn node(node: &Value) -> Value {
    modelled(node, "")
}

fn modelled(value: &Value, name: &str) -> Value {
    match value {
        Value::List(items) => items.iter().map(|item| modelled(item, name)).collect(),
        Value::Map(entries) if !FREE_FORM.contains(&name) => {
            let mut model: Map = fields_of(name).split_whitespace().map(|field| (field, Value::None)).collect();
            for (key, item) in entries {
                let field = snake_case(&key.to_text());
                model.insert(field.as_str(), modelled(item, &field));
            }
            model.into()
        }
        Value::Text(time) if TIMES.contains(&name) => time.replace('Z', "+00:00").into(),
        other => other.clone(),
    }
}

/// A word starts after a small letter, and at the last of several capitals: `podCIDRs` is `pod_cid_rs`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let follows_capital = at.checked_sub(1).map(|before| letters[before].is_uppercase());
        let precedes_small = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && follows_capital.is_some_and(|follows| !follows || precedes_small) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_the_python_client() {
        let names = ["podCIDR", "podCIDRs", "fieldsV1", "Port", "systemUUID"].map(snake_case);
        assert_eq!(names, ["pod_cidr", "pod_cid_rs", "fields_v1", "port", "system_uuid"]);
    }
}
