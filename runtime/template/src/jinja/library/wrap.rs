//! The `wordwrap` filter, which breaks lines where Python's `textwrap` does.

use std::collections::VecDeque;

use crate::python::{self, given, strings};
use crate::{Call, Error, Result, Value};

struct Options {
    width: usize,
    breaks_long_words: bool,
    breaks_on_hyphens: bool,
}

pub(super) fn word_wrap(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [width, long_words, separator, hyphens] =
        call.bind(["width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let options = Options {
        width: width.map_or(Ok(79), python::count)?,
        breaks_long_words: long_words.map_or(Ok(true), python::truth)?,
        breaks_on_hyphens: hyphens.map_or(Ok(true), python::truth)?,
    };
    let separator = given(separator).map(python::string).transpose()?.map_or("\n", |separator| separator);
    let paragraph = |line: &str| {
        if options.width == 0 {
            return Err(Error::evaluation("wordwrap's width must be above zero"));
        }
        strings::join_texts(&wrap(&line.chars().collect::<Vec<_>>(), &options), separator)
    };
    let paragraphs = strings::lines(python::string(subject)?, false).map(paragraph).collect::<Result<Vec<_>>>()?;
    strings::join_texts(&paragraphs, separator).map(Value::from)
}

fn is_gap(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

/// Whether a line may break between `before` and `after`, within a word: after a hyphen between letters, and on both
/// sides of a dash of two or more hyphens.
fn is_hyphen_break(before: &[char], after: &[char]) -> bool {
    let is_letter = |character: &char| strings::is_word(*character) && !character.is_numeric();
    let ends_word = |character: &char| strings::is_word(*character) || "!\"'&.,?".contains(*character);
    let starts_word = |character: &char| strings::is_word(*character);
    match (before, after) {
        ([.., last], ['-', '-', ..]) => {
            ends_word(last) && after.iter().find(|next| **next != '-').is_some_and(starts_word)
        }
        ([.., '-', '-'], [next, ..]) => {
            starts_word(next) && before.iter().rfind(|last| **last != '-').is_some_and(ends_word)
        }
        ([.., a, '-', b, '-'] | [.., a, b, '-'], [c, '-', d, ..] | [c, d, ..]) => {
            [a, b, c, d].into_iter().all(is_letter)
        }
        _ => false,
    }
}

fn chunks<'a>(line: &'a [char], options: &Options) -> VecDeque<&'a [char]> {
    let mut at = 0;
    let stay_together = |left: &char, right: &char| {
        at += 1;
        is_gap(*left) == is_gap(*right) && !(options.breaks_on_hyphens && is_hyphen_break(&line[..at], &line[at..]))
    };
    line.chunk_by(stay_together).collect()
}

fn wrap(line: &[char], options: &Options) -> Vec<String> {
    let is_blank = |chunk: &&[char]| chunk.iter().all(|character| strings::is_space(*character));
    let (mut chunks, mut lines) = (chunks(line, options), Vec::new());
    while !chunks.is_empty() {
        if !lines.is_empty() && chunks.front().is_some_and(is_blank) {
            chunks.pop_front();
        }
        let (mut taken, mut room) = (Vec::new(), options.width);
        while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= room) {
            room -= chunk.len();
            taken.push(chunk);
        }
        if let Some(long) = chunks.front_mut().filter(|chunk| chunk.len() > options.width) {
            if options.breaks_long_words {
                let hyphen = long[..room].iter().rposition(|character| *character == '-');
                let hyphen = hyphen
                    .filter(|at| options.breaks_on_hyphens && long[..*at].iter().any(|character| *character != '-'));
                let head;
                (head, *long) = long.split_at(hyphen.map_or(room, |at| at + 1));
                taken.push(head);
            } else if taken.is_empty() {
                taken.extend(chunks.pop_front());
            }
        }
        taken.pop_if(|chunk| is_blank(chunk));
        if !taken.is_empty() {
            lines.push(taken.concat().into_iter().collect());
        }
    }
    lines
}
