//! A path as a task wrote it, and what is there.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rolecall_template::{Map, Value, digest, map};

use super::{group_name, mode, user_name};
use crate::{Args, Context, ModuleError};

/// What is at a path, in the words of the `file` module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileState {
    Absent,
    Directory,
    File,
    Hard,
    Link,
}

impl FileState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Directory => "directory",
            Self::File => "file",
            Self::Hard => "hard",
            Self::Link => "link",
        }
    }
}

/// Results and messages show a path as it was written; the disk is asked relative to the playbook's folder.
#[derive(Clone, Debug)]
pub(crate) struct DiskPath {
    pub(crate) shown: String,
    pub(crate) path: PathBuf,
}

impl DiskPath {
    pub(crate) fn new(shown: &str, context: &Context<'_>) -> Self {
        // An empty path, as an unset variable gives it, must not come to mean the playbook's folder.
        let path = if shown.is_empty() { PathBuf::new() } else { context.base_dir().join(shown) };
        Self { shown: shown.to_owned(), path }
    }

    /// The target in a required argument.
    pub(crate) fn of(args: &Args, name: &str, context: &Context<'_>) -> Self {
        Self::new(args.str(name).unwrap_or_default(), context)
    }

    pub(crate) fn absolute(path: PathBuf) -> Self {
        Self { shown: path.to_string_lossy().into_owned(), path }
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { shown: Path::new(&self.shown).join(&name).to_string_lossy().into_owned(), path: self.path.join(name) }
    }

    /// The folder that it is in.
    pub(crate) fn parent(&self) -> Self {
        let shown = Path::new(&self.shown).parent().unwrap_or(Path::new("")).to_string_lossy().into_owned();
        Self { shown, path: self.path.parent().unwrap_or(&self.path).into() }
    }

    /// The last part of the path.
    pub(crate) fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// What it points to if it is a symbolic link, whether that exists or not; else itself.
    pub(crate) fn followed(&self) -> Self {
        match self.path.read_link() {
            Err(_) => self.clone(),
            Ok(link) => Self::absolute(
                self.path.canonicalize().unwrap_or_else(|_| crate::normalize_path(&self.parent().path.join(link))),
            ),
        }
    }

    pub(crate) fn state(&self) -> FileState {
        match self.path.symlink_metadata() {
            Err(_) => FileState::Absent,
            Ok(metadata) if metadata.is_symlink() => FileState::Link,
            Ok(metadata) if metadata.is_dir() => FileState::Directory,
            Ok(metadata) if metadata.nlink() > 1 => FileState::Hard,
            Ok(_) => FileState::File,
        }
    }

    /// Whether it is a file, and no link to one, with this SHA-1 `checksum`.
    pub(crate) fn holds(&self, checksum: &str) -> bool {
        self.path.symlink_metadata().is_ok_and(|found| found.is_file())
            && digest::of_file("sha1", &self.path).is_ok_and(|found| found == checksum)
    }

    /// `result` with this path under `key`, and the owner, mode, state and size of what is there.
    pub(crate) fn described(&self, key: &str, mut result: Map) -> Map {
        result.insert(key, self);
        if let Ok(metadata) = self.path.symlink_metadata()
            && self.path.exists()
        {
            result.update(&map! {
                "uid" => metadata.uid(),
                "gid" => metadata.gid(),
                "owner" => user_name(metadata.uid()).unwrap_or_else(|| metadata.uid().to_string()),
                "group" => group_name(metadata.gid()).unwrap_or_else(|| metadata.gid().to_string()),
                "mode" => mode::show(metadata.mode()),
                "state" => self.state().name(),
                "size" => metadata.size(),
            });
        }
        result
    }

    /// A failure that describes this path.
    pub(crate) fn failure(&self, message: impl Into<String>) -> ModuleError {
        ModuleError::Failed(self.described("path", map! { "msg" => message.into() }))
    }
}

impl fmt::Display for DiskPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl From<&DiskPath> for Value {
    fn from(target: &DiskPath) -> Self {
        target.shown.as_str().into()
    }
}
