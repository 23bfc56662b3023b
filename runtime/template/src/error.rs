//! The one error type for faults in users' files: a kind, a cause and a place.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::Read;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as callers act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Text that is not valid YAML, JSON, Jinja or task syntax.
    Syntax,
    /// An undefined value was used.
    Undefined,
    /// An operator, filter, test or method failed.
    Evaluation,
    /// A lookup failed.
    Lookup,
    /// A file is missing or unreadable.
    File,
    /// A limit on size, depth or work was passed.
    Limit,
    /// Text from a spec tried to read what is not public, or to call a lookup or a Python plugin.
    Forbidden,
    /// The run was stopped from outside. Nothing may catch this.
    Interrupted,
}

/// A place in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The file, as it was opened.
    pub file: Arc<Path>,
    /// The line.
    pub line: u32,
    /// The column, or 0 where only the line is known.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// A fault in a user's file or data. It is boxed, so that results stay small.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    source_text: Option<String>,
    read: Option<Read>,
    is_exception: bool,
}

impl Error {
    /// An error with no place yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            location: None,
            source_text: None,
            read: None,
            is_exception: false,
        }))
    }

    /// An [`ErrorKind::Evaluation`] error.
    pub fn evaluation(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Evaluation, message)
    }

    /// An [`ErrorKind::Syntax`] error.
    pub fn syntax(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Syntax, message)
    }

    /// An [`ErrorKind::Lookup`] error.
    pub fn lookup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Lookup, message)
    }

    /// An [`ErrorKind::Limit`] error. The message names the limit.
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// Gives the error a place, unless it has one: the innermost place is the most useful.
    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    /// Attaches the line of source that failed, unless there is one.
    #[must_use]
    pub fn with_source_text(mut self, text: &str) -> Self {
        self.0.source_text.get_or_insert_with(|| text.to_owned());
        self
    }

    /// Records the variable read that found nothing.
    #[must_use]
    pub fn with_read(mut self, read: Read) -> Self {
        self.0.read = Some(read);
        self
    }

    /// Says whether Ansible would meet this as one of Python's own exceptions, for which it has no handler.
    #[must_use]
    pub(crate) fn with_exception(mut self, is_exception: bool) -> Self {
        self.0.is_exception = is_exception;
        self
    }

    /// Whether Ansible would meet this as one of Python's own exceptions, such as a division by zero. In a task's
    /// arguments, that fails one item of a loop, where any other error ends the loop.
    pub fn is_exception(&self) -> bool {
        self.0.is_exception
    }

    /// Rewrites the message and keeps the rest.
    #[must_use]
    pub fn map_message(mut self, rewrite: impl FnOnce(&str) -> String) -> Self {
        self.0.message = rewrite(&self.0.message);
        self
    }

    /// Rewrites the message and the line of source.
    #[must_use]
    pub fn map_texts(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.0.source_text = self.source_text().map(&rewrite);
        self.map_message(rewrite)
    }

    pub(crate) fn without_source_text(mut self) -> Self {
        self.0.source_text = None;
        self
    }

    /// The kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place, where known.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The line of source that failed, where known.
    pub fn source_text(&self) -> Option<&str> {
        self.0.source_text.as_deref()
    }

    /// The read behind an [`ErrorKind::Undefined`] error, when a whole variable was missing.
    pub fn read(&self) -> Option<&Read> {
        self.0.read.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())?;
        match self.source_text() {
            Some(text) => write!(f, "\n  | {}", text.trim()),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
