//! The value type: Python's data model, immutable and cheap to clone.
//!
//! Containers share their contents and copy them on write. Text knows where it came from (see [`Origin`]).

mod builder;
mod compare;
mod containers;
mod convert;
mod deferred;
mod deserialize;
mod digest;
mod entries;
mod extended;
mod marks;
mod object;
mod print;
mod rewrite;
mod shared;
mod sharing;
mod summary;
mod text;
mod tokens;

use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::ToPrimitive;

pub use builder::TextBuilder;
pub use containers::{List, Map, WeakMap};
pub use digest::OMIT_PREFIX;
pub(crate) use digest::{Digest, Digester};
pub use entries::Entries;
pub use marks::MASK;
pub(crate) use marks::{Mark, Whole, overlay};
pub use object::Object;
pub use print::format_float;
pub(crate) use print::is_printable;
pub use rewrite::Rewrite;
pub(crate) use summary::Summary;
pub use text::{Flavor, Origin, Text};
pub use tokens::Token;

use crate::{Error, ErrorKind, Result};

/// Anything that a variable, a task argument or a result can hold.
///
/// Equality and hashing are Python's (`1 == 1.0 == True`, mappings ignore order), `Display` is `str()` and `Debug`
/// is `repr()`.
#[derive(Clone, Default)]
pub enum Value {
    /// `None`, or YAML's `null`.
    #[default]
    None,
    /// A boolean.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer that does not fit [`Value::Int`]. Build it with `From<BigInt>`, which keeps that true.
    BigInt(Arc<BigInt>),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(Text),
    /// A list.
    List(List),
    /// A tuple.
    Tuple(List),
    /// A mapping, in insertion order.
    Map(Map),
    /// Anything else: dates, bytes, macros, namespaces, vaulted text.
    Object(Arc<dyn Object>),
    /// A name, key or attribute that does not exist. It never leaves a [`crate::Templar`].
    Undefined(Undefined),
}

/// An undefined value, with the error that using it raises.
#[derive(Clone, Debug)]
pub struct Undefined {
    error: Arc<Error>,
    lenient: bool,
}

impl Undefined {
    /// Wraps the error to raise.
    pub fn new(error: Error) -> Self {
        Self { error: Arc::new(error), lenient: false }
    }

    /// Jinja's own undefined, from an inline `if` without `else`: it prints as nothing, is false and is empty.
    pub(crate) fn lenient(error: Error) -> Self {
        Self { error: Arc::new(error), lenient: true }
    }

    pub(crate) fn is_lenient(&self) -> bool {
        self.lenient
    }

    /// The error that using this value raises.
    pub fn error(&self) -> Error {
        (*self.error).clone()
    }
}

impl Value {
    /// An undefined value whose use fails with `message`.
    pub fn undefined(message: impl Into<String>) -> Self {
        Self::Undefined(Undefined::new(Error::new(ErrorKind::Undefined, message)))
    }

    /// Wraps an [`Object`].
    pub fn object(object: impl Object) -> Self {
        Self::Object(Arc::new(object))
    }

    /// The value, or its error if it is undefined.
    pub fn defined(&self) -> Result<&Self> {
        match self {
            Self::Undefined(undefined) => Err(undefined.error()),
            value => Ok(value),
        }
    }

