//! Jinja's filters that choose a value, or apply a test or filter to each item.

use super::find;
use crate::filters::Function;
use crate::python::{self, access};
use crate::value::Summary;
use crate::{Call, Error, PluginKind, Result, Value, limits};

pub(super) const FILTERS: &[(&str, Function)] = &[
    ("default", default),
    ("d", default),
    ("attr", attribute),
    ("map", map),
    ("select", |subject, call| select(subject, call, None, true)),
    ("reject", |subject, call| select(subject, call, None, false)),
    ("selectattr", |subject, call| select_by_attribute(subject, call, true)),
    ("rejectattr", |subject, call| select_by_attribute(subject, call, false)),
];

/// The way from an item to one of its attributes, as in `attribute='a.0.b'`.
pub(super) struct Path(Vec<Value>);

impl Path {
    pub(super) fn new(attribute: Option<&Value>) -> Self {
        let key = |part: &str| {
            part.parse::<u32>().ok().filter(|_| !part.starts_with('+')).map_or_else(|| part.into(), Value::from)
        };
        Self(match python::given(attribute) {
            Some(Value::Text(path)) => path.split('.').map(key).collect(),
            other => other.into_iter().cloned().collect(),
        })
    }

    /// What lies at the end. `default` stands in for each step that is missing.
    pub(super) fn follow(&self, item: &Value, default: Option<&Value>) -> Result<Value> {
        let through_mappings = self.0.iter().try_fold(item, |item, key| item.as_map()?.get_by(key));
        if let Some(found) = through_mappings.filter(|found| !found.is_undefined()) {
            return Ok(found.clone());
        }
        self.0.iter().try_fold(item.clone(), |item, key| {
            let found = match &item {
                Value::Undefined(_) => access::through_undefined(&item)?,
                _ => access::item(&item, key)?.unwrap_or_else(|| access::absent(&item, key, false)),
            };
            Ok(python::given(default).filter(|_| found.is_undefined()).cloned().unwrap_or(found))
        })
    }
}

fn default(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [fallback, replaces_false] = call.bind(["default_value", "boolean"])?;
    let is_replaced = subject.is_undefined() || (python::flag(replaces_false)? && !subject.is_truthy());
    Ok(if is_replaced { fallback.cloned().unwrap_or_else(|| "".into()) } else { subject.clone() })
}

fn attribute(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let name = call.require("name", call.bind(["name"])?[0])?;
    if subject.is_undefined() {
        return access::through_undefined(subject);
    }
    Ok(access::own_attribute(subject, python::string(name)?).unwrap_or_else(|| access::absent(subject, name, false)))
}

/// The filter or test that the first argument names, ready to apply with the other arguments.
fn named<'a>(kind: PluginKind, call: &Call<'a>) -> Result<impl Fn(&Value) -> Result<Value> + use<'a>> {
    let (name, positional) = call
        .positional
        .split_first()
        .ok_or_else(|| Error::evaluation(format!("{} needs the name of a filter", call.name)))?;
    let inner = Call { name: python::string(name)?, positional, ..*call };
    let (own, native) = (inner.templar.overriding_plugin(kind, inner.name), find(kind, inner.name));
    Ok(move |item: &Value| inner.templar.apply_either(kind, own.clone(), native, item, &inner))
}

fn map(subject: &Value, call: &Call<'_>) -> Result<Value> {
    if !python::truth(subject)? {
        return Ok(Vec::new().into());
    }
    let items = python::iterate(subject)?;
    if call.positional.is_empty() && call.keyword("attribute").is_some() {
        let [attribute, default] = call.bind(["attribute", "default"])?;
        let path = Path::new(attribute);
        return items.iter().map(|item| path.follow(item, default)).collect();
    }
    // `map('map', 'map', ...)` nests as deep as it has arguments.
    let templar = call.templar.nested()?;
    let (filter, mut bytes) = (named(PluginKind::Filter, &Call { templar: &templar, ..*call })?, 0);
    let within_limit = |item| {
        let result = filter(item)?;
        bytes += Summary::of(&result).bytes();
        limits::check_value_bytes(bytes).map(|()| result)
    };
    items.iter().map(within_limit).collect()
}

fn select_by_attribute(subject: &Value, call: &Call<'_>, wanted: bool) -> Result<Value> {
    match call.positional.split_first() {
        Some((attribute, positional)) => select(subject, &Call { positional, ..*call }, Some(attribute), wanted),
        None if !python::truth(subject)? => Ok(Vec::new().into()),
        None => Err(Error::evaluation(format!("{} needs the name of an attribute", call.name))),
    }
}

fn select(subject: &Value, call: &Call<'_>, attribute: Option<&Value>, wanted: bool) -> Result<Value> {
    let mut kept = Vec::new();
    if python::truth(subject)? {
        let path = Path::new(attribute);
        let test = (!call.positional.is_empty()).then(|| named(PluginKind::Test, call)).transpose()?;
        for item in &python::iterate(subject)? {
            let tested = path.follow(item, None)?;
            if test.as_ref().map_or_else(|| python::truth(&tested), |test| python::truth(&test(&tested)?))? == wanted {
                kept.push(item.clone());
            }
        }
    }
    Ok(kept.into())
}
