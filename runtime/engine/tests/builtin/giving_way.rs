//! When a blocked run ends for newer work, and what it tells its owner before it blocks. Waits are skipped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rolecall_engine::{InterruptWaits, Interruption, Outcome};
use rolecall_template::Error;

use crate::play::Play;

const WAIT: &str = "pause: {minutes: 60}";
const WRITE: &str = "copy: {content: new, dest: file}";
const HANDLER: &str = "\n  handlers: [{name: restart, pause: {minutes: 60}}]";

/// Whether `tasks` give way with `interruptWaits` unset, `true` and `false`.
fn gives_way(tasks: &str) -> [bool; 3] {
    [None, Some(true), Some(false)].map(|setting| {
        let mut play = Play::new();
        play.write("old", "kept");
        play.options.interrupt_waits = InterruptWaits::from(setting);
        play.options.control.skip_waits();
        play.options.control.ask_to_give_way();
        match play.run_with(&format!("    {tasks}"), |_| {}) {
            Outcome::Interrupted(Interruption::GaveWay) => true,
            Outcome::Succeeded => false,
            other => panic!("{tasks}: {other:?}"),
        }
    })
}

#[test]
fn a_run_that_has_changed_nothing_gives_way_at_every_kind_of_wait() {
    for tasks in [
        &format!("[{WAIT}]"),
        "[{wait_for: {timeout: 3600}}]",
        "[{debug: {}, register: r, until: r.attempts == 2, delay: 3600}]",
        "[{debug: {}, loop: [1, 2], loop_control: {pause: 3600}}]",
    ] {
        assert_eq!(gives_way(tasks), [true, true, false], "{tasks}");
    }
}

#[test]
fn reading_computing_and_writing_what_is_there_change_nothing() {
    for first in [
        "stat: {path: old}",
        "copy: {content: kept, dest: old}",
        "{debug: {}, changed_when: true}",
        "{command: 'false', when: false}",
        "set_fact: {a: \"{{ lookup('password', '/dev/null') }} {{ lookup('password', 'old') }}\"}",
    ] {
        assert_eq!(gives_way(&format!("[{first}, {WAIT}]")), [true, true, false], "{first}");
    }
}

#[test]
fn a_written_file_needs_the_authors_word() {
    for first in [
        WRITE,
        &format!("{{{WRITE}, changed_when: false}}"),
        "lineinfile: {path: old, line: more}",
        "set_fact: {a: \"{{ lookup('password', 'new') }}\"}",
    ] {
        assert_eq!(gives_way(&format!("[{first}, {WAIT}]")), [false, true, false], "{first}");
    }
}

#[test]
fn no_run_gives_way_after_a_process_or_a_delete() {
    for first in [
        "{command: 'true', changed_when: false}",
        "{command: 'false', ignore_errors: true}",
        "{ping: {}, async: 60, poll: 0}",
        "set_fact: {a: \"{{ lookup('pipe', 'true') }}\"}",
        "{debug: {}, with_lines: echo}",
        "copy: {content: new, dest: file, validate: 'true %s'}",
        "file: {path: old, state: absent}",
    ] {
        assert_eq!(gives_way(&format!("[{first}, {WAIT}]")), [false; 3], "{first}");
    }
}

#[test]
fn a_handler_holds_the_run_from_the_change_to_its_own_end() {
    let notifying = format!("{WRITE}, notify: restart");
    assert_eq!(gives_way(&format!("[{{{notifying}}}, {WAIT}]{HANDLER}")), [false; 3]);
    assert_eq!(gives_way(&format!("[{{{notifying}, loop: [1, 2], loop_control: {{pause: 9}}}}]{HANDLER}")), [false; 3]);
    assert_eq!(gives_way(&format!("[{{{notifying}}}, meta: flush_handlers, {WAIT}]{HANDLER}")), [false, true, false]);
}

#[test]
fn a_block_with_always_holds_the_run_to_its_end() {
    for block in [
        format!("{{block: [{WAIT}], always: [ping: {{}}]}}"),
        format!("{{block: [fail: {{}}], rescue: [{WAIT}], always: [ping: {{}}]}}"),
        format!("{{block: [ping: {{}}], always: [{WAIT}]}}"),
    ] {
        assert_eq!(gives_way(&format!("[{WRITE}, {block}]")), [false; 3], "{block}");
        assert_eq!(gives_way(&format!("[{WRITE}, {block}, {WAIT}]")), [false, true, false], "{block}");
    }
}

#[test]
fn neither_rescue_nor_ignore_errors_sees_a_run_give_way() {
    for tasks in [
        format!("[{{block: [{WAIT}], rescue: [fail: {{}}]}}]"),
        format!("[{{{WAIT}, ignore_errors: true, failed_when: false, timeout: 9999}}]"),
    ] {
        assert_eq!(gives_way(&tasks), [true, true, false], "{tasks}");
    }
}

#[test]
fn the_owner_is_asked_before_each_wait_and_process_and_its_error_fails_that_task() {
    let (mut play, calls) = (Play::new(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    play.options.before_waiting = Some(Arc::new(move |_| {
        counted.fetch_add(1, Ordering::Relaxed);
        Err(Error::evaluation("cannot roll out"))
    }));
    play.succeeds(&format!("    [{WRITE}, stat: {{path: file}}]"));
    for task in [WAIT, "command: touch ran", "debug: {msg: \"{{ lookup('pipe', 'touch ran') }}\"}"] {
        play.fails(&format!("    [{task}]"), "cannot roll out");
    }
    play.succeeds(&format!("    [{{block: [{WAIT}], rescue: [ping: {{}}]}}]"));
    assert_eq!((calls.load(Ordering::Relaxed), play.path("ran").exists()), (4, false));
}
