//! Task arguments written on one line: `key=value` pairs and free-form text.

use rolecall_template::{Error, Map, Result, Text, Value};

use crate::ArgSpec;

/// The only keys that are options inside a command; any other `key=value` is part of the command.
const COMMAND_OPTIONS: [&str; 8] =
    ["creates", "removes", "chdir", "executable", "warn", "stdin", "stdin_add_newline", "strip_empty_ends"];

/// A word with the white space after it.
struct Word<'a> {
    text: &'a str,
    gap: &'a str,
}

/// Splits at spaces and newlines that are outside quotes and Jinja's delimiters.
fn words(line: &str) -> Result<Vec<Word<'_>>> {
    let bytes = line.as_bytes();
    let is_gap = |byte: &u8| matches!(byte, b' ' | b'\n');
    let mut words = Vec::new();
    let mut at = bytes.iter().take_while(|byte| is_gap(byte)).count();
    while at < bytes.len() {
        let start = at;
        let mut quote = None;
        // How deep `{{`, `{%` and `{#` are open. They count once a word has ended, as `}}{{` leaves them as they were.
        let mut depths = [0_usize; 3];
        let mut counted = at;
        loop {
            match bytes.get(at) {
                Some(byte @ (b'"' | b'\'')) if at == start || bytes[at - 1] != b'\\' => {
                    quote = quote.map_or(Some(*byte), |open| (open != *byte).then_some(open));
                }
                Some(byte) if !is_gap(byte) => {}
                next => {
                    let piece = &line[std::mem::replace(&mut counted, at)..at];
                    for (depth, (open, close)) in depths.iter_mut().zip([("{{", "}}"), ("{%", "%}"), ("{#", "#}")]) {
                        *depth = (*depth + piece.matches(open).count()).saturating_sub(piece.matches(close).count());
                    }
                    if quote.is_none() && depths == [0; 3] {
                        break;
                    } else if next.is_none() {
                        let error = Error::syntax("the arguments have an unbalanced quote or Jinja block");
                        return Err(error.with_source_text(line[start..].lines().next().unwrap_or_default()));
                    }
                }
            }
            at += 1;
        }
        let end = at + bytes[at..].iter().take_while(|byte| is_gap(byte)).count();
        words.push(Word { text: &line[start..at], gap: &line[at..end] });
        at = end;
    }
    Ok(words)
}

/// `text` without one pair of quotes around it.
pub(crate) fn unquote(text: &str) -> &str {
    let inner = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.filter(|inner| !inner.ends_with('\\')).unwrap_or(text)
}

/// Replaces Python's escapes, such as `\n` and `\u00e9`. Any other backslash stays.
pub(crate) fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        let code =
            |digits: usize| Some((char::from_u32(u32::from_str_radix(after.get(1..=digits)?, 16).ok()?)?, digits + 1));
        let escape = match after.chars().next() {
            Some('x') => code(2),
            Some('u') => code(4),
            Some('U') => code(8),
            Some(letter) => {
                "\\'\"abfnrtv".find(letter).map(|index| (char::from(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[index]), 1))
            }
            None => None,
        };
        let (character, length) = escape.unwrap_or(('\\', 0));
        plain.push_str(before);
        plain.push(character);
        rest = &after[length..];
    }
    plain + rest
}

/// Reads `key=value` pairs. What is left over goes under [`ArgSpec::FREE_FORM`]. All of it has the origin and
/// the marks of `line`.
pub fn parse_key_values(line: &Text, is_command: bool) -> Result<Map> {
    let parse = |text: &str| Ok(Value::from(key_values(text, is_command)?).with_origin(line.origin()));
    Ok(line.parse_with(parse)?.as_map().cloned().unwrap_or_default())
}

fn key_values(line: &str, is_command: bool) -> Result<Map> {
    let mut arguments = Map::new();
    let mut free = String::new();
    let mut ends_with_option = false;
    for Word { text, gap } in words(line)? {
        if text == "\\" {
            free.push_str(gap.strip_prefix('\n').map_or("", |indent| indent.strip_prefix(' ').unwrap_or(indent)));
            continue;
        }
        let decoded = unescape(text);
        let sign = decoded.match_indices('=').map(|(at, _)| at).find(|at| *at > 0 && !decoded[..*at].ends_with('\\'));
        let pair = sign.map(|at| (&decoded[..at], &decoded[at + 1..]));
        let pair = pair.filter(|(key, _)| !is_command || COMMAND_OPTIONS.contains(key));
        ends_with_option = pair.is_some();
        match pair {
            Some((key, value)) => drop(arguments.insert(key.trim(), unquote(value.trim()))),
            None if sign.is_none() && decoded.contains('=') => free.extend([&decoded.replace("\\=", "="), gap]),
            None => free.extend([text, gap]),
        }
    }
    if ends_with_option && free.ends_with(' ') {
        free.pop();
    }
    if !free.is_empty() {
        arguments.insert(ArgSpec::FREE_FORM, free);
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str, is_command: bool) -> String {
        format!("{:?}", key_values(line, is_command).unwrap())
    }

    #[test]
    fn quotes_and_braces_hold_a_value_together() {
        assert_eq!(parsed(r#"a="x y" b={{ c | d }} e=1\n2"#, false), r"{'a': 'x y', 'b': '{{ c | d }}', 'e': '1\n2'}");
    }

    #[test]
    fn a_command_keeps_its_spacing_and_its_own_assignments() {
        assert_eq!(parsed("A=1  run\n  more chdir=sub", true), r"{'chdir': 'sub', '_raw_params': 'A=1  run\n  more'}");
    }

    #[test]
    fn an_open_quote_is_an_error() {
        assert!(key_values("echo it's", true).is_err());
    }
}
