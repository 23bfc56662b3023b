//! Tasks in their places: the play, role, blocks and includes around each one.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Location, Map, Text, Value};

use crate::TaskInfo;
use crate::model::{Keywords, Role, Task};

/// What all tasks of a play share.
#[derive(Debug)]
pub(crate) struct PlayScope {
    pub(crate) name: Text,
    /// `playbook_dir`.
    pub(crate) base_dir: Arc<Path>,
    /// Where roles and collections are looked for, and files last of all. It differs from `base_dir` only where that is
    /// an object's own folder.
    pub(crate) project_dir: Arc<Path>,
    /// Where roles are looked for before the folders of the roles that use them.
    pub(crate) roles_path: Vec<PathBuf>,
    pub(crate) collection_roots: Vec<PathBuf>,
    pub(crate) location: Location,
    /// Whether `project_dir` is a playbook's, whose `group_vars` and `host_vars` count.
    pub(crate) has_playbook: bool,
    /// `group_vars`, `host_vars` and what the inventory gives.
    pub(crate) host_vars: RefCell<Map>,
    /// `vars`.
    pub(crate) own_vars: Map,
    /// `vars_files`, as written.
    pub(crate) vars_files: Vec<Value>,
    /// `vars`, and over them what `vars_files` hold.
    pub(crate) vars: RefCell<Map>,
    pub(crate) public: RefCell<PublicRoles>,
}

impl PlayScope {
    /// Whether `collection` is neither built in nor installed.
    pub(crate) fn lacks(&self, collection: &str) -> bool {
        let folder = Path::new("ansible_collections").join(collection.replace('.', "/"));
        crate::native_collection(collection).is_none()
            && !self.collection_roots.iter().any(|root| root.join(&folder).is_dir())
    }
}

/// What the play's roles show to all its tasks: their names, and the variables of the public ones.
#[derive(Debug, Default)]
pub(crate) struct PublicRoles {
    pub(crate) variables: RoleVariables,
    pub(crate) names: Vec<Text>,
    pub(crate) dependency_names: indexmap::IndexSet<Text>,
}

/// The two layers of variables that roles give.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoleVariables {
    pub(crate) defaults: Map,
    pub(crate) vars: Map,
}

/// What a role hands down to its dependencies, and to the roles that it includes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage {
    pub(crate) variables: RoleVariables,
    /// The name and folder of each role, innermost first.
    pub(crate) roles: Vec<(Text, Arc<Path>)>,
}

/// One use of a role.
#[derive(Debug)]
pub(crate) struct RoleInstance {
    pub(crate) role: Arc<Role>,
    /// Its name without its collection.
    pub(crate) name: Text,
    pub(crate) collection: Option<Text>,
    /// Its parameters and keywords. A role runs once for each different set of them.
    pub(crate) identity: Value,
    pub(crate) allow_duplicates: bool,
    pub(crate) lineage: Lineage,
    /// What its tasks see: its own variables over its parents' and its dependencies'.
    pub(crate) variables: RoleVariables,
    /// Its own and its dependencies' variables.
    pub(crate) exports: RoleVariables,
    pub(crate) dependency_names: Vec<Text>,
    pub(crate) has_run_a_task: Cell<bool>,
    /// `role_uuid`, made when it is first read.
    pub(crate) uuid: OnceCell<Text>,
}

impl RoleInstance {
    pub(crate) fn full_name(&self) -> Text {
        full_role_name(self.collection.as_ref(), &self.name)
    }
}

pub(crate) fn full_role_name(collection: Option<&Text>, name: &Text) -> Text {
    collection.map_or_else(|| name.clone(), |collection| format!("{collection}.{name}").into())
}

/// All that a task inherits.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(crate) play: Rc<PlayScope>,
    pub(crate) role: Option<Rc<RoleInstance>>,
    pub(crate) keywords: Keywords,
    pub(crate) role_params: Map,
    /// The variables of the dynamic includes around it, their loop variables too.
    pub(crate) include_params: Map,
    /// Only the loop variables among them.
    pub(crate) loop_variables: Map,
    /// The folders of the task files around it, innermost first. Their number is the depth.
    pub(crate) file_folders: Vec<Arc<Path>>,
    pub(crate) search_path: Vec<Arc<Path>>,
    pub(crate) is_dynamic: bool,
    pub(crate) is_handler: bool,
}

