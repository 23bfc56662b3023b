//! A value that is still JSON text must behave in every way like one that was built at once.

use proptest::prelude::*;
use rolecall_template::{Origin, Rewrite, Text, Token, Value, json, yaml};

/// Any JSON, with white space, escapes, duplicate keys and templates in it.
fn any_json() -> impl Strategy<Value = String> {
    let piece = prop::sample::select(&[
        "a",
        "B",
        "é",
        "{",
        "%",
        "#",
        "#jinja2:",
        r"\u007b",
        r"\u0023",
        r"\n",
        r#"\""#,
        r"\\",
        r"\ud83d\ude00",
        ":",
        "]",
    ]);
    let text = prop::collection::vec(piece, 0..4).prop_map(|pieces| format!("\"{}\"", pieces.concat()));
    let word = prop::sample::select(&["null", "true", "false", "-0", "17", "2.0", "-1.5e3", "123456789012345678901"]);
    prop_oneof![text.clone(), word.prop_map(String::from)].prop_recursive(4, 60, 15, move |inner| {
        let entry = (text.clone(), inner.clone()).prop_map(|(key, item)| format!("{key} :{item}"));
        prop_oneof![
            prop::collection::vec(inner, 0..6).prop_map(|items| format!("[{} ]", items.join(",\n"))),
            prop::collection::vec(entry, 0..15).prop_map(|entries| format!("{{{}}}", entries.join(", "))),
        ]
    })
}

/// The lenient reader defers nothing.
fn both(text: &str, origin: Origin) -> [Value; 2] {
    [json::parse, json::parse_leniently].map(|parse| parse(text, origin).unwrap())
}

/// All that can be told about a value and its parts.
fn described(value: &Value) -> String {
    let parts: Vec<_> = match value.as_map() {
        Some(map) => map.iter().flat_map(<[_; 2]>::from).map(described).collect(),
        None => value.as_list().into_iter().flatten().map(described).collect(),
    };
    let marks = (value.is_secret(), value.is_volatile(), value.has_volatile_shape(), value.to_text().stable_digest());
    format!("{value:?} {:?} {marks:?} {parts:?}", value.origin())
}

const CHANGES: [fn(Value) -> Value; 10] = [
    |value| value.marked(Origin::Spec),
    |value| value.with_origin(Origin::Role),
    |value| value.volatile(&"one".into()),
    |value| value.volatile(&"two".into()),
    |value| value.secret(),
    |value| value.unshared(),
    |value| Rewrite::to(Origin::Spec).apply(&value),
    |value| Rewrite { is_literal: true, ..Rewrite::to(Origin::Spec) }.apply(&value),
    |value| Rewrite { rename: Some(|key| key.replace('B', "a")), ..Rewrite::to(Origin::Role) }.apply(&value),
    |value| value.as_map().map_or(value.clone(), |map| map.clone().with("a", Text::role("{{ x }}")).into()),
];

proptest! {
    #[test]
    fn no_change_shows_a_difference(
        text in any_json(),
        origin in prop::sample::select(&[Origin::Role, Origin::Data]),
        changes in prop::collection::vec(0..CHANGES.len(), 0..4),
    ) {
        let first = both(&text, origin);
        let [deferred, built] = first.clone().map(|value| changes.iter().fold(value, |value, at| CHANGES[*at](value)));
        prop_assert!(deferred.needs_templating() || !built.needs_templating());
        prop_assert_eq!(described(&deferred), described(&built));
        prop_assert_eq!(deferred, built);
        prop_assert_eq!(described(&first[0]), described(&first[1]));
    }

    #[test]
    fn both_give_the_same_tokens(text in any_json()) {
        let without_duplicates = json::dump(&json::parse(&text, Origin::Data).unwrap()).unwrap();
        let [deferred, built] = both(&without_duplicates, Origin::Data).map(|value| {
            let mut tokens = Vec::new();
            value.any_token(&mut |token: Token<'_>| {
                tokens.push(format!("{token:?}"));
                false
            });
            tokens
        });
        prop_assert_eq!(deferred, built);
    }

    #[test]
    fn damaged_text_is_refused_at_once(text in any_json(), at: prop::sample::Index, put in "[\\[\\]{}\",:\\\\.\n-]?") {
        let mut characters: Vec<String> = text.chars().map(String::from).collect();
        *at.get_mut(&mut characters) = put;
        let damaged = characters.concat();
        let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(&damaged).is_ok();
        match json::parse_shared(damaged.as_str().into()) {
            Ok(value) => prop_assert!(is_valid && value == json::parse_leniently(&damaged, Origin::Data).unwrap()),
            Err(error) => prop_assert!(!is_valid || error.to_string().contains("out of range")),
        }
    }
}

