//! What becomes of a value that Go writes as JSON and Ansible reads again.

use super::{Entries, Origin, Text, Value};

/// How upstream hands a value to a role: keys are sorted, whole floats are integers, and text has no marks.
#[derive(Clone, Copy)]
pub struct Rewrite {
    /// The origin of all text.
    pub origin: Origin,
    /// Whether text that looks like a template is data instead.
    pub is_literal: bool,
    /// Gives each key its name, before they are sorted.
    pub rename: Option<fn(&str) -> String>,
}

impl Rewrite {
    /// One that gives all text the origin `origin`.
    pub const fn to(origin: Origin) -> Self {
        Self { origin, is_literal: false, rename: None }
    }

    /// `content` with its origin.
    pub fn text(self, content: &str) -> Text {
        let text = Text::copy_of(content, self.origin);
        if self.is_literal && text.has_template_syntax() { text.with_origin(Origin::Data) } else { text }
    }

    /// Go writes 2.0 as 2.
    pub(super) fn number(value: Value) -> Value {
        match value {
            Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
                Value::Int(number as i64)
            }
            other => other,
        }
    }

    /// These entries, whose values are done, with their keys rewritten.
    pub fn keys(self, mut pairs: Vec<(Value, Value)>) -> Entries {
        for (key, _) in &mut pairs {
            let name = key.to_text();
            *key = self.rename.map_or_else(|| self.text(&name), |rename| self.text(&rename(&name))).into();
        }
        pairs.sort_by(|(a, _), (b, _)| a.as_str().cmp(&b.as_str()));
        pairs.into()
    }

    /// `value`, rewritten at every depth. What is still JSON text is rewritten when it is read.
    pub fn apply(self, value: &Value) -> Value {
        match value {
            _ if let Some(view) = value.deferred().and_then(|deferred| deferred.rewritten(self)) => view,
            Value::Text(text) => self.text(text).into(),
            Value::List(items) => items.iter().map(|item| self.apply(item)).collect(),
            Value::Map(map) => {
                Value::Map(self.keys(map.iter().map(|(key, item)| (key.clone(), self.apply(item))).collect()).into())
            }
            Value::Object(object) => object.to_json().map_or_else(|| value.clone(), |json| self.apply(&json)),
            other => Self::number(other.clone()),
        }
    }
}
