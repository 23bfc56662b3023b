//! Reads the digests of version 0.1.0, which had one for each source: `Secret/db=<keys in use>.<their values>`.

use std::collections::BTreeMap;

use rolecall_template::Value;
use sha2::{Digest, Sha256};

use super::source::{Source, entries};
use super::usage::Use;
use crate::object::items;
use crate::{ROLE_FIELD_MANAGER, Target};

const DIGEST_BYTES: usize = 8;

fn short_hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..DIGEST_BYTES])
}

/// Whether no role has ever written this very object, so that its digests have come from a backup. They are salted with
/// the namespace, and in another one would pass for an owed rollout.
pub(super) fn is_restored(workload: &Value) -> bool {
    let managers = items(workload, &["metadata", "managedFields"]);
    // Velero brings the managers back, with times from before the object was made.
    let created = workload.str_at(&["metadata", "creationTimestamp"]);
    let has_written = |entry: &Value| {
        entry.str_at(&["manager"]) == Some(ROLE_FIELD_MANAGER)
            && entry.str_at(&["time"]).is_none_or(|time| Some(time) >= created)
    };
    !managers.is_empty() && !managers.iter().any(has_written)
}

/// What `recorded` says about the pods of a workload.
pub(super) enum Verdict {
    /// They have the source as the run found it, or nothing can be told.
    Original,
    /// They have it as the run has left it.
    Current,
    /// They have neither, so a rollout is owed.
    Outdated,
}

pub(super) fn read(recorded: &str, workload: &Target, used: &Use, source: &Source) -> Verdict {
    let keys = used.keys.as_ref().map_or_else(|| "all".into(), |keys| short_hash(keys.iter().map(String::as_str)));
    let Some(recorded) = recorded.strip_prefix(&keys).and_then(|rest| rest.strip_prefix('.')) else {
        return Verdict::Original;
    };
    let salt = workload.to_string();
    // Keys that someone else has added since would hide a match.
    let matches = |object: &Option<Value>| {
        [true, false].into_iter().any(|with_others| {
            let counts = |key: &str| used.has(key) && (with_others || source.written.contains_key(key));
            let values: BTreeMap<&str, &str> = object.iter().flat_map(entries).filter(|(key, _)| counts(key)).collect();
            short_hash([salt.as_str()].into_iter().chain(values.into_iter().flat_map(<[&str; 2]>::from))) == recorded
        })
    };
    let mut in_use = source.written.iter().filter(|(key, _)| used.has(key)).peekable();
    // That version left the digest behind whenever it held back a rollout for a volatile value.
    let can_tell = in_use.peek().is_some() && in_use.all(|(_, inputs)| inputs.is_none());
    match (matches(&source.original), matches(&source.current)) {
        (false, true) => Verdict::Current,
        (false, false) if can_tell => Verdict::Outdated,
        _ => Verdict::Original,
    }
}
