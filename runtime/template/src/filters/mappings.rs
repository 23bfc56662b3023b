//! Filters that build, merge and take apart dictionaries.

use foldhash::HashSet;

use super::Builtin;
use super::arguments::{
    flag, given, hashable, iterate, keywords, mapping, sequence, subscript, text_or, tuple, wholly_defined, wrong_type,
};
use super::lists::flatten_into;
use crate::{Call, Error, List, Map, Result, Value, map};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("combine", combine),
    Builtin::new("dict2items", dict_to_items),
    Builtin::new("items2dict", items_to_dict),
    Builtin::new("rekey_on_member", rekey_on_member),
    Builtin::new("subelements", subelements),
    Builtin::new("extract", extract),
];

/// What [`merge`] does where both sides hold a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListMerge {
    /// Takes the stronger list.
    Replace,
    /// Takes the weaker list.
    Keep,
    /// Puts the stronger list last.
    Append,
    /// Puts the stronger list first.
    Prepend,
    /// Puts the stronger list last, and drops its items from the weaker.
    AppendRemovingPresent,
    /// Puts the stronger list first, and drops its items from the weaker.
    PrependRemovingPresent,
}

impl ListMerge {
    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "replace" => Self::Replace,
            "keep" => Self::Keep,
            "append" => Self::Append,
            "prepend" => Self::Prepend,
            "append_rp" => Self::AppendRemovingPresent,
            "prepend_rp" => Self::PrependRemovingPresent,
            _ => {
                let choices = "replace, keep, append, prepend, append_rp or prepend_rp";
                return Err(Error::evaluation(format!("list_merge must be {choices}, not '{name}'")));
            }
        })
    }

    fn apply(self, weak: &List, strong: &List) -> List {
        let only_weak = || {
            let present: HashSet<_> = strong.iter().collect();
            weak.iter().filter(move |item| !present.contains(item))
        };
        match self {
            Self::Replace => strong.clone(),
            Self::Keep => weak.clone(),
            Self::Append => weak.iter().chain(strong).collect(),
            Self::Prepend => strong.iter().chain(weak).collect(),
            Self::AppendRemovingPresent => only_weak().chain(strong).collect(),
            Self::PrependRemovingPresent => strong.iter().chain(only_weak()).collect(),
        }
    }
}

/// Lays `strong` over `weak`, as `combine` and `hash_behaviour=merge` do. Equal mappings are not merged at all.
pub fn merge(weak: &Map, strong: &Map, recursive: bool, lists: ListMerge) -> Map {
    if weak.is_empty() || weak == strong {
        return strong.clone();
    }
    let merged = strong.iter().map(|(key, value)| {
        let value = match (weak.get_by(key), value) {
            (Some(Value::Map(below)), Value::Map(above)) if recursive => merge(below, above, true, lists).into(),
            (Some(Value::List(below)), Value::List(above)) => lists.apply(below, above).into(),
            _ => value.clone(),
        };
        (key, value)
    });
    if !recursive && lists == ListMerge::Replace { weak.updated(strong) } else { weak.updated(&merged.collect()) }
}

fn combine(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [recursive, lists] = keywords(call, ["recursive", "list_merge"])?;
    let mut layers = Vec::new();
    flatten_into(&mut layers, std::slice::from_ref(value), Some(1.0), true)?;
    flatten_into(&mut layers, call.positional, Some(1.0), true)?;
    layers.iter().try_for_each(wholly_defined)?;
    let strongest = layers.pop().unwrap_or_else(|| Map::new().into());
    layers.iter().rev().try_fold(strongest, |strong, weak| {
        let lists = ListMerge::named(text_or(lists, "replace")?)?;
        Ok(merge(mapping(weak)?, mapping(&strong)?, flag(recursive)?, lists).into())
    })
}

fn item_names(call: &Call<'_>) -> Result<(Value, Value)> {
    let [key_name, value_name] = call.bind(["key_name", "value_name"])?;
    let name =
        |argument: Option<&Value>, default: &str| argument.map_or(Ok(default.into()), |name| hashable(name).cloned());
    Ok((name(key_name, "key")?, name(value_name, "value")?))
}

fn dict_to_items(value: &Value, call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = item_names(call)?;
    Ok(mapping(value)?.iter().map(|(key, item)| map! { &key_name => key, &value_name => item }).collect())
}

fn member(item: &Value, name: &Value) -> Result<Value> {
    match subscript(item.defined()?, name) {
        Value::Undefined(_) if item.as_map().is_none_or(|map| map.get_by(name).is_none()) => {
            Err(Error::evaluation(format!("an item of type {} has no key {name:?}", item.type_name())))
        }
        found => Ok(found),
    }
}

fn items_to_dict(value: &Value, call: &Call<'_>) -> Result<Value> {
    let (key_name, value_name) = item_names(call)?;
    let entry = |item| Ok((hashable(&member(item, &key_name)?)?.clone(), member(item, &value_name)?));
    sequence(value)
        .ok_or_else(|| wrong_type(value, "a list"))?
        .iter()
        .map(entry)
        .collect::<Result<Map>>()
        .map(Value::from)
}

/// The items of a list, or the values of a mapping.
fn members(value: &Value) -> Result<List> {
    match value {
        Value::Map(map) => Ok(map.values().collect()),
        Value::Text(_) => Err(wrong_type(value, "a list or a dictionary")),
        _ => iterate(value),
    }
}

fn rekey_on_member(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [name, duplicates] = call.bind(["key", "duplicates"])?;
    let (name, duplicates) = (call.require("key", name)?, text_or(duplicates, "error")?);
    if !matches!(duplicates, "error" | "overwrite") {
        return Err(Error::evaluation(format!("duplicates must be error or overwrite, not '{duplicates}'")));
    }
    let mut rekeyed = Map::new();
    for item in &members(value)? {
        let new_key = mapping(item).and_then(|_| member(item, name))?;
        if rekeyed.insert(hashable(&new_key)?, item).is_some() && duplicates == "error" {
            return Err(Error::evaluation(format!("the key {new_key:?} is not unique")));
        }
    }
    Ok(rekeyed.into())
}

fn subelements(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [path, skip_missing] = call.bind(["subelements", "skip_missing"])?;
    let path: List = match call.require("subelements", path)? {
        Value::List(names) => names.clone(),
        Value::Text(names) => names.split('.').collect(),
        other => return Err(wrong_type(other, "a list or text")),
    };
    let mut pairs = Vec::new();
    'elements: for element in &members(value)? {
        let mut inner = element.clone();
        for name in &path {
            if flag(skip_missing)? && inner.as_map().is_some_and(|map| map.get_by(name).is_none()) {
                continue 'elements;
            }
            inner = member(&inner, name)?;
        }
        let Value::List(children) = &inner else { return Err(wrong_type(&inner, &format!("a list under {path:?}"))) };
        pairs.extend(children.iter().map(|child| tuple([element, child])));
        super::check_item_count(pairs.len())?;
    }
    Ok(pairs.into())
}

fn extract(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [container, more] = call.bind(["container", "morekeys"])?;
    let container = container.map_or_else(|| call.require("container", None), Ok)?;
    let more = match given(more) {
        Some(Value::List(keys)) => keys,
        key => key.map(std::slice::from_ref).unwrap_or_default(),
    };
    Ok(more.iter().fold(subscript(container, value), |found, key| subscript(&found, key)))
}
