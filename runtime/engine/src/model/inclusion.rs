//! The arguments of includes and imports.

use rolecall_template::yaml::Node;
use rolecall_template::{Error, Result, Value, did_you_mean};

use super::{Action, Keywords, Task};
use crate::ArgSpec;

impl Task {
    /// Checks the arguments of an include or import, and puts its file or role under [`ArgSpec::FREE_FORM`].
    pub(super) fn check_inclusion(&mut self) -> Result<()> {
        const ROLE: [&str; 8] = [
            "apply",
            "public",
            "tasks_from",
            "vars_from",
            "defaults_from",
            "handlers_from",
            "allow_duplicates",
            "rolespec_validate",
        ];
        let (targets, options): (&[&str], &[&str]) = match self.action {
            Action::IncludeTasks => (&["file", ArgSpec::FREE_FORM], &["apply"]),
            Action::ImportTasks | Action::Include => (&["file", ArgSpec::FREE_FORM], &[]),
            Action::IncludeRole => (&["name", "role"], &ROLE),
            Action::ImportRole => (&["name", "role"], &ROLE[1..]),
            _ => return Ok(()),
        };
        let action = &self.info.action;
        let target = targets.iter().find_map(|key| self.args.remove(key)).filter(Value::is_truthy);
        let target = target.ok_or_else(|| Error::syntax(format!("{action} needs a {}", targets[0])))?;
        if self.action == Action::Include {
            self.keywords.vars.update(&std::mem::take(&mut self.args));
        }
        if let Some(unknown) = self.args.keys().map(Value::to_text).find(|key| !options.contains(&key.as_str())) {
            return Err(Error::syntax(format!(
                "'{unknown}' is not an option of {action}{}",
                did_you_mean(&unknown, options)
            )));
        }
        let is_misnamed =
            |key: &&&str| key.ends_with("_from") && self.args.get(key).is_some_and(|name| name.as_text().is_none());
        if let Some(key) = options.iter().find(is_misnamed) {
            return Err(Error::syntax(format!("{key} must be the name of a file")));
        }
        let target = target.to_text();
        self.args.insert(ArgSpec::FREE_FORM, target.derive(target.trim()));
        self.applied().map(drop)
    }

    /// The keywords under an include's `apply`.
    pub(crate) fn applied(&self) -> Result<Keywords> {
        let mut keywords = Keywords::default();
        let Some(apply) = self.args.get("apply").filter(|apply| !apply.is_none()) else { return Ok(keywords) };
        for (key, value) in apply.as_map().ok_or_else(|| Error::syntax("apply must be a mapping of keywords"))? {
            let node = |value: &Value| Node {
                value: value.clone(),
                location: self.info.location.clone(),
                children: rolecall_template::yaml::Children::None,
            };
            if key.as_str() != Some("name") && !keywords.take(&key.to_text(), &node(value))? {
                return Err(Keywords::unknown(&node(key), "apply", &[]));
            }
        }
        Ok(keywords)
    }
}
