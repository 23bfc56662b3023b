//! Rewrites a Python pattern in the syntax of `fancy_regex`, and refuses what Python refuses.
//!
//! Every literal is written escaped and every flag but case is applied here, so no difference of syntax gets through.

use super::{Flags, Groups, invalid};
use crate::Result;

type Parsed<T> = std::result::Result<T, String>;

/// The flags in force inside one group.
#[derive(Clone, Copy)]
struct Mode {
    flags: Flags,
    verbose: bool,
    ascii: bool,
}

/// What a repeat would apply to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Nothing,
    Item,
    Repeat,
}

enum ClassItem {
    Character(char),
    Set(String),
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    groups: Groups,
    mode: Mode,
    /// For each open group, the mode outside it and its number if it captures.
    open: Vec<(Mode, Option<usize>)>,
    final_newline: bool,
}

/// `final_newline` says whether the text to search may end in a newline, before which `$` also matches.
pub(super) fn translate(pattern: &str, flags: Flags, final_newline: bool) -> Result<(String, Groups)> {
    let mode = Mode { flags, verbose: false, ascii: false };
    let mut translator = Translator {
        rest: pattern,
        output: String::new(),
        groups: Groups::default(),
        mode,
        open: Vec::new(),
        final_newline,
    };
    translator.run().map_err(|cause| invalid(pattern, cause))?;
    let case = if translator.mode.flags.ignore_case { "(?i)" } else { "" };
    Ok(([case, &translator.output].concat(), translator.groups))
}

pub(super) enum NumericEscape {
    Character(char),
    Group(usize),
}

/// Takes the digits after a backslash: octal if there are three, after a zero or in a class, else a group.
pub(super) fn numeric_escape(rest: &mut &str, in_class: bool) -> Option<NumericEscape> {
    let octal = rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    let is_character = in_class || octal == 3 || rest.starts_with('0');
    let digits;
    (digits, *rest) =
        rest.split_at(if is_character { octal } else { rest.bytes().take(2).take_while(u8::is_ascii_digit).count() });
    if is_character {
        u8::from_str_radix(digits, 8).ok().map(|code| NumericEscape::Character(code.into()))
    } else {
        digits.parse().ok().map(NumericEscape::Group)
    }
}

pub(super) fn control_escape(letter: char) -> Option<char> {
    "abfnrtv".find(letter).map(|index| char::from(b"\x07\x08\x0c\n\r\t\x0b"[index]))
}

