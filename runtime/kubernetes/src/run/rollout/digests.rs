//! What a workload records of each source: for every key in use, a digest of the value that its pods have.
//!
//! Digests of a Secret's values, and of any volatile value's inputs, are keyed with the source's uid. That is random,
//! and is known only to those who may read the source. A restore gives new uids, and so starts the record afresh.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use rolecall_template::Value;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::legacy;
use super::source::{Inputs, Interim, Source, entries, value_of};
use super::usage::Use;
use crate::object::{self, marks};

/// Enough that two values of one key never share a digest by chance.
const DIGEST_BYTES: usize = 6;
/// A quarter of what the API server allows all annotations of an object together.
const MOST_BYTES: usize = 64 << 10;
/// A loop may take a key through any number of values.
const MOST_INTERIM_DIGESTS: usize = 16;

/// A short digest of `parts` that only someone who has `secret` can work out.
pub(super) fn keyed(secret: &str, parts: &[&[u8]]) -> String {
    // HMAC takes a key of any length.
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(secret.as_bytes()) else { return String::new() };
    for part in parts {
        mac.update(&(part.len() as u64).to_be_bytes());
        mac.update(part);
    }
    URL_SAFE_NO_PAD.encode(&mac.finalize().into_bytes()[..DIGEST_BYTES])
}

/// Stands for a uid without giving it away.
pub(super) fn tag(uid: &str) -> String {
    keyed(uid, &[])
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One key as the pods have it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct KeyDigests {
    /// Of its value, or of its absence. It is empty for a value that is known only to be out of date.
    value: String,
    /// Of its inputs if it is volatile, and else empty. It is missing until the role has been seen to write the key.
    #[serde(skip_serializing_if = "is_default")]
    inputs: Option<String>,
    /// Of the values that the role sets only for a part of its run, and of the inputs of those that are volatile.
    #[serde(skip_serializing_if = "is_default")]
    interim: Vec<String>,
    /// Whether the role has set out to change it. It then counts in later runs even if they do not write it.
    #[serde(skip_serializing_if = "is_default")]
    pending: bool,
}

/// One source as the pods have it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SourceDigests {
    /// The [`tag`] of the object whose run made this.
    pub(super) owner: String,
    /// The [`tag`] of the source.
    pub(super) uid: String,
    /// Whether the pods lack every key that is not listed.
    #[serde(skip_serializing_if = "is_default")]
    all: bool,
    keys: BTreeMap<String, KeyDigests>,
}

impl SourceDigests {
    pub(super) fn is_pending(&self) -> bool {
        self.keys.values().any(|key| key.pending)
    }

    /// Whether a key is pending that the role is known to leave with another value.
    pub(super) fn has_known_change(&self) -> bool {
        self.keys.values().any(|key| key.pending && key.inputs.is_some())
    }

    pub(super) fn with_pending(mut self, pending: bool) -> Self {
        self.keys.values_mut().for_each(|key| key.pending = pending);
        self
    }

    /// Notes that the pods have other values than these, without saying which.
    pub(super) fn outdated(mut self) -> Self {
        self.keys.values_mut().for_each(|key| key.value.clear());
        self.with_pending(true)
    }
}

/// What is recorded of one source.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Entry {
    Keys(SourceDigests),
    /// What [`legacy`] reads.
    Legacy(String),
}

/// The annotation, by source.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Digests(pub(super) BTreeMap<String, Entry>);

