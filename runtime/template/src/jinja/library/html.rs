//! Jinja's filters for HTML and URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::filters::Function;
use crate::json::{self, DumpOptions};
use crate::python::{self, flag, given, numbers, strings, text};
use crate::{Call, Error, Flavor, Result, Text, Value};

pub(super) const FILTERS: &[(&str, Function)] = &[
    ("escape", escape_filter),
    ("e", escape_filter),
    ("forceescape", |subject, call| {
        call.bind([]).and_then(|[]| Ok(escape(&text(subject)?.with_flavor(Flavor::Plain)).into()))
    }),
    ("safe", |subject, call| call.bind([]).and_then(|[]| Ok(text(subject)?.with_flavor(Flavor::Markup).into()))),
    ("striptags", strip_tags),
    ("tojson", to_json),
    ("xmlattr", xml_attributes),
    ("urlencode", url_encode),
    ("urlize", link_urls),
];

/// What is escaped in one part of a query.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

/// The named characters that `striptags` knows: XML's, and the commonest of HTML's.
const ENTITIES: [(&str, char); 22] = [
    ("amp", '&'),
    ("lt", '<'),
    ("gt", '>'),
    ("quot", '"'),
    ("apos", '\''),
    ("nbsp", '\u{a0}'),
    ("copy", '©'),
    ("reg", '®'),
    ("trade", '™'),
    ("deg", '°'),
    ("euro", '€'),
    ("pound", '£'),
    ("hellip", '…'),
    ("ndash", '–'),
    ("mdash", '—'),
    ("lsquo", '‘'),
    ("rsquo", '’'),
    ("ldquo", '“'),
    ("rdquo", '”'),
    ("laquo", '«'),
    ("raquo", '»'),
    ("eacute", 'é'),
];

/// `text` made safe for HTML, unless it is already.
pub(crate) fn escape(text: &Text) -> Text {
    if text.flavor() == Flavor::Markup {
        return text.clone();
    }
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('\'', "&#39;")
        .replace('"', "&#34;");
    Text::new(escaped, text.origin()).with_flavor(Flavor::Markup)
}

fn escape_filter(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    Ok(escape(&text(subject)?).into())
}

fn remove_between(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((start, end)) = text.find(open).and_then(|start| Some((start, start + text[start..].find(close)?))) {
        kept.push_str(&text[..start]);
        text = &text[end + close.len()..];
    }
    kept + text
}

