//! `ini` and `csvfile`.

use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, Map, Result, Value};

use super::files::locate;
use super::{read_options, refuse_unknown, split_term, text_of};
use crate::{Args, Context, Param, ini};

fn read_table(options: &Args, context: &Context<'_>) -> Result<String> {
    let path = locate("files", options.str("file").unwrap_or_default(), context)?;
    Bytes(context.read_bytes(&path)?).decode(options.str("encoding").unwrap_or_default())
}

pub(super) fn ini(terms: &[Value], keywords: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let params = [
        Param::str("type").choices(&["ini", "properties"]).default("ini"),
        Param::str("file").default("ansible.ini"),
        Param::str("section").default("global"),
        Param::bool("re"),
        Param::str("encoding").default("utf-8"),
        Param::raw("default").default(""),
        Param::bool("case_sensitive"),
        Param::bool("allow_no_value").aliases(&["allow_none"]),
        Param::bool("interpolation").default(true),
    ];
    let (mut found, mut given) = (Vec::new(), keywords.clone());
    for term in terms {
        let (key, mut inline) = split_ini_term(text_of(term)?, &params)?;
        // Ansible sets up its parser before it reads the terms, and a term's options hold for the later ones too.
        for name in ["case_sensitive", "allow_no_value", "interpolation"] {
            inline.remove(name);
        }
        given.update(&inline);
        found.extend(find_option(&key, &read_options(params.clone(), &given)?, context)?);
    }
    Ok(found)
}

/// The key and the options in a term of `ini`. There are no quotes: a value runs up to the next option's name.
fn split_ini_term(term: &str, params: &[Param]) -> Result<(String, Map)> {
    if !term.contains('=') && !term.trim().contains(' ') {
        return Ok((term.into(), Map::new()));
    }
    let mut phrases: Vec<String> = Vec::new();
    for word in term.split_whitespace() {
        let starts_option = params.iter().any(|param| word.contains(&format!("{}=", param.name)));
        match phrases.last_mut().filter(|_| !starts_option) {
            Some(phrase) => *phrase += &format!(" {word}"),
            None => phrases.push(word.into()),
        }
    }
    let (mut key, mut options) = (None, Map::new());
    for phrase in &phrases {
        match phrase.split_once('=') {
            Some((_, value)) if value.contains('=') => {
                return Err(Error::lookup(format!("Could not use '{phrase}' from '{term}': it has more than one '='")));
            }
            Some((name, value)) => drop(options.insert(name, value)),
            None => key = Some(phrase.clone()),
        }
    }
    refuse_unknown("ini", &options, params)?;
    let missing =
        || Error::lookup(format!("No key to lookup was provided as first term with in string inline options: {term}"));
    Ok((key.ok_or_else(missing)?, options))
}

fn find_option(key: &str, options: &Args, context: &Context<'_>) -> Result<Vec<Value>> {
    let file = options.str("file").unwrap_or_default();
    let (mut text, mut name) = (read_table(options, context)?, options.str("section").unwrap_or_default());
    if options.str("type") == Some("properties") {
        (text, name) = (format!("[java_properties]\n{text}"), "java_properties");
    }
    let dialect = ini::Dialect {
        inline_comments: false,
        case_sensitive: options.flag("case_sensitive"),
        allow_no_value: options.flag("allow_no_value"),
    };
    let sections = ini::parse(&text, dialect)
        .map_err(|(line, cause)| Error::lookup(format!("{file}: line {line}: {cause}")))?
        .sections;
    let mut section = sections.get(ini::DEFAULTS).and_then(Value::as_map).cloned().unwrap_or_default();
    match sections.get(name).and_then(Value::as_map) {
        Some(own) => section.update(own),
        None if name == ini::DEFAULTS => {}
        None => return Err(Error::lookup(format!("No section '{name}' in {file}"))),
    }
    let fold = |name: &str| if dialect.case_sensitive { name.to_owned() } else { name.to_lowercase() };
    let finish = |value: &Value| match value.as_str() {
        Some(text) if options.flag("interpolation") => {
            ini::interpolate(text, &|name| section.get_str(&fold(name))).map(Value::from)
        }
        _ => Ok(value.clone()),
    };
    if !options.flag("re") {
        let value = section.get(&fold(key)).map(finish).transpose()?.or_else(|| options.get("default").cloned());
        return Ok(value.filter(|value| !value.is_none()).map_or_else(Vec::new, |value| {
            value.as_list().map_or_else(|| vec![value.clone()], |items| items.to_vec())
        }));
    }
    let (pattern, mut values) = (Regex::compile(key, Flags::default())?, Vec::new());
    for (name, value) in &section {
        if pattern.match_start(&name.to_text())?.is_some() {
            values.push(finish(value)?);
        }
    }
    Ok(values)
}

pub(super) fn csvfile(terms: &[Value], keywords: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let params = [
        // It is read as a number only once a row is found.
        Param::raw("col").default(1),
        Param::int("keycol").default(0),
        Param::raw("default"),
        Param::str("delimiter").default("TAB"),
        Param::str("file").default("ansible.csv"),
        Param::str("encoding").default("utf-8"),
    ];
    let no_key = || Error::lookup("Search key is required but was not found");
    if terms.is_empty() {
        return Err(no_key());
    }
    let (mut found, mut given) = (Vec::new(), keywords.clone());
    for term in terms {
        let (key, inline) = split_term("csvfile", &term.defined()?.to_text(), &params)?;
        // A term's options hold for the later ones too.
        given.update(&inline);
        let options = read_options(params.clone(), &given)?;
        match find_cell(&key.ok_or_else(no_key)?, &options, context)?.or_else(|| options.get("default").cloned()) {
            Some(Value::List(items)) => found.extend_from_slice(&items),
            other => found.extend(other),
        }
    }
    Ok(found)
}

fn find_cell(key: &str, options: &Args, context: &Context<'_>) -> Result<Option<Value>> {
    let mut text = read_table(options, context)?;
    let given = options.str("delimiter").unwrap_or_default();
    let delimiter = match given.as_bytes() {
        b"TAB" => b'\t',
        [single] => *single,
        // The reader takes one byte, so a byte that text never holds stands in for a wider character.
        _ if given.chars().count() == 1 => {
            text = text.replace(given, "\0");
            0
        }
        _ => return Err(Error::lookup("csvfile: \"delimiter\" must be a 1-character string")),
    };
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    for row in reader.records() {
        let row = row.map_err(|cause| Error::lookup(format!("csvfile: {cause}")))?;
        let cell = |name| {
            let given = options.get(name).unwrap_or(&Value::None);
            let index = given.as_f64().map(|number| number as i64).or_else(|| given.as_str()?.trim().parse().ok());
            let index = index.ok_or_else(|| Error::lookup(format!("csvfile: '{name}' is no integer: {given}")))?;
            let index = usize::try_from(if index < 0 { index + row.len() as i64 } else { index });
            index
                .ok()
                .and_then(|index| row.get(index))
                .ok_or_else(|| Error::lookup(format!("csvfile: '{name}' is out of range")))
        };
        if cell("keycol")? == key {
            return Ok(Some(
                if delimiter == 0 { cell("col")?.replace('\0', given) } else { cell("col")?.into() }.into(),
            ));
        }
    }
    Ok(None)
}
