//! Follows what a task reads into lazy variables, once for all the tasks that would find the same there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::analysis::{Analysis, Guard, VariableUse};
use rolecall_template::{Scope, Text, Value, Variable};

use super::PartRead;
use super::facts::Reading;
use super::inspect::{Inspection, Stance, Subject};
use super::source::Place;
use crate::model::builtin_name;
use crate::run::frame::{Frame, Placed, PlayScope, RoleInstance};

/// Variables that only name each other may do so in a circle.
const MAX_ALIASES: usize = 8;

/// Something that an inspection goes into.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// A variable, or the part of it below these keys.
    Variable(Text, Vec<Option<Text>>),
    Template(PathBuf),
    /// The objects in a variable.
    Objects(Text),
}

/// What decides the variables and files that a task sees.
#[derive(PartialEq, Eq, Hash)]
enum View {
    Task(usize),
    Frame(*const Frame),
    Role(*const PlayScope, Option<*const RoleInstance>, Vec<Arc<Path>>),
}

/// The steps that have been taken.
#[derive(Default)]
pub(super) struct Followed {
    views: HashMap<View, usize>,
    steps: HashSet<(usize, Stance, Step)>,
    /// The variables whose other keys have been followed, by role and by whether the task is skipped.
    asides: HashSet<(Option<*const RoleInstance>, Text, bool)>,
    /// The files whose objects have been noted.
    pub(super) manifests: HashSet<PathBuf>,
}

impl Followed {
    pub(super) fn view_of(&mut self, index: usize, placed: &Placed) -> usize {
        let (task, frame) = (&placed.task, &placed.frame);
        let view = if task.looping.is_some() || !task.keywords.vars.is_empty() {
            View::Task(index)
        } else if frame.keywords.vars.is_empty() && frame.include_params.is_empty() {
            View::Role(Rc::as_ptr(&frame.play), frame.role.as_ref().map(Rc::as_ptr), frame.search_path.clone())
        } else {
            View::Frame(Rc::as_ptr(frame))
        };
        let next = self.views.len();
        *self.views.entry(view).or_insert(next)
    }
}

/// The deepest part of `value` that `keys` are known to lead to, and how many of them that takes.
fn part_of<'v>(value: &'v Value, keys: &[Option<Text>]) -> (&'v Value, usize) {
    match keys.first().and_then(|key| value.as_map()?.get(key.as_ref()?)) {
        Some(inner) => {
            let (part, depth) = part_of(inner, &keys[1..]);
            (part, depth + 1)
        }
        None => (value, 0),
    }
}

impl Inspection<'_, '_> {
    /// Whether no task with the same view has taken `step` yet. It counts as taken from now on.
    pub(super) fn is_new(&mut self, step: Step) -> bool {
        self.linter.followed.steps.insert((self.view, self.stance, step))
    }

    pub(super) fn variables(&mut self, analysis: &Analysis, place: &Place) {
        let in_alias = std::mem::take(&mut self.in_alias);
        let is_read = !self.stance.is_skipped;
        for used in analysis.variables.iter().chain(&analysis.items).filter(|_| is_read) {
            self.note_part(used, place, in_alias);
        }
        let is_queried = analysis.filters.iter().any(|filter| filter.name.ends_with("json_query"));
        analysis.variables.iter().for_each(|used| self.variable(used, place, is_queried));
    }

    /// The value that a file gives a variable.
    fn lazy_value(&self, name: &Text) -> Option<Value> {
        match self.scope.variable(name)? {
            Variable::Raw(value) if !self.scope.run.options.extra_vars.contains(name) => Some(value),
            _ => None,
        }
    }

