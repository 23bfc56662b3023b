//! Walks task lists, blocks and roles in order.

use std::rc::Rc;

use rolecall_template::wildcard;

use super::frame::{Node, Placed, RoleInstance};
use super::{Flow, Run, Stop};

/// What is left of one task list.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub(crate) nodes: Rc<[Node]>,
    pub(crate) next: usize,
    /// Whether it runs only in some cases, as a `rescue` does.
    pub(crate) is_unsure: bool,
}

impl Run<'_> {
    pub(super) fn run_nodes(&self, nodes: &Rc<[Node]>) -> Flow {
        let is_unsure = self.cursors.borrow().last().is_some_and(|cursor| cursor.is_unsure && cursor.next > 0);
        self.run_list(nodes, is_unsure)
    }

    fn run_list(&self, nodes: &Rc<[Node]>, is_unsure: bool) -> Flow {
        self.before([(nodes, is_unsure)], || {
            nodes.iter().try_for_each(|node| {
                if let Some(cursor) = self.cursors.borrow_mut().last_mut() {
                    cursor.next += 1;
                }
                match node {
                    Node::Task(placed) if !self.has_started_by(placed) => Ok(()),
                    Node::Task(placed) => self.run_task(placed),
                    Node::Block { body, rescue, always } => self.run_block(body, rescue, always, is_unsure),
                    Node::Role { role, body } => self.run_role(role, body),
                }
            })
        })
    }

    /// Does `work` with `later` noted as the lists that follow it, each with whether it is unsure.
    pub(super) fn before<'n, L>(&self, later: L, work: impl FnOnce() -> Flow) -> Flow
    where
        L: IntoIterator<Item = (&'n Rc<[Node]>, bool), IntoIter: DoubleEndedIterator>,
    {
        let depth = self.cursors.borrow().len();
        let cursors =
            later.into_iter().rev().map(|(nodes, is_unsure)| Cursor { nodes: nodes.clone(), next: 0, is_unsure });
        self.cursors.borrow_mut().extend(cursors);
        let flow = work();
        self.cursors.borrow_mut().truncate(depth);
        flow
    }

    fn run_block(&self, body: &Rc<[Node]>, rescue: &Rc<[Node]>, always: &Rc<[Node]>, is_unsure: bool) -> Flow {
        let _hold = (!always.is_empty()).then(|| self.control.hold());
        let rescuers = self.rescuers.replace(self.rescuers.get() + u32::from(!rescue.is_empty()));
        let mut flow = self.before([(rescue, true), (always, is_unsure)], || self.run_list(body, is_unsure));
        self.rescuers.set(rescuers);
        if matches!(flow, Err(Stop::Failed(_))) && !rescue.is_empty() {
            flow = self.before([(always, is_unsure)], || self.run_list(rescue, true));
        }
        self.then_always(flow, || self.run_list(always, is_unsure))
    }

    /// Runs `always` after a success or a failure. The failure stands, unless `always` clears it.
    pub(super) fn then_always(&self, flow: Flow, always: impl FnOnce() -> Flow) -> Flow {
        match flow {
            Ok(()) => always(),
            Err(failed @ Stop::Failed(_)) => {
                let clearings = self.clearings.get();
                let last = always();
                let stands =
                    self.clearings.get() == clearings && !matches!(last, Err(Stop::Aborted(_) | Stop::Interrupted));
                if stands { Err(failed) } else { last }
            }
            stopped => stopped,
        }
    }

    /// Whether the run is past `--start-at-task`, or would be at this task.
    pub(super) fn may_start_at(&self, placed: &Placed) -> bool {
        self.has_started.get()
            || self.options.start_at_task.as_deref().is_none_or(|wanted| {
                let name = &placed.task.info.name;
                let mut names = placed.in_role(name).chain([name.clone()]);
                names.any(|name| *name == *wanted || wildcard::matches(wanted, &name))
            })
    }

    fn has_started_by(&self, placed: &Placed) -> bool {
        self.has_started.set(self.may_start_at(placed));
        self.has_started.get()
    }

    /// Whether the same role has already run with the same parameters, and may not run again.
    pub(super) fn is_duplicate(&self, role: &RoleInstance) -> bool {
        let is_same = |done: &Rc<RoleInstance>| {
            (&done.role.path, &done.role.files, &done.identity) == (&role.role.path, &role.role.files, &role.identity)
        };
        !role.allow_duplicates && self.completed_roles.borrow().iter().any(is_same)
    }

    fn run_role(&self, role: &Rc<RoleInstance>, body: &Rc<[Node]>) -> Flow {
        if self.is_duplicate(role) {
            return Ok(());
        }
        match self.run_nodes(body) {
            Ok(()) | Err(Stop::EndRole) => {}
            stopped => return stopped,
        }
        if role.has_run_a_task.get() {
            self.completed_roles.borrow_mut().push(role.clone());
        }
        Ok(())
    }
}
