//! The collections and roles that a build installs, beside those that the roles need.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rolecall_engine::lint::shell::Call;
use rolecall_engine::lint::{Finding, ForeignUse, Violation};
use rolecall_engine::{Provider, REQUIREMENTS_FILES, Requirement};
use rolecall_template::{Location, Value};

use super::additions::{Additions, pip_packages};
use crate::check::rules::{LegacyPlugin, MissingCollection};
use crate::dockerfile::Stage;
use crate::image::SlimCollection;
use crate::project;

/// The options of ansible-galaxy that take a value, beside the requirements file.
const VALUED_OPTIONS: [&str; 8] =
    ["-p", "--collections-path", "--roles-path", "-s", "--server", "--timeout", "--token", "--api-key"];
const FILE_OPTIONS: [&str; 3] = ["-r", "--requirements-file", "--role-file"];
/// Collections that are usually had only as another's dependency.
const DEPENDENCIES: [(&str, &str); 2] = [("community.aws", "amazon.aws"), ("ansible.netcommon", "ansible.utils")];

/// What one call of `ansible-galaxy`, or a requirements file, asks for.
#[derive(Default)]
pub(super) struct Request {
    pub(super) collections: Vec<String>,
    pub(super) roles: Vec<String>,
    pub(super) needs_git: bool,
    /// A requirements file that is none of the project's.
    pub(super) unknown_file: Option<String>,
    /// Whether it asks for more than could be named.
    is_open: bool,
}

impl Request {
    /// What the project's own requirements file lists.
    pub(super) fn of_project() -> Self {
        let mut request = Self::default();
        let files = REQUIREMENTS_FILES.map(Path::new);
        files.iter().filter(|file| file.exists()).for_each(|file| request.add_file(file, true, true));
        request
    }

    /// What `call` installs, if it is an `ansible-galaxy install`.
    pub(super) fn of_call(call: &Call, additions: &Additions) -> Option<Self> {
        let verb = call.words.iter().position(|word| word == "install").filter(|_| call.name() == "ansible-galaxy")?;
        let has = |noun: &str| call.words[..verb].iter().any(|word| word == noun);
        let (mut request, mut words) = (Self::default(), call.words[verb + 1..].iter());
        while let Some(word) = words.next() {
            let (option, value) = word.split_once('=').map_or((&**word, None), |(option, value)| (option, Some(value)));
            let is_cluster = word.starts_with('-') && !word.starts_with("--");
            if FILE_OPTIONS.contains(&option) || (is_cluster && word.ends_with('r')) {
                let path = value.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
                // A mount, or another stage, may bring the project's own.
                let same_name = || Path::new(path).file_name().map(PathBuf::from).filter(|file| file.is_file());
                match additions.source_of(path).or_else(same_name) {
                    Some(file) => request.add_file(&file, !has("role"), !has("collection")),
                    None => (request.is_open, request.unknown_file) = (true, Some(path.into())),
                }
            } else if VALUED_OPTIONS.contains(&word.as_str()) {
                words.next();
            } else if !word.starts_with('-') {
                request.add(&word.as_str().into(), has("collection"));
            }
        }
        Some(request)
    }

    fn add_file(&mut self, path: &Path, wants_collections: bool, wants_roles: bool) {
        let Ok(documents) = project::documents(path) else { return self.is_open = true };
        for file in &documents {
            let collections = file.get("collections").filter(|_| wants_collections).and_then(Value::as_list);
            collections.into_iter().flatten().for_each(|entry| self.add(entry, true));
            // The oldest form of the file is a bare list of roles.
            let roles = file.get("roles").or(Some(file)).filter(|_| wants_roles).and_then(Value::as_list);
            roles.into_iter().flatten().for_each(|entry| self.add(entry, false));
        }
    }

