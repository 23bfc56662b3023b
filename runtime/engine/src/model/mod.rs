//! Playbooks, roles and tasks as their files describe them. Nothing here depends on a run's variables.

mod free_form;
mod inclusion;
mod keywords;
mod play;
mod role;
mod task;

use rolecall_template::yaml::Node;
use rolecall_template::{Error, Result, Value};

pub use free_form::parse_key_values;
pub(crate) use free_form::{unescape, unquote};
pub(crate) use keywords::KeywordType;
pub use keywords::Keywords;
pub(crate) use play::{Play, PlaybookItem, check_strategy};
pub(crate) use role::{Role, RoleFiles, RoleMeta, RoleUse};
pub(crate) use task::builtin_name;
pub use task::{Action, Block, Loop, Step, Task};

/// The entries of a mapping, with text keys. `what` names it in the error.
fn entries<'a>(node: &'a Node, what: &str) -> Result<Vec<(&'a str, &'a Node, &'a Node)>> {
    let found = node.value.type_name();
    let entries = node
        .entries()
        .ok_or_else(|| Error::syntax(format!("{what} must be a mapping, not {found}")).at(&node.location))?;
    let named = entries.iter().map(|(key, value)| match key.value.as_str() {
        Some(name) => Ok((name, key, value)),
        None => Err(Error::syntax(format!("{:?} is not a valid keyword for {what}", key.value)).at(&key.location)),
    });
    named.collect()
}

/// The items of a sequence, where nothing counts as none. `what` names it in the error.
fn items<'a>(node: &'a Node, what: &str) -> Result<&'a [Node]> {
    match node.items() {
        Some(items) => Ok(items),
        None if node.value.is_none() => Ok(&[]),
        None => Err(Error::syntax(format!("{what} must be a list, not {}", node.value.type_name())).at(&node.location)),
    }
}

/// `error` as one of parsing, which Ansible makes of whatever keeps it from reading a play.
pub(crate) fn as_syntax_error(error: &Error) -> Error {
    let mut made = Error::syntax(error.message());
    if let Some(location) = error.location() {
        made = made.at(location);
    }
    match error.source_text() {
        Some(text) => made.with_source_text(text),
        None => made,
    }
}

/// A list's items, nothing for null, or the one value.
pub(crate) fn listed(value: &Value) -> &[Value] {
    match value {
        Value::None => &[],
        Value::List(items) | Value::Tuple(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Whether `name` may name a variable.
pub(crate) fn is_identifier(name: &str) -> bool {
    #[rustfmt::skip]
    const PYTHON_KEYWORDS: [&str; 35] = [
        "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del",
        "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal",
        "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
    ];
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !PYTHON_KEYWORDS.contains(&name)
}
