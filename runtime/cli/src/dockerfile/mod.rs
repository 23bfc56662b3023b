//! An operator's Dockerfile: what its stages stand on, run and copy, and the settings that it gives the roles.

mod read;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rolecall_engine::lint::shell::Call;
use rolecall_engine::{Settings, normalize_path};
use rolecall_template::{Location, wildcard};
use tempfile::TempDir;

/// Where an image has the project.
pub const IMAGE_HOME: &str = "/opt/ansible";
/// Where the SDK's layouts, new and old, keep it.
const PLACES: [&str; 4] = ["Dockerfile", "Containerfile", "build/Dockerfile", "build/Containerfile"];

/// Folders that every image has, so that a `COPY` to one needs no `/` at the end.
const FOLDERS: [&str; 7] = [IMAGE_HOME, "/etc", "/etc/ansible", "/licenses", "/opt", "/tmp", "/usr/local"];

/// A Dockerfile, as far as it can be read.
pub struct Dockerfile {
    pub path: Arc<Path>,
    lines: Vec<String>,
    /// The stages before the last.
    pub earlier: Vec<Stage>,
    /// The stage that makes the image.
    pub last: Stage,
    /// The line at which reading stopped, and why.
    pub fault: Option<(u32, String)>,
}

/// One stage, with all that it takes over from a stage that it stands on.
#[derive(Clone, Default)]
pub struct Stage {
    name: Option<String>,
    /// The image at the bottom.
    pub base: String,
    pub runs: Vec<Run>,
    pub copies: Vec<Copied>,
    /// What `ENV` sets, in order.
    pub environment: Vec<(String, String)>,
    /// Each `USER` without its group, and its line.
    pub users: Vec<(String, u32)>,
    /// The last `ENTRYPOINT`.
    pub entry_point: Option<Run>,
    /// The words of `ENTRYPOINT` and `CMD`, each with its line.
    pub command: Vec<(String, u32)>,
    folder: PathBuf,
    /// The text that may hold a setting: that of each `RUN`, and of files written in place.
    texts: Vec<String>,
}

/// A `RUN`.
#[derive(Clone)]
pub struct Run {
    pub calls: Vec<Call>,
    pub lines: RangeInclusive<u32>,
}

/// One source of a `COPY` or `ADD`.
#[derive(Clone)]
pub struct Copied {
    pub source: String,
    /// An absolute path, with a `/` at the end if it is written as a folder.
    pub destination: String,
    /// Whether it comes from the project, and not from another stage or image.
    pub is_own: bool,
}

impl Stage {
    /// Whether a `RUN`, or a file that is written in place, has `word` in it.
    pub fn mentions(&self, word: &str) -> bool {
        self.texts.iter().any(|text| text.contains(word))
    }
}

impl Copied {
    /// Each file of the project that it copies, with its path in the image.
    pub fn files(&self) -> Vec<(PathBuf, PathBuf)> {
        let (target, mut files) = (Path::new(&self.destination), Vec::new());
        let pattern = self.source.trim_start_matches('/');
        for source in wildcard::expand(Path::new("."), pattern).iter().filter(|_| self.is_own) {
            let source = normalize_path(source);
            for file in walkdir::WalkDir::new(&source).follow_links(true).into_iter().flatten() {
                let place = match file.path().strip_prefix(&source) {
                    _ if file.file_type().is_dir() => continue,
                    Ok(below) if file.depth() > 0 => target.join(below),
                    _ if self.is_into_folder() => target.join(file.file_name()),
                    _ => target.into(),
                };
                files.push((file.into_path(), place));
            }
        }
        files
    }

    fn is_into_folder(&self) -> bool {
        self.destination.ends_with('/') || self.destination.ends_with("/bin") || FOLDERS.contains(&&*self.destination)
    }
}

impl Dockerfile {
    /// Reads the one that is named, or else the working folder's if it has one.
    pub fn find(named: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let Some(path) = named.or(PLACES.iter().map(Path::new).find(|path| path.is_file())) else { return Ok(None) };
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(read::parse(&String::from_utf8_lossy(&bytes), normalize_path(path).into())))
    }

    /// The first `word` in `lines`, or else their start.
    pub fn locate(&self, lines: RangeInclusive<u32>, word: &str) -> Location {
        let is_letter = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
        let found = lines.clone().find_map(|number| {
            let line = self.lines.get(number as usize - 1).filter(|line| !line.trim_start().starts_with('#'))?;
            let stands_alone =
                |at: &usize| !line[..*at].ends_with(is_letter) && !line[at + word.len()..].starts_with(is_letter);
            let at = line.match_indices(word).map(|(at, _)| at).find(stands_alone).filter(|_| !word.is_empty())?;
            Some((number, line[..at].chars().count() as u32 + 1))
        });
        let (line, column) = found.unwrap_or((*lines.start(), 0));
        Location { file: self.path.clone(), line, column }
    }

    /// The variables that the image has from `ENV`. A later one beats an earlier one of its name.
    pub fn environment(&self) -> &[(String, String)] {
        &self.last.environment
    }

    /// The value that `ENV` gives the variable `name`.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment().iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Turns on the Jinja extensions, native types and merging that it sets, with `ENV` or in an `ansible.cfg`.
    pub fn add_settings(&self, settings: &mut Settings) {
        let sets = |key: &str, values: &[&str]| {
            let lines = self.last.texts.iter().flat_map(|text| text.lines());
            let lines = lines.filter(|line| !line.trim_start().starts_with('#')).map(str::to_lowercase);
            let written = lines.filter_map(|line| Some(line.split_once(key)?.1.to_owned()));
            let variable = self.variable(&format!("ANSIBLE_{}", key.to_uppercase())).map(str::to_lowercase);
            written
                .chain(variable)
                .any(|rest| rest.split(['=', '"', '\'', ',', ' ', '\\']).any(|it| values.contains(&it)))
        };
        settings.template.do_statement |= sets("jinja2_extensions", &["jinja2.ext.do"]);
        settings.template.loop_controls |= sets("jinja2_extensions", &["jinja2.ext.loopcontrols"]);
        settings.template.native_types |= sets("jinja2_native", &["true", "yes", "1"]);
        settings.merge_hashes |= sets("hash_behaviour", &["merge"]);
    }

    /// A folder with links to the project's files, each where a `COPY` puts it in the image's home.
    pub fn lay_out_home(&self) -> std::io::Result<TempDir> {
        let home = TempDir::new()?;
        for (file, place) in self.last.copies.iter().flat_map(Copied::files) {
            let Ok(inside) = place.strip_prefix(IMAGE_HOME) else { continue };
            let link = home.path().join(inside);
            std::fs::create_dir_all(link.parent().unwrap_or(home.path()))?;
            // A later copy replaces an earlier one.
            drop(std::fs::remove_file(&link));
            std::os::unix::fs::symlink(file, link)?;
        }
        Ok(home)
    }
}
