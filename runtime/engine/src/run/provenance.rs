//! Follows secret and volatile text out through a module or a lookup, and marks what comes back.

use std::collections::HashSet;

use rolecall_template::{Error, ErrorKind, Map, Result, Templar, Text, Value, yaml};

use super::attempt::is_set;
use super::scope::TaskScope;
use crate::model::Action;
use crate::{Args, Effects, Secrets, normalize_path};

/// The fields of a kubeconfig that are credentials.
const KUBECONFIG_SECRETS: [&str; 7] =
    ["token", "password", "client-key-data", "id-token", "refresh-token", "access-token", "client-secret"];
/// How the names of the HTTP headers that hold credentials end.
const HEADER_SECRETS: [&str; 5] = ["authorization", "cookie", "token", "api-key", "apikey"];

/// What tells the variables that a task has used as secrets from those that only say the same.
#[derive(Default)]
pub(super) struct SecretVariables {
    /// What the task at work has read of the spec, and was no secret then.
    read: Vec<Text>,
    /// The values of the spec that a task has used as secrets.
    used: Vec<Text>,
    /// The facts that the role has computed, not spelled out.
    computed: HashSet<Text>,
}

fn note_kubeconfig(part: &Value, secrets: &Secrets) {
    for (key, item) in part.as_map().into_iter().flatten() {
        if key.as_str().is_some_and(|key| KUBECONFIG_SECRETS.contains(&key)) {
            secrets.add(&item.to_text());
        }
        note_kubeconfig(item, secrets);
    }
    part.as_list().into_iter().flatten().for_each(|item| note_kubeconfig(item, secrets));
}

/// The passwords of the URLs in `text`.
fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(|character: char| character == '/' || character.is_whitespace()).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    })
}

/// Notes the credentials in a parameter or an environment variable, which `name` may be empty for.
fn note_credentials(name: &str, value: &Value, secrets: &Secrets) {
    match (name, value) {
        ("kubeconfig", Value::Text(text)) if text.contains(':') => {
            yaml::parse(text, text.origin()).iter().for_each(|config| note_kubeconfig(config, secrets));
        }
        ("kubeconfig", _) => note_kubeconfig(value, secrets),
        ("headers" | "proxy_headers", Value::Map(headers)) => {
            for (header, value) in headers {
                let (header, value) = (header.to_text().to_ascii_lowercase(), value.to_text());
                if HEADER_SECRETS.iter().any(|ending| header.ends_with(ending)) {
                    secrets.add(&value.derive(value.rsplit(' ').next().unwrap_or_default()));
                }
            }
        }
        ("K8S_AUTH_API_KEY" | "K8S_AUTH_PASSWORD", Value::Text(text)) => secrets.add(text),
        (_, Value::Text(text)) => url_passwords(text).for_each(|password| secrets.add(&text.derive(password))),
        ("argv", Value::List(words)) => words.iter().for_each(|word| note_credentials("", word, secrets)),
        _ => {}
    }
}

