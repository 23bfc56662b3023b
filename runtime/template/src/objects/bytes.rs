//! Python's `bytes`, and the encodings between them and text.
//!
//! Binary data must survive `b64decode | b64encode`, as when a role copies a keystore between Secrets. Python keeps a
//! byte that is not UTF-8 as a lone surrogate, which Rust's text cannot hold; the last 128 private-use characters
//! serve here instead.

use std::cmp::Ordering;

use crate::filters::arguments::text_or;
use crate::{Call, Error, Object, Result, Value};

/// Added to a byte that is not UTF-8, this gives the character that stands for it.
const ESCAPE_BASE: u32 = 0x10_ff00;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Python's `bytes`.
pub struct Bytes(pub Vec<u8>);

enum Encoding {
    Utf8,
    /// UTF-8 that starts with a byte order mark.
    MarkedUtf8,
    /// One byte for each character up to this one.
    Narrow(char),
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
    CodePage(&'static encoding_rs::Encoding),
}

impl Encoding {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Self::Utf8,
            "utf8sig" => Self::MarkedUtf8,
            "ascii" | "usascii" => Self::Narrow('\x7f'),
            "latin1" | "latin" | "iso88591" => Self::Narrow('\u{ff}'),
            "utf16" => Self::Utf16 { big_endian: false, mark: true },
            "utf16le" => Self::Utf16 { big_endian: false, mark: false },
            "utf16be" => Self::Utf16 { big_endian: true, mark: false },
            // The web's tables come last, as they read `ascii` and `latin1` as Windows-1252.
            _ => encoding_rs::Encoding::for_label_no_replacement(name.replace('_', "-").as_bytes())
                .filter(|page| page.output_encoding() == *page)
                .map(Self::CodePage)
                .ok_or_else(|| Error::evaluation(format!("unknown encoding '{name}'")))?,
        })
    }
}

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPE_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

fn escape(byte: &u8) -> Option<char> {
    char::from_u32(ESCAPE_BASE + u32::from(*byte))
}

impl Bytes {
    /// Python's `str.encode`.
    pub fn encode(text: &str, encoding: &str) -> Result<Self> {
        let unfit = || Error::evaluation(format!("the text cannot be encoded as {encoding}"));
        let bytes = match Encoding::named(encoding)? {
            Encoding::Utf8 => return Ok(Self::from_text(text)),
            Encoding::MarkedUtf8 => return Ok(Self::from_text(&format!("{BYTE_ORDER_MARK}{text}"))),
            Encoding::CodePage(page) => match page.encode(text) {
                (bytes, _, false) => bytes.into_owned(),
                _ => return Err(unfit()),
            },
            Encoding::Narrow(last) => text
                .chars()
                .map(|character| escaped_byte(character).or((character <= last).then_some(character as u8)))
                .collect::<Option<_>>()
                .ok_or_else(unfit)?,
            Encoding::Utf16 { big_endian, mark } => (mark.then_some(0xfeff).into_iter().chain(text.encode_utf16()))
                .flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes })
                .collect(),
        };
        Ok(Self(bytes))
    }

    /// Whether `character` stands for a byte that could not be decoded.
    pub fn is_escape(character: char) -> bool {
        escaped_byte(character).is_some()
    }

    /// The UTF-8 of `text`, with the bytes that [`Self::to_text`] escaped put back.
    pub fn from_text(text: &str) -> Self {
        let mut bytes = Vec::with_capacity(text.len());
        for character in text.chars() {
            match escaped_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        Self(bytes)
    }

    /// These bytes as UTF-8, with any others escaped so that none is lost.
    pub fn to_text(&self) -> String {
        let mut text = String::with_capacity(self.0.len());
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match escaped_byte(character) {
                    Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                    None => text.push(character),
                }
            }
            text.extend(chunk.invalid().iter().filter_map(escape));
        }
        text
    }

    /// Python's `bytes.decode`.
    pub fn decode(&self, encoding: &str) -> Result<String> {
        let text = match Encoding::named(encoding)? {
            Encoding::Utf8 => Some(self.to_text()),
            Encoding::MarkedUtf8 => Some(self.to_text().trim_start_matches(BYTE_ORDER_MARK).into()),
            Encoding::CodePage(page) => {
                page.decode_without_bom_handling_and_without_replacement(&self.0).map(Into::into)
            }
            Encoding::Narrow(last) => self
                .0
                .iter()
                .map(|byte| Some(char::from(*byte)).filter(|found| *found <= last).or(escape(byte)))
                .collect(),
            Encoding::Utf16 { big_endian, mark } => {
                let (big_endian, bytes) = match self.0.as_slice() {
                    [0xfe, 0xff, rest @ ..] if mark => (true, rest),
                    [0xff, 0xfe, rest @ ..] if mark => (false, rest),
                    bytes => (big_endian, bytes),
                };
                let (pairs, left_over) = bytes.as_chunks();
                let units = pairs.iter().copied().map(if big_endian { u16::from_be_bytes } else { u16::from_le_bytes });
                char::decode_utf16(units).collect::<Result<_, _>>().ok().filter(|_| left_over.is_empty())
            }
        };
        text.ok_or_else(|| Error::evaluation(format!("the bytes are not valid {encoding}")))
    }
}

impl Object for Bytes {
    fn type_name(&self) -> &'static str {
        "bytes"
    }

    fn repr(&self) -> String {
        let quote = if self.0.contains(&b'\'') && !self.0.contains(&b'"') { b'"' } else { b'\'' };
        let escape = |byte: &u8| match byte {
            b'\'' | b'"' if *byte != quote => char::from(*byte).to_string(),
            _ => byte.escape_ascii().to_string(),
        };
        format!("b{0}{1}{0}", char::from(quote), self.0.iter().map(escape).collect::<String>())
    }

    fn is_truthy(&self) -> bool {
        !self.0.is_empty()
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(self.0.iter().map(|byte| i64::from(*byte).into()).collect())
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        Some(match name {
            "decode" => call
                .bind(["encoding", "errors"])
                .and_then(|[encoding, _]| Ok(self.decode(text_or(encoding, "utf-8")?)?.into())),
            "hex" => call.bind([]).map(|[]| hex::encode(&self.0).into()),
            _ => return None,
        })
    }

    fn operate(&self, operator: &str, other: &Value, self_is_left: bool) -> Option<Result<Value>> {
        let Self(other) = other.downcast().filter(|_| operator == "+")?;
        let joined = if self_is_left { [&self.0[..], other] } else { [other, &self.0[..]] }.concat();
        Some(crate::limits::check_text(joined.len()).map(|()| Value::object(Self(joined))))
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast::<Self>()?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_pages_are_known_by_pythons_names() {
        assert_eq!(Bytes::encode("€", "cp1252").unwrap().0, [0x80]);
        assert_eq!(Bytes(vec![0x80]).decode("latin_1").unwrap(), "\u{80}");
        assert!(Bytes::encode("€", "koi8_r").is_err() && Bytes::encode("a", "ucs-2").is_err());
    }

    #[test]
    fn any_bytes_survive_a_trip_through_text() {
        let bytes: Vec<u8> = (0..=255).chain("é\u{10ff80}".bytes()).collect();
        assert_eq!(Bytes::from_text(&Bytes(bytes.clone()).to_text()).0, bytes);
    }
}
