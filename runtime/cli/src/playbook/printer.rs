//! Prints a run in the form of ansible-playbook's default output.

use std::io::Write;
use std::sync::Arc;

use rolecall_engine::{Event, Observer, Recap, Secrets, TaskStatus};
use rolecall_template::{Map, Value, json};

/// The width that headings are padded to.
const WIDTH: usize = 79;

pub struct Printer {
    secrets: Arc<Secrets>,
    verbose: bool,
}

impl Printer {
    pub fn new(secrets: Arc<Secrets>, verbose: bool) -> Self {
        Self { secrets, verbose }
    }

    pub fn recap(&self, recap: Recap) {
        self.heading("PLAY RECAP");
        if recap != Recap::default() {
            let Recap { ok, changed, failed, skipped, rescued, ignored } = recap;
            self.line(&format!(
                "{:<26} : ok={ok:<4} changed={changed:<4} unreachable=0    failed={failed:<4} skipped={skipped:<4} \
                 rescued={rescued:<4} ignored={ignored:<4}\n",
                "localhost"
            ));
        }
    }

    fn line(&self, text: &str) {
        // A reader that has gone, such as `head`, must not stop the run halfway.
        let _ = std::io::stdout().write_all([&self.secrets.mask(text), "\n"].concat().as_bytes());
    }

    fn heading(&self, title: &str) {
        let stars = "*".repeat(WIDTH.saturating_sub(title.chars().count()).max(3));
        self.line(&["\n", title, " ", &stars].concat());
    }

    fn outcome(&self, status: TaskStatus, item: &str, result: &Map, is_message: bool) {
        let (word, failed) = match status {
            TaskStatus::Ok => ("ok", false),
            TaskStatus::Changed => ("changed", false),
            TaskStatus::Skipped => ("skipping", false),
            TaskStatus::Ignored | TaskStatus::Failed => ("fatal", true),
        };
        let mut text = format!("{word}: [localhost]{}{item}", if failed { ": FAILED!" } else { "" });
        if failed || self.verbose || (is_message && status != TaskStatus::Skipped) {
            let shown = Value::Map(result.clone());
            text = format!("{text} => {}", json::dump(&shown).unwrap_or_else(|_| shown.to_string()));
        }
        self.line(&text);
    }
}

impl Observer for Printer {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::PlayStarted { name } => self.heading(&format!("PLAY [{name}]")),
            Event::TaskStarted { task, title } => match &task.role {
                Some(role) => self.heading(&format!("TASK [{role} : {title}]")),
                None => self.heading(&format!("TASK [{title}]")),
            },
            Event::ItemFinished { task, label, status, result } => {
                self.outcome(status, &format!(" => (item={label})"), result, task.action.ends_with("debug"));
            }
            Event::Retrying { task, retries_left } => {
                self.line(&format!("FAILED - RETRYING: [localhost]: {} ({retries_left} retries left).", task.name));
            }
            Event::TaskFinished { status, result, is_message, .. } => {
                let items = result.get("results").and_then(Value::as_list);
                let shown_by_item = items.and_then(|items| items.first()?.get("ansible_loop_var")).is_some();
                if !shown_by_item {
                    self.outcome(status, "", result, is_message);
                }
                if status == TaskStatus::Ignored {
                    self.line("...ignoring");
                }
            }
            Event::Warning { message } => eprintln!("[WARNING]: {}", self.secrets.mask(message)),
        }
    }
}
