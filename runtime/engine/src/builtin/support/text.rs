//! Command lines, split into words.

use rolecall_template::{Error, Result};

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
}
