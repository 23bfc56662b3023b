//! OTLP's `ExportTraceServiceRequest`, in protobuf and in JSON. The names and numbers are those of its `.proto` files.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::{API_SPAN, STATUS_CODE, Span};

const KIND_INTERNAL: u64 = 1;
const KIND_CLIENT: u64 = 3;
const STATUS_ERROR: u64 = 2;
/// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

/// Each field's number, name and value.
pub(super) struct Message(Vec<(u64, &'static str, Field)>);

enum Field {
    Number(u64),
    Time(SystemTime),
    Text(String),
    Id(Vec<u8>),
    One(Message),
    Many(Vec<Message>),
}

fn attribute(key: &str, value: &str) -> Message {
    let value = match value.parse().ok().filter(|_| key == STATUS_CODE) {
        Some(number) => (3, "intValue", Field::Number(number)),
        None => (1, "stringValue", Field::Text(value.into())),
    };
    Message(vec![(1, "key", Field::Text(key.into())), (2, "value", Field::One(Message(vec![value])))])
}

fn span(span: &Span) -> Message {
    let mut fields = vec![
        (1, "traceId", Field::Id(span.trace.into())),
        (2, "spanId", Field::Id(span.id.into())),
        (5, "name", Field::Text(span.name())),
        (6, "kind", Field::Number(if span.sort == API_SPAN { KIND_CLIENT } else { KIND_INTERNAL })),
        (7, "startTimeUnixNano", Field::Time(span.start)),
        (8, "endTimeUnixNano", Field::Time(span.end)),
        (9, "attributes", Field::Many(span.attributes.iter().map(|(key, value)| attribute(key, value)).collect())),
    ];
    fields.extend(span.parent.map(|parent| (4, "parentSpanId", Field::Id(parent.into()))));
    let failed = || (15, "status", Field::One(Message(vec![(3, "code", Field::Number(STATUS_ERROR))])));
    fields.extend(span.has_failed.then(failed));
    Message(fields)
}

pub(super) fn request(resource: &[(String, String)], spans: &[Span]) -> Message {
    let resource = Message(vec![(
        1,
        "attributes",
        Field::Many(resource.iter().map(|(key, value)| attribute(key, value)).collect()),
    )]);
    let scope = Message(vec![(1, "name", Field::Text("rolecall".into()))]);
    let scoped =
        Message(vec![(1, "scope", Field::One(scope)), (2, "spans", Field::Many(spans.iter().map(span).collect()))]);
    let all = Message(vec![(1, "resource", Field::One(resource)), (2, "scopeSpans", Field::Many(vec![scoped]))]);
    Message(vec![(1, "resourceSpans", Field::Many(vec![all]))])
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

impl Message {
    pub(super) fn json(&self) -> Value {
        let value = |field: &Field| match field {
            Field::Number(number) => Value::from(*number),
            Field::Time(time) => nanoseconds(*time).to_string().into(),
            Field::Text(text) => text.as_str().into(),
            Field::Id(bytes) => hex::encode(bytes).into(),
            Field::One(inner) => inner.json(),
            Field::Many(items) => items.iter().map(Self::json).collect(),
        };
        self.0.iter().map(|(_, name, field)| (*name, value(field))).collect()
    }

    pub(super) fn protobuf(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (number, _, field) in &self.0 {
            let mut put = |wire_type: u64, varint: Option<u64>, content: &[u8]| {
                [Some(number << 3 | wire_type), varint]
                    .into_iter()
                    .flatten()
                    .for_each(|each| put_varint(&mut bytes, each));
                bytes.extend_from_slice(content);
            };
            let mut delimited = |content: &[u8]| put(DELIMITED, Some(content.len() as u64), content);
            match field {
                Field::Text(text) => delimited(text.as_bytes()),
                Field::Id(id) => delimited(id),
                Field::One(inner) => delimited(&inner.protobuf()),
                Field::Many(items) => items.iter().for_each(|item| delimited(&item.protobuf())),
                Field::Number(value) => put(VARINT, Some(*value), &[]),
                Field::Time(time) => put(FIXED_64, None, &nanoseconds(*time).to_le_bytes()),
            }
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_has_protobufs_encoding() {
        assert_eq!(attribute("k", "v").protobuf(), b"\x0a\x01k\x12\x03\x0a\x01v");
        assert!(attribute(STATUS_CODE, "200").protobuf().ends_with(b"\x12\x03\x18\xc8\x01"));
    }
}
