//! Bridges the gaps between Jinja2's grammar and minijinja's, without moving anything to another line.
//!
//! The result is two texts of the same length. One is parsed. The other keeps the literals, names and signs that the
//! parser would refuse or read differently, and lowering takes those from it by position.

use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::{Kind, Syntax, parse_error};
use crate::python::strings::is_space;
use crate::{Error, limits};

/// What `{% print a %}` and `{% do a %}` are made to call, since minijinja knows only `{% do f() %}`.
pub(super) const PRINT: &str = "__print__";
pub(super) const DO: &str = "__do__";
/// The filter that stands for calling another filter's result, as in `a | attr('b')()`.
pub(super) const CALL: &str = "__call__";

/// The longest run of digits that surely fits the parser's 128 bits.
const PARSED_DIGITS: usize = 38;

pub(super) struct Prepared {
    pub text: String,
    pub parsed: String,
}

type Tag<'a> = [(Token<'a>, Span)];

/// The changes to make, by position in the source.
#[derive(Default)]
struct Edits {
    /// Replacements of equal length, in the parsed text alone.
    masks: Vec<(usize, &'static str)>,
    insertions: Vec<(usize, String)>,
}

pub(super) fn range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

/// Whether `text` has a tag that is opened and closed, which is how Ansible tells a templated conditional.
pub(crate) fn has_complete_tag(text: &str) -> bool {
    let has_comment = text.split_once("{#").is_some_and(|(_, rest)| rest.contains("#}"));
    has_comment
        || tokenize(&mask_literals(text), false, SyntaxConfig::default())
            .map_while(Result::ok)
            .any(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd))
}

pub(super) fn prepare(
    source: &str,
    syntax: &Syntax,
    config: &SyntaxConfig,
    kind: Kind,
) -> Result<Prepared, (Error, u32)> {
    let mut text = source.replace("\r\n", "\n").replace('\r', "\n");
    if kind == Kind::Inline && text.contains('\\') && text.contains(syntax.openers()[0]) {
        text = double_backslashes(&text, syntax, config)?;
    }
    let mut parsed = mask_literals(&text);
    let mut edits = Edits::default();
    let mut tag = Vec::new();
    let mut branches = Vec::new();
    for token in tokenize(&parsed, false, config.clone()) {
        let (token, span) = token.map_err(|error| parse_error(&error))?;
        match token {
            Token::TemplateData(_) | Token::VariableStart | Token::BlockStart => tag.clear(),
            Token::VariableEnd | Token::BlockEnd => {
                let is_statement = matches!(token, Token::BlockEnd);
                if is_statement {
                    count_branches(&tag, &mut branches);
                }
                check_chains(&tag, branches.iter().sum())?;
                edits.mend_operators(&tag, is_statement);
                if is_statement {
                    edits.mend_statement(&tag)
                } else {
                    edits.bracket_tuple(&tag)
                }
                tag.clear();
            }
            _ => tag.push((token, span)),
        }
    }
    check_chains(&tag, 0)?;
    drop(tag);
    for (at, mask) in edits.masks {
        parsed.replace_range(at..at + mask.len(), mask);
    }
    edits.insertions.sort_by_key(|(at, _)| *at);
    Ok(Prepared { text: insert(&text, &edits.insertions), parsed: insert(&parsed, &edits.insertions) })
}

fn insert(text: &str, insertions: &[(usize, String)]) -> String {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, insertion) in insertions {
        result.extend([&text[copied..*at], insertion]);
        copied = *at;
    }
    result + &text[copied..]
}

