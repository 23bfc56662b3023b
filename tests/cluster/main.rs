//! Tests on a real control plane. They are one binary, so that they share one API server.

mod authoring;
mod connection;
mod election;
mod examples;
mod faults;
mod finalizers;
mod giving_way;
mod harness;
mod helm;
mod k8s_modules;
mod lifecycle;
mod loops;
mod metrics;
mod ownership;
mod pods;
mod proxy;
mod reports;
mod rollouts;
mod snippets;
mod speed_rules;
mod status;
mod tools;
mod traces;
mod triggers;
mod versions;
mod watch_keys;
