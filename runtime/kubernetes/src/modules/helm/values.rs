//! A task's values: `values_files`, `release_values` and `set_values` as one mapping, which helm gets on standard input.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_engine::builtin::split_words;
use rolecall_engine::{ArgSpec, Args, ModuleError, Param, ParamType};
use rolecall_template::{Text, Value};
use serde_json::{Value as Json, json};

use super::binary::{Helm, Line};
use super::set_values::{self, Place, Syntax};
use super::{Step, failed_to};

/// The sorts of `set_values`, in the order in which helm applies them.
const SET_TYPES: [&str; 4] = ["json", "raw", "string", "file"];
/// From here on, a template prints a float with an exponent.
const LEAST_WITH_EXPONENT: u64 = 1_000_000;
const ECHO_CHART: &str = "{apiVersion: v2, name: values, version: 1.0.0}";
const ECHO_TEMPLATE: &str = "values: {{ toJson .Values | b64enc }}\n";

pub(super) fn params() -> [Param; 3] {
    let entry =
        ArgSpec::new([Param::str("value").required(), Param::str("value_type").default("raw").choices(&SET_TYPES)]);
    [
        Param::dict("release_values").aliases(&["values"]),
        Param::list("values_files").elements(ParamType::Path),
        Param::list("set_values").elements(ParamType::Dict).options(entry),
    ]
}

/// All that a task gives a chart.
pub(super) struct Values {
    merged: Json,
    /// Where `set_values` has put integers that are no secret.
    integers: Vec<Place>,
}

impl Values {
    pub(super) fn gather(helm: &Helm<'_>, args: &Args) -> Step<Self> {
        let mut values = Self { merged: read_files(helm, args)?, integers: Vec::new() };
        if let Some(given) = args.get("release_values") {
            overlay(&mut values.merged, serde_json::to_value(given).map_err(failed_to("write the values as JSON"))?);
        }
        for sort in SET_TYPES {
            let entries = args.list("set_values").iter().enumerate();
            for (index, entry) in entries.filter(|(_, entry)| entry.str_at(&["value_type"]) == Some(sort)) {
                let text = entry.get("value").map(Value::to_text).unwrap_or_default();
                values.set(helm, &text, sort, index + 1)?;
            }
        }
        Ok(values)
    }

    fn set(&mut self, helm: &Helm<'_>, text: &Text, sort: &str, number: usize) -> Step<()> {
        let unreadable = |cause: &str| ModuleError::new(format!("Failed to read item {number} of set_values: {cause}"));
        if sort == "json" && text.trim_start().starts_with('{') {
            overlay(&mut self.merged, serde_json::from_str(text).map_err(|_| unreadable("it is not JSON"))?);
            return Ok(());
        }
        // Under Ansible a raw value loses one level of shell quoting, and roles are written for that.
        let words = if sort == "raw" { split_words(text).unwrap_or_default() } else { Vec::new() };
        let unquoted = if let [word] = words.as_slice() { word } else { text.as_str() };
        let syntax = match sort {
            "json" => Syntax::Json,
            "raw" => Syntax::Typed,
            _ => Syntax::Text,
        };
        for (place, mut value) in set_values::parse(unquoted, syntax).map_err(unreadable)? {
            let is_list = value.is_array();
            let items = if let Json::Array(items) = &mut value { items } else { std::slice::from_mut(&mut value) };
            for (index, item) in items.iter_mut().enumerate() {
                if let Some(name) = item.as_str().filter(|_| sort == "file") {
                    *item = helm.context.read_text(&helm.context.start_dir().join(name))?.into();
                } else if let Some(number) = item.as_i64().filter(|_| syntax == Syntax::Typed) {
                    if !text.is_secret() {
                        self.integers.push(if is_list { place.item(index) } else { place.clone() });
                    } else if number.unsigned_abs() >= LEAST_WITH_EXPONENT {
                        // It must stay off the command line, and a password of digits must stay what it is.
                        *item = number.to_string().into();
                    }
                }
            }
            place.set(&mut self.merged, value);
        }
        Ok(())
    }

    /// Gives them to a call of helm.
    pub(super) fn add_to(&self, line: &mut Line) {
        if self.is_empty() {
            return;
        }
        line.flag(true, "--values=-").input = as_yaml(&self.merged);
        // Helm reads each number of a file as a float, which a template prints as 1e+06 and cannot compare with 1.
        for place in &self.integers {
            let number = place.get(&self.merged).and_then(Json::as_i64);
            line.option("--set", number.map(|number| format!("{place}={number}")));
        }
    }

