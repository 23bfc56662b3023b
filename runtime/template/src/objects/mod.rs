//! The Python objects beyond JSON's that YAML and the filters produce.

mod bytes;
mod datetime;
mod set;
mod strftime;
mod strptime;
mod timedelta;
mod vaulted;

pub use bytes::Bytes;
pub use datetime::{Date, DateTime};
pub use set::Set;
pub(crate) use strftime::{Zone, strftime};
pub(crate) use strptime::strptime;
pub use timedelta::TimeDelta;
pub use vaulted::Vaulted;
