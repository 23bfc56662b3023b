//! `kubernetes.core.helm_plugin` and `helm_plugin_info`.

use rolecall_engine::builtin::Output;
use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param};
use rolecall_template::{Map, Value};

use super::binary::{Helm, Line};
use super::{connection, required_for, text};

pub(super) fn spec() -> ArgSpec {
    connection::spec([
        Param::str("state").default("present").choices(&["present", "absent", "latest"]),
        Param::str("plugin_name"),
        Param::str("plugin_path"),
        Param::str("plugin_version"),
        Param::bool("verify").default(true),
        Param::path("keyring"),
    ])
    .mutually_exclusive(&["plugin_name", "plugin_path"])
    .mutually_exclusive(&["context", "validate_certs"])
}

pub(super) fn info_spec() -> ArgSpec {
    connection::spec([Param::str("plugin_name")]).mutually_exclusive(&["context", "validate_certs"])
}

/// The rows of the table that `helm plugin list` prints, whose columns differ between versions.
fn plugins(table: &str) -> Vec<Map> {
    let mut lines = table.lines().skip_while(|line| !line.starts_with("NAME"));
    let columns: Vec<_> =
        lines.next().unwrap_or_default().split('\t').map(|title| title.trim().to_lowercase()).collect();
    let row = |line: &str| columns.iter().map(String::as_str).zip(line.split('\t').map(str::trim)).collect();
    // A long description goes on in rows without a name.
    lines.map(row).filter(|plugin: &Map| plugin.get("name").is_some_and(Value::is_truthy)).collect()
}

pub(super) fn info(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (helm, _) = connection::connect(args, context)?;
    let line = Line::new(&["plugin", "list"]);
    let output = helm.run(&line)?;
    let is_wanted = |plugin: &Map| args.str("plugin_name").is_none_or(|name| plugin.get_str("name") == Some(name));
    let listed: Value = plugins(&output.stdout).into_iter().filter(is_wanted).collect();
    Ok(helm.result(true, &line, &output).with("rc", 0).with("plugin_list", listed))
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (helm, _) = connection::connect(args, context)?;
    let (verb, done, missing) = match args.str("state") {
        Some("absent") => {
            ("uninstall", "Plugin uninstalled successfully", "Plugin not found or is already uninstalled")
        }
        Some("latest") => ("update", "Plugin updated successfully", "Plugin not found"),
        _ => return install(&helm, args),
    };
    if args.get("keyring").is_some() {
        helm.warn("The 'keyring' option is only supported with state=present");
    }
    let name = required_for(args, "state", "plugin_name")?;
    let list = Line::new(&["plugin", "list"]);
    let listed = helm.run(&list)?;
    if !plugins(&listed.stdout).iter().any(|plugin| plugin.get_str("name") == Some(name)) {
        return Ok(conclude(&helm, false, missing, &list, &listed));
    }
    let mut line = Line::new(&["plugin", verb]);
    line.operand("plugin_name", name)?;
    let output = if context.check_mode() { Output::default() } else { helm.run(&line)? };
    Ok(conclude(&helm, true, done, &line, &output))
}

fn install(helm: &Helm<'_>, args: &Args) -> ModuleResult {
    let mut line = Line::new(&["plugin", "install"]);
    line.operand("plugin_path", required_for(args, "state", "plugin_path")?)?
        .option("--version", text(args, "plugin_version"));
    let keyring = text(args, "keyring");
    if helm.is_at_least((4, 0)) {
        line.flag(!args.flag("verify"), "--verify=false").option("--keyring", keyring);
    }
    for (name, is_set) in [("verify parameter", !args.flag("verify")), ("keyring parameter", keyring.is_some())] {
        helm.lacks(name, (4, 0)).into_iter().filter(|_| is_set).for_each(|message| helm.warn(message));
    }
    let output = if helm.context.check_mode() { Output::default() } else { helm.try_run(&line)? };
    match output.code {
        0 => Ok(conclude(helm, true, "Plugin installed successfully", &line, &output)),
        _ if output.stderr.contains("plugin already exists") => {
            Ok(conclude(helm, false, "Plugin already exists", &line, &output))
        }
        _ => Err(helm.command_failure(&line, &output)),
    }
}

fn conclude(helm: &Helm<'_>, changed: bool, message: &str, line: &Line, output: &Output) -> Map {
    helm.result(changed, line, output).with("failed", false).with("rc", output.code).with("msg", message)
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;

    #[test]
    fn a_row_without_a_name_is_no_plugin() {
        let table = "NAME \tVERSION\tDESCRIPTION\nshout\t1.0.0  \tIt shouts\n     \t       \tand goes on\n";
        assert_eq!(plugins(table), [map! { "name" => "shout", "version" => "1.0.0", "description" => "It shouts" }]);
    }
}
