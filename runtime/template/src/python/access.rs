//! Attributes, items and slices, as Jinja looks them up.

use super::views::Range;
use super::{given, integer, methods};
use crate::objects::Bytes;
use crate::{Error, Flavor, Object, Origin, Result, Text, Value, did_you_mean};

/// A method that was looked up and not yet called.
pub(crate) struct Method {
    pub subject: Value,
    pub name: Text,
}

impl Object for Method {
    fn type_name(&self) -> &'static str {
        "builtin_function_or_method"
    }

    fn repr(&self) -> String {
        format!("<built-in method {} of {} object>", self.name, self.subject.type_name())
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.subject)
    }
}

/// `__class__`, which roles read for its name.
struct Class(&'static str);

impl Object for Class {
    fn type_name(&self) -> &'static str {
        "type"
    }

    fn repr(&self) -> String {
        format!("<class '{}'>", self.0)
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "__name__").then(|| Text::role(self.0).into())
    }
}

/// `found`, bound to `subject` if it is a method.
pub(crate) fn rebind(found: Value, subject: &Value) -> Value {
    match found.downcast::<Method>() {
        Some(method) => Value::object(Method { subject: subject.clone(), name: method.name.clone() }),
        None => found,
    }
}

/// Python's `getattr`.
pub(crate) fn own_attribute(subject: &Value, name: &Text) -> Option<Value> {
    match (subject, name.as_str()) {
        _ if methods::exists(subject, name) => {
            Some(Value::object(Method { subject: subject.clone(), name: name.clone() }))
        }
        (Value::Text(text), "__class__") if text.origin() == Origin::Data => {
            Some(Value::object(Class("AnsibleUnsafeText")))
        }
        (_, "__class__") => Some(Value::object(Class(subject.type_name()))),
        (Value::Object(object), _) => object.attribute(name),
        // The pairs of `groupby` have names.
        (Value::Tuple(pair), "grouper" | "list") if matches!(**pair, [_, Value::List(_) | Value::Object(_)]) => {
            pair.get(usize::from(name.as_str() == "list")).cloned()
        }
        (Value::Tuple(fields), _) => date_field(fields, name),
        (Value::Float(_), "real") => Some(subject.clone()),
        (Value::Float(_), "imag") => Some(0.0.into()),
        (_, "real" | "numerator") => subject.to_big_int().map(Value::from),
        (_, "imag") => subject.to_big_int().map(|_| 0.into()),
        (_, "denominator") => subject.to_big_int().map(|_| 1.into()),
        _ => None,
    }
}

/// A field by its name, in the tuple that a date's `isocalendar` or `timetuple` gives.
fn date_field(fields: &[Value], name: &str) -> Option<Value> {
    const WEEK_DATE: &[&str] = &["year", "week", "weekday"];
    const TIME: &[&str] =
        &["tm_year", "tm_mon", "tm_mday", "tm_hour", "tm_min", "tm_sec", "tm_wday", "tm_yday", "tm_isdst"];
    let names = [WEEK_DATE, TIME].into_iter().find(|names| names.len() == fields.len())?;
    fields[names.iter().position(|field| *field == name)?].as_i64().map(Value::from)
}

/// The position that `index` means among `length` items.
pub(crate) fn position(index: i64, length: usize) -> Option<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 { length.checked_sub(distance) } else { Some(distance).filter(|distance| *distance < length) }
}

/// Python's `subject[key]`.
pub(crate) fn element(subject: &Value, key: &Value) -> Option<Value> {
    let at = |length| position(matches!(key, Value::Int(_) | Value::Bool(_)).then(|| integer(key).ok())??, length);
    match subject {
        Value::Map(map) => map.get_by(key).cloned(),
        Value::List(items) | Value::Tuple(items) => items.get(at(items.len())?).cloned(),
        Value::Text(text) => {
            let index = at(super::characters_in(text))?;
            let character = if text.is_ascii() { text.as_bytes()[index].into() } else { text.chars().nth(index)? };
            Some(text.derive(character.encode_utf8(&mut [0; 4])).with_flavor(kind_of(text)).into())
        }
        _ => match (subject.downcast::<Range>(), subject.downcast()) {
            (Some(range), _) => Some(range.at(at(range.len())?).into()),
            (_, Some(Bytes(bytes))) => bytes.get(at(bytes.len())?).map(|byte| i64::from(*byte).into()),
            _ => None,
        },
    }
}

/// New text that was cut from `text`.
pub(crate) fn same_kind(text: &Text, content: impl Into<std::sync::Arc<str>>) -> Value {
    Text::new(content, text.origin()).with_flavor(kind_of(text)).into()
}

