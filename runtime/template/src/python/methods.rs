//! The methods of Python's lists, tuples, mappings and numbers that change nothing.

use num_bigint::BigInt;
use num_traits::Signed;

use super::views::View;
use super::{access, hashable, integer, iterate, length, mutation, operators, strings};
use crate::{Call, Error, Map, Result, Value};

/// Whether `subject`'s type has a method of this name. Objects answer only when they are called.
pub(crate) fn exists(subject: &Value, name: &str) -> bool {
    let is_common = matches!(name, "__getitem__" | "__len__" | "__contains__");
    match subject {
        Value::Map(_) => {
            is_common
                || matches!(
                    name,
                    "get"
                        | "keys"
                        | "values"
                        | "items"
                        | "copy"
                        | "fromkeys"
                        | "update"
                        | "pop"
                        | "popitem"
                        | "setdefault"
                        | "clear"
                        | "__setitem__"
                        | "__delitem__"
                )
        }
        Value::List(_) => {
            let is_mutator = mutation::is_mutator(name) && !matches!(name, "update" | "setdefault" | "popitem");
            is_common || is_mutator || matches!(name, "index" | "count" | "copy")
        }
        Value::Tuple(_) => is_common || matches!(name, "index" | "count"),
        Value::Text(_) => is_common || strings::has_method(name),
        Value::Bool(_) | Value::Int(_) | Value::BigInt(_) => {
            matches!(name, "bit_length" | "bit_count" | "conjugate" | "as_integer_ratio")
        }
        Value::Float(_) => matches!(name, "is_integer" | "conjugate" | "as_integer_ratio"),
        _ => false,
    }
}

pub(crate) fn unknown(subject: &Value, name: &str) -> Error {
    Error::evaluation(format!("'{} object' has no method '{name}'", subject.type_name()))
}

pub(super) fn bad_arguments(call: &Call<'_>) -> Error {
    Error::evaluation(format!("{}() cannot take these arguments", call.name))
}

pub(super) fn no_key(key: &Value) -> Error {
    Error::evaluation(format!("there is no key {key:?}")).with_exception(true)
}

pub(crate) fn pair(first: impl Into<Value>, second: impl Into<Value>) -> Value {
    Value::Tuple(vec![first.into(), second.into()].into())
}

/// Calls the method that `call` names; `None` if there is none.
pub(crate) fn call(subject: &Value, call: &Call<'_>) -> Option<Result<Value>> {
    let mark = |result: Value| result.with_origin(call.origin().max(subject.origin()));
    if let Value::Object(object) = subject {
        return object.call_method(call.name, call).map(|result| result.map(mark));
    }
    exists(subject, call.name).then(|| match (subject, call.name, call.positional) {
        (_, "__len__", []) => length(subject).map(Value::from),
        (_, "__contains__", [item]) => operators::contains(subject, item).map(Value::from),
        (_, "__getitem__", [key]) => access::element(subject, key).ok_or_else(|| no_key(key)),
        (Value::Text(text), ..) => strings::call(text, call).map(mark),
        _ if !call.keywords.is_empty() => Err(bad_arguments(call)),
        (Value::Map(map), ..) => on_map(map, call),
        (Value::List(_), "copy", []) => Ok(subject.clone()),
        (Value::List(items) | Value::Tuple(items), ..) => on_sequence(items, call),
        (_, _, []) => on_number(subject, call),
        _ => Err(bad_arguments(call)),
    })
}

fn on_map(map: &Map, call: &Call<'_>) -> Result<Value> {
    let view = |type_name, items| Ok(Value::object(View { type_name, items }));
    match (call.name, call.positional) {
        ("get", [key, default @ ..]) if default.len() < 2 => {
            let found = map.get_by(hashable(key)?);
            if found.is_none() {
                crate::process_env::note_missing_key(&map.clone().into(), key);
            }
            Ok(found.or(default.first()).into())
        }
        ("keys", []) => view("dict_keys", map.keys().collect()),
        ("values", []) => view("dict_values", map.values().collect()),
        ("items", []) => view("dict_items", map.iter().map(|(key, value)| pair(key, value)).collect()),
        ("copy", []) => Ok(map.clone().into()),
        ("fromkeys", _) => from_keys(call),
        _ => Err(bad_arguments(call)),
    }
}

/// `dict.fromkeys`
pub(crate) fn from_keys(call: &Call<'_>) -> Result<Value> {
    let [keys, value] = call.bind(["iterable", "value"])?;
    let keys = iterate(call.require("iterable", keys)?)?;
    keys.iter().map(|key| Ok((hashable(key)?, value))).collect::<Result<Map>>().map(Value::Map)
}

fn on_sequence(items: &[Value], call: &Call<'_>) -> Result<Value> {
    match (call.name, call.positional) {
        ("count", [wanted]) => items
            .iter()
            .map(|item| operators::equal(item, wanted).map(usize::from))
            .sum::<Result<usize>>()
            .map(Value::from),
        ("index", [wanted, bounds @ ..]) if bounds.len() < 3 => {
            let bound = |at: usize, absent| {
                let index = bounds.get(at).map_or(Ok(absent), integer)?;
                Ok::<_, Error>(access::position(index, items.len()).unwrap_or(if index < 0 { 0 } else { items.len() }))
            };
            let (start, stop) = (bound(0, 0)?, bound(1, i64::MAX)?);
            let found = operators::find(items.get(start..stop).unwrap_or_default(), wanted)?;
            found
                .map(|index| (start + index).into())
                .ok_or_else(|| Error::evaluation(format!("{wanted:?} is not in list")))
        }
        _ => Err(bad_arguments(call)),
    }
}

fn on_number(number: &Value, call: &Call<'_>) -> Result<Value> {
    match (call.name, number, number.to_big_int()) {
        ("conjugate", ..) => operators::positive(number),
        ("is_integer", Value::Float(float), _) => Ok((float.fract() == 0.0).into()),
        ("as_integer_ratio", Value::Float(float), _) if float.is_finite() => {
            let (mut numerator, mut denominator) = (*float, BigInt::from(1));
            while numerator.fract() != 0.0 {
                (numerator, denominator) = (numerator * 2.0, denominator * 2);
            }
            Ok(pair(super::numbers::to_integer(&numerator.into())?, denominator))
        }
        ("as_integer_ratio", _, Some(integer)) => Ok(pair(integer, 1)),
        ("bit_length", _, Some(integer)) => Ok(integer.bits().into()),
        ("bit_count", _, Some(integer)) => Ok(integer.abs().magnitude().count_ones().into()),
        _ => Err(bad_arguments(call)),
    }
}
