//! Python's `set`, as `!!set` gives it.

use std::cmp::Ordering;

use indexmap::IndexSet;

use crate::{Object, Value};

/// Python's `set`, kept in the order it was written.
pub struct Set(pub IndexSet<Value>);

impl Object for Set {
    fn type_name(&self) -> &'static str {
        "set"
    }

    fn repr(&self) -> String {
        if self.0.is_empty() { "set()".into() } else { format!("{:?}", self.0) }
    }

    fn is_truthy(&self) -> bool {
        !self.0.is_empty()
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(self.0.iter().cloned().collect())
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        let Self(other) = other.downcast()?;
        (self.0.is_subset(other) || self.0.is_superset(other)).then(|| self.0.len().cmp(&other.len()))
    }
}
