//! `hidden_fields`: paths such as `metadata.annotations[a.io/b]` or `spec.containers[0].env`, which results leave out.

use rolecall_engine::{Args, Context, Param, ParamType};
use rolecall_template::Value;

use crate::access::Updated;
use crate::object::diff;
use crate::releases::Feature;

pub(super) fn param() -> Param {
    Param::list("hidden_fields").elements(ParamType::Str)
}

/// `object` without the task's `hidden_fields`.
pub(super) fn hide(object: Value, args: &Args, context: &Context<'_>) -> Value {
    let paths: Vec<_> = args.strings("hidden_fields").map(steps).collect();
    if paths.is_empty() {
        return object;
    }
    without(&object, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), Feature::HidingPrunes.is_on(context))
}

/// Whether the task has changed anything that it does not hide. Every write shows in `managedFields`, unless that is
/// hidden too.
pub(super) fn shows_change(updated: &Updated, args: &Args, context: &Context<'_>) -> bool {
    let may_hide_it = !args.list("hidden_fields").is_empty() && Feature::HiddenChangesNothing.is_on(context);
    let Some((before, after)) = updated.before.as_ref().zip(updated.after.as_ref()).filter(|_| may_hide_it) else {
        return updated.changed();
    };
    let [before, after] = [before, after].map(|object| hide(object.clone(), args, context));
    let shows_writer = after.at(&["metadata", "managedFields"]).is_some();
    updated.changed() && (shows_writer || diff::differs(&before, &after))
}

fn steps(mut path: &str) -> Vec<&str> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('[') {
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        steps.push(step);
        path = rest.strip_prefix('.').unwrap_or(rest);
    }
    steps
}

/// All paths are followed together, so that each index means the item that had it at the start.
fn without(value: &Value, paths: &[&[&str]], prunes: bool) -> Value {
    let kept = |key: &str, item: &Value| {
        let below: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[key])).collect();
        if below.is_empty() {
            return Some(item.clone());
        }
        let rest = below.iter().all(|path| !path.is_empty()).then(|| without(item, &below, prunes))?;
        let is_empty = matches!(rest, Value::Map(_) | Value::List(_)) && !rest.is_truthy();
        (!(prunes && is_empty)).then_some(rest)
    };
    match value {
        Value::Map(map) => {
            Value::Map(map.iter().filter_map(|(key, item)| Some((key, kept(&key.to_text(), item)?))).collect())
        }
        Value::List(items) => items.iter().enumerate().filter_map(|(at, item)| kept(&at.to_string(), item)).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use rolecall_template::{Origin, yaml};

    use super::*;

    #[test]
    fn keys_and_items_are_hidden_by_dots_or_brackets() {
        let read = |text: &str| yaml::parse(text, Origin::Data).unwrap();
        for (object, paths, prunes, rest) in [
            ("{a: {b.c/d: 1, e: 2}}", "a[b.c/d]", true, "{a: {e: 2}}"),
            ("{a: [p, q, r, s]}", "a[0] a.2 a[9] a.x", true, "{a: [q, s]}"),
            ("{a: [{b: [1, 2], c: 3}]}", "a[0].b[1] a[0][c]", true, "{a: [{b: [1]}]}"),
            ("{a: {b: {c: 1}}, d: 2}", "a.b.c d.e", true, "{d: 2}"),
            ("{a: {b: {c: 1}}, d: 2}", "a.b.c d.e", false, "{a: {b: {}}, d: 2}"),
            ("{a: {b: 1, c: 2}}", "a.b a [", true, "{}"),
        ] {
            let steps: Vec<_> = paths.split(' ').map(steps).collect();
            let steps: Vec<_> = steps.iter().map(Vec::as_slice).collect();
            assert_eq!(without(&read(object), &steps, prunes), read(rest), "{paths}");
        }
    }
}
