//! The one place where every crate's modules and lookups come together.

use std::sync::Arc;

use rolecall_engine::Registry;
use rolecall_python::Bridge;

/// Every native module and lookup, and the bridge to all others.
pub fn registry() -> Registry {
    let mut registry = Registry::with_builtins();
    rolecall_kubernetes::register(&mut registry);
    rolecall_operator::register_modules(&mut registry);
    registry.set_foreign(Arc::new(Bridge::from_environment()));
    registry
}
