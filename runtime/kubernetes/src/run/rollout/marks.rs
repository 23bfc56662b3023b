//! The two annotations that rollouts keep on a workload, and how they survive a role's writes.

use rolecall_template::{Map, Value};

/// On the workload itself: a digest for each source, of the keys as its pods have them.
pub(super) const DIGESTS: &str = "ansible.sdk.operatorframework.io/config-digests";
/// On the pod template: changing it is the rollout.
pub(super) const STAMP: &str = "ansible.sdk.operatorframework.io/config-rollout";

const OWN_METADATA: &[&str] = &["metadata"];
const TEMPLATE_METADATA: &[&str] = &["spec", "template", "metadata"];
const PLACES: [(&[&str], &str); 2] = [(OWN_METADATA, DIGESTS), (TEMPLATE_METADATA, STAMP)];

/// New values for the annotations.
#[derive(Debug)]
pub(crate) struct Marks {
    pub(super) digests: String,
    pub(super) stamp: Option<String>,
}

impl Marks {
    /// Puts them into an object or a patch.
    pub(crate) fn add_to(&self, body: &mut Map) {
        annotations_mut(body, OWN_METADATA).insert(DIGESTS, self.digests.as_str());
        if let Some(stamp) = &self.stamp {
            annotations_mut(body, TEMPLATE_METADATA).insert(STAMP, stamp.as_str());
        }
    }
}

fn metadata_mut<'a>(body: &'a mut Map, path: &[&str]) -> &'a mut Map {
    path.iter().fold(body, |map, key| map.child_mut(key))
}

fn annotations_mut<'a>(body: &'a mut Map, path: &[&str]) -> &'a mut Map {
    metadata_mut(body, path).child_mut("annotations")
}

fn annotations<'a>(object: &'a Value, path: &[&str]) -> Option<&'a Map> {
    object.at(path)?.get("annotations")?.as_map()
}

pub(super) fn template_annotations(workload: &Value) -> Option<&Map> {
    annotations(workload, TEMPLATE_METADATA)
}

pub(super) fn stamp(workload: &Value) -> Option<&str> {
    template_annotations(workload)?.get_str(STAMP)
}

/// Copies the annotations of `existing` into the object that replaces it.
pub(crate) fn keep_in_replacement(existing: &Value, replacement: &mut Map) {
    for (path, key) in PLACES {
        if let Some(value) = annotations(existing, path).and_then(|all| all.get(key)) {
            annotations_mut(replacement, path).insert(key, value);
        }
    }
}

/// Has a patch that removes all annotations remove the others one by one instead.
pub(crate) fn keep_in_patch(existing: &Value, patch: &mut Map) {
    for (path, key) in PLACES {
        let Some(present) = annotations(existing, path).filter(|all| all.contains(key)) else { continue };
        if Value::Map(patch.clone()).at(path).and_then(|metadata| metadata.get("annotations")) == Some(&Value::None) {
            let removals = present.keys().filter(|other| other.as_str() != Some(key)).map(|other| (other, Value::None));
            *annotations_mut(patch, path) = removals.collect();
        }
    }
}

/// `object` as it would be if rollouts did not exist.
pub(crate) fn without_marks(object: &Value) -> Value {
    let mut bare = object.clone();
    for (path, key) in PLACES {
        if let Some(map) = bare.as_map_mut().filter(|_| annotations(object, path).is_some_and(|all| all.contains(key)))
        {
            let rest = annotations_mut(map, path);
            rest.remove(key);
            if rest.is_empty() {
                metadata_mut(map, path).remove("annotations");
            }
        }
    }
    bare
}
