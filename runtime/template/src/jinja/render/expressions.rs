//! Evaluates expressions.

use std::sync::LazyLock;

use super::Render;
use super::cells::{Cell, Host};
use crate::analysis::Guard;
use crate::jinja::tree::{Apply, Expr, Name};
use crate::objects::Vaulted;
use crate::python::operators::{self, Operator};
use crate::python::{self, access, methods};
use crate::templar::not_found;
use crate::trace::Flow;
use crate::value::Summary;
use crate::{Call, List, Map, PluginKind, Result, Undefined, Value, limits};

/// The result of a guarded read that finds nothing. The guard takes it, so its message is never seen.
static EXPECTED_UNDEFINED: LazyLock<Value> = LazyLock::new(|| Value::undefined("a value is undefined"));

/// Which of an attribute and an item is tried first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Notation {
    Dot,
    Brackets,
}

/// Whether the result may hold parts of the subject.
fn may_share(apply: &Apply) -> bool {
    apply.kind == PluginKind::Filter && !matches!(apply.name.as_str(), "length" | "count")
}

/// Whether it is text whose characters can be found without a scan.
fn is_quick_to_cut(value: &Value) -> bool {
    value.as_text().is_some_and(|text| text.is_ascii()) && !Summary::of(value).has_marks() && !value.is_put_off()
}

