//! Turns a run's events into log lines, without its secrets, and into the time spent by task.

use std::sync::Arc;

use parking_lot::Mutex;
use rolecall_engine::{Event, Observer, Secrets, TaskInfo, TaskStatus};
use rolecall_template::{Map, Value};
use tracing::{error, info, warn};

use crate::metrics::WatchMetrics;
use crate::reconcile::conditions::shortened;

/// The name that upstream logs task events under.
const TASK_LOGGER: &str = "logging_event_handler";
/// Log collectors split or drop lines that are much longer.
const LONGEST_RESULT: usize = 64 * 1024;
/// Bounds the memory that a long run spends on results that it has yet to log.
const MOST_HELD_RESULTS: usize = 1000;

/// How much of a run is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogEvents {
    /// Only warnings.
    Nothing,
    /// The start of each task, `debug` messages and failures.
    #[default]
    Tasks,
    /// Also plays, loop items, retries, and the end and result of each task.
    Everything,
}

pub(crate) struct TaskLog {
    level: LogEvents,
    /// One line for each task, at its end, for a person who is watching.
    is_readable: bool,
    shows_results: bool,
    secrets: Arc<Secrets>,
    metrics: Arc<WatchMetrics>,
    /// Results wait for the run's end, because a value is known to be secret only once a task puts it in a Secret.
    held: Mutex<Vec<(String, Map)>>,
}

fn word(status: TaskStatus) -> &'static str {
    match status {
        TaskStatus::Ok => "ok",
        TaskStatus::Changed => "changed",
        TaskStatus::Skipped => "skipped",
        TaskStatus::Ignored => "ignored",
        TaskStatus::Failed => "failed",
    }
}

/// Upstream does not announce these.
fn is_quiet(task: &TaskInfo) -> bool {
    matches!(task.action.rsplit('.').next(), Some("set_fact" | "debug"))
}

fn printed(result: &Value) -> String {
    shortened(&serde_json::to_string(result).unwrap_or_else(|_| result.to_string()), LONGEST_RESULT)
}

impl TaskLog {
    pub(crate) fn new(
        level: LogEvents,
        is_readable: bool,
        verbosity: u8,
        secrets: Arc<Secrets>,
        metrics: Arc<WatchMetrics>,
    ) -> Self {
        let shows_results = level == LogEvents::Everything && verbosity > 0;
        Self { level, is_readable, shows_results, secrets, metrics, held: Mutex::default() }
    }

    /// Logs the results that were held back.
    pub(crate) fn flush(&self) {
        for (title, result) in std::mem::take(&mut *self.held.lock()) {
            let result = self.secrets.mask_value(&result.into());
            info!(target: TASK_LOGGER, task = %title, result = printed(&result), "[playbook task result]");
        }
    }

    /// A message or a failure. The engine has masked it, but for credentials in parts such as a loop's item.
    fn show(&self, result: &Map) -> String {
        let mut masked = self.secrets.mask_credentials(&result.clone().into());
        if let Some((masked, cause)) =
            masked.as_map_mut().zip(result.get("msg").filter(|_| result.get("failed").is_some_and(Value::is_truthy)))
        {
            masked.insert("msg", cause);
        }
        printed(&masked)
    }

    fn hold(&self, title: &str, result: &Map) {
        let mut held = self.held.lock();
        held.push((title.to_owned(), result.clone()));
        if held.len() >= MOST_HELD_RESULTS {
            drop(held);
            self.flush();
        }
    }
}

impl Observer for TaskLog {
    fn observe(&self, event: &Event<'_>) {
        let is_detailed = self.level == LogEvents::Everything;
        if let Event::TaskFinished { task, status, duration, .. } = *event
            && status != TaskStatus::Skipped
        {
            self.metrics.count_task(task, duration);
        }
        match *event {
            Event::Warning { message } => warn!(target: TASK_LOGGER, "{}", self.secrets.mask(message)),
            _ if self.level == LogEvents::Nothing => {}
            Event::PlayStarted { name } if is_detailed => {
                info!(target: TASK_LOGGER, play = %name, "[playbook play start]")
            }
            Event::TaskStarted { task, title } if !self.is_readable && (is_detailed || !is_quiet(task)) => {
                info!(target: TASK_LOGGER, { EventData.Name = %title }, "[playbook task start]");
            }
            Event::Retrying { task, retries_left } if is_detailed || self.is_readable => {
                info!(target: TASK_LOGGER, task = %task.name, retries_left, "[playbook task retry]");
            }
            Event::ItemFinished { task, status, result, .. }
                if task.action.ends_with("debug") && status == TaskStatus::Ok =>
            {
                info!(target: TASK_LOGGER, task = %task.name, result = self.show(result), "[playbook debug]");
            }
            Event::ItemFinished { task, status, .. } if is_detailed => {
                info!(target: TASK_LOGGER, task = %task.name, status = word(status), "[playbook task item]");
            }
            Event::TaskFinished { task, title, status, result, is_message, duration } => {
                let has_run = status != TaskStatus::Skipped;
                let has_failed = matches!(status, TaskStatus::Failed | TaskStatus::Ignored);
                if is_detailed || (self.is_readable && has_run) {
                    let seconds = duration.as_secs_f64();
                    info!(target: TASK_LOGGER, task = %title, status = word(status), seconds, "[playbook task end]");
                }
                if has_failed {
                    error!(
                        target: TASK_LOGGER,
                        {
                            EventData.Task = %title,
                            EventData.FailedTaskPath = %task.location,
                            ignored = status == TaskStatus::Ignored,
                            result = self.show(result),
                        },
                        "[playbook task failed]"
                    );
                } else if is_message && has_run && !result.contains("results") {
                    info!(target: TASK_LOGGER, task = %title, result = self.show(result), "[playbook debug]");
                } else if self.shows_results && has_run {
                    self.hold(title, result);
                }
            }
            _ => {}
        }
    }
}
