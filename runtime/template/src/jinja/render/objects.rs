//! The objects that Jinja's statements make: `loop`, macros, imported templates, `self` and `super`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::Closure;
use crate::jinja::tree::{Function, Loop};
use crate::{Call, Error, Object, Result, Text, Value};

/// `loop`.
pub(super) struct LoopState {
    pub items: Value,
    pub index: AtomicUsize,
    pub depth: usize,
    /// How to run a recursive loop again.
    pub recursion: Option<(Arc<Loop>, Closure)>,
    /// The arguments of the last call of `changed`, printed so that they cannot hold the loop itself.
    pub last_seen: Mutex<Option<String>>,
}

impl LoopState {
    fn all(&self) -> &[Value] {
        self.items.as_list().map_or(&[], |items| items)
    }
}

impl Object for LoopState {
    fn type_name(&self) -> &'static str {
        "LoopContext"
    }

    fn repr(&self) -> String {
        format!("<LoopContext {}/{}>", self.index.load(Ordering::Relaxed) + 1, self.all().len())
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.items)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let (index, items) = (self.index.load(Ordering::Relaxed), self.all());
        let neighbour = |index: Option<usize>, which: &str| {
            let item = index.and_then(|index| items.get(index)).cloned();
            item.unwrap_or_else(|| Value::undefined(format!("there is no {which} item")))
        };
        Some(match name {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => (items.len() - index).into(),
            "revindex0" => (items.len() - index - 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 == items.len()).into(),
            "length" => items.len().into(),
            "depth" => (self.depth + 1).into(),
            "depth0" => self.depth.into(),
            "previtem" => neighbour(index.checked_sub(1), "previous"),
            "nextitem" => neighbour(Some(index + 1), "next"),
            _ => return None,
        })
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        match name {
            "cycle" => Some(match self.index.load(Ordering::Relaxed).checked_rem(call.positional.len()) {
                Some(index) => Ok(call.positional[index].clone()),
                None => Err(Error::evaluation("loop.cycle needs at least one item")),
            }),
            "changed" => {
                let seen = format!("{:?}", call.positional);
                Some(Ok((self.last_seen.lock().replace(seen.clone()) != Some(seen)).into()))
            }
            _ => None,
        }
    }
}

/// A macro, or the `caller` of a `call` block.
pub(super) struct Macro {
    pub function: Arc<Function>,
    pub closure: Closure,
}

impl Object for Macro {
    fn type_name(&self) -> &'static str {
        "Macro"
    }

    fn repr(&self) -> String {
        format!("<Macro '{}'>", self.function.name)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let function = &self.function;
        Some(match name {
            "name" => function.name.clone().into(),
            "arguments" => Value::Tuple(function.parameters.iter().map(|(name, _)| name.read.name.clone()).collect()),
            "catch_varargs" => function.varargs.is_some().into(),
            "catch_kwargs" => function.kwargs.is_some().into(),
            "caller" => function.caller.is_some().into(),
            _ => return None,
        })
    }
}

/// An imported template.
pub(super) struct Module {
    pub name: Text,
    pub exports: Value,
    pub printed: Text,
}

impl Object for Module {
    fn type_name(&self) -> &'static str {
        "TemplateModule"
    }

    fn repr(&self) -> String {
        format!("<TemplateModule '{}'>", self.name)
    }

    fn display(&self) -> String {
        self.printed.to_string()
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.exports)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.exports.get(name).cloned()
    }
}

/// `self`, whose attributes are blocks, or one version of a block, such as `super`.
pub(super) struct Blocks {
    pub closure: Closure,
    /// The block's name, and how many of its versions to pass over.
    pub block: Option<(Text, usize)>,
}

impl Object for Blocks {
    fn type_name(&self) -> &'static str {
        if self.block.is_some() { "BlockReference" } else { "TemplateReference" }
    }

    fn repr(&self) -> String {
        format!("<{}>", self.type_name())
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let block = match &self.block {
            None => (name.into(), 0),
            Some((block, skipped)) if name == "super" => (block.clone(), skipped + 1),
            Some(_) => return None,
        };
        Some(Value::object(Self { closure: self.closure.clone(), block: Some(block) }))
    }
}
