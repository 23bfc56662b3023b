//! `lineinfile`.

use rolecall_template::{Result, map};

use super::{Document, Line, bytewise, compile, encoded, insertion_spec, matching, terminated};
use crate::builtin::support::{fail, warned};
use crate::{Args, Context, Module, ModuleResult, Param, module};

pub(crate) fn lineinfile() -> impl Module {
    let spec = insertion_spec([
        Param::str("regexp").aliases(&["regex"]),
        Param::str("search_string"),
        Param::str("line").aliases(&["value"]),
        Param::bool("backrefs"),
        Param::bool("firstmatch"),
    ]);
    module(
        spec.mutually_exclusive(&["regexp", "search_string"]).mutually_exclusive(&["backrefs", "search_string"]),
        run_line,
    )
}

fn indexes(lines: &[Line], is_wanted: impl Fn(&Line) -> bool) -> Vec<usize> {
    lines.iter().enumerate().filter(|(_, line)| is_wanted(line)).map(|(index, _)| index).collect()
}

/// The lines that `regexp` or `search_string` picks, if either is given.
fn searched(lines: &[Line], args: &Args) -> Result<Option<Vec<usize>>> {
    let containing = |text| {
        let text = bytewise(encoded(text));
        indexes(lines, |line| bytewise(line.as_slice()).contains(&text))
    };
    Ok(args
        .str("regexp")
        .map(|pattern| matching(lines, pattern))
        .transpose()?
        .or(args.str("search_string").map(containing)))
}

fn run_line(args: &Args, context: &Context<'_>) -> ModuleResult {
    const RISK: &str = "is an empty string, which will match every line in the file. This may have unintended \
        consequences, such as replacing the last line in the file rather than appending.";
    let warning = match (args.str("regexp"), args.str("search_string")) {
        (Some(""), _) => Some(format!(
            "The regular expression {RISK} If this is desired, use '^' to match every line in the file and avoid this warning."
        )),
        (_, Some("")) => Some(format!("The search string {RISK}")),
        _ => None,
    };
    warned(edit_line(args, context), warning)
}

fn edit_line(args: &Args, context: &Context<'_>) -> ModuleResult {
    let document = Document::open(args, context)?;
    let mut lines = document.lines();
    let mut result = if args.str("state") == Some("present") {
        if args.flag("backrefs") && args.get("regexp").is_none() {
            return fail("regexp is required with backrefs=true");
        }
        let Some(line) = args.str("line") else { return fail("line is required with state=present") };
        document.require("Destination")?;
        document.save_with_diff(
            put_line(&mut lines, &encoded(line), args)?.map(|message| (lines.concat(), message.into())),
        )?
    } else {
        let equal = || args.str("line").map(encoded).map(|text| indexes(&lines, |line| is_line(line, &text)));
        let Some(found) = searched(&lines, args)?.or_else(equal) else {
            return fail("one of line, search_string, or regexp is required with state=absent");
        };
        if document.bytes.is_none() {
            return Ok(map! { "msg" => "file not present" });
        }
        let kept = lines.into_iter().enumerate().filter(|(index, _)| found.binary_search(index).is_err());
        let edited = (kept.flat_map(|(_, line)| line).collect(), format!("{} line(s) removed", found.len()));
        document.save_with_diff((!found.is_empty()).then_some(edited))?.with("found", found.len())
    };
    let backup = result.remove("backup_file").unwrap_or_else(|| "".into());
    Ok(result.with("backup", backup))
}

/// Makes `text` one of `lines`, and says what that took.
fn put_line(lines: &mut Vec<Line>, text: &[u8], args: &Args) -> Result<Option<&'static str>> {
    let pick = |found: Vec<usize>| if args.flag("firstmatch") { found.first().copied() } else { found.last().copied() };
    let (after, before) = (args.str("insertafter"), args.str("insertbefore"));
    let pattern = after.filter(|after| !["BOF", "EOF"].contains(after)).or(before.filter(|before| *before != "BOF"));
    let pattern = pattern.filter(|pattern| !pattern.is_empty());
    let anchors = pattern.map(|pattern| matching(lines, pattern)).transpose()?.unwrap_or_default();
    let anchor = pick(anchors.into_iter().filter(|index| !is_line(&lines[*index], text)).collect());

    let matched = searched(lines, args)?.and_then(pick);
    // With `firstmatch`, Ansible looks for the line itself only as far as the anchor.
    let reach = anchor.filter(|_| args.flag("firstmatch")).unwrap_or(lines.len());
    if let Some(index) = matched.or_else(|| lines[..reach].iter().rposition(|line| is_line(line, text))) {
        let old = bytewise(lines[index].as_slice());
        let found = match args.str("regexp").filter(|_| args.flag("backrefs")) {
            Some(pattern) => compile(pattern)?.search(&old)?.map(|found| found.expand(&bytewise(text))).transpose()?,
            None => None,
        };
        let new = terminated(found.as_deref().map_or_else(|| text.to_vec(), encoded));
        return Ok((std::mem::replace(&mut lines[index], new) != lines[index]).then_some("line replaced"));
    }
    let place = match anchor {
        _ if args.flag("backrefs") => return Ok(None),
        _ if after.or(before) == Some("BOF") => 0,
        Some(index) if after.is_none() => index,
        Some(index) if lines.get(index + 1).is_some_and(|next| is_line(next, text)) => return Ok(None),
        Some(index) => index + 1,
        None => {
            lines
                .last_mut()
                .filter(|last| !last.ends_with(b"\r"))
                .into_iter()
                .for_each(|last| *last = terminated(last.clone()));
            lines.len()
        }
    };
    lines.insert(place, [text, b"\n"].concat());
    Ok(Some("line added"))
}

fn is_line(line: &[u8], text: &[u8]) -> bool {
    let ending = line.iter().rev().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
    line[..line.len() - ending] == *text
}
