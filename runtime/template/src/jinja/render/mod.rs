//! Runs a compiled template.
//!
//! An expression is evaluated either *live*, which keeps the identity of lists and mappings that may yet be changed,
//! or to a plain *value*, which is what operators, filters and the output get. See [`cells`].

mod calls;
mod cells;
mod comparisons;
mod expressions;
mod files;
mod globals;
mod inputs;
mod lookups;
mod marks;
mod objects;
mod output;
mod statements;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use cells::{Host, settle};
pub(crate) use globals::Global;
pub(crate) use output::Output;

use super::tree::{Body, Function, Load, Program, Slot};
use crate::value::Digest;
use crate::{Conversion, Origin, Result, Templar, Text, Value, Variable, yaml};

/// Renders `program` with the rights of `templar`.
pub(crate) fn render(templar: Templar<'_>, program: &Arc<Program>, conversion: Conversion) -> Result<Value> {
    let mut render = Render::new(templar, conversion);
    if let Some(test) = program.condition().filter(|_| conversion != Conversion::Text) {
        return render.condition(program, test).map(Value::Bool);
    }
    let mut output = Output::default();
    render.template(program, 0, &mut output)?;
    render.templar.admit(output.finish(program, render.origin, conversion)?)
}

/// The digest of what `program` is made from, if that can be told without running it.
pub(crate) fn digest(templar: Templar<'_>, program: &Arc<Program>) -> Option<Digest> {
    let place = Place { program: program.clone(), outer: 0, context: 0 };
    let walk = |render: &mut Render<'_>| Ok(render.inputs(|walk| walk.scope(&program.root.body, [], |_| {})));
    let inputs = Render::new(templar, Conversion::Text).in_frame(place, program.root.slots, walk).ok()?;
    (inputs.unresolved.is_empty() && !inputs.calls_a_lookup).then(|| inputs.finish(std::iter::empty()))
}

/// One run of one template, with all that it includes.
struct Render<'a> {
    templar: Templar<'a>,
    conversion: Conversion,
    /// The least trusted origin of all that was read.
    origin: Origin,
    /// Tells this render's macros from those of others. It is drawn when first needed.
    identity: Option<u64>,
    frames: Vec<Frame>,
    current: usize,
    contexts: Vec<Context>,
    cells: cells::Cells,
    /// What the body of the innermost `set` or `filter` block printed.
    captured: Value,
    /// What lookups, macros and other files gave to the statements at work: the inputs that [`inputs`] cannot see.
    fetched: Vec<Value>,
    /// How many of the statements at work are decided by something volatile.
    volatile_statements: usize,
    digests: inputs::Digests,
}

/// The slots of one call.
struct Frame {
    /// `None` is a name that has no value.
    slots: Vec<Option<Value>>,
    place: Place,
    /// Whether something that was defined here may be called after this call has ended.
    is_captured: bool,
    extends: Option<Arc<Program>>,
}

/// Where a function runs.
#[derive(Clone)]
struct Place {
    program: Arc<Program>,
    /// The frame in which it was defined.
    outer: usize,
    context: usize,
}

/// A [`Place`] that a value holds on to.
#[derive(Clone)]
struct Closure {
    render: u64,
    place: Place,
}

/// The variables and blocks that a template shares with those that it extends.
#[derive(Clone, Default)]
struct Context {
    /// What was set at the top level, and whether an importer may see it.
    variables: Vec<(Text, Value, bool)>,
    /// What the including template had set. Ansible reads these as it does task variables: copied and templated.
    inherited: Vec<(Text, Value)>,
    /// Whether the task's variables are out of reach.
    is_isolated: bool,
    is_imported: bool,
    /// The blocks of each template, from the child to its furthest ancestor.
    blocks: Vec<(Arc<Program>, Arc<Function>)>,
}

impl<'a> Render<'a> {
    fn new(templar: Templar<'a>, conversion: Conversion) -> Self {
        Self {
            origin: templar.rights,
            templar,
            conversion,
            identity: None,
            frames: Vec::new(),
            current: 0,
            contexts: vec![Context::default()],
            cells: cells::Cells::default(),
            captured: Value::None,
            fetched: Vec::new(),
            volatile_statements: 0,
            digests: inputs::Digests::default(),
        }
    }

    fn frame(&self) -> &Frame {
        &self.frames[self.current]
    }

    fn frame_of(&self, slot: Slot) -> usize {
        (0..slot.up).fold(self.current, |frame, _| self.frames[frame].place.outer)
    }

