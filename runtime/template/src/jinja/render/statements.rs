//! Runs statements.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cells::Cell;
use super::objects::{LoopState, Macro};
use super::{Closure, Output, Render};
use crate::jinja::tree::{Body, Expr, Function, Loop, Statement, StatementKind, Target};
use crate::python::{self, mutation};
use crate::{Error, List, Origin, Result, Text, Value, limits};

/// How a statement ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
}

impl Render<'_> {
    /// Enters a scope and runs it.
    pub(super) fn body(&mut self, body: &Body, output: &mut Output) -> Result<Flow> {
        self.load(body)?;
        self.statements(&body.statements, output)
    }

    pub(super) fn statements(&mut self, statements: &[Statement], output: &mut Output) -> Result<Flow> {
        for statement in statements {
            match self.templar.spend(1).and_then(|()| self.statement(&statement.kind, output)) {
                Ok(Flow::Next) => {}
                Ok(flow) => return Ok(flow),
                Err(error) => return Err(self.frame().place.program.locate(error, statement.line)),
            }
        }
        Ok(Flow::Next)
    }

    fn statement(&mut self, statement: &StatementKind, output: &mut Output) -> Result<Flow> {
        use StatementKind as Kind;
        let done = match statement {
            Kind::Text(text) => output.push_text(text),
            Kind::Print(_) if output.is_muted => Ok(()),
            Kind::Print(expression) => self.value(expression).and_then(|value| output.print(value, self.conversion)),
            Kind::Do(expression) => self.live(expression).map(drop),
            Kind::If(branches, otherwise) => return self.conditional(branches, otherwise, output),
            Kind::For(items, definition) => {
                return self.live(items).and_then(|items| self.start_loop(definition, items, output));
            }
            Kind::Set(target, expression) => self.live(expression).and_then(|value| self.assign(target, value)),
            Kind::Capture(target, filter, body) => return self.capture(target.as_ref(), filter, body, output),
            Kind::With(assignments, body) => return self.with(assignments, body, output),
            Kind::Macro(target, function) => self.define(function).and_then(|value| self.assign(target, value)),
            Kind::Call(call, function) => self.call_block(call, function).and_then(|value| output.push(value)),
            Kind::Block(_, _) if output.is_muted => Ok(()),
            Kind::Block(name, visible) => self.place_block(name, visible.as_ref(), output),
            Kind::Extends(name) => self.extend(name, output),
            Kind::Include(file, missing) => self.include(file, *missing, output),
            Kind::Import(file, target) => self.import(file, target),
            Kind::ImportNames(file, names) => self.import_names(file, names),
            Kind::Break => return Ok(Flow::Break),
            Kind::Continue => return Ok(Flow::Continue),
        };
        done.map(|()| Flow::Next)
    }

    fn conditional(
        &mut self,
        branches: &[(u32, Expr, Vec<Statement>)],
        otherwise: &[Statement],
        output: &mut Output,
    ) -> Result<Flow> {
        for (line, test, branch) in branches {
            if self.truth(test).map_err(|error| self.frame().place.program.locate(error, *line))? {
                return self.statements(branch, output);
            }
        }
        self.statements(otherwise, output)
    }

    pub(super) fn define(&mut self, function: &Arc<Function>) -> Result<Value> {
        Ok(Value::object(Macro { function: function.clone(), closure: self.closure()? }))
    }

    /// What was printed into `output`, as the value of a macro or a block.
    pub(super) fn join(&self, output: Output) -> Result<Value> {
        self.templar.admit(output.join(self.conversion, Origin::Role))
    }

    fn capture(&mut self, target: Option<&Target>, filter: &Expr, body: &Body, output: &mut Output) -> Result<Flow> {
        let mut printed = Output::default();
        let flow = self.body(body, &mut printed)?;
        if flow == Flow::Next {
            self.captured = self.join(printed)?;
            let value = self.value(filter)?;
            match target {
                Some(target) => self.assign(target, value)?,
                None => output.push(value)?,
            }
        }
        Ok(flow)
    }

    fn with(&mut self, assignments: &[(Target, Expr)], body: &Body, output: &mut Output) -> Result<Flow> {
        for (target, expression) in assignments {
            let value = self.live(expression)?;
            self.assign(target, value)?;
        }
        self.body(body, output)
    }

    pub(super) fn assign(&mut self, target: &Target, value: Value) -> Result<()> {
        match target {
            Target::Name(name, is_top_level) => {
                let value = self.thaw(value)?;
                if *is_top_level {
                    self.share(&name.read.name, &value);
                }
                self.store(name.slot.index, Some(value));
                Ok(())
            }
            Target::Attribute(name, attribute) => {
                let value = self.thaw(value)?;
                let namespace = self.slot(name.slot).and_then(Value::downcast::<Cell>).filter(|cell| cell.is_namespace);
                let namespace = namespace.ok_or_else(|| {
                    Error::evaluation(format!("cannot set an attribute of '{}', which is no namespace", name.read.name))
                })?;
                namespace.edit(|contents| mutation::set_item(contents, &attribute.clone().into(), value))
            }
            Target::Unpack(targets) => {
                let items = self.items(value)?;
                let (expected, found) = (targets.len(), items.len());
                if expected != found {
                    let problem = if found > expected { "too many" } else { "not enough" };
                    return Err(Error::evaluation(format!(
                        "{problem} values to unpack (expected {expected}, got {found})"
                    )));
                }
                targets.iter().zip(&items).try_for_each(|(target, item)| self.assign(target, item.clone()))
            }
        }
    }

    /// Lets blocks, included files and importers see a name that was set at the top level.
    fn share(&mut self, name: &Text, value: &Value) {
        let place = &self.frames[self.current].place;
        let context = &mut self.contexts[place.context];
        if place.program.shares_variables || context.is_imported || !context.blocks.is_empty() {
            context.variables.retain(|(own, ..)| own != name);
            context.variables.push((name.clone(), value.clone(), !name.starts_with('_')));
        }
    }

    /// The items of a live value.
    pub(super) fn items(&mut self, value: Value) -> Result<List> {
        let items = python::iterate(&self.cells.open(value, &self.templar)?)?;
        self.templar.spend(limits::cost_of(&Value::List(items.clone()))).map(|()| items)
    }

    fn start_loop(&mut self, definition: &Arc<Loop>, items: Value, output: &mut Output) -> Result<Flow> {
        match definition.recursive {
            Some(_) => {
                let closure = self.closure()?;
                output.push(self.recurse(definition, &closure, items, 0)?).map(|()| Flow::Next)
            }
            None => self.run_loop(definition, None, items, 0, output),
        }
    }

    pub(super) fn recurse(
        &mut self,
        definition: &Arc<Loop>,
        closure: &Closure,
        items: Value,
        depth: usize,
    ) -> Result<Value> {
        self.in_frame(self.reopen(closure)?, definition.recursive.unwrap_or_default(), |render| {
            let mut printed = Output::default();
            render.run_loop(definition, Some(closure), items, depth, &mut printed)?;
            render.join(printed)
        })
    }

    fn filter_items(&mut self, items: List, (target, test, scope): &(Target, Expr, Body)) -> Result<List> {
        self.load(scope)?;
        let mut kept = Vec::new();
        for item in &items {
            self.templar.spend(1)?;
            self.assign(target, item.clone())?;
            if self.truth(test)? {
                kept.push(item.clone());
            }
        }
        Ok(kept.into())
    }

    fn run_loop(
        &mut self,
        definition: &Arc<Loop>,
        closure: Option<&Closure>,
        subject: Value,
        depth: usize,
        output: &mut Output,
    ) -> Result<Flow> {
        let mut items = self.items(subject.clone())?;
        if let Some(filter) = &definition.filter {
            items = self.filter_items(items, filter)?;
        }
        let state = definition.state.map(|slot| {
            let recursion = closure.map(|closure| (definition.clone(), closure.clone()));
            let (index, last_seen) = Default::default();
            (slot, Arc::new(LoopState { items: items.clone().into(), index, depth, recursion, last_seen }))
        });
        if let Some((slot, state)) = &state {
            limits::check_nesting(crate::value::Summary::of(&state.items).depth())?;
            self.store(*slot, Some(Value::Object(state.clone())));
        }
        // As in Python, a plain loop over a list that is being changed follows the changes.
        let followed = Cell::of(&subject).filter(|_| state.is_none() && definition.filter.is_none());
        let followed = followed.filter(|cell| cell.get().as_list().is_some());
        let mut ran_to_its_end = false;
        for index in 0.. {
            let item = match followed {
                Some(cell) => cell.get().as_list().and_then(|items| items.get(index).cloned()),
                None => items.get(index).cloned(),
            };
            let Some(item) = item else { break };
            state.iter().for_each(|(_, state)| state.index.store(index, Ordering::Relaxed));
            self.templar.spend(1)?;
            self.assign(&definition.target, item)?;
            match self.body(&definition.body, output)? {
                Flow::Next => ran_to_its_end = true,
                Flow::Continue => {}
                Flow::Break => break,
            }
        }
        if ran_to_its_end { Ok(Flow::Next) } else { self.body(&definition.otherwise, output) }
    }
}
