//! One workload: which configuration its pods have, and whether that is out of date. Nothing here makes a request.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rolecall_template::{Map, Value};

use super::digests::{Comparison, Digests, Entry, SourceDigests, keyed, tag};
use super::legacy::{self, Verdict};
use super::source::{Source, SourceId};
use super::usage::Usage;
use crate::object::marks::{DIGESTS, Mark, PENDING, STAMP};
use crate::object::{self, items};
use crate::{RolloutPolicy, Target};

/// Words that mark an annotation of a pod template as the role's own checksum.
const CHECKSUM_WORDS: [&str; 4] = ["checksum", "hash", "digest", "sha"];

/// What a run knows of configuration.
pub(super) struct Configuration {
    pub(super) policy: RolloutPolicy,
    pub(super) sources: HashMap<SourceId, Source>,
    /// The [`tag`] of the run's object.
    pub(super) owner: String,
    /// Whether the spec has been edited since the last run.
    pub(super) is_edited: bool,
    /// Whether the run has done all its work.
    pub(super) is_end: bool,
}

/// The last time that this run gave a workload new pods.
struct Restart {
    /// The sources that the run had written by then.
    sources: BTreeMap<String, Source>,
    /// Whether the role has just changed a checksum of its own, and so has the sources that it writes next in hand too.
    by_checksum: bool,
}

pub(super) struct Workload {
    pub(super) target: Target,
    /// Its latest version, which is empty before it is created.
    pub(super) object: Value,
    pub(super) usage: Usage,
    /// Whether this run has written it.
    pub(super) is_written: bool,
    /// The uids that earlier runs knew its sources by.
    pub(super) uids: Vec<String>,
    restart: Option<Restart>,
    /// The stamp of a rollout that has been sent, and may have arrived.
    stamp_sent: Option<String>,
    /// The pods that the role has deleted since their configuration last changed.
    pub(super) deleted_pods: HashSet<String>,
}

/// What should be recorded for pods that go on running.
pub(super) struct Assessment {
    pub(super) digests: Digests,
    /// Whether they lack configuration that the role has written.
    pub(super) is_stale: bool,
}

/// New values for what rollouts keep on a workload.
pub(super) type Marks = Vec<(Mark, Option<String>)>;

fn template(workload: &Value) -> Option<&Value> {
    workload.at(&["spec", "template"])
}

fn replicas(workload: &Value) -> Option<i64> {
    workload.at(&["spec", "replicas"])?.as_i64()
}

impl Workload {
    pub(super) fn new(target: Target, uids: Vec<String>) -> Self {
        let (object, usage, deleted_pods) = Default::default();
        Self { target, object, usage, is_written: false, uids, restart: None, stamp_sent: None, deleted_pods }
    }

    pub(super) fn source_id(&self, name: &str) -> SourceId {
        (self.target.namespace.clone().unwrap_or_default(), name.to_owned())
    }

    /// Takes in a version from the server, and says whether it shows that a rollout has gone through.
    pub(super) fn observe(&mut self, object: &Value, configuration: &Configuration) -> bool {
        if template(&self.object) != template(object) {
            self.usage = Usage::of([object], configuration.policy);
        }
        self.object = object.clone();
        let has_rolled = self.stamp_sent.take_if(|sent| STAMP.of(object) == Some(sent)).is_some();
        if has_rolled {
            self.note_restart(configuration, false);
        }
        has_rolled
    }

    /// Notes a write by the role, which has made [`Self::object`] of `before`.
    pub(super) fn note_write(&mut self, before: Option<&Value>, configuration: &Configuration) {
        self.is_written = true;
        let Some(before) = before else { return self.note_restart(configuration, false) };
        let is_scaled = (replicas(before) == Some(0)) != (replicas(&self.object) == Some(0));
        if is_scaled || template(before) != template(&self.object) {
            self.note_restart(configuration, has_new_checksum(before, &self.object));
        }
    }

