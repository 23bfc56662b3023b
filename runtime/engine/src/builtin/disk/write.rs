//! Replaces a file in one step, after its `validate` command and its backup.

use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rolecall_template::filters::shell_quote;
use rolecall_template::{Map, Value, digest, vault};
use tempfile::TempPath;

use super::{Attributes, DiskPath, mode};
use crate::builtin::support::text::split_words;
use crate::builtin::support::{OrFail, Step, fail, process};
use crate::{Args, Context, ModuleError};

/// The extended attribute that holds a file's access control list.
const ACL: &str = "system.posix_acl_access";

/// An open [`Content`].
pub(crate) trait Source: Read + io::Seek {}

impl<T: Read + io::Seek> Source for T {}

/// What goes into a file. Files are streamed, so their size costs no memory.
pub(crate) enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl Content {
    /// One of the role's files, opened first if it is a vault and `decrypt` is not off.
    pub(crate) fn of_source(path: &Path, args: &Args, context: &Context<'_>) -> Step<Self> {
        let file = Self::File(path.into());
        let start =
            file.head("$ANSIBLE_VAULT;".len() as u64).or_fail(format_args!("cannot read {}", path.display()))?;
        if args.bool("decrypt") != Some(false) && vault::is_encrypted(&start) {
            return Ok(Self::Bytes(context.read_bytes(path)?));
        }
        Ok(file)
    }

    pub(crate) fn open(&self) -> io::Result<Box<dyn Source + '_>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(io::Cursor::new(bytes)),
            Self::File(path) => Box::new(File::open(path)?),
        })
    }

    pub(crate) fn head(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn checksum(&self, algorithm: &str) -> Step<String> {
        self.open().and_then(|reader| digest::of_reader(algorithm, reader)).or_fail("cannot compute the checksum")
    }
}

/// What came of a write.
#[derive(Default)]
pub(crate) struct Written {
    pub(crate) backup: Option<String>,
    /// What the `validate` command left.
    pub(crate) validation: Option<process::Output>,
    /// The attributes that differ from those which the file had or would have got, under `before` and `after`.
    pub(crate) attributes: Map,
}

impl Written {
    pub(crate) fn note_backup(&self, result: &mut Map) {
        if let Some(backup) = &self.backup {
            result.insert("backup_file", backup.as_str());
        }
    }
}

