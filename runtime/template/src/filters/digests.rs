//! Filters that hash text.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Builtin;
use super::arguments::{alone, bytes, mapping, text, text_or};
use crate::{Call, Error, Map, Result, Value, json};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("hash", |value, call| digest(value, text_or(call.bind(["hashtype"])?[0], "sha1")?)),
    Builtin::new("md5", |value, call| digest(alone(value, call)?, "md5")),
    Builtin::new("sha1", |value, call| digest(alone(value, call)?, "sha1")),
    Builtin::new("checksum", |value, call| digest(alone(value, call)?, "sha1")),
    Builtin::new("to_uuid", to_uuid),
    Builtin::new("k8s_config_resource_name", config_resource_name).of("kubernetes.core"),
];

/// The namespace that Ansible documents for `to_uuid`.
const ANSIBLE_NAMESPACE: &str = "361E6D51-FAEC-444A-9079-341386DA8E2E";

/// How many digits of its hash go into the name of a ConfigMap or Secret, as with `kubectl create --append-hash`.
const NAME_HASH_DIGITS: usize = 10;

fn digest(value: &Value, algorithm: &str) -> Result<Value> {
    let sum = crate::digest::of_reader(algorithm, &bytes(value)?[..]);
    Ok(sum.map_err(|cause| Error::evaluation(cause.to_string()))?.into())
}

fn to_uuid(value: &Value, call: &Call<'_>) -> Result<Value> {
    let namespace = text_or(call.bind(["namespace"])?[0], ANSIBLE_NAMESPACE)?;
    let namespace =
        Uuid::parse_str(namespace).map_err(|_| Error::evaluation(format!("'{namespace}' is not a UUID")))?;
    Ok(Uuid::new_v5(&namespace, &bytes(value)?).to_string().into())
}

/// The suffix that `append_hash` gives the name of a ConfigMap or Secret.
pub fn config_hash(resource: &Value) -> Result<String> {
    let is_secret = match mapping(resource)?.get_str("kind") {
        Some("Secret") => true,
        Some("ConfigMap") => false,
        _ => return Err(Error::evaluation("only a ConfigMap or a Secret can be named by its hash")),
    };
    let field = |path: &[&str]| resource.at(path).cloned().unwrap_or_else(|| "".into());
    let is_generated = field(&["metadata", "name"]) == "".into() && field(&["metadata", "generateName"]).is_truthy();
    let name = if is_generated { "generateName" } else { "name" };
    let options = json::DumpOptions::canonical();
    let fields = [("data", field(&["data"])), ("kind", field(&["kind"])), (name, field(&["metadata", name]))];
    let fields = fields.into_iter().chain(is_secret.then(|| ("type", field(&["type"]))));
    // The fields keep this order; only the keys inside them are sorted.
    let sorted =
        fields.map(|(key, value)| Ok((key, json::parse(&json::dump_with(&value, &options)?, value.origin())?)));
    let text =
        json::dump_with(&sorted.collect::<Result<Map>>()?.into(), &json::DumpOptions { sort_keys: false, ..options })?;
    // These digits are swapped so that a name never spells a word.
    let swap = |digit: char| "013ae".find(digit).map_or(digit, |index| char::from(b"ghkmt"[index]));
    Ok(hex::encode(Sha256::digest(text)).chars().take(NAME_HASH_DIGITS).map(swap).collect())
}

fn config_resource_name(resource: &Value, call: &Call<'_>) -> Result<Value> {
    let name = alone(resource, call)?.at(&["metadata", "name"]);
    let name = name.ok_or_else(|| Error::evaluation("the resource must have a metadata.name"))?;
    Ok(format!("{}-{}", text(name)?, config_hash(resource)?).into())
}
