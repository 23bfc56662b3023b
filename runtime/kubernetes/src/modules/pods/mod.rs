//! The modules that reach into a pod: `k8s_exec`, `k8s_cp` and `k8s_log`.

pub(super) mod copy;
pub(super) mod exec;
pub(super) mod log;
mod remote;

use rolecall_engine::{ArgSpec, Param};

use crate::connection_params;

/// The most that a result holds of one stream: as much as the engine reads of a file.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// The parameters that name a container, and `own`.
fn container_spec(own: impl IntoIterator<Item = Param>) -> ArgSpec {
    let container = [Param::str("namespace").required(), Param::str("pod").required(), Param::str("container")];
    ArgSpec::new(container.into_iter().chain(own).chain(connection_params()))
}
