//! Text encodings by their Python names, for the options that name one.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use rolecall_template::{Error, Result};

const BYTE_ORDER_MARK: char = '\u{feff}';

enum Codec {
    /// Each character below this code is one byte. The web's tables read these names as Windows-1252.
    Below(u32),
    /// The text starts with a byte order mark.
    Marked(&'static encoding_rs::Encoding),
    Plain(&'static encoding_rs::Encoding),
}

impl Codec {
    fn named(name: &str) -> Result<Self> {
        let label = name.to_ascii_lowercase().replace('_', "-");
        Ok(match label.replace('-', "").as_str() {
            "ascii" | "usascii" => Self::Below(0x80),
            "latin1" | "latin" | "l1" | "iso88591" => Self::Below(0x100),
            "utf8sig" => Self::Marked(UTF_8),
            "utf16" => Self::Marked(UTF_16LE),
            "utf16le" => Self::Plain(UTF_16LE),
            "utf16be" => Self::Plain(UTF_16BE),
            _ => Self::Plain(
                encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
                    .ok_or_else(|| Error::evaluation(format!("unknown encoding: {name}")))?,
            ),
        })
    }

    fn encode(&self, text: &str) -> Option<Vec<u8>> {
        match *self {
            Self::Below(limit) => text.chars().map(|c| (u32::from(c) < limit).then_some(c as u8)).collect(),
            Self::Marked(encoding) => Self::Plain(encoding).encode(&format!("{BYTE_ORDER_MARK}{text}")),
            Self::Plain(encoding) if encoding == UTF_16LE => {
                Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
            }
            Self::Plain(encoding) if encoding == UTF_16BE => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            Self::Plain(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
        }
    }

    fn decode(&self, bytes: &[u8]) -> Option<String> {
        match *self {
            Self::Below(limit) => {
                bytes.iter().map(|byte| (u32::from(*byte) < limit).then_some(char::from(*byte))).collect()
            }
            Self::Marked(encoding) => {
                let (text, _, lossy) = encoding.decode(bytes);
                (!lossy).then(|| text.into_owned())
            }
            Self::Plain(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
            }
        }
    }
}

/// Python's `text.encode(name)`.
pub(crate) fn encode(text: &str, name: &str) -> Result<Vec<u8>> {
    Codec::named(name)?.encode(text).ok_or_else(|| Error::evaluation(format!("the text cannot be written as {name}")))
}

/// Python's `bytes.decode(name)`.
pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    Codec::named(name)?.decode(bytes).ok_or_else(|| Error::evaluation(format!("the content is not {name} text")))
}
