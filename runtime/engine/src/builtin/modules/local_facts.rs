//! `ansible_local`: the `*.fact` files in `fact_path`. Each is JSON or INI, or a program that prints either.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rolecall_template::{Map, Origin, Value, json, map, wildcard};

use crate::builtin::support::process::{self, ProcessError};
use crate::builtin::support::{OrFail, Step, fail, warned};
use crate::{Args, Context, Effects, ModuleError, ModuleResult, ini};

/// A fact that cannot be had becomes the text of its warning.
pub(super) fn collect(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (mut facts, mut warnings) = (Map::new(), Vec::new());
    let folder = args.str("fact_path").filter(|folder| !folder.is_empty());
    for path in folder.into_iter().flat_map(|folder| wildcard::expand(&context.base_dir().join(folder), "*.fact")) {
        let fact = match text_of(&path, context).and_then(|text| parse(&text, &path)) {
            Err(ModuleError::Failed(failure)) => {
                let complaint = failure.get_str("msg").unwrap_or_default();
                warnings.push(complaint.to_owned());
                complaint.into()
            }
            fact => fact?,
        };
        facts.insert(path.file_name().unwrap_or_default().to_string_lossy().replace(".fact", ""), fact);
    }
    warned(Ok(map! { "local" => facts }), warnings)
}

fn text_of(path: &Path, context: &Context<'_>) -> Step<String> {
    let shown = path.display();
    let metadata = path.metadata().or_fail(format_args!("Could not stat fact ({shown})"))?;
    if metadata.permissions().mode() & 0o100 == 0 {
        // What cannot be read counts as empty.
        return Ok(context.read_text(path).unwrap_or_default());
    }
    let _timer = context.begin(Effects::PROCESS)?;
    match process::run(&mut process::command(&[path], context)?, &[], context.control()) {
        Ok(output) if output.code == 0 => Ok(output.stdout),
        Ok(output) => {
            fail(format!("Failure executing fact script ({shown}), rc: {}, err: {}", output.code, output.stderr))
        }
        Err(ProcessError::Start(cause)) => fail(format!("Could not execute fact script ({shown}): {cause}")),
        Err(stopped) => Err(stopped.into()),
    }
}

fn parse(text: &str, path: &Path) -> Step<Value> {
    if let Ok(fact) = json::parse(text, Origin::Data) {
        return Ok(fact);
    }
    let Ok(ini::Ini { mut sections, .. }) = ini::parse(text, ini::Dialect::default()) else {
        return fail(format!("error loading facts as JSON or ini - please check content: {}", path.display()));
    };
    let defaults = sections.remove(ini::DEFAULTS).and_then(|defaults| defaults.as_map().cloned()).unwrap_or_default();
    let mut fact = Map::new();
    for (name, own) in &sections {
        let mut options = defaults.clone();
        options.update(&own.as_map().cloned().unwrap_or_default());
        let mut filled = Map::new();
        for (key, value) in &options {
            let value = ini::interpolate(&value.to_text(), &|name| options.get_str(&name.to_lowercase()));
            let complaint = format!("error loading facts as ini - please check content: {}", path.display());
            filled.insert(key, value.or_fail(complaint)?);
        }
        fact.insert(name, filled);
    }
    Ok(fact.into())
}
