//! `ini` and `csvfile`.

use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, Map, Result, Value};

use super::files::locate;
use super::{read_options, read_term, text_of};
use crate::{Args, Context, Param, ini};

/// `configparser` follows references no deeper.
const MAX_INTERPOLATION_DEPTH: usize = 10;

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
    let mut found = Vec::new();
    for term in terms {
        let term = text_of(term)?;
        let (key, options) = if term.contains('=') {
            read_term("ini", term, &params, keywords)?
        } else {
            (Some(term.to_owned()), read_options(params.clone(), keywords)?)
        };
        let key = key.ok_or_else(|| {
            Error::lookup(format!("No key to lookup was provided as first term with in string inline options: {term}"))
        })?;
        found.extend(find_option(&key, &options, context)?);
    }
    Ok(found)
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
            interpolate(text, &|name| section.get_str(&fold(name)), 0).map(Value::from)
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

/// Fills in `%(name)s` and `%%`.
fn interpolate<'a>(text: &str, find: &impl Fn(&str) -> Option<&'a str>, depth: usize) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('%') {
        filled.push_str(before);
        if let Some(tail) = after.strip_prefix('%') {
            filled.push('%');
            rest = tail;
            continue;
        }
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(")s"));
        let (name, tail) = reference.ok_or_else(|| Error::lookup("'%' must be followed by '%' or '(name)s'"))?;
        let value = find(name).filter(|_| depth < MAX_INTERPOLATION_DEPTH);
        filled += &interpolate(
            value.ok_or_else(|| Error::lookup(format!("Bad value substitution: '{name}'")))?,
            find,
            depth + 1,
        )?;
        if filled.len() as u64 > crate::files::MAX_FILE_BYTES {
            return Err(Error::limit("an INI value grows past the file size limit"));
        }
        rest = tail;
    }
    Ok(filled + rest)
}

pub(super) fn csvfile(terms: &[Value], keywords: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let params = [
        Param::int("col").default(1),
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
    let mut found = Vec::new();
    for term in terms {
        let (key, options) = read_term("csvfile", &term.defined()?.to_text(), &params, keywords)?;
        match find_cell(&key.ok_or_else(no_key)?, &options, context)?.or_else(|| options.get("default").cloned()) {
            Some(Value::List(items)) => found.extend_from_slice(&items),
            other => found.extend(other),
        }
    }
    Ok(found)
}

fn find_cell(key: &str, options: &Args, context: &Context<'_>) -> Result<Option<Value>> {
    let delimiter = match options.str("delimiter").unwrap_or_default().as_bytes() {
        b"TAB" => b'\t',
        [single] => *single,
        _ => return Err(Error::lookup("csvfile: \"delimiter\" must be a 1-character string")),
    };
    let text = read_table(options, context)?;
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    for row in reader.records() {
        let row = row.map_err(|cause| Error::lookup(format!("csvfile: {cause}")))?;
        let cell = |name| {
            let index = options.int(name).unwrap_or(0);
            let index = usize::try_from(if index < 0 { index + row.len() as i64 } else { index });
            index
                .ok()
                .and_then(|index| row.get(index))
                .ok_or_else(|| Error::lookup(format!("csvfile: '{name}' is out of range")))
        };
        if cell("keycol")? == key {
            return Ok(Some(cell("col")?.into()));
        }
    }
    Ok(None)
}
