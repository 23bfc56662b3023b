//! What makes an update of a dependent worth a run: all but its status, version and the times in `managedFields`.
//!
//! A status field that appears or goes changes `managedFields`, and so counts. Most updates are of the status alone,
//! so the digest is taken from the JSON text, without building a value.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::digest;

/// The content hash of the object in `json`.
pub(super) fn of(json: &[u8]) -> u64 {
    // Of an object that is nested deeper than serde_json reads, every update counts.
    Part::Object.deserialize(&mut serde_json::Deserializer::from_slice(json)).unwrap_or_else(|_| digest::of(json))
}

/// Where in an object a value is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Object,
    Metadata,
    Managers,
    Manager,
    Other,
}

impl Part {
    /// The part under `key`, unless that is left out.
    fn child(self, key: &str) -> Option<Self> {
        match (self, key) {
            (Self::Object, "apiVersion" | "kind" | "status")
            | (Self::Metadata, "resourceVersion")
            | (Self::Manager, "time") => None,
            (Self::Object, "metadata") => Some(Self::Metadata),
            (Self::Metadata, "managedFields") => Some(Self::Managers),
            _ => Some(Self::Other),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Part {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(digest::of("null"))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<u64, E> {
        Ok(digest::of(("bool", flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<u64, E> {
        Ok(digest::of(("int", i128::from(number))))
    }

    fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
        Ok(digest::of(("int", i128::from(number))))
    }

    fn visit_f64<E>(self, number: f64) -> Result<u64, E> {
        Ok(digest::of(("float", number.to_bits())))
    }

    fn visit_str<E>(self, text: &str) -> Result<u64, E> {
        Ok(digest::of(("text", text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<u64, A::Error> {
        let mut all = digest::of("list");
        // The server sorts the managers by time, so their order says nothing.
        let is_ordered = self != Self::Managers;
        while let Some(item) = items.next_element_seed(if is_ordered { Self::Other } else { Self::Manager })? {
            all = if is_ordered { digest::of((all, item)) } else { all.wrapping_add(digest::of(item)) };
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<u64, A::Error> {
        let mut all = digest::of("map");
        while let Some((key, part)) = entries.next_key_seed(KeyOf(self))? {
            match part {
                Some(part) => all = all.wrapping_add(digest::of((key, entries.next_value_seed(part)?))),
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(all)
    }
}

/// Reads a key as its digest and the part under it.
struct KeyOf(Part);

impl<'de> DeserializeSeed<'de> for KeyOf {
    type Value = (u64, Option<Part>);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyOf {
    type Value = (u64, Option<Part>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok((digest::of(key), self.0.child(key)))
    }
}

#[cfg(test)]
mod tests {
    const OBJECT: &str = r#"{
        "kind": "Job",
        "metadata": {"resourceVersion": "1", "managedFields": [{"time": "noon", "fieldsV1": {}}, {"manager": "m"}]},
        "spec": {"time": "<now>", "status": "on", "sizes": [1, 2]},
        "status": {"active": 7}
    }"#;

    fn counts(old: &str, new: &str) -> bool {
        assert!(OBJECT.contains(old));
        super::of(OBJECT.as_bytes()) != super::of(OBJECT.replace(old, new).as_bytes())
    }

    #[test]
    fn the_status_the_version_the_times_and_the_spelling_do_not_count() {
        let managers = r#"{"time": "noon", "fieldsV1": {}}, {"manager": "m"}"#;
        for (old, new) in [
            ("7", "8"),
            (r#""1""#, r#""2""#),
            (managers, r#"{"manager": "m"}, {"fieldsV1": {}, "time": "dusk"}"#),
            (r#""kind": "Job","#, ""),
            ("<now>", r"\u003cnow\u003e"),
        ] {
            assert!(!counts(old, new), "{new}");
        }
    }

    #[test]
    fn an_edit_counts_at_any_depth() {
        let [one, two] = ["1", "2"].map(|end| OBJECT.replace("[1, 2]", &["[".repeat(200), "]".repeat(200)].join(end)));
        assert_ne!(super::of(one.as_bytes()), super::of(two.as_bytes()));
    }

    #[test]
    fn all_else_counts_even_under_the_same_names() {
        for (old, new) in [
            ("<now>", "later"),
            (r#""on""#, "true"),
            ("[1, 2]", "[2, 1]"),
            ("[1, 2]", r#"["1", 2]"#),
            (r#""fieldsV1": {}"#, r#""fieldsV1": {"f:status": {}}"#),
        ] {
            assert!(counts(old, new), "{new}");
        }
    }
}
