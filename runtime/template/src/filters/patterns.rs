//! Filters and tests that use regular expressions.

use std::sync::Arc;

use super::arguments::{flag, integer, known_arguments, printed, text, text_or, truthy, tuple};
use super::{Builtin, check_item_count};
use crate::regex::{self, Flags, Regex};
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("regex_replace", replace),
    Builtin::new("regex_search", search),
    Builtin::new("regex_findall", find_all),
    Builtin::new("regex_escape", escape),
];

pub(super) const TESTS: &[Builtin] = &[
    Builtin::new("match", |value, call| is_found(value, call.bind(["pattern", "ignorecase", "multiline"])?, "match")),
    Builtin::new("search", |value, call| is_found(value, call.bind(["pattern", "ignorecase", "multiline"])?, "search")),
    Builtin::new("regex", |value, call| {
        let [arguments @ .., method] = call.bind(["pattern", "ignorecase", "multiline", "match_type"])?;
        is_found(value, arguments, text_or(method, "search")?)
    }),
];

fn compile([pattern, ignore_case, multiline]: [Option<&Value>; 3]) -> Result<Arc<Regex>> {
    let flags = Flags { ignore_case: flag(ignore_case)?, multiline: flag(multiline)?, dot_all: false };
    Regex::compile(text_or(pattern, "")?, flags)
}

fn is_found(value: &Value, arguments: [Option<&Value>; 3], method: &str) -> Result<Value> {
    let (regex, subject) = (compile(arguments)?, printed(value)?);
    let found = match method {
        "search" | "findall" => regex.search(&subject)?,
        "match" => regex.match_start(&subject)?,
        "fullmatch" => regex.full_match(&subject)?,
        _ => return Err(Error::evaluation(format!("match_type must be search, match or fullmatch, not '{method}'"))),
    };
    Ok(found.is_some().into())
}

fn replace(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [pattern, replacement, ignore_case, multiline, count, mandatory] =
        call.bind(["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"])?;
    let (subject, regex) = (printed(value)?, compile([pattern, ignore_case, multiline])?);
    let (output, replaced) = match usize::try_from(integer(count)?.unwrap_or(0)) {
        Ok(count) => regex.substitute(&subject, text_or(replacement, "")?, count)?,
        Err(_) => (subject.to_string(), 0),
    };
    match truthy(mandatory)? {
        Some(wanted) if *wanted != replaced.into() => Err(Error::evaluation(format!(
            "'{}' should match {wanted} times, but matches {replaced} times",
            text_or(pattern, "")?
        ))),
        _ => Ok(output.into()),
    }
}

fn search(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [named, ignore_case, multiline] =
        known_arguments(&Call { positional: &[], ..*call }, ["regex", "ignorecase", "multiline"])?;
    let pattern = call.require("regex", call.positional.first().or(named))?;
    let (subject, regex) = (printed(value)?, compile([Some(pattern), ignore_case, multiline])?);
    let wanted = call.positional.iter().skip(1).map(|argument| {
        let unknown = || Error::evaluation(format!(r"{argument:?} names no group; write \1 or \g<name>"));
        let reference = text(argument)?.strip_prefix('\\').ok_or_else(unknown)?;
        let number = match reference.strip_prefix("g<").and_then(|rest| rest.rsplit_once('>')) {
            Some((name, _)) => regex.group_number(name),
            None => reference
                .split(|character: char| !character.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok()),
        };
        // A group that does not exist is a fault only once there is a match.
        Ok(number.filter(|number| *number <= regex.group_count()).ok_or_else(unknown))
    });
    let wanted = wanted.collect::<Result<Vec<_>>>()?;
    match regex.search(&subject)? {
        None => Ok(Value::None),
        Some(found) if wanted.is_empty() => Ok(found.group(0).into()),
        Some(found) => wanted.into_iter().map(|group| Ok(found.group(group?))).collect(),
    }
}

fn find_all(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [pattern, multiline, ignore_case] = call.bind(["regex", "multiline", "ignorecase"])?;
    let (subject, regex) = (printed(value)?, compile([Some(call.require("regex", pattern)?), ignore_case, multiline])?);
    let groups = regex.group_count();
    let matches = regex.find_all(&subject).enumerate().map(|(index, found)| {
        check_item_count(index * groups.max(1))?;
        let found = found?;
        let group = |number| found.group(number).unwrap_or_default();
        Ok(if groups <= 1 { group(groups).into() } else { tuple((1..=groups).map(group)) })
    });
    matches.collect()
}

fn escape(value: &Value, call: &Call<'_>) -> Result<Value> {
    match text_or(call.bind(["re_type"])?[0], "python")? {
        "python" => Ok(regex::escape(&printed(value)?).into()),
        "posix_basic" => Ok(regex::escape_only(&printed(value)?, r"].[^$*\").into()),
        other => Err(Error::evaluation(format!("re_type must be python or posix_basic, not '{other}'"))),
    }
}
