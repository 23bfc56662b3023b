//! The calls that a simulation did not perform, and the skeleton of the file that would answer them.

use std::fmt;

use rolecall_engine::Context;
use rolecall_template::{MASK, Value};

use super::answers::{BLANK, Question};
use crate::terminal::shorten;

/// How much of a call's arguments is shown.
const SHOWN_CHARACTERS: usize = 100;

/// A call that was not performed, and had no answer.
#[derive(Clone, PartialEq, Eq)]
pub struct Unanswered {
    /// The task's name as written.
    pub task: String,
    /// Where the task stands.
    pub location: String,
    /// The short name of the module or lookup.
    pub plugin: String,
    /// Whether it is a lookup.
    pub is_lookup: bool,
    /// The argument that says best what it would have done.
    pub detail: String,
    /// Whether `detail` is that argument's own text, which `contains` would find.
    is_quotable: bool,
    /// Whether it failed, where the others give an empty result.
    pub has_failed: bool,
}

impl Unanswered {
    pub(super) fn new(context: &Context<'_>, question: &Question<'_>, detail: Option<&Value>) -> Self {
        let detail = detail.filter(|_| !context.no_log());
        Self {
            task: question.task.to_owned(),
            location: shorten(&context.task().location.to_string()),
            plugin: question.plugin.to_owned(),
            is_lookup: question.is_lookup,
            detail: detail.map(|detail| detail.masked().to_string()).unwrap_or_default(),
            is_quotable: detail.is_some_and(|detail| detail.as_str().is_some()),
            has_failed: false,
        }
    }

    pub(super) fn failed(self) -> Self {
        Self { has_failed: true, ..self }
    }

    /// Whether one entry with no `contains` would answer both.
    fn has_same_entry(&self, other: &Self) -> bool {
        (&self.task, &self.plugin, self.is_lookup) == (&other.task, &other.plugin, other.is_lookup)
    }

    pub(super) fn is_same_call(&self, other: &Self) -> bool {
        self.has_same_entry(other) && self.location == other.location
    }

    /// The start of the detail, on one line.
    fn shown(&self) -> String {
        let words = self.detail.split_whitespace().collect::<Vec<_>>().join(" ");
        let start: String = words.chars().take(SHOWN_CHARACTERS).collect();
        let gap = if start.len() < words.len() { "..." } else { "" };
        if start.is_empty() { start } else { format!(": {start}{gap}") }
    }

    /// What roles read of this plugin's result, with blanks for the author.
    fn blank_result(&self) -> String {
        match self.plugin.as_str() {
            _ if self.is_lookup => BLANK.to_owned(),
            "command" | "shell" | "raw" | "script" | "k8s_exec" => format!("{{rc: 0, stdout: {BLANK}}}"),
            "k8s_log" => format!("{{log: {BLANK}}}"),
            "k8s_info" => format!("{{resources: [{BLANK}]}}"),
            "uri" => format!("{{status: 200, content: {BLANK}}}"),
            _ => format!("{{changed: {BLANK}}}"),
        }
    }
}

impl fmt::Display for Unanswered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { task, location, plugin, .. }, sort) = (self, if self.is_lookup { "the lookup " } else { "" });
        write!(f, "task '{task}' at {location}: {sort}{plugin} was not performed{}", self.shown())
    }
}

/// The entries of an answers file for `calls`, with blanks for their results. It is empty if there is no call.
pub fn skeleton<'a>(calls: impl IntoIterator<Item = &'a Unanswered>) -> String {
    let mut distinct: Vec<&Unanswered> = Vec::new();
    for call in calls {
        if !distinct.iter().any(|known| known.is_same_call(call)) {
            distinct.push(call);
        }
    }
    let mut entries = Vec::new();
    for call in &distinct {
        let (task, sort) = (serde_json::json!(call.task), if call.is_lookup { "lookup" } else { "module" });
        let mut entry = format!("# {}{}\n- task: {task}\n  {sort}: {}\n", call.location, call.shown(), call.plugin);
        // Tasks that share a name, as those without one do, are told apart by what they run.
        let is_shared = distinct.iter().filter(|other| other.has_same_entry(call)).count() > 1;
        let part = call.detail.split(MASK).next().unwrap_or_default().trim();
        let part = if is_shared && call.is_quotable { part } else { "" };
        if !part.is_empty() {
            entry += &format!("  contains: {}\n", serde_json::json!(part));
        }
        let first = distinct.iter().position(|other| other.has_same_entry(call));
        entries.push((first, part.len(), format!("{entry}  result: {}\n", call.blank_result())));
    }
    // The first entry that fits answers a call, so a text goes before those that it contains.
    entries.sort_by_key(|(first, length, _)| (*first, std::cmp::Reverse(*length)));
    entries.into_iter().map(|(.., entry)| entry).collect()
}
