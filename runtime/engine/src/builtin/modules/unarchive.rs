//! `unarchive`, without `tar` or `unzip`.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rolecall_template::{Value, digest, map, wildcard};

use super::file::replace_by_link;
use crate::builtin::disk::archive::{Format, Kind, Member};
use crate::builtin::disk::{Attributes, Content, DiskPath, mode, with_file_params};
use crate::builtin::http::{self, Request};
use crate::builtin::support::{OrFail, Step, fail};
use crate::{Args, Context, Effects, Module, ModuleResult, Param, ParamType, module};

/// Options of `tar` and `unzip` that ask for what happens here anyway.
const NEEDLESS_OPTIONS: [&str; 7] =
    ["--no-same-owner", "--overwrite", "--wildcards", "--show-stored-names", "--show-transformed-names", "-o", "-q"];

pub(super) fn effects(args: &Args) -> Effects {
    Effects::WRITES_FILES.with_if(args.str("src").is_some_and(|source| source.contains("://")), Effects::READS_NETWORK)
}

pub(super) fn unarchive() -> impl Module {
    let texts = |name| Param::list(name).elements(ParamType::Str);
    let spec = with_file_params([
        Param::path("src").required(),
        Param::path("dest").required(),
        Param::bool("remote_src"),
        Param::bool("copy"),
        Param::bool("decrypt"),
        Param::path("creates"),
        Param::bool("list_files"),
        Param::bool("keep_newer"),
        Param::bool("validate_certs"),
        Param::int("io_buffer_size"),
        texts("exclude"),
        texts("include"),
        texts("extra_opts"),
    ]);
    module(
        spec.mutually_exclusive(&["include", "exclude"]).mutually_exclusive(&["copy", "remote_src"]).check_mode(),
        run,
    )
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (source, dest) = (DiskPath::of(args, "src", context), DiskPath::of(args, "dest", context));
    if let Some((path, _)) = super::command::reason_to_skip(args, |path| context.base_dir().join(path).exists()) {
        return Ok(map! { "skipped" => true, "msg" => format!("skipped, since {path} exists") });
    }
    let Some(root) = dest.path.canonicalize().ok().filter(|root| root.is_dir()) else {
        return fail(format!("dest '{dest}' must be an existing dir"));
    };
    let download;
    let archive = if !args.flag("remote_src") && args.bool("copy") != Some(false) {
        Content::of_source(&context.find_file("files", &source.shown)?, args, context)?
    } else if source.path.exists() {
        Content::File(source.path.clone())
    } else if source.shown.contains("://") {
        let response = http::send(Request::new(&source.shown, args), args, context)?;
        download = response.successful().or_fail(format_args!("Failure downloading {source}"))?.save_in(&root)?;
        Content::File(download.to_path_buf())
    } else {
        return fail(format!("Source '{source}' does not exist"));
    };
    let format = Format::of(&archive).or_fail(format_args!("Source '{source}' not readable"))?;
    if context.check_mode() && format != Format::Zip {
        return Ok(
            map! { "skipped" => true, "msg" => "remote module (ansible.legacy.unarchive) does not support check mode when using gtar" },
        );
    }

    let (plan, attributes) = (Plan::new(args, root)?, Attributes::new(args, context)?);
    let (mut names, mut targets, mut changed) = (Vec::new(), Vec::new(), false);
    format.read(&archive, &mut |member, content| {
        context.control().check()?;
        if let Some(target) = plan.place(member)? {
            changed = changed || plan.differs(member, content, &target);
            names.push(Value::from(member.name.as_str()));
            targets.push(target);
        }
        Ok(())
    })?;
    if names.is_empty() {
        return fail(format!(
            "Failed to find handler for \"{source}\": it is no archive, or none of its members is asked for"
        ));
    }
    if changed && !context.check_mode() {
        plan.extract(format, &archive, context)?;
    }

    for target in targets.iter().rev().filter(|target| target.path != plan.root) {
        changed |= attributes.apply(target)?;
    }
    let mut result = map! { "changed" => changed, "handler" => format.handler(), "src" => &source };
    if args.flag("list_files") {
        result.insert("files", names);
    }
    Ok(dest.described("dest", result))
}

/// Which members go where.
struct Plan<'a> {
    args: &'a Args,
    root: PathBuf,
    excluded: Vec<&'a str>,
    /// How many leading parts of each name are dropped.
    strip: usize,
    /// Whether only the last part of each name is kept: `unzip -j`.
    flatten: bool,
}

impl<'a> Plan<'a> {
    fn new(args: &'a Args, root: PathBuf) -> Step<Self> {
        let mut plan = Self { args, root, excluded: args.strings("exclude").collect(), strip: 0, flatten: false };
        let mut options = args.strings("extra_opts");
        while let Some(option) = options.next() {
            let (name, inline) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            let mut value = || inline.or_else(|| options.next()).unwrap_or_default();
            match name {
                "--strip-components" | "--strip" => plan.strip = value().parse().or_fail(name)?,
                "--exclude" => plan.excluded.push(value()),
                "-j" => plan.flatten = true,
                _ if NEEDLESS_OPTIONS.contains(&name) => {}
                _ => return fail(format!("'{option}' in extra_opts is not supported")),
            }
        }
        Ok(plan)
    }

