//! The limits on templates, and the budget that one evaluation draws on.
//!
//! Kubernetes stores objects of at most 1.5 MiB, so every figure here is far above what a role needs.

use std::cell::Cell;

use crate::python::views::Range;
use crate::value::Summary;
use crate::{Error, Result, Scope, Value};

/// The steps of one evaluation, lookups and lazy variables included. A step is a statement, a call or a turn of a loop.
/// Python takes 15 ns for the quickest of them, so this is at least half a minute of ansible-playbook.
pub const WORK: u64 = 2_000_000_000;
/// How many steps each step of a spec's text counts for: whoever edits an object gets a thousandth of the budget.
pub const SPEC_STEP_COST: u64 = 1000;
/// How many steps each step of a role counts for if it holds on to memory, so that the budget bounds that too.
pub(crate) const MEMORY_STEP_COST: u64 = 100;
/// What a regular expression counts for in a spec's text, since a short one can backtrack for milliseconds.
pub(crate) const REGEX_STEPS: u64 = 500;
/// The bytes of a template's source, of its output and of any text that it builds.
pub const TEXT_BYTES: usize = 32 << 20;
/// The bytes of a list or mapping that a template builds, with shared parts counted each time.
pub const VALUE_BYTES: usize = 128 << 20;
/// The items of a `range` that is turned into a list or looped over.
pub const RANGE_ITEMS: usize = 2_000_000;
/// How deep the lists and mappings that a template builds may be nested. Python gives up near this depth too.
pub const VALUE_DEPTH: usize = 500;
/// How deep macros, includes, lookups and lazy variables may call each other. Python stops at about 300.
pub const CALL_DEPTH: u32 = 400;
/// The operators, filters and `elif`s in one chain.
pub const CHAIN_LENGTH: usize = 1000;
/// The names that one template sets, and apart from those its includes, imports and blocks. Each of the latter keeps a
/// list of the former.
pub const DEFINITIONS: usize = 1000;
/// The bits of an integer. Python refuses to print one of more than about 14,000.
pub const INTEGER_BITS: u64 = 1 << 16;
/// The stack that nested calls may use: half of a run's 64 MiB, which leaves room for the deepest single template.
const STACK_BYTES: usize = 32 << 20;

/// What any value counts for, beside its text. It is fixed, so that the limits do not move with the layout.
pub(crate) const ITEM_BYTES: usize = 24;
/// Copying this many bytes takes about as long as a step.
const BYTES_A_STEP: usize = 512;
/// Bytes that are kept, or are made in large pieces, cost more, so that the budget bounds memory as well as time.
const KEPT_BYTES_A_STEP: usize = 32;
const LARGE_BYTES: usize = 2 << 20;

/// How often an evaluation asks whether its run goes on: about every millisecond.
const STEPS_BETWEEN_CHECKS: u64 = 1 << 15;

/// The work done so far in one evaluation.
#[derive(Default)]
pub(crate) struct Budget {
    steps: Cell<u64>,
    /// The count of steps at the last check.
    checked: Cell<u64>,
    stack_base: Cell<usize>,
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

fn too_much_work(verb: &str) -> Error {
    Error::limit(format!("the template {verb} the limit on template work, {WORK} steps"))
}

impl Budget {
    pub(crate) fn reset(&self) {
        self.steps.set(0);
        self.checked.set(0);
        self.stack_base.set(stack_position());
    }

    #[inline]
    pub(crate) fn spend(&self, steps: u64, scope: &dyn Scope) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() - self.checked.get() < STEPS_BETWEEN_CHECKS { Ok(()) } else { self.check(scope) }
    }

    /// After a failure, each further step fails too.
    #[cold]
    fn check(&self, scope: &dyn Scope) -> Result<()> {
        if self.steps.get() > WORK {
            return Err(too_much_work("passed"));
        }
        scope.check_running().map(|()| self.checked.set(self.steps.get()))
    }

    pub(crate) fn spent(&self) -> u64 {
        self.steps.get()
    }

    /// Ends a hopeless loop after seconds, and not minutes. It began when `start` was spent, and has done `turns` of
    /// `all`. A loop whose turns get cheaper, as over the pairs of a list, seems twice as long as it is.
    #[inline]
    pub(crate) fn check_pace(&self, start: u64, turns: usize, all: usize) -> Result<()> {
        let spent = self.steps.get().saturating_sub(start);
        if spent > WORK / 10 && (spent / turns as u64).saturating_mul(all as u64) > 2 * WORK {
            return Err(too_much_work("has a loop that would pass"));
        }
        Ok(())
    }

