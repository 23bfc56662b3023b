//! The files that a simulation may write: new ones in the temporary folder, which roles use to hand data along.

use std::path::{Path, PathBuf};

use rolecall_engine::normalize_path;

/// The files and folders that one run has made. They are removed with it.
#[derive(Default)]
pub(super) struct Scratch(Vec<PathBuf>);

impl Scratch {
    /// Takes in a path that the run has just made.
    pub(super) fn adopt(&mut self, path: &Path) {
        self.0.push(normalize_path(path));
    }

    /// Whether the run may write at `path`, which is then its own.
    pub(super) fn claim(&mut self, path: &Path) -> bool {
        let path = normalize_path(path);
        let is_own = self.0.iter().any(|own| path.starts_with(own));
        // Only straight inside the temporary folder, for a project may lie deeper in there.
        let first_new = path.ancestors().take_while(|ancestor| ancestor.symlink_metadata().is_err()).last();
        let is_at_top = |new: &&Path| {
            new.parent().is_some_and(|folder| folder == std::env::temp_dir() || folder == Path::new("/tmp"))
        };
        let claimed = first_new.filter(is_at_top).filter(|_| !is_own);
        self.0.extend(claimed.map(Path::to_path_buf));
        is_own || claimed.is_some()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for path in &self.0 {
            // The role may have removed it already.
            drop(std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)));
        }
    }
}
