//! Definitions that a role has read, edited and written back, `resourceVersion` and all.
//!
//! Under Ansible a second passes between a write and the next read, in which controllers finish updating the status.
//! Here they are still at it, so the version is often out of date before it is used. Where nothing but their updates
//! has happened since, the role's edit is carried over to the new version. Any other change is still a conflict.

use rolecall_template::{Map, Value};

use super::digest::{self, Exact};
use super::marks::without_marks;
use super::{DERIVED_METADATA, REVISION_ANNOTATION, annotation};
use crate::ApiResource;

/// The digest of `version` together with all of `object` that is not its controller's to update.
pub(crate) fn fingerprint(kind: &ApiResource, object: &Value, version: &str) -> u64 {
    let object = without_marks(object);
    let metadata =
        digest::of_entries(object.get("metadata"), |key| key != "annotations" && !DERIVED_METADATA.contains(&key));
    let annotations = digest::of_entries(object.at(&["metadata", "annotations"]), |key| key != REVISION_ANNOTATION);
    let status = object.get("status").filter(|_| !kind.has_subresource("status")).map(Exact);
    digest::of((version, digest::body(&object), metadata, annotations, status))
}

/// `definition` without its copies of what has been updated on the way to `existing`.
pub(crate) fn carried_over(definition: &Value, existing: &Value) -> Map {
    let mut carried = without_marks(definition).as_map().cloned().unwrap_or_default();
    let metadata = carried.child_mut("metadata");
    for key in DERIVED_METADATA {
        metadata.remove(key);
    }
    if let Some(revision) = annotation(definition, REVISION_ANNOTATION).and(annotation(existing, REVISION_ANNOTATION)) {
        metadata.child_mut("annotations").insert(REVISION_ANNOTATION, revision);
    }
    carried
}
