//! Writes the log from a thread of its own, so that a reader that stops holds up nothing else.
//!
//! `tracing-appender` must either drop lines in any burst or block for good, and counts lines, whatever their size.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
#[derive(Default)]
pub(super) struct Writer {
    backlog: Mutex<Backlog>,
    has_lines: Condvar,
    has_room: Condvar,
    has_written: Condvar,
}

impl Writer {
    /// Starts the thread. `notice` makes the line that stands for a number of dropped ones.
    pub(super) fn start(
        output: impl Write + Send + 'static,
        notice: impl Fn(u64) -> String + Send + 'static,
    ) -> std::io::Result<Arc<Self>> {
        let writer = Arc::new(Self::default());
        let own = writer.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || own.serve(output, notice))?;
        Ok(writer)
    }

    /// Adds a line. Once one has waited in vain, the next are dropped at once until there is room again.
    pub(super) fn push(&self, line: &str) {
        let is_full = |backlog: &mut Backlog| backlog.waiting.len() >= CAPACITY;
        let mut backlog = self.backlog.lock();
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

    /// Waits until all is written, unless the reader has stopped or is too slow.
    pub(super) fn flush(&self) {
        let (mut backlog, end) = (self.backlog.lock(), Instant::now() + FLUSH_WAIT);
        while backlog.is_writing || !backlog.waiting.is_empty() {
            if self.has_written.wait_until(&mut backlog, end.min(Instant::now() + STALL_WAIT)).timed_out() {
                return;
            }
        }
    }

    fn serve(&self, mut output: impl Write, notice: impl Fn(u64) -> String) {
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
                // With stderr gone there is nowhere to say so, and the runs matter more than their log.
                let _ = output.write_all(chunk);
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
        let writer = Writer::start(output, |lines| format!("dropped {lines}\n")).unwrap();
        (writer, BufReader::new(reader).lines().map(|line| line.unwrap().trim_end().to_owned()))
    }

    fn burst(writer: &Writer) {
        let padding = " ".repeat(64 << 10);
        (0..LINES).for_each(|number| writer.push(&format!("{number}{padding}\n")));
    }

    #[test]
    fn a_reader_that_keeps_up_gets_every_line_of_a_burst() {
        let writer = Writer::start(std::io::sink(), |lines| panic!("{lines} lines were dropped")).unwrap();
        burst(&writer);
        writer.flush();
        let backlog = writer.backlog.lock();
        assert!(backlog.waiting.is_empty() && !backlog.is_writing && backlog.dropped == 0);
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
