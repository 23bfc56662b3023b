//! What the two base images hold, from the lists in `images/` that they are built from and tested against.

use rolecall_engine::native_collection;

const BUSYBOX_PROGRAMS: &str = include_str!("../../../images/busybox-programs.txt");
const FULL_PROGRAMS: &str = include_str!("../../../images/full-programs.txt");
const PYTHON_PACKAGES: &str = include_str!("../../../images/requirements.txt");
/// What both images have beside the programs of their lists.
const COMMON_PROGRAMS: [&str; 5] = ["ansible-galaxy", "ansible-operator", "bash", "sh", "tini"];
/// What the operator SDK lists in every new project, for its tests and for a speed-up that is not needed here.
const SCAFFOLDING: [&str; 2] = ["cloud.common", "community.docker"];

/// A base image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// The binary, bash and BusyBox.
    Slim,
    /// The binary on UBI, with Python and ansible-core.
    Full,
}

impl Image {
    /// Whether it has the program of that name. A shell's built-in commands are not programs.
    pub fn has_program(self, name: &str) -> bool {
        COMMON_PROGRAMS.contains(&name)
            || match self {
                Self::Slim => name == "busybox" || is_busybox_program(name),
                Self::Full => words(FULL_PROGRAMS).any(|program| program == name),
            }
    }

    /// Whether it has the Python package that pip knows by that name.
    pub fn has_python_package(self, name: &str) -> bool {
        let name = name.to_lowercase().replace(['_', '.'], "-");
        let mut packages = words(PYTHON_PACKAGES).filter_map(|line| line.split(['~', '=', '<', '>']).next());
        self == Self::Full && (name == "pip" || packages.any(|package| package == name))
    }
}

/// Whether the slim image's program of that name is BusyBox's, which lacks many of GNU's options.
pub fn is_busybox_program(name: &str) -> bool {
    words(BUSYBOX_PROGRAMS).any(|program| program == name)
}

/// Why the slim image's `ansible-galaxy` accepts a collection. It refuses all others, and every role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlimCollection {
    /// Its plugins are native.
    BuiltIn,
    /// No role calls it.
    LeftOut,
}

impl SlimCollection {
    /// For a name such as [`rolecall_engine::Requirement::collection`].
    pub fn of(name: &str) -> Option<Self> {
        if native_collection(name).is_some() {
            Some(Self::BuiltIn)
        } else {
            SCAFFOLDING.contains(&name).then_some(Self::LeftOut)
        }
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_are_read_without_their_comments_and_ranges() {
        let programs = ["date", "wget", "dnf", "sh", "git", "the"];
        assert_eq!(programs.map(|name| Image::Slim.has_program(name)), [true, true, false, true, false, false]);
        assert_eq!(programs.map(|name| Image::Full.has_program(name)), [true, false, true, true, false, false]);
        let packages = ["PyYAML", "ansible_core", "kubernetes", "jmespath"];
        assert_eq!(packages.map(|name| Image::Full.has_python_package(name)), [true, true, true, false]);
        assert!(!Image::Slim.has_python_package("six"));
    }
}
