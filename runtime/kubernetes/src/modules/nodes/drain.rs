//! `kubernetes.core.k8s_drain`: cordons a node and evicts its pods, or opens it again.

use std::time::Duration;

use http::StatusCode;
use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, ParamType};
use rolecall_template::{Map, Value, map};

use super::pods::{Plan, full_name};
use super::{named_node, node_failure, patch};
use crate::access::{Intent, Wait};
use crate::modules::results::{joined, with_warnings};
use crate::run::{Verb, Write};
use crate::{Access, Error, ErrorKind, Target, connection_params, failure, object};

/// A budget's controller gets the two seconds that it had between Ansible's tasks, to count a pod or an edit.
const BUDGET_POLL: Duration = Duration::from_millis(250);
const BUDGET_POLLS: u32 = 8;

pub(crate) fn spec() -> ArgSpec {
    let flags = ["force", "ignore_daemonsets", "delete_emptydir_data", "disable_eviction"].map(Param::bool);
    let times = [Param::int("terminate_grace_period"), Param::int("wait_timeout"), Param::int("wait_sleep").default(5)];
    let own = [
        Param::str("name").required(),
        Param::str("state").default("drain").choices(&["cordon", "drain", "uncordon"]),
        Param::dict("delete_options").options(ArgSpec::new(flags.into_iter().chain(times))),
        Param::list("pod_selectors").aliases(&["label_selectors"]).elements(ParamType::Str),
    ];
    ArgSpec::new(own.into_iter().chain(connection_params())).check_mode()
}

pub(crate) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let access = Access::new(args, context)?;
    let (node, options) = (named_node(&access, args)?, args.nested("delete_options").unwrap_or_default());
    let drain = Drain { access, context, node, options };
    let (state, name) = (args.str("state").unwrap_or_default(), drain.name());
    let has_switched = drain.set_unschedulable(state != "uncordon")?;
    let mut summary = format!(
        "node {name} {}marked {}schedulable.",
        if has_switched { "" } else { "already " },
        if state == "uncordon" { "" } else { "un" }
    );
    if state != "drain" {
        return Ok(map! { "changed" => has_switched, "result" => summary });
    }
    let pods = drain.access.kind("v1", "Pod")?;
    let on_node = |labels: &str| Target::new(&pods, None, None).selecting(labels, format!("spec.nodeName={name}"));
    let Plan { leaving, mut warnings, .. } = match drain.plan(&on_node(&joined(args, "pod_selectors"))) {
        Err(refusal) if has_switched => return drain.set_unschedulable(false).and(Err(refusal)),
        plan => plan?,
    };
    let count = leaving.len();
    if count > 0 && context.check_mode() {
        summary += &format!(" Would have deleted {count} Pod(s) from node if not in check mode.");
    } else if count > 0 {
        leaving.iter().try_for_each(|pod| drain.remove(&Target::of(&pods, pod), pod))?;
        // A pod may lose a label while it stops, as a database's primary does.
        if !drain.await_departure(&on_node(""), &leaving)? {
            warnings.push("timeout reached while pods were still running.".into());
        }
        summary += &format!(" {count} Pod(s) deleted from node.");
    }
    Ok(with_warnings(map! { "changed" => has_switched || count > 0, "result" => summary }, warnings))
}

struct Drain<'a> {
    access: Access<'a>,
    context: &'a Context<'a>,
    node: Target,
    /// The task's `delete_options`.
    options: Args,
}

impl Drain<'_> {
    fn name(&self) -> &str {
        self.node.name.as_deref().unwrap_or_default()
    }

    /// Says whether that took a change.
    fn set_unschedulable(&self, wanted: bool) -> Result<bool, ModuleError> {
        let differs = |node: &Value| node.at(&["spec", "unschedulable"]).is_some_and(Value::is_truthy) != wanted;
        let updated = self.access.update(&self.node, Intent::Edit, |base| match base.existing {
            Some(node) if differs(node) && !self.context.check_mode() => {
                patch(&self.access, &self.node, base, map! { "unschedulable" => wanted.then_some(true) }).map(Some)
            }
            unchanged => Ok(unchanged.cloned()),
        });
        let before = updated.map_err(|failed| node_failure(&self.node, failed))?.before;
        before.as_ref().map(differs).ok_or_else(|| ModuleError::new(format!("Node {} not found.", self.name())))
    }

    fn plan(&self, on_node: &Target) -> Result<Plan, ModuleError> {
        let unlisted = |error| failure(&format!("Failed to list pod from node {} due to", self.name()), &error);
        let plan = Plan::new(&self.access.fetch(on_node).map_err(unlisted)?, &self.options, self.context);
        if !plan.errors.is_empty() {
            return Err(ModuleError::new(format!("Pod deletion errors: {}", plan.errors.join(" "))));
        }
        Ok(plan)
    }

    fn remove(&self, target: &Target, pod: &Value) -> Result<(), ModuleError> {
        match self.evict_or_delete(target, pod) {
            Err(error) if !error.is_not_found() && error.kind() != ErrorKind::UidMismatch => {
                let doing = format!("Failed to delete pod {} due to", full_name(pod));
                let failed = failure(&doing, &error);
                Err(match error.api() {
                    Some(refusal) => failed.with("msg", format!("{doing}: {}", refusal.status.message)),
                    None => failed,
                })
            }
            _ => Ok(()),
        }
    }

    fn evict_or_delete(&self, target: &Target, pod: &Value) -> Result<(), Error> {
        // The uid spares a new pod of the same name, which may be on another node by now.
        let mut options: Map = map! { "preconditions" => map! { "uid" => object::uid(pod) } };
        // As under Ansible, zero means the pod's own period, and not a kill.
        if let Some(seconds) = self.options.int("terminate_grace_period").filter(|seconds| *seconds != 0) {
            options.insert("gracePeriodSeconds", seconds);
        }
        if self.options.flag("disable_eviction") {
            return self
                .access
                .write(Write::new(target, None, Verb::Delete, options.into())?.before(Some(pod)))
                .map(drop);
        }
        let metadata = map! { "name" => object::name(pod), "namespace" => object::namespace(pod) };
        let eviction = map! { "apiVersion" => "policy/v1", "kind" => "Eviction", "metadata" => metadata, "deleteOptions" => options };
        let evict = || {
            let write = Write::new(target, Some("eviction"), Verb::Create, eviction.clone().into())?;
            self.access.write(write.before(Some(pod)))
        };
        let (cluster, mut polls) = (self.access.cluster(), 0);
        while let Err(error) = evict() {
            if error.status() != Some(StatusCode::TOO_MANY_REQUESTS) || polls == BUDGET_POLLS {
                return Err(error);
            }
            cluster.block_on(cluster.pause(BUDGET_POLL))?;
            polls += 1;
        }
        cluster.expect_pod_missed(pod);
        Ok(())
    }

    /// Waits, if the task asks for that, and says whether the time was enough. A limit of zero is none.
    fn await_departure(&self, on_node: &Target, leaving: &[Value]) -> Result<bool, ModuleError> {
        let Some(limit) = self.options.int("wait_timeout") else { return Ok(true) };
        let wait = Wait::plain((limit != 0).then_some(limit), self.options.int("wait_sleep").unwrap_or_default());
        let is_leaving = |pod: &Value| leaving.iter().any(|old| object::uid(old) == object::uid(pod));
        let seen = self.access.fetch(on_node)?;
        Ok(self.access.wait_until(on_node, &wait, seen, |pods| !pods.iter().any(is_leaving))?.succeeded)
    }
}
