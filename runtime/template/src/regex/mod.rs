//! Python's regular expressions, translated for `fancy_regex`.

mod replacement;
mod translate;

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use fancy_regex::{RegexBuilder, RegexInput};
use foldhash::HashMap;
use parking_lot::Mutex;
use replacement::Replacement;
use smol_str::SmolStr;

use crate::{Error, Result};

/// How many patterns stay compiled, as in Python.
const CACHE_SIZE: usize = 512;

/// How often one search may go back and try another way: under a second of work.
const BACKTRACK_LIMIT: usize = 10_000_000;

/// The longest pattern. Real ones are under a kilobyte.
const MAX_PATTERN_BYTES: usize = 100_000;

type Cache = HashMap<(SmolStr, Flags), Arc<Regex>>;

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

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

/// What a match must be, beyond fitting the pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Nothing,
    NotEmpty,
    ToTheEnd,
}

/// The capturing groups of a pattern.
#[derive(Debug, Default)]
struct Groups {
    count: usize,
    names: HashMap<String, usize>,
}

/// A compiled pattern.
#[derive(Debug)]
pub struct Regex {
    pattern: String,
    flags: Flags,
    groups: Arc<Groups>,
    /// By [`Demand`], and by whether the text ends in a newline: only then does `$` need the slower engine.
    programs: [[OnceLock<Result<Option<fancy_regex::Regex>>>; 2]; 3],
}

impl Regex {
    /// Python's `re.compile`. Patterns are cached.
    pub fn compile(pattern: &str, flags: Flags) -> Result<Arc<Self>> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::limit(format!("a regular expression is over the limit of {MAX_PATTERN_BYTES} bytes")));
        }
        let key = (SmolStr::new(pattern), flags);
        if let Some(regex) = CACHE.lock().get(&key) {
            return Ok(regex.clone());
        }
        let groups = Arc::new(translate::translate(pattern, flags, false)?.1);
        let regex = Arc::new(Self { pattern: pattern.into(), flags, groups, programs: Default::default() });
        regex.program(Demand::Nothing, false)?;
        let mut cache = CACHE.lock();
        if cache.len() >= CACHE_SIZE {
            cache.clear();
        }
        cache.insert(key, regex.clone());
        Ok(regex)
    }

    /// The number of capturing groups.
    pub fn group_count(&self) -> usize {
        self.groups.count
    }

    /// The number of a named group.
    pub fn group_number(&self, name: &str) -> Option<usize> {
        self.groups.names.get(name).copied()
    }

    /// `None` where nothing can meet the demand.
    fn program(&self, demand: Demand, final_newline: bool) -> Result<Option<&fancy_regex::Regex>> {
        let final_newline = final_newline && self.pattern.contains('$');
        let build = || {
            let source = translate::translate(&self.pattern, self.flags, final_newline)?.0;
            let source = if demand == Demand::ToTheEnd { format!(r"(?:{source})\z") } else { source };
            let not_empty = demand == Demand::NotEmpty;
            match RegexBuilder::new(&source).backtrack_limit(BACKTRACK_LIMIT).find_not_empty(not_empty).build() {
                Ok(program) => Ok(Some(program)),
                // The pattern has compiled before, so it can only match empty text.
                Err(_) if not_empty => Ok(None),
                Err(error) => Err(invalid(&self.pattern, error)),
            }
        };
        let program = self.programs[demand as usize][usize::from(final_newline)].get_or_init(build);
        program.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn find<'t>(&self, text: &'t str, start: usize, anchored: bool, demand: Demand) -> Result<Option<Match<'t>>> {
        let Some(program) = self.program(demand, text.ends_with('\n'))? else { return Ok(None) };
        let input = RegexInput::new(text).from_pos(start).anchored(anchored);
        // Without groups to fill in, the quickest engine is enough.
        let spans = match self.groups.count {
            0 => program.find_input(input).map(|found| found.map(|found| vec![Some(found.range())])),
            count => program.captures_input(input).map(|captures| {
                captures
                    .map(|captures| (0..=count).map(|group| captures.get(group).map(|found| found.range())).collect())
            }),
        };
        let spans = spans.map_err(|_| {
            let pattern = &self.pattern;
            Error::limit(format!(
                "the regular expression '{pattern}' backtracks past the limit of {BACKTRACK_LIMIT} steps"
            ))
        })?;
        Ok(spans.map(|spans| Match { text, spans, groups: self.groups.clone() }))
    }

    /// Python's `search`: the first match anywhere.
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.find(text, 0, false, Demand::Nothing)
    }

    /// Python's `match`: a match at the start.
    pub fn match_start<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.find(text, 0, true, Demand::Nothing)
    }

    /// Python's `fullmatch`: a match of the whole text.
    pub fn full_match<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.find(text, 0, true, Demand::ToTheEnd)
    }

    /// Python's `finditer`. An empty match may touch the match before it, unless that was empty too.
    pub fn find_all<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Match<'t>>> {
        std::iter::successors(self.search(text).transpose(), move |previous| {
            let span = previous.as_ref().ok()?.span(0)?;
            if !span.is_empty() {
                return self.find(text, span.end, false, Demand::Nothing).transpose();
            }
            let next = span.end + text[span.end..].chars().next()?.len_utf8();
            let here = self.find(text, span.end, true, Demand::NotEmpty).transpose();
            here.or_else(|| self.find(text, next, false, Demand::Nothing).transpose())
        })
    }

    /// Python's `subn`: the new text and the number of replacements. A `count` of 0 replaces all.
    pub fn substitute(&self, text: &str, replacement: &str, count: usize) -> Result<(String, usize)> {
        let replacement = Replacement::parse(replacement, &self.groups)?;
        let (mut output, mut copied, mut replaced) = (String::with_capacity(text.len()), 0, 0);
        for found in self.find_all(text).take(if count == 0 { usize::MAX } else { count }) {
            let found = found?;
            let span = found.span(0).unwrap_or_default();
            output.push_str(text.get(copied..span.start).unwrap_or_default());
            replacement.append(&found, &mut output)?;
            (copied, replaced) = (span.end, replaced + 1);
        }
        Ok((output + &text[copied..], replaced))
    }
}

