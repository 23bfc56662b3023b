//! Tests on a real control plane. They are one binary, so that they share one API server.

mod examples;
mod harness;
mod tools;
