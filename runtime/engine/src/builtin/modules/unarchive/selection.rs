//! Which members are taken, and under which names: `include`, `exclude` and `extra_opts`.

use std::path::{Component, Path, PathBuf};

use rolecall_template::wildcard;

use super::rename::{Rename, Subject};
use crate::Args;
use crate::builtin::disk::archive::{Kind, Member};
use crate::builtin::support::{OrFail, Step, fail};

/// Options of `tar` that ask for what happens here anyway, or that only change what it prints.
const NEEDLESS_FOR_TAR: [&str; 17] = [
    "-z",
    "--gzip",
    "-j",
    "--bzip2",
    "-J",
    "--xz",
    "--no-same-owner",
    "-o",
    "--overwrite",
    "--wildcards",
    "--wildcards-match-slash",
    "--show-stored-names",
    "--show-transformed-names",
    "--warning",
    "--no-xattrs",
    "--no-acls",
    "--no-selinux",
];
const NEEDLESS_FOR_ZIP: [&str; 3] = ["-o", "-q", "-qq"];

#[derive(Default)]
pub(super) struct Selection<'a> {
    is_zip: bool,
    included: Vec<&'a str>,
    excluded: Vec<&'a str>,
    /// Whether an inclusion may start at any depth: `tar --no-anchored`.
    is_unanchored: bool,
    renames: Vec<Rename>,
    /// How many leading parts of each name are dropped.
    strip: usize,
    /// Whether only the last part of each name is kept: `unzip -j`.
    flatten: bool,
    /// Whether a file in place is never replaced.
    pub(super) keeps_old: bool,
    /// Whether the umask is taken off the archive's modes, if that is not left to the format and the user.
    pub(super) masks_modes: Option<bool>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(args: &'a Args, is_zip: bool) -> Step<Self> {
        let (included, excluded) = (args.strings("include").collect(), args.strings("exclude").collect());
        let mut selection = Self { is_zip, included, excluded, ..Self::default() };
        let mut options = args.strings("extra_opts");
        while let Some(option) = options.next() {
            let (name, inline) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            let mut value = || inline.or_else(|| options.next()).unwrap_or_default();
            match (name, is_zip) {
                ("--strip-components" | "--strip", false) => selection.strip = value().trim().parse().or_fail(name)?,
                ("--transform" | "--xform", false) => selection.renames.extend(Rename::parse(value())?),
                ("--exclude", false) => selection.excluded.push(value()),
                ("--add-file", false) => selection.included.push(value()),
                ("--no-anchored", false) => selection.is_unanchored = true,
                ("--skip-old-files", false) | ("-n", true) => selection.keeps_old = true,
                ("--no-same-permissions", false) => selection.masks_modes = Some(true),
                ("-p" | "--preserve-permissions" | "--same-permissions", false) => selection.masks_modes = Some(false),
                ("-j", true) => selection.flatten = true,
                (_, false) if !option.starts_with('-') => selection.included.push(option),
                (_, false) if NEEDLESS_FOR_TAR.contains(&name) => {}
                (_, true) if NEEDLESS_FOR_ZIP.contains(&name) => {}
                _ => {
                    let format = if is_zip { "zip" } else { "tar" };
                    return fail(format!("'{option}' in extra_opts is not supported for a {format} archive"));
                }
            }
        }
        Ok(selection)
    }

    /// For `unzip` a pattern must fit the whole name. For `tar` a folder stands for all below it.
    fn names(&self, pattern: &str, name: &str, at_any_depth: bool) -> bool {
        if self.is_zip {
            return wildcard::matches(pattern, name);
        }
        let pattern = pattern.trim_end_matches('/');
        Path::new(name).ancestors().map(Path::to_string_lossy).any(|path| {
            let path = path.trim_end_matches('/');
            wildcard::matches(pattern, path) || (at_any_depth && wildcard::matches(&format!("*/{pattern}"), path))
        })
    }

    pub(super) fn takes(&self, member: &Member) -> bool {
        let name = &member.name;
        let is_dropped = self.flatten && matches!(member.kind, Kind::Folder);
        let is_excluded = is_dropped || self.excluded.iter().any(|pattern| self.names(pattern, name, true));
        !is_excluded
            && (self.included.is_empty()
                || self.included.iter().any(|pattern| self.names(pattern, name, self.is_unanchored)))
    }

    /// An inclusion that none of the members `taken` answers to.
    pub(super) fn missing(&self, taken: &[String]) -> Option<&'a str> {
        self.included
            .iter()
            .copied()
            .find(|pattern| !taken.iter().any(|name| self.names(pattern, name, self.is_unanchored)))
    }

    pub(super) fn renamed(&self, name: &str, subject: Subject) -> Step<String> {
        self.renames.iter().try_fold(name.to_owned(), |name, rename| rename.apply(name, subject))
    }

    /// The path below `dest` of the member `name`, unless nothing of it is left.
    pub(super) fn path_of(&self, name: &str, subject: Subject) -> Step<Option<PathBuf>> {
        let name = self.renamed(name, subject)?;
        let parts: Vec<_> = Path::new(&name).components().filter(|part| *part != Component::RootDir).collect();
        if parts.contains(&Component::ParentDir) {
            return fail(format!("the archive's member {name} would land outside of dest"));
        }
        let dropped = if self.flatten { parts.len().saturating_sub(1) } else { self.strip };
        Ok(parts.get(dropped..).filter(|kept| !kept.is_empty()).map(|kept| kept.iter().collect()))
    }
}