impl Render<'_> {
    /// The value of a literal, a name or a key below one, where it lies ready: plain, and with no mark to notice.
    #[inline]
    pub(super) fn peek<'v>(&'v self, expression: &'v Expr) -> Option<&'v Value> {
        match expression {
            Expr::Constant(value) => Some(value),
            _ => self.place(expression).filter(|value| match value {
                Value::Text(_) | Value::Int(_) => true,
                _ => !Summary::of(value).is_opaque(),
            }),
        }
    }

    fn place(&self, expression: &Expr) -> Option<&Value> {
        let value = match expression {
            Expr::Name(name) => self.slot(name.slot)?,
            Expr::Attribute(subject, name, _) => {
                let subject = self.place(subject)?;
                subject.get(name).filter(|_| !methods::exists(subject, name) && name.as_str() != "__class__")?
            }
            _ => return None,
        };
        (!value.has_volatile_shape()).then_some(value)
    }

    /// Evaluates to a plain value.
    pub(super) fn value(&mut self, expression: &Expr) -> Result<Value> {
        match expression {
            _ if let Some(value) = self.peek(expression) => Ok(value.clone()),
            Expr::Apply(_) => {
                let value = self.operand(expression)?;
                Vaulted::require_unlocked(&value).map(|()| value)
            }
            _ => self.live(expression).and_then(|value| self.freeze(value)),
        }
    }

    /// Evaluates to a plain value for a filter or test, which may be one that takes a locked vault.
    fn operand(&mut self, expression: &Expr) -> Result<Value> {
        match expression {
            _ if let Some(value) = self.peek(expression) => Ok(value.clone()),
            Expr::Apply(apply) => self.apply(apply).map(|value| self.notice(value)),
            _ => match self.live(expression)? {
                value if !self.cells.are_needed && Vaulted::require_unlocked(&value).is_err() => Ok(value),
                value => self.freeze(value),
            },
        }
    }

    pub(super) fn truth(&mut self, expression: &Expr) -> Result<bool> {
        match expression {
            Expr::Compare(first, rest) => self.compare(first, rest),
            _ => self.live(expression).and_then(|value| self.truth_of(&value)),
        }
    }

    fn truth_of(&self, value: &Value) -> Result<bool> {
        match value {
            Value::Text(_) => self.templar.note_use(value),
            Value::Object(_) => Vaulted::require_unlocked(value)?,
            _ => {}
        }
        python::truth(value)
    }

    /// Evaluates to a value that may be, or hold, a cell.
    pub(super) fn live(&mut self, expression: &Expr) -> Result<Value> {
        self.evaluate(expression).map(|value| self.notice(value))
    }

    fn evaluate(&mut self, expression: &Expr) -> Result<Value> {
        match expression {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Name(name) => self.name(name),
            Expr::List(items) => self.sequence(items, Value::List),
            Expr::Tuple(items) => self.sequence(items, Value::Tuple),
            Expr::Map(entries) => self.map(entries),
            Expr::Attribute(subject, name, guard) => self
                .live(subject)
                .and_then(|subject| self.member(&subject, &name.clone().into(), Notation::Dot, *guard)),
            Expr::Item(subject, key, guard) => self.item(subject, key, *guard),
            Expr::Slice(parts) => self.slice(parts),
            Expr::Not(operand) => self.truth(operand).map(|truth| (!truth).into()),
            Expr::Negative(operand) => self.value(operand).and_then(|value| operators::negative(&value)),
            Expr::Positive(operand) => self.value(operand).and_then(|value| operators::positive(&value)),
            Expr::Binary(operator, left, right) => self.binary(*operator, left, right),
            Expr::Concat(parts) => self.concat(parts),
            Expr::And(left, right) => self.short_circuit(left, right, false),
            Expr::Or(left, right) => self.short_circuit(left, right, true),
            Expr::Compare(first, rest) => self.compare(first, rest).map(Value::Bool),
            Expr::If(parts) => self.truth(&parts[0]).and_then(|truth| self.live(&parts[if truth { 1 } else { 2 }])),
            Expr::Apply(apply) if self.cells.are_needed && may_share(apply) => self.apply_live(apply),
            Expr::Apply(apply) => self.apply(apply),
            Expr::Call(callee, arguments) => self.call(callee, arguments, None),
            Expr::Method(subject, name, arguments) => self.method(subject, name, arguments, None),
            Expr::Captured => Ok(std::mem::take(&mut self.captured)),
        }
    }

    fn name(&mut self, name: &Name) -> Result<Value> {
        if let Some(value) = self.slot(name.slot) {
            return Ok(value.clone());
        }
        let is_isolated = self.contexts[self.frame().place.context].is_isolated;
        let may_be_supplied = name.guard != Guard::DefinedTest && !is_isolated;
        match may_be_supplied.then(|| self.templar.missing(&name.read)).flatten() {
            Some(value) => self.take_in(value).map(|value| self.fetch(value)),
            None if name.guard != Guard::None => Ok(EXPECTED_UNDEFINED.clone()),
            None => {
                let error = self.frame().place.program.locate(not_found(&name.read), name.line);
                Ok(Value::Undefined(Undefined::new(error)))
            }
        }
    }

    fn sequence(&mut self, items: &[Expr], kind: fn(List) -> Value) -> Result<Value> {
        let items = items.iter().map(|item| self.shared(item)).collect::<Result<List>>()?;
        self.templar.admit(kind(items))
    }

    fn map(&mut self, entries: &[(Expr, Expr)]) -> Result<Value> {
        let entries =
            entries.iter().map(|(key, value)| Ok((python::hashable(&self.value(key)?)?.clone(), self.shared(value)?)));
        let map = entries.collect::<Result<Map>>()?;
        self.templar.admit(map.into())
    }

    fn item(&mut self, subject: &Expr, key: &Expr, guard: Guard) -> Result<Value> {
        let (subject, key) = (self.live(subject)?, self.value(key)?);
        self.templar.note_use(&key);
        self.member(&subject, &key, Notation::Brackets, guard)
    }

    /// `subject.key` or `subject[key]`.
    pub(super) fn member(&mut self, subject: &Value, key: &Value, notation: Notation, guard: Guard) -> Result<Value> {
        let find = |subject: &Value| match (notation, key) {
            (Notation::Dot, Value::Text(name)) => Ok(access::attribute(subject, name)),
            _ => Ok(access::item(subject, key)?.or_else(|| Host::by_address(subject, key))),
        };
        let found = match subject {
            Value::Undefined(_) => return access::through_undefined(subject),
            Value::Text(_) if !is_quick_to_cut(subject) => {
                self.templar.spend_on(subject).and_then(|()| find(subject))?
            }
            Value::Object(_) => {
                if let Some(cell) = Cell::of(subject) {
                    self.cells.thaw_child(cell, key, &self.templar)?;
                    find(&cell.get())?.map(|found| access::rebind(found, subject))
                } else if let Some(Host(variables)) = subject.downcast() {
                    let value = variables.get_by(key).map(|raw| self.templar.host_variable(variables, raw));
                    value.transpose()?.map(|value| self.take_in(value)).transpose()?
                } else {
                    find(subject)?
                }
            }
            _ => find(subject)?,
        };
        if found.is_none() {
            crate::process_env::note_missing_key(subject, key);
        }
        match found {
            Some(value @ Value::Object(_)) => limits::check_value(&value).map(|()| value),
            Some(value) => Ok(value),
            None if guard != Guard::None => Ok(EXPECTED_UNDEFINED.clone()),
            None => Ok(access::absent(&Cell::of(subject).map_or_else(|| subject.clone(), Cell::get), key, true)),
        }
    }

    /// Evaluates to a plain list or mapping, whose items may be cells.
    fn opened(&mut self, expression: &Expr) -> Result<Value> {
        self.live(expression).and_then(|value| self.cells.open(value, &self.templar))
    }

    fn slice(&mut self, [subject, start, stop, step]: &[Expr; 4]) -> Result<Value> {
        let subject = self.opened(subject)?;
        if !is_quick_to_cut(&subject) {
            self.templar.spend_on(&subject)?;
        }
        let bounds = [self.value(start)?, self.value(stop)?, self.value(step)?];
        let flow = if subject.as_text().is_some() { Flow::Opaque } else { Flow::Reads };
        self.operate(":", flow, &subject, &bounds, |subject, bounds| {
            access::slice(subject, std::array::from_fn(|index| &bounds[index]))
        })
    }

    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Result<Value> {
        let operand = if operator == Operator::Add { Self::opened } else { Self::value };
        let (left, right) = (operand(self, left)?, operand(self, right)?);
        self.combine(operator, left, right)
    }

    /// Evaluates `ns.key + more`, whose result is about to replace `ns.key`. A list that nothing else holds then grows
    /// in place, so that collecting in a loop takes linear time.
    pub(super) fn grown(&mut self, expression: &Expr) -> Result<Value> {
        let Expr::Binary(Operator::Add, left, right) = expression else { return self.live(expression) };
        let Expr::Attribute(owner, key, _) = &**left else { return self.live(expression) };
        let (owner, left, right) = (self.live(owner)?, self.opened(left)?, self.opened(right)?);
        let has_marks = [&left, &right].into_iter().any(|side| Summary::of(side).has_marks());
        match (left, right, owner.downcast::<Cell>()) {
            (Value::List(mut items), Value::List(more), Some(namespace)) if !has_marks => {
                limits::check_items(items.len() + more.len())?;
                namespace.edit(|contents| contents.as_map_mut()?.get_mut(key).map(std::mem::take));
                let copied = if items.is_shared() { items.len() } else { 0 };
                self.templar.spend(limits::cost_of_items(copied))?;
                self.templar.spend_on_memory(more.len() as u64)?;
                items.append(&more);
                let grown = Value::List(items);
                limits::check_value(&grown).map(|()| grown)
            }
            (left, right, _) => self.combine(Operator::Add, left, right).map(|value| self.notice(value)),
        }
    }

    fn combine(&self, operator: Operator, left: Value, right: Value) -> Result<Value> {
        if operator == Operator::Add && left.as_text().is_some() {
            // Joining keeps the marks.
            return self.templar.admit(operators::binary(operator, &left, &right)?);
        }
        let symbol = operator.symbol();
        self.operate(symbol, Flow::of(symbol), &left, &[right], |left, right| {
            operators::binary(operator, left, &right[0])
        })
    }

    fn operate(
        &self,
        name: &str,
        flow: Flow,
        subject: &Value,
        positional: &[Value],
        operation: impl Fn(&Value, &[Value]) -> Result<Value>,
    ) -> Result<Value> {
        let call = Call { name, positional, keywords: &[], templar: &self.templar };
        self.templar
            .admit(self.templar.trace(flow, subject, &call, |subject, call| operation(subject, call.positional))?)
    }

    fn concat(&mut self, parts: &[Expr]) -> Result<Value> {
        let (mut texts, mut bytes) = (Vec::with_capacity(parts.len()), 0);
        for part in parts {
            let text = python::text(&self.value(part)?)?;
            bytes += text.len();
            limits::check_text(bytes)?;
            texts.push(text);
        }
        self.templar.admit(operators::concatenate(&texts).into())
    }

    fn short_circuit(&mut self, left: &Expr, right: &Expr, stops_on: bool) -> Result<Value> {
        let left = self.live(left)?;
        if self.truth_of(&left)? == stops_on { Ok(left) } else { self.live(right) }
    }

    fn apply(&mut self, apply: &Apply) -> Result<Value> {
        let subject = match apply.native.map(|native| native.name) {
            // These ask nothing about the contents, so a host's variables stay unevaluated.
            Some("defined" | "undefined") => self.live(&apply.subject)?,
            Some("length" | "count") => {
                self.live(&apply.subject).map(|live| Cell::of(&live).map(Cell::get).unwrap_or(live))?
            }
            _ => self.operand(&apply.subject)?,
        };
        let arguments = self.arguments(&apply.arguments, Self::operand)?;
        self.templar.apply(apply.kind, apply.native, &subject, &arguments.call(&apply.name, &self.templar))
    }

    /// Applies a filter whose result may be changed, and so must share what it took from its subject.
    fn apply_live(&mut self, apply: &Apply) -> Result<Value> {
        let live_subject = self.live(&apply.subject)?;
        let live_arguments = self.arguments(&apply.arguments, Self::live)?;
        let (subject, arguments) = (self.freeze(live_subject.clone())?, self.freeze_arguments(live_arguments.clone())?);
        let result =
            self.templar.apply(apply.kind, apply.native, &subject, &arguments.call(&apply.name, &self.templar))?;
        if !matches!(result, Value::List(_) | Value::Tuple(_) | Value::Map(_)) {
            return Ok(result);
        }
        let live = std::iter::once(live_subject).chain(live_arguments.positional);
        let inputs: Vec<_> = live.zip(std::iter::once(subject).chain(arguments.positional)).collect();
        if apply.native.is_some_and(|native| native.chooses()) {
            let same = |frozen: &Value| match (frozen, &result) {
                (Value::List(a), Value::List(b)) => a.is_same(b),
                (Value::Map(a), Value::Map(b)) => a.is_same(b),
                _ => false,
            };
            return Ok(inputs.iter().find(|(_, frozen)| same(frozen)).map_or(&result, |(live, _)| live).clone());
        }
        self.cells.revive(&result, &inputs, &self.templar)
    }
}
