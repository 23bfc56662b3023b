//! The `version` test. Each kind of version becomes a key that orders as Python's tuples do.

use std::cmp::Ordering;

use super::Builtin;
use super::arguments::{flag, given, printed, text_or, truthy, tuple};
use crate::json::parse_integer;
use crate::python::strings::is_space;
use crate::regex::{Flags, Match, Regex};
use crate::{Call, Error, Result, Value};

pub(super) const TESTS: &[Builtin] = &[Builtin::new("version", compare), Builtin::new("version_compare", compare)];

/// Sort before and after every number.
const FIRST: Value = Value::Float(f64::NEG_INFINITY);
const LAST: Value = Value::Float(f64::INFINITY);

fn compare(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [other, operator, strict, kind] = call.bind(["version", "operator", "strict", "version_type"])?;
    if given(strict).and(given(kind)).is_some() {
        return Err(Error::evaluation("Cannot specify both 'strict' and 'version_type'"));
    }
    let kind = if flag(strict)? { "strict" } else { text_or(truthy(kind)?, "loose")? };
    let key = |version: &Value| {
        let version = printed(truthy(Some(version))?.ok_or_else(|| Error::evaluation("a version cannot be empty"))?)?;
        let key = match kind {
            "loose" => Some(loose(&version)),
            "strict" => self::strict(&version)?,
            "semver" | "semantic" => semantic(&version)?,
            "pep440" => pep440(&version)?,
            _ => {
                return Err(Error::evaluation(format!(
                    "version_type must be loose, strict, semver or pep440, not '{kind}'"
                )));
            }
        };
        key.ok_or_else(|| Error::evaluation(format!("'{version}' is not a valid {kind} version")))
    };
    let holds = match text_or(operator, "eq")? {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        other => return Err(Error::evaluation(format!("'{other}' is not an operator such as '>=' or 'lt'"))),
    };
    let order = key(value)?.compare(&key(call.require("version", other)?)?);
    Ok(order
        .map_err(|error| error.map_message(|cause| format!("Version comparison failed: {cause}")))?
        .is_some_and(holds)
        .into())
}

/// A number if it is all digits, else text.
fn component(text: &str) -> Value {
    let number =
        text.bytes().all(|byte| byte.is_ascii_digit()).then(|| parse_integer(text, 10).ok()).flatten().flatten();
    number.map_or_else(|| text.into(), Value::from)
}

fn number(found: &Match<'_>, group: usize) -> Value {
    component(found.group(group).unwrap_or("0"))
}

fn parse<'t>(pattern: &str, version: &'t str) -> Result<Option<Match<'t>>> {
    Regex::compile(pattern, Flags::default())?.match_start(version)
}

/// Runs of digits, of small letters and of anything else, without the dots.
fn loose(version: &str) -> Value {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
    let runs = version.split('.').flat_map(|part| part.as_bytes().chunk_by(|left, right| class(left) == class(right)));
    runs.map(|run| component(&String::from_utf8_lossy(run))).collect()
}

fn strict(version: &str) -> Result<Option<Value>> {
    Ok(parse(r"(?a)(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?$", version)?.map(|found| {
        let stage = found.group(4).unwrap_or("release");
        tuple([number(&found, 1), number(&found, 2), number(&found, 3), stage.into(), number(&found, 5)])
    }))
}

/// Identifiers that order among themselves, with numbers before or after words.
fn identifiers(text: &str, separators: &[char], numbers_last: bool) -> Value {
    text.split(separators).map(component).map(|part| tuple([(part.is_number() == numbers_last).into(), part])).collect()
}

fn semantic(version: &str) -> Result<Option<Value>> {
    let (whole, word) = (r"(0|[1-9]\d*)", r"(?:0|[1-9]\d*|\d*[A-Za-z-][0-9A-Za-z-]*)");
    let pattern =
        format!(r"(?a){whole}\.{whole}\.{whole}(?:-({word}(?:\.{word})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?$");
    Ok(parse(&pattern, version)?.map(|found| {
        let early = found.group(4);
        let stage = [early.is_none().into(), identifiers(early.unwrap_or_default(), &['.'], false)];
        tuple((1..=3).map(|group| number(&found, group)).chain(stage))
    }))
}

fn pep440(version: &str) -> Result<Option<Value>> {
    let pattern = concat!(
        r"(?a)v?(?:(\d+)!)?(\d+(?:\.\d+)*)",
        r"(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d+)?)?",
        r"(-(\d+)|[-_.]?(?:post|rev|r)[-_.]?(\d+)?)?",
        r"([-_.]?dev[-_.]?(\d+)?)?",
        r"(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?\Z",
    );
    let version = version.trim_matches(is_space).to_lowercase();
    Ok(parse(pattern, &version)?.map(|found| {
        let mut release: Vec<_> = found.group(2).unwrap_or_default().split('.').map(component).collect();
        while release.pop_if(|last| !last.is_truthy()).is_some() {}
        let post = found.group(5).map(|_| number(&found, if found.group(6).is_some() { 6 } else { 7 }));
        let development = found.group(8).map(|_| number(&found, 9));
        let stage = match found.group(3) {
            Some("a" | "alpha") => 0.into(),
            Some("b" | "beta") => 1.into(),
            Some(_) => 2.into(),
            None if post.is_none() && development.is_some() => FIRST,
            None => LAST,
        };
        let local =
            found.group(10).map_or_else(|| Vec::new().into(), |local| identifiers(local, &['.', '-', '_'], true));
        let (post, development) = (post.unwrap_or(FIRST), development.unwrap_or(LAST));
        tuple([number(&found, 1), release.into(), stage, number(&found, 4), post, development, local])
    }))
}
