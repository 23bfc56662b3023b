//! Evaluates a task's arguments and keywords.

use std::time::Duration;

use rolecall_template::{Error, Map, Origin, Result, Text, Value};

use super::host::is_local;
use super::scope::TaskScope;
use crate::model::{Action, builtin_name, listed, parse_key_values};

fn holds(omit: &Text, value: &Value) -> bool {
    let mut items = value.as_map().into_iter().flat_map(Map::values).chain(value.as_list().into_iter().flatten());
    value.as_text() == Some(omit) || items.any(|item| holds(omit, item))
}

/// `args` without the entries whose value is `omit`, at any depth.
fn without(omit: &Text, args: &Map) -> Map {
    fn clean(omit: &Text, value: &Value) -> Value {
        match value {
            // A new container would lose the mark.
            _ if value.has_volatile_shape() && !holds(omit, value) => value.clone(),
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
            match self.template(computed)? {
                Value::Map(computed) => args.update(&computed),
                Value::Text(line) => args.update(&parse_key_values(&line, false)?),
                other => {
                    return Err(Error::evaluation(format!(
                        "the arguments must be a mapping, not {}",
                        other.type_name()
                    )));
                }
            }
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
                assertions.as_str().is_some_and(|text| text.starts_with("{{") && text.ends_with("}}"));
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
        for defaults in self.at.inherited(|keywords| &keywords.module_defaults) {
            let defaults = defaults.as_map().cloned().map_or_else(|| self.mapping(defaults, "module_defaults"), Ok)?;
            for (name, args) in &defaults {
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
        let mut args = Map::new();
        for defaults in of_groups.values().chain(&of_module) {
            args.update(&self.mapping(defaults, "an entry of module_defaults")?);
        }
        Ok(args)
    }

    pub(super) fn environment(&self) -> Result<Map> {
        let mut all = Map::new();
        for environment in self.at.inherited(|keywords| &keywords.environment) {
            match self.template(environment) {
                // Facts are gathered before the variables that a play's `environment` uses exist.
                Err(error)
                    if error.read().is_some() && matches!(self.at.task.short_action(), "setup" | "gather_facts") => {}
                value => {
                    for part in listed(&value?) {
                        let refuse =
                            || Error::evaluation(format!("environment must be a mapping, not {}", part.type_name()));
                        all.update(part.as_map().ok_or_else(refuse)?);
                    }
                }
            }
        }
        Ok(self.omitting(all))
    }

    /// A keyword's value, unless it is null or `omit`.
    pub(super) fn evaluate(&self, written: Option<&Value>) -> Result<Option<Value>> {
        let value = written.map(|value| self.template(value)).transpose()?;
        Ok(value
            .filter(|value| !value.is_none() && (value.as_text().is_none() || value.as_text() != self.run.omit.get())))
    }

    fn typed<T>(
        &self,
        keyword: &str,
        written: Option<&Value>,
        kind: &str,
        read: fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let refuse = |value: &Value| Error::evaluation(format!("{keyword} must be {kind}, not {:?}", value.masked()));
        self.evaluate(written)?.map(|value| read(&value).ok_or_else(|| refuse(&value))).transpose()
    }

    pub(super) fn boolean(&self, keyword: &str, written: Option<&Value>) -> Result<Option<bool>> {
        self.typed(keyword, written, "a boolean", Value::as_option_bool)
    }

    pub(super) fn number(&self, keyword: &str, written: Option<&Value>) -> Result<Option<f64>> {
        self.typed(keyword, written, "a number", |value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()))
    }

    /// A number of seconds above zero.
    pub(super) fn seconds(&self, keyword: &str, written: Option<&Value>) -> Result<Option<Duration>> {
        Ok(self.number(keyword, written)?.filter(|seconds| *seconds > 0.0).map(to_duration))
    }

    /// An inherited keyword such as `no_log`.
    pub(super) fn flag(&self, keyword: &str) -> Result<Option<bool>> {
        self.boolean(keyword, self.at.setting(keyword))
    }

    /// Whether the task has `no_log`. One that cannot be evaluated, or is being evaluated, falls on the safe side.
    pub(super) fn has_no_log(&self) -> bool {
        self.is_evaluating_no_log
            || !Self { is_evaluating_no_log: true, ..*self }.flag("no_log").is_ok_and(|flag| flag != Some(true))
    }

    /// Refuses a task that is meant for another host or user, which would otherwise run here unnoticed.
    pub(super) fn require_local(&self) -> Result<()> {
        let text =
            |keyword: &str| Ok::<_, Error>(self.evaluate(self.at.setting(keyword))?.map(|value| value.to_text()));
        let unsupported = |what: String| {
            Err(Error::evaluation(format!("{what} is not supported: tasks run in the operator's own process")))
        };
        if let Some(host) = text("delegate_to")?.filter(|host| !host.is_empty() && !is_local(host)) {
            return unsupported(format!("delegate_to: {}", host.masked()));
        }
        // The implicit localhost's own connection beats the keyword, unless it names a way into a pod.
        if let Some(connection) =
            text("connection")?.filter(|name| !matches!(builtin_name(name), "local" | "ssh" | "smart"))
        {
            return unsupported(format!("connection: {}", connection.masked()));
        }
        if self.at.task.action == Action::Module && self.flag("become")? == Some(true) {
            let user = text("become_user")?.unwrap_or_else(|| "root".into());
            let wanted = nix::unistd::User::from_name(&user).ok().flatten();
            if wanted.is_none_or(|wanted| wanted.uid != nix::unistd::geteuid()) {
                return unsupported(format!("becoming the user {}", user.masked()));
            }
        }
        Ok(())
    }
}

/// Seconds as a duration, of at most a century so that it can be added to the clock.
pub(super) fn to_duration(seconds: f64) -> Duration {
    const CENTURY: f64 = 100.0 * 365.0 * 86_400.0;
    Duration::try_from_secs_f64(seconds.min(CENTURY)).unwrap_or_default()
}