/// Hides the escapes, the huge integers and the spaces beyond ASCII's that minijinja's lexer refuses.
fn mask_literals(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let (mut previous, mut digits, mut in_word) = (' ', 0, false);
    for character in text.chars() {
        in_word = (character.is_alphabetic() || character == '_') || (in_word && character.is_ascii_digit());
        digits = if character.is_ascii_digit() && !in_word { digits + 1 } else { 0 };
        if digits == PARSED_DIGITS + 1 {
            masked.replace_range(masked.len() - PARSED_DIGITS.., &"0".repeat(PARSED_DIGITS));
        }
        let hidden = digits > PARSED_DIGITS;
        let escaped = previous == '\\' && matches!(character, 'x' | 'u' | 'U' | '0'..='9');
        match character {
            _ if hidden => masked.push('0'),
            _ if escaped => masked.push('n'),
            _ if is_space(character) && !character.is_ascii_whitespace() => {
                masked.extend(std::iter::repeat_n(' ', character.len_utf8()));
            }
            _ => masked.push(character),
        }
        previous = character;
    }
    masked
}

/// Ansible doubles the backslashes of the strings inside `{{ }}`, so that YAML's escapes are the only ones. It does so
/// by joining the lexer's tokens, which loses one more final newline.
fn double_backslashes(text: &str, syntax: &Syntax, config: &SyntaxConfig) -> Result<String, (Error, u32)> {
    let mut insertions = Vec::new();
    let mut in_variable = false;
    for token in tokenize(&mask_literals(text), false, config.clone()) {
        match token.map_err(|error| parse_error(&error))? {
            (Token::VariableStart, _) => in_variable = true,
            (Token::VariableEnd, _) => in_variable = false,
            (Token::String(_), span) if in_variable => {
                let found = text[range(span)].match_indices('\\');
                insertions.extend(found.map(|(at, _)| (range(span).start + at, "\\".to_owned())));
            }
            _ => {}
        }
    }
    Ok(insert(text.strip_suffix('\n').filter(|_| !syntax.keep_trailing_newline).unwrap_or(text), &insertions))
}

/// Keeps the number of `elif`s of each open `if`, since the parser nests them.
fn count_branches(tag: &Tag<'_>, branches: &mut Vec<usize>) {
    match (tag.first(), branches.last_mut()) {
        (Some((Token::Ident("if"), _)), _) => branches.push(0),
        (Some((Token::Ident("elif"), _)), Some(count)) => *count += 1,
        (Some((Token::Ident("endif"), _)), _) => drop(branches.pop()),
        _ => {}
    }
}

/// Bounds the depth of the tree before anything recurses over it.
fn check_chains(tag: &Tag<'_>, branches: usize) -> Result<(), (Error, u32)> {
    // For each open bracket: the chain so far, and the deepest finished item.
    let mut outer = Vec::new();
    let (mut chain, mut deepest) = (branches, 0);
    for (token, span) in tag {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                outer.push((chain + 1, deepest));
                (chain, deepest) = (0, 0);
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let (outer_chain, outer_deepest) = outer.pop().unwrap_or_default();
                (chain, deepest) = (outer_chain + chain.max(deepest), outer_deepest);
            }
            Token::Comma => (chain, deepest) = (0, deepest.max(chain)),
            Token::Ident("not" | "and" | "or" | "if" | "is" | "in") => chain += 1,
            _ if ends_operand(token) => {}
            _ => chain += 1,
        }
        if chain + outer.len() > limits::CHAIN_LENGTH {
            let message = format!("the template passed the limit on chain length, {} operators", limits::CHAIN_LENGTH);
            return Err((Error::limit(message), span.start_line.into()));
        }
    }
    Ok(())
}

fn ends_operand(token: &Token<'_>) -> bool {
    match token {
        Token::Ident(word) => !matches!(*word, "not" | "and" | "or" | "if" | "else" | "in"),
        Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_) => true,
        other => matches!(other, Token::ParenClose | Token::BracketClose | Token::BraceClose),
    }
}

/// The index of the first token outside all brackets that is `wanted`.
fn find_outside_brackets(tokens: &Tag<'_>, wanted: impl Fn(&Token<'_>) -> bool) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|(token, _)| {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ => {}
        }
        depth == 0 && wanted(token)
    })
}

