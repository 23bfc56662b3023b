//! Calls macros, methods and functions.

use std::sync::Arc;

use super::cells::{Cell, Host, settle};
use super::expressions::Notation;
use super::globals::Global;
use super::objects::{Blocks, LoopState, Macro, Module};
use super::{Output, Render};
use crate::analysis::Guard;
use crate::jinja::tree::{Arguments, Expr, Function};
use crate::python::access::Method;
use crate::python::{methods, mutation};
use crate::trace::Flow;
use crate::{Call, Error, Map, Result, Templar, Text, Value, limits};

/// The evaluated arguments of a call.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub positional: Vec<Value>,
    pub keywords: Vec<(Text, Value)>,
}

impl Given {
    pub(super) fn call<'a>(&'a self, name: &'a str, templar: &'a Templar<'a>) -> Call<'a> {
        Call { name, positional: &self.positional, keywords: &self.keywords, templar }
    }

    pub(super) fn take_keyword(&mut self, name: &str) -> Option<Value> {
        let index = self.keywords.iter().position(|(keyword, _)| keyword.as_str() == name)?;
        Some(self.keywords.remove(index).1)
    }

    fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.positional.iter_mut().chain(self.keywords.iter_mut().map(|(_, value)| value))
    }
}

impl Render<'_> {
    pub(super) fn arguments(
        &mut self,
        arguments: &Arguments,
        evaluate: fn(&mut Self, &Expr) -> Result<Value>,
    ) -> Result<Given> {
        let mut given = Given::default();
        for argument in &arguments.positional {
            given.positional.push(evaluate(self, argument)?);
        }
        for (name, argument) in &arguments.keywords {
            given.keywords.push((name.clone(), evaluate(self, argument)?));
        }
        if let Some(more) = &arguments.star {
            let more = self.value(more)?;
            given.positional.extend_from_slice(&self.items(more)?);
        }
        if let Some(more) = &arguments.double_star {
            let more = self.value(more)?;
            let more = more.defined()?.as_map().ok_or_else(|| Error::evaluation("** needs a mapping"))?;
            if let Some((name, _)) = given.keywords.iter().find(|(name, _)| more.contains(name)) {
                return Err(Error::evaluation(format!("got multiple values for the argument '{name}'")));
            }
            for (name, value) in more {
                let name = name.as_text().ok_or_else(|| Error::evaluation("** needs a mapping whose keys are text"))?;
                given.keywords.push((name.clone(), value.clone()));
            }
        }
        Ok(given)
    }

    pub(super) fn freeze_arguments(&mut self, mut given: Given) -> Result<Given> {
        for value in given.values_mut() {
            *value = self.freeze(std::mem::take(value))?;
        }
        Ok(given)
    }

    fn call_arguments(
        &mut self,
        callee: Option<&Value>,
        arguments: &Arguments,
        caller: Option<Value>,
    ) -> Result<Given> {
        let function = callee.and_then(Value::downcast::<Macro>).map(|callee| &callee.function);
        let names_each = function.is_some_and(|function| function.varargs.is_none() && function.kwargs.is_none());
        let mut given = self.arguments(arguments, if names_each { Self::named } else { Self::shared })?;
        given.keywords.extend(caller.map(|caller| ("caller".into(), caller)));
        Ok(given)
    }

    pub(super) fn call_block(&mut self, call: &Expr, body: &Arc<Function>) -> Result<Value> {
        let caller = Some(self.define(body)?);
        let result = match call {
            Expr::Method(subject, name, arguments) => self.method(subject, name, arguments, caller)?,
            Expr::Call(callee, arguments) => self.call(callee, arguments, caller)?,
            _ => return Err(Error::evaluation("a call block needs a call")),
        };
        self.freeze(result)
    }

    pub(super) fn call(&mut self, callee: &Expr, arguments: &Arguments, caller: Option<Value>) -> Result<Value> {
        let callee = self.live(callee)?;
        let given = self.call_arguments(Some(&callee), arguments, caller)?;
        self.call_value(&callee, given)
    }

    pub(super) fn method(
        &mut self,
        subject: &Expr,
        name: &Text,
        arguments: &Arguments,
        caller: Option<Value>,
    ) -> Result<Value> {
        let (outer, first) = (self.templar.pending.take(), self.fetched.len());
        let live = self.shared(subject)?;
        let exported = live.downcast::<Module>().and_then(|module| module.exports.get(name));
        let given = self.call_arguments(exported, arguments, caller)?;
        if self.templar.pending.get().is_volatile
            && let Some(cell) = Cell::of(&live).filter(|_| mutation::is_mutator(name))
        {
            cell.set_digest(self.digest_of(first, |walk| {
                walk.value(&live);
                walk.word(name);
                walk.arguments(arguments);
            }));
        }
        self.templar.note(outer);
        let secrets: Vec<_> = given
            .positional
            .iter()
            .filter(|argument| argument.as_text().is_some_and(Text::is_secret))
            .cloned()
            .collect();
        self.call_method(&live, name, given).map_err(|error| error.masking(&secrets.into()))
    }

    fn call_value(&mut self, callee: &Value, given: Given) -> Result<Value> {
        if let Some(global) = callee.defined()?.downcast::<Global>() {
            self.call_global(*global, given)
        } else if let Some(callee) = callee.downcast::<Macro>() {
            self.call_macro(callee, given).map(|printed| self.fetch(printed))
        } else if let Some(method) = callee.downcast::<Method>() {
            self.call_method(&method.subject, &method.name, given)
        } else if let Some(state) = callee.downcast::<LoopState>() {
            self.call_loop(state, &given)
        } else if let Some(Blocks { closure, block: Some((name, skipped)) }) = callee.downcast() {
            given.call(name, &self.templar).bind([])?;
            let mut output = Output::default();
            self.block(name, *skipped, self.reopen(closure)?.context, &mut output)?;
            self.join(output).map(|printed| self.fetch(printed))
        } else {
            let result = match callee {
                Value::Object(object) => object.call_method("__call__", &given.call(object.type_name(), &self.templar)),
                _ => None,
            };
            result.unwrap_or_else(|| Err(Error::evaluation(format!("'{}' object is not callable", callee.type_name()))))
        }
    }

    fn call_loop(&mut self, state: &LoopState, given: &Given) -> Result<Value> {
        let (definition, closure) = state
            .recursion
            .as_ref()
            .ok_or_else(|| Error::evaluation("only a loop marked 'recursive' can be called"))?;
        let call = given.call("loop", &self.templar);
        let items = call.require("iterable", call.bind(["iterable"])?[0])?.clone();
        self.recurse(definition, closure, items, state.depth + 1)
    }

    fn call_macro(&mut self, callee: &Macro, mut given: Given) -> Result<Value> {
        let function = &*callee.function;
        self.in_frame(self.reopen(&callee.closure)?, function.slots, |render| {
            render.bind(function, &mut given)?;
            render.load(&function.body)?;
            for (parameter, default) in &function.parameters {
                if render.slot(parameter.slot).is_none() {
                    let value = match default {
                        Some(default) => render.shared(default)?,
                        None => Value::undefined(format!("parameter '{}' was not provided", parameter.read.name)),
                    };
                    render.store(parameter.slot.index, Some(value));
                }
            }
            let mut output = Output::default();
            render.statements(&function.body.statements, &mut output)?;
            render.join(output)
        })
    }

    fn bind(&mut self, function: &Function, given: &mut Given) -> Result<()> {
        let (name, count) = (&function.name, function.parameters.len());
        let mut positional = std::mem::take(&mut given.positional).into_iter();
        for (parameter, _) in &function.parameters {
            self.store(parameter.slot.index, positional.next().or_else(|| given.take_keyword(&parameter.read.name)));
        }
        if let Some(slot) = function.caller {
            let caller = given.take_keyword("caller").filter(|caller| !caller.is_none());
            self.store(slot, Some(caller.unwrap_or_else(|| Value::undefined("No caller defined"))));
        }
        if let Some(slot) = function.kwargs {
            let rest = self.templar.admit(given.keywords.drain(..).collect::<Map>().into())?;
            let rest = self.thaw(rest)?;
            self.store(slot, Some(rest));
        } else if let Some((keyword, _)) = given.keywords.first() {
            return Err(Error::evaluation(format!("macro '{name}' takes no keyword argument '{keyword}'")));
        }
        if let Some(slot) = function.varargs {
            self.store(slot, Some(self.templar.admit(Value::Tuple(positional.collect()))?));
        } else if positional.len() > 0 {
            return Err(Error::evaluation(format!("macro '{name}' takes not more than {count} argument(s)")));
        }
        Ok(())
    }

    fn call_method(&mut self, subject: &Value, name: &Text, given: Given) -> Result<Value> {
        subject.defined()?;
        if let Some(cell) = Cell::of(subject)
            && methods::exists(&cell.get(), name)
        {
            return self.call_cell_method(subject, cell, name, given);
        }
        if let Some(Host(variables)) = subject.downcast() {
            let whole = match (name.as_str(), given.positional.first()) {
                ("get", Some(key)) if variables.get_by(key).is_some() => {
                    return self.member(subject, key, Notation::Brackets, Guard::None);
                }
                ("get" | "keys", _) => variables.clone().into(),
                _ => self.freeze(subject.clone())?,
            };
            return self.call_method(&whole, name, given);
        }
        let frozen = self.freeze_arguments(given.clone())?;
        let call = frozen.call(name, &self.templar);
        call.values().chain([subject]).try_for_each(|value| self.templar.spend_on(value))?;
        let result = match subject {
            Value::Text(_) if methods::exists(subject, name) => {
                Some(self.templar.trace(Flow::of(name), subject, &call, |subject, call| {
                    methods::call(subject, call).unwrap_or_else(|| Err(methods::unknown(subject, name)))
                }))
            }
            _ => {
                if call.positional.first().is_some_and(|key| key.as_text().is_some()) {
                    self.templar.note_use(&call.positional[0]);
                }
                methods::call(subject, &call)
            }
        };
        match result {
            Some(result) => self.templar.admit(result?),
            None => {
                let callee = self.member(subject, &name.clone().into(), Notation::Dot, Guard::None)?;
                self.call_value(&callee, given)
            }
        }
    }

    fn call_cell_method(&mut self, subject: &Value, cell: &Cell, name: &Text, mut given: Given) -> Result<Value> {
        match (name.as_str(), given.positional.first_mut()) {
            ("get" | "setdefault" | "__getitem__", Some(key)) => self.cells.thaw_child(cell, key, &self.templar)?,
            ("update" | "extend", Some(source)) => *source = self.cells.open(std::mem::take(source), &self.templar)?,
            _ => {}
        }
        let contents = match name.as_str() {
            _ if mutation::is_mutator(name) => {
                let call = given.call(name, &self.templar);
                call.values().try_for_each(|value| self.templar.spend_on_memory(limits::cost_of_keeping(value)))?;
                return cell.edit(|contents| mutation::call(contents, &call, &|value| settle(value, &self.templar)));
            }
            "get" | "keys" | "__getitem__" => cell.get(),
            "items" | "values" | "copy" => self.cells.open(subject.clone(), &self.templar)?,
            _ => {
                let frozen = self.freeze(subject.clone())?;
                return self.call_method(&frozen, name, given);
            }
        };
        let result = methods::call(&contents, &given.call(name, &self.templar));
        self.templar.admit(result.unwrap_or_else(|| Err(methods::unknown(&contents, name)))?)
    }
}
