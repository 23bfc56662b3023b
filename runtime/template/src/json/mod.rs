//! JSON as Python reads and writes it.

mod read;
mod write;

use std::path::Path;
use std::sync::Arc;

use num_bigint::BigInt;
pub(crate) use write::entries;
pub use write::{DumpOptions, dump_with};

use crate::yaml::Node;
use crate::{Error, Origin, Result, Value};

/// Python's own limit on the digits of an integer, since converting them takes quadratic time.
const MAX_DIGITS: usize = 4300;

/// Python's `json.loads`. All text gets the origin `origin`.
pub fn parse(text: &str, origin: Origin) -> Result<Value> {
    read::Reader::new(text, origin, &()).document()
}

/// [`parse`] with `strict=False`: strings may hold control characters.
pub fn parse_leniently(text: &str, origin: Origin) -> Result<Value> {
    read::Reader::new(text, origin, &()).with_control_characters().document()
}

/// Python's `json.dumps` with its defaults.
pub fn dump(value: &Value) -> Result<String> {
    dump_with(value, &DumpOptions::default())
}

/// Reads a file as Ansible does, with its `__ansible_unsafe` and `__ansible_vault` objects.
pub(crate) fn load_file(text: &str, file: &Arc<Path>) -> Result<Node> {
    read::Reader::new(text, Origin::Role, file).with_ansible_objects().document()
}

pub(crate) fn check_digits(digits: &str) -> Result<()> {
    if digits.len() > MAX_DIGITS {
        return Err(Error::limit(format!("an integer has more than the limit of {MAX_DIGITS} digits")));
    }
    Ok(())
}

/// The integer that `digits` spell, if they spell one.
pub(crate) fn parse_integer(digits: &str, radix: u32) -> Result<Option<BigInt>> {
    check_digits(digits)?;
    Ok(BigInt::parse_bytes(digits.as_bytes(), radix))
}