    fn add(&mut self, entry: &Value, is_collection: bool) {
        let text = |keys: [&str; 2]| keys.iter().find_map(|key| entry.get(key)).unwrap_or(entry).to_string();
        let source = text(["src", "name"]);
        self.needs_git |= source.starts_with("git+") || source.starts_with("git@") || text(["type", "scm"]) == "git";
        if is_collection {
            let name = Requirement::of(entry).collection;
            // A repository or a folder need not be named after its collection.
            let is_guess = source.contains('$') || (source.contains('/') && !source.ends_with(".tar.gz"));
            self.is_open |= is_guess && SlimCollection::of(&name).is_none();
            self.collections.push(name);
        } else {
            self.roles.push(text(["name", "src"]));
        }
    }
}

/// The collections that the image will have.
pub(super) struct Installed {
    names: HashSet<String>,
    is_open: bool,
    /// The folders with `ansible_collections` that count.
    roots: Vec<PathBuf>,
    has_dockerfile: bool,
    required: Vec<String>,
}

impl Installed {
    /// Without a Dockerfile, those in `roots` and those that the project requires stand for them.
    pub(super) fn new(has_dockerfile: bool, roots: &[PathBuf]) -> Self {
        let (own, required) = (["collections", "playbooks/collections"].map(PathBuf::from), Request::of_project());
        let roots = roots.iter().filter(|_| !has_dockerfile).cloned().chain(own).collect();
        let mut installed = Self { names: HashSet::new(), is_open: false, roots, has_dockerfile, required: Vec::new() };
        if !has_dockerfile {
            installed.add(&required);
        }
        Self { required: required.collections, ..installed }
    }

    pub(super) fn add(&mut self, request: &Request) {
        self.is_open |= request.is_open;
        self.names.extend(request.collections.iter().filter(|name| SlimCollection::of(name).is_none()).cloned());
    }

    /// Takes in the ways that `stage` may get collections without `ansible-galaxy`.
    pub(super) fn add_others(&mut self, stage: &Stage) {
        let mut packages = stage.runs.iter().flat_map(|run| &run.calls).flat_map(pip_packages);
        self.is_open |= packages.any(|package| package.split(['=', '~', '<', '>']).next() == Some("ansible"))
            || stage
                .copies
                .iter()
                .any(|copied| copied.destination.contains("collections") && !copied.source.ends_with("ml"));
    }

    fn has(&self, collection: &str) -> bool {
        let folder = Path::new("ansible_collections").join(collection.replace('.', "/"));
        self.is_open
            || self.names.contains(collection)
            || (SlimCollection::of(collection).is_some() && self.required.iter().any(|name| name == collection))
            || DEPENDENCIES.iter().any(|(user, used)| *used == collection && self.names.contains(*user))
            || self.roots.iter().any(|root| root.join(&folder).is_dir())
    }

    fn is_in_doubt(&self) -> bool {
        !self.has_dockerfile || !self.names.is_empty()
    }

    /// What to say if nothing installs `collection`, which `user` is in.
    pub(super) fn of_collection(&self, collection: &str, user: String, location: &Location) -> Option<Finding> {
        let is_required = self.required.iter().any(|name| name == collection);
        let finding = MissingCollection { collection: collection.into(), user, is_required }.at(location.clone());
        (!self.has(collection)).then(|| finding.doubtful_if(self.is_in_doubt()))
    }

    /// What to say if the image will not have `plugin`.
    pub(super) fn of_plugin(&self, plugin: String, used: &ForeignUse) -> Option<Finding> {
        let legacy = |collection| LegacyPlugin { plugin: plugin.clone(), collection }.at(used.location.clone());
        match &used.provider {
            _ if used.absent_collections.iter().any(|collection| self.has(collection)) => None,
            Some(Provider::Removed) => Some(legacy(None)),
            Some(Provider::Redirect(collection)) if self.has(collection) => None,
            Some(Provider::Redirect(name)) => Some(legacy(Some(name.to_string())).doubtful_if(self.is_in_doubt())),
            Some(Provider::Collection(name)) => self.of_collection(name, format!("the {plugin}"), &used.location),
            None => self.of_collection(used.absent_collections.first()?, format!("the {plugin}"), &used.location),
        }
    }
}
