//! Walks task lists, blocks and roles in order.

use std::rc::Rc;

use super::frame::{Node, RoleInstance};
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
        match flow {
            Ok(()) => self.run_list(always, is_unsure),
            Err(failed @ Stop::Failed(_)) => match self.run_list(always, is_unsure) {
                Err(stop @ (Stop::Aborted(_) | Stop::Interrupted)) => Err(stop),
                _ => Err(failed),
            },
            stopped => stopped,
        }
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
