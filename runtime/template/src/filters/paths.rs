//! Filters and tests for paths, which follow Python's `posixpath` and `ntpath`.

use std::cell::Cell;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{Uid, User};

use super::Builtin;
use super::arguments::{alone, given, only, sequence, text, tuple, wrong_type};
use crate::{Call, Error, ErrorKind, Result, Value, process_env, vault, wildcard};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("basename", |value, call| Ok(split(path(value, call)?, &['/']).1.into())),
    Builtin::new("dirname", |value, call| Ok(split(path(value, call)?, &['/']).0.into())),
    Builtin::new("splitext", |value, call| Ok(tuple(split_extension(path(value, call)?)))),
    Builtin::new("normpath", |value, call| Ok(normalize(path(value, call)?).into())),
    Builtin::new("path_join", path_join),
    Builtin::new("commonpath", common_path),
    Builtin::new("relpath", relative_path),
    Builtin::new("realpath", |value, call| Ok(resolve(&absolute(path(value, call)?)?).into())).on_host(),
    Builtin::new("expanduser", |value, call| Ok(expand_user(path(value, call)?).into())).on_host(),
    Builtin::new("expandvars", expandvars).on_host(),
    Builtin::new("fileglob", |value, call| {
        let found = wildcard::expand(Path::new(""), path(value, call)?);
        Ok(found.iter().map(|path| path.as_path()).filter(|path| path.is_file()).collect())
    })
    .on_host(),
    Builtin::new("win_splitdrive", |value, call| Ok(tuple(split_drive(path(value, call)?)))),
    Builtin::new("win_basename", |value, call| Ok(split(split_drive(path(value, call)?)[1], WINDOWS).1.into())),
    Builtin::new("win_dirname", |value, call| {
        let [drive, rest] = split_drive(path(value, call)?);
        Ok([drive, split(rest, WINDOWS).0].concat().into())
    }),
];

pub(super) const TESTS: &[Builtin] = &[
    Builtin::new("abs", is_absolute),
    Builtin::new("is_abs", is_absolute),
    Builtin::new("directory", |value, call| check(value, call, Path::is_dir)).on_host(),
    Builtin::new("is_dir", |value, call| check(value, call, Path::is_dir)).on_host(),
    Builtin::new("file", |value, call| check(value, call, Path::is_file)).on_host(),
    Builtin::new("is_file", |value, call| check(value, call, Path::is_file)).on_host(),
    Builtin::new("link", |value, call| check(value, call, Path::is_symlink)).on_host(),
    Builtin::new("is_link", |value, call| check(value, call, Path::is_symlink)).on_host(),
    Builtin::new("exists", |value, call| check(value, call, Path::exists)).on_host(),
    Builtin::new("link_exists", |value, call| check(value, call, |path| path.symlink_metadata().is_ok())).on_host(),
    Builtin::new("mount", |value, call| check(value, call, is_mount)).on_host(),
    Builtin::new("is_mount", |value, call| check(value, call, is_mount)).on_host(),
    Builtin::new("same_file", is_same_file).on_host(),
    Builtin::new("is_same_file", is_same_file).on_host(),
    Builtin::new("vaulted_file", is_vaulted_file).on_host(),
];

const WINDOWS: &[char] = &['\\', '/'];

/// How many links one path may pass through, as on Linux.
const MAX_LINKS: usize = 40;

fn path<'a>(value: &'a Value, call: &Call<'_>) -> Result<&'a str> {
    text(alone(value, call)?)
}

/// The folder and the last name.
fn split<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (folder, name) = path.split_at(path.rfind(separators).map_or(0, |at| at + 1));
    (Some(folder.trim_end_matches(separators)).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

fn split_extension(path: &str) -> [&str; 2] {
    let name = split(path, &['/']).1.trim_start_matches('.');
    path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot)).into()
}

/// A drive letter or a `\\host\share`, and the rest.
fn split_drive(path: &str) -> [&str; 2] {
    let uniform = path.replace('/', "\\").to_ascii_uppercase();
    let length = match [r"\\?\UNC\", r"\\"].into_iter().find(|prefix| uniform.starts_with(prefix)) {
        Some(prefix) => {
            uniform[prefix.len()..].match_indices('\\').nth(1).map_or(path.len(), |(at, _)| prefix.len() + at)
        }
        None => path.char_indices().nth(1).filter(|(_, second)| *second == ':').map_or(0, |(at, _)| at + 1),
    };
    path.split_at(length).into()
}

