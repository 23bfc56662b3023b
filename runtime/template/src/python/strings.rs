//! The methods of Python's `str`.

use super::access::same_kind;
use super::{count, flag, format, given, integer, iterate, methods, string};
use crate::objects::Bytes;
use crate::{Call, Error, Map, Result, Text, Value, limits};

type Method = fn(&Text, &Call<'_>) -> Result<Value>;

fn find_method(name: &str) -> Option<Method> {
    Some(match name {
        "split" | "rsplit" => split,
        "splitlines" => |text, call| Ok(lines(text, flag(call.bind(["keepends"])?[0])?).collect()),
        "partition" | "rpartition" => partition,
        "join" => join,
        "strip" | "lstrip" | "rstrip" => {
            |text, call| Ok(same_kind(text, strip(text, call.bind(["chars"])?[0], call.name)?))
        }
        "removeprefix" => |text, call| Ok(text.strip_prefix(only_text(call)?).unwrap_or(text).into()),
        "removesuffix" => |text, call| Ok(text.strip_suffix(only_text(call)?).unwrap_or(text).into()),
        "startswith" | "endswith" => has_affix,
        "find" | "rfind" | "index" | "rindex" | "count" => search,
        "replace" => |text, call| {
            let [old, new, limit] = call.bind(["old", "new", "count"])?;
            let (old, new) = (string(call.require("old", old)?)?, string(call.require("new", new)?)?);
            replace(text, old, new, limit.map_or(Ok(-1), integer)?).map(Value::from)
        },
        "upper" => |text, call| call.bind([]).map(|[]| same_kind(text, text.to_uppercase())),
        "lower" => |text, call| call.bind([]).map(|[]| same_kind(text, text.to_lowercase())),
        "casefold" => |text, call| {
            call.bind([]).map(|[]| text.to_uppercase().chars().flat_map(char::to_lowercase).collect::<String>().into())
        },
        "capitalize" => |text, call| call.bind([]).map(|[]| same_kind(text, capitalize(text))),
        "title" => |text, call| call.bind([]).map(|[]| same_kind(text, title(text))),
        "swapcase" => |text, call| call.bind([]).map(|[]| text.chars().map(swap_case).collect::<String>().into()),
        "ljust" | "rjust" | "center" => justify,
        "zfill" => zero_fill,
        "expandtabs" => expand_tabs,
        "format" => |text, call| format::format(text, call.positional, &call.keywords.iter().cloned().collect()),
        "format_map" => |text, call| match call.positional {
            [Value::Map(names)] => format::format(text, &[], names),
            _ => Err(methods::bad_arguments(call)),
        },
        "encode" => encode,
        "maketrans" => |_, call| translation(call),
        "translate" => translate,
        _ if predicate(name).is_some() => {
            |text, call| call.bind([]).map(|[]| predicate(call.name).is_some_and(|holds| holds(text)).into())
        }
        _ => return None,
    })
}

pub(super) fn has_method(name: &str) -> bool {
    find_method(name).is_some()
}

pub(super) fn call(text: &Text, call: &Call<'_>) -> Result<Value> {
    find_method(call.name).ok_or_else(|| methods::unknown(&text.clone().into(), call.name))?(text, call)
}

/// Python's white space, which has four separators that Rust's has not.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// What `\w` matches.
pub(crate) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_cased(character: char) -> bool {
    character.is_lowercase() || character.is_uppercase()
}

pub(crate) fn is_lower(text: &str) -> bool {
    text.contains(char::is_lowercase) && !text.contains(char::is_uppercase)
}

pub(crate) fn is_upper(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

fn predicate(name: &str) -> Option<fn(&str) -> bool> {
    fn all(text: &str, holds: impl Fn(char) -> bool) -> bool {
        !text.is_empty() && text.chars().all(holds)
    }
    fn is_decimal(character: char) -> bool {
        // The digits of other scripts; superscripts, fractions and the like lie outside these blocks.
        character.is_numeric() && matches!(character, '0'..='9' | '\u{660}'..='\u{1c59}' | '\u{ff10}'..='\u{ff19}')
    }
    Some(match name {
        "isalpha" => |text| all(text, char::is_alphabetic),
        "isalnum" => |text| all(text, char::is_alphanumeric),
        "isdecimal" => |text| all(text, is_decimal),
        "isdigit" => |text| {
            all(text, |c| is_decimal(c) || matches!(c, '²' | '³' | '¹' | '⁰' | '⁴'..='⁹' | '₀'..='₉' | '①'..='⑨'))
        },
        "isnumeric" => |text| all(text, char::is_numeric),
        "isspace" => |text| all(text, is_space),
        "isascii" => str::is_ascii,
        "islower" => is_lower,
        "isupper" => is_upper,
        "istitle" => |text| text.contains(is_cased) && title(text) == text,
        "isidentifier" => |text| all(text, is_word) && !text.starts_with(char::is_numeric),
        "isprintable" => |text| text.chars().all(crate::value::is_printable),
        _ => return None,
    })
}

fn only_text<'a>(call: &Call<'a>) -> Result<&'a str> {
    string(call.require("text", call.bind(["text"])?[0])?).map(Text::as_str)
}

