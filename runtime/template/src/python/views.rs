//! `range` and the views of a mapping, which are lists to most code but print and compare as themselves.

use std::cmp::Ordering;

use crate::objects::Set;
use crate::{Call, Error, List, Object, Result, Value, limits};

/// The result of `keys`, `values` or `items`.
pub(crate) struct View {
    pub type_name: &'static str,
    pub items: Value,
}

impl Object for View {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn repr(&self) -> String {
        format!("{}({:?})", self.type_name, self.items)
    }

    fn is_truthy(&self) -> bool {
        self.items.is_truthy()
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.items)
    }

    fn items(&self) -> Option<Vec<Value>> {
        self.items.as_list().map(|items| items.to_vec())
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        let own = Set(self.items().filter(|_| self.type_name != "dict_values")?.into_iter().collect());
        own.compare(&Value::object(as_set(other)?))
    }
}

/// The items of a set, or of a view that behaves as one.
pub(crate) fn as_set(value: &Value) -> Option<Set> {
    match value {
        Value::Object(object) if matches!(object.type_name(), "set" | "dict_keys" | "dict_items") => {
            Some(Set(object.items()?.into_iter().collect()))
        }
        _ => None,
    }
}

/// Python's `range`.
pub(crate) struct Range {
    start: i64,
    stop: i64,
    step: i64,
}

impl Range {
    pub(crate) fn call(call: &Call<'_>) -> Result<Value> {
        let numbers = call.positional.iter().map(super::integer).collect::<Result<Vec<_>>>()?;
        let (start, stop, step) = match (numbers.as_slice(), call.keywords) {
            (&[stop], []) => (0, stop, 1),
            (&[start, stop], []) => (start, stop, 1),
            (&[start, stop, step], []) if step != 0 => (start, stop, step),
            _ => return Err(Error::evaluation("range takes one to three integers, and its step must not be zero")),
        };
        Ok(Value::object(Self { start, stop, step }))
    }

    pub(crate) fn len(&self) -> usize {
        let distance = (i128::from(self.stop) - i128::from(self.start)) * i128::from(self.step.signum());
        usize::try_from(distance).unwrap_or_default().div_ceil(self.step.unsigned_abs() as usize)
    }

    /// The item at `index`, which must be below the length.
    pub(crate) fn at(&self, index: usize) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(index as i64))
    }

    /// The range of the items at these positions.
    pub(super) fn slice(&self, [start, stop, step]: [i64; 3]) -> Result<Value> {
        let at = |index: i64| self.step.checked_mul(index)?.checked_add(self.start);
        let sliced = || Some(Self { start: at(start)?, stop: at(stop)?, step: self.step.checked_mul(step)? });
        sliced().map(Value::object).ok_or_else(|| Error::evaluation("the slice of the range is too large"))
    }

    pub(crate) fn contains(&self, value: &Value) -> bool {
        let number = value.as_f64().map(|number| number as i64).or(value.as_bool().map(i64::from));
        value.as_i64().or(number).filter(|number| *value == Value::Int(*number)).is_some_and(|number| {
            let (distance, step) = (i128::from(number) - i128::from(self.start), i128::from(self.step));
            distance % step == 0 && (0..self.len() as i128).contains(&(distance / step))
        })
    }

    pub(crate) fn to_list(&self) -> Result<List> {
        if self.len() > limits::RANGE_ITEMS {
            return Err(Error::limit(format!(
                "{} passes the limit on range size, {} items",
                self.repr(),
                limits::RANGE_ITEMS
            )));
        }
        Ok((0..self.len()).map(|index| self.at(index)).collect())
    }
}

impl Object for Range {
    fn type_name(&self) -> &'static str {
        "range"
    }

    fn repr(&self) -> String {
        let step = if self.step == 1 { String::new() } else { format!(", {}", self.step) };
        format!("range({}, {}{step})", self.start, self.stop)
    }

    fn is_truthy(&self) -> bool {
        self.len() > 0
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let fields = [("start", self.start), ("stop", self.stop), ("step", self.step)];
        fields.into_iter().find(|(field, _)| *field == name).map(|(_, number)| number.into())
    }

    fn items(&self) -> Option<Vec<Value>> {
        self.to_list().ok().map(|items| items.to_vec())
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        let identity = |range: &Self| {
            (range.len(), (range.len() > 0).then_some(range.start), (range.len() > 1).then_some(range.step))
        };
        (identity(self) == identity(other.downcast()?)).then_some(Ordering::Equal)
    }
}

/// A range or a view as a list, which is how Ansible prints them. Anything else stays as it is.
pub(crate) fn unroll(value: Value) -> Result<Value> {
    match (value.downcast::<Range>(), value.downcast::<View>()) {
        (Some(range), _) => range.to_list().map(Value::List),
        (_, Some(view)) => Ok(view.items.clone()),
        _ => Ok(value),
    }
}
