//! `kubernetes.core.helm`: installs, upgrades, repairs and uninstalls a release.

use std::time::Duration;

use rolecall_engine::builtin::Output;
use rolecall_engine::{ArgSpec, Args, Context, Effects, ModuleError, ModuleResult, Param};
use rolecall_template::{Map, Value, map};

use super::binary::{Helm, Line};
use super::records::{DIGEST_LABEL, Record, Records, Release};
use super::repair::Purpose;
use super::values::{self, Values};
use super::{Step, chart, connection, manifest, required_for, simulate, upgrade};
use crate::Session;

/// Helm's own.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn name_params() -> [Param; 2] {
    [
        Param::str("release_name").aliases(&["name"]).required(),
        Param::str("release_namespace").aliases(&["namespace"]).required(),
    ]
}

pub(super) fn spec() -> ArgSpec {
    let flags = "atomic create_namespace force force_conflicts replace reset_then_reuse_values reuse_values skip_crds \
                 skip_schema_validation take_ownership wait";
    let own = [
        Param::path("chart_ref"),
        Param::str("release_state").aliases(&["state"]).default("present").choices(&["present", "absent"]),
        Param::bool("purge").default(true),
        Param::bool("reset_values").default(true),
        Param::bool("insecure_skip_tls_verify").aliases(&["skip_tls_certs_check"]),
        Param::str("server_side").choices(&["auto", "true", "false"]),
        Param::str("wait_timeout"),
        Param::str("timeout"),
        Param::str("post_renderer"),
        Param::int("history_max"),
    ];
    let params = own.into_iter().chain(flags.split(' ').map(Param::bool)).chain(name_params());
    connection::spec(params.chain(chart::params()).chain(values::params()))
        .mutually_exclusive(&["replace", "history_max"])
        .mutually_exclusive(&["wait_timeout", "timeout"])
        .mutually_exclusive(&["force", "server_side"])
        .mutually_exclusive(&["force", "force_conflicts"])
}

pub(super) fn effects(args: &Args) -> Effects {
    let removes = args.may_be("release_state", "absent") || args.may_be("state", "absent");
    (Effects::PROCESS | Effects::VOLATILE | Effects::READS_CLUSTER | Effects::WRITES_CLUSTER)
        .with_if(args.may_be("wait", true) || args.may_be("atomic", true), Effects::WAITS)
        .with_if(removes, Effects::DELETES_OR_SCALES)
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (helm, session) = connection::connect(args, context)?;
    chart::update_repositories(&helm, args)?;
    manage(&helm, args, session)
}

/// Does the task with this helm. `session` is the run's client, if helm acts as that does.
pub(super) fn manage<'a>(helm: &'a Helm<'a>, args: &'a Args, session: Option<&'a Session>) -> ModuleResult {
    let records = session.map(|session| Records::open(helm, args, session)).transpose()?.flatten();
    let task = Task { helm, args, name: args.str("release_name").unwrap_or_default(), records };
    let id = format!("{}/{}", args.str("release_namespace").unwrap_or_default(), task.name);
    let work = session.map(|session| session.begin_release(id));
    let current = task.latest()?;
    if args.str("release_state") == Some("absent") {
        return task.uninstall(current);
    }
    required_for(args, "release_state", "chart_ref")?;
    upgrade::check_options(helm, args)?;
    let is_alone = work.as_ref().is_some_and(|work| work.is_alone);
    task.install(if is_alone { task.end_abandoned(current)? } else { current })
}

struct Task<'a> {
    helm: &'a Helm<'a>,
    args: &'a Args,
    name: &'a str,
    records: Option<Records<'a>>,
}

