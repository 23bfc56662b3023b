//! `tar --transform`: the `s` commands of `sed`, applied to members' names.

use std::sync::Arc;

use rolecall_template::regex::{Flags, Regex};

use crate::builtin::support::{OrFail, Step, fail};

/// POSIX's classes of characters, as ranges.
const CLASSES: [(&str, &str); 7] = [
    ("[:alpha:]", "a-zA-Z"),
    ("[:digit:]", "0-9"),
    ("[:alnum:]", "a-zA-Z0-9"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
    ("[:space:]", r"\s"),
];

/// What a name is the name of, by the flag that leaves it alone.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Member = b'R' as isize,
    SymbolicLinkTarget = b'S' as isize,
    HardLinkTarget = b'H' as isize,
}

pub(super) struct Rename {
    pattern: Arc<Regex>,
    replacement: String,
    flags: String,
}

impl Rename {
    /// Reads commands such as `s/^app-1.2/app/;s,old,new,g`.
    pub(super) fn parse(script: &str) -> Step<Vec<Self>> {
        let (mut renames, mut rest) = (Vec::new(), script);
        while !rest.is_empty() {
            let mut characters = rest.chars();
            let delimiter = (characters.next() == Some('s')).then(|| characters.next()).flatten();
            let parts = delimiter.and_then(|delimiter| {
                let (pattern, tail) = take_until(characters.as_str(), delimiter)?;
                Some((pattern, take_until(tail, delimiter)?))
            });
            let Some((pattern, (replacement, tail))) = parts else {
                return fail(format!("Invalid transform expression: {script}"));
            };
            let (flags, tail) = tail.split_once(';').unwrap_or((tail, ""));
            if let Some(flag) = flags.chars().find(|flag| !"gixrRsShH".contains(*flag)) {
                return fail(format!("the flag '{flag}' in the transform expression {script} is not supported"));
            }
            let options = Flags { ignore_case: flags.contains('i'), ..Flags::default() };
            renames.push(Self {
                pattern: Regex::compile(&python_pattern(&pattern, flags.contains('x')), options)
                    .or_fail(format_args!("Invalid transform expression: {script}"))?,
                replacement: python_replacement(&replacement),
                flags: flags.into(),
            });
            rest = tail;
        }
        Ok(renames)
    }

    pub(super) fn apply(&self, name: String, subject: Subject) -> Step<String> {
        if self.flags.contains(char::from(subject as u8)) {
            return Ok(name);
        }
        Ok(self.pattern.substitute(&name, &self.replacement, usize::from(!self.flags.contains('g')))?.0)
    }
}

/// The text up to the first `delimiter` that has no backslash before it, and what follows that.
fn take_until(text: &str, delimiter: char) -> Option<(String, &str)> {
    let (mut taken, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            character if character == delimiter => return Some((taken, characters.as_str())),
            '\\' => match characters.next()? {
                escaped if escaped == delimiter => taken.push(escaped),
                escaped => taken.extend(['\\', escaped]),
            },
            character => taken.push(character),
        }
    }
}

/// In a basic expression it is the backslash that makes these characters special.
fn python_pattern(pattern: &str, is_extended: bool) -> String {
    const SWAPPED: &str = "(){}+?|";
    let pattern = CLASSES.iter().fold(pattern.to_owned(), |pattern, (class, range)| pattern.replace(class, range));
    let (mut converted, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some(escaped)) if !is_extended && SWAPPED.contains(escaped) => converted.push(escaped),
            (_, Some(escaped)) => converted.extend(['\\', escaped]),
            _ if !is_extended && SWAPPED.contains(character) => converted.extend(['\\', character]),
            _ => converted.push(character),
        }
    }
    converted
}

fn python_replacement(replacement: &str) -> String {
    let (mut converted, mut characters) = (String::new(), replacement.chars());
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some('&')) => converted.push('&'),
            (_, Some(digit @ '0'..='9')) => converted += &format!(r"\g<{digit}>"),
            (_, Some(escaped)) => converted.extend(['\\', escaped]),
            ('&', None) => converted.push_str(r"\g<0>"),
            _ => converted.push(character),
        }
    }
    converted
}
