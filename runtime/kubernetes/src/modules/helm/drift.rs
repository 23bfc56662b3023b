//! Whether someone has changed what a chart says of an object.
//!
//! A live object differs from its manifest for good reasons too: the server spells a quantity its own way, a webhook
//! edits what helm sends, an autoscaler sets `replicas`. So `managedFields` decides. A field is left as it is while
//! helm, the role or a scaler is its manager.

use rolecall_template::{Map, Value, map};

use crate::run::HELM_FIELD_MANAGER;
use crate::{ROLE_FIELD_MANAGER, object};

/// A field manager, at one place in an object.
#[derive(Clone, Copy)]
struct Manager<'a> {
    is_trusted: bool,
    /// What it manages below that place.
    fields: &'a Map,
}

/// What brings an object back.
pub(super) struct Correction {
    /// A JSON patch that comes first. An item of a list whose key was edited, such as a port's number, is another item
    /// to a merge, and cannot stay beside the chart's.
    pub(super) replacements: Vec<Value>,
    /// What to merge or apply.
    pub(super) body: Value,
}

#[derive(Default)]
struct Findings {
    /// Whether only what is missing is put back.
    only_adds: bool,
    is_stateful: bool,
    has_drifted: bool,
    replacements: Vec<Value>,
}

/// A place in the live object.
#[derive(Clone, Copy)]
struct Place<'a> {
    live: Option<&'a Value>,
    /// As a JSON pointer.
    path: &'a str,
    managers: &'a [Manager<'a>],
}

/// What brings `live` back to `wanted`, if it has drifted. With `only_adds`, no value that is there changes.
pub(super) fn correction(wanted: &Map, live: &Value, only_adds: bool) -> Option<Correction> {
    let managers = object::items(live, &["metadata", "managedFields"]).iter().filter_map(|entry| {
        let name = entry.str_at(&["manager"])?;
        let is_scaler = entry.str_at(&["subresource"]) == Some("scale") && !name.starts_with("kubectl");
        let is_trusted = is_scaler
            || name.starts_with(HELM_FIELD_MANAGER)
            || [ROLE_FIELD_MANAGER, "kube-controller-manager"].contains(&name);
        Some(Manager { is_trusted, fields: entry.get("fieldsV1")?.as_map()? })
    });
    let managers = managers.collect::<Vec<_>>();
    let is_stateful = wanted.get_str("kind") == Some("StatefulSet");
    let mut findings = Findings { only_adds, is_stateful, ..Findings::default() };
    let body = findings.correct(&wanted.clone().into(), Place { live: Some(live), path: "", managers: &managers });
    findings.has_drifted.then_some(Correction { replacements: findings.replacements, body })
}

fn below<'a>(managers: &[Manager<'a>], key: &str) -> Vec<Manager<'a>> {
    let step = |manager: &Manager<'a>| Some(Manager { fields: manager.fields.get(key)?.as_map()?, ..*manager });
    managers.iter().filter_map(step).collect()
}

/// Whether the server would store nothing for `value`.
fn is_blank(value: &Value) -> bool {
    value.as_map().map_or(!value.is_truthy(), |map| map.values().all(is_blank))
}

/// The name under which one of `managers` has `item` of a list, such as `k:{"port":80,"protocol":"TCP"}`.
fn key_of<'a>(item: &Value, managers: &[Manager<'a>]) -> Option<&'a str> {
    let is_its = |name: &&str| {
        let key = name.strip_prefix("k:").and_then(|json| object::parse(json.as_bytes()).ok()).unwrap_or_default();
        key.as_map().is_some_and(|key| {
            key.iter().all(|(field, value)| match item.get(&field.to_text()) {
                Some(own) => own == value,
                None => field.as_str() != Some("protocol") || value.as_str() == Some("TCP"),
            })
        })
    };
    managers.iter().flat_map(|manager| manager.fields.keys()).filter_map(Value::as_str).find(is_its)
}

