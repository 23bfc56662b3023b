//! What a template may touch. Whoever edits an object is a stranger to the operator's secrets.

use crate::environment::Form;
use crate::{Error, ErrorKind, Origin, Result, Templar, Text, Value};

/// What an evaluation may touch, with all the lazy variables that it reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    All,
    /// No lookup, plugin or file.
    Variables,
    /// Of the variables, only the public ones.
    Public,
}

/// The error for something that a spec's text may not do.
pub(crate) fn forbidden(action: &str) -> Error {
    Error::new(
        ErrorKind::Forbidden,
        format!(
            "a template in an object's spec may not {action}; set markUnsafe in the watch to false to allow it, or to true to keep such text as it is"
        ),
    )
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What spec text has added to an expression that a role pasted it into.
enum Pasted {
    /// Only the contents of the role's string literals, as in `'{{ name }}' in result.stdout`.
    Strings,
    /// Only words, as in `{{ size }}_profile is defined`.
    Words,
    /// Anything else.
    Code,
}

impl Pasted {
    /// Compares `made` with the template `written` that it was rendered from.
    fn of(written: &str, made: &str) -> Self {
        let mut pieces = written.split("{{");
        let first = pieces.next().unwrap_or_default();
        let after_tags = pieces.map(|piece| piece.split_once("}}").map_or("{", |(_, after)| after));
        let around: Vec<_> = std::iter::once(first).chain(after_tags).collect();
        let own = around.concat();
        // With these, the tags and the strings cannot be found without parsing.
        if own.trim().is_empty() || own.contains(['{', '}', '\\']) {
            return Self::Code;
        }
        let adds_no = |kind: fn(char) -> bool| made.matches(kind).count() == own.matches(kind).count();
        let mut quote = None;
        let are_tags_quoted = around[..around.len() - 1].iter().all(|piece| {
            quote = piece.chars().fold(quote, |open, character| match open {
                None if matches!(character, '\'' | '"') => Some(character),
                open => open.filter(|open| *open != character),
            });
            quote.is_some()
        });
        if are_tags_quoted && adds_no(|character| matches!(character, '\'' | '"' | '\\' | '{')) {
            Self::Strings
        } else if adds_no(|character| !is_word_character(character)) {
            Self::Words
        } else {
            Self::Code
        }
    }
}

impl Templar<'_> {
    pub(crate) fn has_all_rights(&self) -> bool {
        self.rights == Origin::Role && self.reach == Reach::All
    }

    /// Whether the running template is a spec's, or a variable that one reads.
    pub(crate) fn works_for_spec(&self) -> bool {
        self.rights != Origin::Role || self.reach == Reach::Public
    }

    pub(crate) fn require_rights(&self, action: &str) -> Result<()> {
        if self.has_all_rights() { Ok(()) } else { Err(forbidden(action)) }
    }

    /// This templar, for text of the origin `origin`.
    pub(crate) fn within(&self, origin: Origin) -> Result<Templar<'_>> {
        let mut templar = self.nested()?;
        if origin != Origin::Role {
            templar.reach = Reach::Public;
        }
        Ok(templar)
    }

    /// This templar, for what came of pasting spec text into `written`, as in `when: "'{{ name }}' in result.stdout"`.
    pub(crate) fn vouching_for<'t>(&'t self, written: &'t str) -> Result<Templar<'t>> {
        let mut templar = self.nested()?;
        if self.reach == Reach::All {
            templar.vouched = written;
        }
        Ok(templar)
    }

    /// Whether the role itself names the variable in the text at hand.
    pub(crate) fn is_vouched(&self, name: &str) -> bool {
        !self.vouched.is_empty()
            && self.vouched.split(|character| !is_word_character(character)).any(|word| word == name)
    }

    /// Evaluates the expression `made`, which was rendered from `written`.
    pub(crate) fn evaluate_pasted(&self, written: &Value, made: &Text, form: Form) -> Result<Value> {
        let written = written.as_text().filter(|written| written.origin() == Origin::Role);
        let Some(written) = written.filter(|_| made.origin() == Origin::Spec) else {
            return self.evaluate_text(made, form);
        };
        match Pasted::of(written, made) {
            Pasted::Strings => self.evaluate_text(&made.clone().with_origin(Origin::Role), form),
            Pasted::Words => self.vouching_for(made)?.evaluate_text(made, form),
            Pasted::Code => self.vouching_for(written)?.evaluate_text(made, form),
        }
    }
}
