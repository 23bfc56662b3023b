//! The rules that need nothing but the roles.

use rolecall_template::{PluginKind, Text, did_you_mean, is_native, native_names};

use super::{Documented, Rule, Violation};
use crate::rule;

/// All of them.
pub const ALL: [Rule; 10] = [
    Syntax::RULE,
    MissingFile::RULE,
    UnknownModule::RULE,
    UnknownFilter::RULE,
    UnknownTest::RULE,
    UnknownLookup::RULE,
    UnknownHandler::RULE,
    Parameter::RULE,
    UnsupportedKeyword::RULE,
    EarlyRead::RULE,
];

rule! {
    /// YAML, Jinja or a task's keywords cannot be read.
    #[rule("syntax", Error)]
    pub struct Syntax(pub(super) String);
}

impl Violation for Syntax {
    fn message(&self) -> String {
        self.0.clone()
    }
}

rule! {
    /// A task file, template, file or role does not exist.
    ///
    /// It is a warning if the role may be in a collection that is not installed here, or `requirements.yml` lists it.
    #[rule("missing-file", Error)]
    pub struct MissingFile(pub(super) String);
}

impl Violation for MissingFile {
    fn message(&self) -> String {
        self.0.clone()
    }
}

rule! {
    /// No module has this name.
    ///
    /// The run fails when it loads the file, even if it would skip the task.
    #[rule("unknown-module", Error)]
    pub struct UnknownModule(pub(super) String);
}

impl Violation for UnknownModule {
    fn message(&self) -> String {
        self.0.clone()
    }
}

fn no_such(kind: PluginKind, noun: &str, name: &str) -> String {
    let hint = did_you_mean(name, native_names(kind).into_iter().map(|(_, short)| short));
    format!("there is no {noun} named '{name}'{hint}")
}

rule! {
    /// No filter has this name.
    #[rule("unknown-filter", Error)]
    pub struct UnknownFilter(pub(super) Text);
}

impl Violation for UnknownFilter {
    fn message(&self) -> String {
        no_such(PluginKind::Filter, "filter", &self.0)
    }

    fn help(&self) -> Option<String> {
        is_native(PluginKind::Test, &self.0).then(|| format!("it is a test: write `is {}`", self.0))
    }
}

rule! {
    /// No test has this name.
    #[rule("unknown-test", Error)]
    pub struct UnknownTest(pub(super) Text);
}

impl Violation for UnknownTest {
    fn message(&self) -> String {
        no_such(PluginKind::Test, "test", &self.0)
    }
}

rule! {
    /// No lookup has this name.
    #[rule("unknown-lookup", Error)]
    pub struct UnknownLookup(pub(super) String);
}

impl Violation for UnknownLookup {
    fn message(&self) -> String {
        self.0.clone()
    }
}

rule! {
    /// A `notify` names no handler of its play.
    ///
    /// The run fails only when the task changes something, which a settled object never shows.
    #[rule("unknown-handler", Error)]
    pub struct UnknownHandler {
        pub(super) topic: Text,
        pub(super) hint: String,
    }
}

impl Violation for UnknownHandler {
    fn message(&self) -> String {
        format!("there is no handler named '{}'{}", self.topic, self.hint)
    }
}

rule! {
    /// A native module's parameter is unknown, is missing or has an impossible value.
    #[rule("parameter", Error)]
    pub struct Parameter(pub(super) String);
}

impl Violation for Parameter {
    fn message(&self) -> String {
        self.0.clone()
    }
}

rule! {
    /// A run refuses a keyword: `delegate_to` another host, a `connection` that is not local, `become` another user, or
    /// `async` on a module that has none.
    ///
    /// The user is the image's, not yours. It is a warning if a variable gives the value.
    #[rule("unsupported-keyword", Error)]
    pub enum UnsupportedKeyword {
        /// The task is meant for another host or user, with the run's words for that.
        Elsewhere(String),
        /// The module cannot run in the background.
        Async(Text),
    }
}

impl Violation for UnsupportedKeyword {
    fn message(&self) -> String {
        match self {
            Self::Elsewhere(refusal) => refusal.clone(),
            Self::Async(module) => format!("async is not supported for {module}"),
        }
    }

    fn help(&self) -> Option<String> {
        matches!(self, Self::Elsewhere(_)).then(|| "remove the keyword, or use k8s_exec for a command in a pod".into())
    }
}

rule! {
    /// A fact or registered result is read before the task that sets it.
    ///
    /// The help says whether it is computed early. A template that expects the gap and is rendered again afterwards
    /// is not reported.
    #[rule("early-read", Warning)]
    pub struct EarlyRead {
        pub(super) name: Text,
        pub(super) outcome: Outcome,
    }
}

/// What becomes of an early read.
pub(super) enum Outcome {
    Computed,
    OwnFact,
    Fails,
    Undefined,
    /// There are too many to work each out.
    Unknown,
}

impl Violation for EarlyRead {
    fn message(&self) -> String {
        format!("'{}' is read before it is set", self.name)
    }

    fn help(&self) -> Option<String> {
        let help = match self.outcome {
            Outcome::Computed => {
                "Rolecall computes it early for this read, where Ansible finds it undefined; move the set_fact up"
            }
            Outcome::OwnFact => "a set_fact cannot see its own facts; use two tasks",
            Outcome::Fails => "it cannot be computed early, so this read fails unless the object gives it",
            Outcome::Undefined => {
                "it cannot be computed early, so this read finds it undefined unless the object gives it"
            }
            Outcome::Unknown => "move the task that sets it up",
        };
        Some(help.into())
    }
}
