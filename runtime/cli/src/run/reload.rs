//! `--reload`: follows the roles' files, and serves each version of them that `check` finds no new error in.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rolecall_engine::lint::{Finding, Severity};
use rolecall_engine::{Engine, RunOptions};
use rolecall_operator::Handle;
use rolecall_operator::watches::Watch;
use tracing::{error, info, warn};

use crate::check::Report;
use crate::terminal::{short_path, shorten};

/// Short enough to feel instant. Looking, unlike inotify, also works on the mounts of containers and virtual machines.
const INTERVAL: Duration = Duration::from_millis(200);
/// The folders of a role that hold its source. A run may write in the others.
const SOURCE_FOLDERS: &str = "tasks handlers templates files defaults vars meta library action_plugins filter_plugins \
    test_plugins lookup_plugins module_utils";

/// For each file, what tells one version from the next.
type Stamps = BTreeMap<PathBuf, (u64, i64, i64)>;

pub(super) struct Reloader {
    new_engine: Box<dyn Fn() -> anyhow::Result<Engine> + Send>,
    options: RunOptions,
    watches: Vec<Watch>,
    watches_file: PathBuf,
    /// The files and folders to follow: all that any version so far has reached.
    followed: BTreeSet<PathBuf>,
    /// The errors of the version that is being served, which therefore do not hold the next one back.
    tolerated: Vec<Finding>,
    stamps: Stamps,
}

fn log(finding: &Finding) {
    let place = format!("{}:{}", short_path(&finding.location.file), finding.location.line);
    error!("{place}: {}", shorten(&finding.message));
}

impl Reloader {
    /// Pins `engine`'s files as they are now. It needs a stack of [`Engine::STACK_SIZE`].
    pub(super) fn new(
        engine: &Engine,
        new_engine: impl Fn() -> anyhow::Result<Engine> + Send + 'static,
        config: &rolecall_operator::Config,
        watches_file: &Path,
    ) -> Self {
        let mut reloader = Self {
            new_engine: Box::new(new_engine),
            options: config.base_options.clone(),
            watches: config.watches.clone(),
            watches_file: watches_file.into(),
            followed: [watches_file.into()].into_iter().chain(engine.settings().config_file.clone()).collect(),
            tolerated: Vec::new(),
            stamps: Stamps::new(),
        };
        reloader.tolerated = reloader.errors_of(engine);
        reloader.tolerated.iter().for_each(log);
        reloader.stamps = reloader.look();
        reloader
    }

    /// Has `engine` read and pin all that it can reach, follows that too, and gives what is wrong with it.
    fn errors_of(&mut self, engine: &Engine) -> Vec<Finding> {
        let Report { findings, files, roles, .. } = Report::of(engine, &self.options, &self.watches, &[]);
        // What lies elsewhere is there because a run wrote it, and the next run will write it again.
        let home = rolecall_engine::normalize_path(Path::new("."));
        let is_source = |path: &Path| path.starts_with(&home) || roles.iter().any(|role| path.starts_with(role));
        engine.pin(is_source);
        let places = findings.iter().map(|finding| finding.location.file.to_path_buf());
        self.followed.extend(files.into_iter().chain(places).filter(|file| is_source(file) && file.is_file()));
        let entries = self.watches.iter().map(|watch| match &watch.entry {
            rolecall_engine::Entry::Role(path) | rolecall_engine::Entry::Playbook(path) => path,
        });
        for path in roles.iter().chain(entries) {
            self.followed.extend(SOURCE_FOLDERS.split(' ').map(|folder| path.join(folder)));
            self.followed.extend(path.is_file().then(|| path.clone()));
        }
        findings.into_iter().filter(|finding| finding.severity == Severity::Error).collect()
    }

    fn look(&self) -> Stamps {
        let is_source = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with(['.', '#']) || name.ends_with('~') || name == "__pycache__")
        };
        let walk = |path| walkdir::WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_source).flatten();
        let stamp = |entry: walkdir::DirEntry| {
            let metadata = entry.path().metadata().ok().filter(|metadata| metadata.is_file())?;
            Some((entry.into_path(), (metadata.size(), metadata.mtime(), metadata.mtime_nsec())))
        };
        self.followed.iter().flat_map(walk).filter_map(stamp).collect()
    }

    /// Follows the files on a thread of its own, for as long as the process lives.
    pub(super) fn start(mut self, operator: Handle) -> std::io::Result<()> {
        info!(files = self.stamps.len(), "Following the roles for edits");
        let follow = move || {
            let mut last = self.stamps.clone();
            loop {
                std::thread::sleep(INTERVAL);
                let now = self.look();
                // An editor or a checkout may not have finished until two looks agree.
                if now != self.stamps && now == last {
                    self.reload(&now, &operator);
                }
                last = now;
            }
        };
        std::thread::Builder::new().name("reload".into()).stack_size(Engine::STACK_SIZE).spawn(follow).map(drop)
    }

    fn reload(&mut self, now: &Stamps, operator: &Handle) {
        let edited: BTreeSet<&PathBuf> = now.keys().chain(self.stamps.keys()).collect();
        let mut edited: Vec<PathBuf> =
            edited.into_iter().filter(|path| now.get(*path) != self.stamps.get(*path)).cloned().collect();
        if edited.contains(&self.watches_file) {
            warn!("{} has changed, which takes a restart", short_path(&self.watches_file));
            edited.retain(|path| *path != self.watches_file);
        }
        let outcome = (!edited.is_empty()).then(|| (self.new_engine)().map(|engine| (self.errors_of(&engine), engine)));
        // Files that have only now been reached are no edit, but one made during the check is.
        self.stamps = self.look().into_iter().chain(now.clone()).collect();
        let is_new = |error: &&Finding| {
            !self.tolerated.iter().any(|old| old.message == error.message && old.location.file == error.location.file)
        };
        match outcome {
            None => return,
            Some(Err(cause)) => error!("{cause:#}"),
            Some(Ok((errors, _))) if errors.iter().any(|error| is_new(&error)) => {
                errors.iter().filter(is_new).for_each(log)
            }
            Some(Ok((errors, engine))) => {
                let files: Vec<String> = edited.iter().map(|path| short_path(path)).collect();
                info!(files = files.join(","), "Reloaded the roles; running every object again");
                self.tolerated = errors;
                return operator.replace_engine(engine);
            }
        }
        warn!("The edit is not served; the last good version still is");
    }
}
