//! Carries marks through filters, methods and operators.

use crate::environment::Form;
use crate::jinja::render;
use crate::python::views::View;
use crate::value::{Digester, Mark, Summary, Whole, overlay};
use crate::{Call, Result, Templar, Value};

/// The marks that the expression at hand deserves, and that its value may not show: a number has no room for one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pending {
    pub is_secret: bool,
    pub is_volatile: bool,
}

impl Pending {
    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self { is_secret: self.is_secret || other.is_secret, is_volatile: self.is_volatile || other.is_volatile }
    }
}

/// How far the parts of an operation's inputs can be followed into its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// It moves the parts without looking at them, as `combine` and `to_yaml` do.
    Moves,
    /// It may look at them, and can safely be run again on redacted copies.
    Reads,
    /// Nothing is known, or it must run only once.
    Opaque,
}

impl Flow {
    /// The flow of a native filter or a method that gives the same result each time.
    pub(crate) fn of(name: &str) -> Self {
        match name {
            "from_yaml" | "from_yaml_all" | "from_json" | "to_yaml" | "to_nice_yaml" | "to_json" | "to_nice_json"
            | "string" | "indent" | "trim" | "strip" | "join" | "format" | "safe" | "default" | "d" | "mandatory"
            | "ternary" | "combine" | "list" | "dict2items" | "items2dict" | "+" | "%" => Self::Moves,
            _ => Self::Reads,
        }
    }
}

fn inputs<'a>(subject: &'a Value, call: &Call<'a>) -> impl Iterator<Item = &'a Value> + use<'a> {
    std::iter::once(subject).chain(call.values())
}

fn add_inputs(digester: &mut Digester, subject: &Value, call: &Call<'_>) {
    digester.text(call.name);
    call.keywords.iter().for_each(|(keyword, _)| digester.text(keyword));
    inputs(subject, call).for_each(|input| digester.value(input));
}

impl Templar<'_> {
    /// Tells that the filter or lookup at work draws on chance, the clock, a command, or the state of pods or workloads.
    pub fn note_volatile(&self) {
        self.note(Pending { is_volatile: true, is_secret: false });
    }

    pub(crate) fn note(&self, pending: Pending) {
        if pending.is_volatile {
            self.count_volatile_use();
        }
        self.pending.set(self.pending.get().and(pending));
    }

    pub(crate) fn count_volatile_use(&self) {
        self.scope().volatile_uses().inspect(|uses| uses.set(uses.get() + 1));
    }

    pub(crate) fn volatile_uses(&self) -> Option<u64> {
        self.scope().volatile_uses().map(std::cell::Cell::get)
    }

    /// Notes that `value` decides something.
    #[inline]
    pub(crate) fn note_use(&self, value: &Value) {
        if !value.is_number() && value.is_volatile() {
            self.note_volatile();
        }
    }

    /// What stands for all that the templates in `value`, and `conditions`, are made from. Nothing is run, so there is
    /// no answer where a lookup has a part, or a condition has yet to be rendered.
    pub fn inputs<'v>(&self, value: &Value, conditions: impl IntoIterator<Item = &'v Value>) -> Option<Value> {
        let conditions = conditions.into_iter().map(|condition| match condition {
            Value::Text(text) => (!text.is_template()).then(|| Form::Condition.source(text).into()),
            other => Some(other.clone()),
        });
        let all = conditions.chain([Some(value.clone())]).collect::<Option<Value>>()?;
        self.enter(|| Ok(self.digests(&all))).ok()?
    }

    pub(crate) fn digests(&self, value: &Value) -> Option<Value> {
        match value {
            _ if !value.needs_templating() => Some(value.clone()),
            Value::Text(text) => {
                let program = self.environment().program(text, Form::Template).ok()?;
                render::digest(self.within(text.origin()).ok()?, &program).map(|digest| hex::encode(digest).into())
            }
            Value::Map(map) => map.iter().flat_map(<[_; 2]>::from).map(|item| self.digests(item)).collect(),
            _ => value.as_list()?.iter().map(|item| self.digests(item)).collect(),
        }
    }

    /// Runs `operation`, and gives its result the marks that follow from its inputs.
    pub(crate) fn trace(
        &self,
        flow: Flow,
        subject: &Value,
        call: &Call<'_>,
        operation: impl Fn(&Value, &Call<'_>) -> Result<Value>,
    ) -> Result<Value> {
        let earlier = self.pending.take();
        let result = operation(subject, call);
        let drawn = self.pending.replace(earlier);
        if drawn.is_empty() && !inputs(subject, call).any(|input| Summary::of(input).has_marks()) {
            return result;
        }
        let on_copies = |mark| {
            let positional: Vec<_> = call.positional.iter().map(|value| value.redacted(mark)).collect();
            let keywords: Vec<_> =
                call.keywords.iter().map(|(name, value)| (name.clone(), value.redacted(mark))).collect();
            let before = self.pending.get();
            let result =
                operation(&subject.redacted(mark), &Call { positional: &positional, keywords: &keywords, ..*call });
            self.pending.set(before);
            result
        };
        let mut result = result.map_err(|error| match inputs(subject, call).collect::<Value>() {
            all if all.is_secret() => {
                error.hiding(&all, (flow == Flow::Moves).then(|| on_copies(Mark::Secret).err()).flatten())
            }
            _ => error,
        })?;
        for (mark, is_drawn) in [(Mark::Secret, drawn.is_secret), (Mark::Volatile, drawn.is_volatile)] {
            let marked = || inputs(subject, call).filter(|input| Summary::of(input).has(mark));
            if !is_drawn && marked().next().is_none() {
                continue;
            }
            let whole = || Whole::made_from(mark, |digester| add_inputs(digester, subject, call));
            let only_in_containers = marked().all(|input| input.as_text().is_none());
            let is_followed = !is_drawn
                && flow != Flow::Opaque
                && !subject.as_text().is_some_and(|text| text.is_wholly(mark))
                // The arguments of `replace` and its kin leave no trace on a placeholder, yet belong in the digest.
                && (mark == Mark::Secret || flow == Flow::Moves || only_in_containers);
            // Whether these give text at all depends on what is volatile, and the digest must not.
            let may_change_type = call.name.starts_with("regex_")
                || (flow != Flow::Moves && marked().any(|input| Summary::of(input).has_volatile_shape()));
            if mark == Mark::Volatile && may_change_type {
                self.note_volatile();
            }
            // A query has functions of its own, which make new text.
            let passes_items_on = only_in_containers && !(mark == Mark::Secret && call.name.ends_with("json_query"));
            result = match result {
                Value::Text(_) if is_followed => follow(&result, on_copies(mark), whole()),
                // Items are passed on as they are, or through filters of their own.
                _ if is_followed && passes_items_on && is_collection(&result) => result,
                _ if is_followed && result.can_be_marked() => follow(&result, on_copies(mark), whole()),
                _ if result.can_be_marked() => whole().apply(&result),
                _ => {
                    let is_spelled_out =
                        matches!(result, Value::Object(_) | Value::BigInt(_)) || matches!(call.name, "int" | "float");
                    self.note(Pending {
                        is_secret: mark == Mark::Secret && is_spelled_out && subject.as_map().is_none(),
                        is_volatile: mark == Mark::Volatile,
                    });
                    result
                }
            };
        }
        Ok(result)
    }
}

fn is_collection(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Tuple(_) | Value::Map(_)) || value.downcast::<View>().is_some()
}

fn follow(result: &Value, on_copies: Result<Value>, whole: Whole) -> Value {
    on_copies.map_or_else(|_| whole.apply(result), |copy| overlay(result, &copy, whole))
}
