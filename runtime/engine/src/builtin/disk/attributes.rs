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

    /// Whether the mode is another than a new file gets anyway.
    pub(crate) fn differ_from_a_new_file(&self) -> bool {
        let usual = mode::of_new_file();
        self.mode.as_ref().is_some_and(|wanted| mode::resolve(wanted, usual, false) != Some(usual))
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
        let find_user = |name: &str| User::from_name(name).ok()?.map(|user| user.uid.as_raw());
        let find_group = |name: &str| Group::from_name(name).ok()?.map(|group| group.gid.as_raw());
        let uid = self.id(self.owner, find_user, target, "chown failed: failed to look up user")?;
        let gid = self.id(self.group, find_group, target, "chgrp failed: failed to look up group")?;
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
            let bits = mode::resolve(wanted, current, metadata.is_dir())
                .ok_or_else(|| target.failure("mode must be in octal or symbolic form"))?;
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

    /// The number of a user or group. In check mode an earlier task may be about to add an unknown one.
    fn id(
        &self,
        name: Option<&str>,
        find: impl Fn(&str) -> Option<u32>,
        target: &DiskPath,
        complaint: &str,
    ) -> Step<Option<u32>> {
        let Some(name) = name else { return Ok(None) };
        match name.parse().ok().or_else(|| find(name)) {
            None if self.check_mode => Ok(Some(u32::MAX)),
            None => Err(target.failure(format!("{complaint} {name}"))),
            id => Ok(id),
        }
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
