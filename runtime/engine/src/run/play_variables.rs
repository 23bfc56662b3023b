//! The variables that a play reads from files. Which files those are depends on the host's groups and facts.

use std::rc::Rc;

use rolecall_template::{ErrorKind, Map, Result, Text, Value};

use super::Run;
use super::frame::{Frame, Placed, PlayScope};
use super::inventory::LOCALHOST;
use super::scope::TaskScope;
use crate::Engine;
use crate::model::{Keywords, listed};

impl Run<'_> {
    /// Reads `group_vars` and `host_vars`, for the groups that localhost is now in.
    pub(super) fn read_host_vars(&self, play: &PlayScope) -> Result<()> {
        let mut variables = Map::new();
        let read = |folder: &str, name: &str, variables: &mut Map| {
            let found = self.engine.optional_variables(&play.project_dir.join(folder), name);
            found.map(|found| self.engine.combine(variables, &found))
        };
        if play.has_playbook {
            let groups = {
                let inventory = &self.host.borrow().inventory;
                inventory.groups_of(&inventory.local)
            };
            let mut groups = ["all"].into_iter().chain(groups.iter().map(|group| &**group));
            groups.try_for_each(|group| read("group_vars", group, &mut variables))?;
        }
        // The host has this of its own, so what a group or a role's defaults say of other hosts does not reach it.
        variables.insert(Text::role("ansible_connection"), Text::role("local"));
        if play.has_playbook {
            read("host_vars", LOCALHOST, &mut variables)?;
        }
        variables.update(&self.options.host_vars);
        play.host_vars.replace(variables);
        Ok(())
    }

    /// Reads `vars_files` with the facts that there are now, and gives the entries for which it found no file.
    pub(super) fn read_vars_files(&self, play: &Rc<PlayScope>) -> Result<Vec<Value>> {
        let mut missing = Vec::new();
        if play.vars_files.is_empty() {
            return Ok(missing);
        }
        let frame = Rc::new(Frame::new(play.clone(), Keywords::default()));
        let anchor = Placed::implicit("", "", Map::new(), &frame, &play.location);
        let scope = TaskScope::new(self, &anchor).with_only_gathered_facts();
        play.vars.replace(play.own_vars.clone());
        for entry in &play.vars_files {
            match first_vars_file(&scope, listed(entry)) {
                Ok(Some(variables)) => self.engine.combine(&mut play.vars.borrow_mut(), &variables),
                // The name may be made of facts that are yet to come.
                Err(error) if error.kind() == ErrorKind::Undefined && !self.host.borrow().has_facts() => {
                    missing.push(entry.clone());
                }
                Err(error) => return Err(error.at(&play.location)),
                Ok(None) => missing.push(entry.clone()),
            }
        }
        Ok(missing)
    }
}

/// The variables of the first of `choices` that exists.
fn first_vars_file(scope: &TaskScope<'_>, choices: &[Value]) -> Result<Option<Map>> {
    let site = scope.site();
    for choice in choices {
        let names = scope.template(choice)?;
        if let Some(path) = listed(&names).iter().find_map(|name| site.find_file("vars", &name.to_text()).ok()) {
            return site.variables_file(&path, Engine::play_variables_file).map(Some);
        }
    }
    Ok(None)
}
