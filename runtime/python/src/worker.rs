//! The socket to one worker. Dropping it makes the supervisor end that worker and all that it started.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rolecall_template::Error;
use serde_json::Value as Json;

use crate::fault::Fault;
use crate::supervisor::Supervisor;

/// How soon a blocked call notices its cancellation or its time limit.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// Twice the largest file that the engine reads, to leave room for escapes.
const MAX_MESSAGE_BYTES: usize = 128 << 20;
/// How much is read between two checks.
const CHUNK_BYTES: u64 = 1 << 20;

/// Fails when waiting must end.
type GoOn<'a> = &'a dyn Fn() -> Result<(), Fault>;

pub(crate) struct Worker {
    socket: BufReader<UnixStream>,
    /// The supervisor lives for as long as one of its workers does.
    _supervisor: Arc<Supervisor>,
}

impl Worker {
    pub(crate) fn start(supervisor: Arc<Supervisor>) -> std::io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(CHECK_INTERVAL))?;
        ours.set_write_timeout(Some(CHECK_INTERVAL))?;
        supervisor.fork_for(theirs.as_fd())?;
        Ok(Self { socket: BufReader::new(ours), _supervisor: supervisor })
    }

    /// Whether it still waits for a request. One that has anything to say unasked has died.
    pub(crate) fn is_waiting(&self) -> bool {
        let mut socket = [PollFd::new(self.socket.get_ref().as_fd(), PollFlags::POLLIN)];
        self.socket.buffer().is_empty() && poll(&mut socket, PollTimeout::ZERO) == Ok(0)
    }

    pub(crate) fn send(&mut self, message: &Json, go_on: GoOn<'_>) -> Result<(), Fault> {
        let line = format!("{message}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            go_on()?;
            match self.socket.get_mut().write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if is_pause(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub(crate) fn receive(&mut self, go_on: GoOn<'_>) -> Result<Json, Fault> {
        let mut line = Vec::new();
        while line.len() <= MAX_MESSAGE_BYTES {
            go_on()?;
            match (&mut self.socket).take(CHUNK_BYTES).read_until(b'\n', &mut line) {
                Ok(0) => return Err(Fault::Died("ended without an answer".into())),
                // News of a death starts with a line break, in case the worker left half a line.
                Ok(_) if line == b"\n" => line.clear(),
                Ok(_) if line.ends_with(b"\n") => {
                    return serde_json::from_slice(&line).map_err(|error| Fault::Garbled(error.to_string()));
                }
                Err(error) if !is_pause(&error) => return Err(error.into()),
                _ => {}
            }
        }
        Err(Error::limit(format!("a Python plugin's result passes the limit of {} MiB", MAX_MESSAGE_BYTES >> 20))
            .into())
    }
}

fn is_pause(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
