//! `file` and `tempfile`.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use rolecall_template::{Map, Value, map};

use crate::builtin::disk::{Attributes, DiskPath, FileState, with_file_params};
use crate::builtin::support::{OrFail, Step, fail, process};
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, module};

const TIME_FORMAT: &str = "%Y%m%d%H%M.%S";

pub(super) fn file() -> impl Module {
    let spec = with_file_params([
        Param::path("path").aliases(&["dest", "name"]).required(),
        Param::str("state").choices(&["absent", "directory", "file", "hard", "link", "touch"]),
        Param::path("src"),
        Param::bool("recurse"),
        Param::bool("force"),
        Param::bool("follow").default(true),
        Param::str("modification_time"),
        Param::str("modification_time_format").default(TIME_FORMAT),
        Param::str("access_time"),
        Param::str("access_time_format").default(TIME_FORMAT),
    ]);
    module(spec.check_mode(), run)
}

pub(super) fn effects(args: &Args) -> Effects {
    Effects::WRITES_FILES.with_if(args.may_be("state", "absent"), Effects::DELETES_OR_SCALES)
}

pub(super) fn tempfile() -> impl Module {
    let spec = ArgSpec::new([
        Param::str("state").choices(&["file", "directory"]).default("file"),
        Param::path("path"),
        Param::str("prefix").default("ansible."),
        Param::str("suffix").default(""),
    ]);
    module(spec, |args, context| {
        /// As in Python's `tempfile`.
        const RANDOM_CHARACTERS: usize = 8;
        let folder =
            args.str("path").map(Into::into).or_else(|| process::variable("TMPDIR", context.task_environment()));
        let folder =
            folder.map_or_else(std::env::temp_dir, |path| crate::normalize_path(&context.base_dir().join(path)));
        let mut builder = tempfile::Builder::new();
        builder.prefix(args.str("prefix").unwrap_or_default()).suffix(args.str("suffix").unwrap_or_default());
        builder.rand_bytes(RANDOM_CHARACTERS).disable_cleanup(true);
        let made = if args.str("state") == Some("file") {
            builder.tempfile_in(&folder).map(|file| file.path().to_owned())
        } else {
            builder
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(&folder)
                .map(|made| made.path().to_owned())
        };
        let path = made.or_fail(format_args!("cannot make a temporary file in {}", folder.display()))?;
        Ok(DiskPath::absolute(path).described("path", map! { "changed" => true }))
    })
}

/// Puts the link that `make` makes in the place of `target`, in one step.
pub(super) fn replace_by_link(target: &DiskPath, make: impl FnMut(&Path) -> io::Result<()>) -> Step<()> {
    let link = tempfile::Builder::new().make_in(target.parent().path, make).or_fail("Error while linking")?;
    if target.state() == FileState::Directory {
        fs::remove_dir(&target.path).or_fail("Error while replacing")?;
    }
    link.into_temp_path().persist(&target.path).or_fail("Error while replacing")
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let mut target = DiskPath::of(args, "path", context);
    let source = args.str("src").filter(|source| !source.is_empty());
    if let Some(name) = source.and_then(|source| Path::new(source).file_name())
        && !matches!(args.str("state"), Some("link" | "absent"))
        && target.path.is_dir()
    {
        target = target.join(name);
    }
    let state = args.str("state").unwrap_or(match target.state() {
        FileState::Absent if args.flag("recurse") => "directory",
        FileState::Absent => "file",
        present => present.name(),
    });
    if args.flag("recurse") && state != "directory" {
        return Err(target.failure("recurse option requires state to be 'directory'"));
    }
    if source.is_some() && !matches!(state, "link" | "hard") {
        return Err(target.failure("src option requires state to be 'link' or 'hard'"));
    }
    if args.flag("follow") && matches!(state, "file" | "directory") {
        target = target.followed();
    }

    let mut diff = map! { "before" => map! { "path" => &target }, "after" => map! { "path" => &target } };
    if target.state().name() != state {
        diff.child_mut("before").insert("state", target.state().name());
        diff.child_mut("after").insert("state", state);
    }
    let times = [time(args, "access_time", state)?, time(args, "modification_time", state)?];
    let mut work = Work { args, context, attributes: Attributes::new(args, context)?, times, diff, changed: false };
    let (key, result) = match state {
        "absent" => ("path", work.remove(&target)?),
        "directory" => ("path", work.directory(&target)?),
        "touch" => ("dest", work.touch(&target)?),
        "link" => ("dest", work.symbolic_link(&target, source)?),
        "hard" => ("dest", work.hard_link(&target, source)?),
        _ => ("path", work.existing_file(&target)?),
    };
    Ok(target.described(key, result.with("changed", work.changed).with("diff", work.diff)))
}

