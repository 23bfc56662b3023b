//! Text encodings by their Python names, for the options that name one: those of [`Bytes`], and the legacy code pages.

use encoding_rs::Encoding;
use rolecall_template::objects::Bytes;
use rolecall_template::{Error, Result};

/// UTF-8 that starts with a byte order mark.
const MARKED_UTF_8: &str = "utf-8-sig";
const BYTE_ORDER_MARK: char = '\u{feff}';

fn label(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

/// The code page of this name, unless [`Bytes`] knows it: the web's tables would read `ascii` as Windows-1252.
fn code_page(name: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label(name).as_bytes()).filter(|_| Bytes::encode("", name).is_err())
}

/// Python's `text.encode(name)`.
pub(crate) fn encode(text: &str, name: &str) -> Result<Vec<u8>> {
    match code_page(name).map(|page| page.encode(text)) {
        Some((bytes, _, false)) => Ok(bytes.into_owned()),
        Some(_) => Err(Error::evaluation(format!("the text cannot be written as {name}"))),
        None if label(name) == MARKED_UTF_8 => Ok(Bytes::from_text(&format!("{BYTE_ORDER_MARK}{text}")).0),
        None => Bytes::encode(text, name).map(|bytes| bytes.0),
    }
}

/// Python's `bytes.decode(name)`.
pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    match code_page(name).map(|page| page.decode_without_bom_handling_and_without_replacement(bytes)) {
        Some(text) => text.map(Into::into).ok_or_else(|| Error::evaluation(format!("the content is not {name} text"))),
        None if label(name) == MARKED_UTF_8 => {
            Ok(Bytes(bytes.into()).to_text().trim_start_matches(BYTE_ORDER_MARK).into())
        }
        None => Bytes(bytes.into()).decode(name),
    }
}
