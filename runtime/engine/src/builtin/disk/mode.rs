//! Permission bits, in octal and in `chmod`'s symbols.

use std::sync::LazyLock;

use nix::sys::stat::{Mode, umask};
use rolecall_template::Value;

/// The bits of `st_mode` that are no file type.
pub(crate) const PERMISSIONS: u32 = 0o7777;

/// The process's umask. It can be read only by setting it, so that is done once, and to the usual value.
pub(crate) static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let current = umask(Mode::S_IWGRP | Mode::S_IWOTH);
    umask(current);
    current.bits() as _
});

/// The mode that a file gets unless one is asked for.
pub(crate) fn of_new_file() -> u32 {
    0o666 & !*UMASK
}

/// A mode as results show it: `0644`.
pub(crate) fn show(mode: u32) -> String {
    format!("0{:03o}", mode & PERMISSIONS)
}

/// The bits that a `mode` argument asks for, given the current ones; `None` if it is no mode. As in `chmod(2)`, the
/// bits of a file's type, as in git's `100644`, are left out.
pub(crate) fn resolve(mode: &Value, current: u32, is_directory: bool) -> Option<u32> {
    let bits = match mode {
        Value::Int(number) => u32::try_from(*number).ok()?,
        _ => {
            let text = mode.as_str()?;
            u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok().or_else(|| {
                text.split(',').try_fold(current & PERMISSIONS, |bits, clause| apply(clause, bits, is_directory))
            })?
        }
    };
    Some(bits & PERMISSIONS)
}

/// Applies one clause such as `ug+rw-x`.
fn apply(clause: &str, mut bits: u32, is_directory: bool) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let mut parts = clause.split(OPERATORS);
    let users = parts.next()?;
    let affected = if users.is_empty() { "a" } else { users }.chars().try_fold(0, |mask, user| match user {
        'u' => Some(mask | 0o4700),
        'g' => Some(mask | 0o2070),
        'o' => Some(mask | 0o1007),
        'a' if users.len() <= 1 => Some(PERMISSIONS),
        _ => None,
    })?;
    let allowed = if users.is_empty() { !*UMASK } else { PERMISSIONS };
    for (operator, letters) in clause.matches(OPERATORS).zip(parts) {
        let named = letters.chars().try_fold(0, |named, letter| {
            let for_everyone = match letter {
                'r' => 0o444 & allowed,
                'w' => 0o222 & allowed,
                'x' => 0o111 & allowed,
                'X' if is_directory || bits & 0o111 != 0 => 0o111,
                'X' => 0,
                's' => 0o6000,
                't' => 0o1000,
                'u' => (bits >> 6 & 7) * 0o111,
                'g' => (bits >> 3 & 7) * 0o111,
                'o' => (bits & 7) * 0o111,
                _ => return None,
            };
            Some(named | for_everyone & affected)
        })?;
        bits = match operator {
            "+" => bits | named,
            "-" => bits & !named,
            _ => bits & !affected | named,
        };
    }
    Some(bits)
}
