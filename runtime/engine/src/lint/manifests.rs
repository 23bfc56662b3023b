//! Notes the alpha and beta API versions of the objects that tasks write, in arguments, variables and files.

use std::path::Path;

use rolecall_template::{Location, Value};

use super::inspect::Inspection;
use super::source::{Place, indent, is_blank};
use super::{ApiUse, Linter};
use crate::run::probe::Probe;

/// A condition with one of these in it is taken to ask which versions the cluster serves.
const DISCOVERY_WORDS: [&str; 7] = ["beta", "minor", "/v1", "/v2", "api_found", "api_resources", "apis"];
/// So is one with one of these beside the word `version`.
const CLUSTER_WORDS: [&str; 7] = ["api", "cluster", "k8s", "kube", "ocp", "openshift", "server"];

fn is_unstable(api_version: &str) -> bool {
    api_version.contains("beta") || api_version.contains("alpha")
}

fn asks_the_cluster(condition: &str) -> bool {
    let condition = condition.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| condition.contains(word));
    has(&DISCOVERY_WORDS) || (has(&["version"]) && has(&CLUSTER_WORDS))
}

/// The word that follows `key` on a line that starts with it.
fn value_of<'l>(line: &'l str, key: &str) -> Option<&'l str> {
    let rest = line.trim_start_matches([' ', '-', '"', '\u{feff}']).strip_prefix(key)?;
    Some(rest.trim_start_matches('"').strip_prefix(':')?.split_whitespace().next()?.trim_matches(['"', '\'', ',']))
}

/// The line, `apiVersion` and `kind` of each object in `text`. It is read by its lines, as a template is no YAML yet.
fn objects_in(text: &str) -> Vec<(usize, &str, &str)> {
    let lines: Vec<&str> = text.lines().collect();
    let column = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let is_item = |line: &str| line.trim_start().starts_with('-');
    let is_jinja = |line: &str| line.trim_start().starts_with("{%") || line.trim_start().starts_with("{#");
    let (mut found, mut conditions) = (Vec::new(), Vec::new());
    // The column of the key whose block of text is being passed over.
    let (mut block, mut in_comment) = (None, false);
    for (index, line) in lines.iter().enumerate() {
        for statement in line.split("{%").skip(1).map(|rest| rest.trim_start_matches(['-', '+', ' '])) {
            if statement.starts_with("if") {
                conditions.push(asks_the_cluster(statement.split("%}").next().unwrap_or_default()));
            } else if statement.starts_with("endif") {
                conditions.pop();
            }
        }
        let was_in_comment = in_comment;
        in_comment = (in_comment || line.trim_start().starts_with("{#")) && !line.contains("#}");
        if was_in_comment || is_blank(line) || is_jinja(line) || block.is_some_and(|key| indent(line) > key) {
            continue;
        }
        block = line.trim_end_matches([' ', '-', '+']).ends_with(": |").then(|| column(line));
        let version = value_of(line, "apiVersion").filter(|version| is_unstable(version));
        let Some(version) = version.filter(|_| !conditions.contains(&true)) else { continue };
        let is_within = |other: &str| is_blank(other) || is_jinja(other) || indent(other) >= column(line);
        let is_inside = |other: &&&str| !other.starts_with("---") && is_within(other);
        let start = index - lines[..index].iter().rev().take_while(|it| !is_item(line) && is_inside(it)).count();
        let head = start.checked_sub(1).filter(|above| !is_item(line) && is_item(lines[*above])).unwrap_or(start);
        let end = index + 1 + lines[index + 1..].iter().take_while(is_inside).count();
        let beside = |key| {
            lines[head..end].iter().filter(|other| column(other) == column(line)).find_map(|it| value_of(it, key))
        };
        // A reference to an object has its name beside its kind.
        if let (Some(kind), None) = (beside("kind"), beside("name")) {
            found.push((index, version, kind));
        }
    }
    found
}

impl Linter<'_> {
    /// Whether the task at `index` fails on a version that the cluster does not serve, and does not seem to ask first.
    pub(super) fn needs_api(&self, index: usize) -> bool {
        let placed = &self.visits[index].placed;
        let around = self.enclosing(Some(index)).map(|index| &self.visits[index].placed);
        matches!(placed.task.short_action(), "k8s" | "k8s_scale" | "k8s_json_patch")
            && placed.setting("ignore_errors").is_none_or(|flag| flag.as_option_bool() == Some(false))
            && !placed.task.controls.contains("failed_when")
            && !around.flat_map(|placed| placed.conditions()).any(|condition| asks_the_cluster(&condition.to_text()))
    }
}

