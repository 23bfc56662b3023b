//! Takes the objects out of a list's JSON as it arrives, so that a page need never be held whole.

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;

use crate::RawObject;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::client) struct ListMeta {
    /// The state of the collection that all pages show. Some servers give none.
    pub(in crate::client) resource_version: Option<String>,
    r#continue: Option<String>,
}

impl ListMeta {
    /// What asks for the next page, unless this is the last.
    pub(in crate::client) fn token(&self) -> Option<&str> {
        self.r#continue.as_deref().filter(|token| !token.is_empty())
    }
}

#[derive(Debug)]
pub(in crate::client) enum Part {
    Object(RawObject),
    /// The metadata comes last, as it does in the JSON of a custom kind.
    End(ListMeta),
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    Fields,
    Items,
}

#[derive(Default)]
pub(in crate::client) struct Parser {
    place: Place,
    metadata: ListMeta,
}

/// The error of a list whose text stops before its end.
pub(in crate::client) fn cut_short() -> serde_json::Error {
    serde_json::Error::custom("the list is cut short")
}

impl Parser {
    /// Takes the next part off the front of `input`. It is `None` if that needs more text.
    pub(in crate::client) fn next(&mut self, input: &mut &[u8]) -> serde_json::Result<Option<Part>> {
        loop {
            let Some((&first, rest)) = input.split_first() else { return Ok(None) };
            match (self.place, first) {
                (_, b' ' | b'\t' | b'\r' | b'\n') | (Place::Fields | Place::Items, b',') => *input = rest,
                (Place::Start, b'{') | (Place::Items, b']') => (self.place, *input) = (Place::Fields, rest),
                (Place::Start, _) => return Err(serde_json::Error::custom("a list must be a JSON object")),
                (Place::Fields, b'}') => return Ok(Some(Part::End(std::mem::take(&mut self.metadata)))),
                (Place::Fields, _) => match self.field(input)? {
                    Some(rest) => *input = rest,
                    None => return Ok(None),
                },
                (Place::Items, _) => {
                    let Some((object, rest)) = value(input)? else { return Ok(None) };
                    *input = rest;
                    return Ok(Some(Part::Object(RawObject::from_text(object))));
                }
            }
        }
    }

    /// Reads one field of the list, or the start of its items, and gives the text that follows.
    fn field<'a>(&mut self, input: &'a [u8]) -> serde_json::Result<Option<&'a [u8]>> {
        let Some((key, rest)) = value(input)? else { return Ok(None) };
        let rest = match rest.trim_ascii_start() {
            [] => return Ok(None),
            [b':', rest @ ..] => rest.trim_ascii_start(),
            _ => return Err(serde_json::Error::custom("a field of the list has no value")),
        };
        if let (r#""items""#, [b'[', rest @ ..]) = (key, rest) {
            self.place = Place::Items;
            return Ok(Some(rest));
        }
        let Some((json, rest)) = value(rest)? else { return Ok(None) };
        match key {
            r#""metadata""# => self.metadata = serde_json::from_str::<Option<_>>(json)?.unwrap_or_default(),
            r#""items""# if json != "null" => return Err(serde_json::Error::custom("`items` is not a list")),
            _ => {}
        }
        Ok(Some(rest))
    }
}

/// The value at the front of `input` and what follows it. Until something follows, a number may have more digits.
fn value(input: &[u8]) -> serde_json::Result<Option<(&str, &[u8])>> {
    let mut values = serde_json::Deserializer::from_slice(input).into_iter::<&RawValue>();
    match values.next().transpose() {
        // Where a number is cut at its sign, point or exponent, the error is another than that of an early end.
        Err(error) if error.is_eof() || input.last().is_some_and(|last| b"-+.eE".contains(last)) => Ok(None),
        Err(error) => Err(error),
        Ok(json) => {
            Ok(json.map(|json| (json.get(), &input[values.byte_offset()..])).filter(|(_, rest)| !rest.is_empty()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the objects and the token, from text that comes in two pieces.
    fn read(json: &str, cut: usize) -> serde_json::Result<(Vec<String>, Option<String>)> {
        let (mut parser, mut names, mut done) = (Parser::default(), Vec::new(), 0);
        for end in [cut, json.len()] {
            let mut input = &json.as_bytes()[done..end];
            while let Some(part) = parser.next(&mut input)? {
                match part {
                    Part::Object(object) => names.push(object.meta().name.into_owned()),
                    Part::End(metadata) => return Ok((names, metadata.token().map(str::to_owned))),
                }
            }
            done = end - input.len();
        }
        Err(cut_short())
    }

    #[test]
    fn wherever_the_text_is_cut_the_same_objects_come() {
        let items = r#""items" : [ {"metadata":{"name":"é]}\""},"n":[-1.5e+3,true]} ,
            {"metadata":{"name":"b"},"items":[{}]} ]"#;
        let metadata = r#""metadata":{"continue":"more","remainingItemCount":12}"#;
        for json in [format!(r#"{{"count":125,{items},{metadata}}}"#), format!(" {{ {metadata} , {items} }}\n")] {
            for cut in 0..=json.len() {
                assert_eq!(read(&json, cut).unwrap(), (vec!["é]}\"".into(), "b".into()], Some("more".into())), "{cut}");
            }
        }
    }

    #[test]
    fn items_and_metadata_may_be_null_or_missing() {
        for json in ["{}", r#"{"items":null,"metadata":null}"#, r#"{"items":[],"metadata":{"continue":""}}"#] {
            assert_eq!(read(json, 0).unwrap(), (Vec::new(), None));
        }
    }

    #[test]
    fn a_damaged_list_is_never_taken_for_a_short_one() {
        for json in ["", "<html>", r#"{"items":[{}"#, r#"{"items":[{}]"#, r#"{"items":[{]}]}"#, r#"{"items":{}}"#] {
            assert!(read(json, 0).is_err(), "{json}");
        }
    }
}
