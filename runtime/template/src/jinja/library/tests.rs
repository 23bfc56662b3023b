//! Jinja's own tests.

use crate::filters::Function;
use crate::python::operators::{self, Comparison, Operator};
use crate::python::{self, strings};
use crate::{Call, Error, Flavor, PluginKind, Result, Value};

macro_rules! is {
    ($pattern:pat $(if $guard:expr)?) => {
        |subject, call| call.bind([]).map(|[]| matches!(subject, $pattern $(if $guard)?).into())
    };
}

macro_rules! compares {
    ($comparison:ident) => {
        |subject, call| operators::compare(Comparison::$comparison, subject, other(call, "other")?).map(Value::from)
    };
}

pub(super) const TESTS: &[(&str, Function)] = &[
    ("defined", is!(value if !value.is_undefined())),
    ("undefined", is!(Value::Undefined(_))),
    ("none", is!(Value::None)),
    ("boolean", is!(Value::Bool(_))),
    ("true", is!(Value::Bool(true))),
    ("false", is!(Value::Bool(false))),
    ("integer", is!(Value::Int(_) | Value::BigInt(_))),
    ("float", is!(Value::Float(_))),
    ("number", is!(value if value.is_number())),
    ("string", is!(Value::Text(_))),
    ("mapping", is!(Value::Map(_))),
    ("sequence", is!(value if is_sequence(value))),
    ("callable", is!(value if is_callable(value))),
    ("escaped", is!(value if is_escaped(value))),
    ("iterable", |subject, call| {
        call.bind([])?;
        Ok((is_sequence(python::usable(subject)?) || python::iterate(subject).is_ok()).into())
    }),
    ("lower", |subject, call| call.bind([]).and_then(|[]| Ok(strings::is_lower(&python::text(subject)?).into()))),
    ("upper", |subject, call| call.bind([]).and_then(|[]| Ok(strings::is_upper(&python::text(subject)?).into()))),
    ("odd", |subject, call| call.bind([]).and_then(|[]| leaves(subject, &2.into(), 1))),
    ("even", |subject, call| call.bind([]).and_then(|[]| leaves(subject, &2.into(), 0))),
    ("divisibleby", |subject, call| leaves(subject, other(call, "num")?, 0)),
    ("sameas", |subject, call| Ok(is_same(subject, other(call, "other")?).into())),
    ("in", |subject, call| operators::contains(other(call, "seq")?, subject).map(Value::from)),
    ("filter", |subject, call| exists(PluginKind::Filter, subject, call)),
    ("test", |subject, call| exists(PluginKind::Test, subject, call)),
    ("==", compares!(Equal)),
    ("eq", compares!(Equal)),
    ("equalto", compares!(Equal)),
    ("!=", compares!(NotEqual)),
    ("ne", compares!(NotEqual)),
    (">", compares!(Greater)),
    ("gt", compares!(Greater)),
    ("greaterthan", compares!(Greater)),
    (">=", compares!(GreaterOrEqual)),
    ("ge", compares!(GreaterOrEqual)),
    ("<", compares!(Less)),
    ("lt", compares!(Less)),
    ("lessthan", compares!(Less)),
    ("<=", compares!(LessOrEqual)),
    ("le", compares!(LessOrEqual)),
];

fn other<'a>(call: &Call<'a>, parameter: &str) -> Result<&'a Value> {
    call.bind([parameter])?[0].ok_or_else(|| Error::evaluation(format!("the test {} needs an argument", call.name)))
}

fn is_sequence(value: &Value) -> bool {
    matches!(value.type_name(), "str" | "list" | "tuple" | "dict" | "range" | "bytes" | "Undefined")
}

fn is_callable(value: &Value) -> bool {
    value.is_undefined()
        || matches!(
            value.type_name(),
            "builtin_function_or_method"
                | "type"
                | "function"
                | "method"
                | "Macro"
                | "LoopContext"
                | "Joiner"
                | "BlockReference"
        )
}

fn is_escaped(value: &Value) -> bool {
    // Ansible's undefined value has every attribute, `__html__` included.
    value.as_text().is_some_and(|text| text.flavor() == Flavor::Markup) || python::usable(value).is_err()
}

fn leaves(subject: &Value, divisor: &Value, remainder: i64) -> Result<Value> {
    Ok((operators::binary(Operator::Remainder, subject, divisor)? == remainder.into()).into())
}

fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::List(left), Value::List(right)) | (Value::Tuple(left), Value::Tuple(right)) => left.is_same(right),
        (Value::Map(left), Value::Map(right)) => left.is_same(right),
        _ => !left.is_undefined() && left.type_name() == right.type_name() && left == right,
    }
}

fn exists(kind: PluginKind, subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    let name = python::string(subject)?;
    if !super::is_native(kind, name) {
        // As in Ansible, asking for a name that does not exist is an error.
        call.templar.check_plugin(kind, name)?;
    }
    Ok(true.into())
}