/// `strip`, or by `method`'s first letter `lstrip` or `rstrip`.
pub(crate) fn strip<'a>(text: &'a str, characters: Option<&Value>, method: &str) -> Result<&'a str> {
    let characters = given(characters).map(string).transpose()?;
    let goes = |character| characters.map_or_else(|| is_space(character), |characters| characters.contains(character));
    Ok(match method {
        "lstrip" => text.trim_start_matches(goes),
        "rstrip" => text.trim_end_matches(goes),
        _ => text.trim_matches(goes),
    })
}

/// Python's `str.splitlines()`.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    lines(text, false)
}

/// `splitlines`
pub(crate) fn lines(mut text: &str, keeps_ends: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
        let end = text.find(is_break).unwrap_or(text.len());
        let break_length =
            if text[end..].starts_with("\r\n") { 2 } else { text[end..].chars().next().map_or(0, char::len_utf8) };
        let (line, rest) = text.split_at(end + break_length);
        text = rest;
        (!line.is_empty()).then(|| if keeps_ends { line } else { &line[..end] })
    })
}

fn split(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [separator, limit] = call.bind(["sep", "maxsplit"])?;
    let splits = usize::try_from(limit.map_or(Ok(-1), integer)?).unwrap_or(usize::MAX).min(text.len());
    let from_right = call.name == "rsplit";
    let mut parts: Vec<&str> = match given(separator).map(string).transpose()?.map(Text::as_str) {
        Some("") => return Err(Error::evaluation("empty separator")),
        Some(separator) if from_right => text.rsplitn(splits + 1, separator).collect(),
        Some(separator) => text.splitn(splits + 1, separator).collect(),
        None => split_words(text, splits, from_right),
    };
    limits::check_items(2 * parts.len())?;
    if from_right {
        parts.reverse();
    }
    Ok(parts.into_iter().map(|part| Text::copy_of(part, text.origin())).collect())
}

fn split_words(mut rest: &str, splits: usize, from_right: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_right { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        let cut = if from_right {
            rest.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            rest.split_once(is_space)
        };
        let Some((word, after)) = cut.filter(|_| words.len() < splits) else {
            words.extend(Some(rest).filter(|rest| !rest.is_empty()));
            return words;
        };
        words.push(word);
        rest = after;
    }
}

fn partition(text: &Text, call: &Call<'_>) -> Result<Value> {
    let separator = Some(only_text(call)?).filter(|separator| !separator.is_empty());
    let separator = separator.ok_or_else(|| Error::evaluation("empty separator"))?;
    let (found, otherwise) = match call.name {
        "partition" => (text.split_once(separator), [text, "", ""]),
        _ => (text.rsplit_once(separator), ["", "", text]),
    };
    Ok(Value::Tuple(found.map_or(otherwise, |(before, after)| [before, separator, after]).into_iter().collect()))
}

