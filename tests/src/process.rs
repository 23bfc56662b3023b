//! Child processes that cannot outlive this one, and the programs and ports that they need.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, ops};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::eventually;

/// Below Linux's range for outgoing connections, so that none of those takes a port between our check and its use.
const PORTS: ops::Range<u32> = 10_000..32_000;

/// A loopback port that nothing listens on, and that this process has not handed out before.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(rand::random_range(PORTS)));
    PORTS
        .map(|_| (PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start)) as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free loopback port")
}

/// The top of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is a folder of the repository")
}

/// The path of `etcd`, `kube-apiserver`, `kubectl`, `helm` or `helm3`, which is installed first if need be.
pub fn tool(name: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = INSTALLING.lock();
    let script = repository().join("scripts/kube-tool.sh");
    let output = Command::new(script).arg(name).stderr(Stdio::inherit()).output().expect("scripts/kube-tool.sh runs");
    assert!(output.status.success(), "cannot find or install {name}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

/// The binary under test: `OPERATOR_BIN`, or the one that Cargo built beside this executable.
pub fn operator_binary() -> PathBuf {
    if let Some(path) = env::var_os("OPERATOR_BIN") {
        return fs::canonicalize(&path).unwrap_or_else(|error| panic!("OPERATOR_BIN {path:?}: {error}"));
    }
    let this = env::current_exe().expect("the path of this executable");
    let mut beside = this.ancestors().skip(1).take(2).map(|folder| folder.join("ansible-operator"));
    beside.find(|path| path.is_file()).expect("no ansible-operator: run `cargo build` or set OPERATOR_BIN")
}

/// A shell that runs a script once its standard input closes. The kernel closes it when this process ends, so the
/// script runs even after SIGKILL, and for values in statics, which are never dropped.
struct Watchdog(Child);

impl Watchdog {
    fn spawn(script: &str, argument: &Path) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "watchdog"]).arg(argument);
        // In a group of its own, it survives a signal sent to ours.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self(shell.spawn().expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.0.wait();
    }
}

/// A temporary folder that is removed however this process ends.
pub(crate) struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = TempDir::with_prefix("rolecall-").expect("a temporary folder");
        // The second attempt is for files written by processes that were still dying during the first.
        let watchdog = Watchdog::spawn(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, folder.path());
        Self { folder, _watchdog: watchdog }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }
}

/// A child with its output in a file. It and its process group are killed when this is dropped or this process ends.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command`, appending both its outputs to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let watchdog = Watchdog::spawn("kill -s KILL 0", log);
        let output = || File::options().create(true).append(true).open(log).expect("the log file opens");
        command.stdin(Stdio::null()).stdout(output()).stderr(output()).process_group(watchdog.0.id().cast_signed());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child: Mutex::new(child), log: log.to_owned(), watchdog: Some(watchdog) }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// All its output so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("the log file is readable")).into_owned()
    }

    /// The last `count` lines of its output.
    pub fn log_tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the child can be waited for")
    }

    /// Panics with the end of its output if it has ended.
    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("the process behind {} ended with {status}:\n{}", self.log.display(), self.log_tail(30));
        }
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            nix::sys::signal::kill(Pid::from_raw(child.id().cast_signed()), signal).expect("the signal is sent");
        }
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        eventually("the process to end", || self.exit_status())
    }

    /// Sends a signal and waits for it to end.
    #[track_caller]
    pub fn stop(&self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.watchdog.take());
        let child = self.child.get_mut();
        // For a child that left the group.
        let _ = child.kill();
        let _ = child.wait();
    }
}
