//! Builds stages from the parser's instructions, with their variables expanded.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use parse_dockerfile::{AddInstruction, Command, CopyInstruction, Instruction, RunInstruction, Source};
use rolecall_engine::lint::shell;
use rolecall_engine::normalize_path;

use super::{Copied, Dockerfile, IMAGE_HOME, Run, Stage};

/// What the base images set, ours and upstream's alike.
const BASE_VARIABLES: [(&str, &str); 4] = [
    ("HOME", IMAGE_HOME),
    ("USER_NAME", "ansible"),
    ("USER_UID", "1001"),
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
];
/// A value may double with each instruction.
const MAX_VALUE_BYTES: usize = 1 << 16;

/// The instructions so far.
#[derive(Default)]
struct Reader {
    /// Where each line starts.
    starts: Vec<usize>,
    /// The lines that the parser is given before the file's own.
    lines_before: u32,
    escape: char,
    stages: Vec<Stage>,
    /// The arguments before the first stage.
    global: HashMap<String, String>,
    /// The arguments of the current stage.
    arguments: HashMap<String, String>,
    /// The here-documents that were kept from the parser, by where their `RUN` starts.
    documents: HashMap<usize, String>,
}

pub(super) fn parse(text: &str, path: Arc<Path>) -> Dockerfile {
    let text = text.trim_start_matches('\u{feff}');
    let is_from = |line: &str| line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("FROM"));
    // A file that a build puts behind a `FROM` of its own is one stage.
    let head = if text.lines().any(is_from) { "" } else { "FROM base\n" };
    let lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let mut text = format!("{head}{}\n", lines.join("\n"));
    let directives = lines.iter().take_while(|line| line.starts_with('#'));
    let has_backtick = directives.map(|line| line.replace(' ', "")).any(|line| line.eq_ignore_ascii_case("#escape=`"));
    let mut reader = Reader {
        starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
        lines_before: u32::from(!head.is_empty()),
        escape: if has_backtick { '`' } else { '\\' },
        ..Reader::default()
    };
    let fault = loop {
        (reader.stages, reader.global) = Default::default();
        match reader.read(&text) {
            Ok(Some(document)) => text.replace_range(document.clone(), &" ".repeat(document.len())),
            Ok(None) => break None,
            Err(error) => {
                let start =
                    reader.line_of(text.split_inclusive('\n').take(error.line().max(1) - 1).map(str::len).sum());
                let message = error.to_string();
                break Some((start, message.split(" at line ").next().unwrap_or_default().to_owned()));
            }
        }
    };
    let last = reader.stages.pop().unwrap_or_default();
    Dockerfile { path, lines, earlier: reader.stages, last, fault }
}

impl Reader {
    fn line_of(&self, offset: usize) -> u32 {
        (self.starts.partition_point(|start| *start <= offset) as u32).saturating_sub(self.lines_before).max(1)
    }

    /// The parser knows the here-document of `RUN <<END`, but not that of `RUN cat <<END`. Reading stops at such a
    /// one and gives its place, which has to be blanked.
    fn read(&mut self, text: &str) -> Result<Option<Range<usize>>, parse_dockerfile::Error> {
        for instruction in parse_dockerfile::parse_iter(text)? {
            let instruction = instruction?;
            if let Instruction::Run(RunInstruction { run, arguments: Command::Shell(line), here_docs, .. }) =
                &instruction
                && here_docs.is_empty()
                && !self.documents.contains_key(&run.span.start)
                && let Some(delimiter) = shell::here_document_delimiters(&self.joined(line.value)).pop()
                && let Some(length) =
                    text[line.span.end..].split_inclusive('\n').skip(1).position(|it| it.trim() == delimiter)
            {
                let rest = text[line.span.end..].split_inclusive('\n').take(length + 2).map(str::len).sum::<usize>();
                let document = line.span.end..line.span.end + rest - 1;
                self.documents.insert(run.span.start, text[document.clone()].into());
                return Ok(Some(document));
            }
            self.take(instruction);
        }
        Ok(None)
    }

    /// A line of shell without its continuations, and the comments between them.
    fn joined(&self, line: &str) -> String {
        let parts = line.lines().filter(|part| !part.trim_start().starts_with('#'));
        parts.map(|part| part.trim_end().strip_suffix(self.escape).unwrap_or(part)).collect()
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        let Some(stage) = self.stages.last() else { return self.global.get(name).map(String::as_str) };
        let own = stage.environment.iter().rfind(|(key, _)| key == name).map(|(_, value)| value);
        let of_base = BASE_VARIABLES.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        own.map(String::as_str).or(of_base).or(self.arguments.get(name).map(String::as_str))
    }

    fn expanded(&self, text: &str) -> String {
        expand(text, &|name| self.value_of(name))
    }

    /// A script with the values in it that cannot change how it is parsed, so that one may name a program.
    fn with_plain_values(&self, script: &str) -> String {
        let is_plain = |value: &&str| value.chars().all(|it| it.is_alphanumeric() || " /._-".contains(it));
        expand(script, &|name| self.value_of(name).filter(is_plain))
    }

