//! The Python process that loads ansible-core once and forks the workers. It exits when its socket is closed.

use std::io::{IoSlice, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde_json::{Value as Json, json};

const BOOTSTRAP: &str = include_str!("../rolecall_worker/bootstrap.py");
/// The other files, each after those that it imports.
const SOURCES: [(&str, &str); 8] = [
    ("rolecall_worker", include_str!("../rolecall_worker/__init__.py")),
    ("rolecall_worker.prepare", include_str!("../rolecall_worker/prepare.py")),
    ("rolecall_worker.supervisor", include_str!("../rolecall_worker/supervisor.py")),
    ("rolecall_worker.wire", include_str!("../rolecall_worker/wire.py")),
    ("rolecall_worker.variables", include_str!("../rolecall_worker/variables.py")),
    ("rolecall_worker.modules", include_str!("../rolecall_worker/modules.py")),
    ("rolecall_worker.actions", include_str!("../rolecall_worker/actions.py")),
    ("rolecall_worker.worker", include_str!("../rolecall_worker/worker.py")),
];
/// The sources fit the socket's buffer, so writing them waits only on a system with unusually small ones.
const WRITE_LIMIT: Duration = Duration::from_secs(30);
/// A supervisor gets this many pauses to remove its temporary folder and exit: enough to finish starting first.
const EXIT_PAUSES: (u32, Duration) = (100, Duration::from_millis(100));

pub(crate) struct Supervisor {
    control: UnixStream,
    process: Option<Child>,
}

impl Supervisor {
    /// Starts it, without waiting until it is ready.
    pub(crate) fn start(interpreter: &Path, collection_roots: &[PathBuf]) -> std::io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        // What plugins print cannot be masked, so it is shown only to someone who is debugging.
        let debugging = tracing::enabled!(tracing::Level::DEBUG);
        let output = || if debugging { std::io::stderr().into() } else { Stdio::null() };
        let process = Command::new(interpreter)
            .args(["-c", BOOTSTRAP])
            .stdin(OwnedFd::from(theirs))
            .stdout(output())
            .stderr(output())
            // Ctrl-C is for this process, which then ends the supervisor in good order.
            .process_group(0)
            .spawn()?;
        let mut supervisor = Self { control, process: Some(process) };
        let roots: Json = collection_roots.iter().map(|root| root.to_string_lossy()).collect();
        let start = json!({ "sources": SOURCES, "collection_roots": roots }).to_string();
        supervisor.control.set_write_timeout(Some(WRITE_LIMIT))?;
        supervisor.control.write_all(&(start.len() as u32).to_be_bytes())?;
        supervisor.control.write_all(start.as_bytes())?;
        Ok(supervisor)
    }

    /// Has a new worker serve `socket`.
    pub(crate) fn fork_for(&self, socket: BorrowedFd<'_>) -> std::io::Result<()> {
        let rights = [ControlMessage::ScmRights(&[socket.as_raw_fd()])];
        sendmsg::<()>(self.control.as_raw_fd(), &[IoSlice::new(b"w")], &rights, MsgFlags::empty(), None)?;
        Ok(())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // It may have exited already, which is all that the steps here are for.
        let _ = self.control.shutdown(Shutdown::Both);
        let Some(mut process) = self.process.take() else { return };
        let _ = std::thread::Builder::new().name("python-exit".into()).spawn(move || {
            let (count, pause) = EXIT_PAUSES;
            for _ in 0..count {
                if !matches!(process.try_wait(), Ok(None)) {
                    return;
                }
                std::thread::sleep(pause);
            }
            let _ = process.kill().and_then(|()| process.wait());
        });
    }
}
