//! The rule: a fact can be known early when its one `set_fact` is sure to run, and would give the same value now.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Map, Scope, Text, Value};

use super::gates::{is_gate, templates};
use super::inputs::Inputs;
use super::outline::{Outline, SetterIndex};
use crate::actions::fact_value;
use crate::model::Task;
use crate::run::Run;
use crate::run::frame::Placed;
use crate::run::scope::TaskScope;

/// A fact that was computed early.
pub(super) struct Early {
    pub(super) value: Value,
    pub(super) setter: Arc<Task>,
}

/// What a `set_fact` will do.
enum Forecast {
    Sets(Value),
    IsSkipped,
}

/// What one task has learnt about the rest of the run.
#[derive(Default)]
pub(super) struct Lookahead {
    index: OnceCell<Rc<SetterIndex>>,
}

impl Lookahead {
    pub(super) fn compute(&self, name: &Text, run: &Run<'_>, reader: &Placed) -> Option<Early> {
        let index = self.index.get_or_init(|| SetterIndex::of(run));
        let setter = index.only_setter(name)?.clone();
        let outline = Outline::ahead(run, reader);
        match (Forecaster { run, index, outline: &outline, evaluates: true }).forecast_for(name, reader)? {
            Forecast::Sets(value) => Some(Early { value, setter }),
            Forecast::IsSkipped => None,
        }
    }
}

/// Whether the rule allows computing `name` for `reader`, should the conditions around its `set_fact` be true.
pub(in crate::run) fn is_foreseeable(name: &Text, run: &Run<'_>, reader: &Placed) -> bool {
    let (index, outline) = (SetterIndex::of(run), Outline::ahead(run, reader));
    Forecaster { run, index: &index, outline: &outline, evaluates: false }.forecast_for(name, reader).is_some()
}

struct Forecaster<'a> {
    /// Off in a dry run, which has none of the facts that earlier tasks would have set.
    evaluates: bool,
    run: &'a Run<'a>,
    index: &'a SetterIndex,
    outline: &'a Outline<'a>,
}

impl Forecaster<'_> {
    /// The forecast for `name`, unless the role writes the reader's template again once the fact is set. That is
    /// staging: the first write is meant to go without it.
    fn forecast_for(&self, name: &Text, reader: &Placed) -> Option<Forecast> {
        let (tasks, setter) = (&self.outline.tasks, &self.index.only_setter(name)?.info.location);
        let forecast = self.forecast(name, tasks.len())?;
        let own = templates(&TaskScope::new(self.run, reader));
        let repeats = |later: &Placed| {
            later.task.short_action() == reader.task.short_action()
                && (templates(&TaskScope::new(self.run, later)).iter().any(|file| own.contains(file)))
        };
        let mut later =
            tasks.iter().map(|upcoming| &upcoming.placed).skip_while(|placed| placed.task.info.location != *setter);
        (own.is_empty() || !later.any(repeats)).then_some(forecast)
    }

    /// What the `set_fact` of `name` will do, if it is among the next `count` tasks and that can be known.
    fn forecast(&self, name: &Text, count: usize) -> Option<Forecast> {
        let (setter, tasks) = (self.index.only_setter(name)?, &self.outline.tasks[..count]);
        let position = tasks.iter().position(|upcoming| upcoming.placed.task.info.location == setter.info.location)?;
        let scope = TaskScope::new(self.run, &tasks[position].placed);
        let reads_itself = Inputs::of_values(setter.args.values(), &scope).names.contains(name)
            || Inputs::of_conditions(&scope).names.contains(name);
        if tasks[position].is_unsure
            || tasks[..position]
                .iter()
                .any(|upcoming| upcoming.is_barrier || is_gate(&TaskScope::new(self.run, &upcoming.placed)))
            || self.outline.assigns(name, position)
            || setter.looping.is_some()
            || ["until", "failed_when"].iter().any(|key| setter.controls.contains(key))
            || reads_itself
        {
            return None;
        }
        let mut enclosing: Vec<usize> = std::iter::successors(Some(position), |index| tasks[*index].include).collect();
        while let Some(at) = enclosing.pop() {
            let scope = TaskScope::new(self.run, &tasks[at].placed);
            let inputs = Inputs::of_conditions(&scope);
            if inputs.names.contains(name) {
                return None;
            }
            let facts = self.settle(&inputs, &scope, at)?;
            if self.evaluates && scope.with(&facts).first_false(scope.at.conditions()).ok()?.is_some() {
                return Some(Forecast::IsSkipped);
            }
        }
        let written = setter.args.get(name)?;
        let facts = self.settle(&Inputs::of_values([written], &scope), &scope, position)?;
        if !self.evaluates {
            return Some(Forecast::Sets(Value::None));
        }
        let value =
            fact_value(&scope.with(&facts).template(written).ok()?, self.run.engine.settings.template.native_types);
        let is_omitted = value.as_text().is_some_and(|text| Some(text) == self.run.omit.get());
        // A fact that is a template again would be evaluated at each read, with whatever is set by then.
        (!is_omitted && !value.needs_templating()).then_some(Forecast::Sets(value))
    }

    /// The facts that the tasks before `position` will add to `inputs`, if nothing else about them will change.
    fn settle(&self, inputs: &Inputs, scope: &TaskScope<'_>, position: usize) -> Option<Map> {
        if inputs.is_impure {
            return None;
        }
        let mut facts = Map::new();
        for name in &inputs.names {
            match self.outline.assigners(name, position).count() {
                0 => {}
                1 if scope.variable(name).is_none() => {
                    if let Forecast::Sets(value) = self.forecast(name, position)? {
                        facts.insert(name.clone(), value);
                    }
                }
                _ => return None,
            }
        }
        Some(facts)
    }
}
