//! The `ansible-operator` binary.

fn main() {}
