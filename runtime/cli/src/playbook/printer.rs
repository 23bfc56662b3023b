//! Prints a run in the form of ansible-playbook's default output.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rolecall_engine::{Event, Observer, Recap, Secrets, TaskStatus};
use rolecall_template::{Map, Value, json};

/// The width that headings are padded to.
const WIDTH: usize = 79;
/// How much may wait to be written with what follows it. A write takes longer than a small task does.
const HELD_BYTES: usize = 4096;

pub struct Printer {
    secrets: Arc<Secrets>,
    verbose: bool,
    /// The lines that have yet to be written.
    held: Mutex<String>,
}

impl Printer {
    pub fn new(secrets: Arc<Secrets>, verbose: bool) -> Self {
        Self { secrets, verbose, held: Mutex::default() }
    }

    pub fn recap(&self, recap: Recap) {
        self.heading(&["PLAY RECAP"]);
        if recap != Recap::default() {
            let Recap { ok, changed, failed, skipped, rescued, ignored } = recap;
            self.line(&format!(
                "{:<26} : ok={ok:<4} changed={changed:<4} unreachable=0    failed={failed:<4} skipped={skipped:<4} \
                 rescued={rescued:<4} ignored={ignored:<4}\n",
                "localhost"
            ));
        }
    }

    /// Writes the lines that are held. Whatever may take time, or goes to standard error, does this first.
    pub fn flush(&self) {
        let mut held = self.held();
        if !held.is_empty() {
            // A reader that has gone, such as `head`, must not stop the run halfway.
            let _ = std::io::stdout().write_all(held.as_bytes());
            held.clear();
        }
    }

    fn held(&self) -> MutexGuard<'_, String> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the line that `write` gives, without its secrets.
    fn hold(&self, write: impl FnOnce(&mut String)) {
        let mut held = self.held();
        let start = held.len();
        write(&mut held);
        if let Cow::Owned(masked) = self.secrets.mask(&held[start..]) {
            held.replace_range(start.., &masked);
        }
        held.push('\n');
    }

    fn line(&self, text: &str) {
        self.hold(|line| line.push_str(text));
        self.flush();
    }

    fn heading(&self, title: &[&str]) {
        let length: usize = title.iter().map(|part| part.chars().count()).sum();
        self.hold(|line| {
            line.push('\n');
            title.iter().for_each(|part| line.push_str(part));
            line.extend([" ", &"*".repeat(WIDTH.saturating_sub(length).max(3))]);
        });
        self.flush();
    }

    fn outcome(&self, status: TaskStatus, item: Option<&Value>, result: &Map, is_message: bool) {
        let (start, failed) = match status {
            TaskStatus::Ok => ("ok: [localhost]", false),
            TaskStatus::Changed => ("changed: [localhost]", false),
            TaskStatus::Skipped => ("skipping: [localhost]", false),
            TaskStatus::Ignored | TaskStatus::Failed => ("fatal: [localhost]: FAILED!", true),
        };
        self.hold(|line| {
            line.push_str(start);
            if let Some(label) = item {
                // Writing to a string cannot fail.
                let _ = write!(line, " => (item={label})");
            }
            if failed || self.verbose || (is_message && status != TaskStatus::Skipped) {
                let shown = Value::Map(result.clone());
                line.extend([" => ", &json::dump(&shown).unwrap_or_else(|_| shown.to_string())]);
            }
        });
    }
}

impl Observer for Printer {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::PlayStarted { name } => self.heading(&["PLAY [", name, "]"]),
            Event::TaskStarted { task, title } => match &task.role {
                Some(role) => self.heading(&["TASK [", role, " : ", title, "]"]),
                None => self.heading(&["TASK [", title, "]"]),
            },
            Event::ItemFinished { task, label, status, result } => {
                self.outcome(status, Some(label), result, task.action.ends_with("debug"));
                if !task.action.ends_with("set_fact") || self.held().len() > HELD_BYTES {
                    self.flush();
                }
            }
            Event::Retrying { task, retries_left } => {
                self.line(&format!("FAILED - RETRYING: [localhost]: {} ({retries_left} retries left).", task.name));
            }
            Event::TaskFinished { status, result, is_message, .. } => {
                let items = result.get("results").and_then(Value::as_list);
                let shown_by_item = items.and_then(|items| items.first()?.get("ansible_loop_var")).is_some();
                if !shown_by_item {
                    self.outcome(status, None, result, is_message);
                }
                if status == TaskStatus::Ignored {
                    self.line("...ignoring");
                }
            }
            Event::Warning { message } => {
                self.flush();
                eprintln!("[WARNING]: {}", self.secrets.mask(message));
            }
        }
    }
}
