//! Python's `%` on text.

use super::format::{Layout, character, convert, take, take_number};
use super::{access, integer, methods, numbers, wrong_type};
use crate::jinja::library::escape;
use crate::{Error, Flavor, Result, Text, Value, limits};

/// `template % arguments`
pub(crate) fn format(template: &Text, arguments: &Value) -> Result<Value> {
    let mut remaining = match arguments {
        Value::Tuple(items) => items.iter(),
        single => std::slice::from_ref(single).iter(),
    };
    let (mut rest, mut formatted) = (template.as_str(), String::new());
    while let Some((before, after)) = rest.split_once('%') {
        formatted.push_str(before);
        rest = after;
        if take(&mut rest, "%").is_some() {
            formatted.push('%');
            continue;
        }
        let mut named = None;
        if take(&mut rest, "(").is_some() {
            let name;
            (name, rest) = rest.split_once(')').ok_or_else(|| Error::evaluation("incomplete format key"))?;
            let map = arguments.as_map().ok_or_else(|| wrong_type(arguments, "a mapping for the format"))?;
            named = Some(map.get(name).ok_or_else(|| methods::no_key(&name.into()))?);
            remaining = [].iter();
        }
        let mut next = || {
            named
                .take()
                .or_else(|| remaining.next())
                .ok_or_else(|| Error::evaluation("not enough arguments for format string"))
        };
        let layout = parse(&mut rest, &mut next)?;
        let shown = lay_out(&layout, next()?)?;
        formatted.push_str(&if template.flavor() == Flavor::Markup {
            escape(&shown.into()).to_string()
        } else {
            shown
        });
        limits::check_text(formatted.len())?;
    }
    // Python lets anything that can be indexed go unused, since it might be a mapping.
    if remaining.len() > 0 && !matches!(arguments, Value::Map(_) | Value::List(_) | Value::Undefined(_)) {
        return Err(Error::evaluation("not all arguments converted during string formatting"));
    }
    Ok(access::same_kind(template, formatted + rest).marked(arguments.origin()))
}

fn parse<'a>(rest: &mut &str, next: &mut impl FnMut() -> Result<&'a Value>) -> Result<Layout> {
    let flags: String = std::iter::from_fn(|| take(rest, "-+ #0")).collect();
    let mut number = |rest: &mut &str| match take(rest, "*") {
        Some(_) => integer(next()?),
        None => Ok(i64::try_from(take_number(rest).unwrap_or(0)).unwrap_or(i64::MAX)),
    };
    let width = number(rest)?;
    let precision = take(rest, ".").map(|_| number(rest)).transpose()?;
    take(rest, "hlL");
    let kind = take(rest, "srauidoxXeEfFgGc")
        .ok_or_else(|| Error::evaluation("the format has an incomplete or unknown % code"))?;
    let (fill, align) = match kind {
        _ if flags.contains('-') || width < 0 => (' ', '<'),
        _ if flags.contains('0') && !"srac".contains(kind) => ('0', '='),
        _ => (' ', '>'),
    };
    Ok(Layout {
        fill: Some(fill),
        align: Some(align),
        sign: ['+', ' '].into_iter().find(|sign| flags.contains(*sign)),
        alternate: flags.contains('#'),
        width: width.unsigned_abs() as usize,
        precision: precision.filter(|_| kind != 'c').map(|precision| precision.max(0) as usize),
        kind: Some(kind),
        ..Layout::default()
    })
}

fn lay_out(layout: &Layout, value: &Value) -> Result<String> {
    match (layout.kind, value) {
        (Some(letter @ ('s' | 'r' | 'a')), _) => layout.text(&convert(value, letter)?),
        (Some('c'), Value::Text(text)) if text.chars().count() == 1 => layout.text(text),
        (Some('c'), _) => layout.text(&character(value)?.to_string()),
        (Some('d' | 'i' | 'u'), _) => layout.integer(&numbers::to_integer(value)?),
        (Some('o' | 'x' | 'X'), _) => {
            layout.integer(&value.to_big_int().ok_or_else(|| wrong_type(value, "an integer"))?)
        }
        _ => layout.float(numbers::to_float(value)?),
    }
}