/// Writes files as a task's `backup`, `validate`, `unsafe_writes` and attributes say.
#[derive(Clone)]
pub(crate) struct Writer<'a> {
    pub(crate) attributes: Attributes<'a>,
    pub(crate) args: &'a Args,
    pub(crate) context: Context<'a>,
    /// Whether a failed validation gives its output as fields, as in `copy`, or in its message.
    pub(crate) details_as_fields: bool,
    /// The mode before the task's own is applied, if not that of the file in place or of a new one.
    pub(crate) base_mode: Option<u32>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(args: &'a Args, context: &Context<'a>) -> Step<Self> {
        Ok(Self {
            attributes: Attributes::new(args, context)?,
            args,
            context: *context,
            details_as_fields: false,
            base_mode: None,
        })
    }

    /// Makes `target` hold `content` and have the attributes, and adds `changed` and `backup_file` to `result`.
    pub(crate) fn update(&self, target: &DiskPath, content: &Content, mut result: Map) -> Step<Map> {
        if digest::of_file("sha1", &target.path).ok() == Some(content.checksum("sha1")?) {
            return Ok(result.with("changed", self.attributes.apply(target)?));
        }
        self.write(target, content)?.note_backup(&mut result);
        Ok(result.with("changed", true))
    }

    /// Puts `content` at `target`.
    pub(crate) fn write(&self, target: &DiskPath, content: &Content) -> Step<Written> {
        self.write_through(target, target, content)
    }

    /// Puts `content` at `target`, which `link` leads to. The backup goes beside `link`.
    pub(crate) fn write_through(&self, link: &DiskPath, target: &DiskPath, content: &Content) -> Step<Written> {
        let mut written = Written::default();
        let stage_in = |folder: &Path| stage(folder, target, content, self.base_mode);
        let staged = match stage_in(&target.parent().path) {
            Err(_) if self.may_overwrite() && self.args.str("validate").is_none() => {
                written.backup = self.back_up(link)?;
                return self.overwrite(target, content, written);
            }
            Err(_) if self.may_overwrite() => stage_in(&std::env::temp_dir()),
            staged => staged,
        };
        let staged = staged.or_fail(format_args!("Destination {} not writable", target.parent()))?;
        let shown = DiskPath { shown: target.shown.clone(), path: staged.to_path_buf() };
        self.attributes.apply_noting(&shown, &mut written.attributes)?;
        written.validation = self.validate(&staged)?;
        written.backup = self.back_up(link)?;
        match staged.persist(&target.path) {
            Err(_) if self.may_overwrite() => self.overwrite(target, content, written),
            moved => moved.map(|()| written).or_fail(format_args!("Could not replace file {target}")),
        }
    }

    /// Whether a file that cannot be replaced in one step may be written in place.
    fn may_overwrite(&self) -> bool {
        let fallback = || process::variable("ANSIBLE_UNSAFE_WRITES", self.context.task_environment());
        self.args.bool("unsafe_writes").or_else(|| Value::from(fallback()?).as_option_bool()).unwrap_or(false)
    }

    fn overwrite(&self, target: &DiskPath, content: &Content, mut written: Written) -> Step<Written> {
        content
            .open()
            .and_then(|mut reader| io::copy(&mut reader, &mut File::create(&target.path)?))
            .or_fail(format_args!("Could not write data to file ({target})"))?;
        self.attributes.apply_noting(target, &mut written.attributes)?;
        Ok(written)
    }

    fn validate(&self, staged: &Path) -> Step<Option<process::Output>> {
        let Some(line) = self.args.str("validate").filter(|line| !line.is_empty()) else { return Ok(None) };
        if !line.contains("%s") {
            return fail(format!("validate must contain %s: {line}"));
        }
        let path = shell_quote(&staged.to_string_lossy());
        let line = line.split("%%").map(|part| part.replace("%s", &path)).collect::<Vec<_>>().join("%");
        let mut command = process::command(&split_words(&line)?, &self.context)?;
        let output = process::run(&mut command, &[], self.context.control())?;
        if output.code == 0 {
            return Ok(Some(output));
        }

        if self.details_as_fields {
            let mut result = output.to_result().with("msg", "failed to validate").with("exit_status", output.code);
            result.remove("rc");
            return Err(ModuleError::Failed(result));
        }
        fail(format!("failed to validate: rc:{} error:{}", output.code, output.stderr))
    }

    fn back_up(&self, target: &DiskPath) -> Step<Option<String>> {
        if !self.args.flag("backup") || !target.path.exists() {
            return Ok(None);
        }
        let time = jiff::ZonedDateTime::now().strftime("%Y-%m-%d@%H:%M:%S~").to_string();
        // Ansible puts a new process id here for each task, which keeps two backups of one second apart.
        let mut number = std::process::id();
        loop {
            let suffix = format!(".{number}.{time}");
            let path = PathBuf::from(format!("{}{suffix}", target.path.display()));
            if !path.exists() {
                copy_whole(&target.path, &path).or_fail(format_args!("Could not make backup of {target}"))?;
                let marks = &self.context.engine().files.marks;
                marks.set(&path, marks.get(&target.path));
                return Ok(Some(format!("{target}{suffix}")));
            }
            number += 1;
        }
    }
}

/// Copies a file with its owner, mode and times.
fn copy_whole(source: &Path, dest: &Path) -> io::Result<()> {
    let (found, mut copy) = (source.metadata()?, File::create_new(dest)?);
    inherit(&copy, source, &found)?;
    io::copy(&mut File::open(source)?, &mut copy)?;
    copy.set_times(FileTimes::new().set_accessed(found.accessed()?).set_modified(found.modified()?))
}

/// Gives `file` the owner, access control list and mode of the file at `path`.
fn inherit(file: &File, path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    // Only root may give a file away; for others it becomes their own, as in Ansible.
    let _ = fchown(file, Some(metadata.uid()), Some(metadata.gid()));
    if let Ok(Some(list)) = xattr::get_deref(path, ACL) {
        // Without its list, the mode alone would give the group what the list's mask allowed to others.
        xattr::FileExt::set_xattr(file, ACL, &list)?;
    }
    file.set_permissions(Permissions::from_mode(metadata.mode() & mode::PERMISSIONS))
}

/// A hidden file in `folder` with `content`, and the mode and owner of `target` or else those of a new file.
fn stage(folder: &Path, target: &DiskPath, content: &Content, base_mode: Option<u32>) -> io::Result<TempPath> {
    // A `validate` command may tell the format by the ending.
    let ending = target.path.extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
    let mut staged = tempfile::Builder::new().prefix(".ansible_tmp").suffix(&ending).tempfile_in(folder)?;
    io::copy(&mut content.open()?, staged.as_file_mut())?;
    match (base_mode, target.path.symlink_metadata()) {
        (None, Ok(existing)) if existing.is_file() => inherit(staged.as_file(), &target.path, &existing)?,
        _ => staged.as_file().set_permissions(Permissions::from_mode(base_mode.unwrap_or_else(mode::of_new_file)))?,
    }
    Ok(staged.into_temp_path())
}
