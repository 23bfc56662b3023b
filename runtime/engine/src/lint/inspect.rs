//! Reads one task's templates, and through them its lazy variables, template files and plugins.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rolecall_template::analysis::{self, Analysis, LookupUse};
use rolecall_template::{Error, Location, PluginKind, Result, Scope, Text, Value, Variable, did_you_mean};

use super::facts::Reading;
use super::params::BINARY_PATH;
use super::source::Place;
use super::{BinaryUse, Finding, Linter};
use crate::ArgSpec;
use crate::model::{Action, builtin_name, listed};
use crate::run::probe::{Probe, matching};
use crate::run::scope::TaskScope;

/// Something that is analysed, once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Text(Text),
    Condition(Text),
    File(PathBuf),
}

/// The inspection of one task.
struct Inspection<'s, 'a> {
    linter: &'s mut Linter<'a>,
    index: usize,
    scope: TaskScope<'s>,
    /// The lazy variables and files that have been followed.
    followed: HashSet<Subject>,
    in_condition: bool,
    /// How many template files enclose what is being read.
    file_depth: usize,
}

impl<'a> Linter<'a> {
    fn inspecting(&mut self, index: usize, work: impl FnOnce(&mut Inspection<'_, 'a>)) {
        let placed = self.visits[index].placed.clone();
        let scope = TaskScope::new(self.run, &placed);
        let followed = HashSet::new();
        work(&mut Inspection { linter: self, index, scope, followed, in_condition: false, file_depth: 0 });
    }

    pub(super) fn inspect(&mut self, index: usize) {
        self.is_guess = self.visits[index].is_guess;
        self.check_module(index);
        self.inspecting(index, |inspection| inspection.task());
    }

    pub(super) fn inspect_possible_templates(&mut self) {
        self.is_guess = true;
        while let Some((path, index)) = self.possible_templates.pop_first() {
            if !self.lint.files.contains(&path) {
                self.inspecting(index, |inspection| inspection.template_file(&path));
            }
        }
        self.is_guess = false;
        self.lint.files.extend(self.run.engine.files.variables.paths());
        self.lint.files.retain(|file| file.is_file());
    }

    pub(super) fn note_foreign(&mut self, kind: &'static str, name: &Text, location: Location) {
        self.plugins.insert((kind, name.clone()));
        self.lint.foreign.entry((kind, name.clone())).or_insert(location);
    }
}

impl Inspection<'_, '_> {
    fn task(&mut self) {
        let placed = self.scope.at;
        let task = &placed.task;
        let assertions = task.args.get("that").filter(|_| task.action == Action::Assert);
        let own = ["until", "changed_when", "failed_when"].into_iter().flat_map(|key| task.conditions(key));
        self.in_condition = true;
        for condition in placed.conditions().chain(own).chain(assertions.into_iter().flat_map(listed)) {
            if let Some(text) = condition.as_text() {
                self.text(Subject::Condition(text.clone()), text, &Place::Task);
            }
        }
        self.in_condition = false;
        let is_argument = |key: &Value| {
            !(assertions.is_some() && key.as_str() == Some("that")
                || key.as_str() == Some("apply") && task.action.is_include())
        };
        let arguments = task.args.iter().filter(|(key, _)| is_argument(key)).map(|(_, value)| value);
        let controls = ["retries", "delay"].into_iter().filter_map(|key| task.controls.get(key));
        let keywords = placed.inherited(|keywords| &keywords.environment).chain(task.keywords.settings.values());
        let source = task.looping.iter().map(|looping| &looping.source);
        for value in arguments.chain(&task.computed_args).chain(source).chain(controls).chain(keywords) {
            self.value(value, &Place::Task);
        }
        if let Some(lookup) = task.looping.as_ref().and_then(|looping| looping.lookup.as_ref()) {
            self.lookup_plugin(lookup, &Place::Task, 0);
        }
        self.named_files();
    }

