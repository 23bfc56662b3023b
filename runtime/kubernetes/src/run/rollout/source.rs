//! A ConfigMap or Secret, and what the role has done to its keys.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::{Map, Text, Value};
use smol_str::SmolStr;

use crate::run::write::{Verb, Write};
use crate::{PatchType, RECORD_PREFIX, Target, object};

const STORED_FIELDS: [&str; 2] = ["data", "binaryData"];
const PLAIN_FIELD: &str = "stringData";

/// A namespace, and a source in it such as `ConfigMap/settings`.
pub(super) type SourceId = (SmolStr, String);
/// The digest of what a volatile value was made from.
pub(super) type Inputs = [u8; 16];

pub(super) fn source_id(target: &Target) -> Option<SourceId> {
    let is_source = target.kind.is("", "ConfigMap") || target.kind.is("", "Secret");
    let (namespace, name) = target.namespace.as_ref().zip(target.name.as_ref()).filter(|_| is_source)?;
    // No pod uses the Secrets in which Helm keeps its history.
    (!name.starts_with(RECORD_PREFIX)).then(|| (namespace.clone(), format!("{}/{name}", target.kind.kind)))
}

/// The keys of a stored source, with their values.
pub(super) fn entries(source: &Value) -> impl Iterator<Item = (&str, &str)> {
    let all = STORED_FIELDS.into_iter().filter_map(|field| source.get(field)?.as_map()).flatten();
    all.filter_map(|(key, value)| key.as_str().zip(value.as_str()))
}

pub(super) fn value_of<'a>(source: &'a Value, key: &str) -> Option<&'a str> {
    STORED_FIELDS.into_iter().find_map(|field| source.str_at(&[field, key]))
}

/// The keys that a definition or a patch names, each with its field and its value.
fn named(body: &Value) -> Vec<(&'static str, String, Value)> {
    let mut named = Vec::new();
    for field in STORED_FIELDS.into_iter().chain([PLAIN_FIELD]) {
        let all = |map: Option<&Value>| map.and_then(Value::as_map).cloned().unwrap_or_default();
        named.extend(all(body.get(field)).iter().map(|(key, value)| (field, key.to_string(), value.clone())));
        for operation in body.as_list().into_iter().flatten().filter(|step| step.str_at(&["op"]) != Some("test")) {
            let value = operation.get("value");
            match operation.str_at(&["path"]).unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
                ["", at, key] if at == field => named.push((field, key.into(), value.cloned().unwrap_or_default())),
                ["", at] if at == field => {
                    named.extend(all(value).iter().map(|(key, value)| (field, key.to_string(), value.clone())));
                }
                _ => {}
            }
        }
    }
    named
}

/// What `write` is expected to make of `before`. It is none if nothing can be relied on to stay.
pub(super) fn expected(before: &Value, write: &Write<'_>) -> Option<Value> {
    let body = write.body.as_ref().filter(|_| write.verb != Verb::Delete)?;
    let mut after = before.as_map().cloned().unwrap_or_default();
    for field in STORED_FIELDS {
        let is_replaced = match write.verb {
            Verb::Patch(PatchType::Json) => {
                body.as_list()?.iter().any(|step| step.str_at(&["path"]) == Some(&format!("/{field}")))
            }
            Verb::Patch(_) => body.get(field).is_some_and(Value::is_none),
            _ => true,
        };
        if is_replaced {
            after.insert(field, Map::new());
        }
    }
    for (field, key, value) in named(body) {
        match (field, value.as_str()) {
            (PLAIN_FIELD, text) => after.child_mut("data").insert(key, STANDARD.encode(text.unwrap_or_default())),
            _ => after.child_mut(field).insert(key, value),
        };
    }
    Some(after.into())
}

/// A value that a key has had for a part of the run, with its inputs if it is volatile.
pub(super) type Interim = (Option<String>, Option<Inputs>);

/// One source, as far as the role's writes have shown it.
#[derive(Clone)]
pub(super) struct Source {
    /// As it was before the first write.
    pub(super) original: Option<Value>,
    /// As the last write has left it.
    pub(super) current: Option<Value>,
    /// The keys that the role writes, with the inputs of those that are volatile.
    pub(super) written: BTreeMap<String, Option<Inputs>>,
    /// The keys that the role has read and only written back as it found them. Their values are someone else's.
    pub(super) copied: BTreeSet<String>,
    /// Values that this run has set and then overwritten.
    pub(super) interim: BTreeMap<String, Vec<Interim>>,
    /// Whether the role has found it missing and made it anew, so that its volatile values are meant to be new.
    pub(super) regenerated: bool,
    /// Whether this run has written it, and not only an earlier one that failed.
    pub(super) touched: bool,
}

impl Source {
    pub(super) fn new(object: Option<&Value>) -> Self {
        let (original, current) = (object.cloned(), object.cloned());
        let (written, copied, interim) = Default::default();
        Self { original, current, written, copied, interim, regenerated: false, touched: false }
    }

    /// Takes in a write of `definition`. Without one, all keys are the role's. `opaque` stands in for the inputs of
    /// values that a process has made. `was_read` says whether the role has been shown the source.
    pub(super) fn note(
        &mut self,
        definition: Option<&Value>,
        opaque: Option<Inputs>,
        was_read: bool,
        before: Option<&Value>,
        after: Option<&Value>,
    ) {
        let mut keys: BTreeMap<String, Option<Inputs>> = BTreeMap::new();
        let stays = |key: &str| after.is_some_and(|after| value_of(after, key).is_some());
        keys.extend(
            before.into_iter().flat_map(entries).filter(|(key, _)| !stays(key)).map(|(key, _)| (key.into(), None)),
        );
        match definition {
            Some(definition) => keys.extend(named(definition).into_iter().map(|(_, key, value)| {
                let inputs = opaque.or_else(|| value.as_text().and_then(Text::stable_digest));
                (key, inputs.filter(|_| !value.is_none()))
            })),
            None => keys.extend(after.into_iter().flat_map(entries).map(|(key, _)| (key.into(), opaque))),
        }
        for (key, inputs) in keys {
            let [was, found, left] =
                [self.current.as_ref(), before, after].map(|object| object.and_then(|object| value_of(object, &key)));
            let earlier = self.written.get(&key).copied();
            if let Some(inputs) = earlier.filter(|_| self.touched && self.current.is_some() && after.is_some())
                && was != left
                && !self.copied.contains(&key)
            {
                self.interim.entry(key.clone()).or_default().push((was.map(str::to_owned), inputs));
            }
            if !was_read || found != left {
                self.copied.remove(&key);
            } else if earlier.is_none() {
                self.copied.insert(key.clone());
            } else {
                // Copying a value does not change what it was made from.
                continue;
            }
            self.written.insert(key, inputs);
        }
        (self.current, self.touched) = (after.cloned(), true);
    }

    /// The uids that it has had.
    pub(super) fn uids(&self) -> impl Iterator<Item = &str> {
        self.current.iter().chain(&self.original).filter_map(object::uid)
    }

    /// What a retry needs of it, if the run has changed it.
    pub(super) fn for_retry(self) -> Option<Self> {
        let original = self.original.clone().or_else(|| self.current.clone());
        (self.original != self.current).then(|| Self { original, interim: BTreeMap::new(), touched: false, ..self })
    }
}
