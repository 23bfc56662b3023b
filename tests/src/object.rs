//! Reading Kubernetes objects held as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub(crate) const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// The object's name.
#[track_caller]
pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The status condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether the last run ended well and, where the status says so, was of the current generation.
pub fn succeeded(object: &Value) -> bool {
    let successful = condition(object, "Successful");
    let observed = &successful["observedGeneration"];
    successful["status"] == "True"
        && condition(object, "Running")["reason"] == "Successful"
        && (observed.is_null() || *observed == object["metadata"]["generation"])
}

/// One key of a Secret, decoded.
#[track_caller]
pub fn secret_value(secret: &Value, key: &str) -> String {
    let bytes = BASE64_STANDARD.decode(text(&secret["data"][key])).expect("Secret data is base64");
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else { panic!("expected text, found {value}") };
    text
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
