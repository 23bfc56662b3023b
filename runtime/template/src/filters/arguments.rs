//! Reads subjects and arguments as Python's functions do. Each refuses an undefined value.

use crate::objects::Bytes;
use crate::python::{access, numbers};
pub(super) use crate::python::{flag, given, hashable, iterate, wrong_type};
use crate::{Call, Error, List, Map, Result, Text, Value};

/// Text, and nothing else.
pub(crate) fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| wrong_type(value, "text"))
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
    value.as_map().ok_or_else(|| wrong_type(value, "a dictionary"))
}

/// The items of what Ansible counts as a sequence: a list, a tuple or a range.
pub(crate) fn sequence(value: &Value) -> Option<List> {
    (value.as_list().is_some() || value.type_name() == "range").then(|| iterate(value).ok()).flatten()
}

/// An argument, unless it was left out or is false.
pub(crate) fn truthy(argument: Option<&Value>) -> Result<Option<&Value>> {
    Ok(argument.map(Value::defined).transpose()?.filter(|value| value.is_truthy()))
}

pub(crate) fn flag_or(argument: Option<&Value>, default: bool) -> Result<bool> {
    argument.map_or(Ok(default), |value| Ok(value.defined()?.is_truthy()))
}

pub(crate) fn integer(argument: Option<&Value>) -> Result<Option<i64>> {
    let read = |value: &Value| {
        value.as_i64().or(value.as_bool().map(i64::from)).ok_or_else(|| wrong_type(value, "an integer"))
    };
    given(argument).map(read).transpose()
}

/// An integer that is not negative.
pub(crate) fn count(argument: Option<&Value>) -> Result<Option<usize>> {
    let read = |number| usize::try_from(number).map_err(|_| Error::evaluation("a count cannot be negative"));
    integer(argument)?.map(read).transpose()
}

pub(crate) fn number(value: &Value) -> Result<f64> {
    value.as_f64().or(value.as_bool().map(f64::from)).ok_or_else(|| wrong_type(value, "a number"))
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

/// Binds the arguments of a filter to which Ansible lets a role give any keyword. One that means nothing is reported.
pub(crate) fn known_arguments<'a, const N: usize>(
    call: &Call<'a>,
    parameters: [&str; N],
) -> Result<[Option<&'a Value>; N]> {
    let mut bound = Call { keywords: &[], ..*call }.bind(parameters)?;
    for (keyword, value) in call.keywords {
        match parameters.iter().position(|parameter| *parameter == keyword.as_str()) {
            Some(index) => bound[index] = Some(value),
            None => {
                let hint = crate::did_you_mean(keyword, parameters);
                call.templar.scope().warn(&format!("{} ignores the keyword '{keyword}'{hint}", call.name));
            }
        }
    }
    Ok(bound)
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
    match container {
        Value::Undefined(_) => container.clone(),
        _ => access::item(container, key).ok().flatten().unwrap_or_else(|| access::absent(container, key, true)),
    }
}

pub(crate) fn tuple<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Value {
    Value::Tuple(items.into_iter().collect())
}

/// Python's `float()`.
pub(crate) fn number_or_text(value: &Value) -> Result<f64> {
    value.as_str().and_then(numbers::parse_float).map_or_else(|| number(value), Ok)
}
