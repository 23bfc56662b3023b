//! Filters that quote, split and decorate text.

use super::arguments::{alone, given, integer, number_or_text, printed, text, text_or, truthy};
use super::{Builtin, check_text_size};
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("quote", |value, call| match alone(value, call)? {
        Value::None => Ok(shell_quote("").into()),
        value => Ok(shell_quote(&printed(value)?).into()),
    }),
    Builtin::new("split", split),
    Builtin::new("comment", comment),
];

/// Python's `shlex.quote`.
pub fn shell_quote(text: &str) -> String {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', "'\"'\"'"))
}

fn split(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [separator, limit] = call.bind(["sep", "maxsplit"])?;
    let limit = integer(limit)?.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX - 1);
    let is_space = |character: char| character.is_whitespace() || ('\x1c'..='\x1f').contains(&character);
    match given(separator).map(text).transpose()? {
        Some("") => Err(Error::evaluation("empty separator")),
        Some(separator) => Ok(text(value)?.splitn(limit + 1, separator).collect()),
        None => {
            let (mut words, mut rest) = (Vec::new(), text(value)?.trim_start_matches(is_space));
            while !rest.is_empty() {
                let (word, after) = rest.split_once(is_space).filter(|_| words.len() < limit).unwrap_or((rest, ""));
                words.push(word.into());
                rest = after.trim_start_matches(is_space);
            }
            Ok(words.into())
        }
    }
}

fn comment(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [style, decoration, beginning, end, prefix, prefix_count, postfix, postfix_count, newline] = call.bind([
        "style",
        "decoration",
        "beginning",
        "end",
        "prefix",
        "prefix_count",
        "postfix",
        "postfix_count",
        "newline",
    ])?;
    let (usual_beginning, usual_decoration, usual_end) = match text_or(style, "plain")? {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        other => {
            return Err(Error::evaluation(format!("style must be plain, erlang, c, cblock or xml, not '{other}'")));
        }
    };
    let (decoration, newline) = (text_or(decoration, usual_decoration)?, text_or(newline, "\n")?);
    let bare = decoration.trim_end();
    let optional = |argument: Option<&Value>, usual: &str| match argument {
        Some(_) => truthy(argument)?.map(printed).transpose(),
        None => Ok((!usual.is_empty()).then(|| usual.into())),
    };
    let repeated = |line: &str, count: Option<&Value>| {
        let count = count.map_or(Ok(1.0), number_or_text)? as usize;
        check_text_size(line.len().saturating_mul(count)).map(|()| line.repeat(count))
    };
    let mut output = optional(beginning, usual_beginning)?.map(|line| format!("{line}{newline}")).unwrap_or_default();
    if let Some(prefix) = optional(prefix, bare)? {
        output += &repeated(&[if *prefix == *newline { "" } else { &prefix }, newline].concat(), prefix_count)?;
    }
    let body = text(value)?;
    check_text_size(body.matches(newline).count().saturating_mul(decoration.len()))?;
    let body = [decoration, &body.replace(newline, &[newline, decoration].concat())].concat();
    output += &body.replace(&[decoration, newline].concat(), &[bare, newline].concat());
    output += &repeated(&[newline, text_or(postfix, bare)?].concat(), postfix_count)?;
    output.extend(optional(end, usual_end)?.map(|line| format!("{newline}{line}")));
    Ok(output.into())
}
