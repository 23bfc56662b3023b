//! One task from start to end, and what its result does to the run.

use std::time::Instant;

use rolecall_template::{Error, ErrorKind, Map, Origin, Result, Value, map};

use super::attempt::{Item, is_set};
use super::frame::Placed;
use super::loops::Execution;
use super::scope::TaskScope;
use super::{Flow, Run, Stop};
use crate::model::{Action, listed};
use crate::{Effects, Event, FailedAt, Failure, TaskInfo, TaskStatus};

const CENSORED: &str = "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

pub(super) fn status_of(result: &Map, has_failed: bool, ignore_errors: bool) -> TaskStatus {
    match [has_failed, is_set(result, "skipped"), is_set(result, "changed")] {
        [true, ..] if ignore_errors => TaskStatus::Ignored,
        [true, ..] => TaskStatus::Failed,
        [_, true, _] => TaskStatus::Skipped,
        [_, _, true] => TaskStatus::Changed,
        _ => TaskStatus::Ok,
    }
}

/// What may be shown of a result.
pub(super) fn censored(result: &Map, no_log: bool) -> Map {
    if no_log {
        map! { "censored" => CENSORED, "changed" => is_set(result, "changed") }
    } else {
        Value::from(result.clone()).masked().as_map().cloned().unwrap_or_default()
    }
}

/// Why a result is a failure, in the words that its module or keywords give.
fn cause_of(result: &Map) -> String {
    let text = |key: &str| {
        result.get(key).filter(|value| value.is_truthy() && value.as_bool().is_none()).map(Value::to_string)
    };
    let mut parts: Vec<String> =
        ["msg", "message", "changed_when_result", "failed_when_result"].into_iter().filter_map(text).collect();
    if result.get("failed_when_result") == Some(&Value::Bool(true)) {
        parts.push("failed_when is true".into());
    }
    if let Some(code) = text("rc") {
        parts.push(format!("exit code {code}"));
        parts.extend(text("stderr"));
    }
    parts.extend(text("attempts").map(|attempts| format!("gave up after {attempts} retries")));
    let items = result.get("results").map_or(&[][..], listed).iter().filter_map(Value::as_map);
    parts.extend(items.filter(|item| is_set(item, "failed")).take(1).map(cause_of));
    if parts.is_empty() { "the module reported a failure".into() } else { parts.join(": ") }
}

pub(super) fn failed_result(error: &Error) -> Map {
    map! { "failed" => true, "msg" => Value::from(error.to_string()).marked(Origin::Data) }
}

/// `ansible_failed_task`: the task's keywords as written, with its name and its arguments evaluated.
fn described(placed: &Placed, info: &TaskInfo, execution: &Execution) -> Map {
    let task = &placed.task;
    let given = execution.items.first().and_then(|item| item.given.clone());
    let mut details = map! {
        "name" => if task.is_named { info.name.clone() } else { "".into() },
        "action" => info.action.clone(),
        "args" => given.unwrap_or_else(|| task.args.clone()),
        "register" => task.register.clone(),
        "vars" => task.keywords.vars.clone(),
        "when" => Value::from_iter(placed.conditions()),
        "tags" => Value::from_iter(placed.inherited(|keywords| &keywords.tags)),
        "loop" => task.looping.as_ref().map(|looping| &looping.source),
    };
    for keywords in [&placed.frame.keywords.settings, &task.keywords.settings, &task.controls] {
        details.update(keywords);
    }
    details
}