    /// Follows the arguments that name files.
    fn named_files(&mut self) {
        let (task, scope) = (&self.scope.at.task, self.scope);
        let args = &task.args;
        let is_native = scope.run.engine.registry.module(&task.info.action).is_some();
        let named: &[(&str, &str)] = match task.short_action() {
            _ if !is_native || args.contains("remote_src") => &[],
            "k8s" => &[("template", "templates"), ("src", "files")],
            "template" => &[("src", "templates")],
            "copy" => &[("src", "files")],
            "include_vars" => &[("file", "vars"), (ArgSpec::FREE_FORM, "vars")],
            _ => &[],
        };
        for (key, folder) in named {
            for entry in args.get(key).map_or(&[][..], listed) {
                let options = entry.as_map().unwrap_or(args);
                let is_jinja = !options.keys().any(|key| key.to_text().ends_with("_string"));
                let written = entry.get("path").unwrap_or(entry);
                let is_exact = Probe::is_exact(scope, written);
                for name in Probe::values(scope, written).iter().flat_map(listed).filter_map(Value::as_text) {
                    self.file(folder, name.trim(), is_jinja, is_exact.then_some((&Place::Task, 0)));
                }
                if !is_exact && is_jinja && *folder == "templates" {
                    self.guess_templates(&written.to_text());
                }
            }
        }
    }

    /// Follows a file. If it is missing and must exist, that is reported at the place and line in `required`.
    fn file(&mut self, folder: &str, name: &str, is_jinja: bool, required: Option<(&Place, u32)>) {
        let found = match folder {
            "templates" => self.scope.template_file(name, None).map(|file| file.path().to_path_buf()),
            _ => self.scope.site().find_file(folder, name),
        };
        match (found, required) {
            (Ok(path), _) if folder == "templates" && is_jinja => self.template_file(&path),
            (Ok(path), _) => self.linter.lint.files.extend([path]),
            (Err(error), _) if error.location().is_some() => self.fault(&error, &Place::Task, ""),
            (Err(_), Some((place, line))) if !name.is_empty() && !self.linter.may_be_made(name) => {
                let folders = self.scope.at.frame.search_path.iter().map(|path| path.join(folder));
                let others = folders.flat_map(|folder| names_below(&folder));
                let message = format!("there is no '{name}' in {folder}/{}", did_you_mean(name, others));
                let location = self.linter.locate(self.index, place, line, name);
                self.linter.report_error("missing-file", message, location);
            }
            (Err(_), _) => {}
        }
    }

    /// Notes the templates that the computed `name` may stand for.
    fn guess_templates(&mut self, name: &str) {
        let frame = &self.scope.at.frame;
        if !self.linter.guessed.insert((frame.search_path.clone(), name.into())) {
            return;
        }
        for place in &frame.search_path {
            let folder = place.join("templates");
            let mut paths = if name.trim_end().ends_with('}') { Vec::new() } else { matching(&folder, name) };
            if paths.is_empty() {
                // A `.j2` file may lie anywhere in a role, but a playbook's folder may hold the whole project.
                let around = if *place == frame.play.base_dir { &*folder } else { &**place };
                let is_template = |path: &PathBuf| match path.extension().and_then(|ending| ending.to_str()) {
                    Some("yml" | "yaml") => path.starts_with(&folder),
                    ending => ending == Some("j2"),
                };
                paths.extend(names_below(around).iter().map(|name| around.join(name)).filter(is_template));
            }
            for path in paths.into_iter().filter(|path| path.is_file()) {
                self.linter.possible_templates.entry(path).or_insert(self.index);
            }
        }
    }

    fn template_file(&mut self, path: &Path) {
        let subject = Subject::File(path.into());
        if !self.followed.insert(subject.clone()) {
            return;
        }
        self.linter.lint.files.insert(path.into());
        self.linter.lint.templates.insert(path.into());
        let (place, run) = (Place::Template(path.into()), self.scope.run);
        let source = self.scope.site().template_file(path).map(|file| file.source().clone()).unwrap_or_default();
        match self.analyse(subject) {
            Err(error) => self.fault(&error, &place, ""),
            Ok(analysis) => {
                self.file_depth += 1;
                run.assume_rendering(path, || self.uses(&analysis, &source, &place));
                self.file_depth -= 1;
            }
        }
    }

