//! `blockinfile`.

use rolecall_template::{Result, map};

use super::{Document, Line, bytewise, compile, encoded, insertion_spec, matching, terminated};
use crate::{Args, Context, Module, ModuleResult, Param, module};

pub(crate) fn blockinfile() -> impl Module {
    let spec = insertion_spec([
        Param::str("marker").default("# {mark} ANSIBLE MANAGED BLOCK"),
        Param::str("marker_begin").default("BEGIN"),
        Param::str("marker_end").default("END"),
        Param::str("block").aliases(&["content"]),
        Param::bool("append_newline"),
        Param::bool("prepend_newline"),
    ]);
    module(spec, run_block)
}

fn run_block(args: &Args, context: &Context<'_>) -> ModuleResult {
    let document = Document::open(args, context)?;
    let is_present = args.str("state") == Some("present");
    document.require("Path")?;
    if document.bytes.is_none() && !is_present {
        return Ok(map! { "msg" => format!("File {} not present", document.target) });
    }
    let [begin, end] = ["marker_begin", "marker_end"].map(|name| {
        let marker = args.str("marker").unwrap_or_default().replace("{mark}", args.str(name).unwrap_or_default());
        encoded(&(marker + "\n"))
    });
    let mut lines: Vec<Line> = document.lines().iter().flat_map(|line| split_at_returns(line)).collect();
    let mut place = match [&begin, &end].map(|marker| lines.iter().rposition(|line| line == marker)) {
        [Some(one), Some(other)] => {
            lines.drain(one.min(other)..=one.max(other));
            one.min(other)
        }
        _ => block_place(&lines, args)?.min(lines.len()),
    };
    let block = args.str("block").filter(|block| is_present && !block.is_empty());
    if let Some(above) = lines[..place].last_mut() {
        *above = terminated(above.clone());
    }
    let needs_blank = |option, neighbour: Option<&Line>| {
        is_present && args.flag(option) && neighbour.is_some_and(|line| line != b"\n")
    };
    if needs_blank("prepend_newline", lines[..place].last()) {
        lines.insert(place, "\n".into());
        place += 1;
    }
    if needs_blank("append_newline", lines.get(place)) {
        lines.insert(place, "\n".into());
    }
    lines.splice(
        place..place,
        block.into_iter().flat_map(|block| [begin.clone(), terminated(encoded(block)), end.clone()]),
    );
    let message = match (&document.bytes, block) {
        (None, _) => "File created",
        (_, None) => "Block removed",
        _ => "Block inserted",
    };
    let edited = Some(lines.concat()).filter(|edited| Some(edited) != document.bytes.as_ref());
    document.save_with_diff(edited.map(|bytes| (bytes, message.into())))
}

/// Here, unlike in `lineinfile`, a carriage return alone ends a line too.
fn split_at_returns(line: &[u8]) -> impl Iterator<Item = Line> {
    line.chunk_by(|one, next| *one != b'\r' || *next == b'\n').map(Vec::from)
}

/// The index that a new block gets.
fn block_place(lines: &[Line], args: &Args) -> Result<usize> {
    let (pattern, is_after) = match (args.str("insertafter"), args.str("insertbefore")) {
        (Some(pattern), _) if pattern != "EOF" => (pattern, true),
        (_, Some("BOF")) => return Ok(0),
        (_, Some(pattern)) => (pattern, false),
        _ => return Ok(lines.len()),
    };
    // A pattern that starts with the flag `(?m)` is matched against the whole file.
    let flags = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')')).map(|(flags, _)| flags);
    let line = if flags.is_some_and(|flags| flags.contains('m') && flags.chars().all(|flag| flag.is_ascii_lowercase()))
    {
        let text = bytewise(lines.concat());
        let span = compile(pattern)?.search(&text)?.and_then(|found| found.span(0));
        span.map(|span| text[..if is_after { span.end } else { span.start }].matches('\n').count())
    } else {
        matching(lines, pattern)?.pop()
    };
    Ok(line.map_or(lines.len(), |line| line + usize::from(is_after)))
}