impl Findings {
    /// `wanted`, with the live values of the fields that are not to be put back.
    fn correct(&mut self, wanted: &Value, Place { live, path, managers }: Place<'_>) -> Value {
        let Some(live) = live.filter(|live| !live.is_none()) else {
            self.has_drifted |= !is_blank(wanted);
            return wanted.clone();
        };
        // A workload is stopped on purpose, as for a restore, and the server notes no manager for a scale to zero. A
        // StatefulSet's members hold data, so their number is not changed unasked.
        let is_scale = path == "/spec/replicas" && (self.is_stateful || live.as_i64() == Some(0));
        if is_scale || (self.only_adds && live.as_map().is_none()) {
            return live.clone();
        }
        let is_whole = managers.iter().all(|manager| manager.fields.keys().all(|key| key.as_str() == Some(".")));
        let is_emptied = (live.as_map().is_some() || live.as_list().is_some()) && !live.is_truthy();
        // Charts leave such blanks for others to fill in, as with a webhook's `caBundle`.
        let is_placeholder = wanted.as_str() == Some("") || wanted.as_list().is_some_and(|items| items.is_empty());
        if is_placeholder || (is_whole && !is_emptied && managers.iter().any(|manager| manager.is_trusted)) {
            return live.clone();
        }
        match (wanted, live) {
            (Value::Map(wanted), Value::Map(live)) => {
                let field = |(key, item): (&Value, &Value)| {
                    let path = &format!("{path}/{}", key.to_text().replace('~', "~0").replace('/', "~1"));
                    let managers = &below(managers, &format!("f:{key}"));
                    (key.clone(), self.correct(item, Place { live: live.get_by(key), path, managers }))
                };
                Value::Map(wanted.iter().filter(|(_, item)| !item.is_none()).map(field).collect())
            }
            (Value::List(wanted), Value::List(live)) if !is_whole => self.correct_items(wanted, live, path, managers),
            (Value::List(wanted), Value::List(live)) if wanted.len() == live.len() => {
                let item = |(item, live)| self.correct(item, Place { live: Some(live), path, managers: &[] });
                wanted.iter().zip(live.iter()).map(item).collect()
            }
            _ => {
                self.has_drifted |= wanted != live;
                wanted.clone()
            }
        }
    }

    /// [`Self::correct`] for a list that merges, and may hold others' items too.
    fn correct_items(&mut self, wanted: &[Value], live: &[Value], path: &str, managers: &[Manager<'_>]) -> Value {
        let keys = |items: &[Value]| items.iter().map(|item| key_of(item, managers)).collect::<Vec<_>>();
        let (wanted_keys, live_keys) = (keys(wanted), keys(live));
        let is_foreign = |key: &str| !below(managers, key).iter().any(|manager| manager.is_trusted);
        let is_extra =
            |index: &usize| !wanted_keys.contains(&live_keys[*index]) && live_keys[*index].is_some_and(is_foreign);
        let mut extras: Vec<usize> = (0..live.len()).filter(is_extra).collect();
        let item = |(item, key): (&Value, &Option<&str>)| {
            if let Some((key, index)) = key.zip(live_keys.iter().position(|other| other == key)) {
                let (path, managers) = (&format!("{path}/{index}"), &below(managers, key));
                return self.correct(item, Place { live: live.get(index), path, managers });
            }
            self.has_drifted |= !live.contains(item);
            if let Some(position) = extras.iter().position(|index| live[*index].get("name") == item.get("name")) {
                let index = extras.remove(position);
                let step =
                    |op, value| map! { "op" => op, "path" => format!("{path}/{index}"), "value" => value }.into();
                self.replacements.extend([step("test", live[index].clone()), step("replace", item.clone())]);
            }
            item.clone()
        };
        wanted.iter().zip(&wanted_keys).map(item).collect()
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
        correction(&Map::new().with("spec", read(wanted)), &live, false)
            .and_then(|found| found.body.get("spec").cloned())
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
    fn a_stopped_workload_stays_stopped_and_a_stateful_set_keeps_its_size() {
        assert_eq!(corrected("{replicas: 1}", "{replicas: 0}", &[]), None);
        let wanted = map! { "kind" => "StatefulSet", "spec" => map! { "replicas" => 1 } };
        assert!(correction(&wanted, &read("{kind: StatefulSet, spec: {replicas: 3}}"), false).is_none());
    }

    #[test]
    fn data_is_added_to_and_never_overwritten() {
        let wanted = map! { "data" => map! { "a" => "old", "b" => "lost" } };
        let found = correction(&wanted, &read("{data: {a: new}}"), true).unwrap();
        assert_eq!(found.body, read("{data: {a: new, b: lost}}"));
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