/// Joins texts, within the limit on size.
pub(crate) fn join_texts(parts: &[impl AsRef<str>], separator: &str) -> Result<String> {
    let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    limits::check_text(parts.iter().map(|part| part.len() + separator.len()).sum()).map(|()| parts.join(separator))
}

fn join(text: &Text, call: &Call<'_>) -> Result<Value> {
    let items = iterate(super::usable(call.bind(["iterable"])?[0].ok_or_else(|| methods::bad_arguments(call))?)?)?;
    join_texts(&items.iter().map(string).collect::<Result<Vec<_>>>()?, text).map(Value::from)
}

/// The part of `text` between a method's `start` and `end`, and how many characters come before it. There is none if
/// the start lies past the end.
fn window<'a>(text: &'a str, start: Option<&Value>, end: Option<&Value>) -> Result<Option<(&'a str, usize)>> {
    if start.is_none() && end.is_none() {
        return Ok(Some((text, 0)));
    }
    let length = text.chars().count() as i64;
    let bound = |bound, absent| {
        given(bound).map_or(Ok(absent), integer).map(|index| if index < 0 { (index + length).max(0) } else { index })
    };
    let (start, end) = (bound(start, 0)?, bound(end, length)?.min(length));
    let byte = |index: i64| text.char_indices().nth(index as usize).map_or(text.len(), |(at, _)| at);
    Ok((start <= end).then(|| (&text[byte(start)..byte(end)], start as usize)))
}

