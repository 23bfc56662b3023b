//! `copy`, of content and of a role's files.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rolecall_template::objects::Bytes;
use rolecall_template::{Map, Value, json, map};

use crate::builtin::disk::tree::{self, Kind};
use crate::builtin::disk::{
    Attributes, Content, DiskPath, FileState, Writer, content_diff, ensure_symlink, mode, path_diff, with_file_params,
};
use crate::builtin::support::{Step, fail};
use crate::{ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, module};

const CONTENT_INTO_FOLDER: &str = "can not use content with a dir as dest";

pub(super) fn spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let common = [
        Param::path("src"),
        Param::path("dest"),
        Param::bool("backup"),
        Param::bool("force").default(true),
        Param::bool("follow"),
        Param::bool("decrypt").default(true),
        Param::bool("remote_src"),
        Param::bool("local_follow"),
        Param::raw("directory_mode"),
        Param::str("validate"),
        Param::str("checksum"),
    ];
    with_file_params(common.into_iter().chain(more)).check_mode()
}

pub(super) fn copy() -> impl Module {
    module(spec([Param::raw("content")]), run)
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let copier = Copier::new(args, context)?;
    let dest = DiskPath::of(args, "dest", context);
    match (args.str("src").filter(|name| !name.is_empty()), args.get("content")) {
        (None, None) => fail("src (or content) is required"),
        _ if dest.shown.is_empty() => fail("dest is required"),
        (Some(_), Some(_)) => fail("src and content are mutually exclusive"),
        (None, Some(_)) if dest.shown.ends_with('/') || dest.path.is_dir() => fail(CONTENT_INTO_FOLDER),
        (None, Some(content)) => {
            let bytes = match content {
                Value::Map(_) | Value::List(_) | Value::Tuple(_) => json::dump(content)?.into(),
                _ if let Some(Bytes(bytes)) = content.downcast() => bytes.clone(),
                _ => Bytes::from_text(&content.to_text()).0,
            };
            copier.file(&dest, None, &Content::Bytes(bytes))
        }
        (Some(_), None) if args.flag("remote_src") => super::remote_copy::run(args, context),
        (Some(name), None) => {
            let source = DiskPath::absolute(context.find_file("files", name)?);
            if source.path.is_dir() {
                copier.tree(&dest, &source, if name.ends_with('/') { Path::new("") } else { source.name() })
            } else if source.path.is_file() {
                copier.file_into(&dest, &source, &Content::of_source(&source.path, args, context)?)
            } else {
                fail(format!("Cannot copy invalid source '{source}': not a file"))
            }
        }
    }
}

/// `attributes` with `mode: preserve` made to mean `bits`.
pub(super) fn preserving<'a>(attributes: &Attributes<'a>, bits: u32) -> Attributes<'a> {
    match attributes.mode.as_ref().and_then(Value::as_str) {
        Some("preserve") => attributes.with_mode(Some((bits & mode::PERMISSIONS).into())),
        _ => attributes.clone(),
    }
}

/// Ansible reports a `dest` that was given without a slash as `./dest`.
pub(super) fn anchored(dest: &DiskPath) -> DiskPath {
    DiskPath { shown: format!("{}{dest}", if dest.shown.contains('/') { "" } else { "./" }), path: dest.path.clone() }
}

/// Fails if the task names another `checksum` than its source has.
pub(super) fn check_checksum(args: &Args, found: Option<&str>) -> Step<()> {
    match args.str("checksum").filter(|expected| !expected.is_empty() && Some(*expected) != found) {
        Some(expected) => Err(ModuleError::new("Copied file does not match the expected checksum. Transfer failed.")
            .with("checksum", found)
            .with("expected_checksum", expected)),
        None => Ok(()),
    }
}

pub(super) fn require_parent(dest: &DiskPath) -> Step<()> {
    match dest.parent() {
        parent if parent.path.is_dir() => Ok(()),
        parent => fail(format!("Destination directory {parent} does not exist")),
    }
}

