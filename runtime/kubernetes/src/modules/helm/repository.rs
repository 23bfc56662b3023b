//! `kubernetes.core.helm_repository` and `helm_registry_auth`: where helm gets charts from, and as whom.

use rolecall_engine::builtin::Output;
use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param};
use rolecall_template::{Origin, Value, map, yaml};

use super::binary::{Helm, Line};
use super::{Step, connection, required_for, text};
use crate::object;

const STATES: [&str; 2] = ["present", "absent"];

pub(super) fn spec() -> ArgSpec {
    connection::spec([
        Param::str("repo_name").aliases(&["name"]).required(),
        Param::str("repo_url").aliases(&["url"]),
        Param::str("repo_username").aliases(&["username"]),
        Param::str("repo_password").aliases(&["password"]).no_log(),
        Param::str("repo_state").aliases(&["state"]).default("present").choices(&STATES),
        Param::bool("pass_credentials"),
        Param::bool("force_update").aliases(&["force"]),
        Param::bool("insecure_skip_tls_verify").aliases(&["skip_tls_certs_check"]),
    ])
    .required_together(&["repo_username", "repo_password"])
    .mutually_exclusive(&["context", "validate_certs"])
}

/// Has helm read the password from its standard input.
pub(super) fn add_credentials(line: &mut Line, username: Option<&str>, password: Option<&str>) {
    if let Some(password) = password {
        line.option("--username", username).flag(true, "--password-stdin").input = password.to_owned();
    }
}

/// The URL of the repository that helm knows by `name`.
fn known_url(helm: &Helm<'_>, name: &str) -> Step<Option<String>> {
    let line = Line::new(&["repo", "list", "--output=yaml"]);
    let output = helm.try_run(&line)?;
    if output.code != 0 && !output.stderr.contains("no repositories to show") {
        return Err(helm.command_failure(&line, &output));
    }
    let listed = yaml::parse(&output.stdout, Origin::Data)?;
    let entry = object::items(&listed, &[]).iter().find(|entry| entry.str_at(&["name"]) == Some(name));
    Ok(entry.and_then(|entry| entry.get("url")).map(Value::to_string))
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (helm, _) = connection::connect(args, context)?;
    let name = args.str("repo_name").unwrap_or_default();
    let known = known_url(&helm, name)?;
    let url = text(args, "repo_url").map(|url| url.trim_end_matches('/'));
    let mut line;
    let changed = if args.str("repo_state") == Some("absent") {
        line = Line::new(&["repo", "rm"]);
        line.operand("repo_name", name)?;
        known.is_some()
    } else {
        required_for(args, "repo_state", "repo_url")?;
        line = Line::new(&["repo", "add"]);
        line.operand("repo_name", name)?
            .operand("repo_url", url.unwrap_or_default())?
            .flag(args.flag("pass_credentials"), "--pass-credentials")
            .flag(args.flag("force_update"), "--force-update")
            .flag(args.flag("insecure_skip_tls_verify"), "--insecure-skip-tls-verify");
        add_credentials(&mut line, text(args, "repo_username"), text(args, "repo_password"));
        match known.filter(|_| !args.flag("force_update")) {
            Some(known) if Some(known.trim_end_matches('/')) != url => {
                return Err(ModuleError::new(format!("Repository already have a repository named {name}")));
            }
            known => known.is_none(),
        }
    };
    if context.check_mode() {
        Ok(map! { "changed" => changed })
    } else if changed {
        Ok(helm.result(true, &line, &helm.run(&line)?))
    } else {
        Ok(map! { "changed" => false, "repo_name" => name, "repo_url" => url })
    }
}

pub(super) fn registry_spec() -> ArgSpec {
    let own = [
        Param::str("host").aliases(&["registry_url"]).required(),
        Param::str("state").default("present").choices(&STATES),
        Param::str("username").aliases(&["repo_username"]),
        Param::str("password").aliases(&["repo_password"]).no_log(),
        Param::bool("insecure"),
        Param::bool("plain_http"),
    ];
    let paths = ["binary_path", "key_file", "cert_file", "ca_file"].map(Param::path);
    ArgSpec::new(own.into_iter().chain(paths)).required_together(&["username", "password"]).check_mode()
}

pub(super) fn registry_auth(args: &Args, context: &Context<'_>) -> ModuleResult {
    let helm = Helm::find(args, context)?;
    helm.lacks("helm_registry_auth", (3, 8)).map_or(Ok(()), |message| Err(ModuleError::new(message)))?;
    let logs_out = args.str("state") == Some("absent");
    let mut line = Line::new(&["registry", if logs_out { "logout" } else { "login" }]);
    line.operand("host", args.str("host").unwrap_or_default())?;
    if !logs_out {
        add_credentials(&mut line, text(args, "username"), text(args, "password"));
        // Before it had this flag, helm tried plain HTTP by itself.
        let lack = helm.lacks("plain_http", (3, 18)).filter(|_| args.flag("plain_http"));
        line.flag(args.flag("insecure"), "--insecure")
            .option("--key-file", text(args, "key_file"))
            .option("--cert-file", text(args, "cert_file"))
            .option("--ca-file", text(args, "ca_file"))
            .flag(args.flag("plain_http") && lack.is_none(), "--plain-http");
        lack.into_iter().for_each(|message| helm.warn(message));
    }
    let output = if context.check_mode() { Output::default() } else { helm.try_run(&line)? };
    if output.code != 0 && !(logs_out && output.stderr.contains("not logged in")) {
        return Err(helm.command_failure(&line, &output));
    }
    Ok(helm.result(output.code == 0, &line, &output))
}
