//! Decides when a workload must roll because a ConfigMap or Secret that the same run wrote has changed.
//!
//! A *source* is such a ConfigMap or Secret. For each source, a workload records a digest of the keys that it uses, as
//! its pods have them. It rolls when that differs from what the run wrote. Nothing here makes a request.

mod marks;
mod usage;

use std::collections::BTreeMap;

use foldhash::HashMap;
use rolecall_template::Value;
use sha2::{Digest, Sha256};

pub(crate) use marks::{Marks, keep_in_patch, keep_in_replacement, without_marks};
use usage::{Keys, Usage};

use crate::{RolloutPolicy, Target, object};

/// Enough that two configurations never share a digest by chance.
const DIGEST_BYTES: usize = 8;
/// Words that mark an annotation of a pod template as the role's own checksum.
const CHECKSUM_WORDS: [&str; 4] = ["checksum", "hash", "digest", "sha"];

/// A namespace, and a source in it such as `ConfigMap/settings`.
type SourceId = (String, String);
type Sources = HashMap<SourceId, Value>;

/// The last time that this run gave a workload new pods.
struct Restart {
    /// The sources that the run had written by then.
    sources: Sources,
    /// Whether the role changed a checksum of its own, and so has the sources that it writes later in hand too.
    by_checksum: bool,
}

struct Workload {
    target: Target,
    object: Value,
    restart: Option<Restart>,
}

/// What one run has written of sources and workloads.
pub(crate) struct Rollouts {
    policy: RolloutPolicy,
    /// A rollout started this run, so it may not make another.
    held_back: bool,
    /// Sources as they were before the run first wrote them.
    originals: Sources,
    written: Sources,
    workloads: Vec<Workload>,
    made: Vec<Target>,
}

fn source_id(target: &Target) -> Option<SourceId> {
    let is_source = target.kind.is("", "ConfigMap") || target.kind.is("", "Secret");
    let (namespace, name) = target.namespace.as_ref().zip(target.name.as_ref()).filter(|_| is_source)?;
    Some((namespace.clone(), format!("{}/{name}", target.kind.kind)))
}

pub(crate) fn is_workload(target: &Target) -> bool {
    ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| target.kind.is("apps", kind))
}

impl Rollouts {
    pub(crate) fn new(policy: RolloutPolicy, held_back: bool) -> Self {
        let (originals, written) = Default::default();
        Self { policy, held_back, originals, written, workloads: Vec::new(), made: Vec::new() }
    }

