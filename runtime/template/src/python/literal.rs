//! Python's literals: `ast.literal_eval`, by which Ansible turns rendered text into lists and mappings.

use super::{hashable, numbers, operators};
use crate::objects::{Bytes, Set};
use crate::{Map, Origin, Text, Value};

/// Python's parser gives up on more open brackets than this.
pub(crate) const MAX_DEPTH: usize = 200;

/// Which names count as constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Names {
    Python,
    /// `true`, `false` and `null` as well.
    PythonAndJson,
}

/// The value of `text`, if it is a literal.
pub(crate) fn parse(text: &str, names: Names, origin: Origin) -> Option<Value> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut reader = Reader { rest: &text, names, origin, depth: 0 };
    reader.skip_blank_lines();
    if text.contains('\0') || reader.rest.starts_with([' ', '\t']) {
        return None;
    }
    let first = reader.value()?;
    let value = if reader.eat(",") { Value::Tuple(reader.items(vec![first], "")?.into()) } else { first };
    reader.skip_space();
    reader.skip_blank_lines();
    reader.rest.is_empty().then_some(value)
}

/// An unsigned number.
pub(crate) fn number(text: &str) -> Option<Value> {
    let is_float = text.contains(['.', 'e', 'E']) && !text.starts_with("0x") && !text.starts_with("0X");
    if is_float {
        numbers::parse_float(text).map(Value::from)
    } else {
        numbers::parse_integer(text, 0).map(Value::from)
    }
}

/// Cuts `text`, which follows an opening `quote`, into the inside of the string and what comes after it.
pub(crate) fn split_string<'a>(text: &'a str, quote: &str) -> Option<(&'a str, &'a str)> {
    let mut at = 0;
    loop {
        match text.as_bytes().get(at..)? {
            [b'\\', ..] => at += 2,
            rest if rest.starts_with(quote.as_bytes()) => return Some((&text[..at], &text[at + quote.len()..])),
            _ => at += 1,
        }
    }
}

/// The value of a Jinja string. Jinja escapes what is not ASCII before it unescapes, which a backslash then undoes.
pub(crate) fn unescape_jinja(inside: &str) -> Option<String> {
    if inside.contains('\\') { unescape(&escape_to_ascii(inside)) } else { Some(inside.to_owned()) }
}

/// `text` with an escape for each character beyond ASCII.
pub(super) fn escape_to_ascii(text: &str) -> String {
    let ascii = text.chars().map(|character| match u32::from(character) {
        0..=0x7f => character.to_string(),
        code @ 0x80..=0xff => format!("\\x{code:02x}"),
        code @ 0x100..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    });
    ascii.collect()
}

fn unescape(mut inside: &str) -> Option<String> {
    fn code(rest: &mut &str, length: usize, radix: u32) -> Option<u32> {
        let (digits, after) = rest.split_at_checked(length).filter(|(digits, _)| !digits.starts_with('+'))?;
        *rest = after;
        u32::from_str_radix(digits, radix).ok()
    }
    let mut text = String::with_capacity(inside.len());
    while let Some((before, escape)) = inside.split_once('\\') {
        text.push_str(before);
        let letter = escape.chars().next()?;
        inside = &escape[letter.len_utf8()..];
        let simple = "\\'\"abfnrtv".find(letter).map(|at| u32::from(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at]));
        let value = match letter {
            '\n' => continue,
            'x' => code(&mut inside, 2, 16)?,
            'U' => code(&mut inside, 8, 16)?,
            'u' => match code(&mut inside, 4, 16)? {
                // Python keeps the halves of a pair apart, but they meet again when it is sent as JSON.
                high @ 0xd800..=0xdbff => {
                    inside = inside.strip_prefix("\\u")?;
                    0x10000 + ((high - 0xd800) << 10) + code(&mut inside, 4, 16)?.checked_sub(0xdc00)?
                }
                value => value,
            },
            '0'..='7' => {
                inside = escape;
                code(&mut inside, escape.chars().take(3).take_while(|digit| digit.is_digit(8)).count(), 8)?
            }
            'N' => return None,
            _ => simple.unwrap_or_else(|| {
                text.push('\\');
                letter.into()
            }),
        };
        text.push(char::from_u32(value)?);
    }
    Some(text + inside)
}

struct Reader<'a> {
    rest: &'a str,
    names: Names,
    origin: Origin,
    depth: usize,
}

impl<'a> Reader<'a> {
    /// Skips blanks and comments, and inside brackets also line ends.
    fn skip_space(&mut self) {
        loop {
            self.rest =
                self.rest.trim_start_matches(|c| matches!(c, ' ' | '\t' | '\x0c') || (c == '\n' && self.depth > 0));
            match self.rest.strip_prefix("\\\n").filter(|rest| !rest.is_empty()) {
                Some(rest) => self.rest = rest,
                None if self.rest.starts_with('#') => self.rest = self.rest.trim_start_matches(|c| c != '\n'),
                None => return,
            }
        }
    }