impl Run<'_> {
    pub(super) fn run_task(&self, placed: &Placed) -> Flow {
        self.control.check()?;
        let scope = TaskScope::new(self, placed);
        if !scope.is_selected().map_err(|error| error.at(&placed.task.info.location))? {
            return Ok(());
        } else if placed.task.action == Action::Meta {
            return self.run_meta(&scope);
        }
        let info = placed.info();
        let span =
            tracing::info_span!("task", name = %info.name, action = %info.action, location = %info.location).entered();
        let title = if self.options.observer.is_some() { scope.title(&info.name) } else { info.name.clone() };
        self.emit(&Event::TaskStarted { task: &info, title: &title });
        let started = Instant::now();

        // From its first change on, a task that notifies has a handler pending.
        let hold = placed.setting("notify").map(|_| self.control.hold());
        let mut fatal = None;
        let mut fail = |error: Error, can_ignore: bool| {
            fatal = Some(error.kind())
                .filter(|kind| *kind == ErrorKind::Limit || (!can_ignore && *kind == ErrorKind::Syntax));
            let item = scope.item(failed_result(&error));
            let ignore_errors = item.ignore_errors && can_ignore && fatal.is_none();
            // These errors name a rule and hold no data, and without them nobody could tell what to mend.
            if item.no_log && matches!(error.kind(), ErrorKind::Limit | ErrorKind::Forbidden) {
                let result = failed_result(&Error::new(error.kind(), error.message()));
                return Execution::from(Item { result, ignore_errors, no_log: false, ..item });
            }
            let no_log = item.no_log && can_ignore;
            Execution::from(Item { ignore_errors, no_log, ..item })
        };
        self.volatile_facts.start_task();
        let mut execution = match scope.execute() {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(Stop::Interrupted),
            outcome => outcome.unwrap_or_else(|error| fail(error, true)),
        };
        scope.note_secret_variables();
        let mut included = None;
        if execution.items.iter().any(|item| item.inclusion.is_some()) {
            match self.load_includes(placed, &execution.items) {
                Ok(nodes) => included = Some(nodes),
                Err(error) => execution = fail(error, false),
            }
        }

        let Execution { result, items, .. } = &execution;
        let is_ignored = items.iter().all(|item| item.ignore_errors || !is_set(&item.result, "failed"));
        let status = status_of(result, execution.has_failed(), is_ignored);
        let no_log = items.iter().any(|item| item.no_log);
        let shown = censored(result, no_log);
        for warning in shown.get("warnings").map_or(&[][..], listed) {
            self.warn(&format!("{info}: {warning}"));
        }
        let is_message = placed.task.action == Action::Debug;
        self.emit(&Event::TaskFinished {
            task: &info,
            title: &title,
            status,
            result: &shown,
            is_message,
            duration: started.elapsed(),
        });
        drop(span);
        let inputs = execution.volatile_items.as_ref().and_then(|items| scope.inputs_of_loop(items));
        let recorded = scope.recording_facts(status, result, || self.record(placed, &execution, status));
        recorded.map_err(|error| error.at(&info.location))?;
        if let Some(inputs) = inputs {
            let facts = &mut self.host.borrow_mut().facts;
            for name in placed.task.args.keys().filter_map(Value::as_str) {
                facts.get_mut(name).into_iter().for_each(|fact| *fact = fact.volatile(&inputs));
            }
        }
        drop(hold);
        if status == TaskStatus::Failed {
            let message = shown.get_str("censored").map_or_else(|| cause_of(&shown), str::to_owned);
            return Err(self.fail(placed, TaskInfo { name: title, ..info }, &execution, message, fatal));
        }
        included.map_or(Ok(()), |nodes| self.run_nodes(&nodes))
    }

    fn fail(
        &self,
        placed: &Placed,
        task: TaskInfo,
        execution: &Execution,
        message: String,
        fatal: Option<ErrorKind>,
    ) -> Stop {
        if self.rescuers.get() > 0 && fatal.is_none() {
            // Ansible counts an include that cannot be loaded as failed, though it lets a rescue catch it.
            self.count(|recap| {
                *(if placed.task.action.is_include() { &mut recap.failed } else { &mut recap.rescued }) += 1
            });
            let details = Value::Map(described(placed, &task, execution)).marked(Origin::Data);
            let facts = map! { "ansible_failed_task" => details, "ansible_failed_result" => execution.result.clone() };
            self.host.borrow_mut().facts.update(&facts);
        } else {
            self.count(|recap| recap.failed += 1);
            self.has_left_play.set(true);
        }
        let stage = if fatal == Some(ErrorKind::Syntax) { FailedAt::Parsing } else { FailedAt::Task };
        let failure = Box::new(Failure { stage, task: Some(task), message });
        if fatal.is_some() { Stop::Aborted(failure) } else { Stop::Failed(failure) }
    }

    /// Applies a task's result: its facts, its notifications, its `register` and its counts.
    fn record(&self, placed: &Placed, Execution { result, items, .. }: &Execution, status: TaskStatus) -> Result<()> {
        if matches!(status, TaskStatus::Ok | TaskStatus::Changed) {
            for item in items {
                self.apply(placed, item)?;
                if let Some(topics) = item.notify.as_ref().filter(|_| status == TaskStatus::Changed) {
                    self.notify(topics, placed)?;
                }
            }
        }
        if let Some(name) = &placed.task.register {
            self.host.borrow_mut().facts.insert(name.clone(), result.clone());
        }
        if let Some(role) = placed.frame.role.as_ref().filter(|_| status != TaskStatus::Skipped) {
            role.has_run_a_task.set(true);
        }
        self.count(|recap| match status {
            TaskStatus::Failed => {}
            TaskStatus::Skipped => recap.skipped += 1,
            _ => {
                recap.ok += items.iter().filter(|item| item.inclusion.is_some()).count().max(1) as u32;
                recap.changed += u32::from(is_set(result, "changed"));
                recap.ignored += u32::from(status == TaskStatus::Ignored);
            }
        });
        Ok(())
    }

    fn apply(&self, placed: &Placed, Item { result, action, cacheable, effects, fact_host, .. }: &Item) -> Result<()> {
        let facts = result.get("ansible_facts").and_then(Value::as_map);
        let Some(facts) = facts.filter(|_| effects.contains(Effects::SETS_FACTS)) else { return Ok(()) };
        let mut host = self.host.borrow_mut();
        if let Some(name) = fact_host {
            host.inventory.others.get_mut(name).into_iter().for_each(|other| other.vars.update(facts));
            return Ok(());
        }
        match action {
            Action::SetFact => host.facts.update(facts),
            Action::IncludeVars => self.engine.combine(&mut host.included, facts),
            _ => {}
        }
        if *action == Action::Module || *cacheable {
            host.gather(facts, &self.engine.settings);
            drop(host);
            self.read_vars_files(&placed.frame.play)?;
        }
        Ok(())
    }
}