    fn in_image(&self, path: &str) -> String {
        let (path, folder) = (self.expanded(path), self.stages.last().map(|stage| stage.folder.clone()));
        let end = if path.ends_with('/') || path.ends_with('.') { "/" } else { "" };
        format!("{}{end}", normalize_path(&folder.unwrap_or_default().join(&path)).display())
    }

    /// The `NAME=value` words of `ARG` and `ENV`.
    fn pairs(&self, text: &str) -> Vec<(String, Option<String>)> {
        let pair = |word: String| match word.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(self.expanded(value))),
            None => (word, None),
        };
        shlex::split(text).unwrap_or_default().into_iter().map(pair).collect()
    }

    fn take(&mut self, instruction: Instruction<'_>) {
        match &instruction {
            Instruction::From(from) => {
                let base = expand(&from.image.value, &|name| self.global.get(name).map(String::as_str));
                let parent = self.stages.iter().find(|stage| stage.name == Some(base.to_lowercase())).cloned();
                let stage = parent.unwrap_or(Stage { base, folder: IMAGE_HOME.into(), ..Stage::default() });
                self.stages.push(Stage { name: from.as_.as_ref().map(|(_, name)| name.value.to_lowercase()), ..stage });
                self.arguments.clear();
            }
            Instruction::Arg(arg) => {
                for (name, value) in self.pairs(&arg.arguments.value) {
                    let value = value.or_else(|| self.global.get(&name).cloned());
                    let known = if self.stages.is_empty() { &mut self.global } else { &mut self.arguments };
                    known.extend(value.map(|value| (name, value)));
                }
            }
            _ => {
                let added = self.effects(instruction);
                let Some(stage) = self.stages.last_mut() else { return };
                stage.runs.extend(added.runs);
                stage.copies.extend(added.copies);
                stage.environment.extend(added.environment);
                stage.command.extend(added.command);
                stage.texts.extend(added.texts);
                stage.users.extend(added.users);
                stage.entry_point = added.entry_point.or(stage.entry_point.take());
                stage.folder.push(added.folder);
            }
        }
    }

    /// What an instruction adds to its stage.
    fn effects(&self, instruction: Instruction<'_>) -> Stage {
        let mut added = Stage::default();
        let mut add_command = |command: &Command<'_>| {
            let (words, span) = self.words(command);
            added.command.extend(words.into_iter().map(|word| (word, self.line_of(span.start))));
        };
        match instruction {
            Instruction::Entrypoint(entry) => {
                add_command(&entry.arguments);
                let (words, span) = self.words(&entry.arguments);
                let calls = match &entry.arguments {
                    Command::Shell(line) => shell::calls(&self.with_plain_values(&self.joined(line.value))),
                    _ => shell::calls_of_words(words),
                };
                added.entry_point = Some(Run { calls, lines: self.line_of(span.start)..=self.line_of(span.end) });
            }
            Instruction::Cmd(cmd) => add_command(&cmd.arguments),
            Instruction::Env(env) => {
                let text = env.arguments.value.trim();
                added.environment = match text.split_once(char::is_whitespace).filter(|(name, _)| !name.contains('=')) {
                    Some((name, value)) => vec![(name.into(), self.expanded(value.trim().trim_matches('"')))],
                    None => self.pairs(text).into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
                };
                // An argument that the build is not given is empty.
                added.environment.iter_mut().for_each(|(_, value)| *value = expand(value, &|_| Some("")));
            }
            Instruction::User(user) => {
                let (name, line) = (self.expanded(user.arguments.value.trim()), self.line_of(user.user.span.start));
                added.users.extend(name.split(':').next().map(|name| (name.into(), line)));
            }
            Instruction::Workdir(folder) => added.folder = self.in_image(folder.arguments.value.trim()).into(),
            Instruction::Run(run) => {
                let (mut calls, text, lines) = self.script(&run);
                calls.iter_mut().flat_map(|call| &mut call.words).for_each(|word| *word = self.expanded(word));
                (added.runs, added.texts) = (vec![Run { calls, lines }], vec![text]);
            }
            Instruction::Add(AddInstruction { options, src, dest, .. })
            | Instruction::Copy(CopyInstruction { options, src, dest, .. }) => {
                let (is_own, destination) =
                    (options.iter().all(|it| it.name.value != "from"), self.in_image(&dest.value));
                for source in src {
                    let (source, is_own) = match source {
                        Source::Path(path) => (self.expanded(&path.value), is_own && !path.value.contains("://")),
                        Source::HereDoc(document) => {
                            added.texts.push(document.value.into());
                            (String::new(), false)
                        }
                        _ => continue,
                    };
                    added.copies.push(Copied { source, destination: destination.clone(), is_own });
                }
            }
            _ => {}
        }
        added
    }

    fn words(&self, command: &Command<'_>) -> (Vec<String>, Range<usize>) {
        match command {
            Command::Exec(words) => {
                (words.value.iter().map(|word| word.value.to_string()).collect(), words.span.clone())
            }
            Command::Shell(line) => (shlex::split(&self.joined(line.value)).unwrap_or_default(), line.span.clone()),
            _ => Default::default(),
        }
    }

    /// The calls of a `RUN`, its text and its lines.
    fn script(&self, run: &RunInstruction<'_>) -> (Vec<shell::Call>, String, RangeInclusive<u32>) {
        let (words, span) = self.words(&run.arguments);
        let lines = |end: usize| self.line_of(run.run.span.start)..=self.line_of(end);
        match (&run.arguments, run.here_docs.first()) {
            (Command::Shell(_), Some(document)) => {
                let script = self.with_plain_values(&document.value);
                let calls = match words.first().is_none_or(|word| word.starts_with(['#', '>'])) {
                    true => shell::calls_of_file(&script),
                    false => shell::calls_of_program(&words.join(" "), &script),
                };
                (calls, document.value.to_string(), lines(document.span.end))
            }
            (Command::Shell(line), None) => {
                let document = self.documents.get(&run.run.span.start).map_or("", String::as_str);
                let text = self.joined(line.value) + document;
                let mut calls = shell::calls(&self.with_plain_values(&text));
                if calls.last().is_some_and(|call| matches!(call.name(), "sh" | "bash")) {
                    calls.extend(shell::calls(document.rsplit_once('\n').map_or("", |(script, _)| script)));
                }
                (calls, text, lines(span.end + document.len()))
            }
            _ => (shell::calls_of_words(words.clone()), words.join(" "), lines(span.end)),
        }
    }
}

