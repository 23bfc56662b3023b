//! Gives pending marks to what a template prints and sets, and to all that a volatile `if` or `for` decides.

use super::cells::Cell;
use super::inputs::{Inputs, Walk};
use super::statements::Flow;
use super::{Output, Render};
use crate::jinja::tree::{Expr, Statement, StatementKind};
use crate::trace::Pending;
use crate::value::{Digest, Whole};
use crate::{Object, Result, Value};

/// The marks of a whole value.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub is_secret: bool,
    pub digest: Option<Digest>,
}

impl Marks {
    pub(super) fn is_empty(self) -> bool {
        self.pending().is_empty()
    }

    fn pending(self) -> Pending {
        Pending { is_secret: self.is_secret, is_volatile: self.digest.is_some() }
    }

    pub(super) fn apply(self, value: Value) -> Value {
        let marks = self.is_secret.then_some(Whole::Secret).into_iter().chain(self.digest.map(Whole::Volatile));
        marks.fold(value, |value, whole| whole.apply(&value))
    }

    /// A live value as a slot holds it.
    pub(super) fn attach(self, value: Value) -> Value {
        if self.is_empty() {
            return value;
        }
        match value.downcast::<Cell>() {
            Some(cell) => {
                self.digest.inspect(|digest| cell.set_digest(*digest));
                value
            }
            None => {
                let earlier = value.downcast::<Marked>();
                let is_secret = self.is_secret || earlier.is_some_and(|marked| marked.marks.is_secret);
                let value = earlier.map_or(&value, |marked| &marked.value).clone();
                Value::object(Marked { value, marks: Self { is_secret, ..self } })
            }
        }
    }
}

/// A value in a slot, with the marks that reading it makes pending again.
pub(super) struct Marked {
    pub value: Value,
    pub marks: Marks,
}

impl Object for Marked {
    fn type_name(&self) -> &'static str {
        self.value.type_name()
    }

    fn repr(&self) -> String {
        format!("{:?}", self.value)
    }

    fn contents(&self) -> Option<&Value> {
        Some(&self.value)
    }
}

impl<'a> Render<'a> {
    /// Notes the marks of a value that an expression has just given.
    pub(super) fn notice(&self, value: Value) -> Value {
        match &value {
            Value::Object(_) if let Some(marked) = value.downcast::<Marked>() => {
                self.templar.note(marked.marks.pending());
                return marked.value.clone();
            }
            Value::Object(_) if value.downcast::<Cell>().is_some_and(|cell| cell.digest().is_some()) => {}
            _ if value.shape_digest().is_some() => {}
            _ => return value,
        }
        self.templar.note_volatile();
        value
    }

    /// Evaluates an expression, and takes the marks that it leaves pending.
    pub(super) fn with_marks(
        &mut self,
        expression: &Expr,
        evaluate: fn(&mut Self, &Expr) -> Result<Value>,
    ) -> Result<(Value, Marks)> {
        let (outer, first) = (self.templar.pending.take(), self.fetched.len());
        let value = evaluate(self, expression)?;
        let Pending { is_secret, is_volatile } = self.templar.pending.replace(outer);
        let digest = is_volatile.then(|| self.digest_of(first, |walk| walk.expression(expression)));
        Ok((value, Marks { is_secret, digest }))
    }

    /// The digest of the code that `walk` visits, and of what was fetched from position `first` on.
    pub(super) fn digest_of(&mut self, first: usize, walk: impl FnOnce(&mut Walk<'_, 'a>)) -> Digest {
        self.inputs(walk).finish(self.fetched[first..].iter().cloned())
    }

    /// Evaluates something that is about to be stored or passed on. Text takes its own marks along, so that its
    /// neighbours get none.
    pub(super) fn shared(&mut self, expression: &Expr) -> Result<Value> {
        let (outer, first) = (self.templar.pending.take(), self.fetched.len());
        let value = self.live(expression)?;
        let Pending { is_secret, is_volatile } = self.templar.pending.get();
        if (is_secret || is_volatile) && value.as_text().is_some() {
            self.templar.pending.set(outer);
            let digest = is_volatile.then(|| self.digest_of(first, |walk| walk.expression(expression)));
            return Ok(Marks { is_secret, digest }.apply(value));
        }
        self.templar.note(outer);
        self.thaw(value)
    }