impl Frame {
    pub(crate) fn new(play: Rc<PlayScope>, keywords: Keywords) -> Self {
        let mut search_path = vec![play.base_dir.clone(), play.project_dir.clone()];
        search_path.dedup();
        Self {
            search_path,
            play,
            role: None,
            keywords,
            role_params: Map::new(),
            include_params: Map::new(),
            loop_variables: Map::new(),
            file_folders: Vec::new(),
            is_dynamic: false,
            is_handler: false,
        }
    }

    /// A collection that short names are looked for in, here or under `own`, but that is not there.
    pub(crate) fn absent_collection(&self, own: &Keywords) -> Option<Text> {
        own.collections.iter().chain(&self.keywords.collections).find(|name| self.play.lacks(name)).cloned()
    }

    /// This frame inside something with `keywords`.
    pub(crate) fn within(&self, keywords: &Keywords) -> Self {
        let mut inner = self.clone();
        inner.keywords.extend(keywords);
        inner
    }

    /// This frame inside a task file that lies in `folder`.
    pub(crate) fn in_folder(mut self, folder: Arc<Path>) -> Self {
        let roles = self.role.iter().flat_map(|role| &role.lineage.roles).map(|(_, path)| path.clone());
        self.search_path = roles.collect();
        for folder in [&folder, &self.play.base_dir, &self.play.project_dir] {
            if !self.search_path.contains(folder) {
                self.search_path.push(folder.clone());
            }
        }
        self.file_folders.insert(0, folder);
        self
    }
}

/// A task in its frame.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub(crate) task: Arc<Task>,
    pub(crate) frame: Rc<Frame>,
}

impl Placed {
    /// A task that no file holds. It also stands for a place where a play's or role's own keywords are evaluated.
    pub(crate) fn implicit(name: &str, action: &str, args: Map, frame: &Rc<Frame>, location: &Location) -> Self {
        let info = TaskInfo { name: name.into(), action: action.into(), role: None, location: location.clone() };
        Self { task: Arc::new(Task::implicit(info, args)), frame: frame.clone() }
    }

    pub(crate) fn info(&self) -> TaskInfo {
        TaskInfo { role: self.frame.role.as_ref().map(|role| role.full_name()), ..self.task.info.clone() }
    }

    /// The values of a keyword such as `ignore_errors` that may count, as written and innermost first.
    pub(crate) fn settings(&self, keyword: &str) -> impl Iterator<Item = &Value> {
        let inherited = &self.frame.keywords;
        let layers = [&self.task.keywords.settings, &inherited.settings].into_iter();
        layers.chain(inherited.replaced.iter().rev()).filter_map(move |layer| layer.get(keyword))
    }

    /// The innermost value of such a keyword, as written.
    pub(crate) fn setting(&self, keyword: &str) -> Option<&Value> {
        self.settings(keyword).next().filter(|value| !value.is_none())
    }

    /// `name` after each name of the task's role.
    pub(crate) fn in_role(&self, name: &Text) -> impl Iterator<Item = Text> {
        let roles = self.frame.role.iter().flat_map(|role| [role.name.clone(), role.full_name()]);
        roles.map(move |role| format!("{role} : {name}").into())
    }

    /// The values of an accumulating keyword, outermost first.
    pub(crate) fn inherited(&self, keyword: fn(&Keywords) -> &Vec<Value>) -> impl Iterator<Item = &Value> {
        keyword(&self.frame.keywords).iter().chain(keyword(&self.task.keywords))
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Value> {
        self.inherited(|keywords| &keywords.when)
    }
}

/// A task list with its imports and roles filled in. Blocks that handle no errors are dissolved into it.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Task(Placed),
    Block { body: Rc<[Node]>, rescue: Rc<[Node]>, always: Rc<[Node]> },
    Role { role: Rc<RoleInstance>, body: Rc<[Node]> },
}

impl Node {
    /// Calls `visit` for each task in `nodes`, on every branch, until it fails.
    pub(crate) fn each_task<E>(nodes: &[Self], visit: &mut dyn FnMut(&Placed) -> Result<(), E>) -> Result<(), E> {
        nodes.iter().try_for_each(|node| match node {
            Self::Task(placed) => visit(placed),
            Self::Block { body, rescue, always } => {
                [body, rescue, always].iter().try_for_each(|part| Self::each_task(part, visit))
            }
            Self::Role { body, .. } => Self::each_task(body, visit),
        })
    }
}
