//! The secret texts that one run has met, so that no log line, event or status shows them.

use std::borrow::Cow;
use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use rolecall_template::{Text, Value, json};

/// What stands in for a secret.
const MASK: &str = "********";
/// Shorter texts, such as `1` or `yes`, turn up everywhere and give nothing away.
const SHORTEST_SECRET: usize = 4;

/// A growing set of secrets. Adding is cheap; the work is done only when something is masked.
#[derive(Debug, Default)]
pub struct Secrets {
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    plain: HashSet<Text>,
    encoded: HashSet<Text>,
    /// Every spelling of every secret, longest first. It is empty when out of date.
    spellings: Vec<String>,
}

impl Known {
    fn spell_out(&mut self) {
        let decoded =
            self.encoded.iter().filter_map(|text| String::from_utf8(STANDARD.decode(text.as_bytes()).ok()?).ok());
        let mut spellings: HashSet<String> = self.encoded.iter().map(Text::to_string).collect();
        for plain in self.plain.iter().map(Text::to_string).chain(decoded) {
            spellings.insert(STANDARD.encode(&plain));
            let value = Value::from(plain.trim());
            let quoted = [Some(format!("{value:?}")), json::dump(&value).ok(), serde_json::to_string(&value).ok()];
            spellings.extend(quoted.into_iter().flatten().map(|text| text[1..text.len() - 1].to_owned()));
            spellings.insert(value.to_string());
        }
        self.spellings = spellings.into_iter().filter(|text| text.len() >= SHORTEST_SECRET).collect();
        self.spellings.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    }
}

impl Secrets {
    /// Adds a secret. Its base64 and quoted forms are masked too.
    pub fn add(&self, secret: &Text) {
        let mut known = self.known.lock();
        if known.plain.insert(secret.clone()) {
            known.spellings.clear();
        }
    }

    /// Adds a secret that is given in base64.
    pub fn add_encoded(&self, secret: &Text) {
        let mut known = self.known.lock();
        if known.encoded.insert(secret.clone()) {
            known.spellings.clear();
        }
    }

    /// `text` without any secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut known = self.known.lock();
        if known.spellings.is_empty() {
            known.spell_out();
        }
        known.spellings.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { Cow::Owned(text.replace(secret, MASK)) } else { text }
        })
    }

    /// `value` without any secret in its texts. Keys stay.
    pub fn mask_value(&self, value: &Value) -> Value {
        match value {
            Value::Text(text) => Text::new(self.mask(text), text.origin()).into(),
            Value::List(items) | Value::Tuple(items) => items.iter().map(|item| self.mask_value(item)).collect(),
            Value::Map(map) => Value::Map(map.iter().map(|(key, item)| (key, self.mask_value(item))).collect()),
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_every_spelling() {
        let secrets = Secrets::default();
        secrets.add_encoded(&"aHVudGVyMg==".into());
        secrets.add(&"two\nlines".into());
        assert_eq!(secrets.mask(r"hunter2 aHVudGVyMg== 'two\nlines' ok"), "******** ******** '********' ok");
    }
}
