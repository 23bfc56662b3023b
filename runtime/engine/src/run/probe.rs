//! Works out computed names from defaults and literal loops, with no way to run or change anything.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use rolecall_template::{Error, Map, Result, Scope, Templar, Text, Value, Variable, wildcard};

use crate::model::{builtin_name, listed};
use crate::run::order::Inputs;
use crate::run::scope::TaskScope;
use crate::{Context, Effects, normalize_path};

/// A loop of more items than this is over data, not over the names of files.
const MAX_ITERATIONS: usize = 200;

/// A task's variables without its plugins. The files that it is asked to look up are noted, and read as empty.
pub(crate) struct Probe<'a> {
    scope: TaskScope<'a>,
    /// Each lookup of a file or a command, with its term.
    asked: RefCell<Vec<(Text, Text)>>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(scope: TaskScope<'a>) -> Self {
        Self { scope, asked: RefCell::default() }
    }

    fn templar(&self) -> Templar<'_> {
        Templar::new(&self.scope.run.engine.environment, self)
    }

    pub(crate) fn template(&self, value: &Value) -> Result<Value> {
        self.templar().template(value)
    }

    /// The loop variables of each of the task's items, or one empty set where it has no loop that can be known.
    pub(crate) fn iterations(scope: TaskScope<'_>) -> Vec<Map> {
        let known = scope.at.task.looping.as_ref().and_then(|looping| {
            let probe = Probe::new(scope);
            let mut items = probe.template(&looping.source).ok()?;
            if let Some(lookup) = &looping.lookup {
                items = probe.lookup(lookup, listed(&items), &Map::new(), &probe.templar()).ok()?.into();
            }
            let control = &scope.at.task.loop_control;
            let names = ["loop_var", "index_var", "extended", "extended_allitems"];
            let is_plain = !names.iter().filter_map(|key| control.get(key)).any(Value::needs_templating);
            let variables = is_plain.then(|| scope.loop_variables().ok()).flatten()?;
            let count = items.as_list()?.len().min(MAX_ITERATIONS);
            (count > 0).then(|| (0..count).map(|index| variables.of(&items, index)).collect())
        });
        known.unwrap_or_else(|| vec![Map::new()])
    }

    /// What `written` comes to for each item, where that can be known.
    pub(crate) fn values(scope: TaskScope<'_>, written: &Value) -> Vec<Value> {
        if !written.needs_templating() {
            return vec![written.clone()];
        }
        let value = |variables: &Map| Probe::new(scope.with(variables)).template(written).ok();
        Self::iterations(scope).iter().filter_map(value).collect()
    }

    /// The `template`, `file`, `pipe` and `lines` lookups that evaluating `text` makes, with their terms.
    pub(crate) fn looked_up(scope: TaskScope<'_>, text: &Text) -> Vec<(Text, Text)> {
        let asked = |variables: &Map| {
            let probe = Probe::new(scope.with(variables));
            // What follows the lookup may well fail on the empty answer.
            drop(probe.template(&text.clone().into()));
            probe.asked.take()
        };
        Self::iterations(scope).iter().flat_map(asked).collect()
    }

    /// Whether `written` can come to nothing but its [`Self::values`], and each of them is used.
    pub(crate) fn is_exact(scope: TaskScope<'_>, written: &Value) -> bool {
        let task = &scope.at.task;
        let item = task.loop_control.get_str("loop_var").unwrap_or("item");
        let has_fixed_items = task.looping.as_ref().is_some_and(|looping| {
            let is_plain = looping.lookup.as_ref().is_none_or(|name| matches!(builtin_name(name), "items" | "list"));
            is_plain && !looping.source.needs_templating() && !Inputs::of_conditions(&scope).names.contains(item)
        });
        let is_fixed =
            |name: &Text| matches!(&**name, "role_path" | "playbook_dir") || (has_fixed_items && &**name == item);
        !written.needs_templating() || {
            let names = Inputs::of_values([written], &scope).names;
            !names.is_empty() && names.iter().all(is_fixed)
        }
    }
}

impl Scope for Probe<'_> {
    fn variable(&self, name: &str) -> Option<Variable> {
        self.scope.variable(name)
    }

    fn variable_names(&self) -> Vec<Text> {
        self.scope.variable_names()
    }

    fn lookup(&self, name: &str, terms: &[Value], options: &Map, templar: &Templar<'_>) -> Result<Vec<Value>> {
        let short = builtin_name(name);
        if matches!(short, "template" | "file" | "pipe" | "lines") {
            self.asked.borrow_mut().extend(terms.iter().map(|term| (short.into(), term.to_text())));
        }
        match short {
            "template" | "file" => Ok(vec![Text::data("").into()]),
            _ => match self
                .scope
                .run
                .engine
                .registry
                .lookup(name)
                .filter(|lookup| lookup.effects(terms) == Effects::NONE)
            {
                Some(lookup) => lookup.run(terms, options, &Context { site: &self.scope.site(), templar }),
                None => Err(Error::lookup(format!("the lookup '{name}' needs a run"))),
            },
        }
    }
}

/// The paths below `folder` that `name` may come to, whatever its templates give. A `*` stands for any text too.
pub(crate) fn matching(folder: &Path, name: &str) -> Vec<PathBuf> {
    let (mut pattern, mut rest) = (String::new(), name.trim());
    while let Some((fixed, inside)) = rest.split_once('{') {
        pattern.extend([fixed, "*"]);
        // Between statements there may be anything.
        let end = if inside.starts_with('%') { inside.rsplit_once('}') } else { inside.split_once("}}") };
        rest = end.map_or("", |(_, after)| after);
    }
    pattern += rest;
    if pattern.starts_with(['/', '~']) {
        return Vec::new();
    }
    wildcard::expand(folder, &pattern).iter().map(|path| normalize_path(path)).collect()
}
