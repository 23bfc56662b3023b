//! `include_vars`, for one file or a folder.

use std::path::{Path, PathBuf};

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, ErrorKind, Map, Result, Value, map};

use crate::files::unreadable;
use crate::load::merge;
use crate::{ArgSpec, Args, Context, Effects, Engine, Module, ModuleResult, Param, Registry, module, normalize_path};

const FOLDER_OPTIONS: [&str; 6] =
    ["dir", "depth", "files_matching", "ignore_files", "extensions", "ignore_unknown_extensions"];
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(super) fn register(registry: &mut Registry) {
    let spec = ArgSpec::new([
        Param::str("file").aliases(&[ArgSpec::FREE_FORM]),
        Param::str("dir"),
        Param::str("name"),
        Param::int("depth"),
        Param::str("files_matching"),
        Param::list("ignore_files"),
        Param::list("extensions"),
        Param::bool("ignore_unknown_extensions"),
        Param::str("hash_behaviour").choices(&["replace", "merge"]),
    ]);
    let spec = spec.check_mode();
    registry
        .add_module("ansible.builtin.include_vars", module(spec, include_vars).with_effects(|_| Effects::SETS_FACTS));
}

fn include_vars(args: &Args, context: &Context<'_>) -> ModuleResult {
    if let Some(option) =
        FOLDER_OPTIONS.iter().find(|option| args.all().contains(option) && args.all().contains("file"))
    {
        return Err(Error::evaluation(format!("parameters are mutually exclusive: file|{option}")).into());
    }
    let (mut files, mut variables) = (Vec::new(), Map::new());
    let mut result = match read(args, context, &mut files, &mut variables) {
        Ok(()) => Map::new(),
        Err(error) if matches!(error.kind(), ErrorKind::File | ErrorKind::Syntax) => {
            map! { "failed" => true, "message" => Value::from(error.to_string()).marked(rolecall_template::Origin::Data) }
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(name) = args.get("name").filter(|name| name.is_truthy()) {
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
    let named = |option: &str| args.str(option).map(str::trim).filter(|name| !name.is_empty());
    let chosen = match (named("dir"), named("file")) {
        (Some(folder), _) => files_in(&find_folder(folder, context)?, args)?,
        (None, Some(file)) => vec![context.find_file("vars", file)?],
        (None, None) => return Err(Error::new(ErrorKind::File, "Could not find file: neither file nor dir names one")),
    };
    for file in chosen {
        variables.update(&context.site.variables_file(&file, Engine::variables_file)?);
        files.push(file);
    }
    Ok(())
}

/// Outside a role, a folder is first looked for beside the task's own file.
fn find_folder(name: &str, context: &Context<'_>) -> Result<PathBuf> {
    let own = context.task().location.file.parent();
    let beside = own.filter(|own| context.search_path().first().is_some_and(|first| **first == **own));
    let folder = match beside.map(|own| normalize_path(&own.join(name))).filter(|folder| folder.exists()) {
        Some(folder) => folder,
        None => context.find_file("vars", name)?,
    };
    if !folder.is_dir() {
        return Err(Error::new(ErrorKind::File, format!("{} is not a directory", folder.display())));
    }
    Ok(folder)
}

/// The files that the options choose: by their folder's path as text, and then by name.
fn files_in(folder: &Path, args: &Args) -> Result<Vec<PathBuf>> {
    let compile = |pattern: &str| Regex::compile(pattern, Flags::default());
    let wanted = args.str("files_matching").map(compile).transpose()?;
    let ignored =
        args.strings("ignore_files").flat_map(str::split_whitespace).map(|pattern| compile(&format!("{pattern}$")));
    let ignored = ignored.collect::<Result<Vec<_>>>()?;
    let depth = args.int("depth").and_then(|depth| usize::try_from(depth).ok()).filter(|depth| *depth > 0);
    let walk = walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
    let mut files = Vec::new();
    let mut entries =
        walk.into_iter().collect::<Result<Vec<_>, _>>().map_err(|cause| unreadable(folder, &cause.into()))?;
    entries.sort_by_cached_key(|entry| {
        (entry.path().parent().map(|path| path.as_os_str().to_owned()), entry.file_name().to_owned())
    });
    let extensions =
        if args.get("extensions").is_some() { args.strings("extensions").collect() } else { EXTENSIONS.to_vec() };
    for entry in entries {
        let name = entry.file_name().to_string_lossy();
        let matches = |pattern: &Regex| matches!(pattern.search(&name), Ok(Some(_)));
        if entry.file_type().is_dir()
            || !wanted.as_deref().is_none_or(matches)
            || ignored.iter().any(|pattern| matches(pattern))
        {
            continue;
        } else if extensions.iter().any(|known| entry.path().extension().unwrap_or_default() == *known) {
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
