//! The Python objects beyond JSON's that YAML and the filters produce.

mod bytes;
mod datetime;
mod set;
mod vaulted;

pub use bytes::Bytes;
pub use datetime::{Date, DateTime};
pub use set::Set;
pub use vaulted::Vaulted;
