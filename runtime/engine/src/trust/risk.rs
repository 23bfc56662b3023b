//! What text from outside the role could do, were it loaded from a file with the role's rights.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::{Origin, Token, Value};

/// Shorter text is too often valid base64 by chance, and holds no order.
const SHORTEST_ENCODED: usize = 8;

/// The rights that a file with `value` in it can be left with:
///
/// - `Role` for names, numbers and paths, which can open no tag and add no key or task;
/// - `Data` for text that may be, or become, a template;
/// - `Spec` for all else.
pub(super) fn risk(value: &Value) -> Origin {
    let worst = |items: &mut dyn Iterator<Item = &Value>| items.map(risk).max().unwrap_or(Origin::Role);
    match value {
        _ if value.origin() == Origin::Role => Origin::Role,
        Value::Text(text) => of_text(text),
        _ if value.is_deferred() => of_json(value),
        Value::List(items) | Value::Tuple(items) => worst(&mut items.iter()),
        Value::Map(map) => worst(&mut map.iter().flat_map(|(key, item)| [key, item])),
        _ => Origin::Data,
    }
}

/// All the text of a deferred value has one origin, so nothing of it need be built.
fn of_json(value: &Value) -> Origin {
    let mut worst = Origin::Role;
    value.any_token(&mut |token| {
        if let Token::Key(text) | Token::Text(text) = token {
            worst = worst.max(of_text(text));
        }
        worst == Origin::Data
    });
    worst
}

fn of_text(text: &str) -> Origin {
    let is_plain = |character: char| character.is_alphanumeric() || " _-./:@+=,".contains(character);
    // YAML, JSON and the shell can each spell a brace with a backslash.
    if text.contains(['{', '\\']) || text.contains("#jinja2") {
        return Origin::Data;
    }
    let decoded = (text.len() >= SHORTEST_ENCODED).then(|| STANDARD.decode(text).ok()).flatten();
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).map_or(Origin::Role, |text| of_text(&text));
    // A key ends in a colon and a space, and a URL stands for whatever its server sends.
    let is_name = text.chars().all(is_plain) && !text.contains(": ") && !text.ends_with(':') && !text.contains("://");
    decoded.max(if is_name { Origin::Role } else { Origin::Spec })
}

#[cfg(test)]
mod tests {
    use rolecall_template::Text;

    use super::*;

    #[test]
    fn only_names_numbers_and_paths_are_harmless() {
        let of = |text: &str| risk(&Text::data(text).into());
        assert_eq!(["shop-1", "/tmp/a.j2", "quay.io/a/b:1.2", "10Gi", "postgres"].map(of), [Origin::Role; 5]);
        assert_eq!(["- shell: id", "a\nb", "[% x %]", "http://a/b"].map(of), [Origin::Spec; 4]);
        assert_eq!(["{", "\\x7b", "#jinja2:x", "e3sgeCB9fQ=="].map(of), [Origin::Data; 4]);
    }
}