impl Digests {
    /// What `workload` has. Text that cannot be read records nothing.
    pub(super) fn of(workload: &Value) -> Self {
        let Some(text) = marks::DIGESTS.of(workload) else { return Self::default() };
        let legacy = || {
            let entries =
                text.split(',').filter(|_| !legacy::is_restored(workload)).filter_map(|entry| entry.split_once('='));
            entries.map(|(source, digest)| (source.to_owned(), Entry::Legacy(digest.to_owned()))).collect()
        };
        Self(serde_json::from_str(text).unwrap_or_else(|_| legacy()))
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (&String, &SourceDigests)> {
        self.0.iter().filter_map(|(name, entry)| match entry {
            Entry::Keys(digests) => Some((name, digests)),
            Entry::Legacy(_) => None,
        })
    }

    pub(super) fn is_pending(&self) -> bool {
        self.sources().any(|(_, digests)| digests.is_pending())
    }

    /// The annotation's text. Where there are thousands of keys, it has only those that are pending.
    pub(super) fn text(&self) -> Option<String> {
        let text = serde_json::to_string(&self.0).ok().filter(|_| !self.0.is_empty())?;
        if text.len() <= MOST_BYTES {
            return Some(text);
        }
        let mut short = self.0.clone();
        for entry in short.values_mut() {
            if let Entry::Keys(digests) = entry {
                let pending = std::mem::take(&mut digests.keys).into_iter().filter(|(_, key)| key.pending);
                (digests.all, digests.keys) = (false, pending.take(MOST_BYTES >> 10).collect());
            }
        }
        serde_json::to_string(&short).ok()
    }
}

/// One source and one workload's use of it, to be compared with what the pods have.
pub(super) struct Comparison<'a> {
    pub(super) source: &'a Source,
    pub(super) used: &'a Use,
    pub(super) is_secret: bool,
    /// The [`tag`] of the run's object.
    pub(super) owner: &'a str,
    /// Whether the spec has been edited since the last run.
    pub(super) is_edited: bool,
    /// Whether the run has done all its work.
    pub(super) is_end: bool,
}