    /// Where `member` goes, unless it is left out.
    fn place(&self, member: &Member) -> Step<Option<DiskPath>> {
        let name = Path::new(&member.name);
        let names = |pattern: &str, path: &Path| {
            wildcard::matches(pattern.trim_end_matches('/'), path.to_string_lossy().trim_end_matches('/'))
        };
        // As in `tar`, a folder stands for all below it, and an exclusion may start at any depth.
        let is_excluded = |path: &Path| {
            self.excluded.iter().any(|pattern| names(pattern, path) || names(&format!("*/{pattern}"), path))
        };
        let is_included = |path: &Path| self.args.strings("include").any(|pattern| names(pattern, path));
        if name.ancestors().any(is_excluded)
            || !(self.args.list("include").is_empty() || name.ancestors().any(is_included))
        {
            return Ok(None);
        }
        if self.flatten && matches!(member.kind, Kind::Folder) { Ok(None) } else { self.resolve(name) }
    }

    fn resolve(&self, name: &Path) -> Step<Option<DiskPath>> {
        if name.components().any(|part| part == Component::ParentDir) {
            return fail(format!("the archive's member {} would land outside of dest", name.display()));
        }
        let parts: Vec<Component<'_>> = name.components().filter(|part| *part != Component::RootDir).collect();
        let dropped = if self.flatten { parts.len().saturating_sub(1) } else { self.strip };
        let kept = parts.get(dropped..).filter(|kept| !kept.is_empty());
        Ok(kept.map(|kept| DiskPath::absolute(self.root.components().chain(kept.iter().copied()).collect())))
    }

    fn is_kept(&self, member: &Member, target: &DiskPath) -> bool {
        self.args.flag("keep_newer")
            && target.path.metadata().is_ok_and(|found| found.is_file() && found.mtime() >= member.modified)
    }

    /// As with `tar`, only root gets the archive's bits whatever its umask.
    fn bits(member: &Member) -> u32 {
        let usual = if matches!(member.kind, Kind::Folder) { 0o777 } else { 0o666 };
        match member.mode {
            Some(bits) if nix::unistd::geteuid().is_root() => bits,
            bits => bits.unwrap_or(usual) & 0o777 & !*mode::UMASK,
        }
    }

    fn differs(&self, member: &Member, content: &mut dyn Read, target: &DiskPath) -> bool {
        let Ok(found) = target.path.symlink_metadata() else { return true };
        let other_mode = self.args.get("mode").is_none() && found.mode() & mode::PERMISSIONS != Self::bits(member);
        match &member.kind {
            Kind::Folder => !target.path.is_dir() || (other_mode && found.is_dir() && target.path != self.root),
            Kind::SymbolicLink(link) => target.path.read_link().ok().as_ref() != Some(link),
            Kind::HardLink(_) => found.nlink() < 2,
            Kind::File if self.is_kept(member, target) => false,
            Kind::File => {
                other_mode
                    || !found.is_file()
                    || found.mtime() != member.modified
                    || digest::of_file("sha1", &target.path).ok() != digest::of_reader("sha1", content).ok()
            }
        }
    }

    fn extract(&self, format: Format, archive: &Content, context: &Context<'_>) -> Step<()> {
        let (mut folders, mut links) = (Vec::new(), Vec::new());
        format.read(archive, &mut |member, content| {
            context.control().check()?;
            let Some(target) = self.place(member)?.filter(|target| target.path != self.root) else { return Ok(()) };
            let failed = format!("failed to unpack {}", member.name);
            self.prepare_folder(&target.parent())?;
            match &member.kind {
                Kind::Folder => {
                    self.prepare_folder(&target)?;
                    folders.push((target, Self::bits(member)));
                }
                Kind::SymbolicLink(link) => links.push((target, link.clone())),
                Kind::HardLink(name) => {
                    let Some(original) = self.resolve(name)? else { return fail(failed) };
                    self.prepare_folder(&original.parent())?;
                    replace_by_link(&target, |path| fs::hard_link(&original.path, path))?;
                }
                Kind::File if self.is_kept(member, &target) => {}
                Kind::File => write_member(member, content, &target).or_fail(failed)?,
            }
            Ok(())
        })?;
        for (target, link) in links {
            self.prepare_folder(&target.parent())?;
            replace_by_link(&target, |path| symlink(&link, path))?;
        }
        // A folder may be read-only, so it gets its mode once it is full.
        folders.iter().rev().try_for_each(|(folder, bits)| {
            fs::set_permissions(&folder.path, Permissions::from_mode(*bits)).or_fail(folder)
        })
    }

    /// Makes `folder`, unless a symbolic link on the way leads out of `dest`.
    fn prepare_folder(&self, folder: &DiskPath) -> Step<()> {
        let existing = folder.path.ancestors().find_map(|path| path.canonicalize().ok());
        if !existing.is_some_and(|real| real.starts_with(&self.root)) {
            return fail(format!("{folder} leads outside of dest"));
        }
        fs::create_dir_all(&folder.path).or_fail(folder)
    }
}

fn write_member(member: &Member, content: &mut dyn Read, target: &DiskPath) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(target.parent().path)?;
    io::copy(content, file.as_file_mut())?;
    file.as_file().set_permissions(Permissions::from_mode(Plan::bits(member)))?;
    file.as_file().set_modified(UNIX_EPOCH + Duration::from_secs(member.modified.max(0).unsigned_abs()))?;
    Ok(file.persist(&target.path).map(drop)?)
}
