//! Jinja's filters for text.

use super::{pretty, wrap};
use crate::filters::Function;
use crate::python::access::same_kind;
use crate::python::{self, flag, given, printf, strings, text};
use crate::{Call, Error, Map, Result, Value, limits};

pub(super) const FILTERS: &[(&str, Function)] = &[
    ("string", |subject, call| call.bind([]).and_then(|[]| text(subject).map(Value::Text))),
    ("upper", |subject, call| rewrite(subject, call, str::to_uppercase)),
    ("lower", |subject, call| rewrite(subject, call, str::to_lowercase)),
    ("capitalize", |subject, call| rewrite(subject, call, strings::capitalize)),
    ("title", |subject, call| call.bind([]).and_then(|[]| Ok(title(&text(subject)?).into()))),
    ("trim", trim),
    ("center", center),
    ("replace", replace),
    ("format", format),
    ("indent", indent),
    ("truncate", truncate),
    ("wordcount", word_count),
    ("wordwrap", wrap::word_wrap),
    ("pprint", |subject, call| call.bind([]).and_then(|[]| pretty::print(subject).map(Value::from))),
];

fn rewrite(subject: &Value, call: &Call<'_>, change: fn(&str) -> String) -> Result<Value> {
    call.bind([])?;
    text(subject).map(|text| same_kind(&text, change(&text)))
}

fn title(text: &str) -> String {
    let word = |word: &str| {
        let mut characters = word.chars();
        characters.next().into_iter().flat_map(char::to_uppercase).collect::<String>()
            + &characters.as_str().to_lowercase()
    };
    text.split_inclusive(|character| strings::is_space(character) || "-({[<".contains(character)).map(word).collect()
}

fn trim(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let text = text(subject)?;
    Ok(same_kind(&text, strings::strip(&text, call.bind(["chars"])?[0], "strip")?))
}

fn center(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let (text, width) = (text(subject)?, call.bind(["width"])?[0].map_or(Ok(80), python::count)?);
    Ok(same_kind(&text, strings::center(&text, width, ' ')?))
}

fn replace(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [Some(old), Some(new), limit] = call.bind(["old", "new", "count"])? else {
        return Err(Error::evaluation("replace needs the old and the new text"));
    };
    strings::replace(&text(subject)?, &text(old)?, &text(new)?, given(limit).map_or(Ok(-1), python::integer)?)
        .map(Value::from)
}

fn format(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let arguments = match (call.positional, call.keywords) {
        (positional, []) => Value::Tuple(positional.iter().collect()),
        ([], keywords) => keywords.iter().cloned().collect::<Map>().into(),
        _ => return Err(Error::evaluation("format takes positional or keyword arguments, not both")),
    };
    printf::format(&text(subject)?, &arguments)
}

fn indent(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [width, first, blank] = call.bind(["width", "first", "blank"])?;
    let margin = match width {
        Some(Value::Text(margin)) => margin.to_string(),
        _ => strings::pad("", width.map_or(Ok(4), python::count)?, 0, ' ')?,
    };
    let (text, indents_first, indents_blank) = (python::string(subject)?, flag(first)?, flag(blank)?);
    let mut indented = String::with_capacity(text.len());
    for (index, line) in strings::lines(&format!("{text}\n"), false).enumerate() {
        let has_margin = if index == 0 { indents_first } else { indents_blank || !line.is_empty() };
        indented.extend([if index == 0 { "" } else { "\n" }, if has_margin { &margin } else { "" }, line]);
        limits::check_text(indented.len())?;
    }
    Ok(same_kind(text, indented))
}

fn truncate(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [length, cuts_words, end, leeway] = call.bind(["length", "killwords", "end", "leeway"])?;
    let end = end.map_or(Ok("..."), |end| python::string(end).map(|end| end.as_str()))?;
    let (length, leeway) = (length.map_or(Ok(255), python::integer)?, given(leeway).map_or(Ok(5), python::integer)?);
    let kept = usize::try_from(length.saturating_sub(end.chars().count() as i64)).ok().filter(|_| leeway >= 0);
    let kept = kept
        .ok_or_else(|| Error::evaluation("truncate's length must hold its end, and its leeway must not be negative"))?;
    if python::length(subject)? as i64 <= length.saturating_add(leeway) {
        return Ok(subject.clone());
    }
    let start: String = python::string(subject)?.chars().take(kept).collect();
    let start =
        if flag(cuts_words)? { &start } else { start.rsplit_once(' ').map_or(start.as_str(), |(words, _)| words) };
    Ok([start, end].concat().into())
}

fn word_count(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    Ok(text(subject)?.split(|character| !strings::is_word(character)).filter(|word| !word.is_empty()).count().into())
}
