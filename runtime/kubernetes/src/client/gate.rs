//! The switch with which leader election stops all writes.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::{Error, Result};

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Open,
    OpenUntil(Instant),
    Closed,
}

/// Checked before every attempt of every write. It starts open.
#[derive(Clone, Debug, Default)]
pub struct WriteGate(Arc<Mutex<State>>);

impl WriteGate {
    /// Allows writes until `deadline`. A leader that was frozen finds the gate shut without having to notice first.
    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = State::OpenUntil(deadline);
    }

    /// Refuses writes.
    pub fn close(&self) {
        *self.0.lock() = State::Closed;
    }

    /// Fails unless writing is allowed now.
    pub fn check(&self) -> Result<()> {
        match *self.0.lock() {
            State::Open => Ok(()),
            State::OpenUntil(deadline) if Instant::now() < deadline => Ok(()),
            State::OpenUntil(_) | State::Closed => Err(Error::WritesClosed),
        }
    }
}
