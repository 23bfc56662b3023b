//! Seeded properties of compiling: it keeps meaning and line numbers, and no input makes it panic.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rolecall_template::{Value, map};

use crate::Task;

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Integer expressions with few brackets, on which minijinja and Python agree.
fn number() -> impl Strategy<Value = String> {
    select(&["0", "1", "7", "-2", "a", "b", "[4, 5][1]", "{'k': 3}.k"]).prop_map(str::to_owned).prop_recursive(
        3,
        8,
        3,
        |inner| {
            prop_oneof![
                (inner.clone(), select(&["+", "-", "*"]), inner.clone()).prop_map(|(a, op, b)| format!("{a} {op} {b}")),
                (inner.clone(), select(&["and", "or"]), inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
                (inner.clone(), select(&["<", "==", ">=", "!="]), inner.clone(), inner)
                    .prop_map(|(a, op, b, c)| format!("({c} if not {a} {op} {b} else {a} // 2 % 5)")),
            ]
        },
    )
}

fn statements() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        select(&["x", " \n ", "\n", "{# c\n #}"]).prop_map(str::to_owned),
        number().prop_map(|value| format!("{{{{ {value} }}}}")),
        number().prop_map(|value| format!("{{{{- ({value}) ~ 'é' -}}}}")),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        (0..5, number(), inner.clone(), inner).prop_map(|(form, value, one, two)| match form {
            0 => format!("{{% if {value} %}}{one}{{%- else %}}{two}{{% endif %}}"),
            1 => format!("{{% for a in [1, {value}] if a %}}{one}{{{{ loop.index }}}}{{% endfor -%}}{two}"),
            2 => format!("{{% with b = {value} %}}{one}{{% endwith %}}{two}"),
            3 => format!("{{% set a = a + {value} % 3 %}}{one}{two}"),
            _ => one + &two,
        })
    })
}

/// Lines that compiling rewrites before they are parsed.
const REWRITTEN: [&str; 7] = [
    "{{ 1,\n2 }}",
    "{% if +1: %}\r\n{% endif %}",
    "{% print 'a\\x41',\n1 %}",
    "{% raw %}\n{{{% endraw %}",
    "{% for x in 1,\n2 %}é{% endfor %}\n",
    "{{ 1234567890123456789012345678901234567890123 is odd - 1 }}",
    "\n",
];

const PIECES: [&str; 36] = [
    "{{", "}}", "{%", "%}", "{#", "#}", "-", "+", "(", ")", "[", "]", "{", "}", ",", ":", "'", "\\", "é", "\n", " ",
    "1", ".", "a", "|", " is ", " in ", "print ", "for ", "set ", "raw", "if ", "do ", "loop", "=", "%",
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn lowering_keeps_the_meaning_that_minijinja_gives(source in statements()) {
        let source = format!("<{source}>");
        let mut stock = minijinja::Environment::empty();
        stock.set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).build().unwrap());
        let expected = stock.render_str(&source, minijinja::context! { a => 3, b => -4 }).unwrap();
        prop_assert_eq!(Task::with(map! { "a" => 3, "b" => -4 }).file(&source).unwrap(), Value::from(expected));
    }

    #[test]
    fn compiling_keeps_line_numbers(
        before in prop::collection::vec(select(&REWRITTEN), 0..8),
        fault in select(&["{{ absent }}", "{{ 1 / 0 }}", "{{ 1 | absent }}", "{{ ) }}", "{{ 007 }}"]),
    ) {
        let before = before.concat();
        let error = Task::default().file(&format!("{before}{fault}\n{before}")).unwrap_err();
        prop_assert_eq!(error.location().unwrap().line as usize, before.matches('\n').count() + 1, "{}", error);
    }

    #[test]
    fn any_text_gives_a_result_or_a_placed_error(
        (open, close) in select(&[("{{ ", " }}"), ("{% ", " %}"), ("[", "{{ 1 }}]")]),
        pieces in prop::collection::vec(select(&PIECES), 0..9),
    ) {
        let (task, source) = (Task::default(), format!("{open}{}{close}", pieces.concat()));
        prop_assert!(task.template(source.as_str()).err().is_none_or(|error| !error.message().is_empty()));
        prop_assert!(task.file(&source).err().is_none_or(|error| error.location().is_some()));
    }
}
