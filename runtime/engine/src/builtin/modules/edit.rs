//! `lineinfile`, `blockinfile` and `replace`: the modules that edit a file in place.
//!
//! Lines stay bytes, so that whatever a task does not touch is kept, whatever its encoding.

use std::sync::Arc;

use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Map, Result, map};

use super::inspect::read_whole;
use crate::builtin::disk::{Attributes, Content, DiskPath, Writer, content_diff, with_file_params};
use crate::builtin::support::{OrFail, Step, fail};
use crate::{ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, module};

/// Ansible's `rc` for a path that is a folder.
const IS_FOLDER: i32 = 256;
/// Ansible's `rc` for a path that does not exist.
const IS_MISSING: i32 = 257;

type Line = Vec<u8>;

fn spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let path = Param::path("path").aliases(&["dest", "destfile", "name"]).required();
    with_file_params([path, Param::bool("backup"), Param::str("validate")].into_iter().chain(more)).check_mode()
}

fn insertion_spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let state = Param::str("state").choices(&["absent", "present"]).default("present");
    spec([state, Param::str("insertafter"), Param::str("insertbefore"), Param::bool("create")].into_iter().chain(more))
        .mutually_exclusive(&["insertbefore", "insertafter"])
}

pub(super) fn lineinfile() -> impl Module {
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

pub(super) fn blockinfile() -> impl Module {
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

pub(super) fn replace() -> impl Module {
    let spec = spec([
        Param::str("regexp").required(),
        Param::str("replace"),
        Param::str("after"),
        Param::str("before"),
        Param::str("encoding").default("utf-8"),
    ]);
    module(spec, run_replace)
}

/// The file that a task edits.
struct Document<'a> {
    writer: Writer<'a>,
    target: DiskPath,
    /// What it holds now; nothing if it does not exist.
    bytes: Option<Vec<u8>>,
}

impl<'a> Document<'a> {
    fn open(args: &'a Args, context: &Context<'a>) -> Step<Self> {
        let target = DiskPath::of(args, "path", context);
        if target.path.is_dir() {
            return Err(ModuleError::new(format!("Path {target} is a directory !")).with("rc", IS_FOLDER));
        }
        let bytes = target.path.exists().then(|| read_whole(&target)).transpose()?;
        Ok(Self { writer: Writer::new(args, context)?, target, bytes })
    }

    /// Fails if the file is missing and may not be made. `noun` starts the message.
    fn require(&self, noun: &str) -> Step<()> {
        if self.bytes.is_none() && !self.writer.args.flag("create") {
            return Err(ModuleError::new(format!("{noun} {} does not exist !", self.target)).with("rc", IS_MISSING));
        }
        Ok(())
    }

    fn lines(&self) -> Vec<Line> {
        split(self.bytes.as_deref().unwrap_or_default())
    }

    /// Writes `edited`, which comes with the message for it, and sets the attributes either way.
    fn save(&self, edited: Option<(Vec<u8>, String)>) -> ModuleResult {
        let (context, target) = (&self.writer.context, self.target.followed());
        let mut result = Map::new();
        let mut messages = Vec::new();
        let mut attributes_changed = self.bytes.is_some() && self.writer.attributes.apply(&target)?;
        if let Some((bytes, message)) = edited {
            let content = Content::Bytes(bytes);
            if context.diff_mode() {
                result.insert("diff", content_diff(&target, &content));
            }
            if !context.check_mode() {
                Attributes::default().create_folders(&target.parent().path)?;
                if let Some(backup) = self.writer.write(&target, &content)? {
                    result.insert("backup_file", backup);
                }
                attributes_changed |= self.bytes.is_none() && self.writer.attributes.differ_from_a_new_file();
            }
            messages.push(message);
        }
        messages.extend(attributes_changed.then(|| "ownership, perms or SE linux context changed".to_owned()));
        Ok(result.with("changed", !messages.is_empty()).with("msg", messages.join(" and ")))
    }
}

fn split(bytes: &[u8]) -> Vec<Line> {
    bytes.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect()
}

fn terminated(line: impl Into<Line>) -> Line {
    let mut line = line.into();
    if !line.ends_with(b"\n") {
        line.push(b'\n');
    }
    line
}

fn is_line(line: &Line, text: &str) -> bool {
    String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']) == text
}

fn compile(pattern: &str) -> Result<Arc<Regex>> {
    Regex::compile(pattern, Flags::default())
}

/// The indexes of the lines in which `pattern` is found.
fn matching(lines: &[Line], pattern: &str) -> Result<Vec<usize>> {
    let (pattern, mut found) = (compile(pattern)?, Vec::new());
    for (index, line) in lines.iter().enumerate() {
        found.extend(pattern.search(&String::from_utf8_lossy(line))?.map(|_| index));
    }
    Ok(found)
}

fn indexes(lines: &[Line], is_wanted: impl Fn(&Line) -> bool) -> Vec<usize> {
    lines.iter().enumerate().filter(|(_, line)| is_wanted(line)).map(|(index, _)| index).collect()
}

/// The lines that `regexp` or `search_string` picks, if either is given.
fn searched(lines: &[Line], args: &Args) -> Result<Option<Vec<usize>>> {
    let containing = |text| indexes(lines, |line| String::from_utf8_lossy(line).contains(text));
    Ok(args
        .str("regexp")
        .map(|pattern| matching(lines, pattern))
        .transpose()?
        .or(args.str("search_string").map(containing)))
}

fn run_line(args: &Args, context: &Context<'_>) -> ModuleResult {
    let document = Document::open(args, context)?;
    let mut lines = document.lines();
    let mut result = if args.str("state") == Some("present") {
        if args.flag("backrefs") && args.get("regexp").is_none() {
            return fail("regexp is required with backrefs=true");
        }
        let Some(line) = args.str("line") else { return fail("line is required with state=present") };
        document.require("Destination")?;
        document.save(put_line(&mut lines, line, args)?.map(|message| (lines.concat(), message.into())))?
    } else {
        let equal = || args.str("line").map(|text| indexes(&lines, |line| is_line(line, text)));
        let Some(found) = searched(&lines, args)?.or_else(equal) else {
            return fail("one of line, search_string, or regexp is required with state=absent");
        };
        if document.bytes.is_none() {
            return Ok(map! { "msg" => "file not present" });
        }
        let kept = lines.into_iter().enumerate().filter(|(index, _)| found.binary_search(index).is_err());
        let edited = (kept.flat_map(|(_, line)| line).collect(), format!("{} line(s) removed", found.len()));
        document.save((!found.is_empty()).then_some(edited))?.with("found", found.len())
    };
    let backup = result.remove("backup_file").unwrap_or_else(|| "".into());
    Ok(result.with("backup", backup))
}

/// Makes `text` one of `lines`, and says what that took.
fn put_line(lines: &mut Vec<Line>, text: &str, args: &Args) -> Result<Option<&'static str>> {
    let pick = |found: Vec<usize>| if args.flag("firstmatch") { found.first().copied() } else { found.last().copied() };
    let (after, before) = (args.str("insertafter"), args.str("insertbefore"));
    let pattern = after.filter(|after| !["BOF", "EOF"].contains(after)).or(before.filter(|before| *before != "BOF"));
    let anchors = pattern.map(|pattern| matching(lines, pattern)).transpose()?.unwrap_or_default();
    let anchor = pick(anchors.into_iter().filter(|index| !is_line(&lines[*index], text)).collect());

    let matched = searched(lines, args)?.and_then(pick);
    // With `firstmatch`, Ansible looks for the line itself only as far as the anchor.
    let reach = anchor.filter(|_| args.flag("firstmatch")).unwrap_or(lines.len());
    if let Some(index) = matched.or_else(|| lines[..reach].iter().rposition(|line| is_line(line, text))) {
        let old = String::from_utf8_lossy(&lines[index]).into_owned();
        let found = match args.str("regexp").filter(|_| args.flag("backrefs")) {
            Some(pattern) => compile(pattern)?.search(&old)?.map(|found| found.expand(text)).transpose()?,
            None => None,
        };
        let new = terminated(found.as_deref().unwrap_or(text));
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
    lines.insert(place, format!("{text}\n").into());
    Ok(Some("line added"))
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
        Line::from(marker + "\n")
    });
    let mut lines = document.lines();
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
    lines.splice(place..place, block.into_iter().flat_map(|block| [begin.clone(), terminated(block), end.clone()]));
    let message = match (&document.bytes, block) {
        (None, _) => "File created",
        (_, None) => "Block removed",
        _ => "Block inserted",
    };
    let edited = Some(lines.concat()).filter(|edited| Some(edited) != document.bytes.as_ref());
    document.save(edited.map(|bytes| (bytes, message.into())))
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
        let text = String::from_utf8_lossy(&lines.concat()).into_owned();
        let span = compile(pattern)?.search(&text)?.and_then(|found| found.span(0));
        span.map(|span| text[..if is_after { span.end } else { span.start }].matches('\n').count())
    } else {
        matching(lines, pattern)?.pop()
    };
    Ok(line.map_or(lines.len(), |line| line + usize::from(is_after)))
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
    let mut edited = None;
    if replaced != text[section.clone()] {
        text.replace_range(section, &replaced);
        edited = Some((Bytes::encode(&text, charset)?.0, format!("{count} replacements made")));
    }
    Ok(document.save(edited)?.with("rc", 0))
}
