//! A release's state: from the records that helm keeps in the operator's own cluster, or else from helm.

use std::io::{Read, Write as _};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use rolecall_engine::{Args, ModuleError};
use rolecall_template::{Map, Origin, Value, map, yaml};
use serde_json::{Value as Json, json};

use super::binary::{Helm, Line};
use super::{Step, chart, failed_to};
use crate::run::{RECORD_PREFIX, Verb, Write};
use crate::{Access, Session, Target, failure, object};

/// The label of a record that holds [`chart::digest`].
pub(super) const DIGEST_LABEL: &str = "ansible.sdk.operatorframework.io/chart-digest";
/// A record is a megabyte at most, and text packs to about a tenth.
const MOST_UNPACKED_BYTES: u64 = 64 << 20;

/// The latest revision of a release.
pub(super) struct Release {
    /// Its entry in `helm list`.
    entry: Map,
    /// The values that it was given.
    pub(super) values: Json,
    pub(super) record: Option<Record>,
}

/// One revision as helm has stored it.
pub(super) struct Record {
    /// The Secret or ConfigMap.
    pub(super) object: Value,
    pub(super) content: Json,
}

impl Release {
    /// Asks helm for a release that is in one of `states`, which are flags of `helm list`.
    pub(super) fn ask(helm: &Helm<'_>, name: &str, states: &[&'static str], all_values: bool) -> Step<Option<Self>> {
        let mut line = Line::new(&["list", "--output=yaml"]);
        // Helm 4 has no `--all`, and lists all unless it is told otherwise.
        if !(states.contains(&"--all") && helm.is_at_least((4, 0))) {
            states.iter().for_each(|state| _ = line.flag(true, state));
        }
        let pattern = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), ".");
        let listed =
            yaml::parse(&helm.run(line.option("--filter", Some(format!("^{pattern}$"))))?.stdout, Origin::Data)?;
        let entry = object::items(&listed, &[]).iter().find(|entry| entry.str_at(&["name"]) == Some(name));
        let Some(entry) = entry.and_then(Value::as_map).cloned() else { return Ok(None) };
        let mut line = Line::new(&["get", "values", "--output=json"]);
        let printed = helm.run(line.flag(all_values, "--all").operand("release_name", name)?)?.stdout;
        let values: Option<Json> = serde_json::from_str(&printed).map_err(failed_to("read the release's values"))?;
        Ok(Some(Self { entry, values: values.unwrap_or(json!({})), record: None }))
    }

    fn of(record: Record) -> Self {
        let content = &record.content;
        let (chart, app_version) = chart::versions(&value_of(&content["chart"]["metadata"]));
        let text = |pointer| content.pointer(pointer).and_then(Json::as_str).unwrap_or_default();
        let entry = map! {
            "app_version" => app_version, "chart" => chart, "name" => text("/name"), "namespace" => text("/namespace"),
            "revision" => content["version"].to_string(), "status" => text("/info/status"),
            "updated" => as_go_prints(text("/info/last_deployed")),
        };
        let values = Some(&content["config"]).filter(|values| values.is_object()).cloned().unwrap_or(json!({}));
        Self { entry, values, record: Some(record) }
    }

    /// A field of its entry, such as `status`.
    pub(super) fn field(&self, name: &str) -> &str {
        self.entry.get_str(name).unwrap_or_default()
    }

    /// Whether a helm has begun to change it, and has not finished.
    pub(super) fn is_pending(&self) -> bool {
        self.field("status").starts_with("pending") || self.field("status") == "uninstalling"
    }

    /// What a result has under `status`.
    pub(super) fn to_status(&self) -> Map {
        let values = value_of(&self.values);
        self.entry.clone().with("release_values", &values).with("values", values)
    }
}

pub(super) fn value_of(json: &Json) -> Value {
    object::parse(json.to_string().as_bytes()).unwrap_or_default()
}

/// A time in RFC 3339, as `helm list` shows it.
fn as_go_prints(time: &str) -> String {
    let (date, rest) = time.split_once('T').unwrap_or((time, ""));
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let offset = zone.replace(':', "");
    if zone == "Z" { format!("{date} {clock} +0000 UTC") } else { format!("{date} {clock} {offset} {offset}") }
}

impl Record {
    pub(super) fn manifest(&self) -> &str {
        self.content["manifest"].as_str().unwrap_or_default()
    }

    pub(super) fn label(&self, name: &str) -> Option<&str> {
        object::labels(&self.object)?.get_str(name)
    }

    /// Whether Helm 4 has written its objects by server-side apply.
    pub(super) fn is_applied_on_server(&self) -> bool {
        self.content["apply_method"] == "ssa"
    }

    fn age(&self) -> Option<Duration> {
        let made: jiff::Timestamp = self.object.str_at(&["metadata", "creationTimestamp"])?.parse().ok()?;
        jiff::Timestamp::now().duration_since(made).try_into().ok()
    }
}

/// The records of one release in the operator's own cluster.
pub(super) struct Records<'a> {
    pub(super) access: Access<'a>,
    pub(super) session: &'a Session,
    pub(super) name: &'a str,
    pub(super) namespace: &'a str,
    collection: Target,
}

