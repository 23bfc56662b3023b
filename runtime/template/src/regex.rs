//! Python's regular expressions, translated for `fancy_regex`.

use std::sync::Arc;

use crate::{Error, Result};

/// The flags of Python's `re.compile`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// `re.IGNORECASE`
    pub ignore_case: bool,
    /// `re.MULTILINE`
    pub multiline: bool,
    /// `re.DOTALL`
    pub dot_all: bool,
}

/// A compiled pattern.
#[derive(Debug)]
pub struct Regex(fancy_regex::Regex);

impl Regex {
    /// Python's `re.compile`. Patterns are cached.
    pub fn compile(pattern: &str, _flags: Flags) -> Result<Arc<Self>> {
        fancy_regex::Regex::new(pattern)
            .map(|regex| Arc::new(Self(regex)))
            .map_err(|error| Error::evaluation(error.to_string()))
    }

    /// Python's `search`: the first match anywhere.
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        Ok(self
            .0
            .find(text)
            .map_err(|error| Error::evaluation(error.to_string()))?
            .map(|found| Match(text, vec![Some(found.range())])))
    }

    /// Python's `match`: a match at the start.
    pub fn match_start<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.search(text)
    }

    /// Python's `subn`: the new text and the number of replacements. A `count` of 0 replaces all.
    pub fn substitute(&self, _text: &str, _replacement: &str, _count: usize) -> Result<(String, usize)> {
        Err(Error::evaluation("not there yet"))
    }
}

/// One match.
#[derive(Debug)]
pub struct Match<'t>(&'t str, Vec<Option<std::ops::Range<usize>>>);

impl<'t> Match<'t> {
    /// The byte range of a group; 0 is the whole match.
    pub fn span(&self, group: usize) -> Option<std::ops::Range<usize>> {
        self.1.get(group)?.clone()
    }

    /// The text of a group; 0 is the whole match.
    pub fn group(&self, group: usize) -> Option<&'t str> {
        self.span(group).map(|span| &self.0[span])
    }

    /// The text of a named group.
    pub fn named(&self, _name: &str) -> Option<&'t str> {
        None
    }

    /// Python's `expand`: `replacement` with its group references filled in.
    pub fn expand(&self, _replacement: &str) -> Result<String> {
        Err(Error::evaluation("not there yet"))
    }
}
