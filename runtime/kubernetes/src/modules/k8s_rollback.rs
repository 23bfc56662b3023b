//! `kubernetes.core.k8s_rollback`: gives a Deployment or a DaemonSet the pod template that it had before.

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, ParamType};
use rolecall_template::{Map, Value, map};

use super::definitions::name_params;
use super::results::{any_changed, joined, with_warnings};
use crate::access::{Failure, RETRIEVING};
use crate::object::marks::{STAMP, without_marks};
use crate::object::{self, REVISION_ANNOTATION, items, selector};
use crate::releases::Feature;
use crate::run::{Verb, Write};
use crate::{Access, PatchType, Target, connection_params};

/// The server counts a DaemonSet's templates here, as its controller counts revisions.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn spec() -> ArgSpec {
    let selectors = ["label_selectors", "field_selectors"].map(|name| Param::list(name).elements(ParamType::Str));
    ArgSpec::new(name_params(&["kind"]).into_iter().chain(selectors).chain(connection_params())).check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let access = Access::new(args, context)?;
    let (mut results, mut warnings) = (Vec::new(), Vec::new());
    for (target, workload) in workloads(&access, args)? {
        if let Some(patch) = undoing_patch(&access, &target, &workload)? {
            let after = if context.check_mode() { workload } else { send(&access, &target, &workload, &patch)? };
            let after = access.mark_state(&target, after, args);
            results.push(map! { "changed" => true, "method" => "patch", "body" => patch, "resources" => after });
            continue;
        }
        let name = target.name.unwrap_or_default();
        let warning = format!("No rollout history found for resource {}/{name}", target.kind.kind);
        if Feature::TaskWarnings.is_on(context) {
            results.push(map! { "changed" => false });
            warnings.push(warning);
        } else {
            results.push(with_warnings(map! { "changed" => false }, [warning]));
        }
    }
    let changed = any_changed(&results);
    Ok(with_warnings(map! { "changed" => changed, "rollback_info" => Value::from_iter(results) }, warnings))
}

fn workloads(access: &Access<'_>, args: &Args) -> Result<Vec<(Target, Value)>, ModuleError> {
    let kind = access.find_kind(args.str("api_version").unwrap_or_default(), args.str("kind").unwrap_or_default())?;
    let Some(kind) = kind else { return Ok(Vec::new()) };
    let target = Target::new(&kind, args.str("namespace"), args.str("name"))
        .selecting(joined(args, "label_selectors"), joined(args, "field_selectors"));
    // A forgotten name or namespace must not take every workload back.
    let is_chosen = target.name.is_some() || !target.labels.is_empty() || !target.fields.is_empty();
    if !is_chosen || (kind.namespaced && target.namespace.is_none()) {
        return Err(ModuleError::new("a rollback needs `namespace`, and `name` or a selector"));
    }
    // The controller numbers a template that the run has just written.
    access.await_answers(&target)?;
    let found = access.fetch(&target).map_err(Failure::of(RETRIEVING))?;
    Ok(found.into_iter().map(|workload| (Target::of(&kind, &workload), workload)).collect())
}

/// The patch that takes `workload` back, if it has an earlier revision.
fn undoing_patch(access: &Access<'_>, target: &Target, workload: &Value) -> Result<Option<Value>, ModuleError> {
    let number = |object: &Value, key| object::annotation(object, key)?.parse::<i64>().ok();
    if target.kind.is("apps", "Deployment") {
        let sets = history(access, target, workload, "ReplicaSet")?;
        let revisions = sets.iter().filter_map(|set| Some((number(set, REVISION_ANNOTATION)?, set)));
        let previous = previous(workload, number(workload, REVISION_ANNOTATION), revisions);
        Ok(previous.map(|(revision, template)| {
            let path = format!("/metadata/annotations/{}", REVISION_ANNOTATION.replace('/', "~1"));
            Value::from_iter([
                map! { "op" => "replace", "path" => "/spec/template", "value" => template },
                map! { "op" => "replace", "path" => path, "value" => revision.to_string() },
            ])
        }))
    } else if target.kind.is("apps", "DaemonSet") {
        let records = history(access, target, workload, "ControllerRevision")?;
        let revisions = records.iter().filter_map(|record| record.get("revision")?.as_i64().zip(record.get("data")));
        let current = number(workload, TEMPLATE_GENERATION).or(object::generation(workload));
        Ok(previous(workload, current, revisions)
            .map(|(_, template)| map! { "spec" => map! { "template" => template.with("$patch", "replace") } }.into()))
    } else {
        Err(ModuleError::new(format!("Cannot perform rollback on resource of kind {}", target.kind.kind)))
    }
}

/// The objects of `kind` that `workload` selects and that no other one controls.
fn history(access: &Access<'_>, target: &Target, workload: &Value, kind: &str) -> Result<Vec<Value>, ModuleError> {
    let Some(labels) = selector::of_workload(workload) else { return Ok(Vec::new()) };
    let selected = Target::new(&access.kind("apps/v1", kind)?, target.namespace.as_deref(), None).selecting(labels, "");
    let mut records = access.fetch(&selected).map_err(Failure::of(RETRIEVING))?;
    records.retain(|record| {
        let owners = items(record, &["metadata", "ownerReferences"]).iter();
        let mut controllers = owners.filter(|owner| owner.get("controller").is_some_and(Value::is_truthy));
        controllers.all(|owner| owner.str_at(&["uid"]) == object::uid(workload))
    });
    Ok(records)
}

/// The latest revision before `current`, and its template. One that only a rollout for new configuration has ended is
/// passed over, as the role did not make that step.
fn previous<'a>(
    workload: &Value,
    current: Option<i64>,
    revisions: impl Iterator<Item = (i64, &'a Value)>,
) -> Option<(i64, Map)> {
    let in_use = template_of(workload)?;
    let earlier = revisions.filter(|(revision, _)| Some(*revision) < current);
    let templates = earlier.filter_map(|(revision, holder)| Some((revision, template_of(holder)?)));
    templates.filter(|(_, template)| *template != in_use).max_by_key(|(revision, _)| *revision)
}

/// `spec.template`, without what controllers and rollouts have added.
fn template_of(holder: &Value) -> Option<Map> {
    let mut template = without_marks(holder).at(&["spec", "template"])?.as_map()?.clone();
    template.remove("$patch");
    let metadata = template.child_mut("metadata");
    metadata.remove("creationTimestamp");
    metadata.child_mut("labels").remove("pod-template-hash");
    Some(template)
}

fn send(access: &Access<'_>, target: &Target, workload: &Value, patch: &Value) -> Result<Value, ModuleError> {
    let mut body = patch.clone();
    let kind = body.as_map_mut().map_or(PatchType::Json, |patch| {
        // The write path keeps the stamp only of a template that is merged.
        STAMP.set(patch, STAMP.of(workload));
        PatchType::Strategic
    });
    let write = Write::new(target, None, Verb::Patch(kind), body)?.before(Some(workload));
    Ok(access.write(write).map_err(Failure::of("Failed to patch object"))?)
}
