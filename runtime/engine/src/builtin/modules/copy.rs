//! `copy` and `template`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rolecall_template::objects::Bytes;
use rolecall_template::{Conversion, Map, SyntaxOptions, Value, digest, json, map};

use crate::builtin::disk::{Attributes, Content, DiskPath, FileState, Writer, content_diff, mode, with_file_params};
use crate::builtin::support::{OrFail, Step, fail};
use crate::{ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, module};

const CONTENT_INTO_FOLDER: &str = "can not use content with a dir as dest";

fn spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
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
    module(spec([Param::raw("content")]), run_copy)
}

pub(super) fn template() -> impl Module {
    let delimiters = ["variable", "block", "comment"]
        .into_iter()
        .flat_map(|kind| ["start", "end"].map(|side| Param::str(&format!("{kind}_{side}_string"))));
    let params = [
        Param::bool("trim_blocks"),
        Param::bool("lstrip_blocks"),
        Param::str("newline_sequence"),
        Param::str("output_encoding").default("utf-8"),
        Param::str("state"),
    ];
    module(spec(delimiters.chain(params)), run_template)
}

/// The delimiters and whitespace rules among the arguments of the `template` module or lookup.
pub(crate) fn syntax_options(args: &Args) -> SyntaxOptions {
    let text = |name| args.str(name).map(str::to_owned);
    SyntaxOptions {
        variable_start: text("variable_start_string"),
        variable_end: text("variable_end_string"),
        block_start: text("block_start_string"),
        block_end: text("block_end_string"),
        comment_start: text("comment_start_string"),
        comment_end: text("comment_end_string"),
        trim_blocks: args.bool("trim_blocks"),
        lstrip_blocks: args.bool("lstrip_blocks"),
        newline_sequence: text("newline_sequence").map(|text| text.replace("\\n", "\n").replace("\\r", "\r")),
    }
}

fn run_template(args: &Args, context: &Context<'_>) -> ModuleResult {
    let syntax = syntax_options(args);
    if args.get("state").is_some() {
        return fail("'state' cannot be specified on a template");
    }
    let (Some(name), Some(dest)) = (args.str("src"), args.get("dest")) else {
        return fail("src and dest are required");
    };
    if !matches!(syntax.newline_sequence.as_deref(), None | Some("\n" | "\r" | "\r\n")) {
        return fail("newline_sequence needs to be one of: \n, \r or \r\n");
    }
    let source = DiskPath::absolute(context.find_file("templates", name)?);
    let rendered = context.render_template(name, &map! { "template_destpath" => dest }, &syntax, Conversion::Text)?;
    let text = if rendered.is_none() { "".into() } else { rendered.to_text() };
    let content = Content::Bytes(Bytes::encode(&text, args.str("output_encoding").unwrap_or_default())?.0);
    Copier::new(args, context)?.file_into(&DiskPath::of(args, "dest", context), &source, &content)
}

fn run_copy(args: &Args, context: &Context<'_>) -> ModuleResult {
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
        (Some(name), None) => {
            let source = if args.flag("remote_src") {
                DiskPath::new(name, context)
            } else {
                DiskPath::absolute(context.find_file("files", name)?)
            };
            if !source.path.exists() {
                fail(format!("Source {source} not found"))
            } else if !source.path.is_dir() {
                copier.file_into(&dest, &source, &copier.content_of(&source.path)?)
            } else if name.ends_with('/') {
                copier.tree(&dest, &source, Path::new(""))
            } else {
                copier.tree(&dest, &source, source.name())
            }
        }
    }
}

struct Copier<'a> {
    writer: Writer<'a>,
    folders: Attributes<'a>,
    args: &'a Args,
    context: Context<'a>,
}

impl<'a> Copier<'a> {
    fn new(args: &'a Args, context: &Context<'a>) -> Step<Self> {
        let writer = Writer { details_as_fields: true, ..Writer::new(args, context)? };
        let folders = writer.attributes.with_mode(args.get("directory_mode").cloned());
        Ok(Self { writer, folders, args, context: *context })
    }

    fn content_of(&self, source: &Path) -> Step<Content> {
        if self.args.flag("remote_src") {
            return Ok(Content::File(source.into()));
        }
        Content::of_source(source, self.args, &self.context)
    }

    /// Copies to `dest`, or below it if it is a folder.
    fn file_into(&self, dest: &DiskPath, source: &DiskPath, content: &Content) -> ModuleResult {
        if dest.shown.ends_with('/') || dest.path.is_dir() {
            self.folders.create_folders(&dest.path)?;
            return self.file(&dest.join(source.name()), Some(source), content);
        }
        self.file(dest, Some(source), content)
    }

