//! Keeps text from gaining rights by passing through a file.
//!
//! While a task that may write is under way, [`Trust`] follows what it reads of text that is not the role's own. If that
//! could be more than a name or a path ([`risk`]), the files that the task writes get a mark ([`marks`]), and whatever
//! is loaded from a marked file has a spec's rights at most.

mod marks;
mod risk;
mod variables;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rolecall_template::{Map, Origin, Result, Text, Value, wildcard};

use crate::model::builtin_name;
use crate::{Context, Effects, Engine, RunOptions, expand_path, normalize_path};
pub(crate) use marks::Marks;
use marks::Writing;
use risk::risk;
pub(crate) use variables::Variables;

/// The kernel stamps files from a clock that lags by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// The arguments that say where a module writes, and not what.
const DESTINATIONS: [&str; 2] = ["dest", "path"];
/// A command may change into the folders that it names. More than these are data, not places.
const MAX_COMMAND_FOLDERS: usize = 8;

/// What one run, or one `async` job, knows of the text that it writes.
pub(crate) struct Trust {
    /// The rights of a spec's text. With those of a role there is nothing to guard.
    spec_origin: Origin,
    /// While a task that may write is under way: the worst [`risk`] of what it has read.
    exposure: Cell<Option<Origin>>,
    writing: RefCell<Option<Arc<Writing>>>,
    /// When each process that was given such text ran. It may have written files that it does not name.
    processes: RefCell<Vec<(SystemTime, SystemTime, Origin)>>,
    /// When the latest call that may write ended, and the mark that it gives to the files that changed in its time.
    last_call: Cell<(Instant, Origin)>,
    /// The variables that came from files outside the project, which may be mounted Secrets, each with its file's.
    outside: RefCell<HashMap<Text, Map>>,
}

impl Trust {
    pub(crate) fn new(options: &RunOptions) -> Self {
        Self {
            spec_origin: options.spec_origin.unwrap_or(Origin::Role),
            exposure: Cell::new(None),
            writing: RefCell::default(),
            processes: RefCell::default(),
            last_call: Cell::new((Instant::now(), Origin::Role)),
            outside: RefCell::default(),
        }
    }

    /// The trust of a job that the task under way starts.
    pub(crate) fn for_job(&self) -> Self {
        Self {
            spec_origin: self.spec_origin,
            exposure: self.exposure.clone(),
            writing: RefCell::default(),
            processes: self.processes.clone(),
            last_call: self.last_call.clone(),
            outside: RefCell::default(),
        }
    }

    fn guards(&self, effects: Effects) -> bool {
        self.spec_origin != Origin::Role && effects.intersects(Effects::WRITES_FILES | Effects::PROCESS)
    }

    /// Evaluates the arguments of a module that may have `effects`, and from now on follows what its task reads.
    pub(crate) fn follow(&self, effects: Effects, evaluate: impl FnOnce() -> Result<Map>) -> Result<Map> {
        self.exposure.set(self.guards(effects).then_some(Origin::Role));
        // What was read for the destination alone, or left no trace in any argument, does not get into the file.
        evaluate().inspect(|args| self.exposure.set(self.exposure.get().map(|read| read.min(content_risk(args)))))
    }

    /// Notes that a template with the rights of `origin` is being rendered.
    pub(crate) fn note_template(&self, origin: Origin) {
        self.expose(|| origin);
    }

    /// Notes a variable, or the result of a lookup, that the task under way has read.
    pub(crate) fn note_read(&self, value: &Value) {
        self.expose(|| risk(value));
    }

    /// Notes a file that the task under way is about to read.
    pub(crate) fn note_file(&self, path: &Path, engine: &Engine) {
        self.inspect(path, engine);
        self.expose(|| engine.files.marks.get(path));
    }

    fn expose(&self, risk: impl FnOnce() -> Origin) {
        if let Some(exposure) = self.exposure.get().filter(|exposure| *exposure < self.spec_origin) {
            let exposure = exposure.max(risk()).min(self.spec_origin);
            self.exposure.set(Some(exposure));
            if let Some(call) = &*self.writing.borrow() {
                let mut origin = call.origin.lock();
                *origin = exposure.max(*origin);
            }
        }
    }

    /// Lets the files' clock move on from the call before, unless both give the same mark `by_time`.
    fn separate(&self, by_time: Origin) {
        let (ended, earlier) = self.last_call.get();
        if earlier != by_time {
            std::thread::sleep(CLOCK_TICK.saturating_sub(ended.elapsed()));
        }
    }

    /// Marks the file at `path`, which is about to be read, if one of this run's exposed processes wrote it.
    pub(crate) fn inspect(&self, path: &Path, engine: &Engine) {
        for (started, ended, origin) in self.processes.borrow().iter() {
            if marks::changed_at(path).is_some_and(|time| *started < time && time <= *ended) {
                engine.files.marks.set(path, *origin);
            }
        }
    }
}

fn content_risk(args: &Map) -> Origin {
    let content = args.iter().filter(|(name, _)| !name.as_str().is_some_and(|name| DESTINATIONS.contains(&name)));
    content.map(|(_, value)| risk(value)).max().unwrap_or(Origin::Role)
}

