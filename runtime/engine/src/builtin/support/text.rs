//! Python's ways of splitting text.

use rolecall_template::{Error, Result};

/// Python's `str.splitlines`.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    const BREAKS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut rest = text;
    std::iter::from_fn(move || {
        let (line, tail) = rest.split_at(rest.find(BREAKS).unwrap_or(rest.len()));
        let any = !rest.is_empty();
        rest = tail.strip_prefix("\r\n").or_else(|| tail.strip_prefix(BREAKS)).unwrap_or(tail);
        any.then_some(line)
    })
}

/// Python's `shlex.split`. Unlike a shell and the `shlex` crate, it knows no comments and keeps `\$` in quotes.
pub fn split_words(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        if quote.is_none() && matches!(character, ' ' | '\t' | '\r' | '\n') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = characters.next().ok_or_else(|| Error::syntax("No escaped character"))?;
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.push(character),
        }
    }
    if quote.is_some() {
        return Err(Error::syntax("No closing quotation"));
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_split_as_in_python() {
        assert_eq!(split_words(r#"a #b '' "c\$ \"d" e\ f"#).unwrap(), ["a", "#b", "", r#"c\$ "d"#, "e f"]);
        assert!(split_words("a 'b").is_err());
    }

    #[test]
    fn lines_split_as_in_python() {
        assert_eq!(split_lines("a\r\nb\rc\n\nd\n").collect::<Vec<_>>(), ["a", "b", "c", "", "d"]);
    }
}
