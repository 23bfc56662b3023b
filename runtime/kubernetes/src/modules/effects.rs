//! What the modules may do, given their arguments.

use rolecall_engine::{Args, Effects};

pub(super) fn reading(args: &Args) -> Effects {
    Effects::READS_CLUSTER.with_if(args.may_be("wait", true), Effects::WAITS)
}

pub(super) fn writing(args: &Args) -> Effects {
    reading(args) | Effects::WRITES_CLUSTER
}

pub(super) fn k8s(args: &Args) -> Effects {
    writing(args).with_if(args.may_be("state", "absent"), Effects::DELETES_OR_SCALES)
}

/// Unlike the others, `k8s_scale` waits unless it is told not to.
pub(super) fn scale(args: &Args) -> Effects {
    (writing(args) | Effects::DELETES_OR_SCALES).with_if(args.get("wait").is_none(), Effects::WAITS)
}

pub(super) fn copy(args: &Args) -> Effects {
    Effects::REMOTE_ACTION.with_if(args.may_be("state", "from_pod"), Effects::WRITES_FILES)
}