const POD: &str = r#"{"metadata": {"name": "web-1", "labels": {"app": "web"}}, "status": {"phase": "Running"}}"#;

#[test]
fn marks_and_rewrites_build_nothing() {
    let pod = json::parse(POD, Origin::Role).unwrap();
    let changed = Rewrite::to(Origin::Spec).apply(&pod).marked(Origin::Data).volatile(&"pods".into());
    assert!(changed.is_deferred() && changed.get("metadata").unwrap().is_deferred());
}

#[test]
fn holders_of_one_mapping_share_a_volatile_view_only_under_the_same_mark() {
    let pod = json::parse(POD, Origin::Data).unwrap();
    let view = |of: &Value, inputs: &str| of.volatile(&inputs.into()).as_map().cloned().unwrap();
    let (first, other) = (view(&pod, "one"), view(&pod, "two"));
    assert!(first.is_same(&view(&pod, "one")) && first.is_same(&view(&other.clone().into(), "one")));
    assert!(!first.is_same(&other) && !first.is_same(&view(&pod.unshared(), "one")) && !pod.is_volatile());
}

#[test]
fn long_text_keeps_its_characters_under_a_mark() {
    let long = "é".repeat(5000);
    let value = json::parse(&format!(r#"{{"a": "{long}", "b": "{long}\n{{{{"}}"#), Origin::Role).unwrap();
    for value in [value.secret(), value.volatile(&"x".into()), value] {
        assert_eq!([value.str_at(&["a"]), value.str_at(&["b"])], [Some(&*long), Some(&format!("{long}\n{{{{"))]);
        assert_eq!(["a", "b"].map(|key| value.get(key).unwrap().needs_templating()), [false, true]);
    }
}

#[test]
fn only_json_that_is_nearly_all_long_text_is_let_go() {
    let file = format!(r#"{{"metadata": {POD}, "data": {{"file": "{}"}}}}"#, r"a line\n".repeat(1000));
    for (text, is_kept) in [(file, false), (format!("[{}]", [POD; 100].join(",")), true)] {
        let shared: std::sync::Arc<str> = text.as_str().into();
        let value = json::parse_shared(shared.clone()).unwrap().compacted();
        assert_eq!(std::sync::Arc::strong_count(&shared) > 1, is_kept);
        assert_eq!(described(&value), described(&both(&text, Origin::Data)[1]));
    }
}

#[test]
fn an_object_is_read_as_deep_as_kubernetes_takes_it() {
    let nested = |levels| [r#"{"a":["#.repeat(levels), "]}".repeat(levels)].join("1");
    assert_eq!(serde_json::to_string(&json::parse_shared(nested(110).into()).unwrap()).unwrap(), nested(110));
    assert!(json::parse_shared(nested(5000).into()).is_ok());
    assert!(json::parse_shared(nested(6000).into()).is_err());
}

#[test]
fn a_file_has_the_same_value_and_errors_without_its_places() {
    let file = std::path::Path::new("vars.yml").into();
    let unsafe_text = r#"{"a": {"__ansible_unsafe": "{{ never a template }}"}}"#;
    let escaped = unsafe_text.replace("ansible", r"\u0061nsible");
    for text in [POD, unsafe_text, &escaped, "[NaN, 1]", "\u{feff}a: !unsafe '{{ x }}'\nb: yes", "a: [", ""] {
        let outcomes = [yaml::load_value(text, &file), yaml::load_file(text, &file).map(|node| node.value)];
        let [bare, placed] = outcomes.map(|outcome| outcome.as_ref().map(described).map_err(ToString::to_string));
        assert_eq!(bare, placed);
    }
}

#[test]
fn json_is_searched_for_omit_only_if_it_may_hold_that() {
    let may_hold_omit = |text: &str| {
        let json = format!(r#"[{{"first": {{"inner": ["{text}"]}}, "last": "some\nother text"}}]"#);
        json::parse(&json, Origin::Data).unwrap().may_hold_omit()
    };
    assert!(!may_hold_omit("_ordinary"));
    assert!(may_hold_omit("__omit_place_holder__1") && may_hold_omit(r"_\u005fomit_place_holder__1"));
}
