//! Python's behaviour for [`Value`]: operators, attributes, methods, formatting and literals.

pub(crate) mod access;
pub(crate) mod format;
pub(crate) mod literal;
pub(crate) mod methods;
pub(crate) mod mutation;
pub(crate) mod numbers;
pub(crate) mod operators;
pub(crate) mod printf;
pub(crate) mod strings;
pub(crate) mod views;

use std::cmp::Ordering;

use crate::objects::Bytes;
use crate::{Error, List, Result, Text, Value, limits};

/// The value, unless it is undefined in the way that fails on any use.
pub(crate) fn usable(value: &Value) -> Result<&Value> {
    match value {
        Value::Undefined(undefined) if !undefined.is_lenient() => Err(undefined.error()),
        _ => Ok(value),
    }
}

/// `bool(value)`
pub(crate) fn truth(value: &Value) -> Result<bool> {
    usable(value).map(Value::is_truthy)
}

/// The truth of an optional argument.
pub(crate) fn flag(argument: Option<&Value>) -> Result<bool> {
    argument.map_or(Ok(false), truth)
}

/// `str(value)`
pub(crate) fn text(value: &Value) -> Result<Text> {
    Ok(if usable(value)?.is_undefined() { Text::default() } else { value.to_text() })
}

/// The error for a value of the wrong type, or its own if it is undefined.
pub(crate) fn wrong_type(value: &Value, expected: &str) -> Error {
    match value {
        Value::Undefined(undefined) => undefined.error(),
        _ => Error::evaluation(format!("expected {expected}, not {}", value.type_name())),
    }
}

/// An argument that must be text.
pub(crate) fn string(value: &Value) -> Result<&Text> {
    value.as_text().ok_or_else(|| wrong_type(value, "str"))
}

/// An argument that must be an integer. One that is too large is taken as the largest.
pub(crate) fn integer(value: &Value) -> Result<i64> {
    match value {
        Value::Int(number) => Ok(*number),
        Value::Bool(flag) => Ok(i64::from(*flag)),
        Value::BigInt(number) => Ok(if number.sign() == num_bigint::Sign::Minus { i64::MIN } else { i64::MAX }),
        _ => Err(wrong_type(value, "an integer")),
    }
}

/// An integer argument as a count: a negative one is zero.
pub(crate) fn count(value: &Value) -> Result<usize> {
    integer(value).map(|number| usize::try_from(number).unwrap_or_default())
}

/// An optional argument, for which `None` means the same as leaving it out.
pub(crate) fn given(argument: Option<&Value>) -> Option<&Value> {
    argument.filter(|value| !value.is_none())
}

/// `list(value)`
pub(crate) fn iterate(value: &Value) -> Result<List> {
    let not_iterable = || Error::evaluation(format!("'{}' object is not iterable", value.type_name()));
    match usable(value)? {
        Value::List(items) | Value::Tuple(items) => Ok(items.clone()),
        Value::Map(map) => Ok(map.keys().collect()),
        Value::Text(text) => {
            limits::check_items(2 * text.len())?;
            Ok(text.chars().map(|character| text.derive(character.encode_utf8(&mut [0; 4]))).collect())
        }
        Value::Undefined(_) => Ok(List::new()),
        Value::Object(object) => match (value.downcast::<views::Range>(), value.downcast()) {
            (Some(range), _) => range.to_list(),
            (_, Some(Bytes(bytes))) => Ok(bytes.iter().map(|byte| i64::from(*byte)).collect()),
            _ => object.items().map(List::from).ok_or_else(not_iterable),
        },
        _ => Err(not_iterable()),
    }
}

fn characters_in(text: &Text) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// `len(value)`
pub(crate) fn length(value: &Value) -> Result<usize> {
    match (usable(value)?, value.downcast::<views::Range>()) {
        (Value::Text(text), _) => Ok(characters_in(text)),
        (Value::Map(map), _) => Ok(map.len()),
        (_, Some(range)) => Ok(range.len()),
        (Value::Object(state), _) if state.type_name() == "LoopContext" => state.contents().map_or(Ok(0), length),
        _ => iterate(value)
            .map(|items| items.len())
            .map_err(|_| Error::evaluation(format!("object of type '{}' has no len()", value.type_name()))),
    }
}

/// The value, if it can be a mapping's key.
pub(crate) fn hashable(value: &Value) -> Result<&Value> {
    match usable(value)? {
        Value::Tuple(items) => items.iter().try_for_each(|item| hashable(item).map(drop)).map(|()| value),
        _ if matches!(value.type_name(), "list" | "dict" | "set" | "dict_keys" | "dict_items") => {
            Err(Error::evaluation(format!("unhashable type: '{}'", value.type_name())))
        }
        _ => Ok(value),
    }
}

/// Python's stable sort of `(key, item)` pairs.
pub(crate) fn sort(mut pairs: Vec<(Value, Value)>, reverse: bool) -> Result<Vec<(Value, Value)>> {
    if !pairs.windows(2).all(|two| have_total_order(&two[0].0, &two[1].0)) {
        return merge_sort(pairs, reverse);
    }
    pairs.sort_by(|(a, _), (b, _)| {
        let order = if reverse { b.compare(a) } else { a.compare(b) };
        order.ok().flatten().unwrap_or(Ordering::Equal)
    });
    Ok(pairs)
}

/// Whether both are texts, integers, or lists of those in the same places.
fn have_total_order(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Text(_), Value::Text(_)) | (Value::Int(_), Value::Int(_)) => true,
        (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| have_total_order(a, b)),
        _ => false,
    }
}

/// A sort of our own, for keys that may fail to compare.
fn merge_sort(mut pairs: Vec<(Value, Value)>, reverse: bool) -> Result<Vec<(Value, Value)>> {
    if pairs.len() < 2 {
        return Ok(pairs);
    }
    let second = merge_sort(pairs.split_off(pairs.len() / 2), reverse)?;
    let mut merged = Vec::with_capacity(pairs.len() + second.len());
    let mut second = second.into_iter().peekable();
    let ahead = Some(if reverse { Ordering::Greater } else { Ordering::Less });
    for pair in merge_sort(pairs, reverse)? {
        while let Some(other) = second.peek()
            && other.0.compare(&pair.0)? == ahead
        {
            merged.extend(second.next());
        }
        merged.push(pair);
    }
    merged.extend(second);
    Ok(merged)
}
