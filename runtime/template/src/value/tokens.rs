//! A look at all that a value holds, which builds nothing of what is still JSON text.

use super::Value;
use crate::json::Cursor;

/// One step through a value, in the order of its JSON.
#[derive(Debug)]
pub enum Token<'a> {
    /// A list or a tuple starts.
    List,
    /// A mapping starts.
    Map,
    /// Either ends.
    End,
    /// A key that is text.
    Key(&'a str),
    /// Any other text.
    Text(&'a str),
    /// Anything else.
    Other(&'a Value),
}

impl Value {
    /// Whether `test` accepts any token. It may also be shown an entry that a duplicate key replaces.
    pub fn any_token(&self, test: &mut dyn FnMut(Token<'_>) -> bool) -> bool {
        match self {
            _ if let Some(json) = self.deferred().and_then(|deferred| deferred.json()) => any_in_json(json, test),
            Self::Text(text) => test(Token::Text(text)),
            Self::List(items) | Self::Tuple(items) => {
                test(Token::List) || items.iter().any(|item| item.any_token(test)) || test(Token::End)
            }
            Self::Map(map) => {
                let in_entry = |key: &Self, item: &Self, test: &mut dyn FnMut(Token<'_>) -> bool| {
                    test(key.as_str().map_or(Token::Other(key), Token::Key)) || item.any_token(test)
                };
                test(Token::Map) || map.iter().any(|(key, item)| in_entry(key, item, test)) || test(Token::End)
            }
            other => test(Token::Other(other)),
        }
    }

    /// Whether `test` accepts any text in it, keys aside.
    pub fn any_text(&self, mut test: impl FnMut(&str) -> bool) -> bool {
        self.any_token(&mut |token| matches!(token, Token::Text(text) if test(text)))
    }
}

fn any_in_json(json: &str, test: &mut dyn FnMut(Token<'_>) -> bool) -> bool {
    let mut cursor = Cursor::new(json, 0);
    while let Some(byte) = cursor.skip_separators() {
        let is_accepted = match byte {
            b'"' => {
                let text = cursor.string().unwrap_or_default();
                test(if cursor.take(b':') { Token::Key(&text) } else { Token::Text(&text) })
            }
            b'[' | b'{' | b']' | b'}' => {
                cursor.offset += 1;
                test(match byte {
                    b'[' => Token::List,
                    b'{' => Token::Map,
                    _ => Token::End,
                })
            }
            _ => test(Token::Other(&cursor.word().unwrap_or_default())),
        };
        if is_accepted {
            return true;
        }
    }
    false
}
