//! Makes links in the place of what is there.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::{DiskPath, FileState};
use crate::builtin::support::{OrFail, Step};

/// Puts the link that `make` makes in the place of `target`, in one step.
pub(crate) fn replace_by_link(target: &DiskPath, make: impl FnMut(&Path) -> io::Result<()>) -> Step<()> {
    let link = tempfile::Builder::new().make_in(target.parent().path, make).or_fail("Error while linking")?;
    if target.state() == FileState::Directory {
        fs::remove_dir(&target.path).or_fail("Error while replacing")?;
    }
    link.into_temp_path().persist(&target.path).or_fail("Error while replacing")
}

/// Makes `target` a symbolic link to `source`, and says whether it was not. In check mode it only says.
pub(crate) fn ensure_symlink(target: &DiskPath, source: &Path, check_mode: bool) -> Step<bool> {
    let differs = !target.path.read_link().is_ok_and(|current| current.as_os_str() == source.as_os_str());
    if differs && !check_mode {
        replace_by_link(target, |path| symlink(source, path))?;
    }
    Ok(differs)
}
