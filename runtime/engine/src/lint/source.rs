//! Finds the line and column of a word. Tasks know only where they start, and variables not even that.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rolecall_template::{Location, Text};

use super::Linter;

/// Where some text was written, as far as is known without searching.
#[derive(Clone)]
pub(super) enum Place {
    /// In this task, or in a block around it.
    Task,
    /// In the value of a variable that the task can see.
    Variable(Text),
    /// In a template file.
    Template(Rc<Path>),
}

/// The lines of the files that have been searched.
#[derive(Default)]
pub(super) struct Sources(RefCell<HashMap<PathBuf, Rc<[String]>>>);

impl Sources {
    fn lines(&self, file: &Path) -> Rc<[String]> {
        let read = || std::fs::read_to_string(file).unwrap_or_default().lines().map(str::to_owned).collect();
        self.0.borrow_mut().entry(file.into()).or_insert_with(read).clone()
    }

    /// The first `word` in the YAML entry that starts at `start`.
    pub(super) fn within(&self, start: &Location, word: &str) -> Option<Location> {
        let lines = self.lines(&start.file);
        let first = (start.line as usize).checked_sub(1)?;
        let depth = indent(lines.get(first)?);
        let is_item = lines[first].trim_start().starts_with('-');
        let is_inside = |index: &usize| {
            let line = &lines[*index];
            let is_own_item = !is_item && indent(line) == depth && line.trim_start().starts_with('-');
            *index == first || indent(line) > depth || is_own_item || is_blank(line)
        };
        let entry = (first..lines.len()).take_while(is_inside);
        // A task's name often speaks of what the task does.
        let is_title = |index: &usize| is_item && *index == first && lines[first].contains("- name:");
        find(&start.file, &lines, entry.filter(|index| !is_title(index)), word)
    }

    /// The last `word` above `start`.
    fn above(&self, start: &Location, word: &str) -> Option<Location> {
        let lines = self.lines(&start.file);
        find(&start.file, &lines, (0..lines.len().min(start.line as usize)).rev(), word)
    }

    /// The entry with the key `name` that is indented least.
    fn key(&self, file: &Path, name: &str) -> Option<Location> {
        let lines = self.lines(file);
        let is_key = |line: &str| line.trim_start().strip_prefix(name).is_some_and(|rest| rest.starts_with(':'));
        let index =
            (0..lines.len()).filter(|index| is_key(&lines[*index])).min_by_key(|index| indent(&lines[*index]))?;
        find(file, &lines, [index], name)
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty() || line.trim_start().starts_with('#')
}

fn find(file: &Path, lines: &[String], among: impl IntoIterator<Item = usize>, word: &str) -> Option<Location> {
    let is_letter = |character: char| character.is_alphanumeric() || character == '_';
    among.into_iter().find_map(|index| {
        let line = lines.get(index).filter(|line| !is_blank(line))?;
        let stands_alone = |at: &usize| {
            let (before, after) = (&line[..*at], &line[at + word.len()..]);
            !(before.ends_with(is_letter) && word.starts_with(is_letter)
                || after.starts_with(is_letter) && word.ends_with(is_letter))
        };
        let mut places = line.match_indices(word).map(|(at, _)| at).filter(stands_alone);
        // `size: "{{ size }}"` is about the second.
        let at = places.clone().find(|at| line[..*at].contains('{')).or_else(|| places.next())?;
        Some(Location { file: file.into(), line: index as u32 + 1, column: line[..at].chars().count() as u32 + 1 })
    })
}

impl Linter<'_> {
    /// Where `word` stands at `place`, for the task at `index`. `line` counts only in a template file.
    pub(super) fn locate(&self, index: usize, place: &Place, line: u32, word: &str) -> Location {
        let (placed, sources) = (&self.visits[index].placed, &self.sources);
        let task = &placed.task.info.location;
        let found = match place {
            Place::Template(file) => {
                let lines = sources.lines(file);
                // Without a line, it is the first use. An expression may go on below the line where it starts.
                let found = find(file, &lines, (line as usize).saturating_sub(1)..lines.len(), word);
                found.or_else(|| Some(Location { file: (**file).into(), line: line.max(1), column: 0 }))
            }
            Place::Task => sources.within(task, word).or_else(|| sources.above(task, word)),
            Place::Variable(name) => {
                let files = &self.run.engine.files;
                let mut paths = [files.variables.paths(), files.playbooks.paths()].concat();
                let role = placed.frame.role.as_ref().map(|role| &role.role.path);
                paths.sort_by_key(|path| (!role.is_some_and(|role| path.starts_with(role)), path.clone()));
                let own = [sources.within(task, name), sources.key(&task.file, name)].into_iter().flatten();
                let mut keys = own.chain(paths.iter().filter_map(|file| sources.key(file, name)));
                keys.find_map(|key| sources.within(&key, word))
            }
        };
        found.unwrap_or_else(|| task.clone())
    }
}
