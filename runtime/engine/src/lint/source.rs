//! Finds the line and column of a word. Tasks know only where they start, and variables not even that.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Location, Text};

use super::Linter;
use crate::Engine;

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

/// A file's lines, indexed so that no search has to read them all.
struct Source {
    path: Arc<Path>,
    lines: Vec<String>,
    /// The lines that have each name, in order.
    names: HashMap<String, Vec<usize>>,
    /// Of the lines that start with each key, the first that is indented least.
    keys: HashMap<String, usize>,
    /// Where the entries that start at some lines end.
    ends: RefCell<HashMap<usize, usize>>,
}

impl Source {
    fn read(path: &Path) -> Self {
        let lines: Vec<String> = std::fs::read_to_string(path).unwrap_or_default().lines().map(str::to_owned).collect();
        let (mut names, mut keys) = (HashMap::<_, Vec<usize>>::new(), HashMap::new());
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| !is_blank(line)) {
            names_in(line).for_each(|name| names.entry(name.to_owned()).or_default().push(index));
            if let Some((key, _)) = line.trim_start().split_once(':').filter(|(key, _)| key.chars().all(is_letter)) {
                let best: &mut usize = keys.entry(key.to_owned()).or_insert(index);
                if indent(line) < indent(&lines[*best]) {
                    *best = index;
                }
            }
        }
        Self { path: path.into(), lines, names, keys, ends: RefCell::default() }
    }

    /// The lines in `range` that have the rarest name in `word`.
    fn candidates(&self, word: &str, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let lists = names_in(word).map(|name| self.names.get(name).map_or(&[][..], Vec::as_slice));
        let (lines, unindexed) =
            lists.min_by_key(|lines| lines.len()).map_or((&[][..], range.clone()), |it| (it, 0..0));
        let position = |line: usize| lines.partition_point(|index| *index < line);
        lines[position(range.start)..position(range.end.max(range.start))].iter().copied().chain(unindexed)
    }

    /// The lines of the YAML entry that starts at the line `first`.
    fn entry(&self, first: usize) -> Option<Range<usize>> {
        let depth = indent(self.lines.get(first)?);
        let is_item = self.lines[first].trim_start().starts_with('-');
        let is_inside = |line: &&String| {
            let is_own_item = !is_item && indent(line) == depth && line.trim_start().starts_with('-');
            indent(line) > depth || is_own_item || is_blank(line)
        };
        let end = || first + 1 + self.lines[first + 1..].iter().take_while(is_inside).count();
        // A task's name often speaks of what the task does.
        let is_title = is_item && self.lines[first].contains("- name:");
        Some(first + usize::from(is_title)..*self.ends.borrow_mut().entry(first).or_insert_with(end))
    }

    fn find(&self, mut among: impl Iterator<Item = usize>, word: &str) -> Option<Location> {
        among.find_map(|index| {
            let line = self.lines.get(index).filter(|line| !is_blank(line))?;
            let stands_alone = |at: &usize| {
                let (before, after) = (&line[..*at], &line[at + word.len()..]);
                !(before.ends_with(is_letter) && word.starts_with(is_letter)
                    || after.starts_with(is_letter) && word.ends_with(is_letter))
            };
            let mut places = line.match_indices(word).map(|(at, _)| at).filter(stands_alone);
            // `size: "{{ size }}"` is about the second.
            let at = places.clone().find(|at| line[..*at].contains('{')).or_else(|| places.next())?;
            let column = line[..at].chars().count() as u32 + 1;
            Some(Location { file: self.path.clone(), line: index as u32 + 1, column })
        })
    }

    /// The first `word` in the entry that starts at the line `first`.
    fn within(&self, first: usize, word: &str) -> Option<Location> {
        self.find(self.candidates(word, self.entry(first)?), word)
    }
}

/// The files that have been searched.
#[derive(Default)]
pub(super) struct Sources {
    files: RefCell<HashMap<PathBuf, Rc<Source>>>,
    /// The variable files and playbooks that have each key.
    holders: OnceCell<HashMap<String, Vec<Rc<Source>>>>,
}

impl Sources {
    fn of(&self, file: &Path) -> Rc<Source> {
        self.files.borrow_mut().entry(file.into()).or_insert_with(|| Rc::new(Source::read(file))).clone()
    }

    /// The first `word` in the YAML entry that starts at `start`.
    pub(super) fn within(&self, start: &Location, word: &str) -> Option<Location> {
        self.of(&start.file).within((start.line as usize).checked_sub(1)?, word)
    }

    /// The last `word` above `start`.
    fn above(&self, start: &Location, word: &str) -> Option<Location> {
        let source = self.of(&start.file);
        source.find(source.candidates(word, 0..start.line as usize).rev(), word)
    }

    fn holders(&self, engine: &Engine, key: &str) -> &[Rc<Source>] {
        let holders = self.holders.get_or_init(|| {
            let mut holders = HashMap::<_, Vec<_>>::new();
            for path in BTreeSet::from_iter([engine.files.variables.paths(), engine.files.playbooks.paths()].concat()) {
                let source = self.of(&path);
                source.keys.keys().for_each(|key| holders.entry(key.clone()).or_default().push(source.clone()));
            }
            holders
        });
        holders.get(key).map_or(&[], Vec::as_slice)
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_letter(character)).filter(|name| !name.is_empty())
}

pub(super) fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

pub(super) fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty() || line.trim_start().starts_with('#')
}

impl Linter<'_> {
    /// Where `word` stands at `place`, for the task at `index`. `line` counts only in a template file.
    pub(super) fn locate(&self, index: usize, place: &Place, line: u32, word: &str) -> Location {
        let (placed, sources) = (&self.visits[index].placed, &self.sources);
        let task = &placed.task.info.location;
        let found = match place {
            Place::Template(file) => {
                let source = sources.of(file);
                // Without a line, it is the first use. An expression may go on below the line where it starts.
                let below = (line as usize).saturating_sub(1)..source.lines.len();
                let found = source.find(source.candidates(word, below), word);
                found.or_else(|| Some(Location { file: (**file).into(), line: line.max(1), column: 0 }))
            }
            Place::Task => sources.within(task, word).or_else(|| sources.above(task, word)),
            Place::Variable(name) => {
                let in_value = |source: &Rc<Source>| source.within(*source.keys.get(name.as_str())?, word);
                let role = placed.frame.role.as_ref().map(|role| &role.role.path);
                let is_own = |source: &&Rc<Source>| role.is_some_and(|role| source.path.starts_with(role));
                let holders = sources.holders(self.run.engine, name).iter();
                let in_task = sources.within(task, name).and_then(|key| sources.within(&key, word));
                in_task
                    .or_else(|| in_value(&sources.of(&task.file)))
                    .or_else(|| holders.clone().filter(is_own).chain(holders).find_map(in_value))
            }
        };
        found.unwrap_or_else(|| task.clone())
    }
}
