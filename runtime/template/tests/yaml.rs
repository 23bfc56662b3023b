//! Reading and writing YAML and JSON.

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rolecall_template::yaml::{self, DumpOptions, Node};
use rolecall_template::{ErrorKind, Map, Origin, Result, Value, json};

fn load(text: &str) -> Result<Node> {
    yaml::load_file(text, &Arc::from(Path::new("main.yml")))
}

fn printed(text: &str) -> String {
    load(text).unwrap().value.to_string()
}

#[test]
fn scalars_get_their_yaml_1_1_types() {
    assert_eq!(
        printed("[yes, y, Off, 0644, 089, 0x1f, 1:30, 1e3, 1.0e+3, -.5, -.inf, 1_0, ~, '~', !!str 1, !!int '2']"),
        "[True, 'y', False, 420, '089', 31, 90, '1e3', 1000.0, '-.5', -inf, 10, None, '~', '1', 2]"
    );
    assert_eq!(printed("a:\nb: !!str\nc: !unsafe"), "{'a': None, 'b': '', 'c': ''}");
}

#[test]
fn a_bare_equals_sign_or_merge_key_is_text_as_a_value() {
    let text = "enum: [=, =~, <<]\n=: =\n";
    let expected = "{'enum': ['=', '=~', '<<'], '=': '='}";
    assert_eq!(printed(text), expected);
    assert_eq!(yaml::parse(text, Origin::Data).unwrap().to_string(), expected);
    assert_eq!(yaml::dump(&Value::from_iter(["=", "<<"])).unwrap(), "- '='\n- '<<'\n");
}

#[test]
fn own_keys_beat_merged_ones_and_the_last_duplicate_wins() {
    let root = load("a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc:\n  y: 3\n  <<: [*a, *b]\n  y: 4\n").unwrap();
    let merged = root.get("c").unwrap();
    assert_eq!(merged.value.to_string(), "{'x': 1, 'z': 2, 'y': 4}");
    assert_eq!(merged.get("y").unwrap().location.line, 6);
}

#[test]
fn unsafe_text_is_never_a_template() {
    assert!(!load("a: !unsafe '{{ x }}'\nb: !unsafe ['{{ y }}']").unwrap().value.needs_templating());
    assert!(!load(r#"{"a": {"__ansible_unsafe": "{{ x }}"}}"#).unwrap().value.needs_templating());
    assert!(yaml::parse("!unsafe a", Origin::Role).is_err());
}

#[test]
fn a_json_file_is_read_as_json_with_its_lines() {
    let root = load("{\n\t\"a\": 1e3\n}").unwrap();
    assert_eq!((root.value.to_string(), root.get("a").unwrap().location.line), ("{'a': 1000.0}".into(), 2));
}

#[test]
fn files_as_editors_save_them_read_alike() {
    for text in ["\u{feff}a: |\n  x\nb: 1\n", "a: |\r\n  x\r\nb: 1\r\n", "---\na: |\n  x\nb: 1"] {
        assert_eq!(printed(text), "{'a': 'x\\n', 'b': 1}");
    }
    for text in ["", "# nothing\n", "---\n"] {
        assert_eq!(printed(text), "None");
    }
}

#[test]
fn a_comment_needs_no_space_after_a_quote_or_a_bracket() {
    assert_eq!(printed("é: 'x'#one\nb: [1]#two\nc: |#three\n  a#b\n"), "{'é': 'x', 'b': [1], 'c': 'a#b\\n'}");
}

#[test]
fn a_lone_dash_in_brackets_is_text() {
    assert_eq!(printed("a: [cat, -, é, -]\nb: {c: -}"), "{'a': ['cat', '-', 'é', '-'], 'b': {'c': '-'}}");
}

#[test]
fn folded_text_reads_back_as_it_was() {
    let value = Value::from_iter(["one\na b\n c\n", "one\ntwo"]);
    let text = yaml::dump_with(&value, &DumpOptions { style: Some('>'), ..DumpOptions::default() }).unwrap();
    assert_eq!(yaml::parse(&text, Origin::Role).unwrap(), value);
}

#[test]
fn an_error_shows_its_file_line_and_text() {
    let error = load("a: 1\nb: {{ x }}\n").unwrap_err().to_string();
    assert!(error.starts_with("main.yml:2: ") && error.contains("quotes") && error.ends_with("b: {{ x }}"), "{error}");
    assert_eq!(load("a: 1\n---\nb: 2").unwrap_err().location().unwrap().line, 2);
}

#[test]
fn deep_nesting_and_exploding_aliases_stop_at_a_limit() {
    let laughs = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let towers = (1..12).map(|n| format!("a{n}: &a{n} {}*a{}{}\n", "[".repeat(50), n - 1, "]".repeat(50)));
    let start = "a0: &a0 x\n".to_owned();
    for text in [
        "[".repeat(5000),
        "- ".repeat(5000),
        start.clone() + &laughs.collect::<String>(),
        start + &towers.collect::<String>(),
    ] {
        assert_eq!(load(&text).unwrap_err().kind(), ErrorKind::Limit);
    }
    assert_eq!(json::parse(&"[".repeat(5000), Origin::Data).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn emoji_are_escaped_as_libyaml_escapes_them() {
    let value = Value::from_iter(["a😀", "\\x01\\uFFFE"]);
    assert_eq!(yaml::dump(&value).unwrap(), "- \"a\\U0001F600\"\n- \\x01\\uFFFE\n");
}

fn values() -> impl Strategy<Value = Value> {
    let text = prop_oneof!["\\PC{0,8}", "[-+0-9.:_ex]{0,6}", "[ab \n\t#:'\"\\-]{0,100}", "yes|null|<<|=|~|2020-01-02"];
    let leaf = prop_oneof![
        Just(Value::None),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text.clone(), inner), 0..4).prop_map(|entries| Map::from_iter(entries).into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn dump_then_load_gives_the_same_value(value in values()) {
        for text in [yaml::dump(&value).unwrap(), yaml::dump_with(&value, &DumpOptions::default()).unwrap()] {
            prop_assert_eq!(&yaml::parse(&text, Origin::Role).unwrap(), &value, "{}", text);
        }
        prop_assert_eq!(json::parse(&json::dump(&value).unwrap(), Origin::Role).unwrap(), value);
    }
}