    fn slot(&self, slot: Slot) -> Option<&Value> {
        self.frames[self.frame_of(slot)].slots[slot.index].as_ref()
    }

    fn store(&mut self, index: usize, value: Option<Value>) {
        self.frames[self.current].slots[index] = value;
    }

    /// Runs `work` in a new frame.
    fn in_frame<T>(&mut self, place: Place, slots: usize, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (caller, depth) = (self.current, self.templar.depth);
        self.templar.depth = self.templar.deeper()?;
        self.templar.spend_on_memory(slots as u64)?;
        self.current = self.frames.len();
        self.frames.push(Frame { slots: vec![None; slots], place, is_captured: false, extends: None });
        let result = work(self);
        if self.current + 1 == self.frames.len() && !self.frame().is_captured {
            self.frames.pop();
        }
        (self.current, self.templar.depth) = (caller, depth);
        result
    }

    /// The place of something that is defined here and now.
    fn closure(&mut self) -> Result<Closure> {
        static RENDERS: AtomicU64 = AtomicU64::new(0);
        self.templar.spend_on_memory(cells::KEPT_OBJECT_STEPS)?;
        self.frames[self.current].is_captured = true;
        let render = *self.identity.get_or_insert_with(|| RENDERS.fetch_add(1, Ordering::Relaxed));
        Ok(Closure { render, place: Place { outer: self.current, ..self.frame().place.clone() } })
    }

    fn reopen(&self, closure: &Closure) -> Result<Place> {
        if self.identity != Some(closure.render) {
            return Err(crate::Error::evaluation("a macro can be called only by the template that defined it"));
        }
        Ok(closure.place.clone())
    }

    /// Fills the slots of a scope that is being entered.
    fn load(&mut self, body: &Body) -> Result<()> {
        for (index, load) in &body.loads {
            let value = match load {
                Load::Variable(name, line) => {
                    self.resolve(name).map_err(|error| self.frame().place.program.locate(error, *line))?
                }
                Load::Outer(slot) => self.slot(*slot).cloned(),
                Load::Nothing => None,
            };
            self.store(*index, value);
        }
        Ok(())
    }

    fn resolve(&mut self, name: &Text) -> Result<Option<Value>> {
        let context = &self.contexts[self.frame().place.context];
        if let Some((_, value, _)) = context.variables.iter().find(|(own, ..)| own == name) {
            return Ok(Some(value.clone()));
        }
        self.templar.spend(1)?;
        let (value, digest) = match context.inherited.iter().rfind(|(own, _)| own == name) {
            Some((_, value)) if value.downcast::<marks::Marked>().is_some() => (Some(value.clone()), None),
            Some((_, value)) => (Some(self.inherit(value)?), None),
            None if context.is_isolated => (None, None),
            None => self.templar.resolve_with_digest(name)?,
        };
        let value = match value {
            // Ansible copies a variable at each read, so no two parts of it are one object.
            Some(value) if self.frame().place.program.writes_yaml => self.take_in(yaml::unshared(&value))?,
            Some(value) => self.take_in(value)?,
            None => match (Global::named(name), digest) {
                (None, Some(_)) => Value::undefined(format!("'{name}' is undefined")),
                (global, _) => return Ok(global.map(Value::object)),
            },
        };
        Ok(Some(marks::Marks { is_secret: false, digest }.attach(value)))
    }

    fn inherit(&self, value: &Value) -> Result<Value> {
        // It has no name here, since it may well be defined by a task variable of the same one.
        let name = format!("set at depth {}", self.templar.depth);
        self.templar.evaluate_variable(&name, Variable::Raw(settle(value, &self.templar)?))
    }

    /// Takes in a value from outside the template.
    fn take_in(&mut self, value: Value) -> Result<Value> {
        self.origin = self.origin.max(value.origin());
        self.thaw(value)
    }

    /// Notes a value that comes from outside the code at hand.
    fn fetch(&mut self, value: Value) -> Value {
        self.fetched.push(value.clone());
        value
    }

    fn thaw(&mut self, value: Value) -> Result<Value> {
        self.cells.thaw(value, &self.templar)
    }

    fn freeze(&mut self, value: Value) -> Result<Value> {
        if !crate::value::Summary::of(&value).is_opaque() {
            return Ok(value);
        }
        let value = settle(&value, &self.templar)?;
        self.origin = self.origin.max(value.origin());
        Ok(value)
    }
}
