//! `command`, `shell`, `raw` and `script`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::errno::Errno;
use rolecall_template::filters::paths::expand_user;
use rolecall_template::filters::paths::expand_variables_with;
use rolecall_template::filters::shell_quote;
use rolecall_template::objects::Bytes;
use rolecall_template::{Map, Value, map, wildcard};

use crate::builtin::disk::Content;
use crate::builtin::support::process::{self, Output, ProcessError, SHELL};
use crate::builtin::support::text::split_words;
use crate::builtin::support::{OrFail, Step, fail, warned};
use crate::{
    ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, ParamType, Secrets, expand_path, module,
};

/// The code that Ansible gives for arguments that make no command.
const BAD_ARGUMENTS: i32 = 256;
/// Linux reads no more than this of a script's `#!` line.
const MAX_SHEBANG_BYTES: u64 = 256;

fn spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let common = [
        Param::str(ArgSpec::FREE_FORM).aliases(&["cmd"]),
        Param::path("chdir"),
        Param::str("executable"),
        Param::path("creates"),
        Param::path("removes"),
    ];
    ArgSpec::new(common.into_iter().chain(more)).check_mode()
}

fn command_spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let common = [
        Param::list("argv").elements(ParamType::Str),
        Param::str("stdin"),
        Param::bool("stdin_add_newline").default(true),
        Param::bool("strip_empty_ends").default(true),
    ];
    spec(common.into_iter().chain(more))
}

pub(super) fn command() -> impl Module {
    module(command_spec([Param::bool("expand_argument_vars").default(true)]), |args, context| {
        let warning = args.str("executable").filter(|name| !name.is_empty()).map(|name| {
            format!("As of Ansible 2.4, the parameter 'executable' is no longer supported with the 'command' module. Not using '{name}'.")
        });
        warned(run(args, context, false), warning)
    })
}

pub(super) fn shell() -> impl Module {
    module(command_spec([]), |args, context| run(args, context, true))
}

pub(super) fn raw() -> impl Module {
    let spec = ArgSpec::new([Param::str(ArgSpec::FREE_FORM).required(), Param::str("executable")]);
    module(spec.check_mode(), |args, context| {
        if context.check_mode() {
            return Ok(map! { "skipped" => true });
        }
        let line = args.str(ArgSpec::FREE_FORM).unwrap_or_default();
        run_plainly(&mut process::bare_shell(shell_of(args), line, context)?, context)
    })
}

pub(super) fn script() -> impl Module {
    module(spec([Param::bool("decrypt").default(true)]), run_script)
}

fn shell_of(args: &Args) -> &str {
    args.str("executable").filter(|shell| !shell.is_empty()).unwrap_or(SHELL)
}

