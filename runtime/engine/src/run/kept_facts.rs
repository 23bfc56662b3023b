//! What a looped `set_fact` keeps of its earlier items. Each result holds its facts, so a fact that grows with every
//! item would take memory in the square of their number.

use rolecall_template::{Map, Value, limits};

use super::attempt::Item;
use super::scope::TaskScope;
use crate::model::Action;

const FACTS: &str = "ansible_facts";
/// Smaller facts stay as they are, for the logs.
const LARGE_BYTES: usize = 1024;

pub(super) struct KeptFacts {
    /// Whether a later task may read the results, through `register` or `ansible_failed_result`.
    are_read: bool,
    /// The position of the last item that set large facts, and what stands for those once another has.
    last: Option<(usize, Value)>,
}

fn facts_mut(item: &mut Item) -> Option<&mut Map> {
    item.result.get_mut(FACTS)?.as_map_mut()
}

impl KeptFacts {
    pub(super) fn new(scope: &TaskScope<'_>) -> Self {
        Self { are_read: scope.at.task.register.is_some() || scope.run.rescuers.get() > 0, last: None }
    }

    /// Frees the facts that `item` has just replaced among the `earlier` items. Where those may be read, an equal
    /// value that shares what all items have in common takes their place.
    pub(super) fn make_room(&mut self, earlier: &mut [Item], item: &Item) {
        let facts = (item.action == Action::SetFact).then(|| item.result.get(FACTS)).flatten();
        let Some(facts) = facts.filter(|facts| limits::size_of(facts) > LARGE_BYTES) else { return };
        let mut stand_in = facts.clone();
        if let Some((position, kept)) = self.last.take() {
            let before = &mut earlier[position];
            if self.are_read {
                let replaced = before.result.insert(FACTS, &kept).unwrap_or_default();
                stand_in = facts.built_on(&replaced, &kept);
            } else if (before.cacheable, &before.fact_host) == (item.cacheable, &item.fact_host)
                && let Some(replaced) = facts_mut(before)
            {
                replaced.edit().retain(|name, _| facts.as_map().is_none_or(|facts| facts.get_by(name).is_none()));
            }
        }
        self.last = Some((earlier.len(), stand_in));
    }
}
