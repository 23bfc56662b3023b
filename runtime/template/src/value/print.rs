//! Python's `str()` and `repr()`. Roles hash this text into pod templates, so it must match to the byte.

use std::fmt::{self, Write};

use super::{Flavor, Value};

/// A float as Python prints it: the shortest digits that read back, with an exponent outside 1e-4 to 1e16.
pub fn format_float(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    let scientific = format!("{number:e}");
    let Some((digits, Ok(exponent))) = scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>()))
    else {
        return scientific;
    };
    if !(-4..16).contains(&exponent) {
        format!("{digits}e{exponent:+03}")
    } else if number.fract() == 0.0 {
        format!("{number:.1}")
    } else {
        number.to_string()
    }
}

/// Python's `str.isprintable`, for one character.
pub(crate) fn is_printable(character: char) -> bool {
    // Rust's debug escaping uses the same Unicode classes, but escapes a combining mark that comes first.
    match character {
        ' '..='~' => true,
        '\0'..='\u{a0}' => false,
        _ => String::from_iter(['a', character]).escape_debug().count() == 2,
    }
}

fn write_quoted(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for character in text.chars() {
        match character {
            '\\' => f.write_str("\\\\")?,
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            _ if character == quote => write!(f, "\\{quote}")?,
            _ if is_printable(character) => f.write_char(character)?,
            '\0'..='\u{ff}' => write!(f, "\\x{:02x}", u32::from(character))?,
            '\u{100}'..='\u{ffff}' => write!(f, "\\u{:04x}", u32::from(character))?,
            _ => write!(f, "\\U{:08x}", u32::from(character))?,
        }
    }
    f.write_char(quote)
}

fn write_items(f: &mut fmt::Formatter<'_>, open: &str, items: &[Value], close: &str) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item:?}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(close)
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::BigInt(number) => write!(f, "{number}"),
            Self::Float(number) => f.write_str(&format_float(*number)),
            Self::Text(text) if text.flavor() == Flavor::Markup => {
                f.write_str("Markup(")?;
                write_quoted(f, text)?;
                f.write_char(')')
            }
            Self::Text(text) => write_quoted(f, text),
            Self::List(items) => write_items(f, "[", items, "]"),
            Self::Tuple(items) => write_items(f, "(", items, if items.len() == 1 { ",)" } else { ")" }),
            Self::Map(map) => {
                f.write_char('{')?;
                for (index, (key, item)) in map.iter().enumerate() {
                    write!(f, "{}{key:?}: {item:?}", if index == 0 { "" } else { ", " })?;
                }
                f.write_char('}')
            }
            Self::Object(object) => f.write_str(&object.repr()),
            Self::Undefined(_) => f.write_str(self.type_name()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Object(object) => f.write_str(&object.display()),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_python() {
        let printed = [1.0, 0.0001, 0.00001, 1e15, 1e16, 1.5e300, -0.0, f64::NEG_INFINITY].map(format_float);
        assert_eq!(printed, ["1.0", "0.0001", "1e-05", "1000000000000000.0", "1e+16", "1.5e+300", "-0.0", "-inf"]);
    }

    #[test]
    fn text_in_a_list_is_quoted_as_in_python() {
        let list = Value::from_iter(["it's", "é\u{301}\n", "\u{a0}\u{200b}"]);
        assert_eq!(list.to_string(), "[\"it's\", 'é\u{301}\\n', '\\xa0\\u200b']");
    }
}
