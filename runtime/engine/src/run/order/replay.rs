//! Keeps a lookup from running twice when a task's arguments are evaluated again with an early fact.

use std::cell::RefCell;

use rolecall_template::{Map, Result, Value};

struct Call {
    name: String,
    terms: Vec<Value>,
    options: Map,
    outcome: Result<Vec<Value>>,
    /// Whether the evaluation under way has had this outcome. Two equal calls each get their own.
    is_used: bool,
}

/// The lookups with effects that one evaluation has made.
#[derive(Default)]
pub(in crate::run) struct LookupLog(RefCell<Vec<Call>>);

impl LookupLog {
    pub(super) fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    /// Starts the same evaluation again.
    pub(super) fn rewind(&self) {
        self.0.borrow_mut().iter_mut().for_each(|call| call.is_used = false);
    }

    /// What this call gave before the rewind, or else what `run` gives.
    pub(in crate::run) fn once(
        &self,
        name: &str,
        terms: &[Value],
        options: &Map,
        run: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let is_same =
            |call: &&mut Call| !call.is_used && call.name == name && call.terms == terms && call.options == *options;
        if let Some(call) = self.0.borrow_mut().iter_mut().find(is_same) {
            call.is_used = true;
            return call.outcome.clone();
        }
        let outcome = run();
        let (name, terms, options) = (name.to_owned(), terms.to_vec(), options.clone());
        self.0.borrow_mut().push(Call { name, terms, options, outcome: outcome.clone(), is_used: true });
        outcome
    }
}
