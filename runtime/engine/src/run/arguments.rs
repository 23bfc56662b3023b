//! Evaluates a task's arguments and environment.

use rolecall_template::{Error, ErrorKind, Map, Origin, Result, Text, Value};

use super::scope::TaskScope;
use crate::model::{Action, builtin_name, listed};

fn holds(omit: &Text, value: &Value) -> bool {
    value.any_text(|text| text == omit.as_str())
}

/// `args` without the entries whose value is `omit`, at any depth.
fn without(omit: &Text, args: &Map) -> Map {
    fn clean(omit: &Text, value: &Value) -> Value {
        match value {
            _ if !value.may_hold_omit() => value.clone(),
            // A new container would lose the mark, or build what is still JSON text.
            _ if (value.has_volatile_shape() || value.is_deferred()) && !holds(omit, value) => value.clone(),
            Value::Map(map) => without(omit, map).into(),
            Value::List(items) => items
                .iter()
                .map(|item| if item.as_map().is_some() { clean(omit, item) } else { item.clone() })
                .collect(),
            other => other.clone(),
        }
    }
    args.iter()
        .filter(|(_, value)| value.as_text() != Some(omit))
        .map(|(key, value)| (key, clean(omit, value)))
        .collect()
}

impl TaskScope<'_> {
    fn mapping(&self, value: &Value, what: &str) -> Result<Map> {
        match self.template(value)? {
            Value::Map(map) => Ok(map),
            other => Err(Error::evaluation(format!("{what} must be a mapping, not {}", other.type_name()))),
        }
    }

    fn omitting(&self, args: Map) -> Map {
        self.run.omit.get().map(|omit| without(omit, &args)).unwrap_or(args)
    }

    /// The arguments for the module `action`, with its `module_defaults`.
    pub(super) fn arguments(&self, action: &str) -> Result<Map> {
        let task = &self.at.task;
        let mut written = task.args.clone();
        // An assertion is a condition, so it must not be evaluated as a template first.
        let assertions = (task.action == Action::Assert).then(|| written.remove("that")).flatten();
        let mut args = self.module_defaults(action)?;
        if let Some(computed) = &task.computed_args {
            args.update(&self.mapping(computed, "the arguments")?);
        }
        args.update(&self.mapping(&written.into(), "the arguments")?);
        // What an expression with spec text in it may read depends on how the role wrote it.
        if task.action == Action::Debug
            && let Some(written) = task.args.get("var").filter(|written| written.origin() == Origin::Role)
            && args.get("var").and_then(Value::as_text).is_some_and(|made| made.origin() == Origin::Spec)
        {
            args.insert("var", written);
        }
        if let Some(assertions) = assertions {
            let is_one_template =
                assertions.as_str().map(str::trim).is_some_and(|text| text.starts_with("{{") && text.ends_with("}}"));
            let list = is_one_template
                .then(|| self.template(&assertions))
                .transpose()?
                .filter(|value| value.as_list().is_some());
            args.insert("that", list.unwrap_or(assertions));
        }
        Ok(self.omitting(args))
    }

    /// The arguments of an include or import. What it applies is evaluated later, by each task.
    pub(super) fn inclusion_arguments(&self) -> Result<Map> {
        let mut written = self.at.task.args.clone();
        written.remove("apply");
        Ok(self.omitting(self.mapping(&written.into(), "the arguments")?))
    }

    fn module_defaults(&self, action: &str) -> Result<Map> {
        let registry = &self.run.engine.registry;
        let is_same = |name: &str| match (registry.module(name), registry.module(action)) {
            (Some(named), Some(own)) => std::sync::Arc::ptr_eq(named, own),
            _ => builtin_name(name) == builtin_name(action),
        };
        let (mut of_groups, mut of_module) = (Map::new(), None);
        for defaults in self.at.inherited(|keywords| &keywords.module_defaults).filter_map(Value::as_map) {
            for (name, args) in defaults {
                let name = name.to_text();
                if let Some(group) = name.strip_prefix("group/") {
                    if self.is_in_group(action, group)? {
                        of_groups.insert(group, args);
                    }
                } else if is_same(&name) {
                    of_module = Some(args.clone());
                }
            }
        }
        let mut args = if builtin_name(action) == "gather_facts" { self.module_defaults("setup")? } else { Map::new() };
        for defaults in of_groups.values().filter(|defaults| !defaults.is_none()).chain(&of_module) {
            args.update(&self.mapping(defaults, "an entry of module_defaults")?);
        }
        Ok(args)
    }

    pub(super) fn environment(&self) -> Result<Map> {
        let mut all = Map::new();
        for environment in self.at.inherited(|keywords| &keywords.environment) {
            let Some(entries) = environment.as_map() else {
                for part in listed(&self.template(environment)?) {
                    match part.as_map() {
                        Some(entries) => all.update(entries),
                        None => self
                            .run
                            .warn(&format!("{}: an environment that is no mapping is left out", self.at.task.info)),
                    }
                }
                continue;
            };
            for (name, written) in entries {
                match self.template(written) {
                    Err(error) if self.waits_for_facts(written, &error) => {}
                    value => drop(all.insert(name, value?)),
                }
            }
        }
        Ok(self.omitting(all))
    }

    /// Whether an entry of `environment` fails only for want of `ansible_env`, which gathering facts will give.
    fn waits_for_facts(&self, written: &Value, error: &Error) -> bool {
        let is_gathering = matches!(self.at.task.short_action(), "setup" | "gather_facts");
        error.kind() == ErrorKind::Undefined
            && (error.message().contains("'ansible_env'")
                || (is_gathering && written.to_text().contains("ansible_facts")))
    }
}
