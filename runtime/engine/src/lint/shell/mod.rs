//! Finds the programs that a shell script starts, without running it.

mod tokens;

use std::collections::HashSet;

use tokens::{MAX_DEPTH, Scanner, Token};

/// What stands in a word for text that only a run knows.
pub const UNKNOWN: &str = "${_}";
const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];
/// What bash does itself.
const BUILT_INS: &str = ". : [ alias bg break builtin caller cd command continue declare dirs disown echo enable eval \
    exec exit export false fg getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray readonly \
    return set shift shopt source test times trap true type typeset ulimit umask unalias unset wait";
/// The reserved words that a command follows.
const LEADING_WORDS: [&str; 11] = ["then", "else", "elif", "do", "done", "while", "until", "time", "!", "{", "}"];
/// The programs that start another, each with its options that take a value, and its number of arguments before that.
const WRAPPERS: [(&str, &[&str], usize); 8] = [
    ("command", &[], 0),
    ("env", &["-u", "-C"], 0),
    ("exec", &["-a"], 0),
    ("nice", &["-n"], 0),
    ("nohup", &[], 0),
    ("sudo", &["-u", "-g"], 0),
    ("timeout", &["-s", "-k"], 1),
    ("xargs", &["-I", "-n", "-P", "-d", "-L", "-a", "-s", "-E"], 0),
];

/// One start of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The program and its arguments, without quotes. A word with a `$` in it is not wholly known.
    pub words: Vec<String>,
    /// Whether it is in a branch, which may never be taken.
    pub is_conditional: bool,
}

impl Call {
    /// The program as it is written.
    pub fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// The program without its folder.
    pub fn name(&self) -> &str {
        self.program().rsplit('/').next().unwrap_or_default()
    }

    /// Its arguments.
    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }
}

/// The calls of a script, apart from those whose failure it passes over or whose program it asks for first.
pub fn calls(script: &str) -> Vec<Call> {
    let mut reader = Reader::default();
    reader.script(Scanner::new(script).tokens(0), false);
    reader.finish()
}

/// The calls of a command that no shell reads.
pub fn calls_of_words(words: Vec<String>) -> Vec<Call> {
    let mut reader = Reader::default();
    reader.command(&words, false);
    reader.finish()
}

/// The calls of `program` when it is given `script`.
pub fn calls_of_program(program: &str, script: &str) -> Vec<Call> {
    let mut found = calls_of_words(program.split_whitespace().map(str::to_owned).collect());
    if found.last().is_some_and(|call| SHELLS.contains(&call.name())) {
        found.extend(calls(script));
    }
    found
}

/// The calls of an executable file with this text.
pub fn calls_of_file(text: &str) -> Vec<Call> {
    let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    calls_of_program(interpreter.unwrap_or("sh"), text)
}

/// The words that end the here-documents which `line` opens.
pub fn here_document_delimiters(line: &str) -> Vec<String> {
    let mut scanner = Scanner::new(line);
    scanner.tokens(0);
    scanner.delimiters
}

fn is_built_in(name: &str) -> bool {
    BUILT_INS.split_whitespace().any(|known| known == name)
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|it| it.is_alphanumeric() || "_+[]".contains(it)))
}

#[derive(Default)]
struct Reader {
    calls: Vec<Call>,
    /// The script's functions, and the programs that it asks for before it uses them.
    excused: HashSet<String>,
    depth: usize,
}

impl Reader {
    fn finish(mut self) -> Vec<Call> {
        self.calls.retain(|call| !self.excused.contains(call.name()));
        self.calls
    }

    fn script(&mut self, tokens: Vec<Token>, is_conditional: bool) {
        let mut tokens = tokens.into_iter().chain([Token::Operator("\n")]).peekable();
        let (mut words, mut branches) = (Vec::<String>::new(), usize::from(is_conditional));
        // Where the calls of the last command start, if `||` follows it.
        let mut before_or = None;
        while let Some(token) = tokens.next() {
            let mut skip_through = |is_end: &dyn Fn(&Token) -> bool| drop(tokens.find(is_end));
            let is_word = |token: &Token, text: &str| matches!(token, Token::Word(word) if word == text);
            let ends_pattern = |token: &Token| *token == Token::Operator(")");
            match token {
                Token::Nested(inner) => self.script(inner, branches > 0),
                Token::Word(word) if !words.is_empty() => words.push(word),
                Token::Word(word) => match word.as_str() {
                    "if" => branches += 1,
                    "fi" | "esac" => branches = branches.saturating_sub(1),
                    "case" => {
                        branches += 1;
                        skip_through(&ends_pattern);
                    }
                    "for" | "select" => skip_through(&|token| is_word(token, "do")),
                    "[[" => skip_through(&|token| is_word(token, "]]")),
                    "function" => {
                        if let Some(Token::Word(name)) = tokens.next() {
                            self.excused.insert(name);
                        }
                    }
                    _ if LEADING_WORDS.contains(&word.as_str()) || is_assignment(&word) => {}
                    _ => words.push(word),
                },
                Token::Operator("(") if words.len() == 1 => self.excused.extend(words.pop()),
                Token::Operator(operator) => {
                    if let Some(name) = words.first() {
                        let first = before_or.take();
                        // The command before is optional if this one makes up for it.
                        if let Some(first) = first.filter(|_| !is_built_in(name) || matches!(&**name, "true" | ":")) {
                            self.calls.truncate(first);
                        }
                        before_or = (operator == "||").then_some(self.calls.len());
                        self.command(&std::mem::take(&mut words), branches > 0 || first.is_some());
                    }
                    if operator == ";;" {
                        while tokens.next_if(|token| !is_word(token, "esac") && !ends_pattern(token)).is_some() {}
                    }
                }
            }
        }
    }