fn names(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// Python's `os.path.normpath`.
pub fn normalize(path: &str) -> String {
    let root = match path.bytes().take_while(|byte| *byte == b'/').count() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut kept = Vec::new();
    for name in names(path) {
        if name != ".." || (root.is_empty() && kept.last().is_none_or(|last| *last == "..")) {
            kept.push(name);
        } else {
            kept.pop();
        }
    }
    if root.is_empty() && kept.is_empty() { ".".into() } else { [root, &kept.join("/")].concat() }
}

fn join(base: &str, path: &str) -> String {
    Path::new(base).join(path).to_string_lossy().into_owned()
}

fn absolute(path: &str) -> Result<String> {
    let folder = if path.starts_with('/') { Ok("/".into()) } else { std::env::current_dir() };
    Ok(join(&folder.map_err(|error| unreadable(".", &error))?.to_string_lossy(), path))
}

/// Follows the links in an absolute path, as far as it exists.
fn resolve(path: &str) -> String {
    let mut pending: Vec<String> = names(path).rev().map(str::to_owned).collect();
    let (mut resolved, mut links) = (String::from("/"), 0);
    while let Some(name) = pending.pop() {
        let next = normalize(&join(&resolved, &name));
        match std::fs::read_link(&next) {
            Ok(target) if links < MAX_LINKS => {
                links += 1;
                resolved.truncate(if target.is_absolute() { 1 } else { resolved.len() });
                pending.extend(names(&target.to_string_lossy()).rev().map(str::to_owned));
            }
            _ => resolved = next,
        }
    }
    resolved
}

fn path_list(value: &Value) -> Result<Vec<String>> {
    let paths =
        sequence(value).filter(|paths| !paths.is_empty()).ok_or_else(|| wrong_type(value, "one or more paths"))?;
    paths.iter().map(|path| text(path).map(str::to_owned)).collect()
}

fn path_join(value: &Value, call: &Call<'_>) -> Result<Value> {
    match alone(value, call)? {
        Value::Text(_) => Ok(value.clone()),
        _ => Ok(path_list(value)?.iter().fold(String::new(), |joined, path| join(&joined, path)).into()),
    }
}

fn shared_names(first: &str, second: &str) -> usize {
    names(first).zip(names(second)).take_while(|(left, right)| left == right).count()
}

fn common_path(value: &Value, call: &Call<'_>) -> Result<Value> {
    let paths = path_list(alone(value, call)?)?;
    let first = paths.first().map_or("", String::as_str);
    if paths.iter().any(|path| path.starts_with('/') != first.starts_with('/')) {
        return Err(Error::evaluation("Can't mix absolute and relative paths"));
    }
    let shared = names(first).take(paths.iter().map(|path| shared_names(first, path)).min().unwrap_or(0));
    Ok([if first.starts_with('/') { "/" } else { "" }, &shared.collect::<Vec<_>>().join("/")].concat().into())
}

fn relative_path(value: &Value, call: &Call<'_>) -> Result<Value> {
    let start = given(call.bind(["start"])?[0]).map_or(Ok("."), text)?;
    if text(value)?.is_empty() {
        return Err(Error::evaluation("no path specified"));
    }
    let (target, start) = (normalize(&absolute(text(value)?)?), normalize(&absolute(start)?));
    let shared = shared_names(&target, &start);
    let steps: Vec<_> = names(&start).skip(shared).map(|_| "..").chain(names(&target).skip(shared)).collect();
    Ok(normalize(&steps.join("/")).into())
}

/// Python's `os.path.expanduser`.
pub fn expand_user(path: &str) -> String {
    let Some(after) = path.strip_prefix('~') else { return path.into() };
    let (name, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
    let home_of = |user: nix::Result<Option<User>>| Some(user.ok()??.dir.to_string_lossy().into_owned());
    let home = match name {
        "" => std::env::var("HOME").ok().or_else(|| home_of(User::from_uid(Uid::current()))),
        _ => home_of(User::from_name(name)),
    };
    match home.map(|home| [home.trim_end_matches('/'), rest].concat()) {
        Some(expanded) if expanded.is_empty() => "/".into(),
        expanded => expanded.unwrap_or_else(|| path.into()),
    }
}

/// Python's `os.path.expandvars`: a variable that is not set stays as it is written.
pub fn expand_variables(text: &str) -> String {
    expand_variables_with(text, process_env::var)
}

fn expandvars(value: &Value, call: &Call<'_>) -> Result<Value> {
    let has_secret = Cell::new(false);
    let expanded = Value::from(expand_variables_with(path(value, call)?, |name| {
        let found = process_env::get(name);
        // What follows a `$` in a password is a part of it.
        if found.is_none() && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !value.is_secret() {
            process_env::note_unset(name);
        }
        has_secret.set(has_secret.get() || found.as_ref().is_some_and(Value::is_secret));
        Some(found?.to_string())
    }));
    Ok(if has_secret.get() { expanded.secret() } else { expanded })
}

/// `text` with each `$NAME` and `${NAME}` that `value_of` knows replaced by its value.
pub fn expand_variables_with(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        let (name, tail) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some(braced) => braced,
            None => after.split_at(after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len())),
        };
        expanded.push_str(before);
        let (value, next) = value_of(name).map_or_else(|| ("$".to_owned(), after), |value| (value, tail));
        expanded.push_str(&value);
        rest = next;
    }
    expanded + rest
}

fn unreadable(path: &str, error: &std::io::Error) -> Error {
    Error::new(ErrorKind::File, format!("cannot read '{path}': {error}"))
}

fn check(value: &Value, call: &Call<'_>, test: fn(&Path) -> bool) -> Result<Value> {
    Ok(test(Path::new(path(value, call)?)).into())
}

fn is_absolute(value: &Value, call: &Call<'_>) -> Result<Value> {
    check(value, call, Path::is_absolute)
}

fn is_mount(path: &Path) -> bool {
    match (path.symlink_metadata(), path.join("..").metadata()) {
        (Ok(own), Ok(parent)) => !own.is_symlink() && (own.dev() != parent.dev() || own.ino() == parent.ino()),
        _ => false,
    }
}

fn is_same_file(value: &Value, call: &Call<'_>) -> Result<Value> {
    let identity =
        |path| std::fs::metadata(path).map(|file| (file.dev(), file.ino())).map_err(|error| unreadable(path, &error));
    Ok((identity(text(value)?)? == identity(text(only(call, "f2")?)?)?).into())
}

fn is_vaulted_file(value: &Value, call: &Call<'_>) -> Result<Value> {
    /// More than enough for a vault's header.
    const START: u64 = 64;
    let (path, mut start) = (path(value, call)?, Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(START).read_to_end(&mut start));
    read.map(|_| vault::is_encrypted(&start).into()).map_err(|error| unreadable(path, &error))
}
