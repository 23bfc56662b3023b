//! A real control plane on loopback, and the tests that use it.
