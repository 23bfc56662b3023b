//! Client-side apply: the merge patch that takes an object from what was last applied to what is wanted now.
//!
//! Fields that the role no longer sets are removed, and those that others have set stay. Which lists merge by key
//! follows kubernetes.core and not the API's schema, so that an object comes out the same under both.

use rolecall_template::{Map, Result, Value, json};

use super::annotation;
use super::merge::{merge_patch, overlay};

/// Where the last applied definition is kept.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const DIRECTIVE: &str = "$patch";
const PORT_KEYS: [&str; 2] = ["port", "containerPort"];
const POD_SPECS: [&str; 5] = [
    "Pod.spec.",
    "Deployment.spec.template.spec.",
    "DaemonSet.spec.template.spec.",
    "StatefulSet.spec.template.spec.",
    "Job.spec.template.spec.",
];
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The field that identifies the items of the list at `position`, if that list merges by key.
pub(super) fn merge_key(position: &str) -> Option<&'static str> {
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

/// Whether a patch with `body` is known to leave alone the object that a create has just made of it. A create stores
/// a null as empty text or a default, and a patch removes the field.
pub(crate) fn is_stable(body: &Map, created: &Value) -> bool {
    fn is_harmless(given: &Value, stored: Option<&Value>) -> bool {
        match (given, stored) {
            (_, None | Some(Value::None)) => true,
            (Value::None, _) => false,
            (Value::Map(given), Some(stored)) => {
                given.iter().all(|(key, item)| is_harmless(item, stored.get(&key.to_text())))
            }
            (Value::List(given), Some(Value::List(stored))) => {
                given.iter().zip(stored.iter()).all(|(item, stored)| is_harmless(item, Some(stored)))
            }
            _ => true,
        }
    }
    let has_null = |field| body.get(field).and_then(Value::as_map).is_some_and(|map| map.values().any(Value::is_none));
    let mut given = body.clone();
    // Manifests that a program has written say `creationTimestamp: null`, which no write can bring about.
    given.child_mut("metadata").remove("creationTimestamp");
    !has_null("stringData") && is_harmless(&given.into(), Some(created))
}

/// Whether two items have the same value in `field`, as one port has for TCP and UDP.
pub(super) fn has_twins(items: &[Value], field: &str) -> bool {
    let mut seen = foldhash::HashSet::default();
    !items.iter().filter_map(|item| item.get(field)).all(|key| seen.insert(key))
}

/// A strategic merge patch in which each list that the server would merge wrongly, because its key repeats there or
/// in `existing`, replaces the old one whole.
pub(crate) fn with_twins_whole(existing: &Value, patch: &Map) -> Map {
    whole(existing, patch, existing.str_at(&["kind"]).unwrap_or_default())
}

fn whole(live: &Value, patch: &Map, position: &str) -> Map {
    let edited = patch.iter().map(|(key, value)| {
        let live = live.get(&key.to_text()).unwrap_or(&Value::None);
        let value = match (value, live) {
            (Value::Map(inner), Value::Map(_)) => whole(live, inner, &format!("{position}.{key}")).into(),
            (Value::List(items), Value::List(live)) => {
                whole_list(live, items, &format!("{position}.{key}")).unwrap_or_else(|| value.clone())
            }
            _ => value.clone(),
        };
        (key, value)
    });
    edited.collect()
}

fn whole_list(live: &[Value], wanted: &[Value], position: &str) -> Option<Value> {
    let field = merge_key(position).filter(|_| wanted.iter().all(|item| item.get(DIRECTIVE).is_none()))?;
    let twins = |item: &Value| live.iter().filter(|old| old.get(field) == item.get(field)).collect::<Vec<_>>();
    // Upstream's merges leave the last of two variables in the place of both. Mending that would only restart pods.
    let is_merged = |item: &Value| {
        let (last, twins) = (wanted.iter().rfind(|last| last.get(field) == item.get(field)), twins(item));
        field == "name" && twins.len() > 1 && twins.iter().all(|old| Some(*old) == last)
    };
    let repeats = |item: &Value| {
        twins(item).len() > 1 || wanted.iter().filter(|other| other.get(field) == item.get(field)).count() > 1
    };
    if !wanted.iter().any(|item| repeats(item) && !is_merged(item)) {
        let inner = |item: &Value| Some(whole(twins(item).first()?, item.as_map()?, position).into());
        return Some(wanted.iter().map(|item| inner(item).unwrap_or_else(|| item.clone())).collect());
    }
    // A patch leaves alone what it does not name, and that must stay so.
    let same = |a: &Value, b: &Value| identity(a, field) == identity(b, field);
    let merged = wanted.iter().map(|item| match (live.iter().find(|old| same(old, item)), item) {
        (Some(Value::Map(old)), Value::Map(new)) if field != "name" => merge_patch(old, new).into(),
        _ => item.clone(),
    });
    // A port cannot stay if its name is now another's, or if it is a Service's and has none.
    let is_displaced = |old: &Value| {
        wanted.iter().any(|item| match old.get("name") {
            Some(name) => PORT_KEYS.contains(&field) && item.get("name") == Some(name),
            None => field == "port" && item.get(field) == old.get(field),
        })
    };
    let others = live.iter().filter(|old| !wanted.iter().any(|item| same(old, item)) && !is_displaced(old));
    Some(merged.chain(others.cloned()).chain([Map::new().with(DIRECTIVE, "replace").into()]).collect())
}

