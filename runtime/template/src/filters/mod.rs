//! The filters and tests that Ansible and its stock collections add to Jinja's own.

use crate::{Call, Result, Value};

/// A filter, or a test, which answers with a boolean.
pub type Function = fn(&Value, &Call<'_>) -> Result<Value>;

/// One native filter or test.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The collection that it belongs to, such as `ansible.builtin`. It also answers to its short name.
    pub collection: &'static str,
    /// Its short name.
    pub name: &'static str,
    /// What it does. The subject and the arguments may be undefined.
    pub function: Function,
    /// Whether its result follows from its arguments alone: no clock, randomness or file system.
    pub pure: bool,
}

/// Every filter here. Each beats one of Jinja's with the same name.
pub fn filters() -> Vec<Builtin> {
    Vec::new()
}

/// Every test here.
pub fn tests() -> Vec<Builtin> {
    Vec::new()
}

/// The global function `now`.
pub fn now(_call: &Call<'_>) -> Result<Value> {
    Err(crate::Error::evaluation("now() is not there yet"))
}

/// Opens `value` if it is `!vault` text; `None` if it is anything else.
pub fn open_vaulted(_value: &Value, _passwords: &[Vec<u8>]) -> Option<Result<Value>> {
    None
}
