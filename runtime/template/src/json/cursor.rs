//! Reads JSON's scalars as Python does: integers of any size, `NaN` and `Infinity`, and its error messages.

use std::borrow::Cow;

use super::parse_integer;
use crate::{Error, Result, Value};

/// A place in a text.
pub(crate) struct Cursor<'a> {
    pub(super) text: &'a str,
    pub(crate) offset: usize,
    /// Whether strings may hold control characters.
    pub(super) is_lenient: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str, offset: usize) -> Self {
        Self { text, offset, is_lenient: false }
    }

    #[cold]
    pub(super) fn fail(&self, cause: &str) -> Error {
        let before = self.text.get(..self.offset).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::syntax(format!("{cause}: line {line} column {column} (char {})", before.chars().count()))
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.offset..).unwrap_or_default()
    }

    #[inline]
    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.offset)? {
                byte if is_skipped(byte) => self.offset += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Skips white space and gives the byte after it.
    #[inline]
    pub(super) fn next_token(&mut self) -> Option<u8> {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'))
    }

    /// Like [`Self::next_token`] for text that has been checked, in which commas and colons say nothing new.
    #[inline]
    pub(crate) fn skip_separators(&mut self) -> Option<u8> {
        self.skip(|byte| byte <= b' ' || byte == b',' || byte == b':')
    }

    #[inline]
    pub(crate) fn take(&mut self, token: u8) -> bool {
        let found = self.next_token() == Some(token);
        self.offset += usize::from(found);
        found
    }

    /// Reads a number, a boolean or null.
    pub(crate) fn word(&mut self) -> Result<Value> {
        let (word, value) = match self.rest().as_bytes() {
            [b'n', ..] => ("null", Value::None),
            [b't', ..] => ("true", true.into()),
            [b'f', ..] => ("false", false.into()),
            [b'N', ..] => ("NaN", f64::NAN.into()),
            [b'I', ..] => ("Infinity", f64::INFINITY.into()),
            [b'-', b'I', ..] => ("-Infinity", f64::NEG_INFINITY.into()),
            _ => return self.number(),
        };
        if !self.rest().starts_with(word) {
            return Err(self.fail("Expecting value"));
        }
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

    /// Moves to the next byte of a string that is a quote, a backslash, a control character or `also`, and gives it.
    #[inline]
    pub(super) fn next_special(&mut self, also: u8) -> Option<u8> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        // Eight bytes at a time. A borrow can flag a byte wrongly only above one that is flagged rightly.
        let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
        let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let bytes = self.text.as_bytes();
        while let Some(chunk) = bytes.get(self.offset..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*chunk);
            let found = (below(word, b' ') | equal(word, b'"') | equal(word, b'\\') | equal(word, also)) & (ONES << 7);
            if found != 0 {
                self.offset += found.trailing_zeros() as usize / 8;
                return bytes.get(self.offset).copied();
            }
            self.offset += chunk.len();
        }
        self.skip(|byte| byte >= b' ' && ![b'"', b'\\', also].contains(&byte))
    }

    /// Reads a string, from its opening quote.
    #[inline]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>> {
        let start = self.offset;
        self.offset += 1;
        if self.next_special(b'"') != Some(b'"') {
            return self.unescaped(start).map(Cow::Owned);
        }
        self.offset += 1;
        Ok(Cow::Borrowed(&self.text[start + 1..self.offset - 1]))
    }

    fn unescaped(&mut self, start: usize) -> Result<String> {
        let (mut unescaped, mut run) = (String::new(), start + 1);
        loop {
            let Some(special) = self.next_special(b'"') else {
                self.offset = start;
                return Err(self.fail("Unterminated string starting at"));
            };
            unescaped.push_str(&self.text[run..self.offset]);
            match special {
                b'\\' => unescaped.push(self.escape()?),
                b'"' => {
                    self.offset += 1;
                    return Ok(unescaped);
                }
                control if self.is_lenient => {
                    self.offset += 1;
                    unescaped.push(control.into());
                }
                _ => return Err(self.fail("Invalid control character at")),
            }
            run = self.offset;
        }
    }

    /// Reads an escape, from its backslash.
    pub(super) fn escape(&mut self) -> Result<char> {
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
