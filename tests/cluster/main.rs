//! Tests on a real control plane. They are one binary, so that they share one API server.

mod examples;
mod harness;
mod pods;
mod proxy;
mod tools;
mod election;
mod finalizers;
mod giving_way;
mod lifecycle;
mod metrics;
mod snippets;
mod status;
mod triggers;
mod versions;
mod watch_keys;
