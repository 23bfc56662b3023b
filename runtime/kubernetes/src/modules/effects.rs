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

/// An eviction, a taint that evicts and a step back in history cannot be undone by starting again.
pub(super) fn disrupting(args: &Args) -> Effects {
    writing(args) | Effects::DELETES_OR_SCALES
}

pub(super) fn drain(args: &Args) -> Effects {
    let drains = args.get("state").is_none() || args.may_be("state", "drain");
    let options = args.get("delete_options");
    let waits = options.is_some_and(|options| options.as_map().is_none_or(|options| options.contains("wait_timeout")));
    if drains { disrupting(args).with_if(waits, Effects::WAITS) } else { writing(args) }
}
