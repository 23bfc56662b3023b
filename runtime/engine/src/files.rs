//! Reads users' files, and keeps what was made of them for later runs.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use rolecall_template::filters::paths::{expand_user, expand_variables};
use rolecall_template::{Error, ErrorKind, Location, Map, Origin, Result, TemplateFile, Value, vault};

use crate::Engine;
use crate::model::{PlaybookItem, Role, RoleFiles, Step};
use crate::trust::Marks;

/// The largest file that is read whole. The largest in 33 public operators has under 1 MiB.
pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;
/// Roles can make up file names at run time, so a cache that passes this many entries starts again.
const MAX_CACHED_FILES: usize = 10_000;

/// The error for a file that cannot be read.
pub(crate) fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::new(ErrorKind::File, format!("cannot read {}: {cause}", path.display()))
}

/// The bytes of a file, decrypted if it is a vault.
pub(crate) fn read_bytes(path: &Path, passwords: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::limit(format!(
            "{} passes the file size limit of {} MiB",
            path.display(),
            MAX_FILE_BYTES >> 20
        )));
    }
    if vault::is_encrypted(&bytes) {
        return vault::decrypt(&bytes, passwords)
            .map_err(|error| error.map_message(|cause| format!("{}: {cause}", path.display())));
    }
    Ok(bytes)
}

/// The text of a file, decrypted if it is a vault.
pub(crate) fn read_text(path: &Path, passwords: &[Vec<u8>]) -> Result<String> {
    String::from_utf8(read_bytes(path, passwords)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|byte| **byte == b'\n').count() as u32 + 1;
        Error::syntax("the file is not UTF-8 text").at(&Location { file: path.into(), line, column: 0 })
    })
}

/// The text of a template. Bytes that are not UTF-8, such as a comment in Latin-1, pass through as they are.
pub(crate) fn read_template(path: &Path, passwords: &[Vec<u8>]) -> Result<String> {
    let bytes = read_bytes(path, passwords)?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| rolecall_template::objects::Bytes(error.into_bytes()).to_text()))
}

/// `path` with `~` and `$VARIABLES` expanded, as Ansible treats path arguments.
pub fn expand_path(path: &str) -> PathBuf {
    expand_user(&expand_variables(path)).into()
}

/// An absolute path without `.` and `..`. Links are not followed.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// What tells one version of a file from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// File times move in steps of a clock tick, so a file this young may change again without showing it.
    const SETTLED_AFTER_SECONDS: i64 = 2;

    fn of(path: &Path) -> Result<Option<Self>> {
        let metadata = path.metadata().map_err(|cause| unreadable(path, &cause))?;
        let settled = jiff::Timestamp::now().as_second() - metadata.ctime() >= Self::SETTLED_AFTER_SECONDS;
        Ok(settled.then(|| Self {
            inode: metadata.ino(),
            size: metadata.size(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }))
    }
}

struct Cached<T> {
    stamp: Option<Stamp>,
    text: String,
    origin: Origin,
    made: T,
    /// Whether it stands, whatever becomes of the file.
    is_pinned: bool,
}

/// What was made of each file. Roles write files and then read them, so an entry is checked against the disk.
pub(crate) struct FileCache<T>(RwLock<HashMap<PathBuf, Cached<T>>>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> FileCache<T> {
    /// `make` gets the file's text, and the most rights that this may have.
    pub(crate) fn get(&self, path: &Path, engine: &Engine, make: impl FnOnce(&str, Origin) -> Result<T>) -> Result<T> {
        self.get_with(path, engine, read_text, make)
    }

    /// Like [`Self::get`], for a file that `read` turns into text.
    pub(crate) fn get_with(
        &self,
        path: &Path,
        engine: &Engine,
        read: fn(&Path, &[Vec<u8>]) -> Result<String>,
        make: impl FnOnce(&str, Origin) -> Result<T>,
    ) -> Result<T> {
        if let Some(cached) = self.0.read().get(path).filter(|cached| cached.is_pinned) {
            return Ok(cached.made.clone());
        }
        let stamp = Stamp::of(path)?;
        if let Some(cached) = self.0.read().get(path).filter(|cached| stamp.is_some() && cached.stamp == stamp) {
            return Ok(cached.made.clone());
        }
        // Marking a file changes its stamp. Another object's run may replace it on either side of the read.
        let earlier = engine.files.marks.get(path);
        let text = read(path, &engine.settings.template.vault_passwords)?;
        let origin = earlier.max(engine.files.marks.get(path));
        let unchanged = self
            .0
            .read()
            .get(path)
            .filter(|cached| cached.text == text && cached.origin == origin)
            .map(|cached| cached.made.clone());
        let made = unchanged.map_or_else(|| make(&text, origin), Ok)?;
        let mut entries = self.0.write();
        if entries.len() >= MAX_CACHED_FILES {
            entries.retain(|_, cached| cached.is_pinned);
        }
        entries.insert(path.into(), Cached { stamp, text, origin, made: made.clone(), is_pinned: false });
        Ok(made)
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.0.read().keys().cloned().collect()
    }

    fn pin(&self, chosen: &dyn Fn(&Path) -> bool) {
        self.0.write().iter_mut().for_each(|(path, cached)| cached.is_pinned = chosen(path));
    }

    fn is_pinned(&self, path: &Path) -> bool {
        self.0.read().get(path).is_some_and(|cached| cached.is_pinned)
    }
}

/// The files that an engine has read.
#[derive(Default)]
pub(crate) struct Files {
    has_pins: AtomicBool,
    pub(crate) marks: Marks,
    pub(crate) templates: FileCache<Arc<TemplateFile>>,
    pub(crate) playbooks: FileCache<Arc<[PlaybookItem]>>,
    pub(crate) tasks: FileCache<Arc<[Step]>>,
    pub(crate) variables: FileCache<Value>,
    /// The variables that were read from a vault.
    pub(crate) vaulted_names: RwLock<Map>,
    pub(crate) roles: RwLock<HashMap<(PathBuf, RoleFiles), Arc<Role>>>,
}

impl Files {
    pub(crate) fn pin(&self, chosen: &dyn Fn(&Path) -> bool) {
        self.templates.pin(chosen);
        self.playbooks.pin(chosen);
        self.tasks.pin(chosen);
        self.variables.pin(chosen);
        self.has_pins.store(true, Ordering::Relaxed);
    }

    /// Whether `path` is served from memory, so that it counts as there even if it has been removed.
    pub(crate) fn is_pinned(&self, path: &Path) -> bool {
        self.has_pins.load(Ordering::Relaxed) && {
            let path = &normalize_path(path);
            self.templates.is_pinned(path) || self.tasks.is_pinned(path) || self.variables.is_pinned(path)
        }
    }
}
