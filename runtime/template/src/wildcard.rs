//! Shell wildcards as Python reads them.

use std::path::{Path, PathBuf};

use glob::Pattern;

/// The `glob` crate gives `**` a meaning and refuses an unclosed `[`; Python does neither.
fn compile(pattern: &str) -> Option<Pattern> {
    let mut pattern = pattern.to_owned();
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    Pattern::new(&pattern).or_else(|_| Pattern::new(&pattern.replace('[', "[[]"))).ok()
}

/// Python's `fnmatch`.
pub fn matches(pattern: &str, name: &str) -> bool {
    compile(pattern).is_some_and(|pattern| pattern.matches(name))
}

/// Python's `glob`, sorted. A relative pattern starts at `folder`.
///
/// The crate's own walk never gives a hidden entry for `.*`, and panics on a name that is not UTF-8.
pub fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![if pattern.starts_with('/') { "/".into() } else { folder.to_owned() }];
    for part in pattern.split('/') {
        if part.contains(['*', '?', '[']) {
            found = found.iter().flat_map(|folder| entries(folder, part)).collect();
        } else {
            found.iter_mut().for_each(|path| path.push(part));
        }
    }
    found.retain(|path| !pattern.is_empty() && path.symlink_metadata().is_ok());
    found
}

/// What `part` names in `folder`. Only a leading dot matches a leading dot.
fn entries(folder: &Path, part: &str) -> Vec<PathBuf> {
    let (Some(pattern), Ok(listing)) = (compile(part), folder.join(".").read_dir()) else { return Vec::new() };
    let fits = |name: &str| (part.starts_with('.') || !name.starts_with('.')) && pattern.matches(name);
    let names = listing.flatten().map(|entry| entry.file_name()).filter(|name| fits(&name.to_string_lossy()));
    let mut paths: Vec<PathBuf> = names.map(|name| folder.join(name)).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    fn found(files: &[&[u8]], pattern: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for path in files.iter().map(|name| folder.path().join(OsStr::from_bytes(name))) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let relative = |path: &PathBuf| path.strip_prefix(folder.path()).unwrap().to_string_lossy().into_owned();
        expand(folder.path(), pattern).iter().map(relative).collect()
    }

    #[test]
    fn a_hidden_entry_needs_its_dot_in_every_part() {
        let files: [&[u8]; 4] = [b"dir/.env", b"dir/b", b"dir/a", b".git/.keep"];
        assert_eq!(found(&files, "dir/.*"), ["dir/.env"]);
        assert_eq!(found(&files, "*/.*"), ["dir/.env"]);
        assert_eq!(found(&files, "**/*"), ["dir/a", "dir/b"]);
        assert_eq!(found(&files, ".g*/.keep"), [".git/.keep"]);
    }

    #[test]
    fn a_name_that_is_not_utf_8_is_matched_like_any_other() {
        assert_eq!(found(&[b"caf\xe9.txt", b"\xff", b"a.txt"], "*.txt"), ["a.txt", "caf\u{fffd}.txt"]);
    }

    #[test]
    fn a_last_slash_asks_for_folders_and_an_open_bracket_is_a_letter() {
        assert_eq!(found(&[b"dir/a", b"file"], "*/"), ["dir"]);
        assert_eq!(found(&[b"a[b"], "*[b"), ["a[b"]);
    }
}
