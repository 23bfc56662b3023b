//! What a module or lookup may know and use of the run around it.

use std::any::Any;
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Map, Result, Templar, TemplateFile, Text};

use crate::{Control, Engine, Event, RunOptions, Secrets, TaskInfo, expand_path, files, normalize_path};

/// The part of a [`Context`] that stays the same while templates nest.
pub(crate) struct Site<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) options: &'a RunOptions,
    pub(crate) task: &'a TaskInfo,
    pub(crate) base_dir: &'a Path,
    pub(crate) search_path: &'a [Arc<Path>],
    pub(crate) check_mode: bool,
    pub(crate) environment: &'a [(String, String)],
    /// What modules hold on to until the task's next attempt, if the task has `until`.
    pub(crate) wakers: Option<&'a RefCell<Vec<Box<dyn Any>>>>,
}

/// The task that a module or lookup serves.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) site: &'a Site<'a>,
    pub(crate) templar: &'a Templar<'a>,
}

impl<'a> Context<'a> {
    /// Evaluates templates with the task's variables.
    pub fn templar(&self) -> &'a Templar<'a> {
        self.templar
    }

    /// The engine.
    pub fn engine(&self) -> &'a Engine {
        self.site.engine
    }

    /// The run's inputs.
    pub fn options(&self) -> &'a RunOptions {
        self.site.options
    }

    /// The task.
    pub fn task(&self) -> &'a TaskInfo {
        self.site.task
    }

    /// Whether the task must change nothing.
    pub fn check_mode(&self) -> bool {
        self.site.check_mode
    }

    /// For waiting, for noticing cancellation, and for committing the run.
    pub fn control(&self) -> &'a Arc<Control> {
        &self.site.options.control
    }

    /// The run's secrets, to add to.
    pub fn secrets(&self) -> &'a Secrets {
        &self.site.options.secrets
    }

    /// The run's state of type `T`.
    pub fn extension<T: Any>(&self) -> Option<&'a T> {
        self.site.options.extensions.get()
    }

    /// Reports something that is no failure.
    pub fn warn(&self, message: &str) {
        if let Some(observer) = &self.site.options.observer {
            observer.observe(&Event::Warning { message });
        }
    }

    /// Whether the task has `until`, and so may be tried again.
    pub fn is_polling(&self) -> bool {
        self.site.wakers.is_some()
    }

    /// Keeps `subscription` until the task's next attempt has ended. While one is kept, [`Control::wake`] starts an
    /// extra attempt at once, so only a module that changes nothing may call this.
    pub fn wake_retry_with(&self, subscription: Box<dyn Any>) {
        if let Some(wakers) = self.site.wakers {
            wakers.borrow_mut().push(subscription);
        }
    }

    /// The task's `environment`.
    pub fn task_environment(&self) -> &'a [(String, String)] {
        self.site.environment
    }

    /// What a child process gets on top of this process's variables: the run's, then the task's `environment`.
    pub fn child_environment(&self) -> Result<Vec<(String, String)>> {
        let mut variables =
            self.site.options.child_environment.as_ref().map_or(Ok(Vec::new()), |source| source.variables())?;
        variables.extend_from_slice(self.site.environment);
        Ok(variables)
    }

    /// The playbook's folder. Modules take relative paths from it, and processes start in it.
    pub fn base_dir(&self) -> &'a Path {
        self.site.base_dir
    }

    /// The folders that files are looked for in: `ansible_search_path`.
    pub fn search_path(&self) -> &'a [Arc<Path>] {
        self.site.search_path
    }

    /// Finds `name` as Ansible does: in each folder of the search path, first below `subfolder`, such as `files`.
    pub fn find_file(&self, subfolder: &str, name: &str) -> Result<PathBuf> {
        self.site.find_file(subfolder, name)
    }

    /// The bytes of a file, decrypted if it is a vault.
    pub fn read_bytes(&self, path: &Path) -> Result<Vec<u8>> {
        files::read_bytes(path, &self.site.engine.settings.template.vault_passwords)
    }

    /// The text of a file, decrypted if it is a vault.
    pub fn read_text(&self, path: &Path) -> Result<String> {
        files::read_text(path, &self.site.engine.settings.template.vault_passwords)
    }

    /// Finds and renders a template file, with Ansible's `template_*` variables and `variables` on top of the task's.
    pub fn render_template(
        &self,
        name: &str,
        variables: &Map,
        syntax: &rolecall_template::SyntaxOptions,
        conversion: rolecall_template::Conversion,
    ) -> Result<rolecall_template::Value> {
        let file = self.site.template_file(&self.find_file("templates", name)?)?;
        self.templar.render_file(&file, variables, syntax, conversion)
    }
}

impl Site<'_> {
    pub(crate) fn template_file(&self, path: &Path) -> Result<Arc<TemplateFile>> {
        self.engine.files.templates.get(path, &self.engine.settings.template.vault_passwords, |text| {
            Ok(Arc::new(TemplateFile::new(path.into(), Text::from(text))))
        })
    }

    pub(crate) fn find_file(&self, subfolder: &str, name: &str) -> Result<PathBuf> {
        let candidates: Vec<PathBuf> = if name.starts_with(['/', '~']) {
            vec![expand_path(name)]
        } else {
            self.search_path.iter().flat_map(|folder| [folder.join(subfolder).join(name), folder.join(name)]).collect()
        };
        candidates
            .iter()
            .find(|path| path.exists())
            .map(|path| normalize_path(path))
            .ok_or_else(|| Error::new(ErrorKind::File, format!("Could not find or access '{name}'")))
    }
}
