//! Jinja's filters for numbers.

use crate::filters::Function;
use crate::objects::TimeDelta;
use crate::python::operators::{self, Operator};
use crate::python::{self, numbers};
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[(&str, Function)] =
    &[("abs", absolute), ("int", integer), ("float", float), ("round", round), ("filesizeformat", file_size)];

fn absolute(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    match subject {
        Value::Float(number) => Ok(number.abs().into()),
        _ if let Some(delta) = subject.downcast::<TimeDelta>() => Ok(Value::object(delta.abs())),
        _ => numbers::to_integer(subject).map(|number| num_traits::Signed::abs(&number).into()),
    }
}

/// `float(value)`, or `None` where Python finds the type or the text wrong.
fn to_float(value: &Value) -> Result<Option<f64>> {
    match value.defined()? {
        Value::Text(text) => Ok(numbers::parse_float(text)),
        _ => value.is_number().then(|| numbers::to_float(value)).transpose(),
    }
}

fn integer(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [default, base] = call.bind(["default", "base"])?;
    let exact = match subject {
        Value::Int(_) => return Ok(subject.clone()),
        Value::Text(text) => {
            let base = base.map_or(Some(10), |base| u32::try_from(base.as_i64()?).ok());
            base.and_then(|base| numbers::parse_integer(text, base))
        }
        Value::Float(number) if number.is_infinite() => Some(numbers::to_integer(subject)?),
        _ => subject.to_big_int(),
    };
    let found = match exact {
        Some(exact) => Some(exact),
        None => to_float(subject)?.and_then(|number| numbers::to_integer(&number.into()).ok()),
    };
    Ok(found.map_or_else(|| default.cloned().unwrap_or(0.into()), Value::from))
}

fn float(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [default] = call.bind(["default"])?;
    Ok(to_float(subject)?.map_or_else(|| default.cloned().unwrap_or(0.0.into()), Value::from))
}

fn round(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [precision, method] = call.bind(["precision", "method"])?;
    let precision = precision.cloned().unwrap_or(0.into());
    let to_whole = match method.map_or(Some("common"), Value::as_str) {
        Some("common") if precision.is_none() => {
            return numbers::to_integer(&numbers::round(subject, 0)?).map(Value::from);
        }
        Some("common") => return numbers::round(subject, python::integer(&precision)?),
        Some("ceil") => f64::ceil,
        Some("floor") => f64::floor,
        _ => return Err(Error::evaluation("round's method must be common, ceil or floor")),
    };
    let scale = operators::binary(Operator::Power, &10.into(), &precision)?;
    let whole = match operators::binary(Operator::Multiply, subject, &scale)? {
        Value::Float(scaled) => numbers::to_integer(&to_whole(scaled).into())?,
        scaled => numbers::to_integer(&scaled)?,
    };
    operators::binary(Operator::Divide, &whole.into(), &scale)
}

fn file_size(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let is_binary = python::flag(call.bind(["binary"])?[0])?;
    let bytes = to_float(subject)?.ok_or_else(|| python::wrong_type(subject, "a number"))?;
    let (base, prefixes, suffix) = if is_binary { (1024.0, "KMGTPEZY", "iB") } else { (1000.0, "kMGTPEZY", "B") };
    if bytes < base {
        return Ok(if bytes == 1.0 {
            "1 Byte".into()
        } else {
            format!("{} Bytes", numbers::to_integer(&bytes.into())?).into()
        });
    }
    let mut units = prefixes.chars().zip(2..).map(|(prefix, power)| (prefix, f64::powi(base, power)));
    let (prefix, unit) = units.find(|(_, unit)| bytes < *unit).unwrap_or(('Y', base.powi(9)));
    Ok(format!("{:.1} {prefix}{suffix}", base * bytes / unit).replace("NaN", "nan").into())
}
