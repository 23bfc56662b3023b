//! The files that a simulation may write: those in its working folder, and new ones in the temporary folder.

use std::path::{Path, PathBuf};

use rolecall_engine::normalize_path;

/// Where one run may write.
pub(super) struct Scratch {
    work_dir: PathBuf,
    /// The files and folders that it has made elsewhere. They are removed with it.
    made: Vec<PathBuf>,
}

impl Scratch {
    pub(super) fn new(work_dir: &Path) -> Self {
        Self { work_dir: normalize_path(work_dir), made: Vec::new() }
    }

    /// Takes in a path that the run has just made.
    pub(super) fn adopt(&mut self, path: &Path) {
        self.made.push(normalize_path(path));
    }

    /// Whether the run may write at `path`, which is then its own.
    pub(super) fn claim(&mut self, path: &Path) -> bool {
        let path = normalize_path(path);
        let is_own = path.starts_with(&self.work_dir) || self.made.iter().any(|own| path.starts_with(own));
        // Only straight inside the temporary folder, for a project may lie deeper in there.
        let first_new = path.ancestors().take_while(|ancestor| ancestor.symlink_metadata().is_err()).last();
        let is_at_top = |new: &&Path| {
            new.parent().is_some_and(|folder| folder == std::env::temp_dir() || folder == Path::new("/tmp"))
        };
        let claimed = first_new.filter(is_at_top).filter(|_| !is_own);
        self.made.extend(claimed.map(Path::to_path_buf));
        is_own || claimed.is_some()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for path in &self.made {
            // The role may have removed it already.
            drop(std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)));
        }
    }
}
