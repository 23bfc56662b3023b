//! `ansible-operator version`.

/// This build's version.
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
/// The commit that it was built from. `build.rs` finds that for a release.
pub const COMMIT: &str = match option_env!("ROLECALL_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};
/// The release of upstream whose behaviour it follows.
const UPSTREAM: &str = "v1.42";

/// One line that starts as upstream's does, for the scripts that read it.
pub fn line() -> String {
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    format!(
        "ansible-operator version: {VERSION:?}, commit: {COMMIT:?}, runtime: \"rolecall\", \
         compatible with: {UPSTREAM:?}, os: {os:?}, arch: {arch:?}"
    )
}
