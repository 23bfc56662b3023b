//! Whether someone has changed what a chart says of an object.
//!
//! A live object differs from its manifest for good reasons too: the server spells a quantity its own way, a webhook
//! edits what helm sends, an autoscaler sets `replicas`. So `managedFields` decides. A field is left as it is while
//! helm, the role or a scaler is its manager.

use rolecall_template::{Map, Value};

use crate::run::HELM_FIELD_MANAGER;
use crate::{ROLE_FIELD_MANAGER, object};

/// A field manager, at one place in an object.
#[derive(Clone, Copy)]
struct Manager<'a> {
    is_trusted: bool,
    /// What it manages below that place.
    fields: &'a Map,
}

/// What to write to `live` to bring it back to `wanted`, if it has drifted.
pub(super) fn correction(wanted: &Map, live: &Value) -> Option<Value> {
    let managers = object::items(live, &["metadata", "managedFields"]).iter().filter_map(|entry| {
        let name = entry.str_at(&["manager"])?;
        let is_scaler = entry.str_at(&["subresource"]) == Some("scale") && !name.starts_with("kubectl");
        let is_trusted = is_scaler
            || name.starts_with(HELM_FIELD_MANAGER)
            || [ROLE_FIELD_MANAGER, "kube-controller-manager"].contains(&name);
        Some(Manager { is_trusted, fields: entry.get("fieldsV1")?.as_map()? })
    });
    let mut has_drifted = false;
    let corrected = correct(&wanted.clone().into(), Some(live), &managers.collect::<Vec<_>>(), &mut has_drifted);
    has_drifted.then_some(corrected)
}

fn below<'a>(managers: &[Manager<'a>], key: &str) -> Vec<Manager<'a>> {
    let step = |manager: &Manager<'a>| Some(Manager { fields: manager.fields.get(key)?.as_map()?, ..*manager });
    managers.iter().filter_map(step).collect()
}

/// Whether the server would store nothing for `value`.
fn is_blank(value: &Value) -> bool {
    value.as_map().map_or(!value.is_truthy(), |map| map.values().all(is_blank))
}