fn strip_tags(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    let bare = remove_between(&remove_between(&text(subject)?, "<!--", "-->"), "<", ">");
    let words = bare.split(strings::is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let decode = |piece: &str| {
        let (name, rest) = piece.split_once(';')?;
        let character = match name.strip_prefix('#').map(str::to_ascii_lowercase) {
            Some(code) => {
                let code = code
                    .strip_prefix('x')
                    .map_or_else(|| numbers::parse_integer(&code, 10), |code| numbers::parse_integer(code, 16))?;
                u32::try_from(code).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            None => ENTITIES.iter().find(|(known, _)| *known == name)?.1,
        };
        Some(format!("{character}{rest}"))
    };
    let mut pieces = words.split('&');
    let first = pieces.next().unwrap_or_default().to_owned();
    Ok(pieces.fold(first, |decoded, piece| decoded + &decode(piece).unwrap_or_else(|| format!("&{piece}"))).into())
}

fn to_json(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let indent = match given(call.bind(["indent"])?[0]) {
        Some(Value::Text(indent)) => Some(indent.to_string()),
        width => width.map(|width| strings::pad("", python::count(width)?, 0, ' ')).transpose()?,
    };
    let dumped = json::dump_with(
        subject,
        &DumpOptions { sort_keys: true, indent: indent.as_deref(), ..DumpOptions::default() },
    )?;
    let safe = dumped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").replace('\'', "\\u0027");
    Ok(Text::from(safe).with_flavor(Flavor::Markup).into())
}

fn xml_attributes(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let has_space = call.bind(["autospace"])?[0].map_or(Ok(true), python::truth)?;
    let map = subject.as_map().ok_or_else(|| python::wrong_type(subject, "a mapping"))?;
    let mut attributes = String::new();
    for (name, value) in map.iter().filter(|(_, value)| !value.is_none() && !value.is_undefined()) {
        if python::string(name)?.contains([' ', '\t', '\n', '\x0b', '\x0c', '\r', '/', '>', '=']) {
            return Err(Error::evaluation(format!("{name:?} cannot be the name of an attribute")));
        }
        attributes += &format!(" {}=\"{}\"", escape(&name.to_text()), escape(&value.to_text()));
    }
    Ok(if has_space { &attributes } else { attributes.strip_prefix(' ').unwrap_or_default() }.into())
}

fn url_encode(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    let pairs = match python::usable(subject)? {
        Value::Map(map) => map.iter().map(|(key, value)| python::methods::pair(key, value)).collect(),
        _ => match (!matches!(subject, Value::Text(_))).then(|| python::iterate(subject)) {
            Some(Ok(pairs)) => pairs,
            _ => return Ok(utf8_percent_encode(&text(subject)?, IN_PATH).to_string().into()),
        },
    };
    let part = |value| Ok::<_, Error>(utf8_percent_encode(&text(&value)?, IN_QUERY).to_string().replace("%20", "+"));
    let field = |pair| match &*python::iterate(pair)? {
        [name, value] => Ok(format!("{}={}", part(name.clone())?, part(value.clone())?)),
        _ => Err(Error::evaluation("urlencode needs text, a mapping or pairs")),
    };
    strings::join_texts(&pairs.iter().map(field).collect::<Result<Vec<_>>>()?, "&").map(Value::from)
}

/// The options of `urlize`.
struct Links {
    shown_length: Option<usize>,
    attributes: String,
    schemes: Vec<Text>,
}

fn link_urls(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [limit, nofollow, target, rel, schemes] =
        call.bind(["trim_url_limit", "nofollow", "target", "rel", "extra_schemes"])?;
    let rel = given(rel).map(text).transpose()?.unwrap_or_default();
    let relations = rel.split_whitespace().chain(flag(nofollow)?.then_some("nofollow")).chain(["noopener"]);
    let relations = Vec::from_iter(std::collections::BTreeSet::from_iter(relations)).join(" ");
    let target =
        target.filter(|target| target.is_truthy()).map(|target| format!(" target=\"{}\"", escape(&target.to_text())));
    let schemes = given(schemes).map(python::iterate).transpose()?.unwrap_or_default();
    let links = Links {
        shown_length: given(limit).map(python::count).transpose()?,
        attributes: format!(" rel=\"{}\"{}", escape(&relations.into()), target.unwrap_or_default()),
        schemes: schemes.iter().map(|scheme| python::string(scheme).cloned()).collect::<Result<_>>()?,
    };
    let mut linked = String::new();
    for piece in escape(&text(subject)?).split_inclusive(strings::is_space) {
        let word = piece.trim_end_matches(strings::is_space);
        let (head, middle, tail) = split_punctuation(word);
        linked.extend([head, links.link(middle).as_deref().unwrap_or(middle), tail, &piece[word.len()..]]);
        crate::limits::check_text(linked.len())?;
    }
    Ok(linked.into())
}

/// Takes the brackets and stops off both ends of a word, but leaves it the closing brackets that it opened.
fn split_punctuation(word: &str) -> (&str, &str, &str) {
    let mut middle = word;
    while let Some(rest) = ["(", "<", "&lt;"].iter().find_map(|lead| middle.strip_prefix(lead)) {
        middle = rest;
    }
    let start = word.len() - middle.len();
    while let Some(rest) = [")", ">", ".", ",", "&gt;"].iter().find_map(|trail| middle.strip_suffix(trail)) {
        middle = rest;
    }
    let mut end = start + middle.len();
    for (open, close) in [("(", ")"), ("<", ">"), ("&lt;", "&gt;")] {
        let opened = word[start..end].matches(open).count();
        if opened > word[start..end].matches(close).count() {
            end += word[end..].match_indices(close).take(opened).last().map_or(0, |(at, _)| at + close.len());
        }
    }
    (&word[..start], &word[start..end], &word[end..])
}

fn is_web_address(word: &str) -> bool {
    let word = word.to_lowercase();
    let after_scheme = word.strip_prefix("https://").or_else(|| word.strip_prefix("http://"));
    let authority = after_scheme.unwrap_or(&word).split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = |port: &str| (1..=5).contains(&port.len()) && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = authority.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(authority, |(host, _)| host);
    let labels: Vec<_> = host.split('.').collect();
    let Some((top, names)) = labels.split_last() else { return false };
    let are_names = |shortest| {
        names.iter().all(|name| name.len() >= shortest && name.chars().all(|c| strings::is_word(c) || "%-".contains(c)))
    };
    let is_top = top.len() >= 2 && (top.bytes().all(|byte| byte.is_ascii_lowercase()) || top.starts_with("xn--"));
    let is_ip = (labels.len() == 4 && labels.iter().all(|label| label.len() <= 3 && is_port(label)))
        || host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
            .is_some_and(|host| host.parse::<std::net::Ipv6Addr>().is_ok());
    ((after_scheme.is_some() || host.starts_with("www.")) && is_top && are_names(1))
        || (after_scheme.is_some() && is_ip)
        || (!names.is_empty()
            && are_names(2)
            && ["com", "net", "int", "edu", "gov", "org", "info", "mil"].contains(top))
}

fn is_mail_address(word: &str) -> bool {
    word.rsplit_once('@').and_then(|(user, host)| Some((user, host.rsplit_once('.')?))).is_some_and(
        |(user, (name, top))| {
            let is_name =
                name.starts_with(strings::is_word) && name.chars().all(|c| strings::is_word(c) || ".-".contains(c));
            !user.is_empty() && is_name && !top.is_empty() && top.chars().all(strings::is_word)
        },
    )
}

impl Links {
    fn link(&self, word: &str) -> Option<String> {
        let attributes = &self.attributes;
        if is_web_address(word) {
            let scheme = if word.starts_with("https://") || word.starts_with("http://") { "" } else { "https://" };
            let cut = self.shown_length.and_then(|length| word.char_indices().nth(length));
            let shown = cut.map_or_else(|| word.to_owned(), |(at, _)| format!("{}...", &word[..at]));
            return Some(format!("<a href=\"{scheme}{word}\"{attributes}>{shown}</a>"));
        }
        let is_bare = !word.starts_with("www.") && !word.starts_with('@') && !word.contains(':');
        if let Some(address) =
            word.strip_prefix("mailto:").or(is_bare.then_some(word)).filter(|address| is_mail_address(address))
        {
            return Some(format!("<a href=\"mailto:{address}\">{address}</a>"));
        }
        let has_scheme =
            self.schemes.iter().any(|scheme| word.len() > scheme.len() && word.starts_with(scheme.as_str()));
        has_scheme.then(|| format!("<a href=\"{word}\"{attributes}>{word}</a>"))
    }
}
