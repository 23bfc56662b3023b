//! Filters that quote, split and decorate text.

use super::Builtin;
use super::arguments::{alone, known_arguments, number_or_text, printed, text, text_or, truthy};
use crate::limits::check_text;
use crate::python::methods;
use crate::python::strings::is_space;
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("quote", |value, call| match alone(value, call)? {
        Value::None => Ok(shell_quote("").into()),
        value => Ok(shell_quote(&printed(value)?).into()),
    }),
    Builtin::new("split", |value, call| {
        let call = Call { name: "split", ..*call };
        text(value)?;
        methods::call(value, &call).unwrap_or_else(|| Err(methods::unknown(value, call.name)))
    }),
    Builtin::new("comment", comment),
];

/// Python's `shlex.quote`.
pub fn shell_quote(text: &str) -> String {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', "'\"'\"'"))
}

fn comment(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [style, decoration, beginning, end, prefix, prefix_count, postfix, postfix_count, newline] = known_arguments(
        call,
        ["style", "decoration", "beginning", "end", "prefix", "prefix_count", "postfix", "postfix_count", "newline"],
    )?;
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
    let bare = decoration.trim_end_matches(is_space);
    let optional = |argument: Option<&Value>, usual: &str| match argument {
        Some(_) => truthy(argument)?.map(printed).transpose(),
        None => Ok((!usual.is_empty()).then(|| usual.into())),
    };
    let repeated = |line: &str, count: Option<&Value>| {
        let count = count.map_or(Ok(1.0), number_or_text)? as usize;
        check_text(line.len().saturating_mul(count)).map(|()| line.repeat(count))
    };
    let mut output = optional(beginning, usual_beginning)?.map(|line| format!("{line}{newline}")).unwrap_or_default();
    if let Some(prefix) = optional(prefix, bare)? {
        output += &repeated(&[if *prefix == *newline { "" } else { &prefix }, newline].concat(), prefix_count)?;
    }
    let body = text(value)?;
    check_text(body.matches(newline).count().saturating_mul(decoration.len()))?;
    let body = [decoration, &body.replace(newline, &[newline, decoration].concat())].concat();
    output += &body.replace(&[decoration, newline].concat(), &[bare, newline].concat());
    output += &repeated(&[newline, text_or(postfix, bare)?].concat(), postfix_count)?;
    output.extend(optional(end, usual_end)?.map(|line| format!("{newline}{line}")));
    Ok(output.into())
}
