//! Rules and what they find. Each rule is one type, whose documentation is also the manual's.

use rolecall_template::{Error, ErrorKind, Location, Text};

use super::rules::{MissingFile, Syntax};
use crate::run::roles::NOT_INSTALLED;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A run that comes this way may not do what was meant.
    Warning,
    /// A run that comes this way fails.
    Error,
}

impl Severity {
    /// `warning` or `error`.
    pub fn word(self) -> &'static str {
        if self == Self::Error { "error" } else { "warning" }
    }
}

/// What is known of a rule apart from its findings.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Its name, such as `missing-file`.
    pub name: &'static str,
    /// The severity of a finding that leaves no doubt.
    pub severity: Severity,
    /// Its type's documentation, line by line.
    pub lines: &'static [&'static str],
}

impl Rule {
    /// What it finds, in a sentence.
    pub fn summary(&self) -> String {
        self.paragraphs().next().unwrap_or_default()
    }

    /// Why that matters, and where the rule holds back.
    pub fn details(&self) -> String {
        Vec::from_iter(self.paragraphs().skip(1)).join(" ")
    }

    fn paragraphs(&self) -> impl Iterator<Item = String> {
        self.lines.split(|line| line.is_empty()).map(|lines| lines.concat().trim().to_owned())
    }
}

/// A type that [`crate::rule!`] has declared.
pub trait Documented {
    /// Its rule.
    const RULE: Rule;
}

/// One breach of a rule, with all that its message needs.
pub trait Violation: Documented + Sized {
    /// What is wrong.
    fn message(&self) -> String;

    /// What follows from it, or what to do.
    fn help(&self) -> Option<String> {
        None
    }

    /// The finding for this breach at `location`.
    fn at(self, location: Location) -> Finding {
        let Rule { name: code, severity, .. } = Self::RULE;
        Finding { severity, code, message: self.message(), location, related: None, help: self.help(), subject: None }
    }
}

/// Declares a rule's type. The first paragraph of its documentation is the rule's summary.
///
/// ```
/// rolecall_engine::rule! {
///     /// A task has no name.
///     ///
///     /// The log then shows its module.
///     #[rule("unnamed", Warning)]
///     struct Unnamed;
/// }
/// use rolecall_engine::lint::Documented;
/// assert_eq!(Unnamed::RULE.summary(), "A task has no name.");
/// ```
#[macro_export]
macro_rules! rule {
    ($(#[doc = $line:literal])+ #[rule($name:literal, $severity:ident)] $vis:vis $item:ident $type:ident $($body:tt)+) => {
        $(#[doc = $line])+
        $vis $item $type $($body)+

        impl $crate::lint::Documented for $type {
            const RULE: $crate::lint::Rule =
                $crate::lint::Rule { name: $name, severity: $crate::lint::Severity::$severity, lines: &[$($line),+] };
        }
    };
}

/// One fault, or cause for doubt.
#[derive(Clone, Debug)]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// The name of its rule.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// Where it is.
    pub location: Location,
    /// Another place that is part of it, and what happens there.
    pub related: Option<(Location, String)>,
    /// What follows from it, or what to do.
    pub help: Option<String>,
    /// The variable, user or collection that it is about, where what lies outside the roles may excuse it.
    pub subject: Option<Text>,
}

impl Finding {
    /// The finding for an error, which stands at `fallback` unless it has a place.
    pub fn of_error(error: &Error, fallback: &Location) -> Self {
        let (message, location) = (error.message(), error.location().unwrap_or(fallback).clone());
        if error.kind() != ErrorKind::File {
            return Syntax(message.into()).at(location);
        }
        let collection = message.strip_suffix(NOT_INSTALLED).and_then(|start| start.split_whitespace().next_back());
        let finding = MissingFile(message.into()).at(location).doubtful_if(collection.is_some());
        Self { subject: collection.map(Text::from), ..finding }
    }

    /// Whether it is a finding of the rule `R`.
    pub fn is<R: Documented>(&self) -> bool {
        self.code == R::RULE.name
    }

    /// This finding, and only as a warning if `has_doubt`.
    #[must_use]
    pub fn doubtful_if(self, has_doubt: bool) -> Self {
        Self { severity: if has_doubt { Severity::Warning } else { self.severity }, ..self }
    }

    /// This finding with a second place, and what happens there.
    #[must_use]
    pub fn with_related(self, location: Location, label: impl Into<String>) -> Self {
        Self { related: Some((location, label.into())), ..self }
    }
}
