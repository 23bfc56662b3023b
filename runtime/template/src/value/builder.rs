//! Builds text from pieces.

use std::fmt::Write;

use super::{Mark, Origin, Text, Value};

/// Joins pieces of text, and keeps their marks.
#[derive(Default)]
pub struct TextBuilder {
    text: String,
    /// The redacted copies, from the first piece that has the mark.
    copies: [Option<String>; 2],
}

impl TextBuilder {
    /// Adds text without marks.
    pub fn push_str(&mut self, piece: &str) {
        self.text.push_str(piece);
        self.copies.iter_mut().flatten().for_each(|copy| copy.push_str(piece));
    }

    /// Adds text.
    pub fn push(&mut self, piece: &Text) {
        for (mark, copy) in Mark::ALL.into_iter().zip(&mut self.copies) {
            if copy.is_some() || piece.redacted(mark).is_some() {
                copy.get_or_insert_with(|| self.text.clone()).push_str(piece.redacted_or_same(mark));
            }
        }
        self.text.push_str(piece);
    }

    /// Adds a value as Python prints it.
    pub fn push_value(&mut self, piece: &Value) {
        match piece {
            Value::Text(text) => self.push(text),
            // Writing to a string cannot fail.
            Value::Int(number) if self.copies.iter().all(Option::is_none) => drop(write!(self.text, "{number}")),
            other => self.push(&other.printed()),
        }
    }

    /// The bytes so far.
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn copy_mut(&mut self, mark: Mark) -> &mut Option<String> {
        &mut self.copies[mark as usize]
    }

    /// The redacted copy so far, which is started if there is none.
    pub(crate) fn start_copy(&mut self, mark: Mark) -> &mut String {
        self.copies[mark as usize].get_or_insert_with(|| self.text.clone())
    }

    /// The whole text.
    pub fn finish(self, origin: Origin) -> Text {
        Mark::ALL.into_iter().zip(self.copies).fold(Text::copy_of(&self.text, origin), |text, (mark, copy)| match copy
            .filter(|copy| mark.is_placed_in(copy))
        {
            Some(copy) => text.with_redacted(mark, copy.into()),
            None => text,
        })
    }
}