    fn file(&self, dest: &DiskPath, source: Option<&DiskPath>, content: &Content) -> ModuleResult {
        let dest = &if self.args.flag("follow") { dest.followed() } else { dest.clone() };
        let mut writer = self.writer.clone();
        if self.args.str("mode") == Some("preserve") {
            let bits = source.and_then(|source| source.path.metadata().ok()).map(|metadata| metadata.mode());
            // Ansible keeps `content` in a private scratch file, whose mode is then the one preserved.
            writer.attributes.mode = Some((bits.unwrap_or(0o600) & mode::PERMISSIONS).into());
        }
        if dest.state() != FileState::Absent && !self.args.flag("force") {
            return Ok(map! { "changed" => false, "dest" => dest, "src" => source });
        }
        let checksum = content.checksum("sha1")?;
        let is_plain = matches!(dest.state(), FileState::File | FileState::Hard);
        if is_plain && dest.path.is_file() && digest::of_file("sha1", &dest.path).is_ok_and(|found| found == checksum) {
            let mut diff = map! { "before" => map! { "path" => dest }, "after" => map! { "path" => dest } };
            let changed = writer.attributes.apply_noting(dest, &mut diff)?;
            let mut result = map! { "changed" => changed, "checksum" => checksum };
            result.update(&if self.args.flag("remote_src") {
                map! { "src" => source, "md5sum" => content.checksum("md5")? }
            } else {
                map! { "path" => dest, "diff" => diff }
            });
            let shown = if self.args.flag("remote_src") { &self.anchored(dest) } else { dest };
            return Ok(shown.described("dest", result));
        }

        let diff = Value::from_iter(self.context.diff_mode().then(|| content_diff(dest, content)));
        let mut result = map! { "changed" => true, "diff" => diff };
        if self.context.check_mode() {
            return Ok(result);
        }
        if let Some(expected) =
            self.args.str("checksum").filter(|expected| !expected.is_empty() && **expected != checksum)
        {
            let failure = ModuleError::new("Copied file does not match the expected checksum. Transfer failed.");
            return Err(failure.with("checksum", checksum).with("expected_checksum", expected));
        }
        if !dest.parent().path.is_dir() {
            let failure = ModuleError::new(format!("Destination directory {} does not exist", dest.parent()));
            return Err(failure.with("checksum", checksum));
        }
        let backup = writer.write(dest, content).map_err(|failure| failure.with("checksum", checksum.as_str()))?;
        result.update(
            &map! { "src" => source.unwrap_or(dest), "md5sum" => content.checksum("md5")?, "checksum" => checksum },
        );
        result.update(&backup.map(|path| ("backup_file", path)).into_iter().collect());
        Ok(self.anchored(dest).described("dest", result))
    }

    /// Ansible reports a `dest` that was given without a slash as `./dest`.
    fn anchored(&self, dest: &DiskPath) -> DiskPath {
        let is_bare = self.args.str("dest").is_some_and(|given| !given.contains('/')) && !dest.shown.starts_with('/');
        DiskPath { shown: format!("{}{dest}", if is_bare { "./" } else { "" }), path: dest.path.clone() }
    }

    /// Copies what is in the folder `source` to the folder `below` in `dest`.
    fn tree(&self, dest: &DiskPath, source: &DiskPath, below: &Path) -> ModuleResult {
        let follow = self.args.bool("local_follow").unwrap_or(!self.args.flag("remote_src"));
        let (root, existed) = (dest.join(below), dest.path.is_dir());
        let mut changed = self.folders.create_folders(&root.path)?;
        if !below.as_os_str().is_empty() {
            changed |= self.folders.apply(&root)?;
        }
        // The whole list comes first, as `dest` may lie inside `source`.
        let entries: Vec<_> =
            walkdir::WalkDir::new(&source.path).min_depth(1).follow_links(follow).into_iter().collect();
        let mut files: Vec<Map> = Vec::new();
        for entry in entries {
            self.context.control().check()?;
            let (path, is_link) = match &entry {
                Ok(entry) => (entry.path().to_owned(), entry.file_type().is_symlink()),
                // A link that dangles or leads in a circle is copied as a link.
                Err(error) if let Some(link) = error.path().filter(|path| path.is_symlink()) => (link.to_owned(), true),
                Err(error) => return fail(format!("cannot read {source}: {error}")),
            };
            let target = root.join(path.strip_prefix(&source.path).unwrap_or(&path));
            if is_link {
                changed |= self.link(&path, &target)?;
            } else if path.is_dir() {
                changed |= self.folders.create_folders(&target.path)? | self.folders.apply(&target)?;
            } else {
                let content = self.content_of(&path)?;
                files.push(self.file(&target, Some(&DiskPath::absolute(path)), &content)?);
            }
        }
        changed |= files.iter().any(|result| result.get("changed").is_some_and(Value::is_truthy));
        Ok(match files.as_slice() {
            _ if self.args.flag("remote_src") => {
                let unknown = Value::None;
                let dest = if existed { &root } else { dest };
                dest.described("dest", map! { "src" => source, "md5sum" => &unknown, "checksum" => &unknown })
            }
            [only] => only.clone(),
            _ => {
                map! { "dest" => &dest.join(""), "src" => &if below == "" { source.join("") } else { source.clone() } }
            }
        }
        .with("changed", changed))
    }

    fn link(&self, source: &Path, target: &DiskPath) -> Step<bool> {
        let points_to = source.read_link().or_fail(format_args!("cannot read {}", source.display()))?;
        let differs = target.path.read_link().ok().as_ref() != Some(&points_to);
        if differs && !self.context.check_mode() {
            super::file::replace_by_link(target, |path| std::os::unix::fs::symlink(&points_to, path))?;
        }
        Ok(differs)
    }
}
