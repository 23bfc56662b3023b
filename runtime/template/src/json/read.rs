//! Reads JSON as Python does: integers of any size, `NaN` and `Infinity`, and its error messages.

use super::parse_integer;
use crate::objects::Vaulted;
use crate::yaml::tree::{MAX_DEPTH, Position, Tree, too_deep};
use crate::{Error, Origin, Result, Text, Value};

pub(super) struct Reader<'a, T: Tree> {
    text: &'a str,
    offset: usize,
    line: usize,
    line_start: usize,
    origin: Origin,
    source: &'a T::Source,
    control_characters: bool,
    ansible_objects: bool,
}

impl<'a, T: Tree> Reader<'a, T> {
    pub(super) fn new(text: &'a str, origin: Origin, source: &'a T::Source) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
            line_start: 0,
            origin,
            source,
            control_characters: false,
            ansible_objects: false,
        }
    }

    pub(super) fn with_control_characters(self) -> Self {
        Self { control_characters: true, ..self }
    }

    pub(super) fn with_ansible_objects(self) -> Self {
        Self { ansible_objects: true, ..self }
    }

    pub(super) fn document(mut self) -> Result<T> {
        let tree = self.value(0)?;
        match self.next_token() {
            Some(_) => Err(self.fail("Extra data")),
            None => Ok(tree),
        }
    }

    fn fail(&self, cause: &str) -> Error {
        let count = |start| self.text.get(start..self.offset).map_or(0, |text: &str| text.chars().count());
        Error::syntax(format!("{cause}: line {} column {} (char {})", self.line, count(self.line_start) + 1, count(0)))
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.offset..).unwrap_or_default()
    }

    fn position(&self) -> Position {
        Position { line: self.line, column: self.offset - self.line_start + 1 }
    }

    /// Skips white space and gives the byte after it.
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.offset)? {
                b'\n' => (self.line, self.line_start) = (self.line + 1, self.offset + 1),
                b' ' | b'\t' | b'\r' => {}
                byte => return Some(byte),
            }
            self.offset += 1;
        }
    }

    fn take(&mut self, token: u8) -> bool {
        let found = self.next_token() == Some(token);
        self.offset += usize::from(found);
        found
    }

    /// Reads what follows an opening bracket, up to `close`.
    fn separated<I>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<I>) -> Result<Vec<I>> {
        self.offset += 1;
        let mut items = Vec::new();
        while !self.take(close) {
            if !items.is_empty() && !self.take(b',') {
                return Err(self.fail("Expecting ',' delimiter"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<T> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let token = self.next_token();
        let at = self.position();
        let scalar = match token {
            Some(b'[') => return Ok(T::list(self.separated(b']', |this| this.value(depth + 1))?, self.source, at)),
            Some(b'{') => {
                let entries = self.separated(b'}', |this| this.entry(depth + 1))?;
                return Ok(self.object(entries, at));
            }
            Some(b'"') => self.string()?,
            _ => self.word()?,
        };
        Ok(T::scalar(scalar, self.source, at))
    }

    fn entry(&mut self, depth: usize) -> Result<(T, T)> {
        if self.next_token() != Some(b'"') {
            return Err(self.fail("Expecting property name enclosed in double quotes"));
        }
        let key = self.value(depth)?;
        if !self.take(b':') {
            return Err(self.fail("Expecting ':' delimiter"));
        }
        Ok((key, self.value(depth)?))
    }

    fn object(&self, entries: Vec<(T, T)>, at: Position) -> T {
        for (key, item) in entries.iter().filter(|_| self.ansible_objects) {
            match (key.value().as_str(), item.value().as_str()) {
                (Some("__ansible_unsafe"), _) => return item.to_data(),
                (Some("__ansible_vault"), Some(text)) => {
                    return T::scalar(Value::object(Vaulted::new(text)), self.source, at);
                }
                _ => {}
            }
        }
        T::map(entries, self.source, at)
    }

    fn word(&mut self) -> Result<Value> {
        let words = [
            ("null", Value::None),
            ("true", true.into()),
            ("false", false.into()),
            ("NaN", f64::NAN.into()),
            ("Infinity", f64::INFINITY.into()),
            ("-Infinity", f64::NEG_INFINITY.into()),
        ];
        let Some((word, value)) = words.into_iter().find(|(word, _)| self.rest().starts_with(word)) else {
            return self.number();
        };
        self.offset += word.len();
        Ok(value)
    }

    fn number(&mut self) -> Result<Value> {
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let after_digits = |start: usize| {
            let count = bytes.iter().skip(start).take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(start + count)
        };
        let sign = usize::from(rest.starts_with('-'));
        let whole = if bytes.get(sign) == Some(&b'0') { Some(sign + 1) } else { after_digits(sign) };
        let whole = whole.ok_or_else(|| self.fail("Expecting value"))?;
        let mut end = whole;
        if bytes.get(end) == Some(&b'.') {
            end = after_digits(end + 1).unwrap_or(end);
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            end = after_digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')))).unwrap_or(end);
        }
        let text = &rest[..end];
        self.offset += end;
        Ok(match text.parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) if end == whole => parse_integer(text, 10)?.into(),
            Err(_) => text.parse::<f64>().ok().into(),
        })
    }

    fn string(&mut self) -> Result<Value> {
        let start = self.offset;
        self.offset += 1;
        let mut unescaped = String::new();
        loop {
            let rest = self.rest();
            let is_special = |byte| byte == b'"' || byte == b'\\' || (byte < b' ' && !self.control_characters);
            let Some(length) = rest.bytes().position(is_special) else {
                self.offset = start;
                return Err(self.fail("Unterminated string starting at"));
            };
            self.offset += length;
            let (run, special) = (&rest[..length], rest.as_bytes()[length]);
            if special == b'"' {
                self.offset += 1;
                let text = if unescaped.is_empty() { run } else { &(unescaped + run) };
                return Ok(Text::new(text, self.origin).into());
            } else if special != b'\\' {
                return Err(self.fail("Invalid control character at"));
            }
            unescaped.push_str(run);
            unescaped.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char> {
        let character = match self.rest().as_bytes().get(1) {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(*byte),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => {
                let first = self.code_unit().ok_or_else(|| self.fail("Invalid \\uXXXX escape"))?;
                self.offset += "\\u0000".len();
                let decoded = char::decode_utf16([first].into_iter().chain(self.code_unit())).next();
                let character = decoded.and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
                self.offset += (character.len_utf16() - 1) * "\\u0000".len();
                return Ok(character);
            }
            _ => return Err(self.fail("Invalid \\escape")),
        };
        self.offset += 2;
        Ok(character)
    }

    fn code_unit(&self) -> Option<u16> {
        let digits = self.rest().strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    }
}
