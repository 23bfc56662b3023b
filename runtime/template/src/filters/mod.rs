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
    /// Whether it looks at the file system or the environment, which text from a spec may not do.
    pub reads_host: bool,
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
pub fn open_vaulted(value: &Value, passwords: &[Vec<u8>]) -> Option<Result<Value>> {
    value.downcast::<crate::objects::Vaulted>().map(|vaulted| vaulted.open(passwords))
}

/// Python's stable `sorted`. The standard sort may panic on an order that is not total, as NaN and mixed types give.
pub(crate) fn sorted_by<T: Clone>(mut items: Vec<T>, key: fn(&T) -> &Value) -> Result<Vec<T>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let right = sorted_by(items.split_off(items.len() / 2), key)?;
    let mut left = sorted_by(items, key)?.into_iter().peekable();
    let mut merged = Vec::with_capacity(left.len() + right.len());
    for item in right {
        while let Some(earlier) = left.peek()
            && key(&item).compare(key(earlier))? != Some(std::cmp::Ordering::Less)
        {
            merged.extend(left.next());
        }
        merged.push(item);
    }
    merged.extend(left);
    Ok(merged)
}