    /// Evaluates something that is about to get a name.
    pub(super) fn named(&mut self, expression: &Expr) -> Result<Value> {
        self.named_by(expression, Self::live)
    }

    pub(super) fn named_by(
        &mut self,
        expression: &Expr,
        evaluate: fn(&mut Self, &Expr) -> Result<Value>,
    ) -> Result<Value> {
        let (value, marks) = self.with_marks(expression, evaluate)?;
        Ok(marks.attach(self.thaw(value)?))
    }

    /// Runs an `if` or a `for` that something volatile decides. `first` is the length of `fetched` at its start.
    pub(super) fn decided(
        &mut self,
        statement: &StatementKind,
        first: usize,
        output: &mut Output,
        run: impl FnOnce(&mut Self, &mut Output) -> Result<Flow>,
    ) -> Result<Flow> {
        let mut inputs = self.inputs(|walk| match statement {
            StatementKind::If(branches, otherwise) => walk.branches(branches, otherwise),
            StatementKind::For(items, definition) => walk.each_turn(items, definition),
            _ => {}
        });
        let start = output.start_volatile();
        self.volatile_statements += 1;
        let flow = run(self, output)?;
        self.volatile_statements -= 1;

        let Inputs { unresolved, assigned, mutated, .. } = &mut inputs;
        let (assigned, mutated) = (std::mem::take(assigned), std::mem::take(mutated));
        let looked_up: Vec<_> = unresolved.iter().filter_map(|index| self.frame().slots[*index].clone()).collect();
        let digest = inputs.finish(self.fetched[first..].iter().cloned().chain(looked_up));
        output.end_volatile(start, &outline(statement, &Whole::Volatile(digest).placeholder()));

        let marks = Marks { is_secret: false, digest: Some(digest) };
        for cell in mutated.into_iter().filter_map(|slot| self.slot(slot)?.downcast::<Cell>()) {
            cell.set_digest(digest);
        }
        for (name, slot) in assigned {
            let value = self.slot(slot).cloned().unwrap_or_else(|| Value::undefined(format!("'{name}' is undefined")));
            self.store(slot.index, Some(marks.attach(value)));
        }
        Ok(flow)
    }
}

/// What stands for the output of a volatile statement in the redacted copy. It has the layout of that output, so that
/// the YAML around it still reads, and a placeholder in each line.
fn outline(statement: &StatementKind, placeholder: &str) -> String {
    let mut sketch = String::new();
    draw(statement, placeholder, &mut sketch);
    let mut outline = String::new();
    for line in sketch.split_inclusive('\n') {
        let after_word = line.trim_end_matches(|character: char| !character.is_alphanumeric()).len();
        match line.split_at(after_word) {
            (words, rest) if !words.is_empty() && !line.contains(placeholder) => {
                outline.extend([words, placeholder, rest])
            }
            _ => outline.push_str(line),
        }
    }
    if !outline.contains(placeholder) && !outline.trim().is_empty() {
        outline.push_str(placeholder);
    }
    if matches!(statement, StatementKind::For(..)) { outline.repeat(2) } else { outline }
}

fn draw(statement: &StatementKind, placeholder: &str, sketch: &mut String) {
    use StatementKind as Kind;
    // The first of several ways that prints anything.
    let mut first_of = |ways: &mut dyn Iterator<Item = &[Statement]>| {
        let drawn = ways.map(|statements| {
            let mut drawn = String::new();
            statements.iter().for_each(|statement| draw(&statement.kind, placeholder, &mut drawn));
            drawn
        });
        sketch.extend({ drawn }.find(|drawn| !drawn.trim().is_empty()));
    };
    match statement {
        Kind::If(branches, otherwise) => {
            first_of(&mut branches.iter().map(|(.., branch)| branch.as_slice()).chain([otherwise.as_slice()]));
        }
        Kind::For(_, turn) => first_of(&mut [&turn.body, &turn.otherwise].into_iter().map(|body| &*body.statements)),
        Kind::With(_, body) => first_of(&mut [&*body.statements].into_iter()),
        Kind::Text(text) => sketch.push_str(text),
        Kind::Print(_) | Kind::Call(..) | Kind::Include(..) | Kind::Block(..) | Kind::Capture(None, ..) => {
            sketch.push_str(placeholder);
        }
        _ => {}
    }
}
