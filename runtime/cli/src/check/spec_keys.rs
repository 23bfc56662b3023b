//! Compares the keys that a CRD allows in a spec with the variables that the roles read.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rolecall_engine::{Finding, Lint, Severity};
use rolecall_kubernetes::fake::crd_schema;
use rolecall_operator::snake_case;
use rolecall_operator::watches::Watch;
use rolecall_template::{Location, Map, Text, Value, nearest};

const REMEDY: &str = "or set snakeCaseParameters: false";
/// Shorter names are too often one letter from each other by design.
const SHORTEST_MISSPELLING: usize = 5;

/// The schema of one watch's spec.
pub(super) struct Spec<'a> {
    watch: &'a Watch,
    file: &'a Path,
    schema: Value,
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = schema.get("properties").and_then(Value::as_map).into_iter().flatten();
    entries.filter_map(|(key, inner)| Some((key.as_str()?, inner)))
}

/// `name` without what tells camel case from snake case.
fn letters(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn warning(message: String, location: &Location) -> Finding {
    Finding::new(Severity::Warning, "snake-case", message, location.clone())
}

impl<'a> Spec<'a> {
    pub(super) fn find(watch: &'a Watch, crds: &'a [(PathBuf, Map)]) -> Option<Self> {
        crds.iter().find_map(|(file, crd)| {
            let (crd, gvk) = (Value::Map(crd.clone()), &watch.gvk);
            let is_its = crd.str_at(&["spec", "group"]) == Some(&gvk.group)
                && crd.str_at(&["spec", "names", "kind"]) == Some(&gvk.kind);
            let schema = crd_schema(&crd, &gvk.version).filter(|_| is_its)?.at(&["properties", "spec"])?.clone();
            Some(Self { watch, file, schema })
        })
    }

    fn variable(&self, key: &str) -> String {
        if self.watch.snake_case_parameters { snake_case(key) } else { key.to_owned() }
    }

    /// Whether a spec may give the variable `name`.
    pub(super) fn gives(&self, name: &str) -> bool {
        properties(&self.schema).any(|(key, _)| self.variable(key) == name)
    }

    /// The key at the end of `path` in the CRD's file, and what it becomes.
    fn declared(&self, path: &[&str]) -> Option<(Location, String)> {
        let text = std::fs::read_to_string(self.file).ok()?;
        let mut lines = text.lines().zip(1..);
        let mut find = |key: &&str| lines.find(|(line, _)| line.trim_start().starts_with(&format!("{key}:")));
        let (line, number) = path.iter().map(&mut find).last()??;
        let column = (line.len() - line.trim_start().len()) as u32 + 1;
        let label = format!("this reaches the role as '{}'", self.variable(path.last()?));
        Some((Location { file: self.file.into(), line: number, column }, label))
    }

    pub(super) fn findings(&self, lints: &[Lint]) -> Vec<Finding> {
        let read = |name: &str| lints.iter().find_map(|lint| lint.reads.get(name));
        let mut findings = self.misspellings(lints);
        if !self.watch.snake_case_parameters {
            return findings;
        }
        let files: BTreeSet<&PathBuf> = lints.iter().flat_map(|lint| &lint.files).collect();
        let sources: Vec<String> = files.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect();
        let words: HashSet<&str> = sources
            .iter()
            .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_'))
            .collect();
        // A role that reads the spec as it was written has found its own way round.
        let whole = self.watch.object_variable();
        let reads_original =
            |key: &str| read(&whole).or(read(&format!("{whole}_spec"))).is_some() && words.contains(key);
        let all_reads: Vec<(String, &Text, &Location)> =
            lints.iter().flat_map(|lint| &lint.reads).map(|(name, place)| (letters(name), name, place)).collect();
        let mut seen: Vec<(String, &str)> = Vec::new();
        for (key, schema) in properties(&self.schema) {
            let (name, plain) = (snake_case(key), letters(key));
            let twin = seen.iter().find(|(other, _)| *other == name).map(|(_, twin)| *twin);
            if let Some((twin, (place, _))) = twin.and_then(|twin| Some((twin, self.declared(&[key])?))) {
                findings.push(warning(format!("the spec keys '{twin}' and '{key}' both become '{name}'"), &place));
            }
            let meant = all_reads.iter().find(|(other, meant, _)| *other == plain && !self.gives(meant));
            match (read(&name), meant) {
                (None, Some((_, meant, place))) if !reads_original(key) => {
                    let finding = warning(format!("'{meant}' is not what the spec key '{key}' becomes"), place);
                    let related = self.declared(&[key]);
                    findings.push(Finding { related, ..finding.help(format!("read '{name}', {REMEDY}")) });
                }
                (Some(place), _) if !(reads_original(key) && key != name) => {
                    findings.extend(self.renamed_inside(key, schema, place, &words));
                }
                _ => {}
            }
            seen.push((name, key));
        }
        findings
    }

    /// A warning if keys inside the spec's `key` are renamed although the roles never speak of them, and so
    /// must be passing them on.
    fn renamed_inside(&self, key: &str, schema: &Value, place: &Location, words: &HashSet<&str>) -> Option<Finding> {
        let mut renamed = Vec::new();
        collect_renamed(schema, &mut vec![key], &mut renamed);
        let is_mentioned = |inner: &&str| words.contains(snake_case(inner).as_str()) || words.contains(inner);
        if renamed.iter().filter_map(|path| path.last()).any(is_mentioned) {
            return None;
        }
        let path = renamed.first()?;
        let finding =
            warning(format!("snake case renames the keys inside spec.{key}, such as '{}'", path.last()?), place);
        let help = format!("to pass them on as written, read {}_spec.{key}, {REMEDY}", self.watch.object_variable());
        Some(Finding { related: self.declared(path), ..finding.help(help) })
    }

    /// The variables that nothing can give, and that are a slip of the finger from one that is given.
    fn misspellings(&self, lints: &[Lint]) -> Vec<Finding> {
        let is_open = |key| self.schema.get(key).is_some_and(Value::is_truthy);
        if is_open("x-kubernetes-preserve-unknown-fields") || is_open("additionalProperties") || !is_open("properties")
        {
            return Vec::new();
        }
        let keys: Vec<String> = properties(&self.schema).map(|(key, _)| self.variable(key)).collect();
        let mut findings = Vec::new();
        for lint in lints {
            let doubtful = lint.unset.iter().filter(|(name, unset)| {
                !unset.is_guarded && name.len() >= SHORTEST_MISSPELLING && !name.starts_with("ansible_")
            });
            for (name, unset) in doubtful.filter(|(name, _)| !keys.iter().any(|key| letters(key) == letters(name))) {
                let known = keys.iter().map(String::as_str).chain(lint.variables.iter().map(Text::as_str));
                findings.extend(nearest(name, known).map(|meant| {
                    let message = format!("nothing sets '{name}'; did you mean '{meant}'?");
                    Finding::new(Severity::Warning, "undefined", message, unset.location.clone())
                }));
            }
        }
        findings
    }
}

/// Adds the path of each key below `schema` that snake case changes.
fn collect_renamed<'a>(schema: &'a Value, path: &mut Vec<&'a str>, renamed: &mut Vec<Vec<&'a str>>) {
    for (key, inner) in properties(schema) {
        path.push(key);
        if snake_case(key) != key {
            renamed.push(path.clone());
        }
        collect_renamed(inner, path, renamed);
        path.pop();
    }
    for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        collect_renamed(inner, path, renamed);
    }
}
