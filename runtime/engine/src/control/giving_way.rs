//! Whether a blocked run may end for newer work, judged by what it has done so far.

use std::sync::Arc;

use super::{Control, Signals};

/// When a blocked run gives way: a watch's `interruptWaits`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InterruptWaits {
    /// Unset: only if it has changed nothing and started nothing, so that dropping it equals never running it.
    #[default]
    IfUnchanged,
    /// `true`: also after [`Change::Reversible`], but not with a handler pending or in a block that has `always`.
    AfterWrites,
    /// `false`.
    Never,
}

impl From<Option<bool>> for InterruptWaits {
    fn from(setting: Option<bool>) -> Self {
        match setting {
            None => Self::IfUnchanged,
            Some(true) => Self::AfterWrites,
            Some(false) => Self::Never,
        }
    }
}

/// Something that a run did to the world, from the lighter to the heavier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// It created or updated an object or a file, which the next run can do again.
    Reversible,
    /// It deleted, scaled, ran a process or acted on another system, which the next run might not make good.
    Irreversible,
}

#[derive(Default)]
pub(super) struct Progress {
    heaviest: Option<Change>,
    holds: u32,
}

impl Progress {
    pub(super) fn may_give_way(&self, policy: InterruptWaits) -> bool {
        match policy {
            InterruptWaits::IfUnchanged => self.heaviest.is_none(),
            InterruptWaits::AfterWrites => self.heaviest != Some(Change::Irreversible) && self.holds == 0,
            InterruptWaits::Never => false,
        }
    }
}

/// While it lives, the run has work ahead that a new run would not do, such as a handler or an `always`.
pub(crate) struct Hold(Arc<Signals>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.state.lock().progress.holds -= 1;
    }
}

impl Control {
    /// Notes that the run has changed something, or may have. Any thread may call this, on any control of the run.
    pub fn note(&self, change: Change) {
        let progress = &mut self.signals.state.lock().progress;
        progress.heaviest = progress.heaviest.max(Some(change));
    }

    pub(crate) fn hold(&self) -> Hold {
        self.signals.state.lock().progress.holds += 1;
        Hold(self.signals.clone())
    }
}
