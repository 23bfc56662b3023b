//! The rights of variable files that lie outside the operator's roles, playbooks and collections.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};
use rolecall_template::{Map, Origin, Result, Scope, Value, analysis};

use super::Trust;
use crate::{Engine, Site, normalize_path};

impl Trust {
    /// Whether the variable `name` was loaded from outside, so that a spec's text may not read it.
    pub(crate) fn is_from_outside(&self, name: &str) -> bool {
        self.outside_names.borrow().iter().any(|outside| outside.as_str() == name)
    }

    /// Notes that `variables` are kept under `name`.
    pub(crate) fn note_nesting(&self, name: &Value, variables: &Map) {
        if variables.keys().any(|inner| self.is_from_outside(&inner.to_text())) {
            self.outside_names.borrow_mut().insert(name.to_text());
        }
    }
}

impl Site<'_> {
    /// The variables in a file that a task or play names, with the rights that its place and its past allow.
    pub(crate) fn variables_file(&self, path: &Path, scope: &dyn Scope) -> Result<Map> {
        self.trust.inspect(path, self.engine);
        let variables = self.engine.variables_file(path)?;
        if self.trust.spec_origin == Origin::Role || self.engine.is_in_project(path) {
            return Ok(variables);
        }
        let names = variables.keys().map(Value::to_text).filter(|name| !self.options.extra_vars.contains(name));
        self.trust.outside_names.borrow_mut().extend(names);
        if !is_writable(path) {
            return Ok(variables);
        }
        Ok(self.limited_map(&variables, &variables, scope))
    }

    fn limited_map(&self, map: &Map, siblings: &Map, scope: &dyn Scope) -> Map {
        map.iter().map(|(key, value)| (key.marked(Origin::Spec), self.limited(value, siblings, scope))).collect()
    }

    /// `value` with a spec's rights, except that it may read its `siblings`, which a spec may not.
    fn limited(&self, value: &Value, siblings: &Map, scope: &dyn Scope) -> Value {
        let only_joins_siblings = |found: analysis::Analysis| {
            let names = || found.variables.iter().map(|variable| &variable.name);
            !found.impure
                && found.lookups.is_empty()
                && found.includes.is_empty()
                && names().any(|name| siblings.contains(name))
                && names().all(|name| siblings.contains(name) || scope.is_public(name))
        };
        match value {
            Value::Text(text) if analysis::of_text(&self.engine.environment, text).is_ok_and(only_joins_siblings) => {
                value.clone()
            }
            Value::Map(map) if value.needs_templating() => self.limited_map(map, siblings, scope).into(),
            Value::List(_) | Value::Tuple(_) if value.needs_templating() => {
                value.map_items(|item| self.limited(item, siblings, scope))
            }
            _ => value.marked(Origin::Spec),
        }
    }
}

impl Engine {
    /// Whether `path` is among the roles, playbooks and collections that the operator came with.
    fn is_in_project(&self, path: &Path) -> bool {
        let usual = ["roles", "playbooks", "collections"].map(|name| normalize_path(Path::new(name)));
        let playbooks = self.files.playbooks.paths();
        let roles = self.files.roles.read();
        let configured = self.settings.roles_path.iter().chain(&self.settings.collections_path);
        let folders = configured.chain(&usual).chain(roles.keys().map(|(role, _)| role)).map(PathBuf::as_path);
        folders.chain(playbooks.iter().filter_map(|playbook| playbook.parent())).any(|folder| path.starts_with(folder))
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
