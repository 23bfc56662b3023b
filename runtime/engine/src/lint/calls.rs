//! Notes the programs that a task's commands and lookups start.

use rolecall_template::analysis::LookupUse;
use rolecall_template::{Text, Value};

use super::ProgramUse;
use super::inspect::Inspection;
use super::shell::{self, Call, UNKNOWN};
use super::source::Place;
use crate::ArgSpec;
use crate::model::{builtin_name, listed};
use crate::run::probe::Probe;

fn runs_its_terms(lookup: &str) -> bool {
    matches!(builtin_name(lookup), "pipe" | "lines")
}

impl Inspection<'_, '_> {
    pub(super) fn task_programs(&mut self) {
        let task = &self.scope.at.task;
        let looping = task.looping.as_ref().filter(|it| it.lookup.as_ref().is_some_and(|name| runs_its_terms(name)));
        for line in looping
            .into_iter()
            .flat_map(|looping| listed(&looping.source))
            .flat_map(|it| self.lines(it))
            .collect::<Vec<_>>()
        {
            self.note_programs(shell::calls(&line), &Place::Task, 0);
        }
        let module = builtin_name(&task.info.action);
        if !matches!(module, "command" | "shell" | "raw" | "script") {
            return;
        }
        let word = |written: &Value| self.lines(written).into_iter().next().unwrap_or_default();
        let executable = task.args.get("executable").map(word).filter(|_| module != "command");
        let mut calls =
            task.args.get("argv").map_or_else(Vec::new, |argv| match Probe::values(self.scope, argv).first() {
                Some(known) => shell::calls_of_words(listed(known).iter().map(Value::to_string).collect()),
                None => shell::calls_of_words(listed(argv).iter().map(word).collect()),
            });
        let written = [ArgSpec::FREE_FORM, "cmd"].iter().find_map(|key| task.args.get(key));
        for line in written.into_iter().flat_map(|written| self.lines(written)) {
            let words = || shlex::split(&line).unwrap_or_default();
            let script = || {
                let path = self.scope.site().find_file("files", words().first()?).ok()?;
                std::fs::read_to_string(path).ok()
            };
            calls.extend(match (module, &executable) {
                ("command", _) => shell::calls_of_words(words()),
                ("script", Some(program)) => shell::calls_of_program(program, &script().unwrap_or_default()),
                ("script", None) => shell::calls_of_file(&script().unwrap_or_default()),
                (_, Some(program)) => shell::calls_of_program(program, &line),
                (_, None) => shell::calls(&line),
            });
        }
        self.note_programs(calls, &Place::Task, 0);
    }

    pub(super) fn lookup_programs(&mut self, name: &Text, lookup: &LookupUse, place: &Place) {
        if !runs_its_terms(name) {
            return;
        }
        let computed = lookup.opening.iter().filter(|_| lookup.terms.first() == Some(&None));
        let mut lines: Vec<String> = computed.map(|opening| format!("{opening}{UNKNOWN}")).collect();
        lines.extend(lookup.terms.iter().flatten().map(|term| self.outline(term)));
        for line in lines {
            self.note_programs(shell::calls(&line), place, lookup.line);
        }
    }

    /// What a command line comes to for each item, or as much of it as can be known.
    fn lines(&self, written: &Value) -> Vec<String> {
        let known: Vec<String> = Probe::values(self.scope, written).iter().map(Value::to_string).collect();
        // Defaults show only one branch.
        let has_branches = written.as_str().is_some_and(|text| text.contains("{%"));
        let outline = (known.is_empty() || has_branches).then(|| self.outline(&written.to_text()));
        known.into_iter().chain(outline).collect()
    }

    /// `text` without its statements, and with an expansion of the shell for each expression that is not a known word.
    fn outline(&self, text: &str) -> String {
        let (mut outline, mut rest) = (String::new(), text);
        let opens = |(at, _): &(usize, &str), rest: &str| {
            let after = &rest[at + 1..];
            after.starts_with(['{', '%']) || (after.starts_with('#') && !rest[..*at].ends_with('$'))
        };
        while let Some((start, _)) = rest.match_indices('{').find(|found| opens(found, rest)) {
            outline += &rest[..start];
            let close = match &rest[start..start + 2] {
                "{{" => "}}",
                "{%" => "%}",
                _ => "#}",
            };
            let end = rest[start + 2..].find(close).map_or(rest.len(), |length| start + length + 4);
            if close == "}}" {
                let value = Probe::new(self.scope).template(&Text::role(&rest[start..end]).into());
                let is_word = |text: &String| text.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
                let word = value.ok().map(|value| value.to_string()).filter(|it| !it.is_empty()).filter(is_word);
                outline += word.as_deref().unwrap_or(UNKNOWN);
            }
            rest = &rest[end..];
        }
        outline + rest
    }

    fn note_programs(&mut self, calls: Vec<Call>, place: &Place, line: u32) {
        let mut environments = self.scope.at.inherited(|keywords| &keywords.environment);
        let has_own_path = environments.any(|environment| environment.as_map().is_none_or(|it| it.contains("PATH")));
        for mut call in calls {
            if !self.linter.destinations.contains(call.name()) {
                call.is_conditional |= self.linter.is_guess;
                let location = self.linter.locate(self.index, place, line, call.name());
                self.linter.lint.programs.push(ProgramUse { call, has_own_path, location });
            }
        }
    }
}
