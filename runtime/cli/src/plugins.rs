//! The one place where every crate's modules and lookups come together.

use rolecall_engine::Registry;

/// Every native module and lookup, and the bridge to all others.
pub fn registry() -> Registry {
    Registry::with_builtins()
}