    /// Notes that the role has deleted `pod`, which may be the last of this workload's.
    pub(super) fn note_deleted_pod(&mut self, pod: &Value, configuration: &Configuration) {
        let labels = self.object.at(&["spec", "selector", "matchLabels"]);
        let labels = labels.or(self.object.at(&["spec", "template", "metadata", "labels"])).and_then(Value::as_map);
        let has = |(key, value)| object::labels(pod).and_then(|labels| labels.get_by(key)) == Some(value);
        let is_job =
            items(pod, &["metadata", "ownerReferences"]).iter().any(|owner| owner.str_at(&["kind"]) == Some("Job"));
        if object::namespace(pod) != self.target.namespace.as_deref()
            || is_job
            || !labels.is_some_and(|all| all.iter().all(has))
        {
            return;
        }
        self.deleted_pods.insert(object::name(pod).unwrap_or_default().to_owned());
        let count = replicas(&self.object).or_else(|| self.object.at(&["status", "currentNumberScheduled"])?.as_i64());
        if count.and_then(|count| usize::try_from(count).ok()).is_some_and(|count| self.deleted_pods.len() >= count) {
            self.note_restart(configuration, false);
        }
    }

    pub(super) fn note_restart(&mut self, configuration: &Configuration, by_checksum: bool) {
        let written = |name: &String| Some((name.clone(), configuration.sources.get(&self.source_id(name))?.clone()));
        self.restart = Some(Restart { sources: self.usage.0.keys().filter_map(written).collect(), by_checksum });
        self.deleted_pods.clear();
    }

    pub(super) fn has_checksum_in_hand(&self) -> bool {
        self.restart.as_ref().is_some_and(|restart| restart.by_checksum)
    }

    /// Whether a crash before `assessment` is stored could lose a rollout, or make one twice.
    pub(super) fn must_store(&self, assessment: &Assessment) -> bool {
        let is_paid = self.restart.is_some() && PENDING.of(&self.object).is_some();
        assessment.digests.is_pending() || is_paid || self.has_checksum_in_hand()
    }

    /// Compares what the pods have with `configuration`. With `restarts`, they are about to be replaced.
    pub(super) fn assess(&self, usage: &Usage, configuration: &Configuration, restarts: bool) -> Assessment {
        let stored = Digests::of(&self.object);
        let restarts = restarts || replicas(&self.object) == Some(0);
        let (mut digests, mut is_stale) = (Digests::default(), false);
        for (name, used) in &usage.0 {
            let recorded = stored.0.get(name);
            let Some(source) = configuration.sources.get(&self.source_id(name)) else {
                let has_new_pods = restarts || self.restart.is_some();
                let stays = |entry: &&Entry| match entry {
                    Entry::Keys(digests) => !(has_new_pods && digests.is_pending()),
                    Entry::Legacy(_) => !has_new_pods && !configuration.is_end,
                };
                if let Some(entry) = recorded.filter(stays) {
                    digests.0.insert(name.clone(), entry.clone());
                }
                continue;
            };
            let Configuration { ref owner, is_edited, is_end, .. } = *configuration;
            let comparison =
                Comparison { source, used, is_secret: name.starts_with("Secret/"), owner, is_edited, is_end };
            let in_pods = self.in_pods(name, recorded, &comparison, restarts);
            let entry = match (&source.current, in_pods) {
                (_, None) => continue,
                // Pods could not start without it. It may be about to be made again, with other values.
                (None, Some(in_pods)) => in_pods.with_pending(!is_end),
                (Some(current), Some(in_pods)) => {
                    let mut uids = source.uids().chain(self.uids.iter().map(String::as_str));
                    let updated = comparison.update(current, &in_pods, uids.find(|uid| tag(uid) == in_pods.uid));
                    // After a move, nothing tells yet whether the role will set the value back. With no edit to
                    // carry out, the run's end is soon enough.
                    is_stale |= if is_edited || is_end { updated.is_pending() } else { updated.has_known_change() };
                    updated
                }
            };
            digests.0.insert(name.clone(), Entry::Keys(entry));
        }
        Assessment { digests, is_stale }
    }

