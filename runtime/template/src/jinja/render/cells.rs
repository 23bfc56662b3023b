//! Python's mutation and aliasing on top of immutable values.
//!
//! In a template that calls `append` or its kin, a list or mapping is thawed into a [`Cell`] when it gets a name, and
//! its children when they are reached. [`settle`] turns cells back into plain values, so no change outlives the render.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::objects::Vaulted;
use crate::python::views::View;
use crate::python::{self, access};
use crate::value::{Digest, Summary, Whole};
use crate::{Error, List, Map, Object, Result, Templar, Value, limits};

/// What an object that lives until the end of the render costs, so that the budget bounds their memory.
pub(super) const KEPT_OBJECT_STEPS: u64 = 8;
/// How far below a filter's subject its result may reach and still be the same objects: `map(attribute='a.b')`.
const REVIVED_DEPTH: usize = 3;

/// A list, mapping or namespace that can be changed.
pub(super) struct Cell {
    contents: Mutex<Value>,
    /// Set once its contents are volatile as a whole.
    digest: Mutex<Option<Digest>>,
    pub is_namespace: bool,
}

impl Cell {
    pub(super) fn get(&self) -> Value {
        self.contents.lock().clone()
    }

    pub(super) fn digest(&self) -> Option<Digest> {
        *self.digest.lock()
    }

    pub(super) fn set_digest(&self, digest: Digest) {
        *self.digest.lock() = Some(digest);
    }

    /// Changes the contents. They are taken out meanwhile, since `change` may come across this same cell.
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut Value) -> T) -> T {
        let mut contents = std::mem::take(&mut *self.contents.lock());
        let result = change(&mut contents);
        *self.contents.lock() = contents;
        result
    }

    /// The cell behind a list or a mapping.
    pub(super) fn of(value: &Value) -> Option<&Self> {
        value.downcast::<Self>().filter(|cell| !cell.is_namespace)
    }
}

impl Object for Cell {
    fn type_name(&self) -> &'static str {
        if self.is_namespace { "Namespace" } else { self.get().type_name() }
    }

    fn repr(&self) -> String {
        let contents = self.get();
        // It may hold itself.
        let inside = if Summary::of(&contents).is_opaque() { "...".into() } else { contents.to_string() };
        if self.is_namespace { format!("<Namespace {inside}>") } else { inside }
    }

    fn is_truthy(&self) -> bool {
        self.is_namespace || self.get().is_truthy()
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.contents.lock().get(name).filter(|_| self.is_namespace).cloned()
    }

    fn items(&self) -> Option<Vec<Value>> {
        python::iterate(&self.get()).ok().filter(|_| !self.is_namespace).map(|items| items.to_vec())
    }
}

/// The cells of one render.
#[derive(Default)]
pub(super) struct Cells {
    /// Whether anything may be changed. Until then nothing is thawed.
    pub are_needed: bool,
    all: Vec<Arc<Cell>>,
}

impl Drop for Cells {
    /// Empties the cells one by one, which breaks cycles and keeps a long chain from being dropped recursively.
    fn drop(&mut self) {
        self.all.iter().for_each(|cell| cell.edit(|contents| *contents = Value::None));
    }
}

fn is_frozen(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().any(is_frozen),
        other => matches!(other, Value::List(_) | Value::Map(_)),
    }
}

fn address(value: &Value) -> Option<usize> {
    match value {
        Value::List(items) => Some(items.address()),
        Value::Map(map) => Some(map.address()),
        _ => None,
    }
}

fn children(value: &Value) -> Vec<Value> {
    match value {
        Value::Map(map) => map.values().cloned().collect(),
        other => other.as_list().map(|items| items.to_vec()).unwrap_or_default(),
    }
}

/// `value` with `change` applied to each item of a list or tuple, or each value of a mapping.
fn map_children(value: &Value, mut change: impl FnMut(&Value) -> Result<Value>) -> Result<Value> {
    Ok(match value {
        Value::List(items) => Value::List(items.iter().map(change).collect::<Result<List>>()?),
        Value::Tuple(items) => Value::Tuple(items.iter().map(change).collect::<Result<List>>()?),
        Value::Map(map) => Value::Map(map.iter().map(|(key, item)| Ok((key, change(item)?))).collect::<Result<Map>>()?),
        other => other.clone(),
    })
}

impl Cells {
    pub(super) fn create(&mut self, contents: Value, is_namespace: bool, templar: &Templar<'_>) -> Result<Value> {
        templar.spend_on_memory(KEPT_OBJECT_STEPS)?;
        let cell = Arc::new(Cell {
            digest: Mutex::new(contents.shape_digest()),
            contents: Mutex::new(contents),
            is_namespace,
        });
        self.all.push(cell.clone());
        Ok(Value::Object(cell))
    }

    pub(super) fn thaw(&mut self, value: Value, templar: &Templar<'_>) -> Result<Value> {
        match value {
            _ if !self.are_needed || !is_frozen(&value) => Ok(value),
            Value::Tuple(_) => map_children(&value, |item| self.thaw(item.clone(), templar)),
            _ => self.create(value, false, templar),
        }
    }