    /// Whether this is `None`.
    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Whether this is undefined.
    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(_))
    }

    /// Python's truth value. Undefined counts as false here; templates check for it first.
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::None | Self::Undefined(_) => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::BigInt(_) => true,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) | Self::Tuple(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.is_truthy(),
        }
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// Ansible's reading of a boolean option: `yes`, `on`, `1`, `t` and their opposites, in any letter case.
    pub fn as_option_bool(&self) -> Option<bool> {
        match self {
            Self::Text(text) => match text.trim().to_ascii_lowercase().as_str() {
                "y" | "yes" | "on" | "1" | "true" | "t" => Some(true),
                "n" | "no" | "off" | "0" | "false" | "f" => Some(false),
                _ => None,
            },
            _ => [true, false].into_iter().find(|flag| *self == Self::Bool(*flag)),
        }
    }

    /// The integer, if this is one. Booleans are not.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// Any number as a float. Booleans are not numbers here.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::BigInt(number) => number.to_f64(),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// The text with its origin, if this is text.
    pub fn as_text(&self) -> Option<&Text> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    /// The items, if this is a list or a tuple.
    pub fn as_list(&self) -> Option<&List> {
        match self {
            Self::List(items) | Self::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// The mapping, if this is one.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The mapping, to change it, if this is one.
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The object, if this is one of type `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn std::any::Any).downcast_ref(),
            _ => None,
        }
    }

    /// The entry `key` of a mapping.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.get(key)
    }

    /// The value at the end of a path of mapping keys.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// The text at the end of a path of mapping keys.
    pub fn str_at(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.as_str()
    }

    /// Python's `str()`, which shares text that is text already.
    pub fn to_text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            other => other.printed(),
        }
    }

    /// The name of the Python type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::BigInt(_) => "int",
            Self::Float(_) => "float",
            Self::Text(_) => "str",
            Self::List(_) => "list",
            Self::Tuple(_) => "tuple",
            Self::Map(_) => "dict",
            Self::Object(object) => object.type_name(),
            Self::Undefined(undefined) if undefined.is_lenient() => "Undefined",
            Self::Undefined(_) => "AnsibleUndefined",
        }
    }

    /// The least trusted origin of any text inside. Containers remember it.
    pub fn origin(&self) -> Origin {
        Summary::of(self).origin()
    }

    /// Whether templating could change this value: it holds a template, a tuple, an object or an undefined value.
    /// Containers remember it.
    pub fn needs_templating(&self) -> bool {
        Summary::of(self).needs_templating()
    }

    /// Whether the placeholder of `omit` may be anywhere in it. Containers remember it.
    pub fn may_hold_omit(&self) -> bool {
        Summary::of(self).may_hold_omit()
    }

    /// This value with plain text for all that is [`Flavor::Verbatim`], keys included.
    pub(crate) fn without_verbatim(self) -> Self {
        let each = |item: &Self| item.clone().without_verbatim();
        match self {
            _ if !Summary::of(&self).has_verbatim_text() => self,
            Self::Text(text) => Self::Text(text.with_flavor(Flavor::Plain)),
            _ if let Some(plain) = self.changing_addition(Summary::has_verbatim_text, Self::without_verbatim) => plain,
            Self::Map(ref map) => Self::Map(map.iter().map(|(key, item)| (each(key), each(item))).collect())
                .with_shape_digest(self.shape_digest()),
            _ => self.map_items(each),
        }
    }

    /// This value with all its text, keys included, trusted no more than `origin`.
    #[must_use]
    pub fn marked(&self, origin: Origin) -> Self {
        let is_due = |summary: Summary| summary.has_text_more_trusted_than(origin);
        if !is_due(Summary::of(self)) {
            return self.clone();
        }
        match self {
            Self::Text(text) => Self::Text(text.marked(origin)),
            _ if let Some(marked) = self.changing_addition(is_due, |more| more.marked(origin)) => marked,
            _ if let Some(deferred) = self.deferred() => deferred.with_origin(origin),
            Self::Map(map) => {
                Self::Map(map.iter().map(|(key, item)| (key.marked(origin), item.marked(origin))).collect())
                    .with_shape_digest(self.shape_digest())
            }
            other => other.map_items(|item| item.marked(origin)),
        }
    }

    /// This value with all its text, keys included, of the origin `origin`, which may be a more trusted one.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        let each = |item: &Self| item.clone().with_origin(origin);
        let is_due = |summary: Summary| summary.has_text_not_from(origin);
        match self {
            Self::Text(text) => Self::Text(text.with_origin(origin)),
            _ if !is_due(Summary::of(&self)) => self,
            _ if let Some(changed) = self.changing_addition(is_due, |more| more.with_origin(origin)) => changed,
            _ if let Some(deferred) = self.deferred() => deferred.with_origin(origin),
            Self::Map(ref map) => Self::Map(map.iter().map(|(key, item)| (each(key), each(item))).collect())
                .with_shape_digest(self.shape_digest()),
            _ => self.map_items(each),
        }
    }

    /// Whether it is text or a container. Numbers and objects have no room for a mark.
    pub(crate) fn can_be_marked(&self) -> bool {
        matches!(self, Self::Text(_) | Self::List(_) | Self::Tuple(_) | Self::Map(_))
    }
}
