//! Digests of what a volatile value was made from. They are stored in clusters, so they must never depend on the process.

use sha2::{Digest as _, Sha256};

use super::{Mark, Value};

/// How the value of `omit` starts. The rest is drawn anew in each run.
pub const OMIT_PREFIX: &str = "__omit_place_holder__";

pub(crate) type Digest = [u8; 16];

#[derive(Default)]
pub(crate) struct Digester(Sha256);

impl Digester {
    pub(crate) fn of(inputs: impl FnOnce(&mut Self)) -> Digest {
        let mut digester = Self::default();
        inputs(&mut digester);
        digester.finish()
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.0.update((bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    pub(crate) fn text(&mut self, text: &str) {
        let mut parts = text.split(OMIT_PREFIX);
        self.bytes(parts.next().unwrap_or_default().as_bytes());
        parts.for_each(|part| self.bytes(part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit()).as_bytes()));
    }

    /// Adds a value, with what its volatile parts were made from in their place.
    pub(crate) fn value(&mut self, value: &Value) {
        if let Some(digest) = value.shape_digest() {
            return self.bytes(&digest);
        }
        self.text(value.type_name());
        match value {
            Value::Text(text) => self.text(text.redacted_or_same(Mark::Volatile)),
            Value::List(items) | Value::Tuple(items) => items.iter().for_each(|item| self.value(item)),
            Value::Map(map) => map.iter().flat_map(<[_; 2]>::from).for_each(|item| self.value(item)),
            Value::Object(object) if let Some(contents) = object.contents() => self.value(contents),
            other => self.text(&format!("{other:?}")),
        }
        self.bytes(&[]);
    }

    pub(crate) fn finish(self) -> Digest {
        let whole = self.0.finalize();
        std::array::from_fn(|index| whole[index])
    }
}