/// `text` with `$NAME`, `${NAME}` and `${NAME:-default}` replaced where they are known.
fn expand<'v>(text: &str, value_of: &dyn Fn(&str) -> Option<&'v str>) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let bare = || part.split_at(part.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(part.len()));
        let (inside, rest) = part.strip_prefix('{').and_then(|part| part.split_once('}')).unwrap_or_else(bare);
        let value = match inside.split_once(":-") {
            Some((name, default)) => value_of(name).filter(|value| !value.is_empty()).or(Some(default)),
            None => value_of(inside).filter(|_| !inside.is_empty()),
        };
        match value.filter(|value| expanded.len() + value.len() < MAX_VALUE_BYTES) {
            Some(value) => expanded.extend([value, rest]),
            None => expanded.extend(["$", part]),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use rolecall_engine::Settings;

    use super::*;

    fn read(text: &str) -> Dockerfile {
        parse(text, Path::new("Dockerfile").into())
    }

    fn programs(stage: &Stage) -> Vec<String> {
        let describe =
            |run: &Run| Vec::from_iter(run.calls.iter().map(|call| format!("{} {:?}", call.name(), run.lines)));
        stage.runs.iter().flat_map(describe).collect()
    }

    #[test]
    fn every_form_of_an_instruction_is_read() {
        let text = "FROM base\ncopy --chown=1001 \\\n  a b ${HOME}/roles/\nADD [\"c d\", \"/e\"]\nCOPY --from=other f /f\n\
                    # ENV ANSIBLE_JINJA2_NATIVE=true\nRUN cat <<END >ansible.cfg\nhash_behaviour = merge\nCOPY no no\nEND\n\
                    WORKDIR in\nCOPY g h\nRUN a \\\n # b\n && c\nRUN [\"d\"]\nRUN <<END\ne\nEND\nRUN bash <<END\nf\nEND";
        for text in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let (dockerfile, mut settings) = (read(&text), Settings::default());
            let own = dockerfile.last.copies.iter().filter(|copied| copied.is_own);
            let copies: Vec<_> = own.map(|copied| format!("{} > {}", copied.source, copied.destination)).collect();
            assert_eq!(
                copies,
                ["a > /opt/ansible/roles/", "b > /opt/ansible/roles/", "c d > /e", "g > /opt/ansible/in/h"]
            );
            let expected = ["cat 7..=10", "a 13..=15", "c 13..=15", "d 16..=16", "sh 17..=19", "e 17..=19"];
            assert_eq!(programs(&dockerfile.last), [&expected[..], &["bash 20..=22", "f 20..=22"]].concat());
            dockerfile.add_settings(&mut settings);
            assert!(settings.merge_hashes && !settings.template.native_types && dockerfile.fault.is_none());
        }
    }

    #[test]
    fn the_last_stage_takes_over_only_from_the_one_that_it_stands_on() {
        let dockerfile = read(
            "ARG TAG=slim\nFROM golang AS tools\nRUN go\nFROM rolecall:${TAG} AS Base\nARG TAG\nARG UNSET\n\
             ENV A=\"$TAG ${UNSET}x\" B=${UNSET:-b}\nRUN a\nFROM base\nENV C ${HOME}/$B\n",
        );
        assert_eq!((&*dockerfile.last.base, programs(&dockerfile.last)), ("rolecall:slim", vec!["a 8..=8".into()]));
        assert_eq!(["A", "B", "C"].map(|name| dockerfile.variable(name).unwrap()), ["slim x", "b", "/opt/ansible/b"]);
    }
}
