//! The bridge to Ansible plugins that exist only in Python.
//!
//! A [`Bridge`] judges names from the disk alone (`catalog`, `folders`) and hands out `plugins` that start Python
//! when they first run. One `supervisor` process loads ansible-core and forks workers, which wait in a `pool`. Each
//! call is a `conversation` with one worker, in the format of `wire`. The Python end is in `rolecall_worker/`.

mod bridge;
mod catalog;
mod conversation;
mod fault;
mod folders;
mod options;
mod plugins;
mod pool;
mod supervisor;
mod wire;
mod worker;

pub use bridge::Bridge;
pub use options::Options;