    fn is_empty(&self) -> bool {
        self.merged.as_object().is_none_or(serde_json::Map::is_empty)
    }

    /// These, as an upgrade with the task's options would store them in place of `stored`.
    pub(super) fn after(mut self, stored: &Json, args: &Args) -> Self {
        if !args.flag("reset_values") && (reuses(args) || self.is_empty()) {
            let given = std::mem::replace(&mut self.merged, stored.clone());
            overlay(&mut self.merged, given);
        }
        self
    }

    /// Whether an upgrade with the task's options would leave the `stored` values as they are.
    pub(super) fn keep(&self, stored: &Json, args: &Args) -> bool {
        let next = Self { merged: self.merged.clone(), integers: Vec::new() }.after(stored, args);
        // Where helm reuses values, it stores a null in one revision and drops it in the next.
        let counts_nulls = args.flag("reset_values") || !reuses(args);
        comparable(&next.merged, counts_nulls) == comparable(stored, counts_nulls)
    }

    pub(super) fn json(&self) -> &Json {
        &self.merged
    }
}

fn reuses(args: &Args) -> bool {
    args.flag("reuse_values") || args.flag("reset_then_reuse_values")
}

/// The sum of `values_files`. Helm reads them itself, as its YAML is not Ansible's and a file may be a URL.
fn read_files(helm: &Helm<'_>, args: &Args) -> Step<Json> {
    if args.list("values_files").is_empty() {
        return Ok(json!({}));
    }
    helm.write_private("values/templates/values.yaml", ECHO_TEMPLATE)?;
    let chart = helm.write_private("values/Chart.yaml", ECHO_CHART)?.with_file_name("");
    let mut line = Line::new(&["template"]);
    line.operand("the temporary folder", &chart.to_string_lossy())?;
    for file in args.strings("values_files") {
        line.option("--values", Some(file));
    }
    let printed = helm.run(&line)?.stdout;
    let encoded = printed.lines().find_map(|line| line.strip_prefix("values: ")).unwrap_or_default();
    serde_json::from_slice(&STANDARD.decode(encoded).unwrap_or_default()).map_err(failed_to("read values_files"))
}

/// Lays `top` over `base`, mapping by mapping.
fn overlay(base: &mut Json, top: Json) {
    match (base, top) {
        (Json::Object(base), Json::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Json::Null), value));
        }
        (base, top) => *base = top,
    }
}

/// `value` with floats for all numbers, as helm keeps them.
fn comparable(value: &Json, counts_nulls: bool) -> Json {
    match value {
        Json::Number(number) => number.as_f64().into(),
        Json::Array(items) => items.iter().map(|item| comparable(item, counts_nulls)).collect(),
        Json::Object(entries) => {
            let counted = entries.iter().filter(|(_, item)| counts_nulls || !item.is_null());
            counted.map(|(key, item)| (key.clone(), comparable(item, counts_nulls))).collect()
        }
        other => other.clone(),
    }
}

/// JSON, without the characters that YAML refuses or takes for the end of a line.
fn as_yaml(value: &Json) -> String {
    let mut text = String::new();
    for letter in value.to_string().chars() {
        match letter {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(letter));
            }
            _ => text.push(letter),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_say_which_stored_values_count_as_unchanged() {
        let keeps = |given: Json, stored: Json, option: &str| {
            Values { merged: given, integers: Vec::new() }.keep(&stored, &Args::default().with(option, true))
        };
        assert!(keeps(json!({"a": 1.0, "b": 2}), json!({"b": 2, "a": 1}), "reset_values"));
        assert!(!keeps(json!({"a": 1}), json!({"a": 1, "b": 2}), "reset_values"));
        assert!(!keeps(json!({"a": null}), json!({}), "reset_values"));
        assert!(keeps(json!({"a": {"x": 1}, "c": null}), json!({"a": {"x": 1, "y": 2}}), "reuse_values"));
        assert!(!keeps(json!({"a": null}), json!({"a": 1}), "reset_then_reuse_values"));
        assert!(keeps(json!({}), json!({"a": 1}), "wait"));
        assert!(!keeps(json!({"b": 1}), json!({"a": 1, "b": 1}), "wait"));
    }
}
