//! What the YAML and JSON readers build: bare values, or nodes that know their places.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Children, Node};
use crate::{Error, Location, Map, Origin, Value};

/// How deep lists and mappings may nest. The largest Kubernetes schemas reach about 30.
pub(crate) const MAX_DEPTH: usize = 200;

/// How much of a faulty line an error shows.
const MAX_SOURCE_CHARS: usize = 200;

/// The error for nesting past [`MAX_DEPTH`].
pub(crate) fn too_deep() -> Error {
    Error::limit(format!("lists and mappings are nested more than {MAX_DEPTH} levels deep, which is the limit"))
}

/// A line and a column, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    fn in_file(self, file: &Arc<Path>) -> Location {
        let narrow = |number| u32::try_from(number).unwrap_or(u32::MAX);
        Location { file: file.clone(), line: narrow(self.line), column: narrow(self.column) }
    }

    /// Gives `error` the text of this line.
    pub(crate) fn quote(self, error: Error, text: &str) -> Error {
        match text.lines().nth(self.line.saturating_sub(1)).filter(|line| !line.trim().is_empty()) {
            Some(line) => error.with_source_text(&line.chars().take(MAX_SOURCE_CHARS).collect::<String>()),
            None => error,
        }
    }
}

/// A tree under construction.
pub(crate) trait Tree: Clone {
    /// What names the input.
    type Source;

    fn scalar(value: Value, source: &Self::Source, at: Position) -> Self;
    fn list(items: Vec<Self>, source: &Self::Source, at: Position) -> Self;
    /// Of equal keys, the first keeps its place and the last gives its value.
    fn map(entries: Vec<(Self, Self)>, source: &Self::Source, at: Position) -> Self;
    fn value(&self) -> &Value;
    fn to_items(&self) -> Option<Vec<Self>>;
    fn to_entries(&self) -> Option<Vec<(Self, Self)>>;
    /// The same tree, with text that is never a template.
    fn to_data(&self) -> Self;
    fn locate(error: Error, source: &Self::Source, at: Position) -> Error;
}

impl Tree for Value {
    type Source = ();

    fn scalar(value: Value, (): &(), _: Position) -> Self {
        value
    }

    fn list(items: Vec<Self>, (): &(), _: Position) -> Self {
        items.into()
    }

    fn map(entries: Vec<(Self, Self)>, (): &(), _: Position) -> Self {
        Map::from_iter(entries).into()
    }

    fn value(&self) -> &Value {
        self
    }

    fn to_items(&self) -> Option<Vec<Self>> {
        self.as_list().map(|items| items.to_vec())
    }

    fn to_entries(&self) -> Option<Vec<(Self, Self)>> {
        Some(self.as_map()?.iter().map(|(key, item)| (key.clone(), item.clone())).collect())
    }

    fn to_data(&self) -> Self {
        self.marked(Origin::Data)
    }

    fn locate(error: Error, (): &(), at: Position) -> Error {
        error.map_message(|message| format!("{message} (line {}, column {})", at.line, at.column))
    }
}

impl Tree for Node {
    type Source = Arc<Path>;

    fn scalar(value: Value, file: &Arc<Path>, at: Position) -> Self {
        Self { value, location: at.in_file(file), children: Children::None }
    }

    fn list(items: Vec<Self>, file: &Arc<Path>, at: Position) -> Self {
        let value = items.iter().map(Tree::value).collect();
        Self { value, location: at.in_file(file), children: Children::Items(items.into()) }
    }

    fn map(mut entries: Vec<(Self, Self)>, file: &Arc<Path>, at: Position) -> Self {
        let map: Map = entries.iter().map(|(key, item)| (&key.value, &item.value)).collect();
        if map.len() < entries.len() {
            let winners: IndexMap<_, _> = entries.into_iter().map(|entry| (entry.0.value.clone(), entry)).collect();
            entries = winners.into_values().collect();
        }
        Self { value: map.into(), location: at.in_file(file), children: Children::Entries(entries.into()) }
    }

    fn value(&self) -> &Value {
        &self.value
    }

    fn to_items(&self) -> Option<Vec<Self>> {
        self.items().map(<[_]>::to_vec)
    }

    fn to_entries(&self) -> Option<Vec<(Self, Self)>> {
        self.entries().map(<[_]>::to_vec)
    }

    fn to_data(&self) -> Self {
        let children = match &self.children {
            Children::None => Children::None,
            Children::Items(items) => Children::Items(items.iter().map(Tree::to_data).collect()),
            Children::Entries(entries) => {
                Children::Entries(entries.iter().map(|(key, item)| (key.to_data(), item.to_data())).collect())
            }
        };
        Self { value: self.value.to_data(), location: self.location.clone(), children }
    }

    fn locate(error: Error, file: &Arc<Path>, at: Position) -> Error {
        error.at(&at.in_file(file))
    }
}
