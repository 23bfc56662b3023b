//! Client-side apply: the merge patch that takes an object from what was last applied to what is wanted now.
//!
//! Fields that the role no longer sets are removed, and those that others have set stay. Which lists merge by key
//! follows kubernetes.core and not the API's schema, so that an object comes out the same under both.

use rolecall_template::{Map, Result, Value, json};

use super::annotation;
use super::merge::{merge_patch, overlay};

/// Where the last applied definition is kept.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const POD_SPECS: [&str; 5] = [
    "Pod.spec.",
    "Deployment.spec.template.spec.",
    "DaemonSet.spec.template.spec.",
    "StatefulSet.spec.template.spec.",
    "Job.spec.template.spec.",
];
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The field that identifies the items of the list at `position`, if that list merges by key.
fn merge_key(position: &str) -> Option<&'static str> {
    let Some(in_pod) = POD_SPECS.iter().find_map(|prefix| position.strip_prefix(prefix)) else {
        return match position {
            "Service.spec.ports" => Some("port"),
            "ServiceAccount.secrets"
            | "ValidatingWebhookConfiguration.webhooks"
            | "MutatingWebhookConfiguration.webhooks" => Some("name"),
            _ => None,
        };
    };
    match in_pod.split_once('.') {
        None => {
            (CONTAINER_LISTS.contains(&in_pod) || matches!(in_pod, "volumes" | "imagePullSecrets")).then_some("name")
        }
        Some((list, _)) if !CONTAINER_LISTS.contains(&list) => None,
        Some((_, "env")) => Some("name"),
        Some((_, "ports")) => Some("containerPort"),
        Some((_, "volumeMounts")) => Some("mountPath"),
        Some((_, "volumeDevices")) => Some("devicePath"),
        Some(_) => None,
    }
}

/// `definition` with the annotation that records it.
pub(crate) fn annotated(definition: &Map) -> Result<Map> {
    let record = json::dump_with(&definition.clone().into(), &json::DumpOptions::canonical())?;
    let mut annotated = definition.clone();
    annotated.child_mut("metadata").child_mut("annotations").insert(LAST_APPLIED, record);
    Ok(annotated)
}

/// The patch that applies `wanted`, which is [`annotated`], to `existing`.
pub(crate) fn patch(existing: &Value, wanted: &Map) -> Map {
    let last = annotation(existing, LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
    match (last, existing) {
        (Some(Value::Map(mut last)), Value::Map(existing)) => {
            // Both have the annotation, so that only the role's own annotations can be found missing.
            last.child_mut("metadata").child_mut("annotations").insert(LAST_APPLIED, Value::None);
            three_way(&last, existing, wanted, wanted.get_str("kind").unwrap_or_default())
        }
        _ => wanted.clone(),
    }
}

/// Whether applying `wanted` to an object just created from it changes nothing. Two items with one key become one.
pub(crate) fn is_stable(wanted: &Map) -> bool {
    let again = three_way(wanted, wanted, wanted, wanted.get_str("kind").unwrap_or_default());
    merge_patch(wanted, &again) == merge_patch(wanted, wanted)
}

fn three_way(last: &Map, live: &Map, wanted: &Map, position: &str) -> Map {
    overlay(&edits(last, wanted), &corrections(last, live, wanted, position))
}

/// What the role has removed or changed since the last time.
fn edits(last: &Map, wanted: &Map) -> Map {
    let edited = last.iter().filter_map(|(key, old)| match (old, wanted.get_by(key).unwrap_or(&Value::None)) {
        (Value::Map(old), Value::Map(new)) => {
            Some(edits(old, new)).filter(|inner| !inner.is_empty()).map(|inner| (key, inner.into()))
        }
        (old, new) => (old != new).then(|| (key, new.clone())),
    });
    edited.collect()
}

/// What the live object lacks of what is wanted. Lists are always sent.
fn corrections(last: &Map, live: &Map, wanted: &Map, position: &str) -> Map {
    let corrected = wanted.iter().filter_map(|(key, value)| {
        let position = || format!("{position}.{key}");
        let correction: Value = match (live.get_by(key), value) {
            (Some(Value::Map(live)), Value::Map(wanted)) => {
                let last = last.get_by(key).and_then(Value::as_map).cloned().unwrap_or_default();
                Some(corrections(&last, live, wanted, &position())).filter(|inner| !inner.is_empty())?.into()
            }
            (Some(Value::List(live)), Value::List(wanted)) => {
                let last = last.get_by(key).and_then(Value::as_list).map_or(&[][..], |items| items);
                let merged = merge_by_key(last, live, wanted, &position()).unwrap_or_else(|| wanted.to_vec());
                Some(merged).filter(|items| !items.is_empty())?.into_iter().filter(|item| !item.is_none()).collect()
            }
            (Some(live), wanted) if live == wanted && !live.is_none() => return None,
            _ => value.clone(),
        };
        Some((key, correction))
    });
    corrected.collect()
}

/// The wanted items, each merged with its live self, and then the items that others have added.
fn merge_by_key(last: &[Value], live: &[Value], wanted: &[Value], position: &str) -> Option<Vec<Value>> {
    let field = merge_key(position).filter(|_| !last.is_empty())?;
    let index = |items: &[Value]| items.iter().map(|item| Some((item.get(field)?, item))).collect::<Option<Map>>();
    let (last, live, wanted) = (index(last)?, index(live)?, index(wanted)?);
    let ours = wanted.iter().map(|(key, item)| match (last.get_by(key), live.get_by(key), item) {
        (Some(Value::Map(last)), Some(Value::Map(live)), Value::Map(wanted)) => {
            merge_patch(live, &three_way(last, live, wanted, position)).into()
        }
        _ => item.clone(),
    });
    let theirs = live.iter().filter(|(key, _)| wanted.get_by(key).or(last.get_by(key)).is_none());
    Some(ours.chain(theirs.map(|(_, item)| item.clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(spec: &str) -> Map {
        let object: Value =
            serde_json::from_str(&format!(r#"{{"kind": "Pod", "metadata": {{}}, "spec": {spec}}}"#)).unwrap();
        annotated(object.as_map().unwrap()).unwrap()
    }

    #[test]
    fn what_the_role_dropped_goes_and_what_others_added_stays() {
        let last = pod(r#"{"a": 1, "containers": [{"name": "web", "x": 1, "env": [{"name": "A"}]}]}"#);
        let theirs = pod(
            r#"{"b": 2, "containers": [{"name": "mesh"}, {"name": "web", "x": 1, "y": 2, "env": [{"name": "A"}]}]}"#,
        );
        let live = overlay(&last, &Map::new().with("spec", theirs.get("spec")));
        let wanted = pod(r#"{"containers": [{"name": "web", "env": [{"name": "B"}]}]}"#);
        let applied = merge_patch(&live, &patch(&live.clone().into(), &wanted));
        let expected =
            pod(r#"{"b": 2, "containers": [{"name": "web", "y": 2, "env": [{"name": "B"}]}, {"name": "mesh"}]}"#);
        assert_eq!((applied.get("spec"), applied.get("metadata")), (expected.get("spec"), wanted.get("metadata")));
    }

    #[test]
    fn two_items_with_one_key_are_not_stable() {
        assert!(is_stable(&pod(r#"{"x": null, "volumes": [{"name": "a"}, {"name": "b"}]}"#)));
        assert!(!is_stable(&pod(r#"{"volumes": [{"name": "a"}, {"name": "a"}]}"#)));
    }
}
