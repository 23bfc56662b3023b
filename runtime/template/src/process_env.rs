//! The environment variables that roles and settings read: this process's, unless it stands in for another.
//!
//! `diff` stands in for the operator's pod. Its own environment stays as it is, so that nothing which is read from a
//! cluster can steer its connection or the programs that it starts.

use std::sync::OnceLock;

use crate::{Map, Value};

static STAND_IN: OnceLock<Map> = OnceLock::new();

/// Has `variables` be the whole environment from now on. Only the first call counts.
pub fn stand_in(variables: Map) {
    STAND_IN.get_or_init(|| variables);
}

/// One variable, with its marks.
pub fn get(name: &str) -> Option<Value> {
    match STAND_IN.get() {
        Some(variables) => variables.get(name).cloned(),
        None => std::env::var_os(name).map(|value| value.to_string_lossy().into_owned().into()),
    }
}

/// One variable, as bare text.
pub fn var(name: &str) -> Option<String> {
    get(name)?.as_str().map(str::to_owned)
}

/// All variables.
pub fn all() -> Map {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let own = || std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    STAND_IN.get().cloned().unwrap_or_else(own)
}
