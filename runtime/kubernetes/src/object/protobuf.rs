//! Adds metadata to an object in Kubernetes' protobuf encoding, without knowing its kind.
//!
//! Every kind has its metadata in field 1, and a message that occurs twice is merged with itself. So a second,
//! partial metadata at the object's end adds to the lists and maps of the first. The field numbers are those of
//! apimachinery's `generated.proto` files.

use rolecall_template::{Map, Value};

/// What every body starts with, before the envelope `runtime.Unknown`.
const MAGIC: &[u8] = b"k8s\0";
const ENVELOPE_OBJECT: u64 = 2;
const OBJECT_METADATA: u64 = 1;
const METADATA_ANNOTATIONS: u64 = 12;
const METADATA_OWNER_REFERENCES: u64 = 13;
const OWNER_REFERENCE_FIELDS: [(u64, &str); 4] = [(1, "kind"), (3, "name"), (4, "uid"), (5, "apiVersion")];
const ENTRY_KEY: u64 = 1;
const ENTRY_VALUE: u64 = 2;
/// The wire type of texts, bytes and messages. The envelope has no other.
const LENGTH_DELIMITED: u64 = 2;

/// `body` with the `ownerReferences` and `annotations` of `metadata` added, or `None` if it is not such a body.
pub(crate) fn add_metadata(body: &[u8], metadata: &Map) -> Option<Vec<u8>> {
    let mut rest = body.strip_prefix(MAGIC)?;
    let mut rewritten = MAGIC.to_vec();
    while !rest.is_empty() {
        let key = read_number(&mut rest).filter(|key| key & 7 == LENGTH_DELIMITED)?;
        let length = usize::try_from(read_number(&mut rest)?).ok()?;
        let mut content = rest.split_off(..length)?.to_vec();
        if key >> 3 == ENVELOPE_OBJECT {
            content.extend(field(OBJECT_METADATA, &encode_metadata(metadata)));
        }
        rewritten.extend(field(key >> 3, &content));
    }
    Some(rewritten)
}

fn encode_metadata(metadata: &Map) -> Vec<u8> {
    let text = |number, value: &Value| field(number, value.to_text().as_bytes());
    let mut encoded = Vec::new();
    for (key, value) in metadata.get("annotations").and_then(Value::as_map).into_iter().flatten() {
        encoded.extend(field(METADATA_ANNOTATIONS, &[text(ENTRY_KEY, key), text(ENTRY_VALUE, value)].concat()));
    }
    for owner in metadata.get("ownerReferences").and_then(Value::as_list).into_iter().flatten() {
        let parts = OWNER_REFERENCE_FIELDS.iter().filter_map(|(number, key)| Some(text(*number, owner.get(key)?)));
        encoded.extend(field(METADATA_OWNER_REFERENCES, &parts.flatten().collect::<Vec<_>>()));
    }
    encoded
}

fn field(number: u64, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for mut rest in [number << 3 | LENGTH_DELIMITED, content.len() as u64] {
        while rest >= 0x80 {
            encoded.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        encoded.push(rest as u8);
    }
    encoded.extend(content);
    encoded
}

/// A number of seven bits a byte, lowest first.
fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;

    #[test]
    fn metadata_goes_at_the_end_of_the_object_and_the_rest_stays() {
        let added = add_metadata(b"k8s\0\x0a\x01T\x12\x01O\x22\x00", &map! { "annotations" => map! { "a" => "b" } });
        assert_eq!(added.unwrap(), b"k8s\0\x0a\x01T\x12\x0bO\x0a\x08\x62\x06\x0a\x01a\x12\x01b\x22\x00");
    }

    #[test]
    fn a_damaged_body_is_not_rewritten() {
        for body in [&b"{}"[..], b"k8s\0\x12\x05ab", b"k8s\0\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"] {
            assert_eq!(add_metadata(body, &Map::new()), None);
        }
    }
}
