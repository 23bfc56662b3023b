//! The objects of a rendered chart, as helm sends them.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_engine::ModuleError;
use rolecall_template::{Map, Value, map, yaml};

use super::Step;
use crate::object;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The objects in `manifest`. A list stands for its items, and a Secret has all its keys in `data`.
pub(super) fn objects(manifest: &str) -> Step<Vec<Map>> {
    let documents = documents(manifest).into_iter().collect::<Result<Vec<_>, _>>();
    Ok(documents.map_err(ModuleError::new)?.concat())
}

/// The [`objects`] of each document. An error names the template and quotes nothing, as the text may be a Secret's.
pub(super) fn documents(manifest: &str) -> Vec<Result<Vec<Map>, String>> {
    let file = Path::new("manifest").into();
    let read = |document: &str| {
        let read = yaml::load_go_file(document.strip_suffix("---").unwrap_or(document), &file).ok()?.value;
        let read = object::parse(&serde_json::to_vec(&read).ok()?).ok()?;
        let is_list = read.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List")) && read.get("items").is_some();
        let items = if is_list { object::items(&read, &["items"]) } else { std::slice::from_ref(&read) };
        Some(items.iter().filter_map(Value::as_map).filter(|item| item.contains("kind")).map(as_stored).collect())
    };
    let unreadable = |document: &str| {
        let source = document.lines().find_map(|line| line.strip_prefix("# Source: "));
        format!("What {} has rendered cannot be read as YAML", source.unwrap_or("the chart"))
    };
    let text = format!("\n{manifest}\n");
    text.split_inclusive("\n---").map(|document| read(document).ok_or_else(|| unreadable(document))).collect()
}

fn as_stored(object: &Map) -> Map {
    let mut stored = object.clone();
    stored.remove("status");
    if is_secret(object) {
        for (key, value) in stored.remove("stringData").as_ref().and_then(Value::as_map).into_iter().flatten() {
            stored.child_mut("data").insert(key, STANDARD.encode(value.as_str().unwrap_or_default()));
        }
    }
    stored
}

pub(super) fn is_secret(object: &Map) -> bool {
    object.get_str("kind") == Some("Secret") && object.get_str("apiVersion") == Some("v1")
}

pub(super) fn annotation<'a>(object: &'a Map, key: &str) -> Option<&'a str> {
    object.get("metadata")?.str_at(&["annotations", key])
}

/// `object` with the label and the annotations by which helm knows it for one of a release.
pub(super) fn of_release(object: &Map, name: &str, namespace: &str) -> Map {
    let mut marked = object.clone();
    let metadata = marked.child_mut("metadata");
    metadata.child_mut("labels").insert("app.kubernetes.io/managed-by", "Helm");
    let release = map! { RELEASE_NAME => name, RELEASE_NAMESPACE => namespace };
    metadata.child_mut("annotations").update(&release);
    marked
}

/// Whether a release other than this one has taken `live` over.
pub(super) fn is_of_other_release(live: &Value, name: &str, namespace: &str) -> bool {
    let names_other = |key, own| object::annotation(live, key).is_some_and(|named| named != own);
    names_other(RELEASE_NAME, name) || names_other(RELEASE_NAMESPACE, namespace)
}

/// What differs between two manifests, object by object, without the data of Secrets.
pub(super) fn diff(before: &str, after: &str) -> Step<String> {
    let mut sides = BTreeMap::<String, [Map; 2]>::new();
    for (side, manifest) in [before, after].into_iter().enumerate() {
        for object in objects(manifest)? {
            let name = object.get("metadata").and_then(|metadata| metadata.str_at(&["name"])).unwrap_or_default();
            let title = format!("{} {name}", object.get_str("kind").unwrap_or_default());
            sides.entry(title).or_default()[side] = object;
        }
    }
    let shown = |object: &Map| {
        let mut shown = object.clone();
        if is_secret(object) {
            *shown.child_mut("data") = shown.child_mut("data").keys().map(|key| (key, "***")).collect();
        }
        if shown.is_empty() { Ok(String::new()) } else { yaml::dump(&shown.into()) }
    };
    let mut text = String::new();
    for (title, [old, new]) in sides.iter().filter(|(_, [old, new])| old != new) {
        let lines = rolecall_engine::line_diff(&shown(old)?, &shown(new)?);
        text += &format!("{title} has changed:\n{lines}");
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_are_read_with_the_scalars_of_go() {
        let manifest = "---\n# Source: a\nkind: A\nat: 12:30\nday: 2024-01-01T00:00:00Z\nlit: y\ntext: |\n  ---\n  b\n\
                        ---\n# Source: empty\n---\nkind: List\nitems: [{kind: B}]\n";
        let first = map! { "kind" => "A", "at" => "12:30", "day" => "2024-01-01T00:00:00Z", "lit" => true, "text" => "---\nb\n" };
        assert_eq!(objects(manifest).unwrap(), [first, map! { "kind" => "B" }]);
    }

    #[test]
    fn a_document_that_cannot_be_read_is_named_and_spoils_no_other() {
        let read = documents("---\n# Source: a.yaml\npassword: [sesame\n---\nkind: B\n");
        let message = "What a.yaml has rendered cannot be read as YAML".to_owned();
        assert_eq!(read[1..], [Err(message), Ok(vec![map! { "kind" => "B" }])]);
    }

    #[test]
    fn a_diff_names_a_secret_that_changes_and_shows_none_of_its_data() {
        let manifest = |word: &str| {
            format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{a: {word}}}}}\n---\n\
                 {{kind: Thing, metadata: {{name: t}}, size: {}}}",
                word.len()
            )
        };
        let text = diff(&manifest("old"), &manifest("newer")).unwrap();
        assert!(text.starts_with("Secret s has changed:\nThing t has changed:\n"), "{text}");
        assert!(text.ends_with("-size: 3\n+size: 5\n"), "{text}");
    }
}