fn literal(character: char) -> String {
    if character.is_alphanumeric() { character.into() } else { format!(r"\x{{{:x}}}", u32::from(character)) }
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let text;
        (text, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("missing {end}"))?;
        Ok(text)
    }

    fn run(&mut self) -> Parsed<()> {
        let mut last = Last::Nothing;
        while let Some(character) = self.next() {
            let flags = self.mode.flags;
            let (text, kind) = match character {
                ' ' | '\t'..='\r' if self.mode.verbose => continue,
                '#' if self.mode.verbose => {
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                    continue;
                }
                '(' if self.take("?#") => (self.until(')').map(|_| String::new())?, last),
                '(' if self.take("?P=") => {
                    let name = self.until(')')?;
                    (self.reference(self.named_group(name)?)?, Last::Item)
                }
                '(' => (self.open_group()?, Last::Nothing),
                ')' => {
                    self.mode = self.open.pop().ok_or("unbalanced parenthesis")?.0;
                    (")".into(), Last::Item)
                }
                '|' => ("|".into(), Last::Nothing),
                '^' => (if flags.multiline { "(?m:^)" } else { r"\A" }.into(), Last::Nothing),
                '$' if flags.multiline => ("(?m:$)".into(), Last::Nothing),
                '$' => (if self.final_newline { r"(?=\n?\z)" } else { r"\z" }.into(), Last::Nothing),
                '.' => (if flags.dot_all { "(?s:.)" } else { "." }.into(), Last::Item),
                '[' => (self.class()?, Last::Item),
                '\\' => self.escape()?,
                '*' | '+' | '?' => (self.repeat(character.into(), last)?, Last::Repeat),
                '{' => match self.bounds()? {
                    Some(bounds) => (self.repeat(bounds, last)?, Last::Repeat),
                    None => (literal('{'), Last::Item),
                },
                _ => (literal(character), Last::Item),
            };
            self.output.push_str(&text);
            last = kind;
        }
        if self.open.is_empty() { Ok(()) } else { Err("missing ), unterminated subpattern".into()) }
    }

    fn repeat(&mut self, mut text: String, last: Last) -> Parsed<String> {
        match last {
            Last::Nothing => return Err("nothing to repeat".into()),
            Last::Repeat => return Err("multiple repeat".into()),
            Last::Item => text.extend(["?", "+"].into_iter().find(|suffix| self.take(suffix))),
        }
        Ok(text)
    }

    /// The bounds of a repeat, unless the brace is a plain character.
    fn bounds(&mut self) -> Parsed<Option<String>> {
        let length = self.rest.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b',')).count();
        let (inside, after) = self.rest.split_at(length);
        let (low, high) = inside.split_once(',').unwrap_or((inside, inside));
        let Some(after) = after.strip_prefix('}').filter(|_| !inside.is_empty() && !high.contains(',')) else {
            return Ok(None);
        };
        self.rest = after;
        let number =
            |digits: &str| format!("0{digits}").parse::<u32>().map_err(|_| "the repetition number is too large");
        if !high.is_empty() && number(high)? < number(low)? {
            return Err("min repeat greater than max repeat".into());
        }
        Ok(Some(format!("{{{},{high}}}", number(low)?)))
    }

    fn named_group(&self, name: &str) -> Parsed<usize> {
        self.groups.names.get(name).copied().ok_or_else(|| format!("unknown group name '{name}'"))
    }

    fn reference(&self, group: usize) -> Parsed<String> {
        if group > self.groups.count || self.open.iter().any(|(_, open)| *open == Some(group)) {
            return Err(format!("invalid group reference {group}"));
        }
        Ok(format!(r"(?:\{group})"))
    }

    fn open_group(&mut self) -> Parsed<String> {
        let outside = self.mode;
        let mut number = None;
        let text = if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.take(kind)) {
            ["(", kind].concat()
        } else if self.take("?(") {
            let name = self.until(')')?;
            format!("(?({})", name.parse().or_else(|_| self.named_group(name))?)
        } else if self.rest.starts_with("?P<") || !self.take("?") {
            self.groups.count += 1;
            number = Some(self.groups.count);
            if self.take("?P<") {
                self.name_group()?;
            }
            "(".into()
        } else if self.inline_flags()? {
            if self.mode.flags.ignore_case { "(?i:" } else { "(?-i:" }.into()
        } else {
            return Ok(String::new());
        };
        self.open.push((outside, number));
        Ok(text)
    }

    fn name_group(&mut self) -> Parsed<()> {
        let name = self.until('>')?;
        let is_word = name.chars().all(|character| character.is_alphanumeric() || character == '_');
        if !is_word || !name.starts_with(|first: char| !first.is_numeric()) {
            return Err(format!("bad character in group name '{name}'"));
        }
        match self.groups.names.insert(name.into(), self.groups.count) {
            Some(_) => Err(format!("redefinition of group name '{name}'")),
            None => Ok(()),
        }
    }

    /// Reads `i)` or `i-s:`, and says whether a group was opened.
    fn inline_flags(&mut self) -> Parsed<bool> {
        let (mut on, mut any) = (true, false);
        loop {
            match self.next().ok_or("unexpected end of pattern")? {
                'i' => self.mode.flags.ignore_case = on,
                'm' => self.mode.flags.multiline = on,
                's' => self.mode.flags.dot_all = on,
                'x' => self.mode.verbose = on,
                letter @ ('a' | 'u') if on => self.mode.ascii = letter == 'a',
                '-' if on => on = false,
                ':' => return Ok(true),
                ')' if on && any && self.output.is_empty() => return Ok(false),
                ')' if on && any => return Err("global flags not at the start of the expression".into()),
                other => return Err(format!("unknown extension or flag '{other}'")),
            }
            any = true;
        }
    }

    fn escape(&mut self) -> Parsed<(String, Last)> {
        const WORD: &str = "[0-9A-Za-z_]";
        let ascii_boundary = || format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))");
        let assertion = match self.rest.chars().next() {
            Some('A') => r"\A".into(),
            Some('Z') => r"\z".into(),
            Some('b') if self.mode.ascii => ascii_boundary(),
            Some('B') if self.mode.ascii => format!("(?!{})", ascii_boundary()),
            Some(letter @ ('b' | 'B')) => format!(r"\{letter}"),
            Some('0'..='9') => {
                return match numeric_escape(&mut self.rest, false).ok_or("bad octal escape")? {
                    NumericEscape::Character(character) => Ok((literal(character), Last::Item)),
                    NumericEscape::Group(group) => Ok((self.reference(group)?, Last::Item)),
                };
            }
            _ => return Ok((self.class_escape()?.into_text(), Last::Item)),
        };
        self.next();
        Ok((assertion, Last::Nothing))
    }

    /// An escape that means the same inside and outside a class.
    fn class_escape(&mut self) -> Parsed<ClassItem> {
        if self.rest.starts_with(|character: char| character.is_ascii_digit()) {
            return match numeric_escape(&mut self.rest, true) {
                Some(NumericEscape::Character(character)) => Ok(ClassItem::Character(character)),
                _ => Err("bad octal escape".into()),
            };
        }
        let letter = self.next().ok_or("bad escape (end of pattern)")?;
        let members = match (letter.to_ascii_lowercase(), self.mode.ascii) {
            ('d', true) => "0-9",
            ('d', false) => r"\d",
            ('s', true) => r"\t-\r\x20",
            ('s', false) => r"\s\x1c-\x1f",
            ('w', true) => "0-9A-Za-z_",
            ('w', false) => r"\p{L}\p{N}_",
            _ => {
                return self
                    .escaped_character(letter)
                    .map(ClassItem::Character)
                    .ok_or(format!(r"bad escape \{letter}"));
            }
        };
        Ok(ClassItem::Set(format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" })))
    }

    fn escaped_character(&mut self, letter: char) -> Option<char> {
        let length = match letter {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ if letter.is_ascii_alphabetic() => return control_escape(letter),
            _ => return Some(letter),
        };
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(length).filter(|(digits, _)| !digits.starts_with('+'))?;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    fn class_item(&mut self) -> Parsed<ClassItem> {
        match self.next().ok_or("unterminated character set")? {
            '\\' => self.class_escape(),
            character => Ok(ClassItem::Character(character)),
        }
    }

    fn class(&mut self) -> Parsed<String> {
        let opening = if self.take("^") { "[^" } else { "[" };
        let mut members = String::new();
        while members.is_empty() || !self.take("]") {
            let first = self.class_item()?;
            if self.rest.starts_with("-]") || !self.take("-") {
                members += &first.into_text();
                continue;
            }
            match (first, self.class_item()?) {
                (ClassItem::Character(low), ClassItem::Character(high)) if low <= high => {
                    members += &format!("{}-{}", literal(low), literal(high));
                }
                _ => return Err("bad character range".into()),
            }
        }
        Ok([opening, &members, "]"].concat())
    }
}

impl ClassItem {
    fn into_text(self) -> String {
        match self {
            Self::Character(character) => literal(character),
            Self::Set(set) => set,
        }
    }
}
