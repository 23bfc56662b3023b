//! Turns the keys of a spec into variable names. Roles depend on upstream's every quirk, so each is kept.

/// Acronyms that count as one word, also with a plural `s`.
const ACRONYMS: [&str; 3] = ["HTTP", "URL", "IP"];

/// `replicaCount` as `replica_count`. A leading capital gives a leading underscore: `Size` is `_size`. A key with a
/// `/` is the name of a label or an annotation, and stays as it is.
pub fn snake_case(key: &str) -> String {
    if key.contains('/') { key.to_owned() } else { of_plain_words(key).unwrap_or_else(|| of_any(key)) }
}

/// The usual key has only small letters, underscores, and single capitals between small letters, and so no quirk.
fn of_plain_words(key: &str) -> Option<String> {
    let (bytes, mut name) = (key.as_bytes(), String::with_capacity(key.len() + 4));
    let is_small = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
    for (at, letter) in key.char_indices() {
        match letter {
            'a'..='z' | '_' => name.push(letter),
            'A'..='Z' if at > 0 && is_small(at - 1) && is_small(at + 1) => {
                name.extend(['_', letter.to_ascii_lowercase()])
            }
            _ => return None,
        }
    }
    Some(name)
}

fn of_any(key: &str) -> String {
    let spaced = space_out_numbers(key);
    let trimmed = spaced.trim_matches(' ');
    let words = split_words(&ACRONYMS.iter().fold(trimmed.to_owned(), |text, acronym| set_apart(text, acronym)));
    let opens_with_acronym = words.first().is_some_and(|word| ACRONYMS.iter().any(|a| a.eq_ignore_ascii_case(word)));
    let is_capitalised = trimmed.starts_with(|c: char| c.is_ascii_uppercase());
    format!("{}{}", if is_capitalised && !opens_with_acronym { "_" } else { "" }, words.join("_"))
}

/// Puts spaces around the first number of each letter, number, letter, number: `a1b2` is `a 1 b2`.
fn space_out_numbers(key: &str) -> String {
    fn letter_and_digits(text: &str) -> Option<(&str, &str)> {
        let rest = text.strip_prefix(|c: char| c.is_ascii_alphabetic())?;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0).then(|| text.split_at(1 + digits))
    }

    let mut spaced = String::with_capacity(key.len());
    let mut rest = key;
    while let Some(next) = rest.chars().next() {
        match letter_and_digits(rest).and_then(|(first, tail)| Some((first, letter_and_digits(tail)?))) {
            Some((first, (second, tail))) => {
                spaced.extend([&first[..1], " ", &first[1..], " ", second]);
                rest = tail;
            }
            None => {
                spaced.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    spaced
}

/// Puts underscores around the first use of `acronym`.
fn set_apart(text: String, acronym: &str) -> String {
    let Some((before, after)) = text.split_once(acronym) else { return text };
    let (plural, after) = after.strip_prefix('s').map_or(("", after), |rest| ("S", rest));
    let opening = if before.is_empty() && !after.is_empty() { "" } else { "_" };
    let closing = if after.is_empty() { "" } else { "_" };
    [before, opening, acronym, plural, closing, after].concat()
}

/// Splits at separators and where the letter case changes, but never after a word's first letter.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = text.chars().peekable();
    while let Some(current) = characters.next() {
        let next = characters.peek().copied().unwrap_or(' ');
        let starts_word = !word.is_empty() && current.is_ascii_uppercase() && next.is_ascii_lowercase();
        let ends_word = !word.is_empty() && current.is_ascii_lowercase() && next.is_ascii_uppercase();
        let is_separator = matches!(current, ' ' | '_' | '-');
        if starts_word || is_separator {
            words.push(std::mem::take(&mut word));
        }
        if !is_separator {
            word.extend(current.to_lowercase().take(1));
        }
        if ends_word {
            words.push(std::mem::take(&mut word));
        }
    }
    words.push(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_way_gives_the_same_names() {
        let key =
            |number: usize| (0..6).map(|at| ["", "a", "s", "I", "P", "_"][number / 6_usize.pow(at) % 6]).collect();
        for key in (0..6_usize.pow(6)).map::<String, _>(key) {
            assert!(of_plain_words(&key).is_none_or(|name| name == of_any(&key)), "{key}");
        }
    }

    #[test]
    fn keys_get_the_names_that_upstream_gives_them() {
        let names = [
            ("replicaCount", "replica_count"),
            ("podIPs", "pod_ips"),
            ("enableHTTPS", "enable_http_s"),
            ("baseURLPath", "base_url_path"),
            ("IPAddress", "ip_address"),
            ("Size", "_size"),
            ("CABundle", "_ca_bundle"),
            ("URLs", "__urls"),
            ("aB", "ab"),
            ("k8sVersion", "k8s_version"),
            ("var1b2", "var_1_b2"),
            ("node-role.kubernetes.io/gpuWorker", "node-role.kubernetes.io/gpuWorker"),
            ("node-role.kubernetes.io", "node_role.kubernetes.io"),
            ("naïveKey", "naïve_key"),
            ("with space", "with_space"),
            ("", ""),
            (" ", ""),
        ];
        for (key, name) in names {
            assert_eq!(snake_case(key), name);
        }
    }
}
