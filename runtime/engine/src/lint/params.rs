//! Checks that a task's module exists, and as much of its arguments as is written out.

use rolecall_template::{Location, Map, Text, Value, did_you_mean};

use super::rules::{Parameter, UnknownModule};
use super::source::Place;
use super::{BinaryUse, Linter, Violation};
use crate::model::Action;
use crate::run::expand::target;
use crate::run::include::check_meta_action;
use crate::run::probe::Probe;
use crate::run::scope::TaskScope;
use crate::{ArgSpec, Param};

pub(super) const BINARY_PATH: &str = "binary_path";

impl Linter<'_> {
    pub(super) fn check_module(&mut self, index: usize) {
        let placed = self.visits[index].placed.clone();
        let (task, scope) = (&placed.task, TaskScope::new(self.run, &placed));
        let action = &task.info.action;
        let at = |linter: &Self, word: &str| linter.locate(index, &Place::Task, 0, word);
        if task.action == Action::Meta
            && let Err(message) = check_meta_action(target(&task.args).trim())
        {
            return self.report(Parameter(message).at(at(self, action)));
        }
        if !task.action.is_module() || action.is_template() {
            return;
        }
        self.check_keywords(index, scope);
        let is_own = scope.own(action, |foreign, search| foreign.own_module(action, search)).is_some();
        let Some(module) = self.run.engine.registry.module(action).filter(|_| !is_own) else {
            let may_be_elsewhere = !action.contains('.') && placed.frame.absent_collection(&task.keywords).is_some();
            return match if may_be_elsewhere { Ok(()) } else { scope.find_module(action).map(drop) } {
                Ok(()) => self.note_foreign(scope, "module", action, at(self, action)),
                Err(error) => self.report(UnknownModule(error.message().into()).at(at(self, action))),
            };
        };
        let is_whole = task.computed_args.is_none() && placed.inherited(|own| &own.module_defaults).next().is_none();
        for (word, message) in faults(module.spec(), action, &task.args, is_whole) {
            self.report(Parameter(message).at(at(self, word.as_deref().unwrap_or(action))));
        }
        if module.spec().param(BINARY_PATH).is_some() && task.computed_args.is_none() {
            self.note_binary(scope, at(self, action));
        }
    }

    fn note_binary(&mut self, scope: TaskScope<'_>, location: Location) {
        let (placed, written) = (scope.at, scope.at.task.args.get(BINARY_PATH));
        let mut defaults = placed.inherited(|own| &own.module_defaults);
        let paths: Vec<_> = match written {
            Some(written) => {
                let is_missing = |path: &Text| path.contains('/') && !self.may_be_written(path);
                Probe::values(scope, written).iter().map(Value::to_text).filter(is_missing).map(Some).collect()
            }
            None if defaults.any(|given| given.to_string().contains(BINARY_PATH)) => return,
            None => vec![None],
        };
        let has_environment = placed.inherited(|own| &own.environment).next().is_some();
        let is_certain = !self.is_guess && written.map_or(!has_environment, |written| Probe::is_exact(scope, written));
        let module = &placed.task.info.action;
        let used = |path| BinaryUse { module: module.clone(), path, is_certain, location: location.clone() };
        self.lint.binaries.extend(paths.into_iter().map(used));
    }
}

/// What is wrong with `given` whatever its templates come to, each with the key that it is about.
fn faults(spec: &ArgSpec, owner: &str, given: &Map, is_whole: bool) -> Vec<(Option<String>, String)> {
    let mut found = Vec::new();
    for (key, value) in given.iter().filter(|(key, _)| !key.needs_templating()) {
        let name = key.to_string();
        // An argument that comes to `omit` is dropped before anything checks its name.
        let may_be_omitted = value.as_text().is_some_and(|text| text.is_template() && text.contains("omit"));
        match spec.param(&name) {
            None if spec.open || may_be_omitted => {}
            None => {
                let message = format!("{owner} has no parameter '{name}'{}", did_you_mean(&name, spec.names()));
                found.push((Some(name), message));
            }
            Some(param) => found.extend(value_faults(param, owner, value)),
        }
    }
    if found.is_empty() && is_whole {
        if !Value::Map(given.clone()).needs_templating() {
            found.extend(spec.check(owner, given).err().map(|error| (None, error.message().to_owned())));
        } else if !given.keys().any(Value::needs_templating) {
            let is_given = |param: &Param| param.aliases.iter().chain([&param.name]).any(|name| given.contains(name));
            let missing = spec.params.iter().filter(|param| param.required && !is_given(param));
            found.extend(missing.map(|param| (None, format!("missing required arguments: {}", param.name))));
        }
    }
    found
}

fn value_faults(param: &Param, owner: &str, value: &Value) -> Vec<(Option<String>, String)> {
    match (&param.options, value) {
        (Some(inner), Value::Map(given)) => faults(inner, &format!("{owner}'s {}", param.name), given, true),
        (Some(_), Value::List(items)) if items.iter().all(|item| item.as_map().is_some()) => {
            items.iter().flat_map(|item| value_faults(param, owner, item)).collect()
        }
        _ if value.needs_templating() => Vec::new(),
        _ => {
            let outcome = ArgSpec::new([param.clone()]).check(owner, &Map::new().with(param.name.clone(), value));
            outcome.err().map(|error| (Some(param.name.to_string()), error.message().to_owned())).into_iter().collect()
        }
    }
}
