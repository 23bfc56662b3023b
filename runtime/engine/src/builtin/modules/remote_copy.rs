//! `copy` with `remote_src`, which in Ansible is other code with other rules: copies keep the mode of their source,
//! no vault is opened, and `mode` applies to a copied folder alone, not to what is in it.

use std::fs::{self, File, FileTimes};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rolecall_template::{Map, Value, map};

use super::copy::{anchored, check_checksum, preserving, require_parent};
use crate::builtin::disk::tree::{self, Kind};
use crate::builtin::disk::{Attributes, Content, DiskPath, FileState, Writer, ensure_symlink, mode};
use crate::builtin::support::{OrFail, Step, fail};
use crate::{Args, Context, ModuleResult};

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (source, given) = (DiskPath::of(args, "src", context), anchored(&DiskPath::of(args, "dest", context)));
    let Ok(metadata) = source.path.metadata() else { return fail(format!("Source {source} not found")) };
    if !metadata.is_file() && !metadata.is_dir() {
        return fail(format!("Cannot copy invalid source '{source}': not a file"));
    }
    let mut writer = Writer { details_as_fields: true, ..Writer::new(args, context)? };
    writer.attributes = preserving(&writer.attributes, metadata.mode());
    let content = metadata.is_file().then(|| Content::File(source.path.clone()));
    let sum = |algorithm| content.as_ref().map(|content| content.checksum(algorithm)).transpose();
    let checksum = sum("sha1")?;
    check_checksum(args, checksum.as_deref())?;

    let mut changed = false;
    if given.shown.ends_with('/') && !given.path.exists() {
        if context.check_mode() {
            let message = format!("dest directory {} would be created", given.shown.trim_end_matches('/'));
            return Ok(map! { "msg" => message, "changed" => true, "src" => &source });
        }
        changed = writer.attributes.with_mode(args.get("directory_mode").cloned()).create_folders(&given.path)?;
    }
    let name = Path::new(source.shown.rsplit('/').next().unwrap_or_default());
    let mut dest = if given.path.is_dir() { given.join(name) } else { given.clone() };
    if dest.path.exists() {
        if args.flag("follow") {
            dest = dest.followed();
        }
        if !args.flag("force") {
            let result = map! { "msg" => "file already exists", "src" => &source, "changed" => false };
            return Ok(dest.described("dest", result));
        }
    } else {
        require_parent(&dest)?;
    }

    let mut result = map! { "src" => &source, "md5sum" => sum("md5")?, "checksum" => checksum };
    changed |= match &content {
        Some(content) => copy_file(&source, content, &dest, &writer, &mut result)?,
        None => copy_tree(&source, &given.join(name), &writer)?,
    };
    changed |= writer.attributes.apply(&dest)?;
    Ok(dest.described("dest", result.with("changed", changed)))
}

fn copy_file(
    source: &DiskPath,
    content: &Content,
    dest: &DiskPath,
    writer: &Writer<'_>,
    result: &mut Map,
) -> Step<bool> {
    if dest.holds(&content.checksum("sha1")?) {
        return Ok(false);
    } else if writer.context.check_mode() {
        return Ok(true);
    }
    let metadata = source.path.metadata().or_fail(source)?;
    // A file that is replaced takes the mode of its source, and a new one does not.
    let base_mode = (dest.state() != FileState::Absent).then_some(metadata.mode() & mode::PERMISSIONS);
    let written = Writer { base_mode, ..writer.clone() }.write(dest, content)?;
    written.note_backup(result);
    // The new mode may forbid opening the file, and nothing but its time is lost then.
    if let (Ok(file), Ok(time)) = (File::open(&dest.path), metadata.modified()) {
        let _ = file.set_times(FileTimes::new().set_modified(time));
    }
    Ok(true)
}

/// Copies what is in the folder `source` into `root`.
fn copy_tree(source: &DiskPath, root: &DiskPath, writer: &Writer<'_>) -> Step<bool> {
    let (context, owners) = (&writer.context, writer.attributes.with_mode(None));
    // The whole list comes first, as `root` may lie inside `source`.
    let entries = tree::list(&source.path, writer.args.flag("local_follow"), context.control())?;
    let mut made = Vec::new();
    let mut changed = false;
    let top = tree::Entry { name: "".into(), kind: Kind::Folder };
    for entry in [top].iter().chain(&entries) {
        context.control().check()?;
        let (path, target) = (source.path.join(&entry.name), root.join(&entry.name));
        match &entry.kind {
            Kind::Folder if owners.create_folders(&target.path)? => made.push((path, target.clone())),
            Kind::Folder => {}
            Kind::Link(link) => changed |= ensure_symlink(&target, link, context.check_mode())?,
            Kind::File => changed |= copy_member(&path, &target, &owners, context)?,
        }
        changed |= owners.apply(&target)?;
    }
    // A folder may be read-only, so it gets its mode once it is full.
    for (path, target) in made.iter().rev().filter(|_| !context.check_mode()) {
        path.metadata().and_then(|found| fs::set_permissions(&target.path, found.permissions())).or_fail(target)?;
    }
    Ok(changed || !made.is_empty())
}

fn copy_member(path: &Path, target: &DiskPath, owners: &Attributes<'_>, context: &Context<'_>) -> Step<bool> {
    let (content, target) = (Content::File(path.into()), target.followed());
    let differs = !target.holds(&content.checksum("sha1")?);
    if differs && !context.check_mode() {
        let bits = path.metadata().or_fail(path.display())?.mode() & mode::PERMISSIONS;
        // `backup` and `validate` are not for the files of a folder.
        let plain = Args::default();
        Writer { attributes: owners.with_mode(Some(Value::from(bits))), ..Writer::new(&plain, context)? }
            .write(&target, &content)?;
    }
    Ok(differs)
}
