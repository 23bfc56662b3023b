//! Facts that are volatile though their values cannot show it: booleans and numbers, and those that a volatile `when`
//! has set or left unset.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use rolecall_template::{Map, Text, Value};

use super::scope::TaskScope;
use crate::TaskStatus;
use crate::model::Action;

struct Fact {
    /// What the name stood for after its task. Where it stands for something else, the inputs do not apply.
    value: Option<Value>,
    inputs: Value,
}

#[derive(Default)]
pub(super) struct VolatileFacts {
    /// How often something volatile has had a say in the templates of the task at work.
    pub(super) uses: Cell<u64>,
    has_volatile_condition: Cell<bool>,
    facts: RefCell<HashMap<Text, Fact>>,
}

impl VolatileFacts {
    pub(super) fn start_task(&self) {
        self.uses.set(0);
        self.has_volatile_condition.set(false);
    }

    /// Evaluates a condition, and notes whether something volatile had a say in it.
    pub(super) fn deciding<T>(&self, evaluate: impl FnOnce() -> T) -> T {
        let before = self.uses.get();
        let verdict = evaluate();
        self.has_volatile_condition.set(self.has_volatile_condition.get() || self.uses.get() != before);
        verdict
    }
}

impl TaskScope<'_> {
    /// What the variable `name` was made from, if it is one of these facts.
    pub(super) fn inputs_of_fact(&self, name: &str) -> Option<Value> {
        let facts = self.run.volatile_facts.facts.borrow();
        let fact = facts.get(name).filter(|_| self.overlay.is_none_or(|overlay| !overlay.contains(name)))?;
        (self.assigned(name) == fact.value).then(|| fact.inputs.clone())
    }

    /// Lets `record` apply the task's result, and notes what its facts were made from.
    pub(super) fn recording_facts<T>(&self, status: TaskStatus, result: &Map, record: impl FnOnce() -> T) -> T {
        let (task, state) = (&self.at.task, &self.run.volatile_facts);
        let (is_decided, is_skipped) = (state.has_volatile_condition.get(), status == TaskStatus::Skipped);
        let is_steady_skip = is_skipped && !is_decided && task.looping.is_none();
        if task.action != Action::SetFact
            || is_steady_skip
            || (state.uses.get() == 0 && state.facts.borrow().is_empty())
        {
            return record();
        }
        let is_bare = |name: &str| {
            let fact = result.get("ansible_facts").and_then(|facts| facts.get(name));
            matches!(fact, Some(Value::Bool(_) | Value::Int(_) | Value::Float(_)))
        };
        let is_volatile =
            |name: &str| task.looping.is_none() && (is_decided || (state.uses.get() > 0 && is_bare(name)));
        let inputs = |name: &Text, written: &Value| {
            // The digest must be the same whether the task ran or not, so both values count.
            let earlier = is_decided.then(|| Text::role(&format!("{{{{ {name} }}}}")));
            self.templar().inputs(&Value::from_iter([written.clone(), earlier.into()]), self.at.conditions())
        };
        let written = task.args.iter().filter_map(|(name, written)| Some((name.as_text()?, written)));
        let made: Vec<_> =
            written.map(|(name, written)| (name, is_volatile(name).then(|| inputs(name, written)).flatten())).collect();
        let outcome = record();
        for (name, inputs) in made {
            let value = self.assigned(name);
            // A lazy default may come to more than it does now.
            let is_settled = value.as_ref().is_none_or(|value| !value.needs_templating());
            let mut facts = state.facts.borrow_mut();
            match inputs.filter(|_| is_settled) {
                Some(inputs) => facts.insert(name.clone(), Fact { value, inputs }),
                None => facts.remove(name),
            };
        }
        outcome
    }
}
