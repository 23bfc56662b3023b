//! Notifies handlers, and runs them in the order of their definition.

use std::convert::Infallible;
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Result, Text, Value, did_you_mean};

use super::frame::{Node, Placed};
use super::scope::TaskScope;
use super::{Flow, Run};
use crate::control::Hold;
use crate::model::listed;

pub(super) struct Handler {
    placed: Placed,
    /// Set from its notification to its end: a later run would find nothing changed, and not notify it again.
    pending: Option<Hold>,
}

impl Run<'_> {
    pub(super) fn add_handlers(&self, nodes: &[Node]) {
        let mut handlers = self.handlers.borrow_mut();
        let Ok(()) = Node::each_task::<Infallible>(nodes, &mut |placed| {
            // A role that is included again brings the same handlers, now with the newer variables.
            match handlers.iter_mut().find(|known| Arc::ptr_eq(&known.placed.task, &placed.task)) {
                Some(known) => known.placed = placed.clone(),
                None => handlers.push(Handler { placed: placed.clone(), pending: None }),
            }
            Ok(())
        });
    }

    /// The names that a handler answers to: its own, and that after its role's.
    fn handler_names(&self, placed: &Placed) -> Vec<Text> {
        let name = TaskScope::new(self, placed).title(&placed.task.info.name);
        let roles = placed.frame.role.iter().flat_map(|role| [role.name.clone(), role.full_name()]);
        roles.map(|role| format!("{role} : {name}").into()).chain([name.clone()]).collect()
    }

    /// Notifies the last handler of each name, and every handler that listens to it.
    pub(super) fn notify(&self, topics: &Value) -> Result<()> {
        let placed: Vec<Placed> = self.handlers.borrow().iter().map(|handler| handler.placed.clone()).collect();
        let names: Vec<Vec<Text>> = placed.iter().map(|placed| self.handler_names(placed)).collect();
        for topic in listed(topics).iter().map(Value::to_text) {
            let mut chosen: Vec<usize> = names.iter().rposition(|names| names.contains(&topic)).into_iter().collect();
            for (index, handler) in placed.iter().enumerate().rev() {
                let info = &handler.task.info;
                let is_shadowed =
                    info.name != info.action && chosen.iter().any(|other| placed[*other].task.info.name == info.name);
                if !is_shadowed && handler.task.conditions("listen").iter().any(|heard| heard.to_text() == topic) {
                    chosen.push(index);
                }
            }
            if chosen.is_empty() {
                let hint = did_you_mean(&topic, names.iter().flatten());
                let message = format!("there is no handler named '{topic}'{hint}");
                if !self.engine.settings.allow_missing_handlers {
                    return Err(Error::new(ErrorKind::File, message));
                }
                self.warn(&message);
            }
            chosen.into_iter().for_each(|index| self.handlers.borrow_mut()[index].pending = Some(self.control.hold()));
        }
        Ok(())
    }

    pub(super) fn flush_handlers(&self) -> Flow {
        for index in 0.. {
            let due = match self.handlers.borrow_mut().get_mut(index) {
                Some(handler) => handler.pending.take().map(|hold| (handler.placed.clone(), hold)),
                None => break,
            };
            due.map_or(Ok(()), |(placed, _hold)| self.run_task(&placed))?;
        }
        Ok(())
    }
}