/// What tells an item from its twins.
fn identity<'a>(item: &'a Value, field: &str) -> (Option<&'a Value>, &'a str) {
    (item.get(field), item.str_at(&["protocol"]).unwrap_or("TCP"))
}

pub(crate) fn three_way(last: &Map, live: &Map, wanted: &Map, position: &str) -> Map {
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
    // With twins in any of the three, the protocol tells them apart. Twins that it cannot are sent as they are.
    let by_protocol = [last, live, wanted].iter().any(|items| has_twins(items, field));
    // Where upstream has made one variable of two and the role has not changed, mending that would only restart pods.
    let stays_merged = field == "name" && last == wanted && !has_twins(live, field);
    let index = |items: &[Value]| {
        let key = |item| match identity(item, field) {
            (key, protocol) if by_protocol => Some(Value::from(format!("{}/{protocol}", key?))),
            (key, _) => key.cloned(),
        };
        items
            .iter()
            .map(|item| Some((key(item)?, item)))
            .collect::<Option<Map>>()
            .filter(|all| stays_merged || all.len() == items.len())
    };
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
    use rolecall_template::{Origin, yaml};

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

    fn service(ports: &str) -> Map {
        let text = format!("{{kind: Service, metadata: {{}}, spec: {{ports: {ports}}}}}");
        yaml::parse(&text, Origin::Data).unwrap().as_map().unwrap().clone()
    }

    const TCP: &str = "{name: t, port: 53, protocol: TCP}";
    const UDP: &str = "{name: u, port: 53, protocol: UDP}";

    #[test]
    fn apply_keeps_one_port_for_two_protocols_apart() {
        let (one, other, both) = (format!("[{TCP}]"), format!("[{UDP}]"), format!("[{TCP}, {UDP}]"));
        for (before, after) in [(&one, &both), (&both, &both), (&both, &other), (&both, &one), (&one, &other)] {
            let (live, wanted) = (annotated(&service(before)).unwrap(), annotated(&service(after)).unwrap());
            assert_eq!(merge_patch(&live, &patch(&live.clone().into(), &wanted)), wanted, "{before} to {after}");
        }
    }

    #[test]
    fn a_strategic_patch_replaces_a_list_with_twins_and_keeps_what_it_does_not_name() {
        let live = service("[{name: t, port: 53, protocol: TCP, nodePort: 30053}, {name: web, port: 80}]").into();
        let expected = format!(
            "[{{name: t, port: 53, protocol: TCP, nodePort: 30053}}, {UDP}, {{name: web, port: 80}}, {{$patch: replace}}]"
        );
        assert_eq!(with_twins_whole(&live, &service(&format!("[{TCP}, {UDP}]"))), service(&expected));
        let plain = service(&format!("[{TCP}]"));
        assert_eq!(with_twins_whole(&live, &plain), plain);
    }

    #[test]
    fn a_create_vouches_for_no_null_that_it_has_stored_as_something() {
        let read = |text| yaml::parse(text, Origin::Data).unwrap();
        let body = read("{metadata: {creationTimestamp: null}, data: {a: null}, spec: {b: null}}");
        assert!(is_stable(body.as_map().unwrap(), &read("{metadata: {creationTimestamp: now}, data: {}, spec: {}}")));
        assert!(!is_stable(body.as_map().unwrap(), &read("{data: {a: ''}}")));
    }
}
