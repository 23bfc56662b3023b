//! Finds the facts that are read before any task has set them, and the variables that nothing sets.

use std::collections::{BTreeMap, HashMap};

use rolecall_template::analysis::{Guard, VariableUse};
use rolecall_template::{Text, Value};

use super::source::Place;
use super::{Finding, Linter, Severity, Unset};
use crate::model::Action;
use crate::run::order::{Inputs, may_assign};
use crate::run::scope::TaskScope;

/// One read of one variable by one task.
pub(super) struct Reading {
    pub(super) task: usize,
    pub(super) used: VariableUse,
    pub(super) place: Place,
    /// Whether a file gives the variable a value there.
    pub(super) is_given: bool,
    pub(super) in_condition: bool,
    pub(super) in_file: bool,
    pub(super) is_guess: bool,
}

impl Linter<'_> {
    pub(super) fn judge_reads(&mut self) {
        let all = std::mem::take(&mut self.reads);
        let mut by_name: BTreeMap<&Text, Vec<&Reading>> = BTreeMap::new();
        all.iter().for_each(|read| by_name.entry(&read.used.name).or_default().push(read));
        let mut setters: HashMap<Text, Vec<usize>> = HashMap::new();
        for (index, visit) in self.visits.iter().enumerate() {
            let task = &visit.placed.task;
            let facts = task.args.keys().filter(|_| task.action == Action::SetFact).map(Value::to_text);
            facts.chain(task.register.clone()).for_each(|name| setters.entry(name).or_default().push(index));
            let loop_names = ["loop_var", "index_var"].iter().filter_map(|key| task.loop_control.get(key));
            self.lint.variables.extend(loop_names.chain(task.keywords.vars.keys()).map(Value::to_text));
        }
        self.lint.variables.extend(setters.keys().cloned().chain(["item".into(), "ansible_loop".into()]));

        for (name, reads) in by_name {
            let Some(first) = reads.first() else { continue };
            let location = self.locate(first.task, &first.place, first.used.line, name);
            self.lint.reads.insert(name.clone(), location.clone());
            if let Some(setters) = setters.get(name) {
                self.judge_order(name, &reads, setters);
            } else if !first.is_guess && !self.lint.variables.contains(name) && !reads.iter().any(|read| read.is_given)
            {
                let is_guarded = reads.iter().any(|read| read.used.guard != Guard::None);
                self.lint.unset.insert(name.clone(), Unset { location, is_guarded });
            }
        }
    }

    fn judge_order(&mut self, name: &Text, reads: &[&Reading], setters: &[usize]) {
        let scope_of = |index: usize| TaskScope::new(self.run, &self.visits[index].placed);
        // Nothing says when a handler runs, or where a guessed file belongs.
        let is_ordered = |index: usize| !self.visits[index].is_guess && !self.visits[index].placed.frame.is_handler;
        let Some(&setter) = setters.first().filter(|_| setters.iter().all(|index| is_ordered(*index))) else { return };
        let task = &self.visits[setter].placed.task;
        let is_tested = |index| reads.iter().any(|read| read.task == index && read.used.guard == Guard::DefinedTest);
        let loops = |index: usize| {
            let includes = self.enclosing(self.visits[index].include);
            includes.filter(|include| self.visits[*include].placed.task.looping.is_some()).last()
        };
        let is_early = |read: &&&Reading| {
            let needs_sibling = task.action == Action::SetFact && read.used.guard == Guard::None && !read.in_condition;
            (read.task < setter || (read.task == setter && needs_sibling && !is_tested(setter)))
                && !read.is_given
                && !read.is_guess
                && is_ordered(read.task)
                && (read.used.guard == Guard::None || loops(setter).is_none() || loops(setter) != loops(read.task))
        };
        let mut early: Vec<&Reading> = reads.iter().filter(is_early).copied().collect();
        // A task that asks whether its own fact is set yet expects that it is not.
        if early.is_empty() || Inputs::of_conditions(&scope_of(setter)).names.contains(name) {
            return;
        }
        let first_doubt = (0..setter).find(|index| may_assign(&scope_of(*index), name)).unwrap_or(setter);
        early.retain(|read| read.task <= first_doubt);

        let is_served = |read: &&&Reading| {
            let visit = &self.visits[read.task];
            let reader = &visit.placed.task;
            let feeds_object = reader.short_action() == "k8s" && reader.args.get_str("state") != Some("absent");
            let qualifies = match read.used.guard {
                _ if read.in_condition || read.task == setter => false,
                Guard::None => !is_tested(read.task),
                Guard::Default => read.in_file && feeds_object,
                Guard::DefinedTest => false,
            };
            qualifies && self.run.would_compute_early(name, &visit.placed, &visit.cursors)
        };
        let served = early.iter().find(is_served);
        let Some(read) = served.or(early.first()) else { return };
        let help = match read.used.guard {
            _ if served.is_some() => {
                "Rolecall computes it early for this read, where Ansible finds it undefined; move the set_fact up"
            }
            _ if read.task == setter => "a set_fact cannot see its own facts; use two tasks",
            Guard::None if !is_tested(read.task) => {
                "it cannot be computed early, so this read fails unless the object gives it"
            }
            _ => "it cannot be computed early, so this read finds it undefined unless the object gives it",
        };
        let key = if task.register.as_ref() == Some(name) { format!("register: {name}") } else { format!("{name}:") };
        let set_at = self.sources.within(&task.info.location, &key).unwrap_or_else(|| task.info.location.clone());
        let location = self.locate(read.task, &read.place, read.used.line, name);
        let finding =
            Finding::new(Severity::Warning, "early-read", format!("'{name}' is read before it is set"), location);
        let related = Some((set_at, "it is set here, later in the run".to_owned()));
        self.report(Finding { related, variable: Some(name.clone()), ..finding.help(help) });
    }
}
