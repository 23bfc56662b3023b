//! The functions that every template can call.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::Render;
use super::calls::Given;
use crate::jinja::library::lipsum;
use crate::python::views::Range;
use crate::python::{self, methods, mutation};
use crate::{Call, Error, Map, Object, Result, Text, Value, filters};

/// A global function. A variable of the same name hides it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Global {
    Range,
    Dict,
    Namespace,
    Cycler,
    Joiner,
    Lipsum,
    Lookup,
    Query,
    Now,
    Undef,
}

impl Global {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "range" => Self::Range,
            "dict" => Self::Dict,
            "namespace" => Self::Namespace,
            "cycler" => Self::Cycler,
            "joiner" => Self::Joiner,
            "lipsum" => Self::Lipsum,
            "lookup" => Self::Lookup,
            "query" | "q" => Self::Query,
            "now" => Self::Now,
            "undef" => Self::Undef,
            _ => return None,
        })
    }
}

impl Object for Global {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Range | Self::Dict | Self::Namespace | Self::Cycler | Self::Joiner => "type",
            Self::Lipsum => "function",
            Self::Lookup | Self::Query | Self::Now | Self::Undef => "method",
        }
    }

    fn repr(&self) -> String {
        match self {
            Self::Range => "<class 'range'>".into(),
            Self::Dict => "<class 'dict'>".into(),
            Self::Namespace => "<class 'jinja2.utils.Namespace'>".into(),
            Self::Cycler => "<class 'jinja2.utils.Cycler'>".into(),
            Self::Joiner => "<class 'jinja2.utils.Joiner'>".into(),
            _ => format!("<{}>", self.type_name()),
        }
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        (*self == Self::Dict && name == "fromkeys").then(|| methods::from_keys(call))
    }
}

struct Cycler {
    items: Value,
    position: AtomicUsize,
}

impl Object for Cycler {
    fn type_name(&self) -> &'static str {
        "Cycler"
    }

    fn repr(&self) -> String {
        "<jinja2.utils.Cycler object>".into()
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.items)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let items = self.items.as_list()?;
        let position = self.position.load(Ordering::Relaxed).checked_rem(items.len())?;
        match name {
            "current" => items.get(position).cloned(),
            "items" => Some(self.items.clone()),
            "pos" => Some(position.into()),
            _ => None,
        }
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        let (result, position) = match name {
            "next" | "__next__" => (self.attribute("current")?, self.position.load(Ordering::Relaxed) + 1),
            "reset" => (Value::None, 0),
            _ => return None,
        };
        self.position.store(position, Ordering::Relaxed);
        Some(call.bind([]).map(|[]| result))
    }
}

struct Joiner {
    separator: Value,
    is_used: AtomicBool,
}

impl Object for Joiner {
    fn type_name(&self) -> &'static str {
        "Joiner"
    }

    fn repr(&self) -> String {
        "<jinja2.utils.Joiner object>".into()
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.separator)
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        let next =
            |[]: [_; 0]| if self.is_used.swap(true, Ordering::Relaxed) { self.separator.clone() } else { "".into() };
        (name == "__call__").then(|| call.bind([]).map(next))
    }
}

impl Render<'_> {
    pub(super) fn call_global(&mut self, global: Global, mut given: Given) -> Result<Value> {
        let made = match global {
            Global::Dict | Global::Namespace => {
                if let Some(source) = given.positional.first_mut() {
                    let opened = self.cells.open(std::mem::take(source), &self.templar)?;
                    *source = if opened.as_map().is_some() { opened } else { self.freeze(opened)? };
                }
                let mut map = Map::new();
                mutation::update(&mut map, &given.call("dict", &self.templar))?;
                let map = self.templar.admit(map.into())?;
                return if global == Global::Dict { Ok(map) } else { self.cells.create(map, true, &self.templar) };
            }
            Global::Lookup | Global::Query => {
                let given = self.freeze_arguments(given)?;
                return self.lookup(given, global == Global::Query);
            }
            Global::Range => Range::call(&given.call("range", &self.templar))?,
            Global::Cycler if given.positional.is_empty() || !given.keywords.is_empty() => {
                return Err(Error::evaluation("cycler needs at least one item, and takes no keywords"));
            }
            Global::Cycler => {
                Value::object(Cycler { items: Value::Tuple(given.positional.into()), position: 0.into() })
            }
            Global::Joiner => {
                let [separator] = given.call("joiner", &self.templar).bind(["sep"])?;
                Value::object(Joiner {
                    separator: separator.cloned().unwrap_or_else(|| Text::role(", ").into()),
                    is_used: false.into(),
                })
            }
            Global::Lipsum => {
                self.templar.note_volatile();
                lipsum(&given.call("lipsum", &self.templar))?
            }
            Global::Now => {
                self.templar.note_volatile();
                let call = given.call("now", &self.templar);
                filters::now(&call)?.with_origin(call.origin())
            }
            Global::Undef => {
                let [hint] = given.call("undef", &self.templar).bind(["hint"])?;
                let hint = hint.filter(|hint| hint.is_truthy()).map(|hint| python::text(&hint.masked())).transpose()?;
                Value::undefined(hint.as_deref().unwrap_or("Mandatory variable has not been overridden"))
            }
        };
        self.templar.admit(made)
    }
}
