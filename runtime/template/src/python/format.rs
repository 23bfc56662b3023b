//! `str.format`, and the layout of numbers and text that it shares with `%`.

use num_traits::Signed;

use super::strings::pad;
use super::{access, integer, numbers, text};
use crate::objects::{Date, DateTime};
use crate::{Error, Map, Result, Value, format_float, limits};

/// More digits than any float has, and few enough for Rust's formatter.
const MAX_PRECISION: usize = 10_000;

/// How one value is laid out.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub drops_negative_zero: bool,
    pub alternate: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

/// Takes one of `choices` off the front of `rest`.
pub(super) fn take(rest: &mut &str, choices: &str) -> Option<char> {
    let character = rest.chars().next().filter(|character| choices.contains(*character))?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

pub(super) fn take_number(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

/// `chr(code)`
pub(super) fn character(code: &Value) -> Result<char> {
    let character = u32::try_from(integer(code)?).ok().and_then(char::from_u32);
    character.ok_or_else(|| Error::evaluation(format!("{code} is not the code of a character")))
}

/// `str`, `repr` or `ascii`, by its letter.
pub(super) fn convert(value: &Value, letter: char) -> Result<String> {
    match letter {
        's' => Ok(text(value)?.to_string()),
        'r' => Ok(format!("{value:?}")),
        _ => Ok(super::literal::escape_to_ascii(&format!("{value:?}"))),
    }
}

impl Layout {
    fn parse(mut rest: &str, is_number: bool) -> Option<Self> {
        let mut layout = Self::default();
        let mut characters = rest.chars();
        if let (Some(fill), Some('<' | '>' | '=' | '^')) = (characters.next(), characters.next()) {
            (layout.fill, rest) = (Some(fill), &rest[fill.len_utf8()..]);
        }
        let rest = &mut rest;
        (layout.align, layout.sign) = (take(rest, "<>=^"), take(rest, "+- "));
        (layout.drops_negative_zero, layout.alternate) = (take(rest, "z").is_some(), take(rest, "#").is_some());
        if layout.fill.is_none() && take(rest, "0").is_some() {
            (layout.fill, layout.align) = (Some('0'), layout.align.or(is_number.then_some('=')));
        }
        (layout.width, layout.grouping) = (take_number(rest).unwrap_or(0), take(rest, ",_"));
        if take(rest, ".").is_some() {
            layout.precision = Some(take_number(rest)?);
        }
        layout.kind = take(rest, "sbcdoxXneEfFgG%");
        rest.is_empty().then_some(layout)
    }

    fn place(&self, body: &str, usual: char) -> Result<String> {
        let room = self.width.saturating_sub(body.chars().count());
        let left = match self.align.unwrap_or(usual) {
            '<' => 0,
            '^' => room / 2,
            _ => room,
        };
        pad(body, left, room - left, self.fill.unwrap_or(' '))
    }

    pub(super) fn text(&self, text: &str) -> Result<String> {
        self.place(&text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>(), '<')
    }

    /// Lays out a sign, a prefix such as `0x`, the digits that may be grouped, and what follows them.
    fn number(&self, is_negative: bool, prefix: &str, digits: &str, tail: &str) -> Result<String> {
        limits::check_text(self.width)?;
        let sign = if is_negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        let head = sign.into_iter().chain(prefix.chars()).collect::<String>();
        let room = self.width.saturating_sub(head.len());
        let mut body = digits.to_owned();
        if let Some(separator) = self.grouping.filter(|_| !digits.is_empty()) {
            let group = if matches!(self.kind, Some('b' | 'o' | 'x' | 'X')) { 4 } else { 3 };
            let wanted =
                if (self.fill, self.align) == (Some('0'), Some('=')) { room.saturating_sub(tail.len()) } else { 0 };
            let mut reversed = String::new();
            for (index, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
                if index >= digits.len() && reversed.len() >= wanted {
                    break;
                }
                reversed.extend((index > 0 && index % group == 0).then_some(separator).into_iter().chain([digit]));
            }
            body = reversed.chars().rev().collect();
        }
        match self.align {
            Some('=') => Ok(head + &Self { width: room, ..*self }.place(&(body + tail), '>')?),
            _ => self.place(&(head + &body + tail), '>'),
        }
    }

    /// An integer. Only `%` allows a precision, which is the least number of digits.
    pub(super) fn integer(&self, number: &num_bigint::BigInt) -> Result<String> {
        let (radix, prefix) = match self.kind {
            Some('b') => (2, "0b"),
            Some('o') => (8, "0o"),
            Some('x') => (16, "0x"),
            Some('X') => (16, "0X"),
            _ => (10, ""),
        };
        let digits = number.magnitude().to_str_radix(radix);
        let digits = if self.kind == Some('X') { digits.to_uppercase() } else { digits };
        let digits = pad(&digits, self.precision.unwrap_or(0).saturating_sub(digits.len()), 0, '0')?;
        self.number(number.is_negative(), if self.alternate { prefix } else { "" }, &digits, "")
    }

    pub(super) fn float(&self, number: f64) -> Result<String> {
        let (size, precision) = (number.abs(), self.precision.unwrap_or(6));
        if precision > MAX_PRECISION {
            return Err(Error::limit(format!("a format passed the limit on precision, {MAX_PRECISION} digits")));
        }
        let percent = if self.kind == Some('%') { "%" } else { "" };
        let size = if self.kind == Some('%') { size * 100.0 } else { size };
        let mut shown = match self.kind {
            _ if !size.is_finite() => format_float(size),
            Some('f' | 'F' | '%') => format!("{size:.precision$}"),
            Some('e' | 'E') => scientific(size, precision).0,
            None if self.precision.is_none() => format_float(size),
            _ => self.general(size, precision.max(1)),
        };
        if self.alternate && size.is_finite() && !shown.contains('.') {
            shown.insert(shown.find('e').unwrap_or(shown.len()), '.');
        }
        let shown = if self.kind.is_some_and(char::is_uppercase) { shown.to_uppercase() } else { shown };
        let is_dropped = number.is_nan() || (self.drops_negative_zero && shown.parse() == Ok(0.0));
        let (digits, tail) = shown.split_at(shown.find(|c: char| !c.is_ascii_digit()).unwrap_or(shown.len()));
        self.number(number.is_sign_negative() && !is_dropped, "", digits, &[tail, percent].concat())
    }

    /// So many significant digits, with an exponent only for the very large and the very small.
    fn general(&self, size: f64, digits: usize) -> String {
        let (with_exponent, exponent) = scientific(size, digits - 1);
        let limit = digits as i32 - i32::from(self.kind.is_none());
        let shown = match (-4..limit).contains(&exponent) {
            true => format!("{size:.*}", (digits as i32 - 1 - exponent) as usize),
            false => with_exponent,
        };
        let (mantissa, power) = shown.split_at(shown.find('e').unwrap_or(shown.len()));
        let mantissa = if self.alternate || !mantissa.contains('.') {
            mantissa
        } else {
            mantissa.trim_end_matches('0').trim_end_matches('.')
        };
        let needs_point = self.kind.is_none() && power.is_empty() && !mantissa.contains('.');
        [mantissa, if needs_point { ".0" } else { power }].concat()
    }
}

fn scientific(size: f64, precision: usize) -> (String, i32) {
    let shown = format!("{size:.precision$e}");
    let (mantissa, exponent) = shown.split_once('e').unwrap_or((&shown, "0"));
    let exponent: i32 = exponent.parse().unwrap_or_default();
    (format!("{mantissa}e{exponent:+03}"), exponent)
}

/// `format(value, specification)`
fn format_value(value: &Value, specification: &str) -> Result<String> {
    if specification.is_empty() {
        return convert(value, 's');
    }
    if let Some(time) = value.downcast::<DateTime>().copied().or_else(|| value.downcast().map(Date::midnight)) {
        return time.format(specification);
    }
    let invalid =
        || Error::evaluation(format!("'{specification}' is no format for a value of type {}", value.type_name()));
    let layout = Layout::parse(specification, value.defined()?.is_number()).ok_or_else(invalid)?;
    let is_plain =
        layout.sign.is_none() && !layout.alternate && layout.grouping.is_none() && !layout.drops_negative_zero;
    match (value, value.to_big_int(), layout.kind) {
        (Value::Text(text), _, None | Some('s')) if is_plain && layout.align != Some('=') => layout.text(text),
        (_, _, Some('n')) if layout.grouping.is_some() => Err(invalid()),
        (_, _, Some('b' | 'o' | 'x' | 'X')) if layout.grouping == Some(',') => Err(invalid()),
        (_, Some(_), Some('c')) if is_plain && layout.precision.is_none() => {
            layout.place(&character(value)?.to_string(), '>')
        }
        (_, Some(integer), None | Some('b' | 'd' | 'o' | 'x' | 'X' | 'n'))
            if layout.precision.is_none() && !layout.drops_negative_zero =>
        {
            layout.integer(&integer)
        }
        (Value::Float(number), _, None | Some('n')) => layout.float(*number),
        (_, _, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%')) if value.is_number() => {
            layout.float(numbers::to_float(value)?)
        }
        _ => Err(invalid()),
    }
}

/// `template.format(*positional, **named)`
pub(super) fn format(template: &str, positional: &[Value], named: &Map) -> Result<Value> {
    Fields { positional, named, next: 0, is_numbered: false }.fill(template, 0).map(Value::from)
}

struct Fields<'a> {
    positional: &'a [Value],
    named: &'a Map,
    /// The index that the next `{}` takes.
    next: usize,
    is_numbered: bool,
}

impl Fields<'_> {
    fn fill(&mut self, mut rest: &str, depth: usize) -> Result<String> {
        let unmatched = || Error::evaluation("the format string has an unmatched or too deeply nested brace");
        let mut filled = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            filled.push_str(&rest[..at]);
            rest = &rest[at..];
            if let Some(after) = rest.strip_prefix("{{").or_else(|| rest.strip_prefix("}}")) {
                filled.push_str(&rest[..1]);
                rest = after;
                continue;
            }
            let mut open = 0;
            let end = rest.find(|character| {
                open += i32::from(character == '{') - i32::from(character == '}');
                open <= 0
            });
            let end = end.filter(|end| *end > 0 && depth < 2).ok_or_else(unmatched)?;
            filled.push_str(&self.field(&rest[1..end], depth)?);
            limits::check_text(filled.len())?;
            rest = &rest[end + 1..];
        }
        Ok(filled + rest)
    }

    fn field(&mut self, field: &str, depth: usize) -> Result<String> {
        let mut in_brackets = false;
        let end = field.find(|character| {
            in_brackets = character == '[' || (in_brackets && character != ']');
            !in_brackets && matches!(character, '!' | ':')
        });
        let (path, mut rest) = field.split_at(end.unwrap_or(field.len()));
        let mut value = self.value(path)?;
        let invalid = || Error::evaluation(format!("{{{field}}} is not a valid field of a format string"));
        if take(&mut rest, "!").is_some() {
            value = convert(&value, take(&mut rest, "sra").ok_or_else(invalid)?)?.into();
        }
        let specification = rest.strip_prefix(':').or(rest.is_empty().then_some("")).ok_or_else(invalid)?;
        format_value(&value, &self.fill(specification, depth + 1)?)
    }

    fn value(&mut self, path: &str) -> Result<Value> {
        let missing = || Error::evaluation(format!("the format string has no value for {{{path}}}"));
        let key = |name: &str| name.parse::<u32>().map_or_else(|_| Value::from(name), Value::from);
        let (first, mut rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let found = match first.parse::<usize>() {
            _ if first.is_empty() => {
                self.next += 1;
                self.positional.get(self.next - 1)
            }
            Ok(index) => {
                self.is_numbered = true;
                self.positional.get(index)
            }
            Err(_) => self.named.get(first),
        };
        if self.is_numbered && self.next > 0 {
            return Err(Error::evaluation("a format string cannot mix {} with numbered fields"));
        }
        let mut value = found.ok_or_else(missing)?.clone();
        while !rest.is_empty() {
            let found;
            (found, rest) = if take(&mut rest, ".").is_some() {
                let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                (access::own_attribute(value.defined()?, &name.into()), after)
            } else {
                let (name, after) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).ok_or_else(missing)?;
                (access::element(value.defined()?, &key(name)), after)
            };
            value = found.ok_or_else(missing)?;
        }
        Ok(value)
    }
}
