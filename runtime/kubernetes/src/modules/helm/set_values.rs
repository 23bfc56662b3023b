//! The language of helm's `--set` flags. It is read here, so that what it sets need not be on a command line.

use serde_json::Value as Json;

/// Helm's own limits.
const HIGHEST_INDEX: usize = 65_536;
const MOST_LEVELS: usize = 30;

/// One step from a mapping or a list to what it holds.
#[derive(Clone, Debug, PartialEq)]
enum Part {
    Key(String),
    Index(usize),
}

/// A place in the values, such as `servers[0].port`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place(Vec<Part>);

impl Place {
    pub(super) fn get<'a>(&self, values: &'a Json) -> Option<&'a Json> {
        self.0.iter().try_fold(values, |value, part| match part {
            Part::Key(key) => value.get(key),
            Part::Index(index) => value.get(index),
        })
    }

    /// Puts `value` here, and makes the mappings and lists on the way.
    pub(super) fn set(&self, values: &mut Json, value: Json) {
        let slot = self.0.iter().fold(values, |holder, part| match part {
            Part::Key(key) => {
                if !holder.is_object() {
                    *holder = Json::Null;
                }
                &mut holder[key]
            }
            Part::Index(index) => {
                let mut items = if let Json::Array(items) = holder.take() { items } else { Vec::new() };
                items.resize(items.len().max(index + 1), Json::Null);
                *holder = items.into();
                &mut holder[index]
            }
        });
        *slot = value;
    }

    pub(super) fn item(&self, index: usize) -> Self {
        Self(self.0.iter().cloned().chain([Part::Index(index)]).collect())
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, part)| match part {
            Part::Index(index) => write!(f, "[{index}]"),
            Part::Key(key) => {
                let escaped = "\\.[=,".chars().fold(key.clone(), |key, sign| key.replace(sign, &format!("\\{sign}")));
                write!(f, "{}{escaped}", if position == 0 { "" } else { "." })
            }
        })
    }
}

/// How the text after each `=` is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// As a boolean, a null or an integer if it is one.
    Typed,
    Text,
    Json,
}

/// The assignments in `text`, such as `a.b=1,c={x,y}`. An error quotes none of it.
pub(super) fn parse(mut text: &str, syntax: Syntax) -> Result<Vec<(Place, Json)>, &'static str> {
    let mut assignments = Vec::new();
    while !text.is_empty() {
        let place = place(&mut text)?;
        let value = if syntax == Syntax::Json { json(&mut text)? } else { plain(&mut text, syntax)? };
        assignments.push((place, value));
    }
    Ok(assignments)
}

/// Takes the text up to one of `stops`, which it gives too. A backslash makes the next character text.
fn until(text: &mut &str, stops: &str) -> (String, Option<char>) {
    let (mut taken, mut letters) = (String::new(), text.chars());
    let stop = loop {
        match letters.next() {
            Some('\\') => taken.extend(letters.next()),
            Some(letter) if !stops.contains(letter) => taken.push(letter),
            stop => break stop,
        }
    };
    *text = letters.as_str();
    (taken, stop)
}

fn place(text: &mut &str) -> Result<Place, &'static str> {
    let mut parts = Vec::new();
    loop {
        let (key, mut stop) = until(text, "=[,.");
        if key.is_empty() {
            return Err("a key is empty");
        }
        parts.push(Part::Key(key));
        while stop == Some('[') && parts.len() <= MOST_LEVELS {
            let index = until(text, "]").0.parse().ok().filter(|index| *index <= HIGHEST_INDEX);
            parts.push(Part::Index(index.ok_or("a list's index is no number from 0 to 65536")?));
            let (rest, next) = until(text, "=[,.");
            if !rest.is_empty() {
                return Err("text follows a list's index");
            }
            stop = next;
        }
        match stop {
            _ if parts.len() > MOST_LEVELS => return Err("a key has more than 30 levels"),
            Some('=') => return Ok(Place(parts)),
            Some('.') => {}
            _ => return Err("a key has no value; a comma in a value needs a backslash"),
        }
    }
}

fn plain(text: &mut &str, syntax: Syntax) -> Result<Json, &'static str> {
    let Some(rest) = text.strip_prefix('{') else { return Ok(scalar(until(text, ",").0, syntax)) };
    *text = rest;
    let mut items = Vec::new();
    loop {
        let (item, stop) = until(text, ",}");
        items.push(scalar(item, syntax));
        if stop.ok_or("a list does not end with }")? == '}' {
            *text = text.strip_prefix(',').unwrap_or(text);
            return Ok(items.into());
        }
    }
}

fn scalar(text: String, syntax: Syntax) -> Json {
    match text.to_ascii_lowercase().as_str() {
        _ if syntax == Syntax::Text => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Json::Null,
        _ if text.starts_with('0') && text.len() > 1 => text.into(),
        _ => text.parse::<i64>().map_or_else(|_| text.into(), Json::from),
    }
}

fn json(text: &mut &str) -> Result<Json, &'static str> {
    let mut rest = text.trim_start();
    let mut value = Json::Null;
    if !rest.starts_with(',') {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
        value = stream.next().transpose().map_err(|_| "a value is not JSON")?.unwrap_or_default();
        rest = rest[stream.byte_offset()..].trim_start();
    }
    *text = rest.strip_prefix(',').unwrap_or(rest);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(mut values: Json, text: &str, syntax: Syntax) -> Json {
        parse(text, syntax).unwrap().into_iter().for_each(|(place, value)| place.set(&mut values, value));
        values
    }

    /// The expected values are what `helm template` has given for the same text.
    #[test]
    fn text_is_read_as_helm_reads_it() {
        let text = r"a=1,b=01,c=-3,d=,e=TRUE,f=Null,g={},h={1,x},i[1].x=1,j[0][1]=2,k\.l=a\,b,m=a=b,n=1.5,o=+4,";
        let expected = json!({
            "a": 1, "b": "01", "c": -3, "d": "", "e": true, "f": null, "g": [""], "h": [1, "x"], "i": [null, {"x": 1}],
            "j": [[null, 2]], "k.l": "a,b", "m": "a=b", "n": "1.5", "o": 4,
        });
        assert_eq!(set(json!({}), text, Syntax::Typed), expected);
        assert_eq!(set(json!({}), "w={1},x=null", Syntax::Text), json!({"w": ["1"], "x": "null"}));
        let expected = json!({"q": {"a": 1}, "t": 2, "s": null, "r": [1]});
        assert_eq!(set(json!({}), r#"q={"a":1},t=2,s=,r= [1]"#, Syntax::Json), expected);
    }

    #[test]
    fn an_index_changes_one_item_of_a_list_that_is_there() {
        let values = json!({"a": [{"x": 1, "y": 2}, 3]});
        assert_eq!(set(values, "a[0].x=5", Syntax::Typed), json!({"a": [{"x": 5, "y": 2}, 3]}));
    }

    #[test]
    fn a_place_is_written_as_it_is_read() {
        let text = r"a\.b\\c\=[2].d\,e";
        assert_eq!(parse(&format!("{text}=1"), Syntax::Typed).unwrap()[0].0.to_string(), text);
    }

    #[test]
    fn bad_text_is_an_error() {
        let deep = format!("{}a=1", "a.".repeat(40));
        for text in ["a", "a=1,b", "=1", "a[-1]=1", "a[70000]=1", "a[0]b=1", "a={1", "a.=1", &deep] {
            assert!(parse(text, Syntax::Typed).is_err(), "{text}");
        }
        assert!(parse("a={", Syntax::Json).is_err());
    }
}
