//! Collects what a template prints, and gives it the type that Ansible would.

use super::marks::Marks;
use crate::jinja::compile::trailing_newlines;
use crate::jinja::tree::Program;
use crate::objects::Bytes;
use crate::python::literal::{self, Names};
use crate::python::views;
use crate::value::{Mark, Summary, Whole};
use crate::{Conversion, Error, Flavor, Origin, Result, Text, TextBuilder, Value, limits};

/// The pieces printed so far.
#[derive(Default)]
pub(crate) struct Output {
    /// The first piece, for as long as it is the only one.
    only: Option<Value>,
    /// While there is only one piece, a volatile copy in here stands for that piece too.
    text: TextBuilder,
    pieces: usize,
    /// The least trusted origin among the pieces.
    origin: Option<Origin>,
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

    /// Prints a value whose marks were pending.
    pub(super) fn print_marked(&mut self, value: Value, marks: Marks, conversion: Conversion) -> Result<()> {
        let value = views::unroll(value)?;
        if value.can_be_marked() {
            return self.print(marks.apply(value), conversion);
        }
        if conversion == Conversion::Native && self.pieces == 0 {
            let start = self.start_volatile();
            self.print(value.clone(), conversion)?;
            self.end_volatile(start, marks.apply(value.to_text().into()).to_text().redacted_or_same(Mark::Volatile));
            return Ok(());
        }
        let mut alone = Self::default();
        alone.print(value, conversion)?;
        self.push(marks.apply(alone.join(Conversion::Text, Origin::Role)))
    }

    /// Starts a stretch of output that [`Self::end_volatile`] will replace in the redacted copy.
    pub(super) fn start_volatile(&mut self) -> usize {
        if let (Some(only), copy @ None) = (&self.only, self.text.copy_mut(Mark::Volatile)) {
            *copy = Some(only.to_text().redacted_or_same(Mark::Volatile).to_owned());
        }
        self.text.start_copy(Mark::Volatile).len()
    }

    pub(super) fn end_volatile(&mut self, start: usize, outline: &str) {
        if !self.is_muted {
            self.text.start_copy(Mark::Volatile).replace_range(start.., outline);
        }
    }

    /// The redacted copy of what was printed since [`Self::start_volatile`].
    pub(super) fn since(&mut self, start: usize) -> Value {
        self.text.start_copy(Mark::Volatile)[start..].into()
    }

    /// Adds a piece as it is.
    pub(super) fn push(&mut self, piece: Value) -> Result<()> {
        if self.is_muted {
            return Ok(());
        }
        self.origin = self.origin.max(Some(piece.defined()?.origin()));
        self.pieces += 1;
        if self.pieces == 1 {
            if let Some(copy) = self.text.copy_mut(Mark::Volatile) {
                copy.push_str(piece.to_text().redacted_or_same(Mark::Volatile));
            }
            self.only = Some(piece);
            return Ok(());
        }
        if let Some(first) = self.only.take() {
            let copy = self.text.copy_mut(Mark::Volatile).take();
            self.text.push_value(&first);
            if copy.is_some() {
                *self.text.copy_mut(Mark::Volatile) = copy;
            }
        }
        self.text.push_value(&piece);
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

    /// Joins the pieces: Ansible's `concat`, which also makes the results of macros and `set` blocks.
    pub(super) fn join(mut self, conversion: Conversion, origin: Origin) -> Value {
        let origin = origin.max(self.origin.unwrap_or(origin));
        if let (Some(only), Some(copy)) = (&mut self.only, self.text.copy_mut(Mark::Volatile))
            && Mark::Volatile.is_placed_in(copy)
        {
            *only = match &*only {
                Value::Text(text) => text.with_redacted(Mark::Volatile, copy.as_str().into()).into(),
                Value::Int(_) | Value::Float(_) if conversion != Conversion::Native => {
                    only.to_text().with_redacted(Mark::Volatile, copy.as_str().into()).into()
                }
                other => Whole::made_from(Mark::Volatile, |digester| digester.text(copy)).apply(other),
            };
        }
        let text = match (self.only, conversion) {
            (None, Conversion::Native) if self.pieces == 0 => return Value::None,
            (None, _) => self.text.finish(origin),
            (Some(Value::Text(text)), Conversion::Literals | Conversion::Native)
                if text.flavor() == Flavor::Verbatim =>
            {
                return text.marked(origin).into();
            }
            (Some(Value::Text(text)), _) => text.with_flavor(Flavor::Plain).marked(origin),
            (Some(value), Conversion::Native) => return value.marked(origin),
            (Some(value), Conversion::Literals) if reads_back(&value) => {
                return value.without_verbatim().marked(origin);
            }
            (Some(value), _) => value.to_text().marked(origin),
        };
        let read = |names| {
            let parse = |text: &str| literal::parse(text, names, origin).ok_or_else(|| Error::syntax(""));
            text.parse_with(parse).ok()
        };
        let converted = match conversion {
            Conversion::Literals if text.starts_with(['[', '{']) || matches!(text.as_str(), "True" | "False") => {
                read(Names::PythonAndJson)
            }
            Conversion::Native => read(Names::Python).map(|value| match value {
                Value::Text(inside) => {
                    let quote = text.chars().next().unwrap_or_default();
                    text.derive(&format!("{quote}{inside}{quote}")).into()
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
                let mut whole = TextBuilder::default();
                whole.push(&text);
                whole.push_str(&newlines);
                whole.finish(text.origin()).into()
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
        // Workloads keep the digests that printing gives to these, and others would roll them.
        && !(summary.has_verbatim_text() && summary.has(Mark::Volatile))
        && summary.depth() <= literal::MAX_DEPTH
}
