//! `assemble`: one file from the fragments in a folder.

use std::path::PathBuf;

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, map};

use super::copy::Copier;
use crate::builtin::disk::{Content, DiskPath, Writer, with_file_params};
use crate::builtin::support::{OrFail, Step, fail};
use crate::files::MAX_FILE_BYTES;
use crate::{Args, Context, Module, ModuleResult, Param, module};

pub(super) fn assemble() -> impl Module {
    let spec = with_file_params([
        Param::path("src").required(),
        Param::path("dest").required(),
        Param::str("delimiter"),
        Param::str("regexp"),
        Param::str("validate"),
        Param::bool("backup"),
        Param::bool("ignore_hidden"),
        Param::bool("remote_src").default(true),
        Param::bool("decrypt").default(true),
        Param::bool("follow"),
    ]);
    module(spec, run)
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (mut source, dest) = (DiskPath::of(args, "src", context), DiskPath::of(args, "dest", context));
    if !args.flag("remote_src") {
        source.path = context.find_file("files", &source.shown)?;
    } else if args.get("follow").is_some() {
        return fail("Unsupported parameters for (assemble) module with remote_src: follow");
    }
    if !source.path.is_dir() {
        return fail(format!(
            "Source ({source}) {}",
            if source.path.exists() { "is not a directory" } else { "does not exist" }
        ));
    }
    let content = Content::Bytes(join_fragments(&source, args, context)?);
    if !args.flag("remote_src") {
        // Ansible hands what it has joined to `copy`, and gives its one diff without the list.
        let mut result = Copier::new(args, context)?.file(&dest, Some(&source), &content)?;
        if let Some(diff) = result.remove("diff").and_then(|diffs| diffs.as_list()?.first().cloned()) {
            result.insert("diff", diff);
        }
        result.remove("path");
        result.update(&map! { "src" => &source, "md5sum" => content.checksum("md5")? });
        return Ok(result);
    }
    let validate = args.str("validate").filter(|line| !line.is_empty());
    if let Some(line) = validate.filter(|line| !line.contains("%s")) {
        return fail(format!("validate must contain %s: {line}"));
    }
    let checksum = content.checksum("sha1")?;
    let mut result =
        map! { "src" => &source, "msg" => "OK", "checksum" => checksum.as_str(), "md5sum" => content.checksum("md5")? };
    let writer = Writer::new(args, context)?;
    let changed = if dest.followed().holds(&checksum) {
        writer.attributes.apply(&dest)?
    } else {
        let written = writer.write(&dest, &content)?;
        written.note_backup(&mut result);
        if let Some(output) = written.validation {
            result.insert(
                "validation",
                map! { "rc" => output.code, "stdout" => output.stdout, "stderr" => output.stderr },
            );
        }
        true
    };
    Ok(dest.described("dest", result.with("changed", changed)))
}

fn join_fragments(folder: &DiskPath, args: &Args, context: &Context<'_>) -> Step<Vec<u8>> {
    let pattern = Regex::compile(args.str("regexp").unwrap_or_default(), Flags::default())?;
    let delimiter = args.str("delimiter").filter(|delimiter| !delimiter.is_empty()).map(crate::model::unescape);
    let paths = folder.path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.or_fail(format_args!("cannot read {folder}"))?;
    paths.sort();
    let mut joined = Vec::new();
    // Whether the fragment before ended its last line, if there was one.
    let mut ended = None;
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !path.is_file() || (args.flag("ignore_hidden") && name.starts_with('.')) || pattern.search(&name)?.is_none()
        {
            continue;
        }
        if ended == Some(false) {
            joined.push(b'\n');
        }
        if let (Some(_), Some(delimiter)) = (ended, &delimiter) {
            joined.extend(delimiter.bytes());
            // For a role's own fragments, Ansible ends the delimiter's line even if it is ended already.
            if !delimiter.ends_with('\n') || !args.flag("remote_src") {
                joined.push(b'\n');
            }
        }
        let content = if args.flag("remote_src") {
            Content::File(path.clone())
        } else {
            Content::of_source(&path, args, context)?
        };
        let fragment = content.head(MAX_FILE_BYTES + 1).or_fail(format_args!("cannot read {}", path.display()))?;
        ended = Some(fragment.ends_with(b"\n"));
        joined.extend(fragment);
        if joined.len() as u64 > MAX_FILE_BYTES {
            return Err(
                Error::limit(format!("{folder} passes the file size limit of {} MiB", MAX_FILE_BYTES >> 20)).into()
            );
        }
    }
    Ok(joined)
}
