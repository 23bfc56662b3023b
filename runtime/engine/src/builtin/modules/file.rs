//! `file`.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use rolecall_template::{Map, Value, map};

use crate::builtin::disk::{
    Attributes, DiskPath, FileState, ensure_symlink, path_diff, replace_by_link, with_file_params,
};
use crate::builtin::support::{OrFail, Step, fail, warned};
use crate::{Args, Context, Effects, Module, ModuleError, ModuleResult, Param, module};

const TIME_FORMAT: &str = "%Y%m%d%H%M.%S";
const TIMES_NOT_SET: &str = "Error while updating modification or access time";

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

    let mut diff = path_diff(&target);
    if target.state().name() != state {
        diff.child_mut("before").insert("state", target.state().name());
        diff.child_mut("after").insert("state", state);
    }
    let times = [time(args, "access_time", state)?, time(args, "modification_time", state)?];
    let attributes = Attributes::new(args, context)?;
    let warnings = if context.check_mode() && state != "absent" { attributes.unknown_names() } else { Vec::new() };
    let mut work = Work { args, context, attributes, times, diff, warnings, changed: false };
    let was_absent = target.state() == FileState::Absent;
    let (key, outcome) = match state {
        "absent" => ("path", work.remove(&target)),
        "directory" => ("path", work.directory(&target)),
        "touch" => ("dest", work.touch(&target)),
        "link" => ("dest", work.symbolic_link(&target, source)),
        "hard" => ("dest", work.hard_link(&target, source)),
        _ => ("path", work.existing_file(&target)),
    };
    let outcome = outcome.map(|mut result| {
        if !(was_absent && (state == "absent" || (state == "touch" && context.check_mode()))) {
            result.insert("diff", work.diff);
        }
        target.described(key, result.with("changed", work.changed))
    });
    warned(outcome, work.warnings)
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

/// The `directories` and `files` below `folder`.
fn content_of(folder: &DiskPath) -> Map {
    let entries = walkdir::WalkDir::new(&folder.path).min_depth(1).into_iter().flatten();
    let entries = entries.map(|entry| folder.join(entry.path().strip_prefix(&folder.path).unwrap_or(entry.path())));
    let (folders, files): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.path.is_dir());
    map! { "directories" => Value::from_iter(&folders), "files" => Value::from_iter(&files) }
}

struct Work<'a> {
    args: &'a Args,
    context: &'a Context<'a>,
    attributes: Attributes<'a>,
    /// Of access and of modification.
    times: [TimeSpec; 2],
    diff: Map,
    warnings: Vec<String>,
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
        if self.times == [TimeSpec::UTIME_OMIT; 2] || (self.context.check_mode() && !target.path.exists()) {
            return Ok(Map::new());
        }
        let found = target.path.metadata().or_fail(TIMES_NOT_SET)?;
        let current =
            [TimeSpec::new(found.atime(), found.atime_nsec()), TimeSpec::new(found.mtime(), found.mtime_nsec())];
        let seconds = |time: TimeSpec| time.tv_sec() as f64 + time.tv_nsec() as f64 * 1e-9;
        let mut differs = false;
        for ((name, wanted), current) in ["atime", "mtime"].into_iter().zip(self.times).zip(current) {
            if wanted != TimeSpec::UTIME_OMIT && wanted != current {
                let now = || jiff::Timestamp::now().as_duration().as_secs_f64();
                self.note(name, seconds(current), if wanted == TimeSpec::UTIME_NOW { now() } else { seconds(wanted) });
                differs = true;
            }
        }
        if differs {
            self.change(|| {
                utimensat(AT_FDCWD, &target.path, &access, &modification, UtimensatFlags::FollowSymlink)
                    .or_fail(TIMES_NOT_SET)
            })?;
        }
        Ok(Map::new())
    }

    fn note(&mut self, key: &str, before: impl Into<Value>, after: impl Into<Value>) {
        self.diff.child_mut("before").insert(key, before);
        self.diff.child_mut("after").insert(key, after);
    }

    fn remove(&mut self, target: &DiskPath) -> ModuleResult {
        let gone = |removed: io::Result<()>| match removed {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.or_fail(format_args!("cannot remove {target}")),
        };
        match target.state() {
            FileState::Absent => {}
            FileState::Directory => {
                // The list can be long, so it is made only where somebody may read it.
                if self.context.registers_result() || self.context.diff_mode() {
                    self.diff.child_mut("before").insert("path_content", content_of(target));
                }
                self.change(|| gone(fs::remove_dir_all(&target.path)))?;
            }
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
        if target.state() != FileState::Absent {
            return self.settle(&self.followed(target));
        }
        self.change(|| {
            let made = fs::OpenOptions::new().create(true).append(true).open(&target.path);
            made.map(drop).map_err(|cause| target.failure(format!("Error, could not touch target: {cause}")))
        })?;
        self.settle(target).inspect_err(|_| {
            // A file with the wrong owner or mode must not stay. The first failure is the one to report.
            let _ = fs::remove_file(&target.path);
        })
    }

    fn followed(&self, target: &DiskPath) -> DiskPath {
        if self.args.flag("follow") { target.followed() } else { target.clone() }
    }

    fn directory(&mut self, target: &DiskPath) -> ModuleResult {
        match target.state() {
            FileState::Absent => {
                // `settle` gives the last folder its attributes, and so notes them.
                self.attributes.create_folders(&target.parent().path)?;
                self.change(|| Attributes::default().create_folders(&target.path).map(drop))?;
            }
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
        if ensure_symlink(target, source, self.context.check_mode())? {
            self.changed = true;
            if let Some(current) = &current {
                self.note("src", current.as_path(), source);
            }
        }
        if target.path.exists() || !self.args.flag("follow") {
            self.settle(&self.followed(target))?;
        } else if !self.context.check_mode() {
            self.warnings.push(
                "Cannot set fs attributes on a non-existent symlink target. follow should be set to False to avoid this."
                    .into(),
            );
        }
        let is_named = self.args.get("src").is_some() || (self.args.flag("follow") && target.path.exists());
        Ok(map! { "src" => is_named.then_some(source) })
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
        let refuse =
            |message: &str| ModuleError::Failed(target.described("dest", map! { "msg" => message, "src" => &source }));
        if !source.path.exists() {
            return Err(refuse("src does not exist"));
        }
        let original = self.followed(&source);
        if identity(&original.path) != identity(&target.path) {
            match state {
                FileState::Hard if !self.args.flag("force") => {
                    return Err(refuse("Cannot link, different hard link exists at destination"));
                }
                FileState::File | FileState::Directory if !self.args.flag("force") => {
                    return Err(refuse(&format!("Cannot link, {} exists at destination", state.name())));
                }
                _ => self.change(|| replace_by_link(target, |path| fs::hard_link(&original.path, path)))?,
            }
        }
        Ok(self.settle(target)?.with("src", &source))
    }
}
