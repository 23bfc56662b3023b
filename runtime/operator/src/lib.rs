//! The controller that runs roles for Kubernetes objects.
//!
//! [`watches`] reads `watches.yaml`, [`version`] picks the watch that serves an object, and
//! [`watches::Watch::run_options`] gives that object's variables. None of these needs a cluster.
//!
//! An [`Operator`] adds the rest: one watch and one queue for each group and kind, the status, finalizers, Events,
//! leader election, probes and metrics.

mod conditions;
mod config;
mod controller;
pub mod duration;
mod election;
mod events;
pub mod inventory;
mod metrics;
mod object;
mod operator;
mod queue;
mod rehearsal;
mod server;
mod snake_case;
mod task_log;
mod variables;
pub mod version;
pub mod watches;

pub use config::{Config, MetricsAccess, number_from_environment};
pub use controller::RUN_SPAN;
pub use election::Election;
pub use metrics::register_modules;
pub use object::{annotation, parse_bool};
pub use operator::{Error, Handle, Operator, runtime};
pub use snake_case::snake_case;
pub use task_log::LogEvents;
