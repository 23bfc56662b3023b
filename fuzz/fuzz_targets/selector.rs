//! Any text is taken as a label or field selector, and one more requirement never selects more.

#![no_main]

// It is private to its crate.
#[expect(dead_code, reason = "only the parser and the matcher are fuzzed")]
#[path = "../../runtime/kubernetes/src/object/selector.rs"]
mod selector;

use rolecall_template::{Value, map};
use selector::Selector;

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    let metadata = map! { "name" => "a", "labels" => map! { "a" => "b", "n" => "1", "e" => "" } };
    let object: Value = map! { "metadata" => metadata, "spec" => map! { "on" => true, "n" => 1 } }.into();
    let selects = |labels: &str, fields: &str| Selector::new(labels, fields).matches(&object);
    assert_eq!(selects(text, text), selects(text, "") && selects("", text));
    assert_eq!(selects(&format!("a=b,{text}"), ""), selects(text, ""));
    assert!(!selects(&format!("a!=b,{text}"), ""));
}

// What the module takes from its parent.
fn items<'a>(value: &'a Value, path: &[&str]) -> &'a [Value] {
    value.at(path).and_then(Value::as_list).map_or(&[], |items| items)
}

fn texts<'a>(value: &'a Value, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    items(value, path).iter().filter_map(Value::as_str)
}