/// The paths that a process may mean by the words of its arguments and its environment.
fn named_paths(args: &Map, context: &Context<'_>) -> Vec<PathBuf> {
    let given = args.iter().filter(|(name, _)| name.as_str() != Some("stdin")).map(|(_, value)| value.to_string());
    let texts: Vec<String> = given.chain(context.task_environment().iter().map(|(_, value)| value.clone())).collect();
    let is_separator = |character: char| character.is_whitespace() || "\"'`<>|;&()[]=,".contains(character);
    let words = texts.iter().flat_map(|text| text.split(is_separator)).filter(|word| !word.is_empty());
    let words: indexmap::IndexSet<PathBuf> = words.map(expand_path).collect();
    let named = words.iter().map(|word| context.start_dir().join(word)).filter(|path| path.is_dir());
    let folders: Vec<PathBuf> =
        [context.start_dir().into()].into_iter().chain(named.take(MAX_COMMAND_FOLDERS)).collect();
    let matches = |folder: &Path, word: &Path| match word.to_str() {
        // Only the last part: a script's text must not set off a walk of the whole disk.
        Some(pattern) if pattern.contains('*') && !word.parent()?.to_str()?.contains(['*', '?']) => {
            Some(wildcard::expand(folder, pattern))
        }
        _ => None,
    };
    let meant = |folder: &Path, word: &Path| matches(folder, word).unwrap_or_else(|| vec![folder.join(word)]);
    let paths = folders.iter().flat_map(|folder| words.iter().flat_map(|word| meant(folder, word)));
    let paths = paths.map(|path| normalize_path(&path));
    paths.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

impl Context<'_> {
    /// The name that `template` gives its file where `dest` is a folder. Its exposure shows only as it renders, too late
    /// to tell its file from others by time.
    fn name_in_folder<'a>(&self, args: &'a Map) -> Option<&'a OsStr> {
        Path::new(args.get_str("src")?).file_name().filter(|_| builtin_name(&self.task().action) == "template")
    }

    /// Does `work`, a call with `effects` and `args`, and marks what it writes from text that is not the role's own.
    pub(crate) fn marking_writes<T>(&self, effects: Effects, args: &Map, work: impl FnOnce() -> T) -> T {
        let (trust, marks) = (self.site.trust, &self.engine().files.marks);
        if !trust.guards(effects) {
            return work();
        }
        let is_process = effects.contains(Effects::PROCESS);
        let path = |name: &str| {
            Some(normalize_path(&self.base_dir().join(args.get_str(name).filter(|path| !path.is_empty())?)))
        };
        let mut targets: Vec<PathBuf> = DESTINATIONS.into_iter().chain(["local_path"]).filter_map(path).collect();
        if let (Some(folder), Some(name)) = (targets.first_mut(), self.name_in_folder(args))
            && (folder.is_dir() || args.get_str("dest").is_some_and(|dest| dest.ends_with('/')))
        {
            folder.push(name);
        }
        let file =
            targets.first().filter(|_| effects.contains(Effects::WRITES_FILES) && effects != Effects::UNKNOWN).cloned();
        // A module that is given a `path` edits what is there, and one that is given a `dest` replaces it.
        let mut edited: Vec<PathBuf> = path("path").into_iter().collect();
        let found =
            args.get_str("src").filter(|name| !name.is_empty()).and_then(|name| self.find_file("files", name).ok());
        let named = if is_process { named_paths(args, self) } else { Vec::new() };
        if is_process {
            edited.extend(named.iter().filter(|path| !path.is_dir()).cloned());
            targets.extend(
                edited.iter().cloned().chain(self.options().work_dir.iter().map(|folder| folder.path().to_path_buf())),
            );
        }
        let sources: Vec<PathBuf> = path("src").into_iter().chain(found).collect();
        edited.iter().chain(&sources).for_each(|file| trust.inspect(file, self.engine()));
        let copied = sources.iter().map(|source| marks.within(source));
        let inherited = edited.iter().map(|file| marks.get(file)).chain(copied).max().unwrap_or(Origin::Role);
        // What comes out of a pod is its owner's.
        let fetched = if effects.contains(Effects::REMOTE_ACTION) && !is_process { Origin::Spec } else { Origin::Role };
        let given = trust.exposure.get().unwrap_or_else(|| content_risk(args));
        let origin = given.max(inherited).max(fetched).min(trust.spec_origin);

        // Only their times tell the files of a process, or those put into a folder, from those of the tasks around.
        let fills_folder = args.get("path").is_none() && file.as_deref().is_some_and(Path::is_dir);
        let by_time = if is_process || fills_folder { origin } else { Origin::Role };
        trust.separate(by_time);
        let since = SystemTime::now() - CLOCK_TICK;
        let call = Arc::new(Writing { file, targets, since, origin: origin.into() });
        let outer = trust.writing.replace(Some(call.clone()));
        let outcome = marks.during(&call, work);
        trust.writing.replace(outer);
        if is_process {
            // Any other folder may be the whole disk.
            let scratch = normalize_path(&std::env::temp_dir());
            let is_scratch = |path: &PathBuf| path.starts_with(&scratch) && *path != scratch && path.is_dir();
            marks.pass_to_copies(named.into_iter().filter(is_scratch), since);
        }
        if is_process && origin > Origin::Role {
            trust.processes.borrow_mut().push((since, SystemTime::now(), origin));
        }
        trust.last_call.set((Instant::now(), by_time));
        outcome
    }

    /// Does `work`, a call of a lookup with `effects`. What it gives counts as read, unless it has none.
    pub(crate) fn marking_lookup(
        &self,
        effects: Effects,
        terms: &[Value],
        work: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let trust = self.site.trust;
        if effects == Effects::NONE {
            return work();
        }
        // The lookup's own writes are judged by its terms alone.
        let exposure = trust.exposure.take();
        let args = Map::new().with("terms", terms.iter().collect::<Value>());
        let found = self.marking_writes(effects & Effects::PROCESS, &args, work);
        trust.exposure.set(exposure);
        found.inspect(|found| found.iter().for_each(|value| trust.expose(|| risk(&value.marked(Origin::Data)))))
    }
}
