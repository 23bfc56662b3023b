//! `stat`, `slurp` and `fetch`: the modules that read one file.

use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::unistd::{AccessFlags, access};
use rolecall_template::{Error, Map, Value, digest, map};

use crate::builtin::disk::{Content, DiskPath, Writer, group_name, mode, user_name};
use crate::builtin::support::{OrFail, Step, fail, process};
use crate::files::MAX_FILE_BYTES;
use crate::{ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, module, normalize_path};

pub(super) fn stat() -> impl Module {
    let spec = ArgSpec::new([
        Param::path("path").aliases(&["dest", "name"]).required(),
        Param::bool("follow"),
        Param::bool("get_checksum").default(true),
        Param::str("checksum_algorithm")
            .aliases(&["checksum", "checksum_algo"])
            .choices(&["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])
            .default("sha1"),
        Param::bool("get_mime").aliases(&["mime", "mime_type", "mime-type"]).default(true),
        Param::bool("get_attributes").aliases(&["attr", "attributes"]).default(true),
    ]);
    module(spec.check_mode(), run_stat)
}

pub(super) fn slurp() -> impl Module {
    module(ArgSpec::new([Param::path("src").aliases(&["path"]).required()]).check_mode(), |args, context| {
        let source = DiskPath::of(args, "src", context);
        let bytes = read_whole(&source)?;
        let text = context.mark_read(&source.path, (*String::from_utf8_lossy(&bytes)).into());
        Ok(map! { "content" => text.derive(&STANDARD.encode(bytes)), "source" => &source, "encoding" => "base64" })
    })
}

pub(super) fn fetch() -> impl Module {
    let spec = ArgSpec::new([
        Param::path("src").required(),
        Param::path("dest").required(),
        Param::bool("flat"),
        Param::bool("fail_on_missing").default(true),
        Param::bool("validate_checksum").default(true),
    ]);
    let known: Vec<String> = spec.names().map(ToString::to_string).collect();
    // Ansible passes over any other parameter, and roles do give `mode` or `owner`.
    module(spec.open(), move |args, context| {
        for name in args.all().keys().map(Value::to_string).filter(|name| !known.contains(name)) {
            context.warn(&format!("fetch ignores the parameter '{name}'"));
        }
        run_fetch(args, context)
    })
}

/// The bytes of a file as they are on disk, up to the limit on file size.
pub(super) fn read_whole(source: &DiskPath) -> Step<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&source.path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|cause| (cause.kind(), cause)) {
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(Error::limit(format!("{source} passes the file size limit of {} MiB", MAX_FILE_BYTES >> 20)).into())
        }
        Ok(_) => Ok(bytes),
        Err((io::ErrorKind::NotFound, _)) => fail(format!("file not found: {source}")),
        Err((io::ErrorKind::PermissionDenied, _)) => fail(format!("file is not readable: {source}")),
        Err((io::ErrorKind::IsADirectory, _)) => fail(format!("source is a directory and must be a file: {source}")),
        Err((_, cause)) => fail(format!("unable to read {source}: {cause}")),
    }
}

/// The fields that `stat` and `find` both give.
pub(super) fn describe(metadata: &Metadata) -> Map {
    const BITS: [(&str, u32); 11] = [
        ("wusr", 0o200),
        ("rusr", 0o400),
        ("xusr", 0o100),
        ("wgrp", 0o20),
        ("rgrp", 0o40),
        ("xgrp", 0o10),
        ("woth", 0o2),
        ("roth", 0o4),
        ("xoth", 0o1),
        ("isuid", 0o4000),
        ("isgid", 0o2000),
    ];
    let kind = metadata.file_type();
    let seconds = |whole: i64, nanos: i64| whole as f64 + nanos as f64 * 1e-9;
    let mut fields = map! {
        "mode" => format!("{:04o}", metadata.mode() & mode::PERMISSIONS),
        "isdir" => kind.is_dir(),
        "ischr" => kind.is_char_device(),
        "isblk" => kind.is_block_device(),
        "isreg" => kind.is_file(),
        "isfifo" => kind.is_fifo(),
        "islnk" => kind.is_symlink(),
        "issock" => kind.is_socket(),
        "uid" => metadata.uid(),
        "gid" => metadata.gid(),
        "size" => metadata.size(),
        "inode" => metadata.ino(),
        "dev" => metadata.dev(),
        "nlink" => metadata.nlink(),
        "atime" => seconds(metadata.atime(), metadata.atime_nsec()),
        "mtime" => seconds(metadata.mtime(), metadata.mtime_nsec()),
        "ctime" => seconds(metadata.ctime(), metadata.ctime_nsec()),
    };
    fields.update(&BITS.iter().map(|(name, bit)| (*name, metadata.mode() & bit != 0)).collect());
    fields
}

