//! Gives each name a slot, by Jinja's scoping rules.
//!
//! A scope is surveyed first, for every name that it reads or sets, and only then are the scopes inside it entered. So
//! a loop sees a name that is set below it, and a variable that a scope and its loop both read is resolved once.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::analysis::Analysis;
use crate::jinja::tree::{
    AssignTarget, Body, Expr, FileUse, Function, Load, Loop, Missing, Name, Slot, Statement, StatementKind, Visible,
};
use crate::{Read, Text};

/// Binds the names of a template and of its blocks.
pub(super) fn bind(root: &mut Function, blocks: &mut [Function], analysis: Option<&mut Analysis>) {
    let mut binder = Binder { scopes: Vec::new(), slots: Vec::new(), top_level: Vec::new(), analysis };
    binder.function(root, Role::Template);
    blocks.iter_mut().for_each(|block| binder.function(block, Role::Block));
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Template,
    Block,
    Macro,
}

struct Symbol {
    index: usize,
    /// `None` for a parameter.
    load: Option<Load>,
    is_set: bool,
    is_read: bool,
    /// Whether some assignment comes before the statement that is being bound.
    was_assigned: bool,
}

struct Scope {
    symbols: IndexMap<Text, Symbol, foldhash::fast::RandomState>,
    /// How many functions lie around it.
    level: usize,
    is_top_level: bool,
}

struct Binder<'a> {
    scopes: Vec<Scope>,
    /// The slots taken in each open function.
    slots: Vec<usize>,
    /// The names that the template sets at its top level, which its blocks can read.
    top_level: Vec<Text>,
    analysis: Option<&'a mut Analysis>,
}

