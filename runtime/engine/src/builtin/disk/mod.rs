//! What the modules that work on files share: paths, attributes and atomic writes.

pub(super) mod archive;
mod attributes;
pub(super) mod mode;
mod target;
mod write;

pub(super) use attributes::{Attributes, group_name, user_name, with_file_params};
pub(super) use target::{DiskPath, FileState};
pub(super) use write::{Content, Writer, content_diff};
