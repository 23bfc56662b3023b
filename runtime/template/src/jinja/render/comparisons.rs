//! Evaluates comparisons and `in`.

use super::Render;
use super::cells::{Cell, Host};
use crate::jinja::tree::Expr;
use crate::python::operators::{self, Comparison};
use crate::{Result, Value};

fn is_search(comparison: Comparison) -> bool {
    matches!(comparison, Comparison::In | Comparison::NotIn)
}

/// Whether evaluating it twice is the same as once.
fn is_path(expression: &Expr) -> bool {
    match expression {
        Expr::Name(_) => true,
        Expr::Attribute(subject, ..) => is_path(subject),
        _ => false,
    }
}

/// The mapping that a live value is, with values that may still be cells.
fn mapping(live: &Value) -> Option<Value> {
    match (Cell::of(live).map(Cell::get), live.downcast()) {
        (_, Some(Host(variables))) => Some(variables.clone().into()),
        (contents, _) => Some(contents.unwrap_or_else(|| live.clone())).filter(|contents| contents.as_map().is_some()),
    }
}

impl Render<'_> {
    pub(super) fn compare(&mut self, first: &Expr, rest: &[(Comparison, Expr)]) -> Result<bool> {
        if let [(comparison, second)] = rest
            && let Some(left) = self.peek(first)
            && let Some(right) = self.peek(second)
        {
            return self.holds(*comparison, left, right);
        }
        let mut left = self.value(first)?;
        for (index, (comparison, operand)) in rest.iter().enumerate() {
            let is_last = index + 1 == rest.len();
            let right = if is_search(*comparison) && is_last { self.searched(operand)? } else { self.value(operand)? };
            if !self.holds(*comparison, &left, &right)? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    /// Evaluates what `in` looks in. Looking for a key needs none of the values, nor a list of the keys.
    fn searched(&mut self, operand: &Expr) -> Result<Value> {
        if let Expr::Method(subject, name, arguments) = operand
            && name.as_str() == "keys"
            && arguments.is_empty()
            && is_path(subject)
            && let Some(map) = mapping(&self.live(subject)?).filter(|map| !map.is_volatile())
        {
            return Ok(map);
        }
        let live = self.live(operand)?;
        mapping(&live).map_or_else(|| self.freeze(live), Ok)
    }

    #[inline]
    fn holds(&self, comparison: Comparison, left: &Value, right: &Value) -> Result<bool> {
        let is_key_search = is_search(comparison) && right.as_map().is_some();
        self.templar.spend_on(left)?;
        self.templar.spend_on(right)?;
        self.templar.note_use(left);
        if !is_key_search {
            self.templar.note_use(right);
        }
        operators::compare(comparison, left, right)
    }
}
