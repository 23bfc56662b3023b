//! The programs that a Dockerfile adds to its base, as far as its steps show them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rolecall_engine::lint::shell::{self, Call};
use rolecall_engine::normalize_path;

use crate::dockerfile::{Copied, IMAGE_HOME, Stage};
use crate::image::Image;

const PACKAGE_MANAGERS: [&str; 7] = ["dnf", "yum", "microdnf", "rpm", "apt", "apt-get", "apk"];
/// Programs that no package brings along unnamed, each with the words that its package or download is known by.
const WELL_KNOWN: [(&str, &str); 13] = [
    ("git helm jq kustomize rsync unzip wget yq", ""),
    ("kubectl", "kubernetes openshift"),
    ("oc", "openshift"),
    ("psql pg_dump pg_dumpall pg_restore pg_isready", "postgresql"),
    ("mysql mysqldump mysqladmin", "mysql mariadb"),
    ("redis-cli", "redis"),
    ("htpasswd", "httpd"),
    ("keytool java", "java openjdk"),
    ("ssh ssh-keygen scp", "openssh git"),
    ("dig nslookup", "bind"),
    ("make gcc g++", "gcc Development build"),
    ("pip3.9 pip3.11", "python3 python39"),
    ("pip2 python2 pip3.6 python3.6 pip3.8 python3.8", "python2 python36 python38"),
];
/// Scripts may call each other in a circle.
const MAX_SCRIPT_DEPTH: usize = 4;

#[derive(Default)]
pub(super) struct Additions {
    /// The names of packages, and of files that are copied or fetched.
    names: HashSet<String>,
    /// The words in those names, and in the addresses that they come from.
    words: HashSet<String>,
    /// Whether a package or an archive may have brought programs that nothing names.
    pub(super) is_open: bool,
    /// The project's files in the image, by their names there.
    files: HashMap<String, Vec<(PathBuf, PathBuf)>>,
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// What `call` asks pip to install.
pub(super) fn pip_packages(call: &Call) -> &[String] {
    let is_pip = call.name().starts_with("pip") || call.arguments().starts_with(&["-m".into(), "pip".into()]);
    let verb = call.words.iter().position(|word| word == "install").filter(|_| is_pip);
    verb.map_or(&[], |verb| &call.words[verb + 1..])
}

impl Additions {
    /// What `stage` copies. Its steps are yet to be noted.
    pub(super) fn of_copies(stage: &Stage) -> Self {
        let mut additions = Self::default();
        let path = stage.environment.iter().rfind(|(name, _)| name == "PATH").map_or("", |(_, path)| path);
        for copied in &stage.copies {
            // A folder of charts may well be called `helm`.
            let is_folder = copied.source.ends_with('/') || Path::new(copied.source.trim_start_matches('/')).is_dir();
            let is_data = (copied.is_own && is_folder) || copied.destination.starts_with("/etc/");
            if !is_data {
                additions.names.extend([&copied.source, &copied.destination].map(|path| file_name(path).to_owned()));
            }
            if copied.destination.split('/').any(|part| part.ends_with("bin")) {
                additions.add(&copied.source);
                additions.is_open |= copied.source.contains(".tar") || copied.source.ends_with(".tgz");
                additions.is_open |=
                    !copied.is_own && (copied.source.ends_with(['/', '*']) || copied.source.ends_with("bin"));
            }
        }
        for (file, place) in stage.copies.iter().flat_map(Copied::files) {
            let name = place.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if place
                .parent()
                .is_some_and(|folder| folder.ends_with("bin") || path.split(':').any(|it| folder == Path::new(it)))
            {
                additions.names.insert(name.clone());
            }
            additions.files.entry(name).or_default().push((file, place));
        }
        additions
    }

    fn add(&mut self, name: &str) {
        self.names.insert(file_name(name).into());
        let words = name.split(|letter: char| !letter.is_alphanumeric());
        self.words.extend(words.flat_map(|word| [word, word.trim_end_matches(char::is_numeric)]).map(str::to_owned));
    }

