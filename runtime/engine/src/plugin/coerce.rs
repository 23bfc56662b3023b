//! Turns an argument into its declared type, as leniently as Ansible does.

use std::cell::RefCell;

use rolecall_template::filters::paths::{expand_user, expand_variables_with};
use rolecall_template::{Map, Origin, Text, Value, json, process_env, yaml};

use super::ParamType;
use crate::Secrets;

/// `path` with `~` and `$NAME` filled in. Messages show paths, so it keeps its secret parts.
fn expanded_path(path: &Text) -> Value {
    let parts = RefCell::new(vec![Value::from(path.clone())]);
    let expanded = expand_user(&expand_variables_with(path, |name| {
        let value = process_env::get(name)?;
        parts.borrow_mut().push(if Secrets::hides_variable(name, path.origin()) {
            value.secret()
        } else {
            value.clone()
        });
        Some(value.to_string())
    }));
    let (expanded, parts) = (Text::copy_of(&expanded, path.origin()).into(), Value::from(parts.into_inner()));
    if parts.is_secret() { Secrets::mark_repeated(&expanded, &parts) } else { expanded }
}

/// `value` as a `kind`, or `None` if it cannot be one.
pub(crate) fn coerce(value: &Value, kind: ParamType) -> Option<Value> {
    match (kind, value) {
        (ParamType::Raw, _)
        | (ParamType::Str, Value::Text(_))
        | (ParamType::Int, Value::Int(_) | Value::BigInt(_))
        | (ParamType::Dict, Value::Map(_)) => Some(value.clone()),
        (ParamType::Str | ParamType::Path, Value::None) => Some("".into()),
        (ParamType::Str, _) => Some(value.to_text().into()),
        (ParamType::Path, _) => Some(expanded_path(&value.to_text())),
        (ParamType::Bool, _) => value.as_option_bool().map(Value::from),
        (ParamType::Int | ParamType::Float, Value::Bool(flag)) => coerce(&i64::from(*flag).into(), kind),
        (ParamType::Int, Value::Text(text)) if let Ok(number) = text.trim().parse::<i64>() => Some(number.into()),
        (ParamType::Int, _) => {
            to_float(value).filter(|number| number.fract() == 0.0).map(|number| (number as i64).into())
        }
        (ParamType::Float, _) => to_float(value).map(Value::from),
        (ParamType::List, Value::List(items) | Value::Tuple(items)) => Some(items.clone().into()),
        (ParamType::List, Value::Text(text)) => {
            Some(text.split(',').map(|part| Text::new(part, text.origin())).collect())
        }
        (ParamType::List, _) if value.is_number() => Some(Value::from_iter([value.to_text()])),
        (ParamType::Dict, Value::Text(text)) => parse_mapping(text, text.origin()),
        (ParamType::Json, Value::Text(text)) => Some(Text::new(text.trim(), text.origin()).into()),
        (ParamType::Json, Value::List(_) | Value::Tuple(_) | Value::Map(_)) => {
            json::dump(value).ok().map(|text| Text::new(text, value.origin()).into())
        }
        _ => None,
    }
}

fn to_float(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_f64(), |text| text.trim().parse().ok())
}

fn parse_mapping(text: &str, origin: Origin) -> Option<Value> {
    if text.starts_with('{') {
        // Python's own way of printing a mapping is accepted too, and is nearly always valid YAML.
        return json::parse(text, origin)
            .or_else(|_| yaml::parse(text, origin))
            .ok()
            .filter(|value| value.as_map().is_some());
    }
    let mut fields = vec![String::new()];
    let (mut quote, mut escaped) = (None, false);
    for character in text.trim().chars() {
        match character {
            _ if std::mem::take(&mut escaped) => fields.last_mut()?.push(character),
            '\\' => escaped = true,
            '\'' | '"' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            ',' | ' ' if quote.is_none() => fields.push(String::new()),
            _ => fields.last_mut()?.push(character),
        }
    }
    let pairs = fields.iter().filter(|field| !field.is_empty()).map(|field| field.split_once('='));
    pairs.collect::<Option<Map>>().filter(|map| !map.is_empty()).map(|map| Value::Map(map).marked(origin))
}
