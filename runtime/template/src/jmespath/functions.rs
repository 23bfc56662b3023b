//! The functions of JMESPath.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::parser::Query;
use crate::limits::check_text;
use crate::python;
use crate::{Error, Map, Result, Value, did_you_mean, json};

const NAMES: [&str; 26] = [
    "abs",
    "avg",
    "ceil",
    "contains",
    "ends_with",
    "floor",
    "join",
    "keys",
    "length",
    "map",
    "max",
    "max_by",
    "merge",
    "min",
    "min_by",
    "not_null",
    "reverse",
    "sort",
    "sort_by",
    "starts_with",
    "sum",
    "to_array",
    "to_number",
    "to_string",
    "type",
    "values",
];

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::None => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) | Value::BigInt(_) | Value::Float(_) => "number",
        Value::Text(_) => "string",
        Value::List(_) => "array",
        Value::Map(_) => "object",
        _ => value.type_name(),
    }
}

fn are_all(items: &[Value], kind: &str) -> bool {
    items.iter().all(|item| type_name(item) == kind)
}

pub(super) fn call(name: &str, arguments: &[Query], data: &Value) -> Result<Value> {
    if !NAMES.contains(&name) {
        return Err(Error::evaluation(format!("unknown function {name}(){}", did_you_mean(name, NAMES))));
    }
    let (result, values) = match (name, arguments) {
        ("map", [Query::Reference(each), list]) | ("sort_by" | "min_by" | "max_by", [list, Query::Reference(each)]) => {
            let list = list.evaluate(data)?;
            let Value::List(items) = &list else { return Err(refuse(name, &[list])) };
            let keys = items.iter().map(|item| each.evaluate(item)).collect::<Result<Vec<_>>>()?;
            (if name == "map" { Some(keys.clone().into()) } else { order(name, items, &keys)? }, keys)
        }
        _ => {
            let values = arguments.iter().map(|argument| argument.evaluate(data)).collect::<Result<Vec<_>>>()?;
            (apply(name, &values)?, values)
        }
    };
    result.ok_or_else(|| refuse(name, &values))
}

fn refuse(name: &str, values: &[Value]) -> Error {
    let mut types: Vec<_> = values.iter().map(type_name).collect();
    types.dedup();
    Error::evaluation(format!("{name}() does not work on ({})", types.join(", ")))
}

/// Sorts, or finds the least or greatest; `None` unless the keys are all numbers or all text.
fn order(name: &str, items: &[Value], keys: &[Value]) -> Result<Option<Value>> {
    if !are_all(keys, "number") && !are_all(keys, "string") {
        return Ok(None);
    }
    let pairs = keys.iter().zip(items);
    if name.starts_with("sort") {
        return Ok(Some(
            python::sort(pairs.map(|(key, item)| (key.clone(), item.clone())).collect(), false)?
                .into_iter()
                .map(|(_, item)| item)
                .collect(),
        ));
    }
    let better = Some(if name.starts_with("min") { Ordering::Less } else { Ordering::Greater });
    let best = pairs.reduce(|best, next| if next.0.compare(best.0).ok().flatten() == better { next } else { best });
    Ok(Some(best.map(|(_, item)| item).into()))
}

fn sum(numbers: &[Value]) -> Value {
    let whole: Option<BigInt> = numbers.iter().map(Value::to_big_int).sum();
    whole.map_or_else(|| numbers.iter().filter_map(Value::as_f64).sum::<f64>().into(), Value::from)
}

/// `None` if the function does not take such arguments.
fn apply(name: &str, values: &[Value]) -> Result<Option<Value>> {
    use Value::{Float, Int, List, Text};
    Ok(Some(match (name, values) {
        ("abs", [Float(number)]) => number.abs().into(),
        ("abs", [number @ (Int(_) | Value::BigInt(_))]) => {
            number.to_big_int().map(|whole| num_traits::Signed::abs(&whole)).into()
        }
        ("ceil", [Float(number)]) => return Ok(BigInt::from_f64(number.ceil()).map(Value::from)),
        ("floor", [Float(number)]) => return Ok(BigInt::from_f64(number.floor()).map(Value::from)),
        ("ceil" | "floor", [number @ (Int(_) | Value::BigInt(_))]) => number.clone(),
        ("sum", [List(items)]) if are_all(items, "number") => sum(items),
        ("avg", [List(items)]) if are_all(items, "number") => {
            sum(items).as_f64().filter(|_| !items.is_empty()).map(|total| total / items.len() as f64).into()
        }
        ("contains", [List(items), wanted]) => items.contains(wanted).into(),
        ("contains", [Text(text), Text(part)]) => text.contains(part.as_str()).into(),
        ("starts_with", [Text(text), Text(part)]) => text.starts_with(part.as_str()).into(),
        ("ends_with", [Text(text), Text(part)]) => text.ends_with(part.as_str()).into(),
        ("join", [Text(glue), List(items)]) if are_all(items, "string") => {
            let parts: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            check_text(parts.iter().map(|part| part.len() + glue.len()).sum())?;
            parts.join(glue).into()
        }
        ("keys", [Value::Map(map)]) => map.keys().collect(),
        ("values", [Value::Map(map)]) => map.values().collect(),
        ("length", [Text(text)]) => text.chars().count().into(),
        ("length", [List(items)]) => items.len().into(),
        ("length", [Value::Map(map)]) => map.len().into(),
        ("max" | "min" | "sort", [List(items)]) => return order(name, items, items),
        ("merge", [_, ..]) if are_all(values, "object") => {
            values.iter().filter_map(Value::as_map).flatten().collect::<Map>().into()
        }
        ("not_null", [_, ..]) => values.iter().find(|value| !value.is_none()).into(),
        ("reverse", [Text(text)]) => text.chars().rev().collect::<String>().into(),
        ("reverse", [List(items)]) => items.iter().rev().collect(),
        ("to_array", [value @ List(_)]) | ("to_string", [value @ Text(_)]) => value.clone(),
        ("to_array", [_]) => values.iter().collect(),
        ("to_string", [value]) => {
            json::dump_with(value, &json::DumpOptions { sort_keys: false, ..json::DumpOptions::canonical() })?.into()
        }
        ("to_number", [Text(text)]) => match json::parse_integer(text.trim(), 10)? {
            Some(whole) => whole.into(),
            None => text.trim().parse::<f64>().ok().into(),
        },
        ("to_number", [value]) => value.as_f64().map(|_| value).into(),
        ("type", [value]) => type_name(value).into(),
        _ => return Ok(None),
    }))
}
