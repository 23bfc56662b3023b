//! Any text compiles and evaluates or gives an error, as a template and as an expression.

#![no_main]

use std::sync::LazyLock;

use rolecall_template::{Environment, Map, Origin, Settings, Templar, Text, analysis, yaml};

const VARIABLES: &str = "{n: 3, f: 1.5, s: 'Aé b,1', l: [2, a, [1]], d: {k: v, m: {x: 1}}, z: null, t: '{{ n }}'}";

static SCOPE: LazyLock<Map> =
    LazyLock::new(|| yaml::parse(VARIABLES, Origin::Role).expect("YAML").as_map().expect("a mapping").clone());

libfuzzer_sys::fuzz_target!(|text: &str| rolecall_fuzz::on_a_runs_stack(|| check(text)));

fn check(text: &str) {
    let environment = Environment::new(Settings::default());
    let templar = Templar::new(&environment, &*SCOPE);
    // A spec's text is what a stranger can write, and it reaches no file.
    let text = Text::new(text, Origin::Spec);
    drop(analysis::of_text(&environment, &text));
    for outcome in [templar.expression(&text), templar.template(&text.clone().into())] {
        // Printing has faults of its own to find.
        drop(outcome.map_or_else(|error| error.to_string(), |value| value.to_string()));
    }
}
