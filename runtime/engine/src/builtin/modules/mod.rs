//! The builtin modules.

use crate::Registry;

pub(super) fn register(_registry: &mut Registry) {}
