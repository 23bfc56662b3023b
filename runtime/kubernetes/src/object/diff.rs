//! What differs between two versions of an object.

use rolecall_template::{Map, Value};

use super::DERIVED_METADATA;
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

/// The parts of `object` that `other` lacks or has differently. Lists are taken whole.
pub(crate) fn differing_part(object: &Map, other: &Map) -> Map {
    let differing = object.iter().filter(|(key, value)| other.get_by(key) != Some(value));
    differing
        .map(|(key, value)| match (value, other.get_by(key)) {
            (Value::Map(inner), Some(Value::Map(other))) => (key, differing_part(inner, other).into()),
            _ => (key, value.clone()),
        })
        .collect()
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
}