    fn command(&mut self, words: &[String], is_conditional: bool) {
        let call = Call { words: words.to_vec(), is_conditional };
        let (name, arguments) = (call.name(), call.arguments());
        let is_question = matches!(name, "which" | "type" | "hash")
            || (name == "command" && arguments.first().is_some_and(|option| option.eq_ignore_ascii_case("-v")));
        if is_question {
            return self.excused.extend(arguments.iter().cloned());
        }
        // A name that is not known, or no name at all, is the remains of a template.
        let is_name = |letter: char| letter.is_alphanumeric() || "._+-".contains(letter);
        if self.depth >= MAX_DEPTH || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_name) {
            return;
        }
        if !is_built_in(call.program()) {
            self.calls.push(call.clone());
        }
        self.depth += 1;
        if let Some((_, valued, count)) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == name) {
            let mut rest = arguments;
            while let Some(word) = rest.first().filter(|word| word.starts_with('-') || is_assignment(word)) {
                rest = rest.get(1 + usize::from(valued.contains(&word.as_str()))..).unwrap_or_default();
            }
            self.command(rest.get(*count..).unwrap_or_default(), is_conditional);
        } else if SHELLS.contains(&name) {
            let is_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
            match arguments.iter().skip_while(|word| !is_c(word)).find(|word| !word.starts_with('-')) {
                Some(script) => self.script(Scanner::new(script).tokens(0), is_conditional),
                None => {
                    let file = arguments.iter().position(|word| word.contains('/'));
                    self.command(file.map_or(&[], |file| &arguments[file..]), is_conditional);
                }
            }
        }
        self.depth -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn programs(script: &str) -> String {
        let describe = |call: &Call| format!("{}{}", call.program(), if call.is_conditional { "?" } else { "" });
        Vec::from_iter(calls(script).iter().map(describe)).join(" ")
    }

    #[test]
    fn every_program_is_found_and_nothing_else() {
        for (script, expected) in [
            ("A=1 a x | b 2>&1 >out && /bin/c; (d) & echo e # f", "a b /bin/c d"),
            ("x=\"$(a \"$(b)\") `c`\" && echo '$(d)' $((1 + 2)) ${e:-f g}", "b a c"),
            ("a <<-'END' | b\n\tc\n\tEND\nd <<< e \\\n f", "a b d"),
            ("if [[ -n $a && b ]]; then c; else d; fi; for e in f g; do h; done", "c? d? h"),
            ("case $a in\n b|c) d;;\n *) e\n;;\nesac\nf", "d? e? f"),
            ("f() { a; }\nfunction g {\n b\n}\nf; g; list=(c d)", "a b"),
            ("env A=1 timeout -s KILL 5 a; xargs -I {} b; bash -ec -- 'c | d'", "env timeout a xargs b bash c d"),
            ("a || true; b || exit 1; c || d", "b d?"),
            ("command -v a >/dev/null && a; $TOOL b; ${HOME}/c.sh; diff <(d) e", "${HOME}/c.sh d diff"),
            ("a \"open", "a"),
        ] {
            assert_eq!(programs(script), expected, "{script}");
        }
    }

    #[test]
    fn a_file_is_read_as_a_script_only_if_a_shell_runs_it() {
        let names = |text| Vec::from_iter(calls_of_file(text).iter().map(|call| call.name().to_owned()));
        assert_eq!(names("#!/usr/bin/env python3\nimport os\n"), ["env", "python3"]);
        assert_eq!(names("#!/bin/bash -e\njq .\n"), ["bash", "jq"]);
    }

    #[test]
    fn nesting_without_end_is_cut_off() {
        assert_eq!(programs(&"$( ".repeat(100_000)), "");
        assert_eq!(calls(&"env ".repeat(1_000)).len(), MAX_DEPTH);
    }
}