    fn skip_blank_lines(&mut self) {
        loop {
            let line = self.rest.trim_start_matches([' ', '\t', '\x0c']);
            if !line.starts_with(['#', '\n']) {
                return;
            }
            self.rest = line.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, mut accepts: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !accepts(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn value(&mut self) -> Option<Value> {
        self.skip_space();
        match self.rest.chars().next()? {
            opener @ ('[' | '(' | '{') if self.depth < MAX_DEPTH => {
                (self.rest, self.depth) = (&self.rest[1..], self.depth + 1);
                let value = self.container(opener)?;
                self.depth -= 1;
                Some(value)
            }
            sign @ ('+' | '-') => {
                self.rest = &self.rest[1..];
                self.skip_space();
                let number = self.number()?;
                if sign == '-' { operators::negative(&number).ok() } else { Some(number) }
            }
            '0'..='9' | '.' => self.number(),
            _ if self.string_prefix().is_some() => self.strings(),
            _ => match (self.take_while(|c| c.is_alphanumeric() || c == '_'), self.names) {
                ("True", _) | ("true", Names::PythonAndJson) => Some(true.into()),
                ("False", _) | ("false", Names::PythonAndJson) => Some(false.into()),
                ("None", _) | ("null", Names::PythonAndJson) => Some(Value::None),
                ("set", _) => (self.eat("(") && self.eat(")")).then(|| Value::object(Set(Default::default()))),
                _ => None,
            },
        }
    }

    fn number(&mut self) -> Option<Value> {
        let mut previous = ' ';
        let text = self.take_while(|c| {
            let follows_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            c.is_alphanumeric() || matches!(c, '.' | '_') || (follows_exponent && matches!(c, '+' | '-'))
        });
        number(text).filter(|_| text.starts_with(|c: char| c.is_ascii_digit() || c == '.'))
    }

    fn string_prefix(&self) -> Option<String> {
        let length = self.rest.bytes().take(3).position(|byte| matches!(byte, b'\'' | b'"'))?;
        let prefix = self.rest[..length].to_ascii_lowercase();
        matches!(prefix.as_str(), "" | "u" | "r" | "b" | "rb" | "br").then_some(prefix)
    }

    /// One or more strings in a row.
    fn strings(&mut self) -> Option<Value> {
        let (mut text, is_bytes) = (String::new(), self.string_prefix()?.contains('b'));
        while let Some(prefix) = self.string_prefix() {
            let opened = &self.rest[prefix.len()..];
            let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| opened.starts_with(quote))?;
            let (inside, rest) = split_string(&opened[quote.len()..], quote)?;
            let runs_over_lines = quote.len() == 1
                && inside.contains('\n')
                && inside.replace("\\\\", "").replace("\\\n", "").contains('\n');
            if runs_over_lines || prefix.contains('b') != is_bytes || (is_bytes && !inside.is_ascii()) {
                return None;
            }
            if prefix.contains('r') {
                text.push_str(inside)
            } else {
                text.push_str(&unescape(inside)?)
            }
            self.rest = rest;
            self.skip_space();
        }
        if is_bytes {
            return text
                .chars()
                .map(|c| u8::try_from(c).ok())
                .collect::<Option<_>>()
                .map(|bytes| Value::object(Bytes(bytes)));
        }
        Some(Text::new(text, self.origin).into())
    }

    /// Whether a sequence ends here. One without brackets ends with its line.
    fn closes(&mut self, closer: &str) -> bool {
        self.eat(closer) && (!closer.is_empty() || self.rest.is_empty() || self.rest.starts_with('\n'))
    }

    /// The rest of a sequence, from its start or from just after a comma.
    fn items(&mut self, mut items: Vec<Value>, closer: &str) -> Option<Vec<Value>> {
        while !self.closes(closer) {
            items.push(self.value()?);
            if !self.eat(",") {
                return self.closes(closer).then_some(items);
            }
        }
        Some(items)
    }

    fn container(&mut self, opener: char) -> Option<Value> {
        match opener {
            '[' => self.items(Vec::new(), "]").map(Value::from),
            '(' if self.eat(")") => Some(Value::Tuple(Default::default())),
            '(' => {
                let first = self.value()?;
                if self.eat(",") {
                    Some(Value::Tuple(self.items(vec![first], ")")?.into()))
                } else {
                    self.eat(")").then_some(first)
                }
            }
            _ if self.eat("}") => Some(Map::new().into()),
            _ => {
                let first = self.value()?;
                if self.eat(":") {
                    return self.map(first);
                }
                let items =
                    if self.eat(",") { self.items(vec![first], "}")? } else { self.eat("}").then(|| vec![first])? };
                items.iter().all(|item| hashable(item).is_ok()).then(|| Value::object(Set(items.into_iter().collect())))
            }
        }
    }

    fn map(&mut self, mut key: Value) -> Option<Value> {
        let mut map = Map::new();
        loop {
            map.insert(hashable(&key).ok()?, self.value()?);
            let has_comma = self.eat(",");
            if self.eat("}") {
                return Some(map.into());
            }
            key = self.value().filter(|_| has_comma && self.eat(":"))?;
        }
    }
}
