//! Chooses which of a kind's watched versions serves an object: the one that it was written in.

use std::fmt;

use kube::core::Version;
use rolecall_template::Value;

use crate::object::{Metadata, annotation};
use crate::watches::Watch;

const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";
/// These go through the server's preferred version, so they say nothing of what the author meant.
const INCIDENTAL_MANAGERS: [&str; 2] = ["kubectl-edit", "kubectl-patch"];

/// Why a version was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No other is watched.
    Only,
    /// The object's annotation names it.
    Annotated,
    /// This field manager wrote the spec in it.
    WrittenBy(String),
    /// The object's annotation names this version, which is not watched.
    BadAnnotation(String),
    /// The spec was written in this version, which is not watched.
    Unwatched(String),
    /// This version would have been chosen, but the API server does not serve it.
    Unserved(String),
    /// Nothing records who wrote the spec.
    Unknown,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Only => f.write_str("it is the only watched version"),
            Self::Annotated => f.write_str("the version annotation names it"),
            Self::WrittenBy(manager) => write!(f, "{manager} wrote the spec in it"),
            Self::BadAnnotation(version) => write!(f, "the version annotation names {version}, which is not watched"),
            Self::Unwatched(version) => write!(f, "it is the highest, and the spec was written in {version}"),
            Self::Unserved(version) => write!(f, "{version} is not served"),
            Self::Unknown => f.write_str("it is the highest, and nothing records how the spec was written"),
        }
    }
}

/// Kubernetes' order of versions: v2, v1, v1beta1, from high to low.
pub(crate) fn rank(version: &str) -> impl Ord + use<> {
    Version::parse(version).priority()
}

/// The index in `watches`, which are all of one kind, of the one that serves `object`.
pub fn choose(watches: &[Watch], object: &Value) -> (usize, Reason) {
    let find = |version: &str| watches.iter().position(|watch| watch.gvk.version == version);
    let highest = || (0..watches.len()).max_by_key(|index| rank(&watches[*index].gvk.version)).unwrap_or_default();
    if let Some(version) = object.annotation(annotation::VERSION).map(version_of) {
        return find(version).map_or_else(
            || (highest(), Reason::BadAnnotation(version.to_owned())),
            |index| (index, Reason::Annotated),
        );
    }
    if watches.len() == 1 {
        return (0, Reason::Only);
    }
    match author(object) {
        Some((manager, version)) => match find(version) {
            Some(index) => (index, Reason::WrittenBy(manager.to_owned())),
            None => (highest(), Reason::Unwatched(version.to_owned())),
        },
        None => (highest(), Reason::Unknown),
    }
}

fn version_of(api_version: &str) -> &str {
    rolecall_kubernetes::split_api_version(api_version).1
}

/// The manager that last wrote the spec, and the version that it used.
fn author(object: &Value) -> Option<(&str, &str)> {
    fn field<'a>(entry: &'a Value, key: &str) -> &'a str {
        entry.str_at(&[key]).unwrap_or_default()
    }

    let owns_spec = |entry: &&Value| {
        let owns = |path: &[&str]| entry.get("fieldsV1").and_then(|fields| fields.at(path)).is_some();
        field(entry, "subresource").is_empty()
            && (owns(&["f:spec"]) || owns(&["f:metadata", "f:annotations", LAST_APPLIED]))
    };
    // The times are in UTC and of one length, so they sort as text.
    let newest = object.metadata("managedFields")?.as_list()?.iter().filter(owns_spec).max_by_key(|entry| {
        let is_deliberate = !INCIDENTAL_MANAGERS.contains(&field(entry, "manager"));
        (is_deliberate, field(entry, "time"), rank(version_of(field(entry, "apiVersion"))))
    })?;
    Some((field(newest, "manager"), version_of(field(newest, "apiVersion"))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::object::from_json;
    use crate::watches::sample;

    fn wrote(manager: &str, version: &str, second: u8) -> Json {
        let (api_version, time) = (format!("example.com/{version}"), format!("2026-01-01T00:00:{second:02}Z"));
        json!({"manager": manager, "apiVersion": api_version, "time": time, "fieldsV1": {"f:spec": {}}})
    }

    fn chosen(metadata: Json) -> String {
        let watches = ["v1beta1", "v2", "v1"].map(|version| sample(version, ""));
        watches[choose(&watches, &from_json(json!({"metadata": metadata}))).0].gvk.version.clone()
    }

    fn chosen_from(entries: &[Json]) -> String {
        chosen(json!({"managedFields": entries}))
    }

    #[test]
    fn the_newest_writer_of_the_spec_wins_and_the_higher_version_breaks_a_tie() {
        assert_eq!(chosen_from(&[wrote("a", "v1beta1", 2), wrote("b", "v2", 1)]), "v1beta1");
        assert_eq!(chosen_from(&[wrote("a", "v1", 1), wrote("b", "v1beta1", 1)]), "v1");
    }

    #[test]
    fn a_quick_edit_counts_only_when_nothing_else_is_left() {
        assert_eq!(chosen_from(&[wrote("a", "v1", 1), wrote("kubectl-edit", "v2", 2)]), "v1");
        assert_eq!(chosen_from(&[wrote("kubectl-patch", "v1", 2)]), "v1");
    }

    #[test]
    fn subresources_and_other_fields_do_not_count_but_the_last_applied_annotation_does() {
        let (mut scale, mut label, mut applied) = (wrote("a", "v2", 5), wrote("b", "v2", 5), wrote("c", "v1beta1", 2));
        scale["subresource"] = json!("scale");
        label["fieldsV1"] = json!({"f:metadata": {"f:labels": {}}});
        applied["fieldsV1"] = json!({"f:metadata": {"f:annotations": {LAST_APPLIED: {}}}});
        assert_eq!(chosen_from(&[wrote("d", "v1", 1), scale, label, applied]), "v1beta1");
    }

    #[test]
    fn without_a_watched_writer_the_highest_version_serves() {
        assert_eq!((chosen_from(&[]), chosen_from(&[wrote("a", "v3", 1)])), ("v2".into(), "v2".into()));
    }

    #[test]
    fn the_annotation_beats_the_writer() {
        let metadata = json!({"annotations": {annotation::VERSION: "v1"}, "managedFields": [wrote("a", "v2", 1)]});
        assert_eq!(chosen(metadata), "v1");
    }
}
