//! The text of the files that a report speaks of, and the comments in them that silence a rule.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rolecall_engine::lint::{Finding, Violation};
use rolecall_template::Location;

use super::rules::{self, BadIgnore};

const MARK: &str = "rolecall: ignore";

/// The lines of each file, which is read once.
#[derive(Default)]
pub(super) struct Sources(RefCell<HashMap<PathBuf, Rc<[String]>>>);

/// The rules that a comment on `line` silences, and whether the line is only that comment.
fn ignored(line: &str) -> Option<(Vec<&str>, bool)> {
    let (before, after) = line.split_once(MARK)?;
    let code = before.trim_end().trim_end_matches('-').strip_suffix('#')?;
    let names = after.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or("", |(names, _)| names);
    Some((names.split(',').map(str::trim).collect(), matches!(code.trim(), "" | "{")))
}

impl Sources {
    pub(super) fn lines(&self, file: &Path) -> Rc<[String]> {
        let read = || {
            let bytes = std::fs::read(file).unwrap_or_default();
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()
        };
        self.0.borrow_mut().entry(file.into()).or_insert_with(read).clone()
    }

    pub(super) fn line(&self, location: &Location) -> Option<String> {
        self.lines(&location.file).get((location.line as usize).checked_sub(1)?).cloned()
    }

    /// Whether a comment on the line of `location`, or alone on the line above, silences `rule`.
    pub(super) fn silences(&self, rule: &str, location: &Location) -> bool {
        let lines = self.lines(&location.file);
        let comment = |above: usize| ignored(lines.get((location.line as usize).checked_sub(above + 1)?)?);
        let comments = comment(0).into_iter().chain(comment(1).filter(|(_, is_alone)| *is_alone));
        comments.flat_map(|(names, _)| names).any(|name| name == rule)
    }

    /// The comments of `file` that name no rule.
    pub(super) fn bad_comments(&self, file: &Path) -> Vec<Finding> {
        let (lines, mut findings) = (self.lines(file), Vec::new());
        for ((names, _), line) in lines.iter().zip(1..).filter_map(|(text, line)| Some((ignored(text)?, line))) {
            let unknown = names.into_iter().filter(|name| rules::all().iter().all(|rule| rule.name != *name));
            findings
                .extend(unknown.map(|name| BadIgnore(name.into()).at(Location { file: file.into(), line, column: 0 })));
        }
        findings
    }
}
