//! INI files as Python's `configparser` reads them.

use std::collections::HashMap;

use rolecall_template::{Error, Map, Value};

/// The section whose options all others inherit.
pub(crate) const DEFAULTS: &str = "DEFAULT";
/// `configparser` follows references no deeper.
const MAX_INTERPOLATION_DEPTH: usize = 10;

/// How a file is read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dialect {
    /// Whether names keep their letter case.
    pub(crate) case_sensitive: bool,
    /// Whether a name may stand without a value.
    pub(crate) allow_no_value: bool,
    /// Whether a `;` after a space starts a comment.
    pub(crate) inline_comments: bool,
}

#[derive(Default)]
pub(crate) struct Ini {
    /// The options of each section.
    pub(crate) sections: Map,
    /// The line of each option, by its section and name.
    pub(crate) lines: HashMap<(String, String), u32>,
}

/// The error is a line's number and what is wrong with it.
pub(crate) fn parse(text: &str, dialect: Dialect) -> Result<Ini, (u32, String)> {
    let Ini { mut sections, mut lines } = Ini::default();
    let mut section = None;
    // The option that deeper lines continue, and its indent.
    let mut open: Option<(String, usize)> = None;
    let mut blank_lines = 0;
    for (number, line) in (1..).zip(text.lines()) {
        let complain = |cause: &str| Err((number, cause.to_owned()));
        let (mut content, indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || content.starts_with(['#', ';']) {
            blank_lines += usize::from(content.is_empty());
            continue;
        }
        if dialect.inline_comments {
            content =
                [" ;", "\t;"].iter().fold(content, |kept, mark| kept.split(mark).next().unwrap_or(kept)).trim_end();
        }
        let gap = std::mem::take(&mut blank_lines);
        if let (Some(section), Some((name, depth))) = (section, &open)
            && indent > *depth
            && let Some(value) = sections.child_mut(section).get_mut(name)
        {
            *value = format!("{value}{}{content}", "\n".repeat(gap + 1)).into();
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            if name != DEFAULTS && sections.contains(name) {
                return complain(&format!("the section '{name}' already exists"));
            }
            sections.child_mut(name);
            (section, open) = (Some(name), None);
        } else {
            let Some(section) = section else { return complain("there is no section header above it") };
            let (name, value) = match content.split_once(['=', ':']) {
                Some((name, value)) => (name.trim(), Value::from(value.trim())),
                None if dialect.allow_no_value => (content, Value::None),
                None => return complain("it is no option"),
            };
            let name = if dialect.case_sensitive { name.to_owned() } else { name.to_lowercase() };
            if sections.child_mut(section).insert(name.as_str(), value).is_some() {
                return complain(&format!("Duplicate option '{name}' in section '{section}'"));
            }
            lines.insert((section.to_owned(), name.clone()), number);
            open = Some((name, indent));
        }
    }
    Ok(Ini { sections, lines })
}

/// Fills in `%(name)s` and `%%`.
pub(crate) fn interpolate<'a>(
    text: &str,
    find: &impl Fn(&str) -> Option<&'a str>,
) -> rolecall_template::Result<String> {
    fill(text, find, 0)
}

fn fill<'a>(text: &str, find: &impl Fn(&str) -> Option<&'a str>, depth: usize) -> rolecall_template::Result<String> {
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
        filled +=
            &fill(value.ok_or_else(|| Error::lookup(format!("Bad value substitution: '{name}'")))?, find, depth + 1)?;
        if filled.len() as u64 > crate::files::MAX_FILE_BYTES {
            return Err(Error::limit("an INI value grows past the file size limit"));
        }
        rest = tail;
    }
    Ok(filled + rest)
}
