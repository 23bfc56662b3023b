//! Evaluates a task's keywords, and refuses those that would send it to another host or user.

use std::time::Duration;

use rolecall_template::{Error, ErrorKind, Result, Text, Value};

use super::inventory::is_local;
use super::scope::TaskScope;
use crate::model::{Action, KeywordType, builtin_name};

/// The modules that Ansible carries out in its own process, beside those that have an [`Action`] of their own.
const LOCAL_ACTIONS: [&str; 6] = ["fail", "pause", "set_stats", "add_host", "group_by", "validate_argument_spec"];
/// The other modules that cannot run in the background there.
const FOREGROUND_ACTIONS: [&str; 7] = ["assemble", "copy", "fetch", "raw", "script", "template", "unarchive"];

fn to_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_bool().map(f64::from)).or_else(|| value.as_str()?.trim().parse().ok())
}

fn to_integer(value: &Value) -> Option<f64> {
    to_number(value).filter(|number| number.fract() == 0.0)
}

fn typed<T>(keyword: &str, value: Option<Value>, kind: &str, read: fn(&Value) -> Option<T>) -> Result<Option<T>> {
    let refuse = |value: &Value| Error::evaluation(format!("{keyword} must be {kind}, not {:?}", value.masked()));
    value.map(|value| read(&value).ok_or_else(|| refuse(&value))).transpose()
}

/// Says in Ansible's words that `error`, if it is an undefined variable, came from this field of a task. A `rescue` may
/// search for them.
pub(super) fn undefined_in(field: &str, error: Error) -> Error {
    if error.kind() != ErrorKind::Undefined {
        return error;
    }
    error.map_message(|cause| match field {
        "args" => format!("The task includes an option with an undefined variable. {cause}"),
        _ => format!("The field '{field}' has an invalid value, which includes an undefined variable. {cause}"),
    })
}

/// Seconds as a duration, of at most a century so that it can be added to the clock.
pub(super) fn to_duration(seconds: f64) -> Duration {
    const CENTURY: f64 = 100.0 * 365.0 * 86_400.0;
    Duration::try_from_secs_f64(seconds.min(CENTURY)).unwrap_or_default()
}

/// A number of seconds as a duration, if it is above zero.
pub(super) fn positive(seconds: Option<f64>) -> Option<Duration> {
    seconds.filter(|seconds| *seconds > 0.0).map(to_duration)
}

