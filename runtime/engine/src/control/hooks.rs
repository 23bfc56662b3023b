//! What a run tells its owner around the times when it makes no progress of its own.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use rolecall_template::{Result, Value};

use super::Control;
use crate::Context;

/// Most commands that do work on this machine have ended by then; the others mostly wait for a server.
const LONG_COMMAND: Duration = Duration::from_secs(2);

/// Called before a run waits, starts a process or acts on another system. For the last two it gets
/// the task. Its error fails the task.
pub type BeforeWaiting = Arc<dyn Fn(Option<&Context<'_>>) -> Result<()> + Send + Sync>;

/// Called with `true` when a run starts to wait or has long been in a command, and with `false` when it goes on. The
/// calls alternate, and come from any thread.
pub type OnBlocked = Arc<dyn Fn(bool) + Send + Sync>;

/// How many reasons a run has to count as blocked. A command may wait, and a template in it may start another.
pub(super) struct BlockedCount {
    reasons: Mutex<u32>,
    hook: OnBlocked,
}

pub(super) struct Blocked(Arc<BlockedCount>);

impl BlockedCount {
    pub(super) fn new(hook: OnBlocked) -> Arc<Self> {
        Arc::new(Self { reasons: Mutex::new(0), hook })
    }

    pub(super) fn enter(self: &Arc<Self>) -> Blocked {
        let mut reasons = self.reasons.lock();
        *reasons += 1;
        if *reasons == 1 {
            (self.hook)(true);
        }
        Blocked(self.clone())
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let mut reasons = self.0.reasons.lock();
        *reasons -= 1;
        if *reasons == 0 {
            (self.0.hook)(false);
        }
    }
}

/// Has the run count as blocked from [`LONG_COMMAND`] on, until it is dropped.
pub(crate) struct CommandTimer(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Drop for CommandTimer {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            // The thread fails only if the hook panicked, which has been reported.
            let _ = thread.join();
        }
    }
}

impl Control {
    /// Notes something that the process at work has read, such as a Secret. Its output counts as made from that too.
    pub fn note_process_input(&self, input: Value) {
        let inputs = &mut self.signals.state.lock().process_inputs;
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }

    pub(crate) fn take_process_inputs(&self) -> Vec<Value> {
        std::mem::take(&mut self.signals.state.lock().process_inputs)
    }

    pub(crate) fn before_waiting(&self, acting: Option<&Context<'_>>) -> Result<()> {
        self.before_waiting.as_ref().map_or(Ok(()), |hook| hook(acting))
    }

    pub(crate) fn time_command(&self) -> CommandTimer {
        self.block_after(LONG_COMMAND)
    }

    pub(super) fn block_after(&self, delay: Duration) -> CommandTimer {
        CommandTimer(self.blocked.clone().and_then(|blocked| {
            let (running, ended) = mpsc::channel();
            let watch = move || {
                if ended.recv_timeout(delay) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let _blocked = blocked.enter();
                    let _ = ended.recv();
                }
            };
            // Without a thread the run only keeps its place for longer.
            let thread = std::thread::Builder::new().name("command-timer".into()).spawn(watch).ok()?;
            Some((running, thread))
        }))
    }
}
