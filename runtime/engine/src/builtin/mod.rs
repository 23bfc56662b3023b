//! The modules and lookups of `ansible.builtin` that work through the plugin interface.
//!
//! Those that steer a run or set its variables, such as `include_tasks` and `set_fact`, are part of the runner.

mod disk;
mod http;
mod lookups;
mod modules;
mod support;

pub use http::{Pem, TlsOptions, http_agent};
pub use support::process::{Output, ProcessError, run as run_process};
pub use support::text::split_words;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    modules::register(registry);
    lookups::register(registry);
}
