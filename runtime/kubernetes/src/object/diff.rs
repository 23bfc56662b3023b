//! What differs between two versions of an object.

use rolecall_template::{Map, Value};

use super::DERIVED_METADATA;
use super::apply::{has_twins, merge_key};
use super::marks::without_marks;

/// `object` without what the server and this runtime keep for themselves.
pub(crate) fn significant(object: &Value) -> Value {
    let mut object = without_marks(object);
    if let Some(metadata) = object.as_map_mut().and_then(|map| map.get_mut("metadata")?.as_map_mut()) {
        DERIVED_METADATA.iter().for_each(|key| drop(metadata.remove(key)));
    }
    object
}

/// The path of the first significant field that differs, such as `spec.ports[0].port`.
pub(crate) fn changed_field(before: &Value, after: &Value) -> Option<String> {
    first_difference(&significant(before), &significant(after)).map(|path| path.trim_start_matches('.').to_owned())
}

fn first_difference(before: &Value, after: &Value) -> Option<String> {
    match (before, after) {
        _ if before == after => None,
        (Value::Map(old), Value::Map(new)) => new.keys().chain(old.keys()).find_map(|key| {
            let rest = match old.get_by(key).zip(new.get_by(key)) {
                Some((old, new)) => first_difference(old, new)?,
                None => String::new(),
            };
            Some(format!(".{key}{rest}"))
        }),
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(index, (old, new))| Some(format!("[{index}]{}", first_difference(old, new)?)))
        }
        _ => Some(String::new()),
    }
}

/// Whether they differ in what is significant, other than in the order of a list that merges by key. To kubernetes.core
/// that order is no change, and a patch may well alter it on every run.
pub(crate) fn differs(before: &Value, after: &Value) -> bool {
    !is_alike(&significant(before), &significant(after), after.str_at(&["kind"]).unwrap_or_default())
}

fn is_alike(before: &Value, after: &Value, position: &str) -> bool {
    match (before, after) {
        _ if before == after => true,
        (Value::Map(old), Value::Map(new)) if old.len() == new.len() => old
            .iter()
            .all(|(key, old)| new.get_by(key).is_some_and(|new| is_alike(old, new, &format!("{position}.{key}")))),
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            unique_key(old, new, position).is_some_and(|field| {
                old.iter().all(|old| {
                    let same_key = |new: &&Value| old.get(field).is_some() && new.get(field) == old.get(field);
                    new.iter().find(same_key).is_some_and(|new| is_alike(old, new, position))
                })
            })
        }
        _ => false,
    }
}

/// The field by which the items of two versions of the list at `position` can be paired.
fn unique_key(items: &[Value], others: &[Value], position: &str) -> Option<&'static str> {
    merge_key(position).filter(|field| !has_twins(items, field) && !has_twins(others, field))
}

/// The parts of `object` that `other` lacks or has differently. Lists are taken whole, unless they merge by key.
pub(crate) fn differing_part(object: &Map, other: &Map) -> Map {
    differing_fields(object, other, object.get_str("kind").unwrap_or_default())
}

fn differing_fields(object: &Map, other: &Map, position: &str) -> Map {
    let differing = object.iter().filter(|(key, value)| other.get_by(key) != Some(value));
    let part = |key: &Value, value: &Value| match (value, other.get_by(key)?) {
        (Value::Map(inner), Value::Map(other)) => {
            Some(differing_fields(inner, other, &format!("{position}.{key}")).into())
        }
        (Value::List(items), Value::List(others)) => differing_items(items, others, &format!("{position}.{key}")),
        _ => None,
    };
    differing.map(|(key, value)| (key, part(key, value).unwrap_or_else(|| value.clone()))).collect()
}

/// Of each item that differs, its key and the fields that do.
fn differing_items(items: &[Value], others: &[Value], position: &str) -> Option<Value> {
    let field = unique_key(items, others, position)?;
    let differing = items.iter().filter(|item| !others.contains(item)).map(|item| {
        let key = item.get(field)?;
        Some(match others.iter().find(|other| other.get(field) == Some(key)) {
            Some(other) => differing_fields(item.as_map()?, other.as_map()?, position).with(field, key).into(),
            None => item.clone(),
        })
    });
    differing.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changed_field_is_named_and_versions_do_not_count() {
        let object = |version: u8, port: u16| -> Value {
            let text = format!(r#"{{"metadata": {{"resourceVersion": "{version}"}}, "ports": [{{"port": {port}}}]}}"#);
            serde_json::from_str(&text).unwrap()
        };
        assert_eq!(changed_field(&object(1, 80), &object(2, 80)), None);
        assert_eq!(changed_field(&object(1, 80), &object(2, 81)).unwrap(), "ports[0].port");
    }

    #[test]
    fn order_counts_only_in_a_list_without_a_unique_key() {
        let pod = |container: &str| {
            let text = format!("{{kind: Pod, spec: {{containers: [{{name: c, {container}}}]}}}}");
            rolecall_template::yaml::parse(&text, rolecall_template::Origin::Data).unwrap()
        };
        for (old, new, expected) in [
            ("env: [{name: a}, {name: b}]", "env: [{name: b}, {name: a}]", false),
            ("env: [{name: a}, {name: b}]", "env: [{name: b}, {name: a, value: x}]", true),
            ("env: [{name: a}, {name: b}]", "env: [{name: b}, {name: c}]", true),
            ("env: [{name: a}, {name: a, value: x}]", "env: [{name: a, value: x}, {name: a}]", true),
            ("args: [p, q]", "args: [q, p]", true),
        ] {
            assert_eq!(differs(&pod(old), &pod(new)), expected, "{new}");
        }
    }

    #[test]
    fn a_list_that_merges_by_key_shows_only_the_items_that_differ() {
        let pod = |containers: &str| {
            let text = format!("{{kind: Pod, spec: {{containers: {containers}}}}}");
            rolecall_template::yaml::parse(&text, rolecall_template::Origin::Data).unwrap().as_map().unwrap().clone()
        };
        let old = pod("[{name: a, image: x, args: [p, q]}, {name: b}]");
        let new = pod("[{name: a, image: x, args: [p, r]}, {name: b}, {name: c}]");
        assert_eq!(differing_part(&old, &new).get("spec"), pod("[{name: a, args: [p, q]}]").get("spec"));
        assert_eq!(differing_part(&new, &old).get("spec"), pod("[{name: a, args: [p, r]}, {name: c}]").get("spec"));
    }
}
