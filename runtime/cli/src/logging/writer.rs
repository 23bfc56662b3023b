//! Writes the log so that a reader that stops holds up nothing else: what could block is left to a thread of its own.
//!
//! `tracing-appender` must either drop lines in any burst or block for good, and counts lines, whatever their size.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::libc::PIPE_BUF;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Condvar, Mutex};

/// How much may wait to be written. As much again may be in the writing.
const CAPACITY: usize = 8 << 20;
/// How long a line waits for room before lines are dropped: half of a probe's default time limit.
const ROOM_WAIT: Duration = Duration::from_millis(500);
/// How long a reader that takes nothing may hold up the exit.
const STALL_WAIT: Duration = Duration::from_secs(2);
/// How long a slow reader may hold up the exit: a third of a pod's default grace period.
const FLUSH_WAIT: Duration = Duration::from_secs(10);
/// Writes are no larger, so that a slow reader can be told from none.
const CHUNK: usize = 16 << 10;

#[derive(Default)]
struct Backlog {
    waiting: Vec<u8>,
    /// The lines that came after those that wait, and found no room.
    dropped: u64,
    is_writing: bool,
}

/// The lines on their way out.
pub(super) struct Writer {
    output: File,
    /// A terminal may say that it has room and then block.
    is_terminal: bool,
    backlog: Mutex<Backlog>,
    has_lines: Condvar,
    has_room: Condvar,
    has_written: Condvar,
}

impl Writer {
    /// Starts the thread. `notice` makes the line that stands for a number of dropped ones.
    pub(super) fn start(
        output: OwnedFd,
        notice: impl Fn(u64) -> String + Send + 'static,
    ) -> std::io::Result<Arc<Self>> {
        let (is_terminal, output) = (output.is_terminal(), output.into());
        let (backlog, has_lines, has_room, has_written) = Default::default();
        let writer = Arc::new(Self { output, is_terminal, backlog, has_lines, has_room, has_written });
        let own = writer.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || own.serve(notice))?;
        Ok(writer)
    }

    /// Adds a line. Once one has waited in vain, the next are dropped at once until there is room again.
    pub(super) fn push(&self, line: &str) {
        let is_full = |backlog: &mut Backlog| backlog.waiting.len() >= CAPACITY;
        let mut backlog = self.backlog.lock();
        // Waking the thread costs several times as much as the write.
        if backlog.waiting.is_empty() && !backlog.is_writing && self.takes_at_once(line) {
            return self.write(line.as_bytes());
        }
        if is_full(&mut backlog) && backlog.dropped == 0 {
            self.has_room.wait_while_for(&mut backlog, is_full, ROOM_WAIT);
        }
        if is_full(&mut backlog) {
            backlog.dropped += 1;
        } else {
            backlog.waiting.extend_from_slice(line.as_bytes());
            self.has_lines.notify_one();
        }
    }

    fn takes_at_once(&self, line: &str) -> bool {
        let mut output = [PollFd::new(self.output.as_fd(), PollFlags::POLLOUT)];
        line.len() <= PIPE_BUF && !self.is_terminal && poll(&mut output, PollTimeout::ZERO) == Ok(1)
    }

    fn write(&self, bytes: &[u8]) {
        // With stderr gone there is nowhere to say so, and the runs matter more than their log.
        let _ = (&self.output).write_all(bytes);
    }

    /// Waits until all is written, unless the reader has stopped or is too slow.
    pub(super) fn flush(&self) {
        let (mut backlog, end) = (self.backlog.lock(), Instant::now() + FLUSH_WAIT);
        while backlog.is_writing || !backlog.waiting.is_empty() {
            if self.has_written.wait_until(&mut backlog, end.min(Instant::now() + STALL_WAIT)).timed_out() {
                return;
            }
        }
    }

    fn serve(&self, notice: impl Fn(u64) -> String) {
        loop {
            let Backlog { mut waiting, dropped, .. } = {
                let mut backlog = self.backlog.lock();
                backlog.is_writing = false;
                self.has_written.notify_all();
                self.has_lines.wait_while(&mut backlog, |backlog| backlog.waiting.is_empty());
                std::mem::replace(&mut *backlog, Backlog { is_writing: true, ..Backlog::default() })
            };
            self.has_room.notify_all();
            if dropped > 0 {
                waiting.extend_from_slice(notice(dropped).as_bytes());
            }
            for chunk in waiting.chunks(CHUNK) {
                self.write(chunk);
                self.has_written.notify_all();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    /// Lines of 64 KiB, three times as many as there is room for.
    const LINES: usize = 3 * CAPACITY / (64 << 10);

    fn start() -> (Arc<Writer>, impl Iterator<Item = String>) {
        let (reader, output) = std::io::pipe().unwrap();
        let writer = Writer::start(output.into(), |lines| format!("dropped {lines}\n")).unwrap();
        (writer, BufReader::new(reader).lines().map(|line| line.unwrap().trim_end().to_owned()))
    }

    fn burst(writer: &Writer) {
        let padding = " ".repeat(64 << 10);
        (0..LINES).for_each(|number| writer.push(&format!("{number}{padding}\n")));
    }

    #[test]
    fn a_reader_that_keeps_up_gets_every_line_of_a_burst() {
        let sink = File::create("/dev/null").unwrap();
        let writer = Writer::start(sink.into(), |lines| panic!("{lines} lines were dropped")).unwrap();
        burst(&writer);
        writer.flush();
        let backlog = writer.backlog.lock();
        assert!(backlog.waiting.is_empty() && !backlog.is_writing && backlog.dropped == 0);
    }

    #[test]
    fn short_lines_keep_their_order_and_do_not_hang_when_the_pipe_fills() {
        let (writer, lines) = start();
        (0..20_000).for_each(|number| writer.push(&format!("{number:<99}\n")));
        assert!(lines.take(20_000).eq((0..20_000).map(|number| number.to_string())));
    }

    #[test]
    fn without_a_reader_nothing_hangs_and_the_gap_is_counted_where_it_is() {
        let (writer, mut lines) = start();
        burst(&writer);
        writer.flush();
        let (kept, notice) = lines.by_ref().enumerate().find(|(number, line)| *line != number.to_string()).unwrap();
        assert_eq!(notice, format!("dropped {}", LINES - kept));
        writer.push("later\n");
        assert_eq!(lines.next().unwrap(), "later");
    }
}