    fn value(&mut self, value: &Value, place: &Place) {
        match value {
            _ if !value.needs_templating() => {}
            Value::Text(text) => self.text(Subject::Text(text.clone()), text, place),
            Value::List(items) | Value::Tuple(items) => items.iter().for_each(|item| self.value(item, place)),
            Value::Map(map) => map.values().for_each(|item| self.value(item, place)),
            _ => {}
        }
    }

    fn text(&mut self, subject: Subject, text: &Text, place: &Place) {
        match self.analyse(subject) {
            Ok(analysis) => self.uses(&analysis, text, place),
            Err(error) => {
                let quoted = error.source_text().filter(|line| text.contains(line.trim()));
                let line = quoted.or(text.lines().next()).unwrap_or_default().trim();
                let line = line.find('{').filter(|_| text.has_template_syntax()).map_or(line, |start| &line[start..]);
                // The file may spell quotes otherwise.
                let start = line.split(['"', '\'']).next().unwrap_or(line);
                let is_found = self.linter.locate(self.index, place, 0, line) != self.scope.at.task.info.location;
                self.fault(&error, place, if is_found { line } else { start });
            }
        }
    }

    fn fault(&mut self, error: &Error, place: &Place, word: &str) {
        let fallback = self.linter.locate(self.index, place, 0, word.trim());
        self.linter.report(Finding::of_error(error, &fallback));
    }

    fn analyse(&mut self, subject: Subject) -> Result<Rc<Analysis>> {
        let (environment, site) = (&self.scope.run.engine.environment, self.scope.site());
        let analyse = |subject: &Subject| match subject {
            Subject::Text(text) => analysis::of_text(environment, text),
            Subject::Condition(text) => analysis::of_condition(environment, text),
            Subject::File(path) => analysis::of_file(environment, &*site.template_file(path)?),
        };
        self.linter.analyses.entry(subject).or_insert_with_key(|subject| analyse(subject).map(Rc::new)).clone()
    }

    fn uses(&mut self, analysis: &Analysis, source: &Text, place: &Place) {
        for (kind, uses) in [(PluginKind::Filter, &analysis.filters), (PluginKind::Test, &analysis.tests)] {
            uses.iter().for_each(|used| self.plugin(kind, &used.name, place, used.line));
        }
        for used in &analysis.variables {
            let variable = self.scope.variable(&used.name);
            self.linter.reads.push(Reading {
                task: self.index,
                used: used.clone(),
                place: place.clone(),
                is_given: variable.is_some(),
                in_condition: self.in_condition,
                in_file: self.file_depth > 0,
                is_guess: self.linter.is_guess,
            });
            if let Some(Variable::Raw(value)) =
                variable.filter(|_| !self.scope.run.options.extra_vars.contains(&used.name))
                && value.needs_templating()
                && self.followed.insert(Subject::Text(used.name.clone()))
            {
                self.value(&value, &Place::Variable(used.name.clone()));
            }
        }
        self.lookups(analysis, source, place);
        for include in &analysis.includes {
            match &include.name {
                Some(name) => self.file("templates", name, true, include.is_required.then_some((place, 0))),
                None => self.guess_templates("{{ }}"),
            }
        }
    }