fn has_affix(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [affixes, start, end] = call.bind(["affix", "start", "end"])?;
    let affixes = match call.require("affix", affixes)? {
        Value::Tuple(affixes) => affixes,
        affix => std::slice::from_ref(affix),
    };
    let part = window(text, start, end)?;
    for affix in affixes {
        let affix = string(affix)?.as_str();
        if part.is_some_and(
            |(part, _)| if call.name == "startswith" { part.starts_with(affix) } else { part.ends_with(affix) },
        ) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn search(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [wanted, start, end] = call.bind(["sub", "start", "end"])?;
    let (wanted, part) = (string(call.require("sub", wanted)?)?.as_str(), window(text, start, end)?);
    if call.name == "count" {
        return Ok(part.map_or(0, |(part, _)| part.matches(wanted).count()).into());
    }
    let found = part.and_then(|(part, before)| {
        let at = if call.name.starts_with('r') { part.rfind(wanted) } else { part.find(wanted) }?;
        Some(before + part[..at].chars().count())
    });
    match found {
        Some(index) => Ok(index.into()),
        None if call.name.ends_with("find") => Ok((-1).into()),
        None => Err(Error::evaluation("substring not found")),
    }
}

/// `text.replace(old, new, limit)`
pub(crate) fn replace(text: &str, old: &str, new: &str, limit: i64) -> Result<String> {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    if new.len() > old.len() {
        limits::check_text(text.len() + text.matches(old).take(limit).count().saturating_mul(new.len() - old.len()))?;
    }
    Ok(text.replacen(old, new, limit))
}

pub(crate) fn capitalize(text: &str) -> String {
    let Some(first) = text.chars().next() else { return String::new() };
    // Lowering the whole text keeps a final sigma right.
    let rest = text.to_lowercase().chars().skip(first.to_lowercase().count()).collect::<String>();
    let mut upper = first.to_uppercase();
    upper.next().into_iter().chain(upper.flat_map(char::to_lowercase)).collect::<String>() + &rest
}

fn title(text: &str) -> String {
    text.split_inclusive(|character| !is_cased(character)).map(capitalize).collect()
}

fn swap_case(character: char) -> String {
    if character.is_uppercase() { character.to_lowercase().to_string() } else { character.to_uppercase().to_string() }
}

/// `text` between so many of `fill` on each side.
pub(crate) fn pad(text: &str, left: usize, right: usize, fill: char) -> Result<String> {
    limits::check_text(left.saturating_add(right).saturating_add(text.len()))?;
    Ok([&fill.to_string().repeat(left), text, &fill.to_string().repeat(right)].concat())
}

pub(crate) fn center(text: &str, width: usize, fill: char) -> Result<String> {
    let room = width.saturating_sub(text.chars().count());
    let left = room / 2 + (room & width & 1);
    pad(text, left, room - left, fill)
}

fn justify(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [width, fill] = call.bind(["width", "fillchar"])?;
    let width = count(call.require("width", width)?)?;
    let fill = fill.map_or(Ok(' '), |fill| {
        string(fill)?.parse().map_err(|_| Error::evaluation("the fill must be exactly one character"))
    })?;
    let room = width.saturating_sub(text.chars().count());
    match call.name {
        "ljust" => pad(text, 0, room, fill),
        "rjust" => pad(text, room, 0, fill),
        _ => center(text, width, fill),
    }
    .map(Value::from)
}

fn zero_fill(text: &Text, call: &Call<'_>) -> Result<Value> {
    let room = count(call.require("width", call.bind(["width"])?[0])?)?.saturating_sub(text.chars().count());
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    Ok(format!("{sign}{}", pad(digits, room, 0, '0')?).into())
}

fn expand_tabs(text: &Text, call: &Call<'_>) -> Result<Value> {
    let size = call.bind(["tabsize"])?[0].map_or(Ok(8), count)?;
    limits::check_text(text.matches('\t').count().saturating_mul(size))?;
    let (mut expanded, mut column) = (String::new(), 0usize);
    for character in text.chars() {
        let (shown, width) =
            if character == '\t' { (' ', size - column.checked_rem(size).unwrap_or(0)) } else { (character, 1) };
        expanded.extend(std::iter::repeat_n(shown, width));
        column = if matches!(character, '\n' | '\r') { 0 } else { column + width };
    }
    Ok(expanded.into())
}

fn encode(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [encoding, errors] = call.bind(["encoding", "errors"])?;
    let encoding = encoding.map(string).transpose()?.map_or("utf-8", Text::as_str);
    let stand_in: fn(char) -> String = match errors.and_then(Value::as_str) {
        Some("ignore") => |_| String::new(),
        Some("replace") => |_| "?".into(),
        Some("xmlcharrefreplace") => |character| format!("&#{};", u32::from(character)),
        Some("backslashreplace") => |character| super::literal::escape_to_ascii(&character.to_string()),
        _ => return Bytes::encode(text, encoding).map(Value::object),
    };
    let fitting = |character: char| {
        let own = character.to_string();
        if Bytes::encode(&own, encoding).is_ok() { own } else { stand_in(character) }
    };
    Bytes::encode(&text.chars().map(fitting).collect::<String>(), encoding).map(Value::object)
}

fn translation(call: &Call<'_>) -> Result<Value> {
    let code = |character: char| Value::from(u32::from(character));
    let table: Map = match call.positional {
        [Value::Map(table)] => table
            .iter()
            .map(|(key, value)| (key.as_str().and_then(|key| key.parse().ok()).map_or(key.clone(), code), value))
            .collect(),
        [Value::Text(from), Value::Text(to), removed @ ..]
            if from.chars().count() == to.chars().count() && removed.len() < 2 =>
        {
            let removed = removed.first().map(string).transpose()?.into_iter().flat_map(|text| text.chars());
            from.chars()
                .map(code)
                .zip(to.chars().map(code))
                .chain(removed.map(|gone| (code(gone), Value::None)))
                .collect()
        }
        _ => return Err(methods::bad_arguments(call)),
    };
    Ok(table.into())
}

fn translate(text: &Text, call: &Call<'_>) -> Result<Value> {
    let [Value::Map(table)] = call.positional else { return Err(methods::bad_arguments(call)) };
    let mut translated = String::new();
    for character in text.chars() {
        match table.get_by(&u32::from(character).into()) {
            None => translated.push(character),
            Some(Value::None) => {}
            Some(Value::Text(replacement)) => translated.push_str(replacement),
            Some(code) => translated.push(format::character(code)?),
        }
        limits::check_text(translated.len())?;
    }
    Ok(translated.into())
}
