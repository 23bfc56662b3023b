//! Places steps in their frames, and fills in what they import.
//!
//! Expanding changes nothing in the run, so that looking ahead can do it too. [`Run::adopt`] applies its effects.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Map, Result, Text, Value};

use super::Run;
use super::frame::{Frame, Node, Placed, PlayScope, RoleInstance};
use super::scope::TaskScope;
use crate::model::{Action, Block, Step, Task, as_syntax_error};
use crate::{ArgSpec, Engine, expand_path, normalize_path};

/// How deep files and roles may nest. Real operators stay under 10; a file that includes itself to retry needs more.
const MAX_DEPTH: usize = 256;
/// How many tasks one play or one include may expand to. The largest public operator has about 600.
const MAX_TASKS: usize = 1_000_000;

/// One expansion, and what it found that outlasts its tasks.
pub(crate) struct Expansion<'a> {
    pub(super) run: &'a Run<'a>,
    /// The entries of a play's `roles`, each with whether it is public.
    pub(super) listed_roles: Vec<(Rc<RoleInstance>, bool)>,
    /// The same for the roles that tasks import or include.
    pub(super) included_roles: Vec<(Rc<RoleInstance>, bool)>,
    /// The handlers of the role that is being expanded, or of the listed ones.
    pub(super) handlers: Vec<Node>,
    /// The handlers of the roles that tasks import or include, which come after the play's own.
    pub(super) included_handlers: Vec<Node>,
    pub(super) plugin_folders: Vec<Arc<Path>>,
    tasks: usize,
}

impl<'a> Expansion<'a> {
    pub(crate) fn new(run: &'a Run<'a>) -> Self {
        Self {
            run,
            listed_roles: Vec::new(),
            included_roles: Vec::new(),
            handlers: Vec::new(),
            included_handlers: Vec::new(),
            plugin_folders: Vec::new(),
            tasks: 0,
        }
    }

    pub(super) fn list(&mut self, steps: &[Step], frame: &Rc<Frame>) -> Result<Rc<[Node]>> {
        let mut nodes = Vec::with_capacity(steps.len());
        self.steps(steps, frame, &mut nodes)?;
        Ok(nodes.into())
    }

    /// Expands handlers into blocks. Those that stand in none share one with their neighbours.
    pub(super) fn handler_blocks(&mut self, steps: &[Step], frame: Frame) -> Result<()> {
        let frame = Rc::new(Frame { is_handler: true, ..frame });
        for block in steps.chunk_by(|one, next| matches!((one, next), (Step::Task(_), Step::Task(_)))) {
            let body = self.list(block, &frame)?;
            self.handlers.push(Node::Block { body, rescue: Rc::default(), always: Rc::default() });
        }
        Ok(())
    }

    pub(super) fn steps(&mut self, steps: &[Step], frame: &Rc<Frame>, nodes: &mut Vec<Node>) -> Result<()> {
        if frame.file_folders.len() > MAX_DEPTH {
            return Err(Error::limit(format!(
                "files and roles nest deeper than the include depth limit of {MAX_DEPTH}"
            )));
        }
        for step in steps {
            self.tasks += 1;
            if self.tasks > MAX_TASKS {
                return Err(Error::limit(format!("the imports and includes here pass the limit of {MAX_TASKS} tasks")));
            }
            match step {
                Step::Task(task) => {
                    let placed = Placed { task: task.clone(), frame: frame.clone() };
                    self.run.tolerate(self.task(placed, nodes).map_err(|error| error.at(&task.info.location)))?;
                }
                Step::Block(block) => {
                    let inner = Rc::new(frame.within(&block.keywords));
                    if frame.is_handler {
                        // Ansible takes only the body of a block for handlers.
                        self.run.tolerate(refuse_inner_block(block))?;
                        self.steps(&block.body, &inner, nodes)?;
                    } else if block.rescue.is_empty() && block.always.is_empty() {
                        self.steps(&block.body, &inner, nodes)?;
                    } else {
                        let (body, rescue) = (self.list(&block.body, &inner)?, self.list(&block.rescue, &inner)?);
                        nodes.push(Node::Block { body, rescue, always: self.list(&block.always, &inner)? });
                    }
                }
            }
        }
        Ok(())
    }

    fn task(&mut self, placed: Placed, nodes: &mut Vec<Node>) -> Result<()> {
        let task = &placed.task;
        check_place(task, &placed.frame)?;
        let is_import = match task.action {
            Action::ImportTasks | Action::ImportRole => true,
            Action::Include => task.looping.is_none() && !placed.frame.is_dynamic && !target(&task.args).is_template(),
            _ => false,
        };
        if !is_import {
            nodes.push(Node::Task(placed));
            return Ok(());
        }
        let args = self.import_arguments(&placed)?;
        let frame = placed.frame.within(&task.keywords);
        if task.action == Action::ImportRole {
            self.included_role(&placed, &args, frame, nodes)
        } else {
            self.file(
                &find_task_file(&target(&args), &placed.frame, true, self.run.engine)?,
                Engine::imported_file,
                frame,
                nodes,
            )
        }
    }

