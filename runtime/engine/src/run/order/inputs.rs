//! The variables that a value depends on, followed through lazy variables.

use std::collections::HashSet;

use rolecall_template::analysis::{self, Analysis};
use rolecall_template::{Scope, Text, Value, Variable};

use crate::model::builtin_name;
use crate::run::scope::TaskScope;

/// What evaluating some values would read.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) names: HashSet<Text>,
    /// Whether evaluating them now might give another result than later, or do something.
    pub(crate) is_impure: bool,
    /// Whether a lookup among them may start a process.
    pub(super) may_act: bool,
}

impl Inputs {
    pub(crate) fn of_values<'v>(values: impl IntoIterator<Item = &'v Value>, scope: &TaskScope<'_>) -> Self {
        let mut inputs = Self::default();
        values.into_iter().for_each(|value| inputs.add_value(value, scope));
        inputs
    }

    pub(crate) fn of_conditions(scope: &TaskScope<'_>) -> Self {
        Self::of_expressions(scope.at.conditions(), scope)
    }

    pub(crate) fn of_expressions<'v>(conditions: impl Iterator<Item = &'v Value>, scope: &TaskScope<'_>) -> Self {
        let mut inputs = Self::default();
        for condition in conditions.filter_map(Value::as_text) {
            // What such a condition renders is evaluated again, and may read anything.
            inputs.is_impure |= condition.has_template_syntax() && !is_one_expression(condition);
            inputs.add(analysis::of_condition(&scope.run.engine.environment, condition).ok(), scope);
        }
        inputs
    }

    fn add_value(&mut self, value: &Value, scope: &TaskScope<'_>) {
        match value {
            _ if !value.needs_templating() => {}
            Value::Text(text) => self.add(analysis::of_text(&scope.run.engine.environment, text).ok(), scope),
            Value::List(items) | Value::Tuple(items) => items.iter().for_each(|item| self.add_value(item, scope)),
            Value::Map(map) => map.values().for_each(|item| self.add_value(item, scope)),
            _ => {}
        }
    }

    fn add(&mut self, analysis: Option<Analysis>, scope: &TaskScope<'_>) {
        let Some(analysis) = analysis else { return self.is_impure = true };
        let is_env = |name: &Option<Text>| name.as_ref().is_some_and(|name| builtin_name(name) == "env");
        self.is_impure |= analysis.impure
            || !analysis.includes.is_empty()
            || !analysis.lookups.iter().all(|lookup| is_env(&lookup.name));
        self.may_act |=
            analysis.lookups.iter().any(|lookup| lookup.name.as_ref().is_none_or(|name| scope.lookup_may_act(name)));
        for variable in analysis.variables {
            if self.names.insert(variable.name.clone()) {
                match scope.variable(&variable.name) {
                    Some(Variable::Raw(value)) => self.add_value(&value, scope),
                    // `vars` and `hostvars` reach every variable.
                    Some(_) => self.is_impure = true,
                    None => {}
                }
            }
        }
    }
}

fn is_one_expression(condition: &str) -> bool {
    condition
        .trim()
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"))
        .is_some_and(|inner| !inner.contains("{{"))
}