fn run(args: &Args, context: &Context<'_>, uses_shell: bool) -> ModuleResult {
    let mut result = Output::default().to_result();
    let nothing = || Value::None;
    result.update(&map! {
        "changed" => false, "cmd" => nothing(), "start" => nothing(), "end" => nothing(), "delta" => nothing(), "msg" => "",
    });
    let refuse =
        |result: Map, code: Value, message: &str| ModuleError::Failed(result.with("rc", code).with("msg", message));
    let line = args.str(ArgSpec::FREE_FORM).filter(|line| !line.trim().is_empty());
    let argv: Vec<String> = args.strings("argv").map(Into::into).collect();
    let words = match line {
        None if argv.is_empty() => return Err(refuse(result, BAD_ARGUMENTS.into(), "no command given")),
        None => argv,
        Some(_) if !argv.is_empty() => {
            return Err(refuse(result, BAD_ARGUMENTS.into(), "only command or argv can be given, not both"));
        }
        Some(line) if uses_shell => vec![line.to_owned()],
        Some(line) => split_words(line)?,
    };
    let shown = line.filter(|_| uses_shell).map_or_else(|| words.iter().map(String::as_str).collect(), Value::from);
    result.insert("cmd", shown);

    let folder = context.start_dir().join(args.str("chdir").unwrap_or_default());
    if !folder.is_dir() {
        let cause = if folder.exists() { Errno::ENOTDIR } else { Errno::ENOENT };
        let cause = python_error(cause, args.str("chdir").unwrap_or_default());
        return Err(refuse(result, Value::None, &format!("Unable to change directory before execution: {cause}")));
    }
    if let Some((path, finding)) = reason_to_skip(args, |pattern| !wildcard::expand(&folder, pattern).is_empty()) {
        let verb = if context.check_mode() { "Would" } else { "Did" };
        result.update(&Output { stdout: format!("skipped, since {path} {finding}"), ..Output::default() }.to_result());
        return Ok(result.with("msg", format!("{verb} not run command since '{path}' {finding}")));
    }
    if context.check_mode() {
        let outcome = if is_guarded(args) { "changed" } else { "skipped" };
        return Ok(result.with(outcome, true).with("msg", "Command would have run if not in check mode"));
    }

    let quoted = || words.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ");
    let mut command = if uses_shell {
        process::command(&[shell_of(args), "-c", &line.map_or_else(quoted, Into::into)], context)?
    } else {
        let environment = context.child_environment()?;
        let origin =
            [ArgSpec::FREE_FORM, "argv"].into_iter().filter_map(|name| args.get(name)).collect::<Value>().origin();
        let value_of = |name: &str| {
            let value = process::variable(name, &environment)?;
            if Secrets::hides_variable(name, origin) {
                context.secrets().add(&value.as_str().into());
            }
            Some(value)
        };
        let expand = |word: &String| match args.flag("expand_argument_vars") {
            true => expand_user(&expand_variables_with(word, value_of)),
            false => word.clone(),
        };
        process::command(&words.iter().map(expand).collect::<Vec<_>>(), context)?
    };
    let mut input = args.str("stdin").unwrap_or_default().to_owned();
    if !input.is_empty() && args.flag("stdin_add_newline") {
        input.push('\n');
    }

    let start = jiff::ZonedDateTime::now();
    let mut output = match process::run(command.current_dir(folder), &Bytes::from_text(&input).0, context.control()) {
        Err(ProcessError::Start(cause)) if let Some(code) = cause.raw_os_error() => {
            let message = python_error(Errno::from_raw(code), &command.get_program().to_string_lossy());
            return Err(refuse(Output::default().to_result().with("cmd", quoted()), code.into(), &message));
        }
        other => other?,
    };
    if args.flag("strip_empty_ends") {
        for text in [&mut output.stdout, &mut output.stderr] {
            text.truncate(text.trim_end_matches(['\r', '\n']).len());
        }
    }
    result.update(&timing(&start, &jiff::ZonedDateTime::now()));
    conclude(result, &output)
}

fn conclude(mut result: Map, output: &Output) -> ModuleResult {
    result.update(&output.to_result().with("changed", true));
    if output.code == 0 { Ok(result) } else { Err(ModuleError::Failed(result.with("msg", "non-zero return code"))) }
}

fn run_plainly(command: &mut Command, context: &Context<'_>) -> ModuleResult {
    conclude(Map::new(), &process::run(command, &[], context.control())?)
}

/// Roles look for these words in `msg`.
fn python_error(code: Errno, path: &str) -> String {
    format!("[Errno {}] {}: b'{path}'", code as i32, code.desc())
}

fn timing(start: &jiff::ZonedDateTime, end: &jiff::ZonedDateTime) -> Map {
    let taken = end.duration_since(start).abs();
    let (hours, minutes, seconds) = (taken.as_hours(), taken.as_mins() % 60, taken.as_secs() % 60);
    let delta = format!("{hours}:{minutes:02}:{seconds:02}.{:06}", taken.subsec_micros());
    map! { "start" => super::show_time(start), "end" => super::show_time(end), "delta" => delta }
}

