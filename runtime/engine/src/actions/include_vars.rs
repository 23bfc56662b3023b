//! `include_vars`, for one file or a folder.

use std::path::{Path, PathBuf};

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, ErrorKind, Map, Result, Value, map};

use crate::files::unreadable;
use crate::load::merge;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleResult, Param, Registry, module};

pub(super) fn register(registry: &mut Registry) {
    let spec = ArgSpec::new([
        Param::str("file").aliases(&[ArgSpec::FREE_FORM]),
        Param::str("dir"),
        Param::str("name"),
        Param::int("depth").default(0),
        Param::str("files_matching"),
        Param::list("ignore_files"),
        Param::list("extensions").default(Value::from_iter(["yaml", "yml", "json"])),
        Param::bool("ignore_unknown_extensions"),
        Param::str("hash_behaviour").choices(&["replace", "merge"]),
    ]);
    let spec = spec.mutually_exclusive(&["file", "dir"]).required_one_of(&["file", "dir"]).check_mode();
    registry
        .add_module("ansible.builtin.include_vars", module(spec, include_vars).with_effects(|_| Effects::SETS_FACTS));
}

fn include_vars(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (mut files, mut variables) = (Vec::new(), Map::new());
    let mut result = match read(args, context, &mut files, &mut variables) {
        Ok(()) => Map::new(),
        Err(error) if matches!(error.kind(), ErrorKind::File | ErrorKind::Syntax) => {
            map! { "failed" => true, "message" => Value::from(error.to_string()).marked(rolecall_template::Origin::Data) }
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(name) = args.get("name").filter(|_| result.is_empty()) {
        context.site.trust.note_nesting(name, &variables, context.engine());
        variables = map! { name => variables };
    }
    if args.str("hash_behaviour") == Some("merge") {
        let mut merged = Map::new();
        for name in variables.keys() {
            if let Some(rolecall_template::Variable::Raw(old)) = context.templar().scope().variable(&name.to_text()) {
                merged.insert(name, old);
            }
        }
        merge(&mut merged, &variables);
        variables = merged;
    }
    result.update(&map! { "ansible_included_var_files" => Value::from_iter(files.iter().map(PathBuf::as_path)), "ansible_facts" => variables });
    Ok(result)
}

fn read(args: &Args, context: &Context<'_>, files: &mut Vec<PathBuf>, variables: &mut Map) -> Result<()> {
    *files = match args.str("dir") {
        Some(folder) => files_in(&context.find_file("vars", folder)?, args)?,
        None => vec![context.find_file("vars", args.str("file").unwrap_or_default().trim())?],
    };
    for file in files {
        variables.update(&context.site.variables_file(file)?);
    }
    Ok(())
}

/// The files that the options choose: each folder's own in the order of their names, and then its subfolders'.
fn files_in(folder: &Path, args: &Args) -> Result<Vec<PathBuf>> {
    let compile = |pattern: &str| Regex::compile(pattern, Flags::default());
    let wanted = args.str("files_matching").map(compile).transpose()?;
    let ignored =
        args.strings("ignore_files").flat_map(str::split_whitespace).map(|pattern| compile(&format!("{pattern}$")));
    let ignored = ignored.collect::<Result<Vec<_>>>()?;
    let depth = args.int("depth").and_then(|depth| usize::try_from(depth).ok()).filter(|depth| *depth > 0);
    let walk = walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
    let mut files = Vec::new();
    for entry in walk.sort_by_key(|entry| (entry.file_type().is_dir(), entry.file_name().to_owned())) {
        let entry = entry.map_err(|cause| unreadable(folder, &cause.into()))?;
        let name = entry.file_name().to_string_lossy();
        let matches = |pattern: &Regex| matches!(pattern.search(&name), Ok(Some(_)));
        if entry.file_type().is_dir()
            || !wanted.as_deref().is_none_or(matches)
            || ignored.iter().any(|pattern| matches(pattern))
        {
            continue;
        } else if args.strings("extensions").any(|known| entry.path().extension().is_some_and(|ending| ending == known))
        {
            files.push(entry.into_path());
        } else if !args.flag("ignore_unknown_extensions") {
            return Err(Error::new(
                ErrorKind::File,
                format!("{} does not have a valid extension", entry.path().display()),
            ));
        }
    }
    Ok(files)
}