impl<'a> Records<'a> {
    /// They are none if helm keeps them outside the cluster, or the name is none that helm takes.
    pub(super) fn open(helm: &Helm<'a>, args: &'a Args, session: &'a Session) -> Step<Option<Self>> {
        let name = args.str("release_name").unwrap_or_default();
        let namespace = args.str("release_namespace").unwrap_or_default();
        let is_name = |text: &str| {
            !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter))
        };
        let kind = match helm.variable("HELM_DRIVER").as_deref() {
            _ if !is_name(name) || !is_name(namespace) => return Ok(None),
            None | Some("secret" | "secrets") => "Secret",
            Some("configmap" | "configmaps") => "ConfigMap",
            Some(_) => return Ok(None),
        };
        let access = Access::new(&Args::default(), &helm.context)?;
        let collection = Target::new(&access.kind("v1", kind)?, Some(namespace), None);
        let collection = collection.selecting(format!("owner=helm,name={name}"), "");
        Ok(Some(Self { access, session, name, namespace, collection }))
    }

    fn is_in_secrets(&self) -> bool {
        self.collection.kind.is("", "Secret")
    }

    fn all(&self) -> Step<Vec<Value>> {
        let cluster = self.access.cluster();
        let listed = cluster.block_on(cluster.list(&self.collection));
        listed.map_err(|error| failure(&format!("Failed to list the records of release {}", self.name), &error))
    }

    pub(super) fn latest(&self) -> Step<Option<Release>> {
        let asked_at = Instant::now();
        let revision = |record: &Value| object::labels(record)?.get_str("version")?.parse::<u64>().ok();
        let Some(object) = self.all()?.into_iter().max_by_key(revision) else { return Ok(None) };
        let target = Target::of(&self.collection.kind, &object);
        self.session.note_read(&target, &object, asked_at);
        let content =
            self.unpack(&object).ok_or_else(|| ModuleError::new(format!("{target} holds no Helm release")))?;
        Ok(Some(Release::of(Record { object, content })))
    }

    fn unpack(&self, record: &Value) -> Option<Json> {
        let mut packed = STANDARD.decode(record.str_at(&["data", "release"])?).ok()?;
        if self.is_in_secrets() {
            packed = STANDARD.decode(packed).ok()?;
        }
        let mut json = Vec::new();
        flate2::read::GzDecoder::new(&packed[..]).take(MOST_UNPACKED_BYTES).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok().filter(|content: &Json| content["info"].is_object())
    }

    fn pack(&self, content: &Json) -> Step<Map> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
        let packed = encoder.write_all(content.to_string().as_bytes()).and_then(|()| encoder.finish());
        let text = STANDARD.encode(packed.map_err(failed_to("pack the release"))?);
        Ok(map! { "release" => if self.is_in_secrets() { STANDARD.encode(text) } else { text } })
    }

    fn write(&self, verb: Verb, record: &Value, body: Value) -> Step<()> {
        let target = Target::of(&self.collection.kind, record);
        let write = Write::new(&target, None, verb, body)?.before(Some(record).filter(|_| verb != Verb::Create));
        let written = self.session.write_as_helm(self.access.cluster(), write);
        written.map(drop).map_err(|error| failure(&format!("Failed to write {target}"), &error))
    }

    /// Whether nobody is at work on a pending revision. One that this object has begun ended with its run. Anyone else's
    /// has had time for its hooks before and after, and for its wait.
    pub(super) fn is_abandoned(&self, record: &Record, timeout: Duration) -> bool {
        // An uninstall makes no record of its own, so its age is unknown.
        let age = record.age().filter(|_| record.content["info"]["status"] != "uninstalling");
        self.session.owns(&record.object) || age.is_some_and(|age| age > timeout.saturating_mul(3))
    }

    /// Ends a pending revision, which would bar all others. An installation is begun anew, so that its hooks run, and
    /// helm then takes over the objects that it had got to. Anything else has failed.
    pub(super) fn end_pending(&self, record: &Record) -> Step<()> {
        if record.content["info"]["status"] == "pending-install" {
            return self.delete(&record.object);
        }
        let mut content = record.content.clone();
        content["info"]["status"] = "failed".into();
        content["info"]["description"] = "Interrupted".into();
        let mut failed = record.object.as_map().cloned().unwrap_or_default().with("data", self.pack(&content)?);
        failed.child_mut("metadata").child_mut("labels").insert("status", "failed");
        self.write(Verb::Replace, &record.object, failed.into())
    }

    fn delete(&self, record: &Value) -> Step<()> {
        let unchanged = map! { "resourceVersion" => object::resource_version(record) };
        self.write(Verb::Delete, record, map! { "preconditions" => unchanged }.into())
    }

    /// Deletes every revision.
    pub(super) fn purge(&self) -> Step<()> {
        self.all()?.iter().try_for_each(|record| self.delete(record))
    }

    /// Stores a new revision.
    pub(super) fn add(&self, content: &Json, digest: Option<&str>) -> Step<()> {
        let revision = content["version"].to_string();
        let name = format!("{RECORD_PREFIX}v1.{}.v{revision}", self.name);
        let mut labels = map! { "owner" => "helm", "name" => self.name, "version" => revision };
        if let Some(digest) = digest {
            labels.insert(DIGEST_LABEL, digest);
        }
        let metadata = map! { "name" => name, "namespace" => self.namespace, "labels" => labels };
        let mut record = map! { "metadata" => metadata, "data" => self.pack(content)? };
        self.collection.kind.label(&mut record);
        self.write(Verb::Create, &record.clone().into(), record.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_shown_as_helm_lists_it() {
        assert_eq!(as_go_prints("2026-03-01T10:02:03.45Z"), "2026-03-01 10:02:03.45 +0000 UTC");
        assert_eq!(as_go_prints("2026-03-01T10:02:03-05:00"), "2026-03-01 10:02:03 -0500 -0500");
    }
}
