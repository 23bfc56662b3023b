//! The Kubernetes side of a run: the connection, the cache, the one write path and the modules.
//!
//! From the bottom up:
//!
//! - A [`Cluster`] makes async requests with deadlines and retries, finds a [`ApiResource`], and lists and watches a
//!   [`Target`]. Leader election closes its [`WriteGate`].
//! - A [`Tracker`] lives as long as the operator. It watches what runs own and read, caches only that, and reports a
//!   [`Trigger`] when someone else changes it.
//! - A [`Session`] lives as long as one run, in its `RunOptions::extensions`. Every write of the run passes through
//!   [`Session::write`], which tells own updates from others' and sees to rollouts. [`Session::finish`] ends it.
//! - An [`Access`] is what one task has of all this. Modules use nothing else, and so work without a session too.
//!
//! Objects are [`rolecall_template::Value`]s whose text is data, never a template; [`object`] reads their metadata.
//! The methods of `Session` and `Access` block, so they belong on a run's thread and never in an async task.

mod access;
mod cache;
mod client;
pub mod fake;
mod modules;
pub mod object;
mod proxy;
mod run;

pub use access::{Access, connection_params};
pub use cache::{OwnerId, Tracker, Trigger, Triggers};
pub use client::{
    ApiResource, Cluster, Error, HasWork, PatchType, Reply, Request, Result, Status, Target, WatchEvent, WriteGate,
    split_api_version,
};
pub use modules::{failure, register};
pub use object::RawObject;
pub use proxy::{Proxy, ProxyError};
pub use run::{Change, KindName, Policy, ROLE_FIELD_MANAGER, RolloutPolicy, RunSummary, Session, Write};
