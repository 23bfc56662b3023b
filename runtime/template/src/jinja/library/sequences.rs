//! Jinja's filters for lists and mappings.

use std::cmp::Ordering;

use super::selections::Path;
use crate::filters::Function;
use crate::python::methods::pair;
use crate::python::operators::{self, Operator};
use crate::python::{self, access, flag, given, iterate, strings};
use crate::{Call, Error, Result, Value, limits};

pub(super) const FILTERS: &[(&str, Function)] = &[
    ("length", length),
    ("count", length),
    ("list", |subject, call| call.bind([]).and_then(|[]| iterate(subject).map(Value::List))),
    ("first", |subject, call| call.bind([]).and_then(|[]| Ok(item_or_undefined(iterate(subject)?.first(), "first")))),
    ("last", |subject, call| call.bind([]).and_then(|[]| Ok(item_or_undefined(iterate(subject)?.last(), "last")))),
    ("reverse", reverse),
    ("items", items),
    ("join", join),
    ("sum", sum),
    ("min", |subject, call| extreme(subject, call, Ordering::Less)),
    ("max", |subject, call| extreme(subject, call, Ordering::Greater)),
    ("sort", sort),
    ("dictsort", sort_map),
    ("groupby", group_by),
    ("batch", batch),
    ("slice", slice),
];

fn length(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    python::length(subject).map(Value::from)
}

fn item_or_undefined(item: Option<&Value>, which: &str) -> Value {
    item.cloned().unwrap_or_else(|| Value::undefined(format!("No {which} item, sequence was empty.")))
}

fn reverse(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    match subject {
        Value::Text(text) => Ok(access::same_kind(text, text.chars().rev().collect::<String>())),
        _ => Ok(iterate(subject)?.iter().rev().collect()),
    }
}

fn items(subject: &Value, call: &Call<'_>) -> Result<Value> {
    call.bind([])?;
    match subject {
        Value::Undefined(_) => Ok(Vec::new().into()),
        Value::Map(map) => Ok(map.iter().map(|(key, value)| pair(key, value)).collect()),
        _ => Err(python::wrong_type(subject, "a mapping")),
    }
}

fn join(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [separator, attribute] = call.bind(["d", "attribute"])?;
    let (separator, path) = (separator.map(python::text).transpose()?.unwrap_or_default(), Path::new(attribute));
    let parts =
        iterate(subject)?.iter().map(|item| python::text(&path.follow(item, None)?)).collect::<Result<Vec<_>>>()?;
    strings::join_texts(&parts, &separator).map(Value::from)
}

fn sum(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [attribute, start] = call.bind(["attribute", "start"])?;
    if matches!(start, Some(Value::Text(_))) {
        return Err(Error::evaluation("sum cannot add text; use join"));
    }
    let path = Path::new(attribute);
    iterate(subject)?.iter().try_fold(start.cloned().unwrap_or(0.into()), |mut total, item| {
        let item = path.follow(item, None)?;
        if let (Value::List(all), Value::List(more)) | (Value::Tuple(all), Value::Tuple(more)) = (&mut total, &item) {
            limits::check_items(all.len() + more.len())?;
            all.edit().extend_from_slice(more);
            return call.templar.spend(limits::cost_of(&item)).map(|()| total);
        }
        call.templar.spend(limits::cost_of(&total))?;
        operators::binary(Operator::Add, &total, &item)
    })
}

fn sort_key(key: Value, is_case_sensitive: bool) -> Value {
    match key {
        Value::Text(text) if !is_case_sensitive => text.to_lowercase().into(),
        key => key,
    }
}

fn sorted(
    call: &Call<'_>,
    items: &[Value],
    reverse: bool,
    key: impl Fn(&Value) -> Result<Value>,
) -> Result<Vec<(Value, Value)>> {
    call.templar.spend(items.len() as u64)?;
    python::sort(items.iter().map(|item| Ok((key(item)?, item.clone()))).collect::<Result<_>>()?, reverse)
}

