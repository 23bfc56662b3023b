//! Collects what a template prints, and gives it the type that Ansible would.

use std::fmt::Write;

use crate::jinja::compile::trailing_newlines;
use crate::jinja::tree::Program;
use crate::objects::Bytes;
use crate::python::literal::{self, Names};
use crate::python::views;
use crate::value::Summary;
use crate::{Conversion, Flavor, Origin, Result, Text, Value, limits};

/// The pieces printed so far.
#[derive(Default)]
pub(crate) struct Output {
    /// The first piece, for as long as it is the only one.
    only: Option<Value>,
    text: String,
    pieces: usize,
    origin: Origin,
    /// Set after `extends`, when only the parent prints.
    pub is_muted: bool,
}

/// Fails if `value` is undefined or holds something that is.
pub(super) fn require_defined(value: &Value) -> Result<()> {
    if !Summary::of(value).is_opaque() {
        return Ok(());
    }
    match value {
        Value::Undefined(undefined) if !undefined.is_lenient() => Err(undefined.error()),
        Value::List(items) | Value::Tuple(items) => items.iter().try_for_each(require_defined),
        Value::Map(map) => map.values().try_for_each(require_defined),
        _ => Ok(()),
    }
}

impl Output {
    /// Prints the value of `{{ }}`.
    pub(crate) fn print(&mut self, value: Value, conversion: Conversion) -> Result<()> {
        let value = views::unroll(value)?;
        require_defined(&value)?;
        match value {
            Value::None if conversion != Conversion::Native => self.push(Text::default().into()),
            Value::Undefined(_) => self.push(Text::default().into()),
            value => match value.downcast::<Bytes>() {
                Some(bytes) if conversion != Conversion::Native => self.push(Text::data(bytes.to_text()).into()),
                _ => self.push(value),
            },
        }
    }

    /// Adds a piece as it is.
    pub(super) fn push(&mut self, piece: Value) -> Result<()> {
        if self.is_muted {
            return Ok(());
        }
        self.origin = self.origin.max(piece.defined()?.origin());
        self.pieces += 1;
        if self.pieces == 1 {
            self.only = Some(piece);
            return Ok(());
        }
        if let Some(first) = self.only.take() {
            self.write(&first);
        }
        self.write(&piece);
        limits::check_text(self.text.len())
    }

    /// Adds text from the template's source.
    pub(super) fn push_text(&mut self, text: &Text) -> Result<()> {
        if self.pieces < 2 || self.is_muted {
            return self.push(text.clone().into());
        }
        self.text.push_str(text);
        limits::check_text(self.text.len())
    }

    fn write(&mut self, piece: &Value) {
        match piece {
            Value::Text(text) => self.text.push_str(text),
            // Writing to a string cannot fail.
            other => drop(write!(self.text, "{other}")),
        }
    }

    /// Joins the pieces: Ansible's `concat`, which also makes the results of macros and `set` blocks.
    pub(super) fn join(self, conversion: Conversion, origin: Origin) -> Value {
        let origin = origin.max(self.origin);
        let text = match (self.only, conversion) {
            (None, Conversion::Native) if self.pieces == 0 => return Value::None,
            (None, _) => Text::new(self.text, origin),
            (Some(Value::Text(text)), Conversion::Literals | Conversion::Native)
                if text.flavor() == Flavor::Verbatim =>
            {
                return text.marked(origin).into();
            }
            (Some(Value::Text(text)), _) => text.with_flavor(Flavor::Plain).marked(origin),
            (Some(value), Conversion::Native) => return value.marked(origin),
            (Some(value), Conversion::Literals) if reads_back(&value) => return value.marked(origin),
            (Some(value), _) => value.to_text().marked(origin),
        };
        let converted = match conversion {
            Conversion::Literals if text.starts_with(['[', '{']) || matches!(text.as_str(), "True" | "False") => {
                literal::parse(&text, Names::PythonAndJson, origin)
            }
            Conversion::Native => literal::parse(&text, Names::Python, origin).map(|value| match value {
                Value::Text(inside) => {
                    let quote = text.chars().next().unwrap_or_default();
                    Text::new(format!("{quote}{inside}{quote}"), origin).into()
                }
                value => value,
            }),
            _ => None,
        };
        converted.unwrap_or(Value::Text(text))
    }

    /// The result of a whole template, with the final newlines of its source.
    pub(crate) fn finish(self, program: &Program, origin: Origin, conversion: Conversion) -> Result<Value> {
        Ok(match self.join(conversion, origin) {
            Value::Text(text) if program.trailing_newlines > trailing_newlines(&text) => {
                let newlines = program.syntax.newline().repeat(program.trailing_newlines - trailing_newlines(&text));
                limits::check_text(text.len() + newlines.len())?;
                Text::new([&text, newlines.as_str()].concat(), text.origin()).into()
            }
            value => value,
        })
    }
}

/// Whether Ansible's printing and reading of `value` would end with the same value, so that both can be skipped.
fn reads_back(value: &Value) -> bool {
    let summary = Summary::of(value);
    matches!(value, Value::Bool(_) | Value::List(_) | Value::Map(_))
        && summary.is_literal()
        && summary.depth() <= literal::MAX_DEPTH
}
