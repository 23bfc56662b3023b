//! The mark of a file that was written from text which is not the role's own.
//!
//! It is an extended attribute, so it moves with the file, outlasts this process, and goes when the file is replaced.

use std::collections::HashMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rolecall_template::{Origin, digest};

const ATTRIBUTE: &str = "user.rolecall.origin";

/// A call that may be writing files.
pub(super) struct Writing {
    /// The file that holds its text, even if it finds nothing to change.
    pub(super) file: Option<PathBuf>,
    /// The files and folders that it names. What changes there after `since` is its work.
    pub(super) targets: Vec<PathBuf>,
    pub(super) since: SystemTime,
    /// It may rise while the call is under way, as the `template` module reads variables.
    pub(super) origin: Mutex<Origin>,
}

impl Writing {
    fn has_written(&self, file: &Path) -> bool {
        self.file.as_deref() == Some(file) || changed_at(file).is_some_and(|time| time > self.since)
    }
}

/// When the file was last changed, in a way that no program can set back.
pub(super) fn changed_at(path: &Path) -> Option<SystemTime> {
    let file = path.metadata().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?))
}

fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> {
    walkdir::WalkDir::new(path).into_iter().flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// The marks of all runs.
#[derive(Default)]
pub(crate) struct Marks {
    /// The calls under way. Another run may load their files before they have been marked.
    under_way: Mutex<Vec<Arc<Writing>>>,
    /// The marks that a file system did not take, each with its file's inode.
    unstored: Mutex<HashMap<PathBuf, (u64, Origin)>>,
}

impl Marks {
    /// The most rights that text from the file at `path` may have.
    pub(crate) fn get(&self, path: &Path) -> Origin {
        let is_writing =
            |call: &&Arc<Writing>| call.targets.iter().any(|target| path.starts_with(target)) && call.has_written(path);
        let pending = self.under_way.lock().iter().filter(is_writing).map(|call| *call.origin.lock()).max();
        pending.unwrap_or(Origin::Role).max(self.stored(path))
    }

    fn stored(&self, path: &Path) -> Origin {
        let unstored = self.unstored.lock().get(path).copied();
        let unstored = unstored.filter(|(inode, _)| path.metadata().is_ok_and(|file| file.ino() == *inode));
        match xattr::get_deref(path, ATTRIBUTE) {
            Ok(Some(value)) if value == b"spec" => Origin::Spec,
            Ok(Some(_)) => Origin::Data,
            _ => unstored.map_or(Origin::Role, |(_, origin)| origin),
        }
    }

    /// The worst mark of the file at `path`, or of the files in the folder there.
    pub(super) fn within(&self, path: &Path) -> Origin {
        files_in(path).map(|file| self.get(&file)).max().unwrap_or(Origin::Role)
    }

    pub(crate) fn set(&self, path: &Path, origin: Origin) {
        let Ok(file) = path.metadata() else { return };
        if origin <= self.stored(path) {
            return;
        }
        let store = || xattr::set_deref(path, ATTRIBUTE, if origin == Origin::Spec { b"spec" } else { b"data" });
        let set_mode = |mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode));
        let stored = store().or_else(|refusal| {
            if refusal.kind() != std::io::ErrorKind::PermissionDenied {
                return Err(refusal);
            }
            // Even its owner needs the right to write a file in order to mark it.
            set_mode(file.mode() | 0o200)?;
            store().and(set_mode(file.mode()))
        });
        if stored.is_err() {
            let mut unstored = self.unstored.lock();
            if unstored.len() == unstored.capacity() {
                unstored.retain(|path, _| path.exists());
            }
            unstored.insert(path.into(), (file.ino(), origin));
        }
    }

    /// Gives the marks of the files in `folders` to their copies there that were made after `since`. To mark all that
    /// is new would hit the files of other objects in a shared folder.
    pub(super) fn pass_to_copies(&self, folders: impl Iterator<Item = PathBuf>, since: SystemTime) {
        let files = folders.flat_map(|folder| files_in(&folder).collect::<Vec<_>>());
        let (marked, plain): (Vec<_>, Vec<_>) = files.partition(|file| self.stored(file) > Origin::Role);
        let size = |file: &Path| file.metadata().ok().map(|file| file.len());
        let digest = |file: &Path| digest::of_file("sha256", file).ok();
        for copy in plain.iter().filter(|file| !marked.is_empty() && changed_at(file).is_some_and(|time| time > since))
        {
            for source in marked.iter().filter(|source| size(source) == size(copy) && digest(source) == digest(copy)) {
                self.set(copy, self.stored(source));
            }
        }
    }

    /// Does `work`, and marks what it has written.
    pub(super) fn during<T>(&self, call: &Arc<Writing>, work: impl FnOnce() -> T) -> T {
        self.under_way.lock().push(call.clone());
        let outcome = work();
        let origin = *call.origin.lock();
        for target in call.targets.iter().filter(|_| origin > Origin::Role) {
            files_in(target).filter(|file| call.has_written(file)).for_each(|file| self.set(&file, origin));
        }
        self.under_way.lock().retain(|other| !Arc::ptr_eq(other, call));
        outcome
    }
}
