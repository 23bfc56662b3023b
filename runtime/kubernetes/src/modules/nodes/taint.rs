//! `kubernetes.core.k8s_taint`: adds taints to a node, or takes them away.

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param, ParamType};
use rolecall_template::{Map, Value, map};

use super::{named_node, node_failure, patch, python_model};
use crate::access::Intent;
use crate::object::items;
use crate::{Access, connection_params};

pub(crate) fn spec() -> ArgSpec {
    let own = [
        Param::str("name").required(),
        Param::list("taints").elements(ParamType::Dict).required(),
        Param::str("state").default("present").choices(&["present", "absent"]),
        Param::bool("replace").default(false),
    ];
    ArgSpec::new(own.into_iter().chain(connection_params())).check_mode()
}

pub(crate) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    if args.list("taints").iter().any(|taint| taint.get("key").is_none()) {
        return Err(ModuleError::new("each of `taints` needs a `key`"));
    }
    let access = Access::new(args, context)?;
    let target = named_node(&access, args)?;
    // The list is written whole, so the write names a version: controllers set taints too.
    let updated = access.update(&target, Intent::Edit, |base| {
        match base.existing.and_then(|node| wanted(items(node, &["spec", "taints"]), args)) {
            Some(taints) => patch(&access, &target, base, map! { "taints" => taints }).map(Some),
            None => Ok(base.existing.cloned()),
        }
    });
    let updated = updated.map_err(|failed| node_failure(&target, failed))?;
    let Some((before, after)) = updated.before.as_ref().zip(updated.after.as_ref()) else {
        return Err(ModuleError::new(format!("Node '{}' has not been found.", target.name.unwrap_or_default())));
    };
    let shows_node = match args.str("state") {
        Some("absent") => items(before, &["spec", "taints"]).is_empty(),
        _ => !(context.check_mode() && updated.changed()),
    };
    let result = if shows_node { python_model::node(after) } else { Map::new().into() };
    Ok(map! { "changed" => updated.changed(), "result" => result })
}

/// Without an effect, a taint stands for every one of its key.
fn is_same(a: &Value, b: &Value) -> bool {
    a.get("key") == b.get("key") && a.get("effect").zip(b.get("effect")).is_none_or(|(a, b)| a == b)
}

/// The taints that the node should have in place of `present`, unless those will do.
fn wanted(present: &[Value], args: &Args) -> Option<Vec<Value>> {
    let given = args.list("taints");
    let is_among = |taint: &Value, list: &[Value]| list.iter().any(|other| is_same(taint, other));
    let others: Vec<Value> = present.iter().filter(|taint| !is_among(taint, given)).cloned().collect();
    if args.str("state") == Some("absent") {
        return (others.len() < present.len()).then_some(others);
    }
    let value = |taint: &Value| taint.get("value").filter(|value| value.is_truthy()).cloned();
    let has_new = given.iter().any(|taint| !is_among(taint, present));
    let has_new_value = given.iter().any(|new| present.iter().any(|old| is_same(old, new) && value(old) != value(new)));
    if has_new && args.flag("replace") {
        Some(given.to_vec())
    } else {
        (has_new || has_new_value).then(|| [&others, given].concat())
    }
}
