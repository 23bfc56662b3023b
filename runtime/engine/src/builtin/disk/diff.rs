//! The `diff` of a result.

use rolecall_template::{Map, Text, map};

use super::{Content, DiskPath};
use crate::Context;

/// Ansible's `max_diff_size`.
const MAX_DIFF_BYTES: u64 = 104_448;
/// Ansible looks no further into a file in place for a sign that it is binary.
const PEEK_BYTES: usize = 8192;
const HIDDEN: &str = " [[ Diff output has been hidden because 'no_log: true' was specified for this result ]]\n";

/// The start of a diff of attributes, to which each difference is added under `before` and `after`.
pub(crate) fn path_diff(target: &DiskPath) -> Map {
    map! { "before" => map! { "path" => target }, "after" => map! { "path" => target } }
}

/// One side of a diff of `target`. A file may hold secrets that the task itself was never given.
pub(crate) fn diff_text(target: &DiskPath, text: &str, context: &Context<'_>) -> Text {
    context.mark_read(&target.path, text.into())
}

/// The diff of replacing `target` by `content`, which comes from `source`.
pub(crate) fn content_diff(target: &DiskPath, source: &DiskPath, content: &Content, context: &Context<'_>) -> Map {
    let head = |content: &Content| content.head(MAX_DIFF_BYTES + 1).unwrap_or_default();
    let shown = |bytes: &[u8], hidden: &str| {
        if context.no_log() { hidden.into() } else { diff_text(target, &String::from_utf8_lossy(bytes), context) }
    };
    let mut diff = match head(&Content::File(target.path.clone())) {
        _ if !target.path.exists() => map! { "before" => "" },
        old if old.iter().take(PEEK_BYTES).any(|byte| *byte == 0) => map! { "dst_binary" => 1 },
        old if old.len() as u64 > MAX_DIFF_BYTES => map! { "dst_larger" => MAX_DIFF_BYTES },
        old => map! { "before_header" => target, "before" => shown(&old, "") },
    };
    diff.update(&match head(content) {
        new if new.len() as u64 > MAX_DIFF_BYTES => map! { "src_larger" => MAX_DIFF_BYTES },
        new if new.contains(&0) => map! { "src_binary" => 1 },
        new => map! { "after_header" => source, "after" => shown(&new, HIDDEN) },
    });
    diff
}
