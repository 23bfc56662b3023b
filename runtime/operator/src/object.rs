//! Reads the metadata of a watched object.

use rolecall_template::{Map, Value};

/// The annotations that steer the operator.
pub mod annotation {
    /// The time between runs of this object.
    pub const RECONCILE_PERIOD: &str = "ansible.sdk.operatorframework.io/reconcile-period";
    /// The verbosity of this object's runs.
    pub const VERBOSITY: &str = "ansible.sdk.operatorframework.io/verbosity";
    /// The version whose role serves this object.
    pub const VERSION: &str = "ansible.sdk.operatorframework.io/version";
    /// `true` holds this object's runs.
    pub const PAUSED: &str = "ansible.sdk.operatorframework.io/paused";
}

/// Go's `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// The parts of an object that the controller looks at. What is missing reads as empty.
pub(crate) trait Metadata {
    fn metadata(&self, key: &str) -> Option<&Value>;

    fn text(&self, key: &str) -> &str {
        self.metadata(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.text("name")
    }

    fn namespace(&self) -> &str {
        self.text("namespace")
    }

    fn uid(&self) -> &str {
        self.text("uid")
    }

    /// The resource version as a number, which grows with each write. It is zero where a server uses other text.
    fn revision(&self) -> u64 {
        self.text("resourceVersion").parse().unwrap_or_default()
    }

    fn generation(&self) -> Option<i64> {
        self.metadata("generation")?.as_i64().filter(|generation| *generation > 0)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata("annotations")?.get(key)?.as_str()
    }

    fn labels(&self) -> Option<&Map> {
        self.metadata("labels")?.as_map()
    }

    fn finalizers(&self) -> &[Value] {
        self.metadata("finalizers").and_then(Value::as_list).map_or(&[], |names| names)
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer.as_str() == Some(name))
    }

    fn is_deleting(&self) -> bool {
        !self.text("deletionTimestamp").is_empty()
    }

    fn is_paused(&self) -> bool {
        self.annotation(annotation::PAUSED).and_then(parse_bool) == Some(true) && !self.is_deleting()
    }
}

impl Metadata for Value {
    fn metadata(&self, key: &str) -> Option<&Value> {
        self.get("metadata")?.get(key)
    }
}

/// An object for a test.
#[cfg(test)]
pub(crate) fn from_json(json: serde_json::Value) -> Value {
    serde_json::from_value(json).unwrap()
}
