//! The Ansible language, through `ansible-operator playbook`. These tests need no cluster.

mod conformance;
mod errors;
mod galaxy;
mod limits;
mod playbook;
