//! `kubernetes.core.helm_pull`: downloads a chart.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_engine::builtin::Output;
use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param};
use rolecall_template::{Origin, yaml};
use serde_json::{Value as Json, json};

use super::binary::{Helm, Line, Version};
use super::{Step, chart, failed_to, text};

const SINCE: [(&str, Version); 5] = [
    ("chart_ca_cert", (3, 1)),
    ("chart_ssl_cert_file", (3, 1)),
    ("chart_ssl_key_file", (3, 1)),
    ("skip_tls_certs_check", (3, 3)),
    ("plain_http", (3, 13)),
];
const OPTIONS: [(&str, &str); 6] = [
    ("chart_version", "--version"),
    ("verify_chart_keyring", "--keyring"),
    ("destination", "--destination"),
    ("chart_ca_cert", "--ca-file"),
    ("chart_ssl_cert_file", "--cert-file"),
    ("chart_ssl_key_file", "--key-file"),
];
const FLAGS: [(&str, &str); 7] = [
    ("verify_chart", "--verify"),
    ("provenance", "--prov"),
    ("pass_credentials", "--pass-credentials"),
    ("skip_tls_certs_check", "--insecure-skip-tls-verify"),
    ("chart_devel", "--devel"),
    ("untar_chart", "--untar"),
    ("plain_http", "--plain-http"),
];
/// The name of the repository that holds a task's credentials.
const PRIVATE_REPOSITORY: &str = "private";

pub(super) fn spec() -> ArgSpec {
    let own = [
        Param::str("chart_ref").required(),
        Param::path("destination").required(),
        Param::str("chart_version"),
        Param::str("repo_url").aliases(&["url", "chart_repo_url"]),
        Param::str("repo_username").aliases(&["username", "chart_repo_username"]),
        Param::str("repo_password").aliases(&["password", "chart_repo_password"]).no_log(),
        Param::bool("skip_tls_certs_check").aliases(&["insecure_skip_tls_verify"]),
    ];
    let flags = ["verify_chart", "provenance", "pass_credentials", "chart_devel", "untar_chart", "force", "plain_http"];
    let paths = ["binary_path", "verify_chart_keyring", "chart_ca_cert", "chart_ssl_cert_file", "chart_ssl_key_file"];
    ArgSpec::new(own.into_iter().chain(flags.map(Param::bool)).chain(paths.map(Param::path)))
        .required_together(&["repo_username", "repo_password"])
        .mutually_exclusive(&["chart_version", "chart_devel"])
        .check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let mut helm = Helm::find(args, context)?;
    helm.require(args, &SINCE)?;
    let (reference, version) = (chart::reference(args), text(args, "chart_version"));
    let name = reference.rsplit('/').next().and_then(|last| last.split(['?', '#']).next()).unwrap_or_default();
    let name = name.strip_suffix(".tgz").unwrap_or(name);
    let destination = context.start_dir().join(args.str("destination").unwrap_or_default());
    let unpacked = destination.join(name);
    let may_skip = context.engine().settings().kubernetes_core.has_change([6, 3, 0], [5, 4, 2]) && !args.flag("force");
    if let Some(version) = version.filter(|_| may_skip) {
        let path =
            if args.flag("untar_chart") { unpacked.clone() } else { destination.join(format!("{name}-{version}.tgz")) };
        if holds(&helm, &path, &format!("{name}-{version}"))? {
            let message = format!("Chart {reference} version {version} already exists in destination directory");
            let result = helm.result(false, &Line::default(), &Output::default());
            return Ok(result.with("command", "").with("rc", 0).with("msg", message));
        }
    }
    let mut line = Line::new(&["pull"]);
    if text(args, "repo_password").is_some() && !context.check_mode() {
        line.operand("chart_ref", &log_in(&mut helm, args)?)?;
    } else {
        line.operand("chart_ref", reference)?.option("--repo", text(args, "repo_url"));
    }
    OPTIONS.iter().for_each(|(name, flag)| _ = line.option(flag, text(args, name)));
    FLAGS.iter().for_each(|(name, flag)| _ = line.flag(args.flag(name), flag));
    let is_in_the_way = args.flag("untar_chart") && args.flag("force") && unpacked.join("Chart.yaml").is_file();
    let output = match () {
        () if context.check_mode() => Output::default(),
        () if is_in_the_way && !matches!(name, "" | "." | "..") => {
            replacing(&unpacked, &destination, || helm.run(&line))?
        }
        () => helm.run(&line)?,
    };
    Ok(helm.result(true, &line, &output).with("rc", 0))
}

