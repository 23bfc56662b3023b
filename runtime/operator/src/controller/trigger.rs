//! The reasons to run an object, and which change of the object itself is one.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use rolecall_template::Value;

use crate::conditions;
use crate::object::{Metadata, annotation};
use crate::queue::Priority;
use crate::watches::Watch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// It was there when the operator started.
    Found {
        is_settled: bool,
    },
    Created,
    Deleting,
    SpecChanged,
    /// One of its own runs edited its spec.
    OwnEdit,
    /// Any change of an object that has no generation.
    Changed,
    AnnotationsChanged,
    VersionChanged,
    /// An annotation that steers the operator changed.
    Steered,
    Paused,
    Resumed,
    Dependent {
        description: String,
        by_rollout: bool,
    },
    Period,
    RequeueAfter,
    Retry,
    Reload,
}

impl Trigger {
    pub(super) fn priority(&self) -> Priority {
        match self {
            Self::Found { is_settled: true } | Self::Period | Self::Reload => Priority::Resync,
            Self::Found { .. } | Self::OwnEdit | Self::Dependent { .. } | Self::RequeueAfter | Self::Retry => {
                Priority::Normal
            }
            _ => Priority::Urgent,
        }
    }

    /// Whether it makes a run in progress out of date.
    pub(super) fn supersedes(&self) -> bool {
        matches!(self, Self::SpecChanged | Self::Deleting)
    }

    /// Whether it is no trigger when the object's own run made the change.
    pub(super) fn must_be_foreign(&self) -> bool {
        matches!(self, Self::Changed | Self::AnnotationsChanged)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Found { .. } => "found at start",
            Self::Created => "created",
            Self::Deleting => "deletion requested",
            Self::SpecChanged => "spec changed",
            Self::OwnEdit => "spec changed by its own run",
            Self::Changed => "object changed",
            Self::AnnotationsChanged => "annotations changed",
            Self::VersionChanged => "version changed",
            Self::Steered => "operator annotation changed",
            Self::Paused => "paused",
            Self::Resumed => "resumed",
            Self::Dependent { description, .. } => description,
            Self::Period => "reconcile period",
            Self::RequeueAfter => "requeue_after",
            Self::Retry => "retry",
            Self::Reload => "roles reloaded",
        })
    }
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What one event showed of an object: just enough to tell whether the next is a trigger.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) revision: u64,
    /// Which of the kind's watches serves it.
    pub(super) watch: usize,
    generation: Option<i64>,
    is_deleting: bool,
    is_paused: bool,
    steering: u64,
    /// The annotations, where they are watched.
    annotations: Option<u64>,
    /// All that others write, where there is no generation.
    content: Option<u64>,
}

impl Sighting {
    pub(super) fn of(object: &Value, watches: &[Watch], watch: usize) -> Self {
        let steering = [annotation::RECONCILE_PERIOD, annotation::VERSION].map(|key| object.annotation(key));
        Self {
            revision: object.revision(),
            watch,
            generation: object.generation(),
            is_deleting: object.is_deleting(),
            is_paused: object.is_paused(),
            steering: digest(steering),
            annotations: watches[watch].watch_annotations_changes.then(|| entries(object.metadata("annotations"), &[])),
            content: object.generation().is_none().then(|| content(object, watches)),
        }
    }

    pub(super) fn trigger_since(&self, earlier: &Self) -> Option<Trigger> {
        let changes = [
            (self.is_deleting && !earlier.is_deleting, Trigger::Deleting),
            (self.generation != earlier.generation, Trigger::SpecChanged),
            (self.is_paused != earlier.is_paused, if self.is_paused { Trigger::Paused } else { Trigger::Resumed }),
            (self.watch != earlier.watch, Trigger::VersionChanged),
            (self.steering != earlier.steering, Trigger::Steered),
            (self.annotations != earlier.annotations, Trigger::AnnotationsChanged),
            (self.content != earlier.content, Trigger::Changed),
        ];
        changes.into_iter().find_map(|(happened, trigger)| happened.then_some(trigger))
    }
}

/// A digest of a mapping without the keys in `except`. An empty mapping and none at all give the same.
fn entries(map: Option<&Value>, except: &[&str]) -> u64 {
    let all = map.and_then(Value::as_map).into_iter().flatten();
    let kept = all.filter(|(key, _)| !key.as_str().is_some_and(|key| except.contains(&key)));
    kept.map(|entry| digest(format!("{entry:?}"))).fold(0, u64::wrapping_add)
}

/// A digest of all but what the controller's own writes change.
fn content(object: &Value, watches: &[Watch]) -> u64 {
    let finalizers: Vec<_> =
        object.finalizers().iter().filter(|name| !Watch::any_owns_finalizer(watches, name)).collect();
    let conditions: Vec<_> =
        conditions::of(object).iter().filter(|condition| !conditions::is_ours(condition)).collect();
    digest((
        entries(Some(object), &["apiVersion", "kind", "metadata", "status"]),
        entries(object.get("metadata"), &["resourceVersion", "managedFields", "finalizers"]),
        entries(object.get("status"), &["conditions"]),
        format!("{finalizers:?}{conditions:?}"),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::object::from_json;
    use crate::watches::sample;

    fn trigger(before: Json, after: Json) -> Option<Trigger> {
        let watches = [sample("v1", "finalizer: {name: ours, role: /}")];
        let [before, after] = [before, after].map(|object| Sighting::of(&from_json(object), &watches, 0));
        after.trigger_since(&before)
    }

    #[test]
    fn with_a_generation_labels_and_status_are_no_trigger() {
        let first = || json!({"metadata": {"generation": 1}});
        assert_eq!(
            trigger(first(), json!({"metadata": {"generation": 1, "labels": {"a": "b"}}, "status": {"a": 1}})),
            None
        );
        assert_eq!(trigger(first(), json!({"metadata": {"generation": 2}})), Some(Trigger::SpecChanged));
    }

    #[test]
    fn without_a_generation_all_but_the_controllers_own_writes_are_a_trigger() {
        let own = json!({
            "metadata": {"resourceVersion": "2", "finalizers": ["ours"]},
            "status": {"conditions": [{"type": "Running"}]},
        });
        assert_eq!(trigger(json!({"metadata": {}}), own), None);
        assert_eq!(trigger(json!({}), json!({"status": {"phase": "Up"}})), Some(Trigger::Changed));
    }
}
