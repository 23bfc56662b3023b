//! Finds a program as Ansible does.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// Where Ansible looks after `PATH`.
const SYSTEM_FOLDERS: [&str; 3] = ["/sbin", "/usr/sbin", "/usr/local/sbin"];

pub(super) fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// The first `name` in the folders of `search`, which is a `PATH` whose relative entries start at `folder`.
pub(super) fn find_program(name: &str, search: &str, folder: &Path) -> Option<PathBuf> {
    let places = search.split(':').filter(|place| !place.is_empty()).chain(SYSTEM_FOLDERS);
    places.map(|place| folder.join(place).join(name)).find(|path| is_program(path))
}