fn time(args: &Args, name: &str, state: &str) -> Step<TimeSpec> {
    let format = args.str(&format!("{name}_format")).unwrap_or(TIME_FORMAT);
    match args.str(name).unwrap_or(if state == "touch" { "now" } else { "preserve" }) {
        "preserve" => Ok(TimeSpec::UTIME_OMIT),
        "now" => Ok(TimeSpec::UTIME_NOW),
        text => jiff::civil::DateTime::strptime(format, text)
            .and_then(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()))
            .map(|time| TimeSpec::new(time.timestamp().as_second(), 0))
            .or_fail(format_args!("Error while obtaining timestamp for time {text} using format {format}")),
    }
}

struct Work<'a> {
    args: &'a Args,
    context: &'a Context<'a>,
    attributes: Attributes<'a>,
    /// Of access and of modification.
    times: [TimeSpec; 2],
    diff: Map,
    changed: bool,
}

impl Work<'_> {
    /// Notes a change, and makes it unless in check mode.
    fn change(&mut self, make: impl FnOnce() -> Step<()>) -> Step<()> {
        self.changed = true;
        if self.context.check_mode() { Ok(()) } else { make() }
    }

    /// Sets the attributes and times of `target`.
    fn settle(&mut self, target: &DiskPath) -> Step<Map> {
        self.changed |= self.attributes.apply_noting(target, &mut self.diff)?;
        let [access, modification] = self.times;
        if let Ok(found) = target.path.metadata()
            && [(access, found.atime(), found.atime_nsec()), (modification, found.mtime(), found.mtime_nsec())]
                .iter()
                .any(|(wanted, seconds, nanos)| {
                    ![TimeSpec::UTIME_OMIT, TimeSpec::new(*seconds, *nanos)].contains(wanted)
                })
        {
            self.change(|| {
                utimensat(AT_FDCWD, &target.path, &access, &modification, UtimensatFlags::FollowSymlink)
                    .or_fail("Error while updating modification or access time")
            })?;
        }
        Ok(Map::new())
    }

    fn remove(&mut self, target: &DiskPath) -> ModuleResult {
        let gone = |removed: io::Result<()>| match removed {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.or_fail(format_args!("cannot remove {target}")),
        };
        match target.state() {
            FileState::Absent => {}
            FileState::Directory => self.change(|| gone(fs::remove_dir_all(&target.path)))?,
            _ => self.change(|| gone(fs::remove_file(&target.path)))?,
        }
        Ok(map! { "state" => "absent" })
    }

    fn existing_file(&mut self, target: &DiskPath) -> ModuleResult {
        match target.state() {
            FileState::File | FileState::Hard => self.settle(target),
            other => {
                let failure = target.failure(format!("file ({target}) is {}, cannot continue", other.name()));
                Err(failure.with("state", other.name()))
            }
        }
    }

    fn touch(&mut self, target: &DiskPath) -> ModuleResult {
        if target.state() == FileState::Absent {
            self.change(|| {
                let made = fs::OpenOptions::new().create(true).append(true).open(&target.path);
                made.map(drop).map_err(|cause| target.failure(format!("Error, could not touch target: {cause}")))
            })?;
        }
        self.settle(&self.followed(target))
    }

    fn followed(&self, target: &DiskPath) -> DiskPath {
        if self.args.flag("follow") { target.followed() } else { target.clone() }
    }

    fn directory(&mut self, target: &DiskPath) -> ModuleResult {
        match target.state() {
            FileState::Absent => self.changed |= self.attributes.create_folders(&target.path)?,
            FileState::Directory => {}
            other => return Err(target.failure(format!("{target} already exists as a {}", other.name()))),
        }
        self.settle(target)?;
        if self.args.flag("recurse") && target.path.exists() {
            let diff = self.diff.clone();
            for entry in walkdir::WalkDir::new(&target.path).min_depth(1).follow_links(self.args.flag("follow")) {
                self.context.control().check()?;
                let inner = match entry {
                    Ok(entry) => DiskPath::absolute(entry.into_path()),
                    Err(error) if error.path().is_some_and(Path::is_symlink) => continue,
                    Err(error) => return fail(format!("cannot read {target}: {error}")),
                };
                self.settle(&self.followed(&inner))?;
            }
            self.diff = diff;
        }
        Ok(Map::new())
    }

    fn symbolic_link(&mut self, target: &DiskPath, source: Option<&str>) -> ModuleResult {
        let current = target.path.read_link().ok();
        let Some(source) = source.map(Path::new).or(current.as_deref()) else {
            return Err(target.failure("src is required for creating new symlinks"));
        };
        let state = target.state();
        let resolved = if state == FileState::Directory { target.join(source) } else { target.parent().join(source) };
        let forced = self.args.flag("force");
        let refusal = match state {
            _ if !forced && self.args.get("src").is_some() && !resolved.path.exists() => Some(format!(
                "src file does not exist, use \"force=yes\" if you really want to create the link: {resolved}"
            )),
            FileState::Directory | FileState::File | FileState::Hard if !forced => {
                Some(format!("refusing to convert from {} to symlink for {target}", state.name()))
            }
            FileState::Directory if target.path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) => {
                Some(format!("the directory {target} is not empty, refusing to convert it"))
            }
            _ => None,
        };
        if let Some(message) = refusal {
            let failure = target.failure(message);
            return Err(if resolved.path.exists() { failure } else { failure.with("src", source) });
        }
        if current.as_deref().map(Path::as_os_str) != Some(source.as_os_str()) {
            self.change(|| replace_by_link(target, |path| symlink(source, path)))?;
        }
        if target.path.exists() || !self.args.flag("follow") {
            self.settle(&self.followed(target))?;
        }
        Ok(map! { "src" => source })
    }

    fn hard_link(&mut self, target: &DiskPath, source: Option<&str>) -> ModuleResult {
        let state = target.state();
        let Some(source) = source.map(|source| DiskPath::new(source, self.context)) else {
            return match state {
                FileState::Hard => Ok(self.settle(target)?.with("src", Value::None)),
                _ => Err(target.failure("src is required for creating new hardlinks")),
            };
        };
        let identity = |path: &Path| path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()));
        if !source.path.exists() {
            return Err(ModuleError::Failed(
                target.described("dest", map! { "msg" => "src does not exist", "src" => &source }),
            ));
        }
        if identity(&source.path) != identity(&target.path) {
            match state {
                FileState::Hard if !self.args.flag("force") => {
                    return Err(target.failure("Cannot link, different hard link exists at destination"));
                }
                FileState::File | FileState::Directory if !self.args.flag("force") => {
                    return Err(target.failure(format!("Cannot link, {} exists at destination", state.name())));
                }
                _ => self.change(|| replace_by_link(target, |path| fs::hard_link(&source.path, path)))?,
            }
        }
        Ok(self.settle(target)?.with("src", &source))
    }
}
