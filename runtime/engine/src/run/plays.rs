//! Prepares each play of a playbook before any of them runs, and then runs one.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Location, Map, Result, Value};

use super::expand::Expansion;
use super::frame::{Frame, Node, Placed, PlayScope};
use super::roles::collection_of;
use super::scope::TaskScope;
use super::{Flow, Run, Stop};
use crate::load::has_plugins;
use crate::model::{Keywords, Play, PlaybookItem, RoleUse, listed};
use crate::{Entry, Event, Gathering, normalize_path};

/// Playbooks import each other only a few levels deep, so more than this is a cycle.
const MAX_IMPORT_DEPTH: usize = 64;

pub(crate) struct PreparedPlay {
    play: Arc<Play>,
    /// Where the play's own keywords are evaluated.
    anchor: Placed,
    /// `pre_tasks`, the roles with `tasks`, and `post_tasks`. Notified handlers run after each.
    pub(crate) sections: [Rc<[Node]>; 3],
    pub(crate) handlers: Rc<[Node]>,
}

#[derive(Clone, Copy)]
struct Folders<'a> {
    base_dir: &'a Path,
    project_dir: &'a Path,
    /// The folder that holds a role which runs with no playbook. As on upstream, other roles are looked for there first.
    siblings: Option<&'a Path>,
}

