//! Tells a release its commit, and links it for Linux with `layout.ld`.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    println!("cargo::rerun-if-env-changed=ROLECALL_COMMIT");
    let is = |name, value: &str| env::var(name).is_ok_and(|found| found == value);
    // Other builds would be linked again after every commit.
    if !is("PROFILE", "release") {
        return;
    }
    if env::var_os("ROLECALL_COMMIT").is_none()
        && let Some(commit) = checked_out_commit()
    {
        println!("cargo::rustc-env=ROLECALL_COMMIT={commit}");
    }
    if is("CARGO_CFG_TARGET_OS", "linux") {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}

/// There is none for a source archive, even one that was unpacked inside another repository.
fn checked_out_commit() -> Option<String> {
    git(&["ls-files", "--error-unmatch", "build.rs"])?;
    // HEAD changes with the branch, and its log with each commit.
    let files = git(&["rev-parse", "--git-path", "HEAD", "--git-path", "logs/HEAD"])?;
    for file in files.lines().filter(|file| Path::new(file).exists()) {
        println!("cargo::rerun-if-changed={file}");
    }
    git(&["rev-parse", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
