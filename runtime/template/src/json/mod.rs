//! JSON as Python reads and writes it.

mod cursor;
mod index;
mod read;
mod write;

use std::path::Path;
use std::sync::Arc;

pub(crate) use cursor::Cursor;
pub(crate) use index::{Span, Texts};
use num_bigint::BigInt;
pub(crate) use write::entries;
pub use write::{DumpOptions, dump_with};

use crate::yaml::Node;
use crate::yaml::tree::MAX_DEPTH;
use crate::{Error, Origin, Result, Value};

/// Python's own limit on the digits of an integer, since converting them takes quadratic time.
const MAX_DIGITS: usize = 4300;
/// The API server takes 10,000 levels, and `managedFields` puts a few more around them.
const MAX_OBJECT_DEPTH: usize = 10_100;

/// Python's `json.loads`. All text gets the origin `origin`.
pub fn parse(text: &str, origin: Origin) -> Result<Value> {
    deferring(text, origin).map_or_else(|| read::Reader::new(text, origin, &()).document(), Ok)
}

/// Reads strict JSON as data, as deep as Kubernetes allows. The value shares `text`, and is built as it is read.
pub fn parse_shared(text: Arc<str>) -> Result<Value> {
    let spans = index::of(&text, MAX_OBJECT_DEPTH)?;
    Ok(Value::deferring(text, spans, Origin::Data))
}

/// `None` for all but strict JSON, which leaves it to the reader to accept or to refuse.
fn deferring(text: &str, origin: Origin) -> Option<Value> {
    index::of(text, MAX_DEPTH).ok().map(|spans| Value::deferring(text.into(), spans, origin))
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

/// Like [`load_file`], without places.
pub(crate) fn load_value(text: &str) -> Result<Value> {
    // The others are escapes that could spell such a key.
    let may_hold_objects = ["__ansible_", "\\u005", "\\u006", "\\u007"].iter().any(|part| text.contains(part));
    let deferred = if may_hold_objects { None } else { deferring(text, Origin::Role) };
    deferred.map_or_else(|| read::Reader::new(text, Origin::Role, &()).with_ansible_objects().document(), Ok)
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
