//! Lists treated as sets.
//!
//! Python orders a set of integers by their hashes, and roles print that order. Its order for text changes from one
//! process to the next, so anything else keeps the order in which it first appears.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Builtin;
use super::arguments::{flag, hashable, iterate, only, subscript, truthy};
use super::integer_set::IntegerSet;
use crate::{Call, List, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("unique", unique),
    Builtin::new("union", union),
    Builtin::new("intersect", |value, call| {
        operate(value, call, IntegerSet::intersection, |left, right| left && right)
    }),
    Builtin::new("difference", |value, call| operate(value, call, IntegerSet::difference, |_, right| !right)),
    Builtin::new("symmetric_difference", |value, call| {
        operate(value, call, IntegerSet::symmetric_difference, |left, right| left != right)
    }),
];

pub(super) const TESTS: &[Builtin] = &[
    Builtin::new("subset", is_subset),
    Builtin::new("issubset", is_subset),
    Builtin::new("superset", is_superset),
    Builtin::new("issuperset", is_superset),
];

/// Up to this many items are looked for one by one, which is quicker than hashing all those of a long list.
const FEW_ITEMS: usize = 8;

/// The result is known to hold no item twice, so a loop that collects with it only looks for what it adds.
fn union(value: &Value, call: &Call<'_>) -> Result<Value> {
    if let (Value::List(left), Value::List(right)) = (value, only(call, "b")?)
        && left.is_distinct()
        && right.len() <= FEW_ITEMS
        && !right.iter().any(Value::is_undefined)
    {
        let is_new = |(at, item): &(usize, &Value)| !left.contains(item) && !right[..*at].contains(item);
        let new: List = right.iter().enumerate().filter(is_new).map(|(_, item)| item).collect();
        return Ok(left.followed_by_new(&new).into());
    }
    Ok(match operate(value, call, IntegerSet::union, |_, _| true)? {
        // Integers alone have an order of their own.
        Value::List(all) if all.iter().any(|item| item.as_i64().is_none()) => all.followed_by_new(&List::new()).into(),
        all => all,
    })
}

/// `keep` is told whether an item is on the left and whether it is on the right.
fn operate(
    value: &Value,
    call: &Call<'_>,
    on_integers: fn(&IntegerSet, &IntegerSet) -> IntegerSet,
    keep: fn(bool, bool) -> bool,
) -> Result<Value> {
    let (left, right) = (iterate(value)?, iterate(only(call, "b")?)?);
    left.iter().chain(&right).try_for_each(|item| item.defined().map(drop))?;
    let integers = |list: &List| list.iter().map(Value::as_i64).collect::<Option<IntegerSet>>();
    if let Some((left, right)) = integers(&left).zip(integers(&right)) {
        return Ok(on_integers(&left, &right).iter().collect());
    }
    let mut sides =
        IndexMap::<_, [bool; 2], _>::with_capacity_and_hasher(left.len() + right.len(), RandomState::default());
    for (side, items) in [&left, &right].into_iter().enumerate() {
        items.iter().for_each(|item| sides.entry(item).or_default()[side] = true);
    }
    Ok(sides.into_iter().filter(|(_, [left, right])| keep(*left, *right)).map(|(item, _)| item).collect())
}

/// Letter case is ignored, unless some item is a list or a mapping: then Ansible compares them all exactly.
fn unique(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [case_sensitive, attribute] = call.bind(["case_sensitive", "attribute"])?;
    let items = iterate(value)?;
    let path: Vec<Value> = match attribute {
        Some(Value::Text(path)) => {
            path.split('.').map(|part| part.parse::<u32>().map_or(part.into(), Value::from)).collect()
        }
        other => other.filter(|index| !index.is_none()).cloned().into_iter().collect(),
    };
    let may_fall_back = truthy(attribute)?.is_none() && case_sensitive.and_then(Value::as_bool) != Some(false);
    let falls_back = may_fall_back && !items.iter().all(|item| hashable(item).is_ok());
    let exact = falls_back || flag(case_sensitive)?;
    let (mut seen, mut kept) = (HashSet::default(), Vec::new());
    for item in &items {
        let identity = match path.iter().fold(item.clone(), |found, part| subscript(&found, part)) {
            Value::Text(text) if !exact => text.to_lowercase().into(),
            other if falls_back => other,
            other => hashable(&other)?.clone(),
        };
        if seen.insert(identity) {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn includes(whole: &Value, part: &Value) -> Result<Value> {
    let (whole, part) = (iterate(whole)?, iterate(part)?);
    let whole: HashSet<_> = whole.iter().map(hashable).collect::<Result<_>>()?;
    Ok(part.iter().map(hashable).collect::<Result<HashSet<_>>>()?.is_subset(&whole).into())
}

fn is_subset(value: &Value, call: &Call<'_>) -> Result<Value> {
    includes(only(call, "b")?, value)
}

fn is_superset(value: &Value, call: &Call<'_>) -> Result<Value> {
    includes(value, only(call, "b")?)
}
