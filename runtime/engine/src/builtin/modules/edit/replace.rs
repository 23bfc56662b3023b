//! `replace`.

use rolecall_template::map;
use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};

use super::{Document, spec};
use crate::builtin::disk::diff_text;
use crate::builtin::support::OrFail;
use crate::{Args, Context, Module, ModuleResult, Param, module};

pub(crate) fn replace() -> impl Module {
    let spec = spec([
        Param::str("regexp").required(),
        Param::str("replace"),
        Param::str("after"),
        Param::str("before"),
        Param::str("encoding").default("utf-8"),
    ]);
    module(spec, run_replace)
}

fn run_replace(args: &Args, context: &Context<'_>) -> ModuleResult {
    let document = Document::open(args, context)?;
    document.require("Path")?;
    let charset = args.str("encoding").unwrap_or_default();
    let mut text = Bytes(document.bytes.clone().unwrap_or_default()).decode(charset).or_fail(&document.target)?;
    let bounds = match ["after", "before"].map(|name| args.str(name).filter(|bound| !bound.is_empty())) {
        [None, None] => None,
        [Some(after), Some(before)] => Some(format!("{after}(?P<subsection>.*?){before}")),
        [after, before] => {
            Some(format!("{}(?P<subsection>.*){}", after.unwrap_or_default(), before.unwrap_or_default()))
        }
    };
    let mut section = 0..text.len();
    if let Some(bounds) = bounds {
        let pattern = Regex::compile(&bounds, Flags { dot_all: true, ..Flags::default() })?;
        let Some(inner) = pattern.search(&text)?.and_then(|found| found.span(pattern.group_number("subsection")?))
        else {
            let message = format!("Pattern for before/after params did not match the given file: {bounds}");
            return Ok(map! { "msg" => message, "rc" => 0 });
        };
        section = inner;
    }
    let (replaced, count) =
        Regex::compile(args.str("regexp").unwrap_or_default(), Flags { multiline: true, ..Flags::default() })?
            .substitute(&text[section.clone()], args.str("replace").unwrap_or_default(), 0)
            .or_fail("Unable to process replace due to error")?;
    let (mut edited, mut result) = (None, map! { "rc" => 0 });
    if replaced != text[section.clone()] {
        let before = context.diff_mode().then(|| text.clone());
        text.replace_range(section, &replaced);
        edited = Some((Bytes::encode(&text, charset)?.0, format!("{count} replacements made")));
        if let Some(before) = before {
            let path = &document.target;
            let [before, after] = [&before, &text].map(|side| diff_text(path, side, context));
            result.insert(
                "diff",
                map! { "before_header" => path, "before" => before, "after_header" => path, "after" => after },
            );
        }
    }
    result.update(&document.save(edited)?.0);
    Ok(result)
}