    /// Makes a cell of the child under `key`, so that whoever gets it next shares it.
    pub(super) fn thaw_child(&mut self, cell: &Cell, key: &Value, templar: &Templar<'_>) -> Result<()> {
        cell.edit(|contents| {
            let Some(child) = access::element(contents, key).filter(is_frozen) else { return Ok(()) };
            python::mutation::set_item(contents, key, self.thaw(child, templar)?)
        })
    }

    /// The contents of a cell, with children that can be shared. Anything else stays as it is.
    pub(super) fn open(&mut self, value: Value, templar: &Templar<'_>) -> Result<Value> {
        let Some(cell) = Cell::of(&value) else { return Ok(value) };
        cell.edit(|contents| {
            templar.spend(limits::cost_of(contents))?;
            if children(contents).iter().any(is_frozen) {
                *contents = map_children(contents, |child| self.thaw(child.clone(), templar))?;
            }
            Ok(contents.clone())
        })
    }

    /// Puts cells back into a filter's result. `inputs` pairs each live input with the frozen copy that the filter got,
    /// and whatever the result shares with a copy stands for that cell.
    pub(super) fn revive(&mut self, result: &Value, inputs: &[(Value, Value)], templar: &Templar<'_>) -> Result<Value> {
        fn replace(value: &Value, cells: &foldhash::HashMap<usize, Value>, depth: usize) -> Result<Value> {
            match address(value).and_then(|address| cells.get(&address)) {
                Some(cell) => Ok(cell.clone()),
                None if depth == 0 => Ok(value.clone()),
                None => map_children(value, |child| replace(child, cells, depth - 1)),
            }
        }
        let mut cells = foldhash::HashMap::default();
        let mut level = inputs.to_vec();
        for _ in 0..REVIVED_DEPTH {
            let mut below = Vec::new();
            for (live, frozen) in level {
                below.extend(children(&self.open(live, templar)?).into_iter().zip(children(&frozen)));
            }
            below.retain(|(live, _)| matches!(live, Value::Object(_) | Value::Tuple(_)));
            cells.extend(below.iter().filter_map(|(live, frozen)| Some((address(frozen)?, live.clone()))));
            level = below;
        }
        if cells.is_empty() { Ok(result.clone()) } else { replace(result, &cells, REVIVED_DEPTH) }
    }
}

/// One entry of `hostvars`, whose variables are evaluated as they are read.
pub(crate) struct Host(pub(super) Map);

impl Host {
    /// The value of `hostvars`.
    pub(crate) fn all(hosts: &Map) -> Value {
        let host = |variables: &Value| Value::object(Self(variables.as_map().cloned().unwrap_or_default()));
        Value::Map(hosts.iter().map(|(name, variables)| (name, host(variables))).collect())
    }

    /// Localhost, if `hosts` is `hostvars` and `name` one of the addresses that it answers to without listing them.
    pub(super) fn by_address(hosts: &Value, name: &Value) -> Option<Value> {
        let local = matches!(name.as_str()?, "127.0.0.1" | "::1").then(|| hosts.get("localhost"))??;
        local.downcast::<Self>().map(|_| local.clone())
    }
}

impl Object for Host {
    fn type_name(&self) -> &'static str {
        "HostVarsVars"
    }

    fn repr(&self) -> String {
        "<HostVarsVars>".into()
    }

    fn items(&self) -> Option<Vec<Value>> {
        Some(self.0.keys().cloned().collect())
    }
}

/// `value` with its cells frozen and its hosts' variables evaluated.
pub(crate) fn settle(value: &Value, templar: &Templar<'_>) -> Result<Value> {
    fn settle_at(value: &Value, templar: &Templar<'_>, depth: usize) -> Result<Value> {
        if !Summary::of(value).is_opaque() {
            return Ok(value.clone());
        }
        if depth > limits::VALUE_DEPTH {
            return Err(Error::evaluation("a list or mapping holds itself, or is nested too deeply"));
        }
        templar.spend(limits::cost_of(value))?;
        if let Some(cell) = Cell::of(value) {
            let settled = settle_at(&cell.get(), templar, depth)?;
            Ok(cell.digest().map_or_else(|| settled.clone(), |digest| Whole::Volatile(digest).apply(&settled)))
        } else if let Some(Host(variables)) = value.downcast() {
            templar.host_variable(variables, &variables.clone().into())
        } else if let Some(view) = value.downcast::<View>() {
            Ok(Value::object(View { items: settle_at(&view.items, templar, depth + 1)?, ..*view }))
        } else if value.downcast::<Vaulted>().is_some() {
            Vaulted::require_unlocked(value).map(|()| value.clone())
        } else {
            let settled = map_children(value, |child| settle_at(child, templar, depth + 1))?;
            Ok(settled.with_shape_digest(value.shape_digest()))
        }
    }
    if !Summary::of(value).is_opaque() {
        return Ok(value.clone());
    }
    let settled = settle_at(value, templar, 0)?;
    limits::check_value(&settled).map(|()| settled)
}
