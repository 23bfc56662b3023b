//! How two texts differ. It is here for all crates, since each that names `similar` gets half a megabyte of it.

/// The hunks of a unified diff, with no header. It is empty if the texts are the same.
pub fn line_diff(old: &str, new: &str) -> String {
    similar::TextDiff::from_lines(old, new).unified_diff().to_string()
}
