//! The folder that one object's runs work in.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::normalize_path;

/// A role's `playbook_dir`: the base of its relative paths and the start of its commands. The engine makes it when a
/// task first writes a file or starts a process, and never removes it.
#[derive(Debug)]
pub struct WorkDir(Arc<Path>);

impl WorkDir {
    /// The folder at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(normalize_path(&path.into()).into())
    }

    /// Where it is.
    pub fn path(&self) -> &Arc<Path> {
        &self.0
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)
    }

    /// Removes it with all that it holds, if it was ever made.
    pub fn remove(&self) -> io::Result<()> {
        if !self.0.exists() {
            return Ok(());
        }
        std::fs::remove_dir_all(&self.0).or_else(|_| {
            // An archive or a module cache may have left folders that their owner cannot write.
            open_folders(&self.0)?;
            std::fs::remove_dir_all(&self.0)
        })
    }
}

fn open_folders(folder: &Path) -> io::Result<()> {
    std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_folders(&entry.path())?;
        }
    }
    Ok(())
}
