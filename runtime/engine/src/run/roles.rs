//! Finds roles, and expands them after their dependencies.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Map, Result, Text, Value};

use super::expand::{Expansion, target};
use super::frame::{Frame, Lineage, Node, Placed, RoleInstance, RoleVariables, full_role_name};
use super::scope::TaskScope;
use crate::model::{Action, Keywords, RoleFiles, RoleUse, Step, as_syntax_error};
use crate::{Engine, expand_path, normalize_path};

/// How the error ends for a role that may be in a collection which this machine lacks.
pub(crate) const NOT_INSTALLED: &str = "is not installed";

impl RoleVariables {
    pub(super) fn combine(&mut self, upper: &Self, engine: &Engine) {
        engine.combine(&mut self.defaults, &upper.defaults);
        engine.combine(&mut self.vars, &upper.vars);
    }
}

/// How a role came to be used.
#[derive(Default)]
struct Request<'a> {
    files: RoleFiles,
    /// For `include_role` and `import_role`: the task's `vars`.
    task_vars: Option<&'a Map>,
    allow_duplicates: Option<bool>,
    skip_validation: bool,
    /// The roles that depend on this one, outermost first.
    dependents: &'a [(Text, PathBuf)],
}

impl Expansion<'_> {
    /// Expands an entry of a play's `roles`.
    pub(super) fn listed_role(&mut self, usage: &RoleUse, frame: &Frame, nodes: &mut Vec<Node>) -> Result<()> {
        let role = self.role(usage, Request::default(), frame.clone(), &Lineage::default(), nodes)?;
        self.listed_roles.push((role, self.run.engine.settings.private_role_vars != Some(true)));
        Ok(())
    }

    /// Expands an `include_role` or `import_role`, whose arguments are evaluated.
    pub(super) fn included_role(
        &mut self,
        placed: &Placed,
        args: &Map,
        frame: Frame,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let file = |key: &str| args.get(key).filter(|name| !name.is_none()).map(Value::to_text);
        let flag = |key: &str| args.get(key).and_then(Value::as_option_bool);
        let request = Request {
            files: RoleFiles {
                tasks: file("tasks_from"),
                vars: file("vars_from"),
                defaults: file("defaults_from"),
                handlers: file("handlers_from"),
            },
            task_vars: Some(&placed.task.keywords.vars),
            allow_duplicates: Some(flag("allow_duplicates").unwrap_or(true)),
            skip_validation: flag("rolespec_validate") == Some(false),
            dependents: &[],
        };
        let parents = placed.frame.role.as_ref().map(|role| role.lineage.clone()).unwrap_or_default();
        let mut frame = frame;
        if placed.frame.role.is_some() {
            frame.include_params.insert(
                "ansible_parent_role_names",
                Value::from_iter(parents.roles.iter().map(|(name, _)| name.clone())),
            );
            frame
                .include_params
                .insert("ansible_parent_role_paths", Value::from_iter(parents.roles.iter().map(|(_, path)| &**path)));
        }
        let outer_handlers = std::mem::take(&mut self.handlers);
        let role =
            self.role(&RoleUse::named(target(args), &placed.task.info.location), request, frame, &parents, nodes);
        self.included_handlers.extend(std::mem::replace(&mut self.handlers, outer_handlers));
        let is_private =
            self.run.engine.settings.private_role_vars.unwrap_or(placed.task.action == Action::IncludeRole);
        self.included_roles.push((role?, flag("public").unwrap_or(!is_private)));
        Ok(())
    }

    fn role(
        &mut self,
        usage: &RoleUse,
        request: Request<'_>,
        mut frame: Frame,
        parents: &Lineage,
        nodes: &mut Vec<Node>,
    ) -> Result<Rc<RoleInstance>> {
        let engine = self.run.engine;
        let here = |error: Error| error.at(&usage.location);
        let (name, collection, path) =
            self.find_role(&self.role_name(usage, &frame).map_err(here)?, &frame, parents).map_err(here)?;
        if let Some(start) = request.dependents.iter().position(|(_, dependent)| *dependent == path) {
            let cycle: Vec<&str> =
                request.dependents[start..].iter().map(|(name, _)| name.as_str()).chain([name.as_str()]).collect();
            return Err(here(Error::new(
                ErrorKind::File,
                format!("the role dependencies form a cycle: {}", cycle.join(" -> ")),
            )));
        }
        // No rescue catches a file that the role lacks. To the linter it is a missing file like any other.
        let role = engine.role(&path, &request.files).map_err(|error| match error.kind() {
            ErrorKind::File if self.run.faults.is_none() => here(as_syntax_error(&error)),
            _ => here(error),
        })?;
        if role.has_plugins {
            self.plugin_folders.push(role.path.clone());
        }
        frame.keywords.extend(&Keywords { vars: Map::new(), ..usage.keywords.clone() });
        frame.keywords.collections.splice(0..0, collection.iter().chain(&role.meta.collections).cloned());
        frame.role_params.update(&usage.params);

        let own = RoleVariables { defaults: role.defaults.clone(), vars: role.vars.clone() };
        let mut lineage = parents.clone();
        engine.combine(&mut lineage.variables.vars, &usage.keywords.vars);
        lineage.variables.combine(&own, engine);
        lineage.roles.insert(0, (full_role_name(collection.as_ref(), &name), role.path.clone()));

        let dependents = [request.dependents, &[(name.clone(), path)]].concat();
        let (mut exports, mut dependency_names) = (RoleVariables::default(), Vec::new());
        for dependency in &role.meta.dependencies {
            let request = Request { dependents: &dependents, ..Request::default() };
            let dependency = self.role(dependency, request, frame.clone(), &lineage, nodes)?;
            exports.combine(&dependency.exports, engine);
            dependency_names.extend(dependency.dependency_names.iter().cloned().chain([dependency.full_name()]));
        }
        // A parent's defaults beat a dependency's, but its vars do not.
        let mut variables = RoleVariables { defaults: exports.defaults.clone(), vars: parents.variables.vars.clone() };
        variables.combine(
            &RoleVariables { defaults: parents.variables.defaults.clone(), vars: exports.vars.clone() },
            engine,
        );
        variables.combine(&own, engine);
        engine.combine(&mut variables.vars, &usage.keywords.vars);
        exports.combine(&own, engine);

        let Keywords { when, tags, vars, .. } = usage.keywords.clone();
        let instance = Rc::new(RoleInstance {
            identity: vec![
                usage.params.clone().into(),
                when.into(),
                tags.into(),
                vars.into(),
                request.task_vars.cloned().into(),
            ]
            .into(),
            allow_duplicates: request.allow_duplicates.unwrap_or(role.meta.allow_duplicates),
            has_run_a_task: Cell::new(false),
            uuid: OnceCell::new(),
            role,
            name,
            collection,
            lineage,
            variables,
            exports,
            dependency_names,
        });
        frame.role = Some(instance.clone());
        let mut validation = instance.role.validation.clone().filter(|_| !request.skip_validation);
        if let Some(task) = validation.as_mut().filter(|_| !usage.params.is_empty()) {
            Arc::make_mut(task).args.insert("provided_arguments", usage.params.clone());
        }
        self.role_contents(&instance, frame, validation.map(Step::Task), nodes)?;
        Ok(instance)
    }

    fn role_contents(
        &mut self,
        instance: &Rc<RoleInstance>,
        frame: Frame,
        validation: Option<Step>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let role = &instance.role;
        if !role.handlers.is_empty() {
            self.handler_blocks(&role.handlers, frame.clone().in_folder(role.path.join("handlers").into()))?;
        }
        let entry = role.path.join("tasks").join(role.files.tasks.as_deref().unwrap_or("main"));
        let frame = Rc::new(frame.in_folder(entry.parent().unwrap_or(&role.path).into()));
        let mut body = Vec::new();
        self.steps(validation.as_slice(), &frame, &mut body)?;
        self.steps(&role.tasks, &frame, &mut body)?;
        nodes.push(Node::Role { role: instance.clone(), body: body.into() });
        Ok(())
    }

    fn role_name(&self, usage: &RoleUse, frame: &Frame) -> Result<Text> {
        if !usage.name.needs_templating() {
            return Ok(usage.name.to_text());
        }
        let anchor = Placed::implicit("", "", Map::new(), &Rc::new(frame.clone()), &usage.location);
        Ok(TaskScope::new(self.run, &anchor).without_facts().template(&usage.name)?.to_text())
    }

    /// A role's short name, collection and folder.
    fn find_role(&self, name: &Text, frame: &Frame, parents: &Lineage) -> Result<(Text, Option<Text>, PathBuf)> {
        let play = &frame.play;
        // Past the collection, each dot is a folder.
        let second_dot = name.match_indices('.').nth(1).filter(|_| !name.contains('/'));
        let qualified = second_dot.map(|(at, _)| (&name[..at], &name[at + 1..]));
        let searched = frame.keywords.collections.iter().map(|collection| (collection.as_str(), name.as_str()));
        for (collection, short) in qualified.into_iter().chain(searched.filter(|_| !name.contains('/'))) {
            let (namespace, package) = collection.split_once('.').unwrap_or_default();
            let relative: PathBuf =
                ["ansible_collections", namespace, package, "roles", &short.replace('.', "/")].iter().collect();
            if let Some(path) = play.collection_roots.iter().map(|root| root.join(&relative)).find(|path| path.is_dir())
            {
                return Ok((short.rsplit('.').next().unwrap_or(short).into(), Some(collection.into()), path));
            }
        }
        let beside_parents = parents.roles.iter().filter_map(|(_, path)| path.parent()).map(Path::to_path_buf);
        let folders: Vec<PathBuf> =
            play.roles_path.iter().cloned().chain(beside_parents).chain([play.project_dir.to_path_buf()]).collect();
        let as_path = expand_path(name);
        let last = self.run.engine.settings.last_roles_folder.iter().map(|folder| folder.join(&as_path));
        let candidates = folders.iter().map(|folder| folder.join(&as_path)).chain([as_path.clone()]).chain(last);
        let Some(path) = candidates.map(|path| normalize_path(&path)).find(|path| path.is_dir()) else {
            let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
            let named = qualified.map(|(collection, _)| collection.into()).filter(|name: &Text| play.lacks(name));
            let absent = named.or_else(|| frame.absent_collection(&Keywords::default()));
            let reason = absent.map(|name| format!("; the collection {name} {NOT_INSTALLED}")).unwrap_or_default();
            return Err(Error::new(
                ErrorKind::File,
                format!("the role '{name}' was not found in {}{reason}", folders.join(":")),
            ));
        };
        let short = if as_path.is_absolute() {
            path.file_name().unwrap_or_default().to_string_lossy().as_ref().into()
        } else {
            name.clone()
        };
        // Ansible follows links to a role, so `..` in its files leads out of its real folder.
        Ok((short, collection_of(&path), path.canonicalize().unwrap_or(path)))
    }
}

/// The collection whose folder holds `path`, if one does.
pub(super) fn collection_of(path: &Path) -> Option<Text> {
    let mut below = path.iter().skip_while(|part| *part != "ansible_collections").skip(1);
    Some(format!("{}.{}", below.next()?.to_str()?, below.next()?.to_str()?).into())
}

#[cfg(test)]
mod tests {
    use crate::{Engine, Entry, Registry, Settings};

    #[test]
    fn a_role_with_no_playbook_prefers_the_roles_beside_it() {
        let home = tempfile::tempdir().unwrap();
        let files = [("own/app", "- import_role: {name: common}"), ("own/common", "[]"), ("other/common", "[broken")];
        for (role, tasks) in files.map(|(role, tasks)| (home.path().join(role).join("tasks"), tasks)) {
            std::fs::create_dir_all(&role).unwrap();
            std::fs::write(role.join("main.yml"), tasks).unwrap();
        }
        let settings = Settings { roles_path: vec![home.path().join("other")], ..Settings::default() };
        Engine::new(settings, Registry::with_builtins()).load(&Entry::Role(home.path().join("own/app"))).unwrap();
    }
}
