//! `sequence`: numbers, as text.

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, Map, Result, Templar, Text, Value, map};

use super::lists::check_size;
use super::{read_options, read_term, text_of};
use crate::{Args, Context, Param};

/// `[start-]end[/stride][:format]`
const SHORTHAND: &str = r"^(?:(\d+)-)?(\d+)(?:/(\d+))?(?::(.+))?$";

fn params() -> [Param; 5] {
    [
        Param::int("start").default(1),
        Param::int("end"),
        Param::int("count"),
        Param::int("stride").default(1),
        Param::str("format").default("%d"),
    ]
}

pub(super) fn sequence(terms: &[Value], keywords: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for term in terms {
        let term = text_of(term)?;
        let options = if let Some(found) = Regex::compile(SHORTHAND, Flags::default())?.search(term)? {
            let parts = ["start", "end", "stride", "format"].into_iter().zip(1..);
            let mut given = keywords.clone();
            given.update(&parts.filter_map(|(name, group)| Some((name, found.group(group)?))).collect());
            read_options(params(), &given)?
        } else {
            match read_term("sequence", term, &params(), keywords)? {
                (None, options) => options,
                (Some(words), _) => {
                    return Err(Error::lookup(format!("unrecognized arguments to with_sequence: {words}")));
                }
            }
        };
        items.extend(generate(&options, context)?);
    }
    Ok(items)
}

fn generate(options: &Args, context: &Context<'_>) -> Result<Vec<Value>> {
    let number = |name| options.int(name).map(i128::from);
    let (start, stride) = (number("start").unwrap_or(1), number("stride").unwrap_or(1));
    let end = match (number("count"), number("end")) {
        (None, None) => return Err(Error::lookup("must specify count or end in with_sequence")),
        (Some(_), Some(_)) => return Err(Error::lookup("can't specify both count and end in with_sequence")),
        (Some(0), None) => return Ok(Vec::new()),
        // Ansible's own sum, by which counting down gives one item more than `count`.
        (Some(count), None) => start + count * stride - 1,
        (None, Some(end)) => end,
    };
    let format = options.str("format").unwrap_or_default();
    match stride.signum() {
        1 if end < start => return Err(Error::lookup("to count backwards make stride negative")),
        -1 if end > start => return Err(Error::lookup("to count forward don't make stride negative")),
        _ if format.matches('%').count() != 1 => return Err(Error::lookup(format!("bad formatting string: {format}"))),
        0 => return Ok(Vec::new()),
        _ => {}
    }
    let count = (end - start) / stride + 1;
    check_size("sequence", usize::try_from(count).unwrap_or(usize::MAX))?;
    let show = |number: i128| match format {
        "%d" => Ok(number.to_string().into()),
        _ => {
            let scope = map! { "format" => format, "number" => number as i64 };
            Templar::new(context.engine().environment(), &scope).expression(&Text::role("(format % number) | string"))
        }
    };
    (0..count).map(|index| show(start + index * stride)).collect()
}