    pub(crate) fn check_depth(&self, depth: u32) -> Result<()> {
        if depth > CALL_DEPTH || self.stack_base.get().abs_diff(stack_position()) > STACK_BYTES {
            return Err(Error::limit(format!(
                "macros, includes, lookups or variables passed the limit on recursion depth, {CALL_DEPTH} calls \
                 or {} MiB of stack",
                STACK_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// The bytes of `value` without those of its children.
#[inline]
fn own_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::List(items) | Value::Tuple(items) => items.len() * ITEM_BYTES,
        Value::Map(map) => map.len() * 3 * ITEM_BYTES,
        // Arithmetic takes far longer than copying.
        Value::BigInt(number) => number.bits() as usize * 8,
        _ => 0,
    }
}

fn cost_of_bytes(bytes: usize) -> u64 {
    1 + (bytes / BYTES_A_STEP) as u64
}

/// The steps that making or scanning `value` stands for.
#[inline]
pub(crate) fn cost_of(value: &Value) -> u64 {
    cost_of_bytes(own_bytes(value))
}

/// Whether `value` is so large that making it counts as holding memory.
pub(crate) fn is_large(value: &Value) -> bool {
    own_bytes(value) > LARGE_BYTES && !value.is_put_off()
}

/// The steps that copying or scanning this many items stands for.
pub(crate) fn cost_of_items(count: usize) -> u64 {
    cost_of_bytes(count * ITEM_BYTES)
}

/// The steps that keeping `value` until the end of a render stands for.
pub(crate) fn cost_of_keeping(value: &Value) -> u64 {
    1 + (own_bytes(value) / KEPT_BYTES_A_STEP) as u64
}

/// The steps that the costliest use of `value` stands for: one that visits all that is in it.
pub(crate) fn cost_of_visiting(value: &Value) -> u64 {
    let items = value.downcast::<Range>().map_or(0, |range| range.len().min(RANGE_ITEMS));
    ((Summary::of(value).bytes() + items * ITEM_BYTES) / KEPT_BYTES_A_STEP) as u64
}

pub(crate) fn check_definitions(count: usize) -> Result<()> {
    if count > DEFINITIONS {
        return Err(Error::limit(format!(
            "the template passed the limit on definitions, {DEFINITIONS} names that it sets or {DEFINITIONS} includes, imports and blocks"
        )));
    }
    Ok(())
}

/// The bytes of `value` as [`VALUE_BYTES`] counts them. Containers remember it.
pub fn size_of(value: &Value) -> usize {
    Summary::of(value).bytes()
}

/// Fails if text of this length may not be built.
pub fn check_text(bytes: usize) -> Result<()> {
    if bytes > TEXT_BYTES {
        return Err(Error::limit(format!("the template passed the limit on text size, {} MiB", TEXT_BYTES >> 20)));
    }
    Ok(())
}

/// Fails if a list or mapping of this size may not be built.
pub fn check_value_bytes(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES {
        return Err(Error::limit(format!("the template passed the limit on value size, {} MiB", VALUE_BYTES >> 20)));
    }
    Ok(())
}

/// Fails if a list of this many items may not be built.
pub fn check_items(count: usize) -> Result<()> {
    check_value_bytes(count.saturating_mul(ITEM_BYTES))
}

pub(crate) fn check_nesting(depth: usize) -> Result<()> {
    if depth > VALUE_DEPTH {
        return Err(Error::limit(format!("a value passed the limit on value nesting, {VALUE_DEPTH} levels")));
    }
    Ok(())
}

/// Fails if `value` is too large or too deep.
pub(crate) fn check_value(value: &Value) -> Result<()> {
    match value {
        Value::Text(text) => check_text(text.len()),
        Value::BigInt(number) => check_integer(number.bits()),
        Value::List(_) | Value::Tuple(_) | Value::Map(_) | Value::Object(_) => {
            let summary = Summary::of(value);
            check_value_bytes(summary.bytes()).and_then(|()| check_nesting(summary.depth()))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_integer(bits: u64) -> Result<()> {
    if bits > INTEGER_BITS {
        return Err(Error::limit(format!("a number passed the limit on integer size, {INTEGER_BITS} bits")));
    }
    Ok(())
}
