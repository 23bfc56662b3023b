//! The methods that change a list or a mapping.

use super::{access, flag, given, hashable, integer, iterate, methods, operators};
use crate::{Call, Error, List, Map, Result, Value, limits};

/// Gives the plain value of an item that may be a cell, for comparing it.
type Freeze<'a> = &'a dyn Fn(&Value) -> Result<Value>;

pub(crate) fn is_mutator(name: &str) -> bool {
    matches!(
        name,
        "append"
            | "extend"
            | "insert"
            | "remove"
            | "pop"
            | "clear"
            | "sort"
            | "reverse"
            | "update"
            | "setdefault"
            | "popitem"
            | "__setitem__"
            | "__delitem__"
    )
}

/// Calls a mutator on `subject`.
pub(crate) fn call(subject: &mut Value, call: &Call<'_>, freeze: Freeze<'_>) -> Result<Value> {
    match (call.name, &mut *subject, call.positional, call.keywords) {
        ("__setitem__", _, [key, value], []) => set_item(subject, key, value.clone()).map(|()| Value::None),
        ("sort", Value::List(items), [], _) => sort(items, call, freeze),
        // What is known of the contents is kept, or a loop that adds and looks would walk them at each turn.
        ("append", Value::List(items), [item], []) => {
            items.append(&List::from_iter([item]));
            call.templar.spend_on_memory(1)?;
            limits::check_items(items.len()).map(|()| Value::None)
        }
        ("update", Value::Map(map), ..) => update(map, call).map(|()| Value::None),
        (_, Value::List(items), _, []) => on_list(items.edit(), call, freeze),
        (_, Value::Map(map), _, []) => on_map(map, call),
        _ => Err(methods::bad_arguments(call)),
    }
}

fn out_of_range() -> Error {
    Error::evaluation("list index out of range").with_exception(true)
}

/// `subject[key] = value`
pub(crate) fn set_item(subject: &mut Value, key: &Value, value: Value) -> Result<()> {
    match subject {
        Value::Map(map) => drop(map.insert(hashable(key)?, value)),
        Value::List(items) => {
            let index = access::position(integer(key)?, items.len()).ok_or_else(out_of_range)?;
            items.edit()[index] = value;
        }
        _ => return Err(super::wrong_type(subject, "a list or a mapping")),
    }
    Ok(())
}

fn sort(items: &mut List, call: &Call<'_>, freeze: Freeze<'_>) -> Result<Value> {
    let [key, reverse] = call.bind(["key", "reverse"])?;
    if given(key).is_some() {
        return Err(Error::evaluation("sort's key is not supported; use the sort filter with attribute="));
    }
    call.templar.spend(items.len() as u64)?;
    let pairs = items.iter().map(|item| Ok((freeze(item)?, item.clone()))).collect::<Result<_>>()?;
    *items = super::sort(pairs, flag(reverse)?)?.into_iter().map(|(_, item)| item).collect();
    Ok(Value::None)
}

fn on_list(items: &mut Vec<Value>, call: &Call<'_>, freeze: Freeze<'_>) -> Result<Value> {
    let length = items.len();
    let position = |index| access::position(index, length).ok_or_else(out_of_range);
    if !matches!((call.name, call.positional), ("extend", _) | ("pop", [])) {
        call.templar.spend(limits::cost_of_items(length))?;
    }
    match (call.name, call.positional) {
        ("extend", [more]) => items.extend_from_slice(&iterate(more)?),
        ("insert", [index, item]) => {
            let index = integer(index)?;
            items.insert(position(index).unwrap_or(if index < 0 { 0 } else { length }), item.clone());
        }
        ("remove", [item]) => {
            let found = operators::find(&items.iter().map(freeze).collect::<Result<Vec<_>>>()?, &freeze(item)?)?;
            items.remove(found.ok_or_else(|| Error::evaluation("list.remove(x): x not in list"))?);
        }
        ("pop", []) => return items.pop().ok_or_else(|| Error::evaluation("pop from empty list").with_exception(true)),
        ("pop", [index]) => return Ok(items.remove(position(integer(index)?)?)),
        ("__delitem__", [index]) => drop(items.remove(position(integer(index)?)?)),
        ("clear", []) => items.clear(),
        ("reverse", []) => items.reverse(),
        _ => return Err(methods::bad_arguments(call)),
    }
    call.templar.spend_on_memory(items.len().saturating_sub(length) as u64)?;
    limits::check_items(items.len()).map(|()| Value::None)
}

fn on_map(map: &mut Map, call: &Call<'_>) -> Result<Value> {
    let entries = map.edit();
    match (call.name, call.positional) {
        ("pop", [key, default]) => Ok(entries.shift_remove(hashable(key)?).unwrap_or_else(|| default.clone())),
        ("pop" | "__delitem__", [key]) => {
            let removed = entries.shift_remove(hashable(key)?).ok_or_else(|| methods::no_key(key))?;
            Ok(if call.name == "pop" { removed } else { Value::None })
        }
        ("setdefault", [key, default @ ..]) if default.len() < 2 => {
            Ok(entries.get_or_insert_with(hashable(key)?.clone(), || default.first().into()).clone())
        }
        ("popitem", []) => {
            let (key, value) = entries.pop().ok_or_else(|| Error::evaluation("popitem(): dictionary is empty"))?;
            Ok(methods::pair(key, value))
        }
        ("clear", []) => {
            entries.clear();
            Ok(Value::None)
        }
        _ => Err(methods::bad_arguments(call)),
    }
}

/// `map.update(...)`, and so also `dict(...)`.
pub(crate) fn update(map: &mut Map, call: &Call<'_>) -> Result<()> {
    match call.positional {
        [] => {}
        [Value::Map(other)] => map.append(other),
        [pairs] => {
            for pair in &iterate(pairs)? {
                match &*iterate(pair)? {
                    [key, value] => map.insert(hashable(key)?, value),
                    _ => return Err(Error::evaluation(format!("{} needs a mapping or pairs", call.name))),
                };
            }
        }
        _ => return Err(methods::bad_arguments(call)),
    }
    call.keywords.iter().for_each(|(key, value)| drop(map.insert(key.clone(), value)));
    Ok(())
}
