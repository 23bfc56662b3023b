//! Any text loads or gives an error, and what is dumped loads again as the same value.

#![no_main]

use std::path::Path;

use rolecall_template::{Origin, yaml};

libfuzzer_sys::fuzz_target!(|text: &str| rolecall_fuzz::on_a_runs_stack(|| check(text)));

fn check(text: &str) {
    if let Err(error) = yaml::load_file(text, &Path::new("main.yml").into()) {
        assert!(error.to_string().contains("main.yml"), "no file is named in: {error}");
    }
    for value in yaml::parse_all(text, Origin::Data).unwrap_or_default() {
        let Ok(dumped) = yaml::dump(&value) else { continue };
        let again = yaml::parse(&dumped, Origin::Data).unwrap_or_else(|error| panic!("{dumped:?}: {error}"));
        // As text, since NaN differs from itself.
        assert_eq!(format!("{again:?}"), format!("{value:?}"), "dumped as {dumped:?}");
    }
}
