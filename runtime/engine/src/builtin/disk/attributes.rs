//! The options that every module which makes files takes: `mode`, `owner` and `group`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use nix::unistd::{Group, User};
use rolecall_template::{Map, Value};

use super::{DiskPath, mode};
use crate::builtin::support::{OrFail, Step, refuse_options};
use crate::{ArgSpec, Args, Context, Param};

/// `chattr` flags, which a container's user cannot set.
const UNSUPPORTED: [&str; 2] = ["attributes", "attr"];
/// These have no effect where SELinux is off, as it is to a process in a container.
const SELINUX: [&str; 4] = ["seuser", "serole", "selevel", "setype"];

/// A spec with `params` and the options of Ansible's `files` fragment.
pub(crate) fn with_file_params(params: impl IntoIterator<Item = Param>) -> ArgSpec {
    let common = [Param::raw("mode"), Param::str("owner"), Param::str("group"), Param::bool("unsafe_writes")];
    ArgSpec::new(params.into_iter().chain(common).chain(UNSUPPORTED.map(Param::str)).chain(SELINUX.map(Param::str)))
}

pub(crate) fn user_name(uid: u32) -> Option<String> {
    User::from_uid(uid.into()).ok()?.map(|user| user.name)
}

pub(crate) fn group_name(gid: u32) -> Option<String> {
    Group::from_gid(gid.into()).ok()?.map(|group| group.name)
}

/// Gives the number of a user or group.
type Finder = fn(&str) -> Option<u32>;

fn find_user(name: &str) -> Option<u32> {
    User::from_name(name).ok()?.map(|user| user.uid.as_raw())
}

fn find_group(name: &str) -> Option<u32> {
    Group::from_name(name).ok()?.map(|group| group.gid.as_raw())
}

/// The number of the user or group `name`.
fn id(name: Option<&str>, find: Finder, target: &DiskPath, complaint: &str) -> Step<Option<u32>> {
    let number = |name: &str| name.parse().ok().or_else(|| find(name));
    name.map(|name| number(name).ok_or_else(|| target.failure(format!("{complaint} {name}")))).transpose()
}

/// The attributes that a task asks for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes<'a> {
    pub(crate) mode: Option<Value>,
    owner: Option<&'a str>,
    group: Option<&'a str>,
    check_mode: bool,
}

impl<'a> Attributes<'a> {
    pub(crate) fn new(args: &'a Args, context: &Context<'_>) -> Step<Self> {
        refuse_options(args, &UNSUPPORTED)?;
        let (owner, group) = (args.str("owner"), args.str("group"));
        Ok(Self { mode: args.get("mode").cloned(), owner, group, check_mode: context.check_mode() })
    }

    pub(crate) fn with_mode(&self, mode: Option<Value>) -> Self {
        Self { mode, ..self.clone() }
    }

    /// A warning for the owner and for the group, if it does not exist.
    pub(crate) fn unknown_names(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut look_up = |noun: &str, id: &str, name: &str, by_id: fn(u32) -> Option<String>, by_name: Finder| {
            let unknown = match name.parse() {
                Ok(number) if by_id(number).is_none() => format!("with {id} {name}"),
                Err(_) if by_name(name).is_none() => name.to_owned(),
                _ => return,
            };
            warnings.push(format!("failed to look up {noun} {unknown}. Create {noun} up to this point in real play"));
        };
        if let Some(name) = self.owner {
            look_up("user", "uid", name, user_name, find_user);
        }
        if let Some(name) = self.group {
            look_up("group", "gid", name, group_name, find_group);
        }
        warnings
    }

    /// Gives them to `target`, and says whether it differed. In check mode it only says.
    pub(crate) fn apply(&self, target: &DiskPath) -> Step<bool> {
        self.apply_noting(target, &mut Map::new())
    }

    /// Like [`Self::apply`], and notes each difference under `before` and `after` in `diff`.
    pub(crate) fn apply_noting(&self, target: &DiskPath, diff: &mut Map) -> Step<bool> {
        if self.mode.is_none() && self.owner.is_none() && self.group.is_none() {
            return Ok(false);
        }
        let metadata = match target.path.symlink_metadata() {
            Err(_) if self.check_mode => return Ok(true),
            other => other.or_fail(format_args!("cannot read the attributes of {target}"))?,
        };
        let mut changed = false;
        let mut note = |key: &str, before: Value, after: Value| {
            diff.child_mut("before").insert(key, before);
            diff.child_mut("after").insert(key, after);
            changed = true;
        };
        let uid = id(self.owner, find_user, target, "chown failed: failed to look up user")?;
        let gid = id(self.group, find_group, target, "chgrp failed: failed to look up group")?;
        let (uid, gid) = (uid.filter(|uid| *uid != metadata.uid()), gid.filter(|gid| *gid != metadata.gid()));
        uid.inspect(|uid| note("owner", metadata.uid().into(), (*uid).into()));
        gid.inspect(|gid| note("group", metadata.gid().into(), (*gid).into()));
        let owned_anew = uid.or(gid).is_some();
        if owned_anew && !self.check_mode {
            lchown(&target.path, uid, gid).map_err(|cause| target.failure(format!("chown failed: {cause}")))?;
        }
        // A symbolic link has no mode of its own on Linux.
        if let Some(wanted) = self.mode.as_ref().filter(|_| !metadata.is_symlink()) {
            let current = metadata.mode() & mode::PERMISSIONS;
            let bits = mode::resolve(wanted, current, metadata.is_dir()).ok_or_else(|| {
                let details = format!("bad symbolic permission for mode: {wanted}");
                target.failure("mode must be in octal or symbolic form").with("details", details)
            })?;
            if bits != current {
                note("mode", mode::show(current).into(), mode::show(bits).into());
            }
            // A new owner clears the set-id bits.
            if (bits != current || owned_anew) && !self.check_mode {
                fs::set_permissions(&target.path, Permissions::from_mode(bits))
                    .map_err(|cause| target.failure(format!("chmod failed: {cause}")))?;
            }
        }
        Ok(changed)
    }

    /// Makes `folder` and the missing ones above it, each with these attributes. Says whether any was missing.
    pub(crate) fn create_folders(&self, folder: &Path) -> Step<bool> {
        let missing: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
        for path in missing.iter().rev().filter(|_| !self.check_mode) {
            match fs::create_dir(path) {
                // Another run may have made it meanwhile.
                Err(_) if path.is_dir() => {}
                made => made.or_fail(format_args!("There was an issue creating {} as requested", path.display()))?,
            }
            self.apply(&DiskPath::absolute(path.into()))?;
        }
        Ok(!missing.is_empty())
    }
}
