//! The calls of helm that change a release.

use rolecall_engine::{Args, ModuleError};

use super::binary::{Helm, Line, Version};
use super::records::DIGEST_LABEL;
use super::values::Values;
use super::{Step, chart, text};

/// The versions of helm that parameters came with.
const SINCE: [(&str, Version); 7] = [
    ("plain_http", (3, 13)),
    ("reset_then_reuse_values", (3, 14)),
    ("insecure_skip_tls_verify", (3, 16)),
    ("skip_schema_validation", (3, 16)),
    ("take_ownership", (3, 17)),
    ("server_side", (4, 0)),
    ("force_conflicts", (4, 0)),
];
/// The parameters that are each one flag.
const FLAGS: [(&str, &str); 7] = [
    ("take_ownership", "--take-ownership"),
    ("wait", "--wait"),
    ("force_conflicts", "--force-conflicts"),
    ("disable_hook", "--no-hooks"),
    ("create_namespace", "--create-namespace"),
    ("skip_crds", "--skip-crds"),
    ("skip_schema_validation", "--skip-schema-validation"),
];

/// Fails if this helm cannot do what the task asks for.
pub(super) fn check_options(helm: &Helm<'_>, args: &Args) -> Step<()> {
    if args.flag("force_conflicts") && args.str("server_side") == Some("false") {
        return Err(ModuleError::new(
            "force_conflicts requires server-side apply, and cannot be used with server_side=false",
        ));
    }
    helm.require(args, &SINCE)
}

/// The task's limit for each of helm's waits.
pub(super) fn timeout(args: &Args) -> Option<&str> {
    let is_absent = args.str("release_state") == Some("absent");
    text(args, "timeout").or(text(args, "wait_timeout").filter(|_| args.flag("wait") || is_absent))
}

/// The call that installs or upgrades the release. `digest` is the chart's.
pub(super) fn line(
    helm: &Helm<'_>,
    args: &Args,
    values: &Values,
    is_deployed: bool,
    digest: Option<&str>,
) -> Step<Line> {
    let is_v4 = helm.is_at_least((4, 0));
    // Only `helm install` can take the name of a deleted release, and it cannot change one that is deployed.
    let replaces = args.flag("replace") && !is_deployed;
    let mut line = Line::new(if replaces { &["install", "--replace"] } else { &["upgrade", "-i"] });
    if replaces {
        let is_downloaded = chart::local_path(args, &helm.context).is_none();
        line.flag(args.flag("dependency_update") && is_downloaded, "--dependency-update");
    } else {
        line.flag(args.flag("reset_values"), "--reset-values")
            .option("--reuse-values", args.get("reuse_values"))
            .flag(args.flag("reset_then_reuse_values"), "--reset-then-reuse-values")
            .option("--history-max", args.int("history_max"));
    }
    chart::add_source(&mut line, args);
    for (name, flag) in FLAGS {
        line.flag(args.flag(name), flag);
    }
    // Helm 4 cannot replace objects by server-side apply, which is its default.
    let forces = args.flag("force") && is_deployed;
    line.flag(forces && is_v4, "--server-side=false")
        .flag(forces, if is_v4 { "--force-replace" } else { "--force" })
        .flag(args.flag("atomic"), if is_v4 { "--rollback-on-failure" } else { "--atomic" })
        .option("--timeout", timeout(args))
        .option("--server-side", text(args, "server_side"))
        .option("--post-renderer", text(args, "post_renderer"))
        .option("--labels", digest.map(|digest| format!("{DIGEST_LABEL}={digest}")));
    values.add_to(&mut line);
    line.operand("release_name", args.str("release_name").unwrap_or_default())?;
    line.operand("chart_ref", chart::reference(args))?;
    Ok(line)
}

pub(super) fn uninstall_line(helm: &Helm<'_>, args: &Args) -> Step<Line> {
    if args.flag("replace") {
        return Err(ModuleError::new("replace is not applicable when state is absent"));
    }
    let can_wait = helm.is_at_least((3, 7));
    if args.flag("wait") && !can_wait {
        helm.warn("helm uninstall support option --wait for helm release >= 3.7.0");
    }
    let mut line = Line::new(&["uninstall"]);
    line.flag(!args.flag("purge"), "--keep-history")
        .flag(args.flag("disable_hook"), "--no-hooks")
        .flag(args.flag("wait") && can_wait, "--wait")
        .option("--timeout", timeout(args))
        .operand("release_name", args.str("release_name").unwrap_or_default())?;
    Ok(line)
}

/// The call that prints what [`line`] would write, without a look at any cluster.
pub(super) fn render_line(args: &Args, values: &Values, is_upgrade: bool) -> Step<Line> {
    let mut line = Line::new(&["template", "--skip-tests"]);
    line.operand("release_name", args.str("release_name").unwrap_or_default())?;
    chart::add_source(line.operand("chart_ref", chart::reference(args))?, args);
    line.flag(is_upgrade, "--is-upgrade")
        .flag(args.flag("skip_schema_validation"), "--skip-schema-validation")
        .option("--post-renderer", text(args, "post_renderer"));
    values.add_to(&mut line);
    Ok(line)
}
