//! Lays tasks out in the order that they would run, with every branch taken and includes resolved where they can be.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Map, Text, Value};

use super::inputs::Inputs;
use crate::model::{Action, Task, builtin_name};
use crate::run::Run;
use crate::run::expand::Expansion;
use crate::run::frame::{Node, Placed};
use crate::run::scope::TaskScope;

/// Looking ahead stops following includes after this many tasks, so that it stays cheap beside the run itself.
const MAX_TASKS: usize = 20_000;

/// A task that is still to come.
pub(super) struct Upcoming {
    pub(super) placed: Placed,
    /// The position of the include that would load it, if that has not run yet.
    pub(super) include: Option<usize>,
    /// Whether it may not be reached, or reached several times: it is in a `rescue` or a looped include.
    pub(super) is_unsure: bool,
    /// Whether what follows cannot be foreseen: it is a `meta` task, or an include that cannot be resolved.
    pub(super) is_barrier: bool,
}

pub(super) struct Outline<'a> {
    run: &'a Run<'a>,
    /// The task under way, if this is what follows it. An include whose inputs will yet change is then unresolvable.
    reader: Option<&'a Placed>,
    pub(super) tasks: Vec<Upcoming>,
}

impl<'a> Outline<'a> {
    /// The tasks that follow `reader`, which is the task under way.
    pub(super) fn ahead(run: &'a Run<'a>, reader: &'a Placed) -> Self {
        let mut outline = Self { run, reader: Some(reader), tasks: Vec::new() };
        if reader.task.action.is_include() {
            outline.tasks.push(Upcoming { placed: reader.clone(), include: None, is_unsure: true, is_barrier: true });
        }
        for cursor in run.cursors.borrow().iter().rev() {
            outline.walk(&cursor.nodes[cursor.next..], None, cursor.is_unsure);
        }
        outline
    }

    fn walk(&mut self, nodes: &[Node], include: Option<usize>, is_unsure: bool) {
        for node in nodes {
            match node {
                Node::Task(placed) => self.task(placed, include, is_unsure),
                Node::Block { body, rescue, always } => {
                    self.walk(body, include, is_unsure);
                    self.walk(rescue, include, true);
                    self.walk(always, include, is_unsure);
                }
                Node::Role { role, .. } if self.reader.is_some() && self.run.is_duplicate(role) => {}
                Node::Role { body, .. } => self.walk(body, include, is_unsure),
            }
        }
    }

    fn task(&mut self, placed: &Placed, include: Option<usize>, is_unsure: bool) {
        if self.reader.is_some() && TaskScope::new(self.run, placed).is_selected().is_ok_and(|is_selected| !is_selected)
        {
            return;
        }
        let action = placed.task.action;
        let included = action.is_include().then(|| self.resolve(placed, include));
        let is_barrier = action == Action::Meta || matches!(included, Some(None));
        self.tasks.push(Upcoming { placed: placed.clone(), include, is_unsure, is_barrier });
        if let Some(Some(nodes)) = included {
            self.walk(&nodes, Some(self.tasks.len() - 1), is_unsure || placed.task.looping.is_some());
        }
    }

    /// What an include would load, if that can be known without doing anything.
    fn resolve(&self, placed: &Placed, include: Option<usize>) -> Option<Vec<Node>> {
        let mut enclosing = std::iter::successors(include, |index| self.tasks[*index].include);
        if self.tasks.len() > MAX_TASKS
            || enclosing.any(|index| Arc::ptr_eq(&self.tasks[index].placed.task, &placed.task))
        {
            return None;
        }
        let (task, scope) = (&placed.task, TaskScope::new(self.run, placed));
        let written = task.args.iter().filter(|(key, _)| key.as_str() != Some("apply")).map(|(_, value)| value);
        let mut iterations = vec![Map::new()];
        // A loop matters here only if it chooses what is loaded.
        if written.clone().any(Value::needs_templating) {
            let looping = task.looping.as_ref();
            let inputs = Inputs::of_values(written.chain(looping.map(|looping| &looping.source)), &scope);
            let is_plain = looping
                .and_then(|looping| looping.lookup.as_ref())
                .is_none_or(|name| matches!(builtin_name(name), "items" | "list"));
            if inputs.is_impure
                || !is_plain
                || inputs.names.iter().any(|name| self.reader.is_some() && self.assigns(name, self.tasks.len()))
            {
                return None;
            }
            if let Some(looping) = looping {
                let (items, variables) = (scope.loop_items(looping).ok()?, scope.loop_variables().ok()?);
                iterations = (0..items.as_list()?.len()).map(|index| variables.of(&items, index)).collect();
            }
        }
        let (mut expansion, mut nodes) = (Expansion::new(self.run), Vec::new());
        for variables in &iterations {
            expansion
                .inclusion(placed, &scope.with(variables).inclusion_arguments().ok()?, variables, &mut nodes)
                .ok()?;
        }
        Some(nodes)
    }

