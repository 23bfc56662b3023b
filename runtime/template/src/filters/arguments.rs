//! Reads subjects and arguments as Python's functions do. Each refuses an undefined value.

use crate::objects::Bytes;
use crate::{Call, Error, List, Map, Result, Text, Value};

/// The error for a value of the wrong type. It leaves the value out, which may be a secret.
pub(crate) fn expected(what: &str, value: &Value) -> Error {
    match value.defined() {
        Ok(value) => Error::evaluation(format!("expected {what}, got {}", value.type_name())),
        Err(error) => error,
    }
}

/// Text, and nothing else.
pub(crate) fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| expected("text", value))
}

pub(crate) fn text_or<'a>(argument: Option<&'a Value>, default: &'a str) -> Result<&'a str> {
    argument.map_or(Ok(default), text)
}

/// Any value, printed.
pub(crate) fn printed(value: &Value) -> Result<Text> {
    Ok(value.defined()?.downcast().map_or_else(|| value.to_text(), |bytes: &Bytes| bytes.to_text().into()))
}

/// Bytes as they are, and anything else printed in UTF-8.
pub(crate) fn bytes(value: &Value) -> Result<Vec<u8>> {
    Ok(Bytes::from_text(&printed(value)?).0)
}

pub(crate) fn mapping(value: &Value) -> Result<&Map> {
    value.as_map().ok_or_else(|| expected("a dictionary", value))
}

/// What iterating gives: items, keys or characters.
pub(crate) fn items(value: &Value) -> Result<List> {
    match value {
        Value::List(items) | Value::Tuple(items) => Some(items.clone()),
        Value::Map(map) => Some(map.keys().collect()),
        Value::Text(text) => {
            Some(text.chars().map(|character| Text::new(character.to_string(), text.origin())).collect())
        }
        Value::Object(object) => object.items().map(List::from),
        _ => None,
    }
    .ok_or_else(|| expected("something to iterate", value))
}

/// The items of what Ansible counts as a sequence: a list, a tuple or a range.
pub(crate) fn sequence(value: &Value) -> Option<List> {
    (value.as_list().is_some() || value.type_name() == "range").then(|| items(value).ok()).flatten()
}

/// An argument, unless it was left out or is `None`.
pub(crate) fn given(argument: Option<&Value>) -> Option<&Value> {
    argument.filter(|value| !value.is_none())
}

/// An argument, unless it was left out or is false.
pub(crate) fn truthy(argument: Option<&Value>) -> Result<Option<&Value>> {
    Ok(argument.map(Value::defined).transpose()?.filter(|value| value.is_truthy()))
}

pub(crate) fn flag(argument: Option<&Value>) -> Result<bool> {
    flag_or(argument, false)
}

pub(crate) fn flag_or(argument: Option<&Value>, default: bool) -> Result<bool> {
    argument.map_or(Ok(default), |value| Ok(value.defined()?.is_truthy()))
}

pub(crate) fn integer(argument: Option<&Value>) -> Result<Option<i64>> {
    let read =
        |value: &Value| value.as_i64().or(value.as_bool().map(i64::from)).ok_or_else(|| expected("an integer", value));
    given(argument).map(read).transpose()
}

/// An integer that is not negative.
pub(crate) fn count(argument: Option<&Value>) -> Result<Option<usize>> {
    let read = |number| usize::try_from(number).map_err(|_| Error::evaluation("a count cannot be negative"));
    integer(argument)?.map(read).transpose()
}

pub(crate) fn number(value: &Value) -> Result<f64> {
    value.as_f64().or(value.as_bool().map(f64::from)).ok_or_else(|| expected("a number", value))
}

/// The one argument of a call, which must be there.
pub(crate) fn only<'a>(call: &Call<'a>, parameter: &str) -> Result<&'a Value> {
    call.require(parameter, call.bind([parameter])?[0])
}

/// The subject of a call that takes no arguments.
pub(crate) fn alone<'a>(subject: &'a Value, call: &Call<'_>) -> Result<&'a Value> {
    call.bind([]).and_then(|[]| subject.defined())
}

/// Binds the keywords of a call that takes any number of positional arguments.
pub(crate) fn keywords<'a, const N: usize>(call: &Call<'a>, parameters: [&str; N]) -> Result<[Option<&'a Value>; N]> {
    Call { positional: &[], ..*call }.bind(parameters)
}

/// Whether Python could put the value in a set.
pub(crate) fn is_hashable(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().all(is_hashable),
        _ => !matches!(value, Value::List(_) | Value::Map(_)),
    }
}

/// A value that is fit to be a key.
pub(crate) fn key(value: &Value) -> Result<&Value> {
    if is_hashable(value.defined()?) { Ok(value) } else { Err(expected("something that can be a key", value)) }
}

/// Fails if anything inside `value` is undefined.
pub(crate) fn wholly_defined(value: &Value) -> Result<()> {
    match value.defined()? {
        _ if !value.needs_templating() => Ok(()),
        Value::Map(map) => map.values().try_for_each(wholly_defined),
        _ => value.as_list().into_iter().flatten().try_for_each(wholly_defined),
    }
}

/// Jinja's `container[key]`, which is undefined where there is no such item.
pub(crate) fn subscript(container: &Value, key: &Value) -> Value {
    let found = match (container, key) {
        (Value::Undefined(_), _) => Some(container.clone()),
        (_, Value::Undefined(_)) => Some(key.clone()),
        (Value::Map(map), _) => map.get_by(key).cloned(),
        (Value::Object(object), Value::Text(name)) => object.attribute(name),
        (_, Value::Int(index)) => items(container).ok().and_then(|items| {
            let index = if *index < 0 { index + items.len() as i64 } else { *index };
            items.get(usize::try_from(index).ok()?).cloned()
        }),
        _ => None,
    };
    found.unwrap_or_else(|| Value::undefined(format!("'{} object' has no attribute {key:?}", container.type_name())))
}

pub(crate) fn tuple<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Value {
    Value::Tuple(items.into_iter().collect())
}

/// Python's `float()`.
pub(crate) fn number_or_text(value: &Value) -> Result<f64> {
    value.as_str().and_then(|text| text.trim().parse().ok()).map_or_else(|| number(value), Ok)
}