fn invalid(pattern: &str, cause: impl std::fmt::Display) -> Error {
    Error::evaluation(format!("invalid regular expression '{pattern}': {cause}")).with_exception(true)
}

/// Python's `re.escape`.
pub fn escape(text: &str) -> String {
    escape_only(text, "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c")
}

/// Puts a backslash before each of the `special` characters.
pub(crate) fn escape_only(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|character| special.contains(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

/// One match.
#[derive(Debug)]
pub struct Match<'t> {
    text: &'t str,
    spans: Vec<Option<Range<usize>>>,
    groups: Arc<Groups>,
}

impl<'t> Match<'t> {
    /// The byte range of a group; 0 is the whole match.
    pub fn span(&self, group: usize) -> Option<Range<usize>> {
        self.spans.get(group)?.clone()
    }

    /// The text of a group; 0 is the whole match.
    pub fn group(&self, group: usize) -> Option<&'t str> {
        self.text.get(self.span(group)?)
    }

    /// The text of a named group.
    pub fn named(&self, name: &str) -> Option<&'t str> {
        self.group(*self.groups.names.get(name)?)
    }

    /// Python's `expand`: `replacement` with its group references filled in.
    pub fn expand(&self, replacement: &str) -> Result<String> {
        let mut output = String::new();
        Replacement::parse(replacement, &self.groups)?.append(self, &mut output)?;
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn compile(pattern: &str) -> Arc<Regex> {
        Regex::compile(pattern, Flags::default()).unwrap()
    }

    #[test]
    fn empty_matches_fall_where_python_puts_them() {
        assert_eq!(compile("x*").substitute("abxd", "-", 0).unwrap().0, "-a-b--d-");
        assert_eq!(compile("|a").substitute("aé", "-", 0).unwrap().0, "---é-");
        assert_eq!(compile("$").substitute("a\n", "!", 0).unwrap(), ("a!\n!".into(), 2));
    }

    #[test]
    fn a_full_match_tries_every_alternative() {
        assert!(compile("a|ab").full_match("ab").unwrap().is_some());
        assert!(compile("b").match_start("ab").unwrap().is_none());
    }

    #[test]
    fn runaway_backtracking_stops_at_the_limit() {
        let error = compile(r"^(a|aa)+\1b(?=c)").search(&("a".repeat(80) + "xbc")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
    }

    #[test]
    fn the_cache_stays_within_its_bound() {
        (0..CACHE_SIZE + 10).for_each(|number| drop(compile(&number.to_string())));
        assert!(CACHE.lock().len() <= CACHE_SIZE);
    }
}