fn run_stat(args: &Args, context: &Context<'_>) -> ModuleResult {
    let target = DiskPath::of(args, "path", context);
    let path = target.path.as_path();
    let metadata = match if args.flag("follow") { path.metadata() } else { path.symlink_metadata() } {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            return Ok(map! { "stat" => map! { "exists" => false } });
        }
        other => other.or_fail(&target)?,
    };
    let may = |flags| access(path, flags).is_ok();
    let mut stat = map! { "exists" => true, "path" => &target };
    stat.update(&describe(&metadata));
    stat.update(&map! {
        "blocks" => metadata.blocks(),
        "block_size" => metadata.blksize(),
        "device_type" => metadata.rdev(),
        "readable" => may(AccessFlags::R_OK),
        "writeable" => may(AccessFlags::W_OK),
        "executable" => may(AccessFlags::X_OK),
    });
    if let Some(link) = path.read_link().ok().filter(|_| metadata.is_symlink()) {
        stat.update(&map! { "lnk_source" => &target.followed(), "lnk_target" => link.as_path() });
    }
    let wants_checksum = args.flag("get_checksum") && metadata.is_file();
    let checksum =
        args.str("checksum_algorithm").filter(|_| wants_checksum).and_then(|name| digest::of_file(name, path).ok());
    let optional =
        [("pw_name", user_name(metadata.uid())), ("gr_name", group_name(metadata.gid())), ("checksum", checksum)];
    stat.update(&optional.into_iter().filter(|(_, value)| value.is_some()).collect());
    if args.flag("get_mime") {
        let (mimetype, charset) = media_type(path, context).unwrap_or_else(|| ("unknown".into(), "unknown".into()));
        stat.update(&map! { "mimetype" => mimetype, "charset" => charset });
    }
    if args.flag("get_attributes") {
        // What Ansible gives where `lsattr` is missing, as it is in operator images.
        stat.update(&map! { "version" => Value::None, "attributes" => Vec::new(), "attr_flags" => "" });
    }
    Ok(map! { "stat" => stat })
}

/// Asks the `file` program, where there is one.
fn media_type(path: &Path, context: &Context<'_>) -> Option<(String, String)> {
    let mut command = std::process::Command::new("file");
    let output = process::run(command.args(["--brief", "--mime", "--"]).arg(path), &[], context.control()).ok()?;
    output.stdout.trim().split_once("; charset=").map(|(kind, charset)| (kind.into(), charset.into()))
}

fn run_fetch(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (source, given) = (DiskPath::of(args, "src", context), DiskPath::of(args, "dest", context));
    if !source.path.is_file() {
        let problem = if source.path.is_dir() {
            "remote file is a directory, fetch cannot work on directories"
        } else {
            "the remote file does not exist"
        };
        if args.flag("fail_on_missing") {
            return Err(ModuleError::new(problem).with("file", &source));
        }
        return Ok(map! { "msg" => format!("{problem}, not transferring, ignored"), "file" => &source });
    }
    let dest = if !args.flag("flat") {
        let host = context.templar().variable("inventory_hostname")?.unwrap_or_else(|| "localhost".into());
        given.join(host.to_string()).join(source.shown.trim_start_matches('/'))
    } else if given.shown.ends_with('/') {
        let dest = given.join(source.name());
        if dest.path.is_dir() {
            return fail(format!("calculated dest '{dest}' is an existing directory, use another path"));
        }
        dest
    } else if given.path.is_dir() {
        return fail(
            "dest is an existing directory, use a trailing slash if you want to fetch src into that directory",
        );
    } else {
        given.clone()
    };
    let dest = DiskPath::absolute(normalize_path(&dest.path));
    if !dest.path.starts_with(normalize_path(&given.path)) {
        return fail(format!("Detected directory traversal, expected to be contained in '{given}' but got '{dest}'"));
    }
    let content = Content::File(source.path.clone());
    let checksum = content.checksum("sha1")?;
    let result = map! { "md5sum" => content.checksum("md5")?, "dest" => &dest, "checksum" => checksum.as_str() };
    if digest::of_file("sha1", &dest.path).is_ok_and(|found| found == checksum) {
        return Ok(result.with("file", &source));
    }
    let plain = Args::default();
    let writer = Writer::new(&plain, context)?;
    writer.attributes.create_folders(&dest.parent().path)?;
    writer.write(&dest, &content)?;
    Ok(result.with("changed", true).with("remote_md5sum", Value::None).with("remote_checksum", checksum))
}
