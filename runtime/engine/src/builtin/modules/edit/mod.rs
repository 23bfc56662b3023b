//! `lineinfile`, `blockinfile` and `replace`: the modules that edit a file in place.
//!
//! Lines stay bytes, so that whatever a task does not touch is kept, whatever its encoding. As in Ansible, the patterns
//! of the first two match bytes, so that `\w` is ASCII and `.` is one byte.

mod block;
mod line;
mod replace;

use std::sync::Arc;

use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Map, Result, Value, map};

pub(super) use block::blockinfile;
pub(super) use line::lineinfile;
pub(super) use replace::replace;

use super::inspect::read_whole;
use crate::builtin::disk::{Attributes, Content, DiskPath, Writer, diff_text, with_file_params};
use crate::builtin::support::Step;
use crate::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param};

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

    /// Writes `edited`, which comes with the message for it, and sets the attributes either way. Gives the result
    /// and the diff of the attributes.
    fn save(&self, edited: Option<(Vec<u8>, String)>) -> Step<(Map, Map)> {
        let (context, target) = (&self.writer.context, self.target.followed());
        let (mut result, mut attributes) = (Map::new(), Map::new());
        let (bytes, message) = edited.unzip();
        match bytes.filter(|_| !context.check_mode()) {
            Some(bytes) => {
                Attributes::default().create_folders(&target.parent().path)?;
                let written = self.writer.write_through(&self.target, &target, &Content::Bytes(bytes))?;
                written.note_backup(&mut result);
                attributes = written.attributes;
            }
            None if self.bytes.is_some() => drop(self.writer.attributes.apply_noting(&target, &mut attributes)?),
            None => {}
        }
        let mut messages = Vec::from_iter(message);
        if !attributes.is_empty() {
            messages.push("ownership, perms or SE linux context changed".to_owned());
        }
        Ok((result.with("changed", !messages.is_empty()).with("msg", messages.join(" and ")), attributes))
    }

    /// Saves with the `diff` of `lineinfile` and `blockinfile`, whose texts are empty outside diff mode.
    fn save_with_diff(&self, edited: Option<(Vec<u8>, String)>) -> ModuleResult {
        let context = &self.writer.context;
        let headers = |part: &str| {
            let header = format!("{} ({part})", self.target);
            map! { "before_header" => header.as_str(), "after_header" => header }
        };
        let shown = |bytes: &[u8]| {
            if context.diff_mode() {
                diff_text(&self.target, &Bytes(bytes.into()).to_text(), context)
            } else {
                "".into()
            }
        };
        let before = self.bytes.as_deref().unwrap_or_default();
        let after = edited.as_ref().map_or(before, |(bytes, _)| bytes);
        let content = headers("content").with("before", shown(before)).with("after", shown(after));
        let (result, mut attributes) = self.save(edited)?;
        if context.check_mode() && self.bytes.is_none() {
            return Ok(result.with("diff", content));
        }
        attributes.update(&headers("file attributes"));
        Ok(result.with("diff", Value::from_iter([content, attributes])))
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

/// `bytes` as text with one character for each, which [`Bytes::from_text`] undoes.
fn bytewise(bytes: impl Into<Vec<u8>>) -> String {
    Bytes(bytes.into()).decode("ascii").unwrap_or_default()
}

/// An argument's bytes.
fn encoded(text: &str) -> Line {
    Bytes::from_text(text).0
}

fn compile(pattern: &str) -> Result<Arc<Regex>> {
    Regex::compile(&bytewise(encoded(pattern)), Flags::default())
}

/// The indexes of the lines in which `pattern` is found.
fn matching(lines: &[Line], pattern: &str) -> Result<Vec<usize>> {
    let (pattern, mut found) = (compile(pattern)?, Vec::new());
    for (index, line) in lines.iter().enumerate() {
        found.extend(pattern.search(&bytewise(line.as_slice()))?.map(|_| index));
    }
    Ok(found)
}
