//! Any text is a duration or gives an error, and a duration written in nanoseconds reads as itself.

#![no_main]

// Its crate would bring all of kube into the build.
#[path = "../../runtime/operator/src/duration.rs"]
mod duration;

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    if let Ok(length) = duration::parse(text) {
        assert_eq!(duration::parse(&format!("{}ns", length.as_nanos())), Ok(length));
    }
}
