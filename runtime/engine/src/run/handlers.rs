//! Notifies handlers, and runs them in the order of their definition.

use std::convert::Infallible;
use std::sync::Arc;

use rolecall_template::{Error, ErrorKind, Result, Text, Value, did_you_mean};

use super::attempt::is_fatal;
use super::frame::{Node, Placed};
use super::scope::TaskScope;
use super::{Flow, Run};
use crate::control::Hold;
use crate::model::listed;

/// A play's handlers. A [`Hold`] lasts from a notification to its handler's end: a later run would find nothing
/// changed, and not notify it again.
#[derive(Default)]
pub(super) struct Handlers {
    defined: Vec<Handler>,
    /// What tasks have notified. It is matched at the flush, since a role that is included until then may answer it.
    topics: Vec<(Text, Hold)>,
}

struct Handler {
    placed: Placed,
    /// The number of its block. The last block answers a name first, and within it the first handler.
    block: usize,
    pending: Option<Hold>,
}

/// A handler with its position, and its name if it has one that can be evaluated.
type Candidate = (usize, Placed, Option<Text>);

impl Run<'_> {
    pub(super) fn add_handlers(&self, blocks: &[Node]) {
        let defined = &mut self.handlers.borrow_mut().defined;
        let first = defined.last().map_or(0, |last| last.block + 1);
        for (block, nodes) in (first..).zip(blocks.chunks(1)) {
            let Ok(()) = Node::each_task::<Infallible>(nodes, &mut |placed| {
                // A role that is included again brings the same handlers, and nothing can reach the earlier ones.
                if placed.task.is_named && !placed.task.info.name.is_template() {
                    defined.retain(|known| {
                        known.block == block
                            || known.pending.is_some()
                            || !Arc::ptr_eq(&known.placed.task, &placed.task)
                    });
                }
                defined.push(Handler { placed: placed.clone(), block, pending: None });
                Ok(())
            });
        }
    }

    /// The handlers in the order in which they are searched.
    fn candidates(&self) -> Result<Vec<Candidate>> {
        let handlers = self.handlers.borrow();
        let mut ordered: Vec<_> = handlers.defined.iter().enumerate().collect();
        ordered.sort_by_key(|(_, handler)| std::cmp::Reverse(handler.block));
        let candidate = |(index, Handler { placed, .. }): (usize, &Handler)| {
            let name =
                match TaskScope::new(self, placed).without_facts().template(&placed.task.info.name.clone().into()) {
                    // Such a handler can still listen, and must not keep the others from being found.
                    Err(error) if !is_fatal(&error) => None,
                    name => Some(name?.to_text()).filter(|_| placed.task.is_named),
                };
            Ok((index, placed.clone(), name))
        };
        ordered.into_iter().map(candidate).collect()
    }

    /// Notes `topics` for the next flush. What a handler notifies is due in the flush that is under way.
    pub(super) fn notify(&self, topics: &Value, notifier: &Placed) -> Result<()> {
        let candidates = self.candidates()?;
        for topic in listed(topics).iter().map(Value::to_text) {
            let chosen = answering(&candidates, &topic);
            if chosen.is_empty() {
                let hint = did_you_mean(&topic, candidates.iter().filter_map(|(.., name)| name.as_ref()));
                let message = format!("there is no handler named '{}'{hint}", topic.masked());
                if !self.engine.settings.allow_missing_handlers {
                    return Err(Error::new(ErrorKind::File, message));
                }
                self.warn(&message);
            } else if notifier.frame.is_handler {
                self.make_due(chosen);
            } else if let topics = &mut self.handlers.borrow_mut().topics
                && topics.iter().all(|(known, _)| *known != topic)
            {
                topics.push((topic, self.control.hold()));
            }
        }
        Ok(())
    }

    fn make_due(&self, chosen: Vec<usize>) {
        let defined = &mut self.handlers.borrow_mut().defined;
        chosen.into_iter().for_each(|index| defined[index].pending = Some(self.control.hold()));
    }

    pub(super) fn flush_handlers(&self) -> Flow {
        let topics = std::mem::take(&mut self.handlers.borrow_mut().topics);
        if !topics.is_empty() {
            let candidates = self.candidates()?;
            topics.into_iter().for_each(|(topic, _hold)| self.make_due(answering(&candidates, &topic)));
        }
        for index in 0.. {
            let due = match self.handlers.borrow_mut().defined.get_mut(index) {
                Some(handler) => handler.pending.take().map(|hold| (handler.placed.clone(), hold)),
                None => break,
            };
            due.map_or(Ok(()), |(placed, _hold)| self.run_task(&placed))?;
        }
        Ok(())
    }
}

/// The positions of the first handler that is named `topic`, and of the first of each name that listens to it.
fn answering(candidates: &[Candidate], topic: &Text) -> Vec<usize> {
    let is_topic = |placed: &Placed, name: &Text| name == topic || placed.in_role(name).any(|name| name == *topic);
    let named = candidates.iter().find(|(_, placed, name)| name.as_ref().is_some_and(|name| is_topic(placed, name)));
    let mut chosen = Vec::from_iter(named.map(|(index, ..)| *index));
    let mut seen = Vec::new();
    for (index, placed, name) in candidates {
        let name = name.as_ref().unwrap_or(&placed.task.info.name);
        let listens = placed.task.conditions("listen").iter().any(|heard| is_topic(placed, &heard.to_text()));
        if listens && !(placed.task.is_named && seen.contains(&name)) {
            seen.extend(placed.task.is_named.then_some(name));
            chosen.push(*index);
        }
    }
    chosen
}