    /// Whether the task under way, or one of the first `count` that follow it, may change the variable `name`.
    pub(super) fn assigns(&self, name: &str, count: usize) -> bool {
        self.assigners(name, count).next().is_some()
    }

    pub(super) fn assigners(&self, name: &str, count: usize) -> impl Iterator<Item = &Placed> {
        let is_fixed = self.run.options.extra_vars.contains(name) && !self.run.engine.settings.merge_hashes;
        let between = self.reader.into_iter().chain(self.tasks[..count].iter().map(|upcoming| &upcoming.placed));
        between.filter(move |placed| !is_fixed && may_assign(&TaskScope::new(self.run, placed), name))
    }
}

pub(crate) fn may_assign(scope: &TaskScope<'_>, name: &str) -> bool {
    let task = &scope.at.task;
    // A computed name may be anything that starts and ends as it does.
    let may_be = |key: &Value| match key.as_text() {
        Some(key) if key.is_template() => {
            name.starts_with(key.split('{').next().unwrap_or_default())
                && name.ends_with(key.rsplit('}').next().unwrap_or_default())
        }
        key => key.is_some_and(|key| **key == *name),
    };
    let in_file = || {
        let file = ["file", crate::ArgSpec::FREE_FORM]
            .iter()
            .find_map(|key| task.args.get(key)?.as_text())
            .filter(|file| !file.is_template());
        let variables = file
            .and_then(|file| scope.run.engine.variables_file(&scope.site().find_file("vars", file.trim()).ok()?).ok());
        variables.is_none_or(|variables| variables.contains(name))
    };
    task.register.as_deref() == Some(name)
        || match task.action {
            Action::SetFact => task.computed_args.is_some() || task.args.keys().any(may_be),
            Action::IncludeVars => task.args.get("name").map_or_else(in_file, may_be),
            Action::IncludeRole => task.args.get("public").is_some_and(|public| public.as_option_bool() != Some(false)),
            // A new group brings its `group_vars`.
            Action::Module if matches!(task.short_action(), "add_host" | "group_by") => true,
            Action::Module if matches!(task.short_action(), "setup" | "gather_facts") => {
                name.starts_with("ansible_") && !name.starts_with("ansible_operator")
            }
            _ => name.starts_with("ansible_failed_"),
        }
}

/// For each variable, the one `set_fact` in the whole run that assigns it; `None` where anything else does too.
pub(in crate::run) struct SetterIndex {
    setters: HashMap<Text, Option<Arc<Task>>>,
    /// Whether every include could be resolved, so that later tasks would find the same.
    is_complete: bool,
}

impl SetterIndex {
    pub(super) fn of(run: &Run<'_>) -> Rc<Self> {
        if let Some(index) = run.setters.borrow().clone() {
            return index;
        }
        let mut outline = Outline { run, reader: None, tasks: Vec::new() };
        run.roots.borrow().iter().for_each(|nodes| outline.walk(nodes, None, false));
        let is_resolved = |upcoming: &Upcoming| !(upcoming.is_barrier && upcoming.placed.task.action.is_include());
        let mut index = Self { setters: HashMap::new(), is_complete: outline.tasks.iter().all(is_resolved) };
        for Upcoming { placed, .. } in &outline.tasks {
            let (task, may_be_for_another_host) = (&placed.task, placed.setting("delegate_facts").is_some());
            for name in task.args.keys().filter(|_| task.action == Action::SetFact).filter_map(Value::as_text) {
                let setter = index.setters.entry(name.clone()).or_insert_with(|| Some(task.clone()));
                setter.take_if(|setter| may_be_for_another_host || setter.info.location != task.info.location);
            }
            index.setters.extend(task.register.clone().map(|name| (name, None)));
        }
        let index = Rc::new(index);
        if index.is_complete {
            run.setters.replace(Some(index.clone()));
        }
        index
    }

    pub(super) fn only_setter(&self, name: &str) -> Option<&Arc<Task>> {
        self.setters.get(name)?.as_ref()
    }
}
