//! Shell wildcards as Python reads them.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

/// The `glob` crate gives `**` a meaning and refuses an unclosed `[`; Python does neither.
fn portable(pattern: &str) -> String {
    let mut pattern = pattern.to_owned();
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    if Pattern::new(&pattern).is_ok() { pattern } else { pattern.replace('[', "[[]") }
}

/// Python's `fnmatch`.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    Pattern::new(&portable(pattern)).is_ok_and(|pattern| pattern.matches(name))
}

/// Python's `glob`, sorted. A relative pattern starts at `folder`.
pub(crate) fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(portable(pattern));
    let pattern = pattern.to_string_lossy();
    let visible = MatchOptions { require_literal_leading_dot: !pattern.contains("/."), ..MatchOptions::new() };
    // With that option the crate skips hidden entries even for `.*`, so the last part is judged here.
    let wants_hidden = pattern.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    glob::glob_with(&pattern, visible)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|path| wants_hidden || !is_hidden(path))
        .collect()
}