impl Binder<'_> {
    fn open(&mut self, is_top_level: bool) {
        self.scopes.push(Scope { symbols: IndexMap::default(), level: self.slots.len(), is_top_level });
    }

    fn close(&mut self, body: &mut Body) {
        let symbols = self.scopes.pop().into_iter().flat_map(|scope| scope.symbols.into_values());
        body.loads = symbols.filter_map(|symbol| Some((symbol.index, symbol.load?))).collect();
    }

    fn find(&mut self, name: &str) -> Option<(Slot, &mut Symbol)> {
        let level = self.slots.len();
        self.scopes.iter_mut().rev().find_map(|scope| {
            let symbol = scope.symbols.get_mut(name)?;
            Some((Slot { up: level - scope.level, index: symbol.index }, symbol))
        })
    }

    fn own(&mut self, name: &str) -> Option<&mut Symbol> {
        self.scopes.last_mut()?.symbols.get_mut(name)
    }

    fn define(&mut self, name: &Text, load: Option<Load>, is_set: bool) {
        if let (Some(scope), Some(slots)) = (self.scopes.last_mut(), self.slots.last_mut()) {
            let was_assigned = !matches!(load, Some(Load::Variable(..)));
            scope.symbols.insert(name.clone(), Symbol { index: *slots, load, is_set, is_read: false, was_assigned });
            *slots += 1;
        }
    }

    /// The slot of a parameter that Jinja supplies only to code that reads it.
    fn slot_if_read(&mut self, name: &str) -> Option<usize> {
        self.own(name).filter(|symbol| symbol.is_read).map(|symbol| symbol.index)
    }

    fn declare(&mut self, target: &mut AssignTarget) {
        match target {
            AssignTarget::Name(name, _) | AssignTarget::Attribute(name, _) => self.declare_name(name),
            AssignTarget::Unpack(targets) => targets.iter_mut().for_each(|target| self.declare(target)),
        }
    }

    fn declare_name(&mut self, name: &mut Name) {
        self.define(&name.read.name, None, true);
        name.slot = self.find(&name.read.name).map(|(slot, _)| slot).unwrap_or_default();
    }

    fn survey_name(&mut self, Name { read: Read { name, .. }, line, .. }: &Name) {
        if self.find(name).is_none() {
            self.define(name, Some(Load::Variable(name.clone(), *line)), false);
        }
    }

    fn survey_expression(&mut self, expression: &mut Expr) {
        expression.walk(&mut |part| {
            if let Expr::Name(name) = part {
                self.survey_name(name);
            }
        });
    }

    fn survey_target(&mut self, target: &AssignTarget, in_branch: bool) {
        match target {
            AssignTarget::Name(Name { read, line, .. }, _) => match self.own(&read.name) {
                Some(symbol) => symbol.is_set = true,
                None => {
                    let load = match self.find(&read.name) {
                        Some((outer, _)) => Load::Outer(outer),
                        None if in_branch => Load::Variable(read.name.clone(), *line),
                        None => Load::Nothing,
                    };
                    self.define(&read.name, Some(load), true);
                }
            },
            AssignTarget::Attribute(name, _) => self.survey_name(name),
            AssignTarget::Unpack(targets) => targets.iter().for_each(|target| self.survey_target(target, in_branch)),
        }
    }

    fn survey(&mut self, statements: &mut [Statement], in_branch: bool) {
        use StatementKind as Kind;
        for statement in statements {
            match &mut statement.kind {
                Kind::Print(value)
                | Kind::Do(value)
                | Kind::For(value, _)
                | Kind::Call(value, _)
                | Kind::Extends(value)
                | Kind::Capture(None, value, _)
                | Kind::Include(FileUse { name: value, .. }, _) => self.survey_expression(value),
                Kind::Set(target, value)
                | Kind::Capture(Some(target), value, _)
                | Kind::Import(FileUse { name: value, .. }, target) => {
                    self.survey_expression(value);
                    self.survey_target(target, in_branch);
                }
                Kind::ImportNames(file, names) => {
                    self.survey_expression(&mut file.name);
                    names.iter().for_each(|(_, target)| self.survey_target(target, in_branch));
                }
                Kind::If(branches, otherwise) => {
                    for (_, test, branch) in branches {
                        self.survey_expression(test);
                        self.survey(branch, true);
                    }
                    self.survey(otherwise, true);
                }
                Kind::With(assignments, _) => {
                    assignments.iter_mut().for_each(|(_, value)| self.survey_expression(value))
                }
                Kind::Macro(target, _) => self.survey_target(target, in_branch),
                Kind::Text(_) | Kind::Block(..) | Kind::Break | Kind::Continue => {}
            }
        }
    }

    /// Binds a read, and says whether it goes to the task's variables.
    fn read(&mut self, name: &mut Name) -> bool {
        let Some((slot, symbol)) = self.find(&name.read.name) else { return false };
        name.slot = slot;
        symbol.is_read = true;
        !symbol.was_assigned && !self.top_level.contains(&name.read.name)
    }

    fn expression(&mut self, expression: &mut Expr) {
        expression.walk(&mut |part| {
            let is_variable = if let Expr::Name(name) = part { self.read(name) } else { false };
            if let Some(analysis) = &mut self.analysis {
                analysis.note(part, is_variable);
            }
        });
    }

    fn assign(&mut self, target: &mut AssignTarget) {
        match target {
            AssignTarget::Name(name, is_top_level) => {
                *is_top_level = self.scopes.last().is_some_and(|scope| scope.is_top_level);
                if let Some((slot, symbol)) = self.find(&name.read.name) {
                    name.slot = slot;
                    symbol.was_assigned = true;
                }
            }
            AssignTarget::Attribute(name, _) => drop(self.read(name)),
            AssignTarget::Unpack(targets) => targets.iter_mut().for_each(|target| self.assign(target)),
        }
    }

    fn visible(&self) -> Visible {
        let level = self.slots.len();
        let mut visible = IndexMap::<_, _, foldhash::fast::RandomState>::default();
        for scope in &self.scopes {
            let set = scope.symbols.iter().filter(|(_, symbol)| symbol.is_set);
            visible.extend(
                set.map(|(name, symbol)| (name.clone(), Slot { up: level - scope.level, index: symbol.index })),
            );
        }
        visible.into_iter().collect()
    }

    fn file_name(&mut self, name: &mut Expr, is_required: bool) {
        self.expression(name);
        if let Some(analysis) = &mut self.analysis {
            analysis.note_file(name, is_required);
        }
    }

    fn file(&mut self, file: &mut FileUse, is_required: bool) {
        self.file_name(&mut file.name, is_required);
        if let Some(context) = &mut file.context {
            *context = self.visible();
        }
    }

    /// Surveys and binds the statements of the scope that is open.
    fn contents(&mut self, body: &mut Body) {
        self.survey(&mut body.statements, false);
        self.statements(&mut body.statements);
    }

    fn scope<'t>(&mut self, parameters: impl IntoIterator<Item = &'t mut AssignTarget>, body: &mut Body) {
        self.open(false);
        parameters.into_iter().for_each(|target| self.declare(target));
        self.contents(body);
        self.close(body);
    }

    fn statements(&mut self, statements: &mut [Statement]) {
        statements.iter_mut().for_each(|statement| self.statement(&mut statement.kind));
    }

    fn statement(&mut self, statement: &mut StatementKind) {
        use StatementKind as Kind;
        match statement {
            Kind::Text(_) | Kind::Break | Kind::Continue | Kind::Block(_, None) => {}
            Kind::Print(value) | Kind::Do(value) => self.expression(value),
            Kind::If(branches, otherwise) => {
                for (_, test, branch) in branches {
                    self.expression(test);
                    self.statements(branch);
                }
                self.statements(otherwise);
            }
            Kind::For(items, definition) => {
                self.expression(items);
                self.analysis.iter_mut().for_each(|analysis| analysis.enter_loop(&definition.target, items));
                Arc::get_mut(definition).into_iter().for_each(|definition| self.for_loop(definition));
                self.analysis.iter_mut().for_each(|analysis| analysis.leave_loop());
            }
            Kind::Set(target, value) => {
                self.expression(value);
                self.assign(target);
            }
            Kind::Capture(target, filter, body) => {
                self.scope([], body);
                self.expression(filter);
                target.iter_mut().for_each(|target| self.assign(target));
            }
            Kind::With(assignments, body) => {
                assignments.iter_mut().for_each(|(_, value)| self.expression(value));
                self.scope(assignments.iter_mut().map(|(target, _)| target), body);
            }
            Kind::Macro(target, function) => {
                self.assign(target);
                Arc::get_mut(function).into_iter().for_each(|function| self.function(function, Role::Macro));
            }
            Kind::Call(call, function) => {
                self.expression(call);
                Arc::get_mut(function).into_iter().for_each(|function| self.function(function, Role::Macro));
            }
            Kind::Block(_, Some(context)) => {
                self.find("loop").into_iter().for_each(|(_, symbol)| symbol.is_read = true);
                *context = self.visible();
            }
            Kind::Extends(name) => self.file_name(name, true),
            Kind::Include(file, missing) => self.file(file, matches!(missing, Missing::Fail)),
            Kind::Import(file, target) => {
                self.file(file, true);
                self.assign(target);
            }
            Kind::ImportNames(file, names) => {
                self.file(file, true);
                names.iter_mut().for_each(|(_, target)| self.assign(target));
            }
        }
    }

    fn for_loop(&mut self, definition: &mut Loop) {
        if definition.recursive.is_some() {
            self.slots.push(0);
        }
        if let Some((target, test, scope)) = &mut definition.filter {
            self.open(false);
            self.declare(target);
            self.survey_expression(test);
            self.expression(test);
            self.close(scope);
        }
        self.open(false);
        self.define(&"loop".into(), None, true);
        self.declare(&mut definition.target);
        self.contents(&mut definition.body);
        definition.state = self.slot_if_read("loop");
        self.close(&mut definition.body);
        self.scope([], &mut definition.otherwise);
        if definition.recursive.is_some() {
            definition.recursive = self.slots.pop();
        }
    }

    fn function(&mut self, function: &mut Function, role: Role) {
        self.slots.push(0);
        self.open(role == Role::Template);
        let supplied: &[&str] = match role {
            Role::Template => &["self"],
            Role::Block => &["self", "super"],
            Role::Macro => &["varargs", "kwargs", "caller"],
        };
        let is_parameter = |name: &str| function.parameters.iter().any(|(own, _)| own.read.name.as_str() == name);
        let supplied: Vec<_> = supplied.iter().copied().filter(|name| !is_parameter(name)).collect();
        supplied.iter().for_each(|name| self.define(&(*name).into(), None, false));
        function.parameters.iter_mut().for_each(|(name, _)| self.declare_name(name));
        for default in function.parameters.iter_mut().filter_map(|(_, default)| default.as_mut()) {
            self.survey_expression(default);
            self.expression(default);
        }
        self.contents(&mut function.body);
        [function.varargs, function.kwargs, function.caller, function.own_blocks, function.parent_block] =
            ["varargs", "kwargs", "caller", "self", "super"]
                .map(|name| self.slot_if_read(name).filter(|_| supplied.contains(&name)));
        if role == Role::Template {
            self.top_level = self.visible().into_iter().map(|(name, _)| name).collect();
        }
        self.close(&mut function.body);
        function.slots = self.slots.pop().unwrap_or_default();
    }
}