impl TaskScope<'_> {
    /// The first of `written` that does not come to `omit`, unless that is null.
    pub(super) fn evaluate<'v>(&self, written: impl IntoIterator<Item = &'v Value>) -> Result<Option<Value>> {
        for written in written {
            let value = self.template(written)?;
            if value.as_text().is_none() || value.as_text() != self.run.omit.get() {
                return Ok(Some(value).filter(|value| !value.is_none()));
            }
        }
        Ok(None)
    }

    /// An inherited keyword such as `notify`.
    pub(super) fn keyword(&self, keyword: &str) -> Result<Option<Value>> {
        self.evaluate(self.at.settings(keyword))
    }

    /// An inherited keyword that a variable shows. It has no value while it is itself being evaluated.
    pub(super) fn keyword_for_template(&self, keyword: &str) -> Option<Value> {
        if self.is_inside_keyword { None } else { Self { is_inside_keyword: true, ..*self }.keyword(keyword).ok()? }
    }

    pub(super) fn boolean<'v>(
        &self,
        keyword: &str,
        written: impl IntoIterator<Item = &'v Value>,
    ) -> Result<Option<bool>> {
        typed(keyword, self.evaluate(written)?, "a boolean", Value::as_option_bool)
    }

    pub(super) fn number(&self, keyword: &str, written: Option<&Value>) -> Result<Option<f64>> {
        typed(keyword, self.evaluate(written)?, "a number", to_number)
    }

    pub(super) fn integer<'v>(
        &self,
        keyword: &str,
        written: impl IntoIterator<Item = &'v Value>,
    ) -> Result<Option<f64>> {
        typed(keyword, self.evaluate(written)?, "a whole number", to_integer)
    }

    /// An inherited keyword such as `check_mode`.
    pub(super) fn flag(&self, keyword: &str) -> Result<Option<bool>> {
        self.boolean(keyword, self.at.settings(keyword))
    }

    /// Whether the task has `no_log`. One that cannot be evaluated, or is being evaluated, falls on the safe side.
    pub(super) fn has_no_log(&self) -> bool {
        let usual = self.run.engine.settings.no_log;
        self.is_inside_keyword
            || Self { is_inside_keyword: true, ..*self }.flag("no_log").map_or(true, |flag| flag.unwrap_or(usual))
    }

    /// Fails on a keyword of the wrong type, so that it is found before the module has done anything.
    pub(crate) fn check_keywords(&self) -> Result<()> {
        let settings = self.at.task.keywords.settings.iter().chain(&self.at.frame.keywords.settings);
        // A boolean, which most are, passes for every type.
        let doubtful = settings.filter(|(_, written)| written.as_bool().is_none());
        doubtful.filter_map(|(keyword, _)| keyword.as_str()).try_for_each(|keyword| {
            let checked = match KeywordType::of(keyword) {
                Some(KeywordType::Boolean) => self.flag(keyword).map(drop),
                Some(KeywordType::Integer) => self.integer(keyword, self.at.settings(keyword)).map(drop),
                _ => Ok(()),
            };
            checked.map_err(|error| undefined_in(keyword, error))
        })
    }

    /// Whether Ansible carries the task out in its own process, with no connection.
    pub(super) fn is_local_action(&self) -> bool {
        self.at.task.action != Action::Module || LOCAL_ACTIONS.contains(&builtin_name(&self.at.task.info.action))
    }

    pub(crate) fn supports_async(&self) -> bool {
        !self.is_local_action() && !FOREGROUND_ACTIONS.contains(&builtin_name(&self.at.task.info.action))
    }

    /// The host of `delegate_to`, if that is not localhost.
    pub(crate) fn other_host(&self) -> Result<Option<Text>> {
        if !self.at.setting("delegate_to").is_some_and(Value::is_truthy) {
            return Ok(None);
        }
        match self.keyword("delegate_to")?.map(|host| host.to_text()) {
            Some(host) if host.is_empty() => Err(Error::evaluation("delegate_to has come to an empty name")),
            host => Ok(host.filter(|host| !is_local(host))),
        }
    }

    /// Whether the connection to another host is `local`, by its own variable or else by the keyword.
    fn connects_locally(&self, host: &Text) -> Result<bool> {
        let member = self.run.host.borrow().inventory.others.get(host).cloned().unwrap_or_default();
        let connection =
            self.evaluate(member.vars.get("ansible_connection").into_iter().chain(self.at.settings("connection")))?;
        Ok(connection.is_some_and(|name| builtin_name(&name.to_text()) == "local"))
    }

    /// Refuses a task that is meant for another host or user, which would otherwise run here unnoticed.
    pub(super) fn require_local(&self, other_host: Option<&Text>) -> Result<()> {
        let is_own = |user: &str| {
            nix::unistd::User::from_name(user).ok().flatten().is_some_and(|user| user.uid == nix::unistd::geteuid())
        };
        match self.elsewhere(other_host)? {
            Some(Elsewhere::User(user)) if is_own(&user) => Ok(()),
            Some(elsewhere) => Err(Error::evaluation(elsewhere.refusal())),
            None => Ok(()),
        }
    }

    /// Where the task's keywords send it.
    pub(crate) fn elsewhere(&self, other_host: Option<&Text>) -> Result<Option<Elsewhere>> {
        if self.is_local_action() {
            return Ok(None);
        } else if let Some(host) = other_host
            && !self.connects_locally(host)?
        {
            return Ok(Some(Elsewhere::Host(host.clone())));
        }
        // Localhost's own variable beats the keyword, but one that names a way into a pod was meant to count.
        let other_than = |name: Option<Value>, harmless: &[&str]| {
            name.map(|name| name.to_text()).filter(|name| !harmless.contains(&builtin_name(name)))
        };
        let by_variable = other_than(self.evaluate(&self.assigned("ansible_connection"))?, &["local"]);
        if let Some(name) = by_variable.or(other_than(self.keyword("connection")?, &["local", "ssh", "smart"])) {
            return Ok(Some(Elsewhere::Connection(name)));
        }
        let variable = |name: &str| self.assigned(name).filter(|value| !value.is_none());
        if self.boolean("become", variable("ansible_become").iter().chain(self.at.settings("become")))? != Some(true) {
            return Ok(None);
        }
        let user = self.evaluate(variable("ansible_become_user").iter().chain(self.at.settings("become_user")))?;
        Ok(Some(Elsewhere::User(user.map_or_else(|| "root".into(), |user| user.to_text()))))
    }
}

/// Where a task is meant to run, if not simply in this process.
pub(crate) enum Elsewhere {
    Host(Text),
    Connection(Text),
    User(Text),
}

impl Elsewhere {
    pub(crate) fn refusal(&self) -> String {
        let what = match self {
            Self::Host(host) => format!("delegate_to: {}", host.masked()),
            Self::Connection(name) => format!("connection: {}", name.masked()),
            Self::User(user) => format!("becoming the user {}", user.masked()),
        };
        format!("{what} is not supported: tasks run in the operator's own process")
    }
}