    fn workload(&self, target: &Target) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.target.key() == target.key())
    }

    /// Notes an object as it is before a write.
    pub(crate) fn note_original(&mut self, target: &Target, object: &Value) {
        if let Some(id) = source_id(target).filter(|id| !self.written.contains_key(id)) {
            self.originals.entry(id).or_insert_with(|| object.clone());
        }
    }

    pub(crate) fn note_deletion(&mut self, target: &Target) {
        self.workloads.retain(|workload| workload.target.key() != target.key());
        if let Some((id, last)) = source_id(target).and_then(|id| self.written.remove_entry(&id)) {
            self.originals.entry(id).or_insert(last);
        }
    }

    /// Notes an object as a write has left it, and says whether that write was a rollout.
    pub(crate) fn note_result(
        &mut self,
        target: &Target,
        before: Option<&Value>,
        after: &Value,
        created: bool,
    ) -> bool {
        if self.policy == RolloutPolicy::Never {
            return false;
        }
        if let Some(id) = source_id(target) {
            before.inspect(|before| self.note_original(target, before));
            self.written.insert(id, after.clone());
        }
        if !is_workload(target) {
            return false;
        }
        let earlier = self.workloads.extract_if(.., |workload| workload.target.key() == target.key()).next();
        let template = |workload: &Value| workload.at(&["spec", "template"]).cloned();
        let restart = if created || before.is_some_and(|before| template(before) != template(after)) {
            let by_checksum = before.is_some_and(|before| has_new_checksum(before, after));
            Some(Restart { sources: self.written.clone(), by_checksum })
        } else {
            earlier.and_then(|workload| workload.restart)
        };
        self.workloads.push(Workload { target: target.clone(), object: after.clone(), restart });
        let rolled =
            marks::stamp(after).is_some() && before.is_some_and(|old| marks::stamp(old) != marks::stamp(after));
        if rolled {
            self.made.push(target.clone());
        }
        rolled
    }

    /// The marks that a workload needs, unless it has them. `definition` is what is about to be written to it.
    pub(crate) fn marks(&self, target: &Target, existing: Option<&Value>, definition: Option<&Value>) -> Option<Marks> {
        if !is_workload(target) || self.written.is_empty() {
            return None;
        }
        let mut usage = Usage::default();
        // A definition may be only a part, so what the pods use now has the last word.
        for workload in definition.into_iter().chain(existing) {
            usage.0.extend(Usage::of(workload, self.policy).0);
        }
        let recorded = existing.and_then(|workload| object::annotation(workload, marks::DIGESTS)).unwrap_or_default();
        let mut digests: BTreeMap<&str, String> = recorded
            .split(',')
            .filter_map(|entry| entry.split_once('='))
            .filter(|(source, _)| usage.0.contains_key(*source))
            .map(|(source, digest)| (source, digest.to_owned()))
            .collect();
        let mut is_stale = false;
        for (source, keys) in &usage.0 {
            let id = (target.namespace.clone().unwrap_or_default(), source.clone());
            let Some(written) = self.written.get(&id) else { continue };
            let now = digest(target, keys, written);
            let in_pods = existing.and_then(|_| self.in_pods(target, &id, keys, digests.get(source.as_str())));
            let outdated = in_pods.filter(|in_pods| *in_pods != now);
            is_stale |= outdated.is_some() && !self.held_back;
            // A rollout that is held back stays on the books for the next run.
            digests.insert(source, outdated.filter(|_| self.held_back).unwrap_or(now));
        }
        let digests: Vec<String> = digests.iter().map(|(source, digest)| format!("{source}={digest}")).collect();
        let digests = digests.join(",");
        // With the old stamp in it, the new one differs even when the configuration goes back to an earlier one.
        let stamp = is_stale.then(|| short_hash([existing.and_then(marks::stamp).unwrap_or_default(), &digests]));
        (is_stale || digests != recorded).then_some(Marks { digests, stamp })
    }

    /// The digest of a source as the workload's pods have it, where there is any way to know.
    fn in_pods(&self, target: &Target, id: &SourceId, keys: &Keys, recorded: Option<&String>) -> Option<String> {
        let original = self.originals.get(id);
        let source = match self.workload(target).and_then(|workload| workload.restart.as_ref()) {
            Some(restart) => restart.sources.get(id).or(original.filter(|_| !restart.by_checksum)),
            None => match recorded.filter(|recorded| recorded.starts_with(&keys_digest(keys))) {
                Some(recorded) => return Some(recorded.clone()),
                None => original,
            },
        };
        source.map(|source| digest(target, keys, source))
    }

    /// A workload that the run has written, with the marks that it still needs.
    pub(crate) fn pending(&self, target: &Target) -> Option<(Value, Marks)> {
        let object = &self.workload(target)?.object;
        Some((object.clone(), self.marks(target, Some(object), None)?))
    }

    pub(crate) fn workloads(&self) -> Vec<Target> {
        self.workloads.iter().map(|workload| workload.target.clone()).collect()
    }

    pub(crate) fn take_made(&mut self) -> Vec<Target> {
        std::mem::take(&mut self.made)
    }
}

fn has_new_checksum(before: &Value, after: &Value) -> bool {
    marks::template_annotations(after).into_iter().flatten().any(|(key, value)| {
        let name = key.to_string().to_lowercase();
        CHECKSUM_WORDS.iter().any(|word| name.contains(word))
            && marks::template_annotations(before).and_then(|old| old.get_by(key)) != Some(value)
    })
}

fn short_hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..DIGEST_BYTES])
}

/// Says which keys a digest covers, as digests of different keys cannot be compared.
fn keys_digest(keys: &Keys) -> String {
    match keys {
        Keys::All => "all".to_owned(),
        Keys::Only(keys) => short_hash(keys.iter().map(String::as_str)),
    }
}

/// The workload's name is part of it, so that equal passwords do not give equal digests.
fn digest(workload: &Target, keys: &Keys, source: &Value) -> String {
    let entries = ["data", "binaryData"].into_iter().filter_map(|field| source.get(field)?.as_map()).flatten();
    let used: BTreeMap<&str, &str> = entries
        .filter_map(|(key, value)| key.as_str().zip(value.as_str()))
        .filter(|(key, _)| !matches!(keys, Keys::Only(keys) if !keys.contains(*key)))
        .collect();
    let salt = workload.to_string();
    let content = short_hash([salt.as_str()].into_iter().chain(used.into_iter().flat_map(<[&str; 2]>::from)));
    format!("{}.{content}", keys_digest(keys))
}
