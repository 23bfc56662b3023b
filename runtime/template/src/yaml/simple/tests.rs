//! Whatever the simple reader takes, it must read as the full parser does.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::documents;
use crate::Origin;
use crate::yaml::compose::{Dialect, read};

const MANIFEST: &str = r#"# A comment
---
kind: Pod  # another
metadata:
  labels: {app: web, 'it''s': "a\"b\n", url: http://x:80/#y}
  "quoted": -1
  empty:
spec:
  ports: [80, 0x1f, [yes, ~],
    {}, ]
  containers:
  - name: é
    args:
      - --flag=a:b
      - - 1.5
        - 2020-01-02
      -
        last
  -   script: |
        one
          two

        # three

      note: >-
        four
        five

        six
      kept: |+
        seven

---
---
[end]
"#;

/// Tells whether the simple reader has taken `text`.
fn assert_read_alike(text: &str) -> bool {
    let Some(simple) = documents(text, Origin::Data) else { return false };
    let full = read::<crate::Value, _>(text, Origin::Data, Dialect::Safe, &(), |composer| composer.all());
    assert_eq!(
        format!("{:?}", Ok::<_, String>(simple)),
        format!("{:?}", full.map_err(|error| error.to_string())),
        "{text:?}"
    );
    true
}

#[test]
fn a_usual_manifest_is_simple() {
    assert!(assert_read_alike(MANIFEST));
}

#[test]
fn the_rest_is_left_to_the_full_parser() {
    let deep = "[".repeat(999);
    for text in
        ["a: &x 1", "a: !!str 1", "<<: {a: 1}", "a: b\n  c", "a: 'b\n  c'", "a:\tb", "a: b: c", "a\n...\n", &deep]
    {
        assert!(!assert_read_alike(text), "{text}");
    }
}

#[test]
fn a_manifest_with_any_one_slip_is_read_alike() {
    for (at, character) in MANIFEST.char_indices() {
        let (before, after) = (&MANIFEST[..at], &MANIFEST[at + character.len_utf8()..]);
        assert_read_alike(before);
        for slip in ["", " ", "\n", "#", ":", "-", ",", "\""] {
            assert_read_alike(&[before, slip, after].concat());
        }
    }
}

fn tokens() -> impl Strategy<Value = Vec<&'static str>> {
    const TOKENS: &[&str] = &[
        "a", "b: ", "c:", "d:\n", "1", "- ", "-", "\n", "\n", "\n ", "\n  ", "\n   ", " ", ":", ": ", "#", " #", "[",
        "]", "{", "}", ",", ", ", "'", "'x'", "\"", "\"y\"", "\\", "|\n  ", "|-\n ", ">\n  ", ">+\n ", "|", "---",
        "...", "?", "é", "<<", "\u{a0}", "%", "!", "[a]", "{a: b}",
    ];
    prop::collection::vec(prop::sample::select(TOKENS), 0..10)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases * 20,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_run_of_tokens_is_read_alike(tokens in tokens()) {
        for start in ["", "k: ", "k:\n  - ", "- k: |\n    x", "k: [a"] {
            assert_read_alike(&[start, &tokens.concat()].concat());
        }
    }
}