impl Task<'_> {
    fn latest(&self) -> Step<Option<Release>> {
        match &self.records {
            Some(records) => records.latest(),
            None if self.helm.is_simulated => Err(ModuleError::new(
                "this release cannot be simulated, as its name is invalid or HELM_DRIVER keeps it outside the cluster",
            )),
            None => Release::ask(self.helm, self.name, &["--all"], false),
        }
    }

    fn is_dry(&self) -> bool {
        self.helm.context.check_mode()
    }

    fn stored<'r>(&self, release: Option<&'r Release>) -> Option<(&Records<'_>, &'r Record)> {
        self.records.as_ref().zip(release?.record.as_ref())
    }

    fn tend(&self, release: Option<&Release>, purpose: Purpose) -> Step<bool> {
        self.stored(release).map_or(Ok(false), |(records, record)| records.tend(self.helm, record, purpose))
    }

    /// The latest revision, once one that a killed helm has left pending is out of the way.
    fn end_abandoned(&self, current: Option<Release>) -> Step<Option<Release>> {
        let pending = current.as_ref().filter(|release| release.is_pending());
        let timeout = upgrade::timeout(self.args).and_then(|text| crate::duration::parse(text).ok());
        // Whoever has begun it knows nothing of this task's shorter limit.
        let timeout = timeout.unwrap_or_default().max(DEFAULT_TIMEOUT);
        match self.stored(pending) {
            Some((records, record)) if !self.is_dry() && records.is_abandoned(record, timeout) => {
                tracing::info!(release = self.name, "Ending a revision of a Helm release that was left pending");
                records.end_pending(record)?;
                self.latest()
            }
            _ => Ok(current),
        }
    }

    fn install(&self, current: Option<Release>) -> ModuleResult {
        let (helm, args) = (self.helm, self.args);
        let metadata = chart::metadata(helm, args)?;
        if args.flag("dependency_update") && !helm.is_simulated {
            chart::update_dependencies(helm, args, &metadata)?;
        }
        let (values, digest) = (Values::gather(helm, args)?, self.chart_digest());
        let deployed = current.as_ref().filter(|release| release.field("status") == "deployed");
        let is_unchanged = |release: &&Release| {
            let recorded = release.record.as_ref().and_then(|record| record.label(DIGEST_LABEL));
            chart::versions(&metadata) == (release.field("chart").into(), release.field("app_version").into())
                && recorded.zip(digest.as_deref()).is_none_or(|(recorded, digest)| recorded == digest)
                && values.keep(&release.values, args)
        };
        if deployed.filter(is_unchanged).is_some() && !args.flag("force") {
            let is_repaired = self.tend(deployed, Purpose::Repair)?;
            return Ok(self.result(is_repaired, &Line::default(), &Output::default(), deployed));
        }
        let line = upgrade::line(helm, args, &values, deployed.is_some(), digest.as_deref())?;
        let diff = deployed.filter(|_| helm.context.diff_mode()).map(|release| self.diff(release)).transpose()?;
        let mut result = if self.is_dry() {
            self.result(true, &line, &Output::default(), deployed)
        } else {
            if self.stored(deployed).is_some_and(|(_, record)| record.is_applied_on_server()) && !args.flag("force") {
                self.tend(deployed, Purpose::Reclaim)?;
            }
            let output = match self.records.as_ref().filter(|_| helm.is_simulated) {
                Some(records) => {
                    let revision = simulate::Revision { metadata, values, digest };
                    simulate::upgrade(helm, args, records, current.as_ref(), revision)?
                }
                None => helm.run(&line)?,
            };
            let upgraded = self.latest()?;
            // With `force` each run upgrades, so the answers of controllers must not start the next.
            if !args.flag("force") {
                self.tend(upgraded.as_ref(), Purpose::Follow)?;
            }
            self.result(true, &line, &output, upgraded.as_ref())
        };
        if let Some(prepared) = diff {
            result.insert("diff", map! { "prepared" => prepared });
        }
        Ok(result)
    }

    /// The digest of a chart's folder, where helm can record it and the next run can read it.
    fn chart_digest(&self) -> Option<String> {
        let records = self.records.as_ref().filter(|_| self.helm.is_at_least((3, 13)))?;
        let context = &self.helm.context;
        chart::digest(&chart::local_path(self.args, context)?, records.session.started(), context)
    }

    /// What an upgrade would change in the manifest.
    fn diff(&self, release: &Release) -> Step<String> {
        let (helm, args) = (self.helm, self.args);
        let before = match &release.record {
            Some(record) => record.manifest().to_owned(),
            None => helm.run(Line::new(&["get", "manifest"]).operand("release_name", self.name)?)?.stdout,
        };
        let values = Values::gather(helm, args)?.after(&release.values, args);
        let rendered = helm.try_run(upgrade::render_line(args, &values, true)?.flag(true, "--no-hooks"))?;
        if rendered.code != 0 {
            // The upgrade may yet succeed, since it can look into the cluster.
            return Ok(format!("The chart cannot be rendered without the cluster: {}", rendered.stderr));
        }
        manifest::diff(&before, &rendered.stdout)
    }

    fn uninstall(&self, current: Option<Release>) -> ModuleResult {
        // In the operator's cluster, a release that is still `uninstalling` is one whose helm was killed.
        let is_gone = |release: &Release| match release.field("status") {
            "uninstalling" => release.record.is_none(),
            status => status == "uninstalled",
        };
        if current.as_ref().is_none_or(is_gone) {
            return Ok(self.result(false, &Line::default(), &Output::default(), current.as_ref()));
        }
        let line = upgrade::uninstall_line(self.helm, self.args)?;
        if self.is_dry() {
            return Ok(self.result(true, &line, &Output::default(), current.as_ref()));
        }
        let output = match self.stored(current.as_ref()).filter(|_| self.helm.is_simulated) {
            Some((records, record)) => simulate::uninstall(self.args, records, record)?,
            None => self.helm.run(&line)?,
        };
        Ok(self.result(true, &line, &output, self.latest()?.as_ref()))
    }

    fn result(&self, changed: bool, line: &Line, output: &Output, release: Option<&Release>) -> Map {
        let mut status = release.map(Release::to_status);
        if self.is_dry() {
            let declared = status.unwrap_or_default();
            let current = declared.get("values").cloned().unwrap_or_else(|| Value::Map(Map::new()));
            let sides = map! { "current" => current, "declared" => declared };
            status = Some(map! { "values" => sides.clone(), "release_values" => sides });
        }
        self.helm.result(changed, line, output).with("status", status)
    }
}
