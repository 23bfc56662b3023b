//! `unarchive`, without `tar` or `unzip`.

mod rename;
mod selection;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rolecall_template::{Value, digest, map};

use self::rename::Subject;
use self::selection::Selection;
use crate::builtin::disk::archive::{Format, Kind, Member};
use crate::builtin::disk::{Attributes, Content, DiskPath, mode, replace_by_link, with_file_params};
use crate::builtin::http::{self, Request};
use crate::builtin::support::{OrFail, Step, fail, warned};
use crate::{Args, Context, Effects, Module, ModuleResult, Param, ParamType, module};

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

    let (is_zip, attributes) = (format == Format::Zip, Attributes::new(args, context)?);
    let plan = Plan { args, root, is_zip, selection: Selection::new(args, is_zip)? };
    let (mut taken, mut names, mut targets, mut changes) = (Vec::new(), Vec::new(), Vec::new(), String::new());
    format.read(&archive, &mut |member, content| {
        context.control().check()?;
        if plan.selection.takes(member) {
            taken.push(member.name.clone());
        }
        if let Some(target) = plan.place(member)? {
            // Only for a zip archive does the result list every change.
            if (is_zip || changes.is_empty())
                && let Some(change) = plan.change(member, content, &target)?
            {
                changes += &format!("{change} {}\n", member.name);
            }
            names.push(plan.listed_name(member)?);
            targets.push(target);
        }
        Ok(())
    })?;
    if let Some(name) = plan.selection.missing(&taken) {
        return fail(format!("{name}: Not found in archive {source}"));
    } else if names.is_empty() {
        return fail(format!(
            "Failed to find handler for \"{source}\": it is no archive, or none of its members is asked for"
        ));
    }
    let mut result = map! { "handler" => format.handler(), "src" => &source };
    let mut changed = !changes.is_empty();
    if changed && is_zip {
        result.insert("diff", map! { "prepared" => changes });
    }
    if changed && !context.check_mode() {
        plan.extract(format, &archive, context)?;
        result.insert("extract_results", map! { "rc" => 0, "out" => "", "err" => "" });
    }

    // A folder at the top gets the attributes even if the archive has no entry for it.
    let top_of = |target: &DiskPath| Some(plan.root.join(target.path.strip_prefix(&plan.root).ok()?.iter().next()?));
    let tops: BTreeSet<PathBuf> = targets.iter().filter_map(top_of).collect();
    for target in targets.into_iter().rev().chain(tops.into_iter().map(DiskPath::absolute)) {
        changed |= plan.may_change(&target) && attributes.apply(&target)?;
    }
    if args.flag("list_files") {
        result.insert("files", Value::from_iter(names));
    }
    let warning = Path::new(&dest.shown).is_relative().then(|| {
        let absolute = crate::normalize_path(&dest.path);
        format!("Relative destination path '{dest}' was resolved to absolute path '{}'.", absolute.display())
    });
    warned(Ok(dest.described("dest", result.with("changed", changed))), warning)
}

/// Where the members go, and how they are put there.
struct Plan<'a> {
    args: &'a Args,
    root: PathBuf,
    is_zip: bool,
    selection: Selection<'a>,
}