    /// The source as the pods have it: by what this run has seen, else by the record, else as the run found it.
    fn in_pods(
        &self,
        name: &str,
        recorded: Option<&Entry>,
        comparison: &Comparison<'_>,
        restarts: bool,
    ) -> Option<SourceDigests> {
        let source = comparison.source;
        // With another owner and another source, the record is one that a backup has brought along.
        let earlier = match recorded {
            Some(Entry::Keys(digests)) => Some(digests),
            _ => None,
        }
        .filter(|digests| digests.owner == comparison.owner || source.uids().any(|uid| tag(uid) == digests.uid));
        let as_left = |state: &Source| Some(comparison.record(state.current.as_ref()?, Some(state), earlier));
        let as_found = || source.original.as_ref().map(|original| comparison.record(original, None, earlier));
        match (&self.restart, recorded) {
            _ if restarts => as_left(source),
            (Some(restart), _) => match restart.sources.get(name) {
                Some(state) => as_left(state),
                None => as_found().filter(|_| !restart.by_checksum),
            }
            .or_else(|| as_left(source)),
            _ if earlier.is_some() => earlier.cloned(),
            (None, Some(Entry::Legacy(text))) => match legacy::read(text, &self.target, comparison.used, source) {
                Verdict::Original => as_found().or_else(|| as_left(source)),
                Verdict::Current => as_left(source),
                Verdict::Outdated => as_left(source).map(SourceDigests::outdated),
            },
            // Pods wait for a source that is missing, unless they can do without.
            _ => as_found().or_else(|| match source.current.as_ref().filter(|_| comparison.used.is_optional) {
                Some(current) => {
                    let empty = Map::new().with("metadata", current.get("metadata")).into();
                    Some(comparison.record(&empty, None, None))
                }
                None => as_left(source),
            }),
        }
    }

    /// The marks that record `digests`, and with `rolls` replace the pods. They are none if the workload has them.
    pub(super) fn marks(&mut self, digests: &Digests, rolls: bool) -> Option<Marks> {
        let pending = digests.is_pending().then(|| "true".to_owned());
        let mut marks = vec![(DIGESTS, digests.text()), (PENDING, pending)];
        if rolls {
            // With the old stamp in it, the new one differs even when the configuration goes back to an earlier one.
            let parts = [STAMP.of(&self.object), marks[0].1.as_deref()].map(|part| part.unwrap_or_default().as_bytes());
            self.stamp_sent = Some(keyed("", &parts));
            marks.push((STAMP, self.stamp_sent.clone()));
        }
        marks.iter().any(|(mark, value)| mark.of(&self.object) != value.as_deref()).then_some(marks)
    }

    /// Whether writing `body` is likely to change the pod template.
    pub(super) fn gets_new_template(&self, body: &Value) -> bool {
        template(body).is_some_and(|wanted| !contains(template(&self.object).unwrap_or(&Value::None), wanted))
    }

    /// The uids that the stored digests are keyed with, for as long as this process can remember them.
    pub(super) fn uids_in_use(&self, configuration: &Configuration) -> Vec<String> {
        let stored = Digests::of(&self.object);
        let uid = |(name, digests): (&String, &SourceDigests)| {
            let seen = configuration.sources.get(&self.source_id(name)).into_iter().flat_map(Source::uids);
            seen.chain(self.uids.iter().map(String::as_str)).find(|uid| tag(uid) == digests.uid).map(str::to_owned)
        };
        stored.sources().filter_map(uid).collect()
    }
}

/// Whether `live` has all of `wanted`, as far as that can be told without the server.
fn contains(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Map(wanted) => wanted.iter().all(|(key, item)| {
            let key = key.to_text();
            // The server respells quantities, and `$` begins a patch's directives.
            key.starts_with('$') || &*key == "resources" || contains(live.get(&key).unwrap_or(&Value::None), item)
        }),
        Value::List(wanted) => {
            wanted.iter().all(|item| live.as_list().into_iter().flatten().any(|own| contains(own, item)))
        }
        _ => live == wanted || (!live.is_truthy() && !wanted.is_truthy()),
    }
}

fn has_new_checksum(before: &Value, after: &Value) -> bool {
    let annotations = |workload| template(workload)?.at(&["metadata", "annotations"])?.as_map();
    annotations(after).into_iter().flatten().any(|(key, value)| {
        let name = key.to_string().to_lowercase();
        CHECKSUM_WORDS.iter().any(|word| name.contains(word))
            && annotations(before).and_then(|old| old.get_by(key)) != Some(value)
    })
}