fn extreme(subject: &Value, call: &Call<'_>, wanted: Ordering) -> Result<Value> {
    let [case_sensitive, attribute] = call.bind(["case_sensitive", "attribute"])?;
    let (is_case_sensitive, path, items) = (flag(case_sensitive)?, Path::new(attribute), iterate(subject)?);
    let mut best: Option<(Value, &Value)> = None;
    for item in &items {
        let key = sort_key(path.follow(item, None)?, is_case_sensitive);
        if best.as_ref().map_or(Ok(Some(wanted)), |(best, _)| key.compare(best))? == Some(wanted) {
            best = Some((key, item));
        }
    }
    Ok(item_or_undefined(best.map(|(_, item)| item), "aggregated"))
}

fn sort(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [reverse, case_sensitive, attribute] = call.bind(["reverse", "case_sensitive", "attribute"])?;
    let paths = match attribute {
        Some(Value::Text(attributes)) => attributes.split(',').map(|one| Path::new(Some(&one.into()))).collect(),
        _ => vec![Path::new(attribute)],
    };
    let (is_case_sensitive, items) = (flag(case_sensitive)?, iterate(subject)?);
    // Keys are lists, so equal items need no order of their own.
    let key = |item: &Value| {
        let part = |path: &Path| {
            let part = path.follow(item, None)?;
            python::usable(if items.len() > 1 && paths.len() == 1 { &part } else { &Value::None })?;
            Ok(sort_key(part, is_case_sensitive))
        };
        paths.iter().map(part).collect()
    };
    Ok(sorted(call, &items, flag(reverse)?, key)?.into_iter().map(|(_, item)| item).collect())
}

fn sort_map(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [case_sensitive, by, reverse] = call.bind(["case_sensitive", "by", "reverse"])?;
    let path = match by.map_or(Some("key"), Value::as_str) {
        Some("key") => Path::new(Some(&0.into())),
        Some("value") => Path::new(Some(&1.into())),
        _ => return Err(Error::evaluation("dictsort can sort only by 'key' or by 'value'")),
    };
    let map = subject.as_map().ok_or_else(|| python::wrong_type(subject, "a mapping"))?;
    let (pairs, is_case_sensitive) =
        (map.iter().map(|(key, value)| pair(key, value)).collect::<Vec<_>>(), flag(case_sensitive)?);
    let pairs = sorted(call, &pairs, flag(reverse)?, |pair| Ok(sort_key(path.follow(pair, None)?, is_case_sensitive)))?;
    Ok(pairs.into_iter().map(|(_, pair)| pair).collect())
}

fn group_by(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [attribute, default, case_sensitive] = call.bind(["attribute", "default", "case_sensitive"])?;
    let (path, is_case_sensitive) = (Path::new(Some(call.require("attribute", attribute)?)), flag(case_sensitive)?);
    let keyed =
        sorted(call, &iterate(subject)?, false, |item| Ok(sort_key(path.follow(item, default)?, is_case_sensitive)))?;
    let group = |members: &[(Value, Value)]| {
        Ok(pair(path.follow(&members[0].1, default)?, members.iter().map(|(_, item)| item).collect::<Value>()))
    };
    keyed.chunk_by(|(a, _), (b, _)| a == b).map(group).collect()
}

fn batch(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [size, fill] = call.bind(["linecount", "fill_with"])?;
    let (size, mut rows, mut row) = (call.require("linecount", size)?, Vec::new(), Vec::new());
    for item in &iterate(subject)? {
        if *size == row.len().into() {
            rows.push(Value::from(std::mem::take(&mut row)));
        }
        row.push(item.clone());
    }
    if let Some(fill) = given(fill).filter(|_| !row.is_empty()) {
        let size = python::count(size)?.max(row.len());
        limits::check_items(size)?;
        row.resize(size, fill.clone());
    }
    rows.extend((!row.is_empty()).then(|| row.into()));
    Ok(rows.into())
}

fn slice(subject: &Value, call: &Call<'_>) -> Result<Value> {
    let [count, fill] = call.bind(["slices", "fill_with"])?;
    let (count, items) = (call.require("slices", count)?, iterate(subject)?);
    if python::integer(count)? == 0 {
        return Err(Error::evaluation("slice cannot make zero slices"));
    }
    let count = python::count(count)?;
    limits::check_items(count.saturating_mul(4))?;
    let mut rest = items.iter();
    let column = |index| {
        let is_longer = index < items.len() % count;
        rest.by_ref()
            .take(items.len() / count + usize::from(is_longer))
            .chain(given(fill).filter(|_| !is_longer))
            .collect::<Value>()
    };
    Ok((0..count).map(column).collect())
}