impl Plan<'_> {
    /// Where `member` goes, unless it is left out.
    fn place(&self, member: &Member) -> Step<Option<DiskPath>> {
        if self.selection.takes(member) { self.resolve(&member.name, Subject::Member) } else { Ok(None) }
    }

    fn resolve(&self, name: &str, subject: Subject) -> Step<Option<DiskPath>> {
        let path = self.selection.path_of(name, subject)?;
        Ok(path.map(|path| DiskPath::absolute(self.root.components().chain(path.components()).collect())))
    }

    /// `tar` lists the names that it gives, and `unzip` those in the archive.
    fn listed_name(&self, member: &Member) -> Step<String> {
        let Some(path) = self.selection.path_of(&member.name, Subject::Member)?.filter(|_| !self.is_zip) else {
            return Ok(member.name.clone());
        };
        Ok(format!("{}{}", path.display(), if member.name.ends_with('/') { "/" } else { "" }))
    }

    fn link_target(&self, link: &Path) -> Step<PathBuf> {
        Ok(self.selection.renamed(&link.to_string_lossy(), Subject::SymbolicLinkTarget)?.into())
    }

    /// Whether the file in place stays. `tar` counts one of the same age as newer.
    fn is_kept(&self, member: &Member, target: &DiskPath) -> bool {
        let is_newer = |time| time > member.modified || (time == member.modified && !self.is_zip);
        target.path.metadata().is_ok_and(|found| {
            found.is_file() && (self.selection.keeps_old || (self.args.flag("keep_newer") && is_newer(found.mtime())))
        })
    }

    /// `unzip` gives the archive's bits whatever the umask, and `tar` does so only for root.
    fn bits(&self, member: &Member) -> u32 {
        let usual = if matches!(member.kind, Kind::Folder) { 0o777 } else { 0o666 };
        let is_masked = self.selection.masks_modes.unwrap_or_else(|| !self.is_zip && !nix::unistd::geteuid().is_root());
        match member.mode {
            Some(bits) if !is_masked => bits,
            bits => bits.unwrap_or(usual) & 0o777 & !*mode::UMASK,
        }
    }

    /// An entry `./` stands for `dest` itself, which is left alone if it is someone else's, as a volume's top is.
    fn may_change(&self, target: &DiskPath) -> bool {
        let user = nix::unistd::geteuid();
        target.path != self.root
            || user.is_root()
            || self.root.metadata().is_ok_and(|found| found.uid() == user.as_raw())
    }

    /// How `target` differs from `member`, if it does, in the letters of `rsync --itemize-changes`.
    fn change(&self, member: &Member, content: &mut dyn Read, target: &DiskPath) -> Step<Option<String>> {
        let (letter, is_of_kind): (char, fn(&fs::Metadata) -> bool) = match member.kind {
            Kind::Folder => ('d', fs::Metadata::is_dir),
            Kind::SymbolicLink(_) => ('L', fs::Metadata::is_symlink),
            Kind::Pipe => ('S', |found| found.file_type().is_fifo()),
            Kind::File | Kind::HardLink(_) => ('f', fs::Metadata::is_file),
        };
        let found = match target.path.symlink_metadata() {
            Err(_) => return Ok(Some(format!(">{letter}++++++.??"))),
            Ok(found) if is_of_kind(&found) => found,
            // A link to a folder serves as that folder.
            Ok(_) if letter == 'd' && target.path.is_dir() => return Ok(None),
            Ok(_) => return Ok(Some(format!("c{letter}++++++.??"))),
        };
        let other_mode = self.args.get("mode").is_none() && found.mode() & mode::PERMISSIONS != self.bits(member);
        let flags = match &member.kind {
            Kind::Folder | Kind::Pipe => [false, false, false, other_mode && self.may_change(target)],
            Kind::SymbolicLink(link) => {
                [target.path.read_link().ok() != Some(self.link_target(link)?), false, false, false]
            }
            Kind::HardLink(_) => [found.nlink() < 2, false, false, false],
            // For a tar archive, Ansible reports a file that differs as a change even where it is kept.
            Kind::File if self.is_zip && self.is_kept(member, target) => return Ok(None),
            Kind::File => [
                digest::of_file("sha1", &target.path).ok() != digest::of_reader("sha1", content).ok(),
                found.len() != member.size,
                found.mtime() != member.modified,
                other_mode,
            ],
        };
        let letters: String = "cstp".chars().zip(flags).map(|(flag, is_set)| if is_set { flag } else { '.' }).collect();
        Ok(flags.contains(&true).then(|| format!(".{letter}{letters}...??")))
    }

    fn extract(&self, format: Format, archive: &Content, context: &Context<'_>) -> Step<()> {
        let (mut folders, mut links) = (Vec::new(), Vec::new());
        format.read(archive, &mut |member, content| {
            context.control().check()?;
            let Some(target) = self.place(member)?.filter(|target| self.may_change(target)) else { return Ok(()) };
            let failed = format!("failed to unpack {}", member.name);
            if !matches!(member.kind, Kind::Folder) {
                self.prepare_folder(&target.parent())?;
            }
            match &member.kind {
                Kind::Pipe => replace_by_link(&target, |path| {
                    nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRUSR)?;
                    fs::set_permissions(path, Permissions::from_mode(self.bits(member)))
                })?,
                Kind::Folder => {
                    self.prepare_folder(&target)?;
                    folders.push((target, self.bits(member), member.time()));
                }
                Kind::SymbolicLink(link) => links.push((target, self.link_target(link)?)),
                Kind::HardLink(name) => {
                    let Some(original) = self.resolve(&name.to_string_lossy(), Subject::HardLinkTarget)? else {
                        return fail(failed);
                    };
                    self.prepare_folder(&original.parent())?;
                    replace_by_link(&target, |path| fs::hard_link(&original.path, path))?;
                }
                Kind::File if self.is_kept(member, &target) => {}
                Kind::File => write_member(member, self.bits(member), content, &target).or_fail(failed)?,
            }
            Ok(())
        })?;
        for (target, link) in links {
            self.prepare_folder(&target.parent())?;
            replace_by_link(&target, |path| symlink(&link, path))?;
        }
        // A folder may be read-only, so it gets its mode and time once it is full.
        folders.iter().rev().try_for_each(|(folder, bits, time)| {
            // A link of the same name may have taken its place.
            self.prepare_folder(folder)?;
            fs::File::open(&folder.path).and_then(|open| open.set_modified(*time)).or_fail(folder)?;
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

fn write_member(member: &Member, bits: u32, content: &mut dyn Read, target: &DiskPath) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(target.parent().path)?;
    io::copy(content, file.as_file_mut())?;
    file.as_file().set_permissions(Permissions::from_mode(bits))?;
    file.as_file().set_modified(member.time())?;
    Ok(file.persist(&target.path).map(drop)?)
}
