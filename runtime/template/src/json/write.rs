//! Writes JSON as Python does, to the byte.

use std::fmt::Write;

use crate::{Error, Map, Origin, Result, Value, format_float};

/// The keywords of Python's `json.dumps`.
#[derive(Clone, Debug)]
pub struct DumpOptions<'a> {
    /// Whether keys are sorted.
    pub sort_keys: bool,
    /// What indents each level; without it, all is on one line.
    pub indent: Option<&'a str>,
    /// What goes between items, and between a key and its value.
    pub separators: Option<(&'a str, &'a str)>,
    /// Whether characters beyond ASCII are escaped.
    pub ensure_ascii: bool,
    /// Whether `NaN` and `Infinity` are written rather than refused.
    pub allow_nan: bool,
    /// Whether keys that JSON cannot hold are left out rather than refused.
    pub skip_keys: bool,
    /// Whether text that is never a template is written as `{"__ansible_unsafe": text}`.
    pub mark_unsafe: bool,
}

impl Default for DumpOptions<'_> {
    fn default() -> Self {
        Self {
            sort_keys: false,
            indent: None,
            separators: None,
            ensure_ascii: true,
            allow_nan: true,
            skip_keys: false,
            mark_unsafe: false,
        }
    }
}

impl DumpOptions<'_> {
    /// Sorted keys and no spaces: the same text for equal values.
    pub fn canonical() -> Self {
        Self { sort_keys: true, separators: Some((",", ":")), ..Self::default() }
    }
}

/// Python's `json.dumps`.
pub fn dump_with(value: &Value, options: &DumpOptions<'_>) -> Result<String> {
    let (comma, colon) = options.separators.unwrap_or((if options.indent.is_some() { "," } else { ", " }, ": "));
    let mut writer = Writer { output: String::new(), options, comma, colon };
    writer.value(value, 0)?;
    Ok(writer.output)
}

/// The entries, in the order of their keys if `sorted`; an error if those have no order.
pub(crate) fn entries(map: &Map, sorted: bool) -> Result<Vec<(&Value, &Value)>> {
    let mut entries: Vec<_> = map.iter().collect();
    if !sorted {
        return Ok(entries);
    } else if entries.iter().all(|(key, _)| key.as_text().is_some()) {
        entries.sort_unstable_by_key(|(key, _)| key.as_str());
        return Ok(entries);
    }
    let positions = map.keys().enumerate().map(|(position, key)| (key.clone(), position.into())).collect();
    let positions = crate::python::sort(positions, false)?.into_iter().filter_map(|(_, position)| position.as_i64());
    Ok(positions.map(|position| entries[position as usize]).collect())
}

struct Writer<'a> {
    output: String,
    options: &'a DumpOptions<'a>,
    comma: &'a str,
    colon: &'a str,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Text(text) if self.options.mark_unsafe && text.origin() == Origin::Data => {
                let wrapped = crate::map! { "__ansible_unsafe" => text.clone() }.with_origin(Origin::Role);
                return self.value(&wrapped.into(), depth);
            }
            Value::Text(text) => self.string(text),
            // Writing to a string cannot fail.
            Value::Int(number) => drop(write!(self.output, "{number}")),
            Value::List(items) | Value::Tuple(items) => {
                return self.container(['[', ']'], items, depth, |this, item| this.value(item, depth + 1));
            }
            Value::Map(map) => return self.object(map, depth),
            Value::Object(object) => {
                let refuse =
                    || Error::evaluation(format!("Object of type {} is not JSON serializable", value.type_name()));
                return self.value(&object.to_json().ok_or_else(refuse)?, depth);
            }
            _ => {
                let word = self.word(value)?;
                self.output.push_str(&word);
            }
        }
        Ok(())
    }

    /// The text of a number, a boolean or null.
    fn word(&self, value: &Value) -> Result<String> {
        Ok(match value.defined()? {
            Value::None => "null".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Float(number) if number.is_finite() => format_float(*number),
            Value::Float(_) if !self.options.allow_nan => {
                return Err(Error::evaluation("Out of range float values are not JSON compliant"));
            }
            Value::Float(number) => number.to_string().replace("inf", "Infinity"),
            Value::Int(_) | Value::BigInt(_) => value.to_string(),
            _ => {
                let found = value.type_name();
                return Err(Error::evaluation(format!("keys must be str, int, float, bool or None, not {found}")));
            }
        })
    }

    fn object(&mut self, map: &Map, depth: usize) -> Result<()> {
        let mut entries = entries(map, self.options.sort_keys)?;
        if self.options.skip_keys {
            entries.retain(|(key, _)| !matches!(key, Value::Tuple(_) | Value::Object(_)));
        }
        self.container(['{', '}'], &entries, depth, |this, (key, item)| {
            match key.as_str() {
                Some(key) => this.string(key),
                None => this.string(&this.word(key)?),
            }
            this.output.push_str(this.colon);
            this.value(item, depth + 1)
        })
    }

    fn container<I>(
        &mut self,
        [open, close]: [char; 2],
        items: &[I],
        depth: usize,
        write: impl Fn(&mut Self, &I) -> Result<()>,
    ) -> Result<()> {
        self.output.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.output.push_str(self.comma);
            }
            self.new_line(depth + 1);
            write(self, item)?;
            crate::limits::check_text(self.output.len())?;
        }
        if !items.is_empty() {
            self.new_line(depth);
        }
        self.output.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.options.indent {
            self.output.push('\n');
            self.output.extend(std::iter::repeat_n(indent, depth));
        }
    }

    fn string(&mut self, text: &str) {
        self.output.push('"');
        let plain = text.bytes().position(|byte| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\'));
        let (plain, rest) = text.split_at(plain.unwrap_or(text.len()));
        self.output.push_str(plain);
        for character in rest.chars() {
            match character {
                '"' => self.output.push_str("\\\""),
                '\\' => self.output.push_str("\\\\"),
                '\n' => self.output.push_str("\\n"),
                '\r' => self.output.push_str("\\r"),
                '\t' => self.output.push_str("\\t"),
                '\x08' => self.output.push_str("\\b"),
                '\x0c' => self.output.push_str("\\f"),
                ' '..='~' => self.output.push(character),
                '\x7f'.. if !self.options.ensure_ascii => self.output.push(character),
                _ => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        // Writing to a string cannot fail.
                        let _ = write!(self.output, "\\u{unit:04x}");
                    }
                }
            }
        }
        self.output.push('"');
    }
}
