//! A mapping that stays JSON text until someone looks inside.

use std::sync::OnceLock;

use super::containers::Entries;
use super::{Summary, Value};

#[derive(Clone)]
pub(super) struct Deferred {
    json: Box<str>,
    entries: OnceLock<Box<Entries>>,
}

impl Deferred {
    /// Shorter text is read sooner than it is put aside, and may be an empty mapping, which holds no data.
    const SHORTEST_BYTES: usize = 32;

    /// `None` unless `json`, which must be well formed, is a mapping that is worth putting aside.
    pub(super) fn new(json: &str) -> Option<Self> {
        (json.len() >= Self::SHORTEST_BYTES && json.starts_with("{\""))
            .then(|| Self { json: json.into(), entries: OnceLock::new() })
    }

    pub(super) fn summary(&self) -> Summary {
        Summary::of_unread_data(self.json.len())
    }

    pub(super) fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| self.read().into())
    }

    pub(super) fn take_entries(&mut self) -> Entries {
        self.entries.take().map_or_else(|| self.read(), |entries| *entries)
    }

    /// Well-formed text fails only by nesting deeper than Kubernetes allows, and there is nobody left to tell.
    fn read(&self) -> Entries {
        match Value::from_json_deferring(self.json.as_bytes(), &[]) {
            Ok(Value::Map(mut map)) => std::mem::take(map.edit()),
            _ => Entries::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Origin, Text, Value};

    const JSON: &str = r#"{"later": [{"first": "{{ not a template }}", "second": {"later": [1.5]}}, {"later": 1}, 2]}"#;

    fn both() -> (Value, Value) {
        (Value::from_json_deferring(JSON.as_bytes(), &["later"]).unwrap(), serde_json::from_str(JSON).unwrap())
    }

    #[test]
    fn it_reads_prints_and_compares_like_any_mapping() {
        let (deferred, plain) = both();
        assert_eq!((deferred.origin(), deferred.needs_templating()), (Origin::Data, false));
        assert_eq!((deferred.to_string(), &deferred), (plain.to_string(), &plain));
    }

    #[test]
    fn an_edit_keeps_its_entries_and_leaves_other_holders_alone() {
        let (deferred, plain) = both();
        let inner = deferred.get("later").unwrap().as_list().unwrap()[0].as_map().unwrap();
        assert!(inner.is_deferred());
        let edited = Value::Map(inner.clone().with("third", Text::role("{{ x }}")));
        assert_eq!((edited.as_map().unwrap().len(), edited.needs_templating()), (3, true));
        assert_eq!(deferred, plain);
    }

    #[test]
    fn only_the_list_at_the_path_is_deferred() {
        let json = format!(r#"{{"other":{JSON},"list":[{JSON}],"chosen":{JSON},"last":{JSON}}}"#);
        let value = Value::from_json_deferring(json.as_bytes(), &["chosen", "later"]).unwrap();
        let is_deferred = |part: &Value| {
            let part = part.as_list().map_or(part, |list| &list[0]);
            part.get("later").unwrap().as_list().unwrap()[0].as_map().unwrap().is_deferred()
        };
        assert_eq!(value.as_map().unwrap().values().map(is_deferred).collect::<Vec<_>>(), [false, false, true, false]);
    }

    #[test]
    fn deep_nesting_is_read_whole_inside_it_and_outside() {
        let deep = [r#"{"a":["#.repeat(110), "]}".repeat(110)].join("1");
        let json = format!(r#"{{"now":{deep},"later":[{deep}]}}"#);
        let value = Value::from_json_deferring(json.as_bytes(), &["later"]).unwrap();
        assert_eq!(serde_json::to_string(&value).unwrap(), json);
    }

    #[test]
    fn a_fault_inside_it_is_found_at_once() {
        for json in [JSON.replace("1.5", "1.").into_bytes(), [JSON.as_bytes(), b"]"].concat(), b"\"\xff\"".to_vec()] {
            assert!(Value::from_json_deferring(&json, &["later"]).is_err());
        }
    }
}
