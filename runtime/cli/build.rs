//! Links a release for Linux with `layout.ld`.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let is = |name, value: &str| env::var(name).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("PROFILE", "release") {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
