//! Runs the tree of a query. Only a list is an array: to the Python library a tuple is not.

use super::functions;
use super::parser::Query;
use crate::filters::check_item_count;
use crate::{Error, Map, Result, Value};

/// Zero is true in JMESPath.
fn is_true(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Float(_)) || value.is_truthy()
}

impl Query {
    pub(super) fn evaluate(&self, data: &Value) -> Result<Value> {
        // A chain nests to the left. Walking it in a loop keeps the stack as shallow as the parser's was.
        let (mut first, mut steps) = (self, Vec::new());
        while let Self::Then(pair) | Self::Binary(_, pair) = first {
            steps.push((first, &pair[1]));
            first = &pair[0];
        }
        steps.into_iter().rev().try_fold(first.step(data)?, |left, (step, right)| match step {
            Self::Binary(operator, _) => binary(operator, left, right, data),
            _ => right.evaluate(&left),
        })
    }

    fn step(&self, data: &Value) -> Result<Value> {
        Ok(match (self, data.defined()?) {
            (Self::Current, _) => data.clone(),
            (Self::Literal(value), _) => value.clone(),
            (Self::Field(name), _) => data.get(name).into(),
            (Self::Not(inner), _) => (!is_true(&inner.evaluate(data)?)).into(),
            (Self::Function(name, arguments), _) => functions::call(name, arguments, data)?,
            (Self::Reference(_), _) => return Err(Error::evaluation("& is only for the argument of a function")),
            (_, Value::None) => Value::None,
            (Self::List(queries), _) => queries.iter().map(|query| query.evaluate(data)).collect::<Result<_>>()?,
            (Self::Hash(entries), _) => {
                entries.iter().map(|(key, query)| Ok((&**key, query.evaluate(data)?))).collect::<Result<Map>>()?.into()
            }
            (Self::Values, Value::Map(map)) => map.values().collect(),
            (_, Value::List(items)) => self.select(items)?,
            _ => Value::None,
        })
    }

    fn select(&self, items: &[Value]) -> Result<Value> {
        let mut selected = Vec::new();
        match self {
            Self::Index(index) => {
                let index = usize::try_from(if *index < 0 { index + items.len() as i64 } else { *index });
                return Ok(index.ok().and_then(|index| items.get(index)).into());
            }
            Self::Slice(bounds) => return slice(items, *bounds),
            Self::Flatten => {
                for item in items {
                    selected.extend_from_slice(if let Value::List(inner) = item {
                        inner
                    } else {
                        std::slice::from_ref(item)
                    });
                    check_item_count(selected.len())?;
                }
            }
            Self::Filter(condition) => {
                for item in items {
                    selected.extend(is_true(&condition.evaluate(item)?).then(|| item.clone()));
                }
            }
            Self::Project(each) => {
                for item in items {
                    selected.extend(Some(each.evaluate(item)?).filter(|result| !result.is_none()));
                }
            }
            _ => return Ok(Value::None),
        }
        Ok(selected.into())
    }
}

fn slice(items: &[Value], [start, stop, step]: [Option<i64>; 3]) -> Result<Value> {
    let (length, step) = (items.len() as i64, step.unwrap_or(1));
    let backwards = i64::from(step < 0);
    // Going backwards, both bounds lie just after the items that they name.
    let bound = |bound: i64| {
        (if bound < 0 { bound + length } else { bound }.saturating_add(backwards)).clamp(0, length) as usize
    };
    let (low, high) = if step < 0 { (stop, start) } else { (start, stop) };
    let range = items.get(low.map_or(0, bound)..high.map_or(items.len(), bound)).unwrap_or_default().iter();
    match step {
        0 => Err(Error::evaluation("the step of a slice cannot be zero")),
        1.. => Ok(range.step_by(step as usize).collect()),
        _ => Ok(range.rev().step_by(step.unsigned_abs() as usize).collect()),
    }
}

fn binary(operator: &str, left: Value, right: &Query, data: &Value) -> Result<Value> {
    if matches!(operator, "||" | "&&") {
        return if is_true(&left) == (operator == "||") { Ok(left) } else { right.evaluate(data) };
    }
    let right = right.evaluate(data)?;
    if matches!(operator, "==" | "!=") {
        let is_equal = left.as_bool() == right.as_bool() && left == right;
        return Ok((is_equal == (operator == "==")).into());
    }
    if ![&left, &right].iter().all(|side| side.as_f64().is_some() || side.as_str().is_some()) {
        return Ok(Value::None);
    }
    let holds = |order: std::cmp::Ordering| {
        operator.contains(if order.is_eq() {
            '='
        } else if order.is_lt() {
            '<'
        } else {
            '>'
        })
    };
    Ok(left.compare(&right)?.is_some_and(holds).into())
}
