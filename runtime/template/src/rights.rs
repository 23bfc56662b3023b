//! What a template may touch. Whoever edits an object is a stranger to the operator's secrets.

use crate::{Error, ErrorKind, Origin, Result, Templar};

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
            && self
                .vouched
                .split(|character: char| !character.is_alphanumeric() && character != '_')
                .any(|word| word == name)
    }
}