/// Whether the archive or folder at `path` is the chart with this name and version.
fn holds(helm: &Helm<'_>, path: &Path, chart: &str) -> Step<bool> {
    if !path.exists() {
        return Ok(false);
    }
    let shown = helm.try_run(Line::new(&["show", "chart"]).operand("destination", &path.to_string_lossy())?)?;
    Ok(yaml::parse(&shown.stdout, Origin::Data).is_ok_and(|metadata| chart::versions(&metadata).0 == chart))
}

/// Runs `pull` with the chart in `folder` moved aside, as helm unpacks over nothing. It comes back if `pull` fails.
fn replacing(folder: &Path, destination: &Path, pull: impl FnOnce() -> Step<Output>) -> Step<Output> {
    let aside = tempfile::tempdir_in(destination).map_err(failed_to("move the old chart aside"))?;
    let old = aside.path().join("chart");
    std::fs::rename(folder, &old).map_err(failed_to("move the old chart aside"))?;
    pull().or_else(|error| {
        // Helm may have unpacked a part, or nothing.
        drop(std::fs::remove_dir_all(folder));
        std::fs::rename(&old, folder).map_err(failed_to("put the old chart back")).and(Err(error))
    })
}

/// Gives helm the task's credentials in private files, since `helm pull` takes them otherwise only on its command
/// line. The result is the chart's name under those settings.
fn log_in(helm: &mut Helm<'_>, args: &Args) -> Step<String> {
    let (username, password) =
        (args.str("repo_username").unwrap_or_default(), args.str("repo_password").unwrap_or_default());
    let (reference, repository) = (chart::reference(args), text(args, "repo_url"));
    if let Some(address) = reference.strip_prefix("oci://") {
        let host = address.split('/').next().unwrap_or_default();
        let is_docker_hub = matches!(host, "docker.io" | "registry-1.docker.io");
        let auth = json!({"auth": STANDARD.encode(format!("{username}:{password}"))});
        let config = json!({"auths": {if is_docker_hub { "https://index.docker.io/v1/" } else { host }: auth}});
        let file = helm.write_private("registry.json", &config.to_string())?;
        helm.set_variable("HELM_REGISTRY_CONFIG", file.to_string_lossy());
        return Ok(reference.to_owned());
    }
    let is_url = reference.contains("://");
    let (mut entry, name) = match (repository, reference.split_once('/')) {
        (None, Some((known, name))) if !is_url => (known_repository(helm, known)?, name),
        _ => (json!({"url": repository.unwrap_or(reference)}), reference),
    };
    (entry["name"], entry["username"], entry["password"]) =
        (PRIVATE_REPOSITORY.into(), username.into(), password.into());
    for (key, name) in
        [("caFile", "chart_ca_cert"), ("certFile", "chart_ssl_cert_file"), ("keyFile", "chart_ssl_key_file")]
    {
        if let Some(path) = text(args, name) {
            entry[key] = path.into();
        }
    }
    for (key, name) in
        [("insecure_skip_tls_verify", "skip_tls_certs_check"), ("pass_credentials_all", "pass_credentials")]
    {
        if args.flag(name) {
            entry[key] = true.into();
        }
    }
    let file = helm.write_private("repositories.yaml", &json!({"repositories": [entry]}).to_string())?;
    // Helm takes the credentials for a URL from the repository whose index has that URL.
    let listed = json!({"apiVersion": "v2", "name": "chart", "version": "1.0.0", "urls": [reference]});
    let index = json!({"apiVersion": "v1", "entries": {"chart": [listed]}});
    let index = helm.write_private(&format!("cache/{PRIVATE_REPOSITORY}-index.yaml"), &index.to_string())?;
    helm.set_variable("HELM_REPOSITORY_CONFIG", file.to_string_lossy());
    helm.set_variable("HELM_REPOSITORY_CACHE", index.with_file_name("").to_string_lossy());
    if is_url {
        return Ok(reference.to_owned());
    }
    helm.run(&Line::new(&["repo", "update"]))?;
    Ok(format!("{PRIVATE_REPOSITORY}/{name}"))
}

/// The entry for `name` in helm's own list of repositories.
fn known_repository(helm: &Helm<'_>, name: &str) -> Step<Json> {
    let file = PathBuf::from(helm.run(&Line::new(&["env", "HELM_REPOSITORY_CONFIG"]))?.stdout.trim());
    let known = yaml::parse(&std::fs::read_to_string(file).unwrap_or_default(), Origin::Data)?;
    let entry =
        crate::object::items(&known, &["repositories"]).iter().find(|entry| entry.str_at(&["name"]) == Some(name));
    let entry = entry.ok_or(format!("helm knows none named {name}")).map_err(failed_to("find the repository"))?;
    serde_json::to_value(entry).map_err(failed_to("read the repository's settings"))
}
