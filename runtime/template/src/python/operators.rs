//! Python's operators.

use std::cmp::Ordering;

use super::views::{Range, as_set};
use super::{access, count, hashable, iterate, numbers, printf, usable};
use crate::jinja::library::escape;
use crate::objects::{Bytes, Set};
use crate::{Error, Flavor, List, Origin, Result, Text, TextBuilder, Value, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

impl Operator {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::FloorDivide => "//",
            Self::Remainder => "%",
            Self::Power => "**",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

pub(crate) fn binary(operator: Operator, left: &Value, right: &Value) -> Result<Value> {
    use Operator::{Add, Multiply, Remainder, Subtract};
    if let (Remainder, Value::Text(template)) = (operator, left) {
        return printf::format(template, right);
    }
    let is_count = |value: &Value| matches!(value, Value::Int(_) | Value::Bool(_) | Value::BigInt(_));
    let is_sequence = |value: &Value| matches!(value, Value::Text(_) | Value::List(_) | Value::Tuple(_));
    match (operator, left.defined()?, right.defined()?) {
        _ if left.is_number() && right.is_number() => numbers::arithmetic(operator, left, right),
        (Add, Value::Text(left), Value::Text(right)) => add_text(left, right),
        (Add, Value::List(left), Value::List(right)) => chain(left, right).map(Value::List),
        (Add, Value::Tuple(left), Value::Tuple(right)) => chain(left, right).map(Value::Tuple),
        (Multiply, sequence, times) | (Multiply, times, sequence) if is_sequence(sequence) && is_count(times) => {
            repeat(sequence, count(times)?)
        }
        (Subtract, ..) if as_set(left).is_some() || as_set(right).is_some() => {
            let removed = Set(iterate(right)?.iter().cloned().collect());
            Ok(Value::object(Set(iterate(left)?.iter().filter(|item| !removed.0.contains(*item)).cloned().collect())))
        }
        _ => {
            let on = |value: &Value, other, is_left| match value {
                Value::Object(object) => object.operate(operator.symbol(), other, is_left),
                _ => None,
            };
            on(left, right, true).or_else(|| on(right, left, false)).unwrap_or_else(|| {
                let (symbol, left, right) = (operator.symbol(), left.type_name(), right.type_name());
                Err(Error::evaluation(format!("unsupported operand type(s) for {symbol}: '{left}' and '{right}'")))
            })
        }
    }
}

/// Joins texts. A role may add data without braces to a template of its own, as in the lookup term
/// `'{{ folder }}/' ~ name`, and the whole is then still a template, though one without rights.
pub(crate) fn concatenate(parts: &[Text]) -> Text {
    let is_template = parts.iter().any(Text::is_template)
        && parts.iter().all(|part| part.origin() != Origin::Data || !part.contains('{'));
    let origin = parts.iter().map(Text::origin).max().unwrap_or(Origin::Role);
    let origin = if is_template { origin.min(Origin::Spec) } else { origin };
    let joined = |parts: &[Text]| {
        let mut joined = TextBuilder::default();
        parts.iter().for_each(|part| joined.push(part));
        joined.finish(origin)
    };
    let extended = match parts {
        [first, rest @ ..] if first.is_long() => first.extended_by(&joined(rest), origin),
        [rest @ .., last] if last.is_long() => joined(rest).extended_by(last, origin),
        _ => None,
    };
    extended.unwrap_or_else(|| joined(parts))
}

fn add_text(left: &Text, right: &Text) -> Result<Value> {
    limits::check_text(left.len() + right.len())?;
    Ok(Value::Text(if left.flavor() == Flavor::Markup || right.flavor() == Flavor::Markup {
        concatenate(&[escape(left), escape(right)]).with_flavor(Flavor::Markup)
    } else {
        concatenate(&[left.clone(), right.clone()])
    }))
}

fn chain(left: &List, right: &List) -> Result<List> {
    limits::check_items(left.len() + right.len())?;
    Ok(left.followed_by(right))
}

fn repeat(sequence: &Value, times: usize) -> Result<Value> {
    let repeated = |items: &List| {
        let length = items.len().saturating_mul(times);
        limits::check_items(length).map(|()| items.iter().cycle().take(length).collect())
    };
    match sequence {
        Value::Text(text) => {
            limits::check_text(text.len().saturating_mul(times))?;
            Ok(access::same_kind(text, text.repeat(times)))
        }
        Value::Tuple(items) => repeated(items).map(Value::Tuple),
        _ => repeated(&iterate(sequence)?).map(Value::List),
    }
}

fn bad_operand(symbol: char, value: &Value) -> Error {
    Error::evaluation(format!("bad operand type for unary {symbol}: '{}'", value.type_name()))
}

pub(crate) fn negative(value: &Value) -> Result<Value> {
    match value.defined()? {
        Value::Float(number) => Ok((-number).into()),
        Value::Object(object) => {
            object.operate("*", &(-1).into(), true).unwrap_or_else(|| Err(bad_operand('-', value)))
        }
        _ => value.to_big_int().map(|number| (-number).into()).ok_or_else(|| bad_operand('-', value)),
    }
}

pub(crate) fn positive(value: &Value) -> Result<Value> {
    match value.defined()? {
        Value::Float(_) => Ok(value.clone()),
        _ => value.to_big_int().map(Value::from).ok_or_else(|| bad_operand('+', value)),
    }
}

pub(crate) fn equal(left: &Value, right: &Value) -> Result<bool> {
    Ok(usable(left)? == usable(right)?)
}

pub(crate) fn compare(comparison: Comparison, left: &Value, right: &Value) -> Result<bool> {
    let ordered = |accepts: fn(Ordering) -> bool| match left.downcast::<Range>() {
        Some(_) => Err(Error::evaluation("ranges have no order")),
        None => Ok(left.compare(right)?.is_some_and(accepts)),
    };
    match comparison {
        Comparison::Equal => equal(left, right),
        Comparison::NotEqual => equal(left, right).map(|equal| !equal),
        Comparison::Less => ordered(Ordering::is_lt),
        Comparison::LessOrEqual => ordered(Ordering::is_le),
        Comparison::Greater => ordered(Ordering::is_gt),
        Comparison::GreaterOrEqual => ordered(Ordering::is_ge),
        Comparison::In => contains(right, left),
        Comparison::NotIn => contains(right, left).map(|found| !found),
    }
}

/// The position of the first of `items` that equals `wanted`.
pub(crate) fn find(items: &[Value], wanted: &Value) -> Result<Option<usize>> {
    if let Value::Text(text) = wanted {
        let text = text.as_str();
        let stop = items.iter().position(|item| item.as_text().is_none_or(|item| item.is(text)));
        if stop.is_none_or(|index| items[index].as_text().is_some()) {
            return Ok(stop);
        }
    }
    for (index, item) in items.iter().enumerate() {
        if equal(item, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub(crate) fn contains(container: &Value, wanted: &Value) -> Result<bool> {
    match (container, container.downcast::<Range>(), container.downcast().zip(wanted.downcast())) {
        (Value::Text(text), ..) => Ok(text.contains(super::string(wanted)?.as_str())),
        (Value::Map(map), ..) => Ok(map.get_by(hashable(wanted)?).is_some()),
        (Value::Object(view), ..) if view.type_name() == "dict_keys" => {
            Ok(find(&iterate(container)?, hashable(wanted)?)?.is_some())
        }
        (Value::Object(view), ..) if view.type_name() == "dict_items" && wanted.is_undefined() => Ok(false),
        (_, Some(range), _) => Ok(range.len() > 0 && range.contains(usable(wanted)?)),
        (_, _, Some((Bytes(all), Bytes(part)))) => {
            Ok(part.is_empty() || all.windows(part.len()).any(|window| window == part))
        }
        _ => Ok(find(&iterate(container)?, wanted)?.is_some()),
    }
}