pub(super) struct Copier<'a> {
    writer: Writer<'a>,
    folders: Attributes<'a>,
    args: &'a Args,
    context: Context<'a>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(args: &'a Args, context: &Context<'a>) -> Step<Self> {
        let writer = Writer { details_as_fields: true, ..Writer::new(args, context)? };
        let folders = writer.attributes.with_mode(args.get("directory_mode").cloned());
        Ok(Self { writer, folders, args, context: *context })
    }

    /// Copies to `dest`, or below it if it is a folder.
    pub(super) fn file_into(&self, dest: &DiskPath, source: &DiskPath, content: &Content) -> ModuleResult {
        if !dest.shown.ends_with('/') && !dest.path.is_dir() {
            return self.file(dest, Some(source), content);
        }
        self.folders.create_folders(&dest.path)?;
        let target = dest.join(source.name());
        if self.keeps(&target) {
            return Ok(map! { "changed" => false, "dest" => dest, "src" => source });
        }
        self.file(&anchored(dest).join(source.name()), Some(source), content)
    }

    /// What `follow` makes of `dest`. A link that dangles is replaced all the same.
    fn resolved(&self, dest: &DiskPath) -> DiskPath {
        if self.args.flag("follow") && dest.path.exists() { dest.followed() } else { dest.clone() }
    }

    /// Whether `force` is off and something is at `dest`.
    fn keeps(&self, dest: &DiskPath) -> bool {
        let is_there = || if self.args.flag("follow") { dest.path.exists() } else { dest.state() != FileState::Absent };
        self.args.bool("force") == Some(false) && is_there()
    }

    pub(super) fn file(&self, dest: &DiskPath, source: Option<&DiskPath>, content: &Content) -> ModuleResult {
        if self.keeps(dest) {
            return Ok(map! { "changed" => false, "dest" => dest, "src" => source.unwrap_or(dest) });
        }
        let (named, dest) = (dest, &self.resolved(dest));
        // Ansible keeps `content` in a private scratch file, whose mode is then the one preserved.
        let bits = source.and_then(|source| source.path.metadata().ok()).map_or(0o600, |metadata| metadata.mode());
        let writer = Writer { attributes: preserving(&self.writer.attributes, bits), ..self.writer.clone() };
        let checksum = content.checksum("sha1")?;
        if dest.holds(&checksum) {
            let mut diff = path_diff(dest);
            let changed = writer.attributes.apply_noting(dest, &mut diff)?;
            let result = map! { "changed" => changed, "checksum" => checksum, "path" => dest, "diff" => diff };
            return Ok(dest.described("dest", result));
        }

        let diff =
            self.context.diff_mode().then(|| content_diff(named, source.unwrap_or(named), content, &self.context));
        let mut result = map! { "changed" => true, "diff" => Value::from_iter(diff) };
        if self.context.check_mode() {
            return Ok(result);
        }
        check_checksum(self.args, Some(&checksum))?;
        let written = require_parent(dest).and_then(|()| writer.write(dest, content));
        written.map_err(|failure| failure.with("checksum", checksum.as_str()))?.note_backup(&mut result);
        result.update(
            &map! { "src" => source.unwrap_or(dest), "md5sum" => content.checksum("md5")?, "checksum" => checksum },
        );
        Ok(anchored(dest).described("dest", result))
    }

    /// Copies what is in the folder `source` to the folder `below` in `dest`.
    fn tree(&self, dest: &DiskPath, source: &DiskPath, below: &Path) -> ModuleResult {
        let root = dest.join(below);
        // The whole list comes first, as `dest` may lie inside `source`.
        let entries = tree::list(&source.path, self.args.bool("local_follow") != Some(false), self.context.control())?;
        // As in Ansible, an empty folder is not copied, and `directory_mode` leaves a top that exists as it is.
        let mut changed = !entries.is_empty() && self.folders.create_folders(&root.path)?;
        let mut files: Vec<Map> = Vec::new();
        for entry in entries {
            self.context.control().check()?;
            let target = root.join(&entry.name);
            match entry.kind {
                Kind::Link(link) => {
                    changed |= ensure_symlink(&target, &link, self.context.check_mode())?;
                    changed |= self.folders.with_mode(None).apply(&target)?;
                }
                Kind::Folder => {
                    changed |= self.folders.create_folders(&target.path)? | self.folders.apply(&target.followed())?;
                }
                Kind::File => {
                    let file = source.join(&entry.name);
                    let content = Content::of_source(&file.path, self.args, &self.context)?;
                    files.push(self.file(&target, Some(&file), &content)?);
                }
            }
        }
        changed |= files.iter().any(|result| result.get("changed").is_some_and(Value::is_truthy));
        Ok(match files.as_slice() {
            [only] => only.clone(),
            _ => {
                map! { "dest" => &dest.join(""), "src" => &if below == "" { source.join("") } else { source.clone() } }
            }
        }
        .with("changed", changed))
    }
}