impl Run<'_> {
    pub(crate) fn prepare(&self, entry: &Entry) -> Result<Vec<PreparedPlay>> {
        let mut plays = Vec::new();
        match entry {
            Entry::Playbook(path) => {
                self.prepare_playbook(&normalize_path(path), &Keywords::default(), 0, &mut plays)?
            }
            Entry::Role(path) => {
                let path = normalize_path(path);
                let mut play = Play::empty(Location { file: path.as_path().into(), line: 1, column: 0 });
                play.options.insert("hosts", "localhost");
                play.roles.push(RoleUse::named(path.as_path(), &play.location));
                let project_dir = normalize_path(Path::new("."));
                let base_dir = self.options.work_dir.as_ref().map_or(&*project_dir, |folder| folder.path());
                let anchor = self.anchor(
                    &play,
                    &Keywords::default(),
                    Folders { base_dir, project_dir: &project_dir, siblings: path.parent() },
                    Map::new(),
                );
                plays.push(self.prepare_play(&Arc::new(play), anchor)?);
            }
        }
        Ok(plays)
    }

    fn prepare_playbook(
        &self,
        path: &Path,
        outer: &Keywords,
        depth: usize,
        plays: &mut Vec<PreparedPlay>,
    ) -> Result<()> {
        if depth > MAX_IMPORT_DEPTH {
            return Err(Error::limit(format!(
                "playbooks import each other deeper than the limit of {MAX_IMPORT_DEPTH}"
            )));
        }
        let base_dir = path.parent().unwrap_or(path);
        let folders = Folders { base_dir, project_dir: base_dir, siblings: None };
        let items = self.engine.playbook(path)?;
        if has_plugins(base_dir) {
            self.plugin_folders.borrow_mut().push(base_dir.into());
        }
        let mut host_vars = Map::new();
        for (folder, name) in [("group_vars", "all"), ("host_vars", "localhost")] {
            self.engine.combine(&mut host_vars, &self.engine.optional_variables(&base_dir.join(folder), name)?);
        }
        let mut outer = outer.clone();
        outer.collections.extend(collection_of(path));
        for item in items.iter() {
            match item {
                PlaybookItem::Play(play) => {
                    let anchor = self.anchor(play, &outer, folders, host_vars.clone());
                    plays.push(self.prepare_play(play, anchor)?);
                }
                PlaybookItem::Import { file, keywords, location } => {
                    let mut inner = outer.clone();
                    inner.extend(keywords);
                    let anchor = self.anchor(&Play::empty(location.clone()), &inner, folders, Map::new());
                    let file = TaskScope::new(self, &anchor).template(file).map_err(|error| error.at(location))?;
                    let path = normalize_path(&base_dir.join(file.to_text().trim()));
                    self.prepare_playbook(&path, &inner, depth + 1, plays).map_err(|error| error.at(location))?;
                }
            }
        }
        Ok(())
    }

    fn anchor(&self, play: &Play, outer: &Keywords, folders: Folders<'_>, mut host_vars: Map) -> Placed {
        let Folders { base_dir, project_dir, siblings } = folders;
        let own_roles = project_dir.join("roles");
        let roles_path = [siblings.unwrap_or(&own_roles).to_owned()]
            .into_iter()
            .chain(self.engine.settings.roles_path.iter().cloned());
        let roles_path: indexmap::IndexSet<_> = roles_path.chain([own_roles]).collect();
        let mut keywords = outer.clone();
        keywords.extend(&play.keywords);
        // The variables of an `import_playbook` beat the play's own.
        let mut vars = std::mem::take(&mut keywords.vars);
        vars.update(&outer.vars);
        host_vars.update(&self.options.host_vars);
        let configured = self.engine.settings.collections_path.iter().cloned();
        let name = ["name", "hosts"].iter().find_map(|key| play.options.get(key).filter(|name| name.is_truthy()));
        let scope = PlayScope {
            name: name.map(Value::to_text).unwrap_or_default(),
            base_dir: base_dir.into(),
            project_dir: project_dir.into(),
            roles_path: roles_path.into_iter().collect(),
            collection_roots: [project_dir.join("collections")].into_iter().chain(configured).collect(),
            host_vars,
            vars: RefCell::new(vars),
            public: RefCell::default(),
        };
        Placed::implicit("", "", Map::new(), &Rc::new(Frame::new(Rc::new(scope), keywords)), &play.location)
    }

    fn prepare_play(&self, play: &Arc<Play>, anchor: Placed) -> Result<PreparedPlay> {
        let frame = &anchor.frame;
        self.read_vars_files(play, &anchor, false)?;

        let (mut expansion, mut main) = (Expansion::new(self), Vec::new());
        play.roles.iter().try_for_each(|role| self.tolerate(expansion.listed_role(role, frame, &mut main)))?;
        let mut handlers = self.adopt(expansion, &frame.play);

        let mut expansion = Expansion::new(self);
        let pre_tasks = expansion.list(&play.pre_tasks, frame)?;
        expansion.steps(&play.tasks, frame, &mut main)?;
        let sections = [pre_tasks, main.into(), expansion.list(&play.post_tasks, frame)?];
        let own_handlers = expansion.list(&play.handlers, &Rc::new(Frame { is_handler: true, ..(**frame).clone() }))?;
        handlers.extend(own_handlers.iter().cloned().chain(self.adopt(expansion, &frame.play)));
        let handlers: Rc<[Node]> = handlers.into();

        for nodes in sections.iter().chain([&handlers]) {
            self.refuse_unknown_modules(nodes)?;
            self.roots.borrow_mut().push(nodes.clone());
        }
        Ok(PreparedPlay { play: play.clone(), anchor, sections, handlers })
    }

    /// File names may use facts, so this is done while loading and again, `finally`, once the play has its facts.
    fn read_vars_files(&self, play: &Play, anchor: &Placed, finally: bool) -> Result<()> {
        let scope = TaskScope::new(self, anchor);
        for entry in &play.vars_files {
            let names = match scope.template(entry) {
                Err(error) if error.kind() == ErrorKind::Undefined && !finally => continue,
                names => names.map_err(|error| error.at(&play.location))?,
            };
            match listed(&names).iter().find_map(|name| scope.site().find_file("vars", &name.to_text()).ok()) {
                Some(path) => {
                    self.engine.combine(&mut anchor.frame.play.vars.borrow_mut(), &scope.site().variables_file(&path)?)
                }
                None if finally => self.warn(&format!("{}: the vars file {names:?} does not exist", play.location)),
                None => {}
            }
        }
        Ok(())
    }

    pub(super) fn run_play(&self, prepared: &PreparedPlay) -> Flow {
        let PreparedPlay { play, anchor, .. } = prepared;
        let scope = TaskScope::new(self, anchor);
        let option = |key: &str| {
            play.options
                .get(key)
                .map(|value| scope.template(value))
                .transpose()
                .map_err(|error| error.at(&play.location))
        };
        self.emit(&Event::PlayStarted { name: &scope.title(&anchor.frame.play.name) });
        let hosts = option("hosts")?.unwrap_or_default();
        if !self.matches_host(&hosts) {
            self.warn(&format!("{}: the play is skipped, as {hosts:?} does not match localhost", play.location));
            self.has_left_out_tasks.set(true);
            return Ok(());
        }
        self.completed_roles.take();
        self.handlers.take();
        self.add_handlers(&prepared.handlers);

        let flag = |key: &str| Ok::<_, Error>(option(key)?.and_then(|value| value.as_option_bool()));
        let force_handlers =
            flag("force_handlers")?.unwrap_or(self.options.force_handlers || self.engine.settings.force_handlers);
        let flow = self.gather_facts(prepared, flag("gather_facts")?).and_then(|()| self.run_sections(prepared));
        match flow {
            Err(Stop::EndPlay) => Ok(()),
            Err(failed @ Stop::Failed(_)) if force_handlers => match self.flush_handlers() {
                Err(stop @ (Stop::Aborted(_) | Stop::Interrupted)) => Err(stop),
                _ => Err(failed),
            },
            other => other,
        }
    }

    fn gather_facts(&self, PreparedPlay { play, anchor, .. }: &PreparedPlay, wanted: Option<bool>) -> Flow {
        let gathers = match self.engine.settings.gathering {
            Gathering::Implicit => wanted != Some(false),
            Gathering::Explicit => wanted == Some(true),
            Gathering::Smart => wanted != Some(false) && self.host.borrow().gathered.is_empty(),
        };
        if gathers {
            let keys = ["gather_subset", "gather_timeout", "fact_path"];
            let args = keys.into_iter().filter_map(|key| Some((key, play.options.get(key)?))).collect();
            self.run_task(&Placed::implicit("Gathering Facts", "gather_facts", args, &anchor.frame, &play.location))?;
        }
        Ok(self.read_vars_files(play, anchor, true)?)
    }

    fn run_sections(&self, play: &PreparedPlay) -> Flow {
        (0..play.sections.len()).try_for_each(|index| {
            let later =
                play.sections[index + 1..].iter().flat_map(|section| [(&play.handlers, true), (section, false)]);
            self.before(later, || self.run_nodes(&play.sections[index]))?;
            self.flush_handlers()
        })
    }
}