fn kind_of(text: &Text) -> Flavor {
    if text.flavor() == Flavor::Markup { Flavor::Markup } else { Flavor::Plain }
}

/// `subject.name`: an attribute, or else an item. So a mapping's methods hide its keys.
pub(crate) fn attribute(subject: &Value, name: &Text) -> Option<Value> {
    own_attribute(subject, name).or_else(|| subject.get(name).cloned())
}

/// `subject[key]`: an item, or else an attribute.
pub(crate) fn item(subject: &Value, key: &Value) -> Result<Option<Value>> {
    if subject.as_map().is_some() {
        super::usable(key)?;
    }
    Ok(element(subject, key).or_else(|| own_attribute(subject, key.as_text()?)))
}

/// Anything below an undefined value is that same value, so that `a.b.c | default` works.
pub(crate) fn through_undefined(subject: &Value) -> Result<Value> {
    match subject {
        Value::Undefined(undefined) if undefined.is_lenient() => Err(undefined.error()),
        _ => Ok(subject.clone()),
    }
}

/// The undefined value for a `key` that `subject` does not have.
pub(crate) fn absent(subject: &Value, key: &Value, suggests: bool) -> Value {
    let owner = if subject.is_none() { "None".into() } else { format!("{} object", subject.type_name()) };
    match &key.masked() {
        Value::Undefined(_) => key.clone(),
        Value::Text(name) => {
            let keys = subject
                .as_map()
                .filter(|map| suggests && map.len() <= SUGGESTED_KEYS)
                .into_iter()
                .flat_map(|map| map.keys());
            Value::undefined(format!(
                "'{owner}' has no attribute '{name}'{}",
                did_you_mean(name, keys.filter_map(Value::as_str))
            ))
        }
        key => Value::undefined(format!("{owner} has no element {key:?}")),
    }
}

/// A larger mapping is a table of data, in which a near miss means nothing and is slow to find.
const SUGGESTED_KEYS: usize = 200;

/// The start, stop and step of a slice, among `length` items.
fn indices(length: usize, [start, stop, step]: [&Value; 3]) -> Result<[i64; 3]> {
    let bound = |value| given(Some(value)).map(integer).transpose();
    let (length, step) = (i64::try_from(length).unwrap_or(i64::MAX), bound(step)?.unwrap_or(1));
    if step == 0 {
        return Err(Error::evaluation("slice step cannot be zero"));
    }
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |index: i64| if index < 0 { index + length } else { index }.clamp(lowest, highest);
    let start = bound(start)?.map_or(if step > 0 { lowest } else { highest }, clamp);
    let stop = bound(stop)?.map_or(if step > 0 { highest } else { lowest }, clamp);
    Ok([start, stop, step])
}

/// The positions that a slice takes from `length` items.
fn positions(length: usize, bounds: [&Value; 3]) -> Result<impl Iterator<Item = usize>> {
    let [start, stop, step] = indices(length, bounds)?;
    let all = std::iter::successors(Some(start), move |index| index.checked_add(step));
    Ok(all.take_while(move |index| if step > 0 { *index < stop } else { *index > stop }).map(|index| index as usize))
}

/// `subject[start:stop:step]`
pub(crate) fn slice(subject: &Value, bounds: [&Value; 3]) -> Result<Value> {
    fn take<T: Clone, C: FromIterator<T>>(items: &[T], bounds: [&Value; 3]) -> Result<C> {
        Ok(positions(items.len(), bounds)?.filter_map(|index| items.get(index).cloned()).collect())
    }
    match (subject, subject.downcast::<Range>(), subject.downcast()) {
        (Value::Undefined(_), ..) => through_undefined(subject),
        (Value::List(items), ..) => take(items, bounds).map(Value::List),
        (Value::Tuple(items), ..) => take(items, bounds).map(Value::Tuple),
        (Value::Text(text), ..) if text.is_ascii() => {
            let bytes = text.as_bytes();
            Ok(same_kind(
                text,
                positions(bytes.len(), bounds)?.map(|index| char::from(bytes[index])).collect::<String>(),
            ))
        }
        (Value::Text(text), ..) => Ok(same_kind(text, take::<_, String>(&text.chars().collect::<Vec<_>>(), bounds)?)),
        (_, Some(range), _) => range.slice(indices(range.len(), bounds)?),
        (_, _, Some(Bytes(bytes))) => take(bytes, bounds).map(|bytes| Value::object(Bytes(bytes))),
        _ => Err(Error::evaluation(format!("'{}' object cannot be sliced", subject.type_name()))),
    }
}
