//! Filters and tests about truth, and about the results of tasks.

use super::Builtin;
use super::arguments::{alone, flag, given, iterate, mapping, only, printed};
use crate::objects::Vaulted;
use crate::python::operators;
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[Builtin::new("ternary", ternary), Builtin::new("mandatory", mandatory)];

pub(super) const TESTS: &[Builtin] = &[
    Builtin::new("failed", failed),
    Builtin::new("failure", failed),
    Builtin::new("succeeded", succeeded),
    Builtin::new("success", succeeded),
    Builtin::new("successful", succeeded),
    Builtin::new("changed", changed),
    Builtin::new("change", changed),
    Builtin::new("skipped", skipped),
    Builtin::new("skip", skipped),
    Builtin::new("unreachable", |result, call| Ok(as_stored(field(result, call, "unreachable")?))),
    Builtin::new("reachable", |result, call| Ok((!flag(field(result, call, "unreachable")?)?).into())),
    Builtin::new("timedout", |result, call| {
        Ok(as_stored(field(result, call, "timedout")?.and_then(|at| at.get("period"))))
    }),
    Builtin::new("started", |result, call| reached(result, call, "started")),
    Builtin::new("finished", |result, call| reached(result, call, "finished")),
    Builtin::new("truthy", |value, call| Ok(is_truthy(value, call)?.into())),
    Builtin::new("falsy", |value, call| Ok((!is_truthy(value, call)?).into())),
    Builtin::new("any", |value, call| Ok(has_item(alone(value, call)?, true)?.into())),
    Builtin::new("all", |value, call| Ok((!has_item(alone(value, call)?, false)?).into())),
    Builtin::new("contains", |container, call| operators::contains(container, only(call, "value")?).map(Value::from)),
    Builtin::new("nan", is_nan),
    Builtin::new("isnan", is_nan),
    Builtin::new("vault_encrypted", |value, call| Ok(alone(value, call)?.downcast::<Vaulted>().is_some().into())),
];

/// The branch that is not taken may be undefined.
fn ternary(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [if_true, if_false, if_none] = call.bind(["true_val", "false_val", "none_val"])?;
    let (if_true, if_false) =
        if_true.zip(if_false).ok_or_else(|| Error::evaluation("ternary needs a value for true and one for false"))?;
    Ok(match given(if_none) {
        Some(if_none) if value.is_none() => if_none,
        _ if value.defined()?.is_truthy() => if_true,
        _ => if_false,
    }
    .clone())
}

fn mandatory(value: &Value, call: &Call<'_>) -> Result<Value> {
    match (value.defined(), given(call.bind(["msg"])?[0])) {
        (Ok(value), _) => Ok(value.clone()),
        (Err(_), Some(message)) => Err(Error::evaluation(printed(message)?.as_str())),
        (Err(error), None) => Err(Error::evaluation(format!("Mandatory variable not defined: {}", error.message()))),
    }
}

fn field<'a>(result: &'a Value, call: &Call<'_>, name: &str) -> Result<Option<&'a Value>> {
    Ok(mapping(alone(result, call)?)?.get(name))
}

/// These tests give the result's own value, which need not be a boolean.
fn as_stored(field: Option<&Value>) -> Value {
    field.cloned().unwrap_or(Value::Bool(false))
}

fn failed(result: &Value, call: &Call<'_>) -> Result<Value> {
    Ok(as_stored(field(result, call, "failed")?))
}

fn succeeded(result: &Value, call: &Call<'_>) -> Result<Value> {
    Ok((!flag(field(result, call, "failed")?)?).into())
}

fn skipped(result: &Value, call: &Call<'_>) -> Result<Value> {
    Ok(as_stored(field(result, call, "skipped")?))
}

fn changed(result: &Value, call: &Call<'_>) -> Result<Value> {
    let in_loop = || {
        let mut results = result.get("results").and_then(Value::as_list).into_iter().flatten();
        results.any(|result| result.get("changed").is_some_and(Value::is_truthy))
    };
    Ok(field(result, call, "changed")?.map_or_else(|| in_loop().into(), Value::clone))
}

/// A task that is not asynchronous has both started and finished.
fn reached(result: &Value, call: &Call<'_>, stage: &str) -> Result<Value> {
    Ok(field(result, call, stage)?.is_none_or(|state| *state == Value::Int(1)).into())
}

fn is_truthy(value: &Value, call: &Call<'_>) -> Result<bool> {
    let convert = flag(call.bind(["convert_bool"])?[0])?;
    Ok(value.defined()?.as_option_bool().filter(|_| convert).unwrap_or_else(|| value.is_truthy()))
}

fn has_item(value: &Value, truth: bool) -> Result<bool> {
    for item in &iterate(value)? {
        if item.defined()?.is_truthy() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_nan(value: &Value, call: &Call<'_>) -> Result<Value> {
    Ok(alone(value, call)?.as_f64().is_some_and(f64::is_nan).into())
}
