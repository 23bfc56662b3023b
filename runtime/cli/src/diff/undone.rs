//! What a run does to pods through writes that it takes back, so that no diff shows them.

use std::collections::HashMap;

use rolecall_kubernetes::Target;
use rolecall_kubernetes::fake::Revision;
use rolecall_template::Value;

/// The `writes` of each object, in the order of the first ones.
fn by_object(writes: &[Revision]) -> Vec<Vec<&Revision>> {
    let (mut places, mut all) = (HashMap::new(), Vec::<Vec<_>>::new());
    for write in writes {
        let place = *places.entry(write.target.object_ref()).or_insert(all.len());
        all.resize_with(all.len().max(place + 1), Vec::new);
        all[place].push(write);
    }
    all
}

fn is_stopped(workload: &Value) -> bool {
    workload.at(&["spec", "replicas"]).and_then(Value::as_i64) == Some(0)
}

/// The workloads that run before and after `writes` and have their pods replaced on the way, and why.
pub(super) fn restarts(writes: &[Revision]) -> Vec<(&Target, &'static str)> {
    let runs = |workload: &Option<Value>| workload.as_ref().is_some_and(|workload| !is_stopped(workload));
    let mut found = Vec::new();
    for own in by_object(writes) {
        let (first, last) = (own[0], own[own.len() - 1]);
        if !first.is_workload() || !runs(&first.before) || !runs(&last.after) {
            continue;
        }
        if own.iter().any(|write| write.after.as_ref().is_some_and(is_stopped)) {
            found.push((&first.target, "it is scaled to zero and up again"));
        } else if own.iter().any(|write| write.rolls()) {
            found.push((&first.target, "its pod template is changed and changed back"));
        }
    }
    found
}

/// The Pods and Jobs that `writes` make and delete again.
pub(super) fn passing_pods(writes: &[Revision]) -> impl Iterator<Item = &Target> {
    let passing =
        by_object(writes).into_iter().filter(|own| own[0].before.is_none() && own[own.len() - 1].after.is_none());
    passing.map(|own| &own[0].target).filter(|target| ["Pod", "Job"].contains(&target.kind.kind.as_str()))
}
