//! Follows secret and volatile text out through a module or a lookup, and marks what comes back.

use rolecall_template::{Error, ErrorKind, Map, Text, Value, yaml};

use super::attempt::is_set;
use super::scope::TaskScope;
use crate::model::Action;
use crate::{Args, Effects, Secrets, normalize_path};

/// The fields of a kubeconfig that are credentials.
const KUBECONFIG_SECRETS: [&str; 7] =
    ["token", "password", "client-key-data", "id-token", "refresh-token", "access-token", "client-secret"];
/// How the names of the HTTP headers that hold credentials end.
const HEADER_SECRETS: [&str; 5] = ["authorization", "cookie", "token", "api-key", "apikey"];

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

    /// Notes the secrets in a lookup's terms and options.
    pub(super) fn note_lookup(&self, terms: &[Value], options: &Map) {
        for term in terms {
            note_credentials("", term, &self.run.options.secrets);
            self.run.options.secrets.add_parts(term);
        }
        self.note_sent(options);
    }

    /// `error` of a call that was given `sent`, without secrets. One that names a place is about the role's own files.
    pub(super) fn mask_error(&self, error: Error, sent: &dyn Fn() -> Value) -> Error {
        if error.location().is_some() || matches!(error.kind(), ErrorKind::File | ErrorKind::Undefined) {
            return error.masking(&sent());
        }
        error.map_texts(|text| self.run.options.secrets.mark(&text.into(), sent).masked().to_string())
    }

    /// Notes the file that a module has written, if it has.
    pub(super) fn note_written(&self, args: &Args, result: &Map) {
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

    /// A module's result with its marks. `inputs` is what a volatile one is made from.
    pub(super) fn mark_result(&self, mut result: Map, args: &Map, effects: Effects, inputs: &Value) -> Map {
        let task = &self.at.task;
        let is_read_later =
            task.register.is_some() || task.controls.contains("failed_when") || effects.contains(Effects::SETS_FACTS);
        // The engine's own actions give back what they were given, marks and all.
        if task.action != Action::Module || self.task_gives_back_its_arguments() {
            return result;
        }
        if is_read_later || is_set(&result, "failed") {
            let marked = self.run.options.secrets.mark(&result.into(), &|| args.clone().into());
            result = marked.as_map().cloned().unwrap_or_default();
        }
        if is_read_later && effects.contains(Effects::VOLATILE) {
            result = result.iter().map(|(key, field)| (key, field.volatile(&Value::from_iter([key, inputs])))).collect();
        }
        result
    }

    fn task_gives_back_its_arguments(&self) -> bool {
        matches!(self.at.task.short_action(), "fail" | "assert" | "debug")
    }

    /// A fact, or a value of the spec, that is secret from the moment that a task has used it as one.
    pub(super) fn promoted(&self, text: &Text) -> Option<Value> {
        (!text.is_secret() && self.run.options.secrets.was_promoted(text)).then(|| Value::from(text.clone()).secret())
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