impl Comparison<'_> {
    fn value(&self, uid: &str, key: &str, value: Option<&str>) -> String {
        let parts = [Some(key), value].into_iter().flatten().map(str::as_bytes);
        keyed(if self.is_secret { uid } else { "" }, &parts.collect::<Vec<_>>())
    }

    fn inputs(uid: &str, inputs: Option<Inputs>) -> String {
        inputs.map(|inputs| keyed(uid, &[&inputs])).unwrap_or_default()
    }

    fn interim(&self, uid: &str, key: &str, values: &[Interim]) -> Vec<String> {
        let digests = |(value, inputs): &Interim| [self.value(uid, key, value.as_deref()), Self::inputs(uid, *inputs)];
        values.iter().flat_map(digests).filter(|digest| !digest.is_empty()).take(MOST_INTERIM_DIGESTS).collect()
    }

    fn keys<'k>(&'k self, object: &'k Value) -> BTreeSet<&'k str> {
        match &self.used.keys {
            Some(keys) => keys.iter().map(String::as_str).collect(),
            None => entries(object).map(|(key, _)| key).collect(),
        }
    }

    /// The record of pods that have started with `object`. `state` is the source if the role has just written that.
    pub(super) fn record(
        &self,
        object: &Value,
        state: Option<&Source>,
        earlier: Option<&SourceDigests>,
    ) -> SourceDigests {
        let uid = object::uid(object).unwrap_or_default();
        let mut digests = SourceDigests {
            owner: self.owner.into(),
            uid: tag(uid),
            all: self.used.keys.is_none(),
            ..Default::default()
        };
        let earlier = earlier.filter(|earlier| earlier.uid == digests.uid);
        let absent = earlier.into_iter().flat_map(|earlier| &earlier.keys).filter(|(_, key)| !key.interim.is_empty());
        for key in self.keys(object).into_iter().chain(absent.map(|(key, _)| key.as_str()).filter(|_| digests.all)) {
            let (value, known) = (value_of(object, key), earlier.and_then(|earlier| earlier.keys.get(key)));
            let inputs = match (state.and_then(|state| state.written.get(key)), value) {
                (Some(inputs), _) => Some(Self::inputs(uid, *inputs)),
                (None, None) => Some(String::new()),
                (None, Some(_)) => known.and_then(|known| known.inputs.clone()),
            };
            let interim = known.map(|known| known.interim.clone()).unwrap_or_default();
            digests
                .keys
                .insert(key.into(), KeyDigests { value: self.value(uid, key, value), inputs, interim, pending: false });
        }
        digests
    }

    /// Brings `in_pods` up to date for pods that go on running. A key that they need anew comes out as pending.
    /// `old_uid` is what it was keyed with, if that is still known.
    pub(super) fn update(&self, current: &Value, in_pods: &SourceDigests, old_uid: Option<&str>) -> SourceDigests {
        let (source, uid) = (self.source, object::uid(current).unwrap_or_default());
        let (mut updated, is_same_object) = (self.record(current, Some(source), Some(in_pods)), old_uid == Some(uid));
        let mut keys = self.keys(current);
        if updated.all {
            keys.extend(in_pods.keys.keys().chain(source.written.keys()).map(String::as_str));
        }
        for key in keys {
            let value = value_of(current, key);
            let unlisted = || {
                let had = source.original.as_ref().filter(|_| !in_pods.all).and_then(|old| value_of(old, key));
                let inputs = had.is_none().then(String::new);
                KeyDigests { value: self.value(old_uid.unwrap_or(uid), key, had), inputs, ..Default::default() }
            };
            let was = in_pods.keys.get(key).cloned().unwrap_or_else(unlisted);
            // Pods that are waiting for a key start with it, and those that need one which is gone could not start again.
            let was_awaited = self.used.awaited.contains(key)
                && value.is_some()
                && was.value == self.value(old_uid.unwrap_or(uid), key, None);
            let is_stale = !was_awaited
                && self.is_stale(key, value, &was, old_uid)
                && (value.is_some() || !self.used.required.contains(key));
            let mut now = match is_same_object && !was_awaited {
                true => was,
                false => KeyDigests { value: self.value(uid, key, value), ..Default::default() },
            };
            now.pending = is_stale;
            match source.written.get(key) {
                _ if is_stale && !is_same_object => (now.value, now.inputs) = (String::new(), Some(String::new())),
                // A generated value that is read back and written again is still the generated one.
                Some(inputs) if !is_stale && (inputs.is_some() || now.inputs.is_none()) => {
                    now.inputs = Some(Self::inputs(uid, *inputs));
                }
                _ => {}
            }
            if let Some(interim) = source.interim.get(key) {
                now.interim = self.interim(uid, key, interim);
            }
            let is_implied =
                updated.all && !now.pending && now.interim.is_empty() && now.value == self.value(uid, key, None);
            if is_implied {
                updated.keys.remove(key)
            } else {
                updated.keys.insert(key.into(), now)
            };
        }
        if is_same_object && !updated.is_pending() {
            updated.owner.clone_from(&in_pods.owner);
        }
        updated
    }

    fn is_stale(&self, key: &str, value: Option<&str>, was: &KeyDigests, old_uid: Option<&str>) -> bool {
        let written = self.source.written.get(key);
        if (written.is_none() || self.source.copied.contains(key)) && !was.pending {
            return false;
        }
        let inputs = written.copied().flatten();
        let is_new = self.source.regenerated && inputs.is_some();
        // The Secret has been made anew, and nobody knows any more what the old one held.
        let Some(uid) = old_uid.or((!self.is_secret).then_some("")) else {
            return is_new || (was.pending && inputs.is_none());
        };
        let digest = self.value(uid, key, value);
        let is_interim = was.interim.contains(&digest) || was.interim.contains(&Self::inputs(uid, inputs));
        if digest == was.value || (is_interim && !self.is_end) {
            return false;
        }
        match (inputs, &was.inputs) {
            (Some(_), Some(old)) if old_uid.is_some() => is_new || *old != Self::inputs(uid, inputs),
            (Some(_), _) => is_new || was.pending || self.is_edited,
            (None, _) => true,
        }
    }
}
