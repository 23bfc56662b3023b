//! Values as JSON that keeps what JSON alone would lose. `rolecall_worker/wire.py` is the other end.
//!
//! `null`, booleans and ordinary numbers stand for themselves. Text starts with a letter for its flavor, which is a
//! capital if it must never be a template. All else is a list that starts with a tag: `["list", …]`,
//! `["map", key, value, …]`, `["date", …]`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, civil};
use rolecall_template::objects::{Bytes, Date, DateTime, Set, TimeDelta, Vaulted};
use rolecall_template::{Flavor, Object, Origin, Result, Templar, Text, Value};
use serde_json::{Value as Json, json};

use crate::fault::Fault;

const FLAVORS: [(char, Flavor); 3] = [('t', Flavor::Plain), ('v', Flavor::Verbatim), ('m', Flavor::Markup)];

/// A Python object of a type that has no counterpart here.
struct Opaque {
    repr: String,
    display: String,
    is_truthy: bool,
    /// Brings it back to life in Python, if it can be pickled.
    pickled: Option<String>,
}

impl Object for Opaque {
    fn type_name(&self) -> &'static str {
        "object"
    }

    fn repr(&self) -> String {
        self.repr.clone()
    }

    fn display(&self) -> String {
        self.display.clone()
    }

    fn is_truthy(&self) -> bool {
        self.is_truthy
    }
}

/// Writes values for Python.
#[derive(Default)]
pub(crate) struct Encoder<'a> {
    vault_passwords: &'a [Vec<u8>],
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(templar: &Templar<'a>) -> Self {
        Self { vault_passwords: &templar.environment().settings().vault_passwords }
    }

    pub(crate) fn encode(&self, value: &Value) -> Result<Json> {
        Ok(match value {
            Value::None => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(number) => (*number).into(),
            Value::BigInt(number) => json!(["int", number.to_string()]),
            Value::Float(number) if number.is_finite() => (*number).into(),
            Value::Float(number) => json!(["float", number.to_string()]),
            Value::Text(text) => {
                // Python's Jinja has no sandbox, so a spec's text is never a template there.
                let is_unsafe = text.origin() == Origin::Data || (text.origin() == Origin::Spec && text.contains('{'));
                let mark = FLAVORS.iter().find(|(_, flavor)| *flavor == text.flavor()).map_or('t', |(mark, _)| *mark);
                format!("{}{text}", if is_unsafe { mark.to_ascii_uppercase() } else { mark }).into()
            }
            Value::List(items) => self.tagged("list", items)?,
            Value::Tuple(items) => self.tagged("tuple", items)?,
            Value::Map(map) => self.tagged("map", map.iter().flat_map(|(key, item)| [key, item]))?,
            Value::Undefined(undefined) => json!(["undefined", undefined.error().message()]),
            Value::Object(object) => self.encode_object(value, &**object)?,
        })
    }

    fn tagged<'v>(&self, tag: &str, parts: impl IntoIterator<Item = &'v Value>) -> Result<Json> {
        std::iter::once(Ok(tag.into())).chain(parts.into_iter().map(|part| self.encode(part))).collect()
    }

    fn encode_object(&self, value: &Value, object: &dyn Object) -> Result<Json> {
        Ok(if let Some(Bytes(bytes)) = value.downcast() {
            json!(["bytes", STANDARD.encode(bytes)])
        } else if let Some(Date(date)) = value.downcast() {
            json!(["date", date.to_string()])
        } else if let Some(DateTime { civil, offset }) = value.downcast() {
            json!(["datetime", format!("{civil:.6}"), offset])
        } else if value.downcast::<TimeDelta>().is_some() {
            let parts = ["days", "seconds", "microseconds"].map(|part| object.attribute(part).unwrap_or_default());
            self.tagged("timedelta", &parts)?
        } else if let Some(Set(items)) = value.downcast() {
            self.tagged("set", items)?
        } else if let Some(vaulted) = value.downcast::<Vaulted>() {
            self.encode(&vaulted.open(self.vault_passwords)?)?
        } else if let Some(Opaque { pickled: Some(pickled), .. }) = value.downcast() {
            json!(["pickle", pickled])
        } else if let Some(plain) = object.to_json().or_else(|| object.items().map(Value::from)) {
            self.encode(&plain)?
        } else {
            self.encode(&Text::data(object.display()).into())?
        })
    }
}

/// Reads a value from Python.
pub(crate) fn decode(wire: &Json) -> Result<Value, Fault> {
    read(wire).ok_or_else(|| Fault::Garbled("a value in an unknown form".into()))
}

fn read(wire: &Json) -> Option<Value> {
    match wire {
        Json::Null => Some(Value::None),
        Json::Bool(flag) => Some((*flag).into()),
        Json::Number(number) => number.as_i64().map(Value::from).or_else(|| number.as_f64().map(Value::from)),
        Json::String(text) => {
            let mark = text.chars().next()?;
            let (_, flavor) = FLAVORS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&mark))?;
            let origin = if mark.is_ascii_uppercase() { Origin::Data } else { Origin::Role };
            Some(Text::new(text.get(1..)?, origin).with_flavor(flavor).into())
        }
        Json::Array(list) => list.split_first().and_then(|(tag, parts)| read_tagged(tag.as_str()?, parts)),
        Json::Object(_) => None,
    }
}

fn read_tagged(tag: &str, parts: &[Json]) -> Option<Value> {
    let text = |index: usize| parts.get(index)?.as_str();
    let items = || parts.iter().map(read);
    Some(match tag {
        "list" => Value::List(items().collect::<Option<_>>()?),
        "tuple" => Value::Tuple(items().collect::<Option<_>>()?),
        "set" => Value::object(Set(items().collect::<Option<_>>()?)),
        "map" => {
            let entries = parts.as_chunks().0.iter().map(|[key, item]| read(key).zip(read(item)));
            Value::Map(entries.collect::<Option<_>>()?)
        }
        "int" => text(0)?.parse::<num_bigint::BigInt>().ok()?.into(),
        "float" => text(0)?.parse::<f64>().ok()?.into(),
        "undefined" => Value::undefined(text(0)?),
        "bytes" => Value::object(Bytes(STANDARD.decode(text(0)?).ok()?)),
        "date" => Value::object(Date(text(0)?.parse().ok()?)),
        "datetime" => {
            let offset = parts.get(1)?.as_i64().and_then(|seconds| seconds.try_into().ok());
            Value::object(DateTime { civil: text(0)?.parse().ok()?, offset })
        }
        "timedelta" => {
            // A time span is made as templates make one: by subtracting two times.
            let number = |index: usize| parts.get(index)?.as_i64();
            let span = SignedDuration::from_secs(number(0)?).checked_add(SignedDuration::from_micros(number(1)?))?;
            let start = DateTime { civil: civil::DateTime::ZERO, offset: None };
            let end = DateTime { civil: start.civil.checked_add(span).ok()?, offset: None };
            end.operate("-", &Value::object(start), true)?.ok()?
        }
        "object" => Value::object(Opaque {
            repr: text(0)?.into(),
            display: text(1)?.into(),
            is_truthy: parts.get(2)?.as_bool()?,
            pickled: text(3).map(String::from),
        }),
        _ => return None,
    })
}