    /// The arguments of an import, which see no fact but the variables of the roles that were imported before it.
    fn import_arguments(&self, placed: &Placed) -> Result<Map> {
        let public = &placed.frame.play.public;
        let adopted = public.borrow().variables.clone();
        if placed.task.args.values().any(Value::needs_templating) {
            for (role, _) in self.included_roles.iter().filter(|(_, is_public)| *is_public) {
                public.borrow_mut().variables.combine(&role.exports, self.run.engine);
            }
        }
        let args = TaskScope::new(self.run, placed).without_facts().inclusion_arguments();
        public.borrow_mut().variables = adopted;
        args.map_err(|error| match error.kind() {
            ErrorKind::Undefined => as_syntax_error(&error)
                .map_message(|cause| format!("{cause}; an import is read before any fact is set")),
            _ => error,
        })
    }

    /// Expands what a dynamic include loads, for one item of its loop.
    pub(crate) fn inclusion(
        &mut self,
        placed: &Placed,
        args: &Map,
        loop_variables: &Map,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let task = &placed.task;
        let mut frame = Frame { is_dynamic: true, ..placed.frame.within(&task.applied()?) };
        frame.keywords.collections.extend_from_slice(&task.keywords.collections);
        frame.include_params.update(&task.keywords.vars);
        frame.include_params.update(loop_variables);
        frame.loop_variables.update(loop_variables);
        if task.action == Action::IncludeRole {
            self.included_role(placed, args, frame, nodes)
        } else {
            self.file(
                &find_task_file(&target(args), &placed.frame, false, self.run.engine)?,
                Engine::task_file,
                frame,
                nodes,
            )
        }
    }

    fn file(
        &mut self,
        path: &Path,
        read: fn(&Engine, &Path) -> Result<Arc<[Step]>>,
        frame: Frame,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let frame = frame.in_folder(path.parent().unwrap_or(path).into());
        self.run.trust.inspect(path, self.run.engine);
        self.steps(&read(self.run.engine, path)?, &Rc::new(frame), nodes)
    }
}

fn refuse_inner_block(block: &Block) -> Result<()> {
    match block.body.iter().chain(&block.rescue).chain(&block.always).find(|step| matches!(step, Step::Block(_))) {
        Some(Step::Block(inner)) => {
            Err(Error::syntax("a block inside a block cannot be a handler").at(&inner.location))
        }
        _ => Ok(()),
    }
}

/// Refuses what only a handler may do, what no handler may, and what needs a role around it.
fn check_place(task: &Task, frame: &Frame) -> Result<()> {
    let ends_role = task.action == Action::Meta && target(&task.args).trim() == "end_role";
    if frame.is_handler && ends_role {
        Err(Error::syntax("end_role cannot be a handler"))
    } else if frame.is_handler && matches!(task.action, Action::IncludeRole | Action::ImportRole) {
        Err(Error::syntax(format!("{} cannot be a handler", task.info.action)))
    } else if ends_role && frame.role.is_none() {
        Err(Error::syntax("end_role is outside any role"))
    } else if !frame.is_handler && task.controls.contains("listen") {
        Err(Error::syntax("'listen' is a keyword for handlers only"))
    } else {
        Ok(())
    }
}

/// The file or role that an include's arguments name.
pub(crate) fn target(args: &Map) -> Text {
    args.get(ArgSpec::FREE_FORM).map(Value::to_text).unwrap_or_default()
}

/// An import looks beside the including files first. So does an include, but in a role only after the role's folders.
fn find_task_file(name: &str, frame: &Frame, is_import: bool, engine: &Engine) -> Result<PathBuf> {
    let (base, project) = (&frame.play.base_dir, &frame.play.project_dir);
    let subfolder = if frame.is_handler { "handlers" } else { "tasks" };
    let beside = frame.file_folders.iter().map(|folder| folder.to_path_buf());
    let in_role = frame.role.iter().flat_map(|role| {
        let role = &role.role.path;
        [role.join(subfolder), role.join("tasks"), role.to_path_buf(), base.join(subfolder)]
    });
    let in_role = in_role.chain([base.to_path_buf()]);
    let in_project = [project.join(subfolder), project.to_path_buf()].into_iter().filter(|_| base != project);
    let folders: Vec<PathBuf> = if is_import || frame.role.is_none() {
        beside.chain(in_role).chain(in_project).collect()
    } else {
        in_role.chain(beside).chain(in_project).collect()
    };
    let name = if name.starts_with('~') { expand_path(name) } else { name.into() };
    folders
        .iter()
        .map(|folder| normalize_path(&folder.join(&name)))
        .find(|path| path.is_file() || engine.files.is_pinned(path))
        .ok_or_else(|| {
            let first = folders.first().map_or(name.clone(), |folder| folder.join(&name));
            Error::new(ErrorKind::File, format!("Could not find or access '{}'", first.display()))
        })
}

impl Run<'_> {
    /// Makes the roles and plugins that an expansion found part of the run, and gives back its handlers.
    pub(crate) fn adopt(&self, expansion: Expansion<'_>, play: &PlayScope) -> Vec<Node> {
        let mut folders = self.plugin_folders.borrow_mut();
        for folder in expansion.plugin_folders {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        let mut public = play.public.borrow_mut();
        for (role, is_public) in expansion.listed_roles.into_iter().chain(expansion.included_roles) {
            if is_public {
                public.variables.combine(&role.exports, self.engine);
            }
            public.names.push(role.full_name());
            public.dependency_names.extend(role.dependency_names.iter().cloned());
        }
        let mut handlers = expansion.handlers;
        handlers.extend(expansion.included_handlers);
        handlers
    }
}
