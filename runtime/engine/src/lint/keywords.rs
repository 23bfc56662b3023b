//! Finds the keywords that a run would refuse, by the run's own code, and the notifications that nothing answers.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use rolecall_template::{ErrorKind, Text, Value, did_you_mean};

use super::rules::{UnknownHandler, UnsupportedKeyword};
use super::source::Place;
use super::{Finding, Linter, Violation, rules};
use crate::model::listed;
use crate::run::keywords::Elsewhere;
use crate::run::order::Inputs;
use crate::run::probe::Probe;
use crate::run::scope::TaskScope;

const KEYWORDS: [&str; 4] = ["delegate_to", "connection", "become", "become_user"];
const VARIABLES: [&str; 3] = ["ansible_connection", "ansible_become", "ansible_become_user"];

/// What a play's handlers answer to.
#[derive(Default)]
struct Topics {
    names: HashSet<Text>,
    /// The fixed start and end of each name that is computed.
    patterns: Vec<(String, String)>,
}

impl Topics {
    fn add(&mut self, name: Text) {
        match name.split_once('{').zip(name.rsplit_once('}')) {
            Some(((start, _), (_, end))) => self.patterns.push((start.into(), end.into())),
            None => drop(self.names.insert(name)),
        }
    }

    fn has(&self, topic: &Text) -> bool {
        self.names.contains(topic)
            || self.patterns.iter().any(|(start, end)| topic.starts_with(start) && topic.ends_with(end))
    }
}

impl Linter<'_> {
    pub(super) fn check_keywords(&mut self, index: usize, scope: TaskScope<'_>) {
        let (placed, task) = (scope.at, &scope.at.task);
        let at = |linter: &Self, word: &str| linter.locate(index, &Place::Task, 0, word);
        if task.controls.get("async").and_then(Value::as_f64).is_some_and(|limit| limit > 0.0)
            && !scope.supports_async()
        {
            self.report(UnsupportedKeyword::Async(task.info.action.clone()).at(at(self, "async")));
        }
        let mut all = task.keywords.settings.values().chain(placed.frame.keywords.settings.values());
        if !all.any(Value::needs_templating)
            && placed.frame.keywords.replaced.is_empty()
            && let Err(error) = scope.check_keywords()
        {
            let keyword = error.message().split(' ').next().unwrap_or_default();
            self.report(rules::Syntax(error.message().into()).at(at(self, keyword)));
        }

        let settings = KEYWORDS.iter().flat_map(|keyword| placed.settings(keyword)).cloned();
        let written: Vec<Value> = settings.chain(VARIABLES.iter().filter_map(|name| scope.assigned(name))).collect();
        // They are evaluated as in a run, so nothing in them may be able to act.
        if Inputs::of_values(&written, &scope).is_impure {
            return;
        }
        for variables in if written.iter().any(Value::needs_templating) {
            Probe::iterations(scope)
        } else {
            vec![Default::default()]
        } {
            let scope = scope.with(&variables);
            let host = scope.other_host().or_else(|error| match error.kind() {
                ErrorKind::Undefined => Ok(None),
                _ => Err(error),
            });
            let Ok(Some(elsewhere)) = host.and_then(|host| scope.elsewhere(host.filter(|_| !self.adds_hosts).as_ref()))
            else {
                continue;
            };
            let (keyword, subject) = match &elsewhere {
                Elsewhere::Host(_) => ("delegate_to", None),
                Elsewhere::Connection(_) => ("connection", None),
                Elsewhere::User(user) => ("become", Some(user.clone())),
            };
            let finding = UnsupportedKeyword::Elsewhere(elsewhere.refusal()).at(at(self, keyword));
            self.report(Finding { subject, ..finding.doubtful_if(written.iter().any(Value::needs_templating)) });
        }
    }

    pub(super) fn check_notifications(&mut self) {
        // What could not be loaded may hold handlers.
        let is_partial =
            |finding: &Finding| finding.is::<rules::MissingFile>() && finding.message.starts_with("the role");
        if self.run.engine.settings.allow_missing_handlers || self.lint.findings.iter().any(is_partial) {
            return;
        }
        let mut by_play = HashMap::<_, Topics>::new();
        for placed in self.visits.iter().map(|visit| &visit.placed).filter(|placed| placed.frame.is_handler) {
            let (task, topics) = (&placed.task, by_play.entry(Rc::as_ptr(&placed.frame.play)).or_default());
            let own = task.is_named.then(|| task.info.name.clone());
            for name in task.conditions("listen").iter().map(Value::to_text).chain(own) {
                placed.in_role(&name).for_each(|name| topics.add(name));
                topics.add(name);
            }
        }
        for index in 0..self.visits.len() {
            let placed = self.visits[index].placed.clone();
            let Some(written) = placed.setting("notify").filter(|_| placed.task.action.is_module()) else { continue };
            let (topics, scope) =
                (by_play.entry(Rc::as_ptr(&placed.frame.play)).or_default(), TaskScope::new(self.run, &placed));
            self.is_guess = self.visits[index].is_guess;
            for written in listed(written).iter().filter(|written| Probe::is_exact(scope, written)) {
                let values = Probe::values(scope, written);
                for topic in values.iter().flat_map(listed).map(Value::to_text).filter(|topic| !topics.has(topic)) {
                    let hint = if self.may_search() { did_you_mean(&topic, &topics.names) } else { String::new() };
                    let location = self.locate(index, &Place::Task, 0, &topic);
                    self.report(UnknownHandler { topic, hint }.at(location));
                }
            }
        }
        self.is_guess = false;
    }
}
