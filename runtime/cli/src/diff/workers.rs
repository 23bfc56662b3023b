//! Does a job for many objects at once, and shows on a terminal how far that has come.

use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use parking_lot::Mutex;
use rolecall_engine::Engine;

/// Goes back to the start of the line, and clears it.
const CLEAR_LINE: &str = "\r\x1b[K";

/// The results of `job` for `items`, in their order. `verb` is what the progress says has been done to them.
pub(super) fn each<T: Sync, R: Send>(
    most: NonZeroUsize,
    verb: &str,
    items: &[T],
    job: impl Fn(&T) -> R + Sync,
) -> anyhow::Result<Vec<R>> {
    let has_progress = items.len() > 1 && std::io::stderr().is_terminal();
    let draw = |text: std::fmt::Arguments<'_>| {
        if has_progress {
            drop(std::io::stderr().write_all(format!("{CLEAR_LINE}{text}").as_bytes()));
        }
    };
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(result) = items.get(index).map(&job) else { break };
            let mut done = done.lock();
            done.push((index, result));
            draw(format_args!("{} of {} objects {verb}", done.len(), items.len()));
        }
    };
    draw(format_args!("0 of {} objects {verb}", items.len()));
    let started = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().stack_size(Engine::STACK_SIZE).spawn_scoped(scope, work).map(drop);
        (0..most.get().min(items.len())).try_for_each(start)
    });
    draw(format_args!(""));
    started.context("cannot start a thread; try fewer --jobs")?;
    let mut done = done.into_inner();
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
