//! Filters that flatten, pair and arrange lists.

use super::arguments::{count, flag, flag_or, given, iterate, keywords, number, sequence, tuple};
use super::{Builtin, check_item_count};
use crate::{Call, Error, List, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("flatten", flatten),
    Builtin::new("zip", zip),
    Builtin::new("zip_longest", zip_longest),
    Builtin::new("product", product),
    Builtin::new("permutations", |value, call| arrangements(value, count(call.bind(["r"])?[0])?, true)),
    Builtin::new("combinations", |value, call| {
        let size = count(call.bind(["r"])?[0])?.ok_or_else(|| Error::evaluation("combinations needs a size"))?;
        arrangements(value, Some(size), false)
    }),
];

/// With `skip_nulls`, Ansible also drops the words `None` and `null`.
pub(super) fn flatten_into(
    flat: &mut Vec<Value>,
    items: &[Value],
    levels: Option<f64>,
    skip_nulls: bool,
) -> Result<()> {
    for item in items {
        if skip_nulls && (item.defined()?.is_none() || matches!(item.as_str(), Some("None" | "null"))) {
            continue;
        }
        match sequence(item).filter(|_| levels.is_none_or(|levels| levels >= 1.0)) {
            Some(inner) => flatten_into(flat, &inner, levels.map(|levels| levels - 1.0), skip_nulls)?,
            None => flat.push(item.clone()),
        }
        check_item_count(flat.len())?;
    }
    Ok(())
}

fn flatten(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [levels, skip_nulls] = call.bind(["levels", "skip_nulls"])?;
    let mut flat = Vec::new();
    flatten_into(&mut flat, &iterate(value)?, given(levels).map(number).transpose()?, flag_or(skip_nulls, true)?)?;
    Ok(flat.into())
}

/// The items of the subject and of each positional argument.
fn columns(value: &Value, call: &Call<'_>) -> Result<Vec<List>> {
    std::iter::once(value).chain(call.positional).map(iterate).collect()
}

fn rows(columns: &[List], length: Option<usize>, fill: &Value) -> Value {
    (0..length.unwrap_or(0)).map(|row| tuple(columns.iter().map(|column| column.get(row).unwrap_or(fill)))).collect()
}

fn zip(value: &Value, call: &Call<'_>) -> Result<Value> {
    let columns = columns(value, call)?;
    let lengths = || columns.iter().map(|column| column.len());
    if flag(keywords(call, ["strict"])?[0])? && lengths().min() != lengths().max() {
        return Err(Error::evaluation("the lists of a strict zip differ in length"));
    }
    Ok(rows(&columns, lengths().min(), &Value::None))
}

fn zip_longest(value: &Value, call: &Call<'_>) -> Result<Value> {
    let ([fill], columns) = (keywords(call, ["fillvalue"])?, columns(value, call)?);
    Ok(rows(&columns, columns.iter().map(|column| column.len()).max(), fill.unwrap_or(&Value::None)))
}

fn product(value: &Value, call: &Call<'_>) -> Result<Value> {
    let (repeat, columns) = (count(keywords(call, ["repeat"])?[0])?.unwrap_or(1), columns(value, call)?);
    let width = columns.len().saturating_mul(repeat);
    check_item_count(width)?;
    let columns: Vec<_> = columns.iter().cycle().take(width).collect();
    let total = columns.iter().fold(1, |total: usize, column| total.saturating_mul(column.len()));
    check_item_count(total.saturating_mul(width))?;
    let row = |index: usize| {
        let mut stride = total;
        tuple(columns.iter().map(|column| {
            stride /= column.len();
            &column[index / stride % column.len()]
        }))
    };
    Ok((0..total).map(row).collect())
}

/// Every choice of `size` items, in the order of their positions.
fn arrangements(value: &Value, size: Option<usize>, order_matters: bool) -> Result<Value> {
    let pool = iterate(value)?;
    let size = size.unwrap_or(pool.len());
    if order_matters && size <= pool.len() {
        // Checked ahead, since finding even the first few of a long list is slow.
        check_item_count((pool.len() - size + 1..=pool.len()).fold(size, usize::saturating_mul))?;
    }
    let mut found = Vec::new();
    let (mut chosen, mut taken) = (Vec::<usize>::new(), vec![false; pool.len()]);
    let mut start = 0;
    while size <= pool.len() {
        // Without order, a position is of use only if enough remain after it.
        let end = if order_matters { pool.len() } else { pool.len() - size + chosen.len() + 1 };
        if chosen.len() == size {
            found.push(tuple(chosen.iter().map(|index| &pool[*index])));
            check_item_count(found.len() * size)?;
        } else if let Some(next) = (start..end).find(|index| !taken[*index]) {
            taken[next] = true;
            chosen.push(next);
            start = if order_matters { 0 } else { next + 1 };
            continue;
        }
        let Some(last) = chosen.pop() else { break };
        (taken[last], start) = (false, last + 1);
    }
    Ok(found.into())
}