impl Inspection<'_, '_> {
    pub(super) fn task_manifests(&mut self) {
        if !self.stance.needs_api {
            return;
        }
        let args = &self.scope.at.task.args;
        let version = ["api_version", "api", "version"].iter().find_map(|key| args.get(key));
        for version in version.map(|written| Probe::values(self.scope, written)).unwrap_or_default() {
            self.note_api(version.as_str(), args.get_str("kind"), &Place::Task);
        }
        for key in ["definition", "resource_definition", "inline"] {
            args.get(key).into_iter().for_each(|definition| self.manifests_in(definition, &Place::Task));
        }
        let items = self.scope.at.task.looping.iter().map(|looping| &looping.source);
        items.for_each(|items| self.manifests_in(items, &Place::Task));
    }

    /// Notes the objects that `value` is, or is a list of.
    pub(super) fn manifests_in(&mut self, value: &Value, place: &Place) {
        match value {
            Value::List(items) => items.iter().for_each(|item| self.manifests_in(item, place)),
            Value::Text(text) if is_unstable(text) => {
                objects_in(text)
                    .into_iter()
                    .for_each(|(_, version, kind)| self.note_api(Some(version), Some(kind), place));
            }
            Value::Map(object) if !object.contains("name") => {
                for version in object
                    .get("apiVersion")
                    .into_iter()
                    .flat_map(|it| Probe::values(self.scope, it))
                    .collect::<Vec<_>>()
                {
                    self.note_api(version.as_str(), object.get_str("kind"), place);
                }
                object.get("items").into_iter().for_each(|items| self.manifests_in(items, place));
            }
            _ => {}
        }
    }

    pub(super) fn file_manifests(&mut self, path: &Path) {
        // A computed name may choose between a file for each version.
        let is_chosen =
            self.linter.is_guess && path.file_name().is_some_and(|name| is_unstable(&name.to_string_lossy()));
        if !self.stance.needs_api
            || self.stance.in_condition
            || is_chosen
            || !self.linter.followed.manifests.insert(path.into())
        {
            return;
        }
        // A default may give the version, unless a task works it out.
        let is_fact = |word: &str| self.linter.fact_values.contains_key(word);
        let with_default = |line: &str| {
            let is_computed = value_of(line, "apiVersion").is_some_and(|version| version.starts_with("{{"));
            let is_chosen = || line.split(|it: char| !it.is_alphanumeric() && it != '_').any(is_fact);
            if is_computed && !is_chosen() { self.outline(line) } else { line.to_owned() }
        };
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let text: String = text.split_inclusive('\n').map(with_default).collect();
        for (index, version, kind) in if is_unstable(&text) { objects_in(&text) } else { Vec::new() } {
            let location = self.linter.locate(self.index, &Place::Template(path.into()), index as u32 + 1, version);
            self.push_api(version, kind, location);
        }
    }

    fn note_api(&mut self, version: Option<&str>, kind: Option<&str>, place: &Place) {
        if let Some((version, kind)) = version.filter(|version| is_unstable(version)).zip(kind) {
            self.push_api(version, kind, self.linter.locate(self.index, place, 0, version));
        }
    }

    fn push_api(&mut self, version: &str, kind: &str, location: Location) {
        self.linter.lint.unstable_apis.push(ApiUse { api_version: version.into(), kind: kind.into(), location });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_found_but_not_references_or_what_discovery_chooses() {
        let text = "kind: A\napiVersion: 'a/v1beta1' # old\nspec:\n  target:\n    apiVersion: b/v1beta1\n    kind: B\n    name: b\n\
            ---\n{% if 'c/v1' not in api_groups %}\napiVersion: c/v1beta1\n{% endif %}\nkind: C\n\
            ---\n{% if wanted %}\nitems:\n- kind: D\n  apiVersion: d/v1beta1\n- apiVersion: e/v1alpha1\n  kind: E\n{% endif %}\n";
        assert_eq!(objects_in(text), [(1, "a/v1beta1", "A"), (16, "d/v1beta1", "D"), (17, "e/v1alpha1", "E")]);
        let text = "{#\napiVersion: a/v1beta1\nkind: A\n#}\ndata:\n  b: |-\n    apiVersion: b/v1beta1\n    kind: B\n\
            ---\napiVersion: c/v1beta1\nkind: C\n";
        assert_eq!(objects_in(text), [(9, "c/v1beta1", "C")]);
    }
}
