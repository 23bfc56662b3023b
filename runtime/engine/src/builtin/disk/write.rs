//! Replaces a file in one step, after its `validate` command and its backup.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rolecall_template::filters::shell_quote;
use rolecall_template::{Map, digest, map, vault};
use tempfile::TempPath;

use super::{Attributes, DiskPath, mode};
use crate::builtin::support::text::split_words;
use crate::builtin::support::{OrFail, Step, fail, process};
use crate::{Args, Context, ModuleError};

/// Ansible's `max_diff_size`.
const MAX_DIFF_BYTES: u64 = 104_448;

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

/// What `--diff` shows of replacing `target` by `content`.
pub(crate) fn content_diff(target: &DiskPath, content: &Content) -> Map {
    let mut diff = map! { "before_header" => target, "after_header" => target };
    for (side, prefix, content) in [("before", "dst", &Content::File(target.path.clone())), ("after", "src", content)] {
        let bytes = content.head(MAX_DIFF_BYTES + 1).unwrap_or_default();
        if bytes.len() as u64 > MAX_DIFF_BYTES {
            diff.insert(format!("{prefix}_larger"), MAX_DIFF_BYTES);
        } else if bytes.contains(&0) {
            diff.insert(format!("{prefix}_binary"), 1);
        } else {
            diff.insert(side, &*String::from_utf8_lossy(&bytes));
        }
    }
    diff
}

/// Writes files as a task's `backup`, `validate`, `unsafe_writes` and attributes say.
#[derive(Clone)]
pub(crate) struct Writer<'a> {
    pub(crate) attributes: Attributes<'a>,
    pub(crate) args: &'a Args,
    pub(crate) context: Context<'a>,
    /// Whether a failed validation gives its output as fields, as in `copy`, or in its message.
    pub(crate) details_as_fields: bool,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(args: &'a Args, context: &Context<'a>) -> Step<Self> {
        Ok(Self { attributes: Attributes::new(args, context)?, args, context: *context, details_as_fields: false })
    }

    /// Makes `target` hold `content` and have the attributes, and adds `changed` and `backup_file` to `result`.
    pub(crate) fn update(&self, target: &DiskPath, content: &Content, mut result: Map) -> Step<Map> {
        if digest::of_file("sha1", &target.path).ok() == Some(content.checksum("sha1")?) {
            return Ok(result.with("changed", self.attributes.apply(target)?));
        }
        if let Some(backup) = self.write(target, content)? {
            result.insert("backup_file", backup);
        }
        Ok(result.with("changed", true))
    }

    /// Puts `content` at `target`, and gives the path of the backup if one was made.
    pub(crate) fn write(&self, target: &DiskPath, content: &Content) -> Step<Option<String>> {
        let staged = match stage(&target.parent().path, target, content) {
            Err(_) if self.args.flag("unsafe_writes") && self.args.str("validate").is_none() => {
                let backup = self.back_up(target)?;
                return self.overwrite(target, content).map(|()| backup);
            }
            Err(_) if self.args.flag("unsafe_writes") => stage(&std::env::temp_dir(), target, content),
            staged => staged,
        };
        let staged = staged.or_fail(format_args!("Destination {} not writable", target.parent()))?;
        self.attributes.apply(&DiskPath { shown: target.shown.clone(), path: staged.to_path_buf() })?;
        self.validate(&staged)?;
        let backup = self.back_up(target)?;
        match staged.persist(&target.path) {
            Err(_) if self.args.flag("unsafe_writes") => self.overwrite(target, content)?,
            moved => moved.or_fail(format_args!("Could not replace file {target}"))?,
        }
        Ok(backup)
    }

    fn overwrite(&self, target: &DiskPath, content: &Content) -> Step<()> {
        content
            .open()
            .and_then(|mut reader| io::copy(&mut reader, &mut File::create(&target.path)?))
            .or_fail(format_args!("Could not write data to file ({target})"))?;
        self.attributes.apply(target).map(drop)
    }

    fn validate(&self, staged: &Path) -> Step<()> {
        let Some(line) = self.args.str("validate").filter(|line| !line.is_empty()) else { return Ok(()) };
        if !line.contains("%s") {
            return fail(format!("validate must contain %s: {line}"));
        }
        let path = shell_quote(&staged.to_string_lossy());
        let line = line.split("%%").map(|part| part.replace("%s", &path)).collect::<Vec<_>>().join("%");
        let mut command = process::command(&split_words(&line)?, &self.context)?;
        let output = process::run(&mut command, &[], self.context.control())?;
        if output.code == 0 {
            return Ok(());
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
                fs::copy(&target.path, &path).or_fail(format_args!("Could not make backup of {target}"))?;
                let marks = &self.context.engine().files.marks;
                marks.set(&path, marks.get(&target.path));
                return Ok(Some(format!("{target}{suffix}")));
            }
            number += 1;
        }
    }
}

/// A hidden file in `folder` with `content`, and the mode and owner of `target` or else those of a new file.
fn stage(folder: &Path, target: &DiskPath, content: &Content) -> io::Result<TempPath> {
    let mut staged = tempfile::Builder::new().prefix(".ansible_tmp").tempfile_in(folder)?;
    io::copy(&mut content.open()?, staged.as_file_mut())?;
    let bits = match target.path.symlink_metadata() {
        Ok(existing) if existing.is_file() => {
            // Only root may give a file away; for others it becomes their own, as in Ansible.
            let _ = fchown(staged.as_file(), Some(existing.uid()), Some(existing.gid()));
            existing.mode() & mode::PERMISSIONS
        }
        _ => mode::of_new_file(),
    };
    staged.as_file().set_permissions(Permissions::from_mode(bits))?;
    Ok(staged.into_temp_path())
}