    /// Takes in what `call` installs, fetches or makes.
    pub(super) fn note(&mut self, call: &Call) {
        let (name, mut operands) = (call.name(), call.arguments().iter().filter(|word| !word.starts_with('-')));
        let installs =
            |word: &String| matches!(&**word, "install" | "add") || word.starts_with("-i") || word.starts_with("-U");
        if PACKAGE_MANAGERS.contains(&name) && call.arguments().iter().any(installs) {
            for package in operands.filter(|word| !installs(word)) {
                self.is_open |= !Image::Full.has_program(package) && well_known(package).is_none();
                self.add(package);
            }
        } else if matches!(name, "curl" | "wget" | "tar" | "unzip") || !pip_packages(call).is_empty() {
            self.is_open |= !matches!(name, "curl" | "wget");
            operands.for_each(|operand| self.add(operand));
        } else if matches!(name, "cp" | "mv" | "ln" | "install" | "chmod" | "alternatives") {
            let is_folder = |path: &&String| path.ends_with('/') || path.ends_with("bin");
            let is_tree = name == "chmod" && call.arguments().iter().any(|word| word == "-R");
            let file = operands.rfind(|path| !is_folder(path)).filter(|path| !is_tree && !path.starts_with("/etc/"));
            self.names.extend(file.map(|path| file_name(path).to_owned()));
        } else if matches!(name, "sh" | "bash") && operands.next().is_none() {
            // It runs what was piped to it.
            self.is_open = true;
        }
    }

    /// Whether a step names `program` or its package.
    pub(super) fn names(&self, program: &str) -> bool {
        let is_spoken_of =
            |words: &str| words.split_whitespace().chain([program]).any(|word| self.words.contains(word));
        self.names.contains(program) || well_known(program).is_some_and(is_spoken_of)
    }

    /// Whether `program` may have come with something else.
    pub(super) fn may_hold(&self, program: &str) -> bool {
        self.is_open && well_known(program).is_none()
    }

    /// The project's file that is at `path` in the image, or that a task names by way of `role_path`.
    pub(super) fn source_of(&self, path: &str) -> Option<PathBuf> {
        let unknown = path.rfind(['$', '~']).and_then(|start| path[start..].split_once('/'));
        let known = unknown.map_or(path, |(_, rest)| rest).trim_start_matches("./");
        let mut same_name = self.files.get(file_name(path)).into_iter().flatten().rev();
        let copied = same_name.find(|(_, place)| place.ends_with(known)).map(|(source, _)| source.clone());
        copied.or_else(|| {
            let (path, project) = (Path::new(path), normalize_path(Path::new(".")));
            let inside = path.strip_prefix(&project).or(path.strip_prefix(IMAGE_HOME)).ok()?;
            Some(project.join(inside)).filter(|file| file.is_file())
        })
    }

    /// `call`, and the calls of the project's script that it starts, if it starts one.
    pub(super) fn with_scripts(&self, call: &Call) -> Vec<Call> {
        let (mut calls, mut start) = (vec![call.clone()], 0);
        for _ in 0..MAX_SCRIPT_DEPTH {
            let is_own = |call: &&Call| call.program().contains('/') || self.names.contains(call.name());
            let sources: BTreeSet<_> =
                calls[start..].iter().filter(is_own).filter_map(|it| self.source_of(it.program())).collect();
            start = calls.len();
            for text in sources.into_iter().filter_map(|source| std::fs::read_to_string(source).ok()) {
                let inner = shell::calls_of_file(&text).into_iter();
                calls.extend(inner.map(|it| Call { is_conditional: it.is_conditional || call.is_conditional, ..it }));
            }
        }
        calls
    }
}

pub(super) fn well_known(program: &str) -> Option<&'static str> {
    WELL_KNOWN.iter().find(|(programs, _)| programs.split(' ').any(|it| it == program)).map(|(_, words)| *words)
}
