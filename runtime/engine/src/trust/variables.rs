//! The rights of variable files that lie outside the operator's roles, playbooks and collections.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};
use rolecall_template::{Environment, Map, Origin, Result, Scope, Text, Value, analysis};

use super::{Trust, marks};
use crate::{Engine, Site, normalize_path};

/// Defaults refer to each other only a few levels deep, so more than this is a cycle.
const MAX_REFERENCE_DEPTH: usize = 8;

impl Trust {
    /// Whether the variable `name` was loaded from outside or holds a vault file, so that a spec's text may not read it.
    pub(crate) fn is_from_outside(&self, name: &str) -> bool {
        self.outside.borrow().contains_key(name)
    }

    /// Notes that `variables` are kept under `name`.
    pub(crate) fn note_nesting(&self, name: &Value, variables: &Map, engine: &Engine) {
        let is_private = |inner: &str| self.is_from_outside(inner) || engine.files.vaulted_names.read().contains(inner);
        if variables.keys().any(|inner| is_private(&inner.to_text())) {
            self.outside.borrow_mut().insert(name.to_text(), Map::new());
        }
    }

    /// The `value` of the variable `name`. If it is from outside, it may read the other variables of its file, which a
    /// spec may not. That is judged at each read, since a fact or another file may take over their names.
    pub(crate) fn with_siblings(&self, name: &str, value: Value, variables: &Variables<'_>) -> Value {
        if value.origin() != Origin::Spec || !value.needs_templating() {
            return value;
        }
        let file = self.outside.borrow().get(name).cloned().unwrap_or_default();
        match file.get(name) {
            Some(written) if variables.is_from(&file, name) => variables.limited(written, &file),
            _ => value,
        }
    }
}

/// A task's variables as they stand.
pub(crate) struct Variables<'a> {
    pub(crate) environment: &'a Environment,
    pub(crate) scope: &'a dyn Scope,
    pub(crate) assigned: &'a dyn Fn(&str) -> Option<Value>,
}

impl Variables<'_> {
    fn is_from(&self, file: &Map, name: &str) -> bool {
        let loaded = file.get(name).map(|written| written.marked(Origin::Spec));
        loaded.zip((self.assigned)(name)).is_some_and(|(loaded, now)| loaded == now && loaded.origin() == now.origin())
    }

    /// `value` with a spec's rights, but for the text that only joins variables of its `file` and public ones.
    fn limited(&self, value: &Value, file: &Map) -> Value {
        let may_read = |name: &Text| self.is_from(file, name) || self.is_public(name, MAX_REFERENCE_DEPTH);
        let joins_siblings =
            |names: Vec<Text>| names.iter().any(|name| file.contains(name)) && names.iter().all(may_read);
        match value {
            Value::Text(_) if self.reads(value).is_some_and(joins_siblings) => value.clone(),
            Value::Map(map) => map
                .iter()
                .map(|(key, item)| (key.marked(Origin::Spec), self.limited(item, file)))
                .collect::<Map>()
                .into(),
            Value::List(_) | Value::Tuple(_) => value.map_items(|item| self.limited(item, file)),
            _ => value.marked(Origin::Spec),
        }
    }

    /// Whether the variable `name` is public, and made of nothing else.
    fn is_public(&self, name: &str, depth: usize) -> bool {
        let are_public = |names: Vec<Text>| names.iter().all(|name| depth > 0 && self.is_public(name, depth - 1));
        self.scope.is_public(name)
            && (self.assigned)(name).is_none_or(|value| self.reads(&value).is_some_and(are_public))
    }

    /// The variables that the templates in `value` read with a role's rights, if they do no more than compute.
    fn reads(&self, value: &Value) -> Option<Vec<Text>> {
        let of_all = |items: Vec<&Value>| {
            Some(items.into_iter().map(|item| self.reads(item)).collect::<Option<Vec<_>>>()?.concat())
        };
        match value {
            Value::Text(text) if text.origin() == Origin::Role && text.is_template() => {
                let found = analysis::of_text(self.environment, text).ok()?;
                (!found.impure && found.lookups.is_empty() && found.includes.is_empty())
                    .then(|| found.variables.iter().map(|variable| variable.name.clone()).collect())
            }
            Value::Map(map) => of_all(map.iter().flat_map(|(key, item)| [key, item]).collect()),
            Value::List(items) | Value::Tuple(items) => of_all(items.iter().collect()),
            _ => Some(Vec::new()),
        }
    }
}

impl Site<'_> {
    /// The variables in a file that a task or play names, with the rights that its place and its past allow.
    pub(crate) fn variables_file(&self, path: &Path, read: fn(&Engine, &Path) -> Result<Map>) -> Result<Map> {
        self.trust.inspect(path, self.engine);
        let variables = read(self.engine, path)?;
        if self.trust.spec_origin == Origin::Role || self.engine.is_in_project(path) {
            return Ok(variables);
        }
        let names = variables.keys().map(Value::to_text).filter(|name| !self.options.extra_vars.contains(name));
        self.trust.outside.borrow_mut().extend(names.map(|name| (name, variables.clone())));
        // Programs drop their state into the working folder itself, which is the image's HOME.
        let is_in_image = self.engine.came_with_image(path) && path.parent() != Some(&working_folder());
        Ok(if is_in_image || !is_writable(path) { variables } else { variables.marked(Origin::Spec) })
    }
}

fn working_folder() -> PathBuf {
    normalize_path(Path::new("."))
}

impl Engine {
    /// Whether `path` is among the roles, playbooks and collections that the operator came with.
    fn is_in_project(&self, path: &Path) -> bool {
        let home = working_folder();
        let usual = ["roles", "playbooks", "collections"].map(|name| home.join(name));
        let playbooks = self.files.playbooks.paths();
        // A playbook in the working folder does not vouch for all that is written there later.
        let beside_playbooks = playbooks.iter().filter_map(|playbook| playbook.parent());
        let beside_playbooks = beside_playbooks.filter(|folder| *folder != home || self.came_with_image(path));
        let roles = self.files.roles.read();
        let configured = self.settings.roles_path.iter().chain(&self.settings.collections_path);
        let folders = configured.chain(&usual).chain(roles.keys().map(|(role, _)| role)).map(PathBuf::as_path);
        folders.chain(beside_playbooks).any(|folder| path.starts_with(folder))
    }

    /// Whether the file is below the working folder, on no volume, and older than this process. A container starts
    /// from its image, so no run can have written it.
    fn came_with_image(&self, path: &Path) -> bool {
        let (Ok(path), home) = (path.canonicalize(), working_folder()) else { return false };
        // On an overlay, only folders are sure to name the same device.
        let device = |folder: &Path| folder.metadata().ok().map(|folder| folder.dev());
        path.starts_with(&home)
            && path.parent().and_then(device) == device(&home)
            && marks::changed_at(&path).is_some_and(|time| time < self.started)
    }
}

/// Whether this process could have written the file. Its owner can always make it writable again.
fn is_writable(path: &Path) -> bool {
    match access(path, AccessFlags::W_OK) {
        Ok(()) => true,
        Err(nix::errno::Errno::EROFS) => false,
        Err(_) => path.metadata().is_ok_and(|file| file.uid() == geteuid().as_raw()),
    }
}
