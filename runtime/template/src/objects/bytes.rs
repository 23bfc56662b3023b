//! Python's `bytes`.

use crate::Object;

/// Python's `bytes`.
pub struct Bytes(pub Vec<u8>);

impl Object for Bytes {
    fn type_name(&self) -> &'static str {
        "bytes"
    }

    fn repr(&self) -> String {
        format!("b'{}'", self.0.escape_ascii())
    }
}
