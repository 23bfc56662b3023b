//! Splits a query into tokens.

use crate::{Error, Origin, Result, Value, json};

/// The most tokens in a query, which bounds the depth of its tree. Real queries have a few dozen.
const MAX_TOKENS: usize = 1000;

/// Longer symbols come before those that they start with.
const SYMBOLS: [&str; 24] = [
    "[]", "[?", "||", "&&", "==", "!=", "<=", ">=", "<", ">", "[", "]", "{", "}", "(", ")", ".", "*", ",", ":", "@",
    "&", "|", "!",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Name(String),
    QuotedName(String),
    Literal(Value),
    Number(i64),
    Symbol(&'static str),
    End,
}

pub(super) fn tokens(query: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut rest = query.trim_ascii_start();
    while let Some(first) = rest.chars().next() {
        let run =
            |belongs: fn(u8) -> bool| rest.split_at(1 + rest.bytes().skip(1).take_while(|byte| belongs(*byte)).count());
        let (token, after) = match first {
            'a'..='z' | 'A'..='Z' | '_' => {
                let (name, after) = run(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                (Token::Name(name.into()), after)
            }
            '0'..='9' | '-' => {
                let (digits, after) = run(|byte| byte.is_ascii_digit());
                (Token::Number(digits.parse().map_err(|_| Error::evaluation(format!("bad number '{digits}'")))?), after)
            }
            '"' | '\'' | '`' => quoted(&rest[1..], first)?,
            _ => (SYMBOLS.iter().find_map(|symbol| Some((Token::Symbol(symbol), rest.strip_prefix(symbol)?))))
                .ok_or_else(|| Error::evaluation(format!("unknown token '{first}'")))?,
        };
        tokens.push(token);
        if tokens.len() > MAX_TOKENS {
            return Err(Error::limit(format!("more than the limit of {MAX_TOKENS} tokens")));
        }
        rest = after.trim_ascii_start();
    }
    Ok(tokens)
}

fn quoted(rest: &str, quote: char) -> Result<(Token, &str)> {
    let mut escaped = false;
    let is_end = |character| {
        let was_escaped = escaped;
        escaped = !was_escaped && character == '\\';
        !was_escaped && character == quote
    };
    let (inside, after) = rest.split_once(is_end).ok_or_else(|| Error::evaluation(format!("unclosed {quote}")))?;
    let as_string = |text: &str| json::parse(&format!("\"{text}\""), Origin::Role);
    let token = match quote {
        '"' => Token::QuotedName(as_string(inside)?.to_string()),
        '\'' => Token::Literal(inside.replace("\\'", "'").into()),
        _ => {
            // What is not JSON is text with its quotes left out.
            let text = inside.replace("\\`", "`");
            Token::Literal(json::parse(&text, Origin::Role).or_else(|_| as_string(text.trim_start()))?)
        }
    };
    Ok((token, after))
}
