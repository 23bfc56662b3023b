//! The `pprint` filter: Python's pretty printer, with sorted keys and lines of 80 columns.

use crate::python::{self, strings};
use crate::{Result, Value, limits};

const WIDTH: usize = 80;

pub(super) fn print(value: &Value) -> Result<String> {
    let mut printed = String::new();
    write(&mut printed, &with_sorted_keys(value), 0, 0).map(|()| printed)
}

fn with_sorted_keys(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(with_sorted_keys).collect()),
        Value::Tuple(items) => Value::Tuple(items.iter().map(with_sorted_keys).collect()),
        Value::Map(map) => {
            let mut entries: Vec<_> = map.iter().map(|(key, item)| (key.clone(), with_sorted_keys(item))).collect();
            // Keys that have no order among themselves go by the names of their types.
            entries.sort_by_key(|(key, _)| if key.is_number() { "int" } else { key.type_name() });
            let kinds = entries.chunk_by(|(a, _), (b, _)| a.compare(b).is_ok());
            Value::Map(
                kinds.flat_map(|kind| python::sort(kind.to_vec(), false).unwrap_or_else(|_| kind.to_vec())).collect(),
            )
        }
        other => other.clone(),
    }
}

fn width_of(text: &str) -> usize {
    format!("{:?}", Value::from(text)).chars().count()
}

/// Writes `value` from the column `indent`, leaving `reserved` columns for what follows it.
fn write(printed: &mut String, value: &Value, indent: usize, reserved: usize) -> Result<()> {
    limits::check_text(printed.len())?;
    let line = format!("{value:?}");
    let (open, close, entries): (_, _, Vec<_>) = match value {
        _ if line.chars().count() + indent + reserved <= WIDTH => ("", "", Vec::new()),
        Value::Text(text) if !text.is_empty() => return write_text(printed, text, indent, reserved),
        Value::List(items) => ("[", "]", items.iter().map(|item| (String::new(), item)).collect()),
        Value::Tuple(items) => {
            ("(", if items.len() == 1 { ",)" } else { ")" }, items.iter().map(|item| (String::new(), item)).collect())
        }
        Value::Map(map) => ("{", "}", map.iter().map(|(key, item)| (format!("{key:?}: "), item)).collect()),
        _ => ("", "", Vec::new()),
    };
    if entries.is_empty() {
        printed.push_str(&line);
        return Ok(());
    }
    printed.push_str(open);
    for (index, (label, item)) in entries.iter().enumerate() {
        if index > 0 {
            printed.extend([",\n", &" ".repeat(indent + 1)]);
        }
        printed.push_str(label);
        write(
            printed,
            item,
            indent + 1 + label.chars().count(),
            if index + 1 == entries.len() { reserved + close.len() } else { 1 },
        )?;
    }
    printed.push_str(close);
    Ok(())
}

/// Long text is cut at its line ends and spaces into adjacent literals, in brackets if it stands alone.
fn write_text(printed: &mut String, text: &str, indent: usize, reserved: usize) -> Result<()> {
    let stands_alone = printed.is_empty();
    let (indent, reserved) = (indent + usize::from(stands_alone), reserved + usize::from(stands_alone));
    let mut pieces = Vec::new();
    let mut left = text.len();
    for line in strings::lines(text, true) {
        let mut piece = String::new();
        let characters: Vec<char> = line.chars().collect();
        for word in characters.chunk_by(|a, b| !strings::is_space(*a) || strings::is_space(*b)).map(String::from_iter) {
            left -= word.len();
            if !piece.is_empty()
                && width_of(&[piece.as_str(), &word].concat()) + indent + if left == 0 { reserved } else { 0 } > WIDTH
            {
                pieces.push(std::mem::take(&mut piece));
            }
            piece += &word;
        }
        pieces.push(piece);
    }
    let literals: Vec<_> = pieces.into_iter().map(|piece| format!("{:?}", Value::from(piece))).collect();
    let joined = strings::join_texts(&literals, &format!("\n{}", " ".repeat(indent)))?;
    printed.push_str(&if stands_alone && literals.len() > 1 { format!("({joined})") } else { joined });
    Ok(())
}
