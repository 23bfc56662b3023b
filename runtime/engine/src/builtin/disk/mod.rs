//! What the modules that work on files share: paths, attributes and atomic writes.

pub(super) mod archive;
mod attributes;
mod diff;
mod link;
pub(super) mod mode;
mod target;
pub(super) mod tree;
mod write;

pub(super) use attributes::{Attributes, group_name, user_name, with_file_params};
pub(super) use diff::{content_diff, diff_text, path_diff};
pub(super) use link::{ensure_symlink, replace_by_link};
pub(super) use target::{DiskPath, FileState};
pub(super) use write::{Content, Writer};
