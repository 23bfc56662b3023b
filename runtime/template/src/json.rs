//! JSON as Python reads and writes it.

use crate::{Error, Origin, Result, Value};

/// Python's `json.loads`. All text gets the origin `origin`.
pub fn parse(text: &str, origin: Origin) -> Result<Value> {
    serde_json::from_str::<Value>(text)
        .map(|value| value.marked(origin))
        .map_err(|error| Error::syntax(error.to_string()))
}

/// Python's `json.dumps` with its defaults.
pub fn dump(value: &Value) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::evaluation(error.to_string()))
}