    fn lookups(&mut self, analysis: &Analysis, source: &Text, place: &Place) {
        let folder_of = |lookup: &str| match builtin_name(lookup) {
            "template" => Some("templates"),
            "file" => Some("files"),
            _ => None,
        };
        // Of the lookups whose terms are computed: whether all read Jinja's own syntax, and all fail on a missing file.
        let (mut are_jinja, mut are_required) = (true, true);
        let mut computed = HashSet::new();
        for lookup in &analysis.lookups {
            let Some(name) = &lookup.name else { continue };
            self.lookup_plugin(name, place, lookup.line);
            if name.ends_with("kustomize") && self.linter.plugins.contains(&("lookup", name.clone())) {
                self.note_binary(name, lookup, place);
            }
            let Some(folder) = folder_of(name) else { continue };
            let is_jinja = !lookup.options.iter().any(|(name, _)| name.ends_with("_start_string"));
            let is_required = !lookup
                .options
                .iter()
                .any(|(name, value)| matches!(name.as_str(), "errors" | "**") && value.as_deref() != Some("strict"));
            for term in &lookup.terms {
                match term {
                    Some(term) if !term.has_template_syntax() => {
                        self.file(folder, term, is_jinja, is_required.then_some((place, lookup.line)));
                    }
                    _ => {
                        computed.insert(folder);
                        are_jinja &= is_jinja;
                        are_required &= is_required;
                    }
                }
            }
        }
        if computed.is_empty() {
            return;
        }
        let is_inline = !matches!(place, Place::Template(_));
        let is_exact = is_inline && Probe::is_exact(self.scope, &source.clone().into());
        let mut ending = None;
        for (lookup, term) in if is_inline { Probe::looked_up(self.scope, source) } else { Vec::new() } {
            let required = (is_exact && are_required).then_some((place, 0));
            self.file(folder_of(&lookup).unwrap_or_default(), &term, are_jinja, required);
            ending = term.rsplit_once('.').map(|(_, ending)| ending.to_owned()).filter(|ending| ending != "j2");
        }
        if !is_exact && are_jinja && computed.contains("templates") {
            self.guess_templates(&ending.map_or_else(|| "{{ }}".to_owned(), |ending| format!("*.{ending}")));
        }
    }

    /// Notes that a native lookup runs a program, unless it may be anywhere or be the role's own.
    fn note_binary(&mut self, name: &Text, lookup: &LookupUse, place: &Place) {
        let option = |wanted: &str| lookup.options.iter().find(|(name, _)| name.as_str() == wanted).map(|it| &it.1);
        let path = match option(BINARY_PATH) {
            Some(Some(path)) if !path.has_template_syntax() && !self.linter.may_be_written(path) => Some(path.clone()),
            None if option("opt_dirs").or(option("**")).is_none() => None,
            _ => return,
        };
        let is_certain = !self.linter.is_guess && option("errors").is_none();
        let location = self.linter.locate(self.index, place, lookup.line, name);
        self.linter.lint.binaries.push(BinaryUse { module: name.clone(), path, is_certain, location });
    }

    fn lookup_plugin(&mut self, name: &Text, place: &Place, line: u32) {
        if self.linter.plugins.contains(&("lookup", name.clone())) {
            return;
        }
        let is_own = self.scope.own(name, |foreign, search| foreign.own_lookup(name, search)).is_some();
        if !is_own && self.scope.run.engine.registry.lookup(name).is_some() {
            self.linter.plugins.insert(("lookup", name.clone()));
        } else {
            let location = self.linter.locate(self.index, place, line, name);
            match self.scope.find_lookup(name) {
                Ok(_) => self.linter.note_foreign("lookup", name, location),
                Err(error) => self.linter.report_error("unknown-lookup", error.message(), location),
            }
        }
    }

    fn plugin(&mut self, kind: PluginKind, name: &Text, place: &Place, line: u32) {
        let (noun, code) = match kind {
            PluginKind::Filter => ("filter", "unknown-filter"),
            PluginKind::Test => ("test", "unknown-test"),
        };
        if self.linter.plugins.contains(&(noun, name.clone())) {
            return;
        }
        let is_native = rolecall_template::is_native(kind, name);
        if is_native && self.scope.overriding_plugin(kind, name).is_none() {
            self.linter.plugins.insert((noun, name.clone()));
            return;
        }
        let location = self.linter.locate(self.index, place, line, name);
        if is_native || !matches!(self.scope.plugin(kind, name), Ok(None)) {
            return self.linter.note_foreign(noun, name, location);
        }
        let hint = did_you_mean(name, rolecall_template::native_names(kind).into_iter().map(|(_, short)| short));
        self.linter.report_error(code, format!("there is no {noun} named '{name}'{hint}"), location);
    }
}

/// The files in and below `folder`, named from there.
fn names_below(folder: &Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned())).collect()
}