    /// `is_queried` says that a query picks from the variable, so that nobody knows which part is used.
    fn variable(&mut self, used: &VariableUse, place: &Place, is_queried: bool) {
        let reading = Reading {
            task: self.index,
            used: used.clone(),
            place: place.clone(),
            is_given: self.scope.variable(&used.name).is_some(),
            stance: self.stance,
            is_guess: self.linter.is_guess,
        };
        if !self.stance.is_skipped {
            self.linter.reads.push(reading);
        }
        let Some(value) = self.lazy_value(&used.name) else { return };
        let (place, (part, depth)) = (Place::Variable(used.name.clone()), part_of(&value, &used.keys));
        if self.stance.needs_api && !self.stance.is_aside && self.is_new(Step::Objects(used.name.clone())) {
            self.manifests_in(part, &place);
        }
        let (was_aside, alias) = (self.stance.is_aside, self.alias(part));
        // One key of a tree that is put together from others may come from any of them.
        let picks_key = used.keys.get(depth).is_some_and(Option::is_some)
            && alias.as_ref().is_none_or(|alias| self.lazy_value(&alias.name).is_some());
        self.stance.is_aside |= is_queried || picks_key;
        if part.needs_templating() && self.is_new(Step::Variable(used.name.clone(), used.keys[..depth].to_vec())) {
            self.in_alias = alias.is_some();
            self.value(part, &place);
            self.in_alias = false;
        }
        // Ansible evaluates the whole of a variable, so a fault in any key is this task's too.
        let role = self.scope.at.frame.role.as_ref().map(Rc::as_ptr);
        let is_own = || self.scope.at.task.keywords.vars.contains(&used.name);
        if depth > 0
            && value.needs_templating()
            && (is_own() || self.linter.followed.asides.insert((role, used.name.clone(), self.stance.is_skipped)))
        {
            self.stance.is_aside = true;
            if self.is_new(Step::Variable(used.name.clone(), Vec::new())) {
                self.value(&value, &place);
            }
        }
        self.stance.is_aside = was_aside;
    }

    /// The variable that `value` is only another name for, as in `{{ user }}` or `{{ spec.user | default({}) }}`.
    fn alias(&mut self, value: &Value) -> Option<VariableUse> {
        let text = value.as_text()?;
        let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim();
        let path = inside.split('|').next()?.trim();
        let analysis = self.analyse(Subject::Text(text.clone())).ok()?;
        let is_plain = analysis.filters.iter().all(|filter| matches!(filter.name.as_str(), "default" | "d"))
            && path.chars().all(|letter| letter.is_alphanumeric() || "_.[]'\"".contains(letter));
        match analysis.variables.as_slice() {
            [only] if is_plain && path.starts_with(only.name.as_str()) => Some(only.clone()),
            _ => None,
        }
    }

    /// The list that `name` is an item of, if it is the variable of the task's loop.
    fn looped_over(&mut self, name: &str) -> Option<VariableUse> {
        let task = &self.scope.at.task;
        let looping =
            task.looping.as_ref().filter(|_| task.loop_control.get_str("loop_var").unwrap_or("item") == name)?;
        let is_plain = looping.lookup.as_ref().is_none_or(|lookup| builtin_name(lookup) == "items");
        let mut list = self.alias(&looping.source).filter(|_| is_plain)?;
        list.keys.push(None);
        Some(list)
    }

    /// Notes which part of a variable is read, and of each variable that it is only another name for.
    fn note_part(&mut self, used: &VariableUse, place: &Place, in_alias: bool) {
        let Stance { in_condition, is_aside, .. } = self.stance;
        let is_used = !(in_alias || in_condition || is_aside) && used.guard != Guard::DefinedTest;
        let word = used.keys.iter().flatten().find(|key| key.contains(char::is_uppercase)).unwrap_or(&used.name);
        let (mut name, mut keys) = (used.name.clone(), used.keys.clone());
        for _ in 0..MAX_ALIASES {
            let value = self.lazy_value(&name);
            let known = self.linter.lint.parts.get_mut(&name).and_then(|parts| parts.get_mut(&keys));
            if let Some(known) = known {
                known.is_used |= is_used;
            } else {
                let location = self.linter.locate(self.index, place, used.line, word);
                let read = PartRead { location, is_used, is_given: value.is_some() };
                self.linter.lint.parts.entry(name.clone()).or_default().insert(keys.clone(), read);
            }
            let named = self.looped_over(&name).map(|list| (list, 0)).or_else(|| {
                let (part, depth) = part_of(value.as_ref()?, &keys);
                Some((self.alias(part)?, depth))
            });
            let Some((other, depth)) = named else { return };
            (name, keys) = (other.name, [&other.keys, &keys[depth..]].concat());
        }
    }
}