fn is_guarded(args: &Args) -> bool {
    args.get("creates").or(args.get("removes")).is_some()
}

/// The path in `creates` or `removes` that says there is nothing to do, and what was found of it.
pub(super) fn reason_to_skip(args: &Args, exists: impl Fn(&str) -> bool) -> Option<(&str, &'static str)> {
    let path = |name| args.str(name).filter(|path| !path.is_empty());
    let made = path("creates").filter(|path| exists(path)).map(|path| (path, "exists"));
    made.or_else(|| path("removes").filter(|path| !exists(path)).map(|path| (path, "does not exist")))
}

fn run_script(args: &Args, context: &Context<'_>) -> ModuleResult {
    let line = args.str(ArgSpec::FREE_FORM).unwrap_or_default().trim();
    let words = split_words(line)?;
    let Some(name) = words.first() else { return fail("one of the following is required: _raw_params, cmd") };
    if let Some((path, finding)) = reason_to_skip(args, |path| context.base_dir().join(path).exists()) {
        let option = if finding == "exists" { "creates" } else { "removes" };
        return Ok(map! { "skipped" => true, "msg" => format!("{path} {finding}, matching {option} option") });
    }
    let folder = args.str("chdir").filter(|folder| !folder.is_empty());
    if let Some(folder) = folder.filter(|folder| !folder.starts_with('/')) {
        return fail(format!("chdir {folder} must be an absolute path for a Unix-aware remote node"));
    }
    let source = context.find_file("files", &expand_path(name).to_string_lossy())?;
    if context.check_mode() && is_guarded(args) {
        return Ok(map! { "changed" => true });
    } else if context.check_mode() {
        return Ok(map! { "skipped" => true, "msg" => "Check mode is not supported for this task." });
    }

    // A script runs where it lies, through its interpreter. Only an opened vault and a compiled program need a copy.
    let content = Content::of_source(&source, args, context)?;
    let interpreter = args
        .str("executable")
        .filter(|given| !given.is_empty())
        .map_or_else(|| interpreter_of(&content), |given| Ok(given.to_owned()))?;
    let runs_in_place = matches!(content, Content::File(_))
        && (!interpreter.is_empty() || nix::unistd::access(&source, nix::unistd::AccessFlags::X_OK).is_ok());
    let copy = (!runs_in_place).then(|| executable_copy(&content)).transpose().or_fail("cannot copy the script")?;
    let path: &Path = copy.as_deref().unwrap_or(&source);
    // The arguments go through a shell as they were written.
    let after_name =
        |(at, _): (usize, &str)| split_words(&line[..at]).is_ok_and(|first| first == words[..1]).then(|| &line[at..]);
    let arguments = line.match_indices(char::is_whitespace).find_map(after_name).unwrap_or_default();
    let enter = folder.map(|folder| format!("cd {} && ", shell_quote(folder))).unwrap_or_default();
    let line = format!("{enter}{interpreter} {}{arguments}", shell_quote(&path.to_string_lossy()));
    run_plainly(&mut process::command(&[SHELL, "-c", &line], context)?, context)
}

fn executable_copy(script: &Content) -> std::io::Result<tempfile::TempPath> {
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile()?;
    std::io::copy(&mut script.open()?, &mut file)?;
    Ok(file.into_temp_path())
}

/// What goes before a script's path to run it: its `#!` line, the shell, or nothing for a compiled program.
fn interpreter_of(script: &Content) -> Step<String> {
    let start = script.head(MAX_SHEBANG_BYTES).or_fail("cannot read the script")?;
    let start = String::from_utf8_lossy(&start);
    match start.lines().next().and_then(|line| line.strip_prefix("#!")).map(str::trim) {
        Some(line) => {
            let words = line.splitn(2, char::is_whitespace).map(|word| shell_quote(word.trim()));
            Ok(words.collect::<Vec<_>>().join(" "))
        }
        None if start.contains('\0') => Ok(String::new()),
        None => Ok(SHELL.into()),
    }
}