/// Whether `tokens` end with a filter and its arguments.
fn ends_with_filter_call(tokens: &Tag<'_>) -> bool {
    let mut depth = 0;
    let opening = tokens.iter().rposition(|(token, _)| {
        depth += i32::from(matches!(token, Token::ParenClose)) - i32::from(matches!(token, Token::ParenOpen));
        depth == 0
    });
    let mut before = &tokens[..opening.unwrap_or_default()];
    while let [rest @ .., (Token::Dot, _), (Token::Ident(_), _)] = before {
        before = rest;
    }
    matches!(before, [.., (Token::Pipe, _), (Token::Ident(_), _)])
}

impl Edits {
    fn surround(&mut self, tokens: &Tag<'_>, opening: String) {
        if let (Some((_, first)), Some((_, last))) = (tokens.first(), tokens.last()) {
            self.insertions.extend([(range(*first).start, opening), (range(*last).end, ")".to_owned())]);
        }
    }

    /// `a, b` becomes `(a, b)`.
    fn bracket_tuple(&mut self, tokens: &Tag<'_>) {
        if find_outside_brackets(tokens, |token| matches!(token, Token::Comma)).is_some() {
            self.surround(tokens, "(".to_owned());
        }
    }

    /// A unary `+` is parsed as `-`, and a sign after a test's name is an operator, never the start of an argument.
    fn mend_operators(&mut self, tag: &Tag<'_>, is_statement: bool) {
        let tokens = tag.get(usize::from(is_statement)..).unwrap_or_default();
        for (index, (token, span)) in tokens.iter().enumerate() {
            match (&tokens[..index], token) {
                (
                    [.., (Token::Ident("is"), _), (Token::Ident(_), _)]
                    | [.., (Token::Ident("is"), _), (Token::Ident("not"), _), (Token::Ident(_), _)],
                    Token::Plus | Token::Minus,
                ) => self.insertions.push((range(*span).start, "()".to_owned())),
                (before @ [.., (Token::ParenClose, _)], Token::ParenOpen) if ends_with_filter_call(before) => {
                    self.insertions.push((range(*span).start, format!("|{CALL}")));
                }
                (before, Token::Plus) if !before.last().is_some_and(|(token, _)| ends_operand(token)) => {
                    self.masks.push((range(*span).start, "-"));
                }
                _ => {}
            }
        }
    }

    fn mend_statement(&mut self, tag: &Tag<'_>) {
        let [(Token::Ident(keyword), keyword_span), rest @ ..] = tag else { return };
        let rest = match rest {
            [rest @ .., (Token::Colon, colon)] if !keyword.starts_with("end") => {
                self.masks.push((range(*colon).start, " "));
                rest
            }
            _ => rest,
        };
        match (*keyword, rest) {
            ("if" | "elif", _) => self.bracket_tuple(rest),
            ("do", _) => self.surround(rest, format!(" {DO}(")),
            ("print", _) => {
                self.masks.push((range(*keyword_span).start, "do   "));
                self.surround(rest, format!(" {PRINT}("));
            }
            ("for", _) => {
                let start = find_outside_brackets(rest, |token| matches!(token, Token::Ident("in")));
                let items = start.map_or(&[][..], |start| &rest[start + 1..]);
                let end = find_outside_brackets(items, |token| matches!(token, Token::Ident("if" | "recursive")));
                self.bracket_tuple(&items[..end.unwrap_or(items.len())]);
            }
            ("with", [(Token::Ident(_), _), (Token::Comma, _), ..]) => {
                let names = find_outside_brackets(rest, |token| matches!(token, Token::Assign));
                self.bracket_tuple(&rest[..names.unwrap_or_default()]);
            }
            // minijinja reserves these names everywhere.
            ("macro", [_, parameters @ ..]) => {
                for pair in parameters.windows(2) {
                    if let [(Token::ParenOpen | Token::Comma, _), (Token::Ident("self" | "loop"), name)] = pair {
                        self.masks.push((range(*name).start, "_"));
                    }
                }
            }
            ("set", [(Token::Ident("self" | "loop"), name), ..]) => self.masks.push((range(*name).start, "_")),
            _ => {}
        }
    }
}