impl TaskScope<'_> {
    /// Notes the secrets among named values that are about to leave the run.
    pub(super) fn note_sent(&self, sent: &Map) {
        let secrets = &self.run.options.secrets;
        sent.iter().for_each(|(name, value)| note_credentials(name.as_str().unwrap_or_default(), value, secrets));
        secrets.add_parts(&sent.clone().into());
    }

    /// Notes a process that is about to start, and gives all that it is given.
    fn begin_process(&self, command: Value) -> Value {
        self.control.take_process_inputs();
        self.run.exports.note_process(command)
    }

    /// What the output of a process is made from: the list `given`, and what it has read since.
    fn end_process(&self, given: &Value) -> Value {
        given.as_list().into_iter().flatten().cloned().chain(self.control.take_process_inputs()).collect()
    }

    /// Runs a lookup, and marks what it finds.
    pub(super) fn marking_lookup(
        &self,
        terms: &[Value],
        options: &Map,
        effects: Effects,
        templar: &Templar<'_>,
        run: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let sent = || terms.iter().cloned().chain([options.clone().into()]).collect::<Value>();
        if effects == Effects::NONE {
            let found = run().map_err(|error| error.masking(&sent()))?;
            return Ok(found.into_iter().map(|value| self.promoted(&value).unwrap_or(value)).collect());
        }
        let secrets = &self.run.options.secrets;
        for term in terms {
            note_credentials("", term, secrets);
            secrets.add_parts(term);
        }
        self.note_sent(options);
        let inputs = effects.contains(Effects::PROCESS).then(|| self.begin_process(sent()));
        let found = run().map_err(|error| self.mask_error(error, &sent))?;
        let inputs = inputs.map(|given| self.end_process(&given));
        let found = found.iter().map(|value| secrets.mark(value, &sent));
        // The templar knows the terms, but not the files that they name or what the process has read.
        match inputs.filter(|inputs| inputs.as_list().is_some_and(|parts| parts.len() > 1)) {
            Some(inputs) => Ok(found.map(|value| value.volatile(&inputs)).collect()),
            None => {
                if effects.contains(Effects::VOLATILE) {
                    templar.note_volatile();
                }
                Ok(found.collect())
            }
        }
    }

    /// `error` of a call that was given `sent`, without secrets. One that names a place is about the role's own files.
    pub(super) fn mask_error(&self, error: Error, sent: &dyn Fn() -> Value) -> Error {
        if error.location().is_some() || matches!(error.kind(), ErrorKind::File | ErrorKind::Undefined) {
            return error.masking(&sent());
        }
        error.map_texts(|text| self.run.options.secrets.mark(&text.into(), sent).masked().to_string())
    }

    /// Notes the file that a module has written, if it has.
    fn note_written(&self, args: &Args, result: &Map) {
        let rendered = self.run.exports.take_rendered();
        let Some(path) = ["dest", "path"].into_iter().find_map(|key| result.get_str(key).or(args.str(key))) else {
            return;
        };
        let is_whole = matches!(self.at.task.short_action(), "copy" | "template");
        let content = args.get("content").or(rendered.as_ref()).filter(|_| is_whole);
        // What was copied shows only in its checksum.
        let given = Value::from(args.all().clone().with("checksum", result.get("checksum").filter(|_| is_whole)));
        self.run.exports.note_file(normalize_path(&self.at.frame.play.base_dir.join(path)), given, content);
    }

    /// Runs a module, and marks its result.
    pub(super) fn marking_module(
        &self,
        args: &Args,
        environment: &Map,
        effects: Effects,
        run: impl FnOnce() -> Result<Map>,
    ) -> Result<Map> {
        let task = &self.at.task;
        let sent = || Value::from_iter([args.all().clone(), environment.clone()]);
        // These give back what they were given, marks and all.
        if task.action != Action::Module || task.short_action() == "fail" {
            return run().map_err(|error| error.masking(&sent()));
        }
        let inputs = effects.contains(Effects::PROCESS).then(|| self.begin_process(sent()));
        self.run.exports.take_rendered();
        let is_local = (effects - Effects::WRITES_FILES - Effects::WAITS - Effects::CHECKS).is_empty();
        let mask = |error: Error| if is_local { error.masking(&sent()) } else { self.mask_error(error, &sent) };
        let mut result = run().map_err(mask)?;
        if effects.contains(Effects::WRITES_FILES) && !effects.contains(Effects::PROCESS) {
            self.note_written(args, &result);
        }
        let is_read_later = task.register.is_some() || effects.contains(Effects::SETS_FACTS);
        // A keyword such as `failed_when`, or another item, can make this result part of a failure.
        let may_be_shown = !task.controls.is_empty() || task.looping.is_some();
        if is_read_later || may_be_shown || is_set(&result, "failed") || result.get("rc").is_some_and(Value::is_truthy)
        {
            let marked = if is_local {
                Secrets::mark_repeated(&result.into(), &sent())
            } else {
                self.run.options.secrets.mark(&result.into(), &sent)
            };
            result = marked.as_map().cloned().unwrap_or_default();
        }
        if is_read_later && effects.contains(Effects::VOLATILE) {
            let inputs = inputs.map_or_else(sent, |given| self.end_process(&given));
            result =
                result.iter().map(|(key, field)| (key, field.volatile(&Value::from_iter([key, &inputs])))).collect();
        }
        Ok(result)
    }

    /// What the facts of a `set_fact` that looped over the volatile `items` are made from, however many there were.
    pub(super) fn inputs_of_loop(&self, items: &Value) -> Option<Value> {
        let variables = self.loop_variables().ok()?.of(&Value::from_iter([Value::None]), 0);
        let scope = self.with(&variables);
        let inputs = scope.templar().inputs(&self.at.task.args.clone().into(), self.at.conditions())?;
        Some(Value::from_iter([items, &inputs]))
    }

    /// A variable, which is secret from the moment that a task has used it as one. One that is only equal to a secret
    /// may be the role's own word, or a guess of the object's editor.
    pub(super) fn mark_variable(&self, name: &str, value: Value) -> Value {
        let Some(text) = value.as_text() else { return value };
        let is_from_spec = self.run.options.extra_vars.contains(name);
        let mut spec = self.run.secret_variables.borrow_mut();
        match self.promoted(&value) {
            Some(secret) if is_from_spec && spec.used.contains(text) => return secret,
            Some(secret) if !is_from_spec && self.run.host.borrow().facts.contains(name) => return secret,
            None if is_from_spec && !spec.read.contains(text) => spec.read.push(text.clone()),
            None if !is_from_spec && spec.computed.contains(name) && self.run.options.secrets.was_written(text) => {
                return value.secret();
            }
            _ => {}
        }
        value
    }

    /// Ends a task for [`Self::mark_variable`].
    pub(super) fn note_secret_variables(&self) {
        let (task, secrets) = (&self.at.task, &self.run.options.secrets);
        let SecretVariables { read, used, computed } = &mut *self.run.secret_variables.borrow_mut();
        used.extend(read.drain(..).filter(|text| secrets.was_promoted(text)));
        if task.action == Action::SetFact {
            let facts = task.args.iter().filter(|(_, written)| written.needs_templating());
            computed.extend(facts.map(|(name, _)| name.to_text()));
        }
        // Nobody has spelled these out, so they can be looked for in the results and facts that they came from.
        let drawn = secrets.take_drawn();
        if !drawn.is_empty() {
            let (facts, drawn) = (&mut self.run.host.borrow_mut().facts, drawn.into());
            let volatile = facts.iter().filter(|(_, fact)| fact.is_volatile()).collect::<Map>().into();
            Secrets::mark_repeated(&volatile, &drawn).as_map().inspect(|marked| facts.update(marked));
        }
    }

    /// `value` as a secret, if it is text that had no mark until a task used it as one.
    fn promoted(&self, value: &Value) -> Option<Value> {
        let text = value.as_text().filter(|text| !text.is_secret())?;
        self.run.options.secrets.was_promoted(text).then(|| value.secret())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_of_each_url_is_found() {
        let text = "psql postgres://app:p@ss@db:5432/a https://host:8443/x@y redis://:second@cache";
        assert_eq!(url_passwords(text).collect::<Vec<_>>(), ["p@ss", "second"]);
    }
}
