//! The downward API: what a container is told of its own pod.

use rolecall_kubernetes::Cluster;
use rolecall_kubernetes::object::{self, items};
use rolecall_template::{Value, map};

use super::target;

/// The newest pod of `deployment`, by preference a running one. Without any, it is what the template says of one.
pub(super) async fn pod(live: &Cluster, deployment: &Value) -> anyhow::Result<Value> {
    let (namespace, template) = (object::namespace(deployment), deployment.at(&["spec", "template"]));
    let labels = deployment.at(&["spec", "selector", "matchLabels"]).and_then(Value::as_map).into_iter().flatten();
    let labels = labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
    let pods = match live.list(&target(live, "v1", "Pod", namespace, None).await?.selecting(labels, "")).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        pods => pods?,
    };
    // Scaffolded operators all have the same labels. A ReplicaSet is named for its Deployment.
    let is_its = |pod: &&Value| {
        let owners = items(pod, &["metadata", "ownerReferences"]);
        let mut sets = owners.iter().filter_map(|owner| Some(owner.str_at(&["name"])?.rsplit_once('-')?.0));
        !object::is_deleting(pod) && (owners.is_empty() || sets.any(|name| Some(name) == object::name(deployment)))
    };
    let rank = |pod: &&Value| {
        let created = pod.str_at(&["metadata", "creationTimestamp"]).map(str::to_owned);
        (
            !items(pod, &["metadata", "ownerReferences"]).is_empty(),
            pod.str_at(&["status", "phase"]) == Some("Running"),
            created,
        )
    };
    Ok(pods.iter().filter(is_its).max_by_key(rank).cloned().unwrap_or_else(|| {
        let mut pod = template.and_then(Value::as_map).cloned().unwrap_or_default();
        pod.child_mut("metadata").update(&map! { "namespace" => namespace });
        if !pod.child_mut("spec").contains("serviceAccountName") {
            pod.child_mut("spec").insert("serviceAccountName", "default");
        }
        pod.into()
    }))
}

/// What `reference`, which stands under `field` in a `valueFrom`, gives `container` in `pod`, if that is known.
pub(super) fn value(field: &str, reference: &Value, pod: &Value, container: &Value) -> Option<String> {
    match field {
        "fieldRef" => pod_field(pod, reference.str_at(&["fieldPath"])?),
        "resourceFieldRef" => {
            let named = reference.str_at(&["containerName"]).filter(|name| !name.is_empty());
            let mut all = items(pod, &["spec", "containers"]).iter();
            resource(
                named.map_or(Some(container), |name| all.find(|other| other.str_at(&["name"]) == Some(name)))?,
                reference,
            )
        }
        _ => None,
    }
}

fn pod_field(pod: &Value, path: &str) -> Option<String> {
    if let Some((place, key)) = path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        let steps: Vec<_> = place.split('.').chain([key]).collect();
        return Some(pod.str_at(&steps).unwrap_or_default().to_owned());
    }
    match pod.at(&path.split('.').collect::<Vec<_>>())? {
        Value::List(addresses) => {
            Some(addresses.iter().filter_map(|entry| entry.str_at(&["ip"])).collect::<Vec<_>>().join(","))
        }
        other => Some(other.to_string()),
    }
}

/// A request or limit in units of the divisor, rounded up. A limit that is not set is the node's.
fn resource(container: &Value, reference: &Value) -> Option<String> {
    let (bound, name) = reference.str_at(&["resource"])?.split_once('.')?;
    // The server has a limit stand in for a missing request.
    let given = [bound, "limits"].into_iter().find_map(|bound| container.str_at(&["resources", bound, name]));
    let amount = thousandths(given.or((bound == "requests").then_some("0"))?)?;
    let divisor = reference.str_at(&["divisor"]).and_then(thousandths).filter(|divisor| *divisor > 0);
    Some(amount.div_ceil(divisor.unwrap_or(1000)).to_string())
}

/// A quantity as the server spells it: a whole number, and a suffix or an exponent.
fn thousandths(quantity: &str) -> Option<u128> {
    let (digits, suffix) = quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit()).unwrap_or(quantity.len()));
    let power =
        |suffixes: [&str; 7]| suffixes.iter().zip(0..).find(|(known, _)| **known == suffix).map(|(_, power)| power);
    let unit = match (power(["", "k", "M", "G", "T", "P", "E"]), power(["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])) {
        _ if suffix == "m" => 1,
        (Some(power), _) => 1000_u128.pow(power + 1),
        (_, Some(power)) => 1000 * 1024_u128.pow(power),
        _ => 10_u128.checked_pow(suffix.strip_prefix('e')?.parse::<u32>().ok()?.checked_add(3)?)?,
    };
    digits.parse::<u128>().ok()?.checked_mul(unit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::deployment::from_yaml;

    #[test]
    fn fields_and_resources_read_as_in_a_pod() {
        let container = from_yaml("{resources: {limits: {memory: 1Gi, cpu: 1500m}, requests: {cpu: 50m}}}");
        let pod = from_yaml("{metadata: {annotations: {olm.target: a}}, status: {podIPs: [{ip: x}, {ip: z}]}}");
        for (field, reference, expected) in [
            ("fieldRef", "{fieldPath: \"metadata.annotations['olm.target']\"}", Some("a")),
            ("fieldRef", "{fieldPath: \"metadata.labels['none']\"}", Some("")),
            ("fieldRef", "{fieldPath: status.podIPs}", Some("x,z")),
            ("fieldRef", "{fieldPath: metadata.name}", None),
            ("resourceFieldRef", "{resource: limits.cpu, divisor: '0'}", Some("2")),
            ("resourceFieldRef", "{resource: requests.cpu, divisor: 1m}", Some("50")),
            ("resourceFieldRef", "{resource: requests.memory, divisor: 1Mi}", Some("1024")),
            ("resourceFieldRef", "{resource: limits.ephemeral-storage}", None),
        ] {
            assert_eq!(value(field, &from_yaml(reference), &pod, &container).as_deref(), expected, "{reference}");
        }
    }
}