/// `wanted`, with the live values of the fields that are not to be put back.
fn correct(wanted: &Value, live: Option<&Value>, managers: &[Manager<'_>], has_drifted: &mut bool) -> Value {
    let Some(live) = live.filter(|live| !live.is_none()) else {
        *has_drifted |= !is_blank(wanted);
        return wanted.clone();
    };
    let is_whole = managers.iter().all(|manager| manager.fields.keys().all(|key| key.as_str() == Some(".")));
    let is_emptied = live.as_map().is_some_and(Map::is_empty) || live.as_list().is_some_and(|items| items.is_empty());
    // Charts leave such blanks for others to fill in, as with a webhook's `caBundle`.
    let is_placeholder = wanted.as_str() == Some("") || wanted.as_list().is_some_and(|items| items.is_empty());
    if is_placeholder || (is_whole && !is_emptied && managers.iter().any(|manager| manager.is_trusted)) {
        return live.clone();
    }
    match (wanted, live) {
        (Value::Map(wanted), Value::Map(live)) => {
            let field = |(key, item): (&Value, &Value)| {
                (key.clone(), correct(item, live.get_by(key), &below(managers, &format!("f:{key}")), has_drifted))
            };
            Value::Map(wanted.iter().filter(|(_, item)| !item.is_none()).map(field).collect())
        }
        (Value::List(wanted), Value::List(live)) if !is_whole => {
            wanted.iter().map(|item| correct_item(item, live, managers, has_drifted)).collect()
        }
        (Value::List(wanted), Value::List(live)) if wanted.len() == live.len() => {
            wanted.iter().zip(live.iter()).map(|(item, live)| correct(item, Some(live), &[], has_drifted)).collect()
        }
        _ => {
            *has_drifted |= wanted != live;
            wanted.clone()
        }
    }
}

/// [`correct`] for an item of a list that merges, and may hold others' items too.
fn correct_item(wanted: &Value, live: &[Value], managers: &[Manager<'_>], has_drifted: &mut bool) -> Value {
    let has_key = |item: &Value, key: &Map| {
        key.iter().all(|(field, value)| match item.get(&field.to_text()) {
            Some(own) => own == value,
            None => field.as_str() != Some("protocol") || value.as_str() == Some("TCP"),
        })
    };
    let found = managers.iter().flat_map(|manager| manager.fields.keys()).find_map(|name| {
        let key = object::parse(name.as_str()?.strip_prefix("k:")?.as_bytes()).ok()?;
        let key = key.as_map().filter(|key| has_key(wanted, key))?;
        Some((name.as_str()?, live.iter().find(|item| has_key(item, key))?))
    });
    match found {
        Some((name, live)) => correct(wanted, Some(live), &below(managers, name), has_drifted),
        None => {
            *has_drifted |= !live.contains(wanted);
            wanted.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use rolecall_template::{Origin, yaml};

    use super::*;

    fn read(text: &str) -> Value {
        yaml::parse(text, Origin::Data).unwrap()
    }

    /// The correction of the spec `live`, whose managers are given as a name, a subresource and fields.
    fn corrected(wanted: &str, live: &str, managers: &[(&str, &str, &str)]) -> Option<Value> {
        let entry = |(name, subresource, fields): &(&str, &str, &str)| {
            format!("{{manager: {name}, subresource: '{subresource}', fieldsV1: {{'f:spec': {fields}}}}}")
        };
        let entries = managers.iter().map(entry).collect::<Vec<_>>().join(", ");
        let live = read(&format!("{{metadata: {{managedFields: [{entries}]}}, spec: {live}}}"));
        correction(&Map::new().with("spec", read(wanted)), &live).and_then(|object| object.get("spec").cloned())
    }

    #[test]
    fn what_helm_the_role_or_a_scaler_has_set_is_no_drift() {
        let managers = [
            ("helm", "", "{'f:cpu': {}}"),
            ("keda", "scale", "{'f:replicas': {}}"),
            (ROLE_FIELD_MANAGER, "", "{'f:image': {}}"),
            ("injector", "", "{'f:ca': {}, 'f:more': {}}"),
        ];
        let wanted = "{cpu: 0.5, replicas: 1, image: a, ca: '', hidden: false, unset: null}";
        assert_eq!(corrected(wanted, "{cpu: 500m, replicas: 4, image: b, ca: x, more: 1}", &managers), None);
    }

    #[test]
    fn only_what_another_has_changed_or_removed_is_put_back() {
        let managers = [("keda", "scale", "{'f:replicas': {}}"), ("kubectl-edit", "", "{'f:image': {}}")];
        let found = corrected("{replicas: 1, image: a, gone: 2}", "{replicas: 4, image: b}", &managers);
        assert_eq!(found, Some(read("{replicas: 4, image: a, gone: 2}")));
        let scaled = [("kubectl", "scale", "{'f:replicas': {}}")];
        assert_eq!(corrected("{replicas: 0}", "{replicas: 4}", &scaled), Some(read("{replicas: 0}")));
    }

    #[test]
    fn managing_a_mapping_is_not_managing_its_keys() {
        let managers = [("helm", "", "{'f:data': {}}"), ("kubectl-edit", "", "{'f:data': {'f:a': {}}}")];
        assert_eq!(corrected("{data: {a: 1}}", "{data: {a: 2}}", &managers), Some(read("{data: {a: 1}}")));
    }

    #[test]
    fn the_items_of_a_list_are_told_apart_by_their_keys() {
        let ours = r#"{'f:ports': {'k:{"port":53,"protocol":"TCP"}': {'f:port': {}}}}"#;
        let theirs = r#"{'f:ports': {'k:{"port":53,"protocol":"UDP"}': {'f:name': {}}}}"#;
        let managers = [("kubectl-edit", "", theirs), ("helm", "", ours)];
        let live = "{ports: [{port: 53, protocol: UDP, name: u}, {port: 53, protocol: TCP, name: t}]}";
        assert_eq!(corrected("{ports: [{port: 53, name: t}]}", live, &managers), None);
        assert!(corrected("{ports: [{port: 53, protocol: UDP, name: x}]}", live, &managers).is_some());
        assert!(corrected("{ports: [{port: 80}]}", live, &managers).is_some());
    }
}
