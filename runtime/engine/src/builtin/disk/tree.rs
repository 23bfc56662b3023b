//! Lists a folder for `copy`, with its symbolic links followed or kept.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Control;
use crate::builtin::support::{OrFail, Step};

/// What an entry is copied as.
pub(crate) enum Kind {
    File,
    Folder,
    Link(PathBuf),
}

pub(crate) struct Entry {
    /// Its path below the listed folder.
    pub(crate) name: PathBuf,
    pub(crate) kind: Kind,
}

/// All that is below `root`, each folder before its content. A link that dangles, or that leads to a folder on the
/// way to it, stays a link even with `follow`.
pub(crate) fn list(root: &Path, follow: bool, control: &Control) -> Step<Vec<Entry>> {
    let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino()));
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let mut entries = Vec::new();
    // Each folder that is still to be read, with the folders on the way to it.
    let mut pending = vec![(PathBuf::new(), Vec::new())];
    while let Some((folder, mut above)) = pending.pop() {
        control.check()?;
        let path = root.join(&folder);
        above.push(identity(&path).or_fail(unreadable(&path))?);
        let names: io::Result<Vec<_>> =
            path.read_dir().and_then(|listing| listing.map(|entry| Ok(entry?.file_name())).collect());
        for name in names.or_fail(unreadable(&path))? {
            let (path, name) = (path.join(&name), folder.join(&name));
            let is_followed = || follow && identity(&path).is_ok_and(|found| !above.contains(&found));
            let kind = match path.read_link() {
                Ok(link) if !is_followed() => Kind::Link(link),
                _ if path.is_dir() => {
                    pending.push((name.clone(), above.clone()));
                    Kind::Folder
                }
                _ if path.is_file() => Kind::File,
                _ => return Err(crate::ModuleError::new(format!("cannot copy {}: not a file", path.display()))),
            };
            entries.push(Entry { name, kind });
        }
    }
    Ok(entries)
}
