//! The lookups that find and read a role's files.

use std::path::{Path, PathBuf};

use rolecall_template::objects::Bytes;
use rolecall_template::{Conversion, Error, ErrorKind, Map, Result, Text, Value, wildcard};

use super::{each_text, read_options, text_of};
use crate::builtin::modules::syntax_options;
use crate::{Context, Param};

/// Finds a file for a lookup, whose `errors` option may then excuse a missing one.
pub(super) fn locate(subfolder: &str, name: &str, context: &Context<'_>) -> Result<PathBuf> {
    context.find_file(subfolder, name).map_err(|error| error.map_message(|cause| format!("{cause}: file not found")))
}

/// Bytes that are no text are kept, so that `b64encode` can put a keystore into a Secret.
fn read(name: &str, context: &Context<'_>) -> Result<Text> {
    let path = locate("files", name, context)?;
    Ok(context.mark_read(&path, Bytes(context.read_bytes(&path)?).to_text().into()))
}

pub(super) fn file(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let options = read_options([Param::bool("lstrip"), Param::bool("rstrip").default(true)], options)?;
    each_text(terms, |name| {
        read(name, context)?.parse_with(|text| {
            let text = if options.flag("lstrip") { text.trim_start() } else { text };
            Ok(if options.flag("rstrip") { text.trim_end() } else { text }.into())
        })
    })
}

pub(super) fn unvault(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    each_text(terms, |name| Ok(read(name, context)?.into()))
}

pub(super) fn template(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let delimiters = ["variable_start_string", "variable_end_string", "comment_start_string", "comment_end_string"];
    let params =
        [Param::bool("convert_data").default(true), Param::bool("jinja2_native"), Param::dict("template_vars")];
    // Only the delimiters that this lookup declares may reach the syntax.
    let is_declared = |key: &str| delimiters.contains(&key) || params.iter().any(|param| *param.name == *key);
    let known = options.iter().filter(|(key, _)| key.as_str().is_some_and(is_declared)).collect();
    let options = read_options(params.into_iter().chain(delimiters.map(Param::str)), &known)?;
    // With native types on, a template gives text unless it asks for them too.
    let conversion = match context.engine().settings().template.native_types {
        true if options.flag("jinja2_native") => Conversion::Native,
        _ if options.flag("convert_data") => Conversion::Literals,
        _ => Conversion::Text,
    };
    let (variables, syntax) = (options.map("template_vars").cloned().unwrap_or_default(), syntax_options(&options));
    each_text(terms, |name| context.render_template(name, &variables, &syntax, conversion))
}

pub(super) fn fileglob(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for term in terms {
        let term = text_of(term)?;
        let (folders, pattern): (Vec<PathBuf>, &str) = match term.rsplit_once('/') {
            Some((folder, pattern)) => {
                (context.find_file("files", &format!("{folder}/")).into_iter().collect(), pattern)
            }
            None => {
                (context.search_path().iter().flat_map(|root| [root.join("files"), root.to_path_buf()]).collect(), term)
            }
        };
        let files_in = |folder: &PathBuf| -> Vec<Value> {
            wildcard::expand(folder, pattern)
                .iter()
                .filter(|path| path.is_file())
                .map(|path| path.as_path().into())
                .collect()
        };
        found.extend(folders.iter().map(files_in).find(|files| !files.is_empty()).unwrap_or_default());
    }
    Ok(found)
}

pub(super) fn first_found(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let mut names = Vec::new();
    let all: Value = if terms.is_empty() { options.clone().into() } else { terms.to_vec().into() };
    let skip = list_candidates(&all, &mut options.clone(), &mut names)?;
    let action = &context.task().action;
    let own = [("template", "templates"), ("var", "vars")].into_iter().find(|(word, _)| action.contains(word));
    for name in names {
        // A candidate that needs an undefined variable is passed over.
        let name = match context.templar().template(&name) {
            Err(error) if error.kind() == ErrorKind::Undefined => continue,
            other => other?.to_text(),
        };
        let mut subfolders = own.map(|(_, subfolder)| subfolder).into_iter().chain(["files"]);
        if let Some(path) = subfolders.find_map(|subfolder| context.find_file(subfolder, &name).ok()) {
            return Ok(vec![path.as_path().into()]);
        }
    }
    if skip { Ok(Vec::new()) } else { Err(Error::lookup("No file was found when using first_found.")) }
}

/// Adds the names that `term` stands for, and says whether finding none is fine. A mapping replaces
/// `options` for the terms after it too.
fn list_candidates(term: &Value, options: &mut Map, names: &mut Vec<Value>) -> Result<bool> {
    let files = match term {
        Value::List(terms) | Value::Tuple(terms) => {
            return terms.iter().try_fold(false, |_, term| list_candidates(term, options, names));
        }
        Value::Map(own) => {
            *options = own.clone();
            own.get("files")
        }
        Value::Text(_) | Value::Undefined(_) => Some(term),
        _ => {
            return Err(Error::lookup(format!(
                "Invalid term supplied, can handle string, mapping or list of strings but got: {term:?}"
            )));
        }
    };
    let files = if term.as_map().is_some() { as_list(files) } else { files.cloned() };
    let folders = split_names(as_list(options.get("paths")).as_ref(), &[',', ':', ';']);
    let files = split_names(files.as_ref(), &[',', ';']);
    let joined = |folder: &Value, file: &Value| {
        Value::from(Path::new(&folder.to_string()).join(file.to_string()).as_path())
            .marked(folder.origin().max(file.origin()))
    };
    if folders.is_empty() {
        names.extend(files);
    } else {
        names.extend(folders.iter().flat_map(|folder| files.iter().map(|file| joined(folder, file))));
    }
    Ok(read_options([Param::bool("skip")], options)?.flag("skip"))
}

/// An option that is given as one text is a list with commas, whose spaces do not count.
fn as_list(given: Option<&Value>) -> Option<Value> {
    match given? {
        Value::Text(text) if !text.is_template() => {
            Some(text.split(',').map(|part| Value::from(part.trim()).marked(text.origin())).collect())
        }
        other => Some(other.clone()),
    }
}

fn split_names(given: Option<&Value>, separators: &[char]) -> Vec<Value> {
    match given {
        Some(Value::List(items) | Value::Tuple(items)) => {
            items.iter().flat_map(|item| split_names(Some(item), separators)).collect()
        }
        Some(Value::Text(text)) if text.is_template() => vec![text.clone().into()],
        Some(Value::Text(text)) => text.split(separators).map(|part| Value::from(part).marked(text.origin())).collect(),
        _ => Vec::new(),
    }
}
