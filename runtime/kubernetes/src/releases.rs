//! Where releases of kubernetes.core give different results for the same task.
//!
//! A parameter or a module that a release has only added is always there, and a fault that it has mended stays mended.

use rolecall_engine::Context;

/// A behaviour that some release has brought.
#[derive(Clone, Copy)]
pub(crate) enum Feature {
    /// `k8s_info` fails where it may not read, instead of finding nothing.
    ForbiddenReadFails,
    /// `k8s` calls a patch `update`, has `warnings` for what it did not patch, and takes an empty name or namespace in a
    /// definition as given.
    RewrittenK8s,
    /// `k8s` passes on the server's warnings.
    ServerWarnings,
    /// `wait` knows when a ClusterOperator is ready.
    ClusterOperatorWait,
    /// `hidden_fields` also removes what it leaves empty.
    HidingPrunes,
    /// A write that alters only `hidden_fields` is no change.
    HiddenChangesNothing,
    /// `k8s_cp` refuses a container that has not passed its startup probe.
    CopyNeedsStart,
    /// `k8s_scale`, `k8s_rollback` and `k8s_cp` warn in the task's `warnings`, and not in each object's result.
    TaskWarnings,
    /// `k8s_drain` does not warn of what its options allow.
    QuietDrain,
    /// To `k8s_drain`, a DaemonSet's pod is that even if it has an `emptyDir`.
    DaemonSetBeforeStorage,
}

impl Feature {
    /// Whether the release that the operator pins has it.
    pub(crate) fn is_on(self, context: &Context<'_>) -> bool {
        let release = context.engine().settings().kubernetes_core;
        match self {
            Self::ForbiddenReadFails => !release.is_at_least(2, 3, 1) || release.is_at_least(2, 4, 0),
            Self::RewrittenK8s => release.is_at_least(2, 4, 0),
            Self::ServerWarnings => release.is_at_least(4, 0, 0),
            Self::ClusterOperatorWait | Self::HidingPrunes => release.is_at_least(5, 2, 0),
            Self::HiddenChangesNothing => release.has_change([6, 1, 0], [5, 4, 1]),
            Self::CopyNeedsStart => release.has_change([6, 2, 0], [5, 4, 1]),
            Self::TaskWarnings => release.has_change([6, 3, 0], [5, 4, 2]),
            Self::QuietDrain => release.is_at_least(6, 4, 0),
            Self::DaemonSetBeforeStorage => release.has_change([6, 5, 0], [5, 4, 3]),
        }
    }
}
