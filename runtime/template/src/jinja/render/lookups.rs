//! `lookup`, `query` and `q`: what Ansible does before and after the plugin runs.

use super::Render;
use super::calls::Given;
use super::output::require_defined;
use crate::python::{self, views};
use crate::value::{Digester, Whole};
use crate::{Error, ErrorKind, Flavor, Map, Origin, Result, Templar, Text, TextBuilder, Value};

/// Stands in for `default=undef()`, which may not leave the templar, until the lookup hands it back.
const UNDEFINED_DEFAULT: &str = "\0undefined default";
/// What a lookup counts for in the budget: it reads a file or asks the cluster.
const LOOKUP_STEPS: u64 = 50;

impl Render<'_> {
    pub(super) fn lookup(&mut self, mut given: Given, is_query: bool) -> Result<Value> {
        self.templar.require_rights("call a lookup")?;
        self.templar.spend_on_memory(LOOKUP_STEPS)?;
        let mut flag = |name| given.take_keyword(name).map_or(Ok(false), |value| python::truth(&value));
        let (wants_list, allows_unsafe) = (flag("wantlist")? || is_query, flag("allow_unsafe")?);
        let errors = given.take_keyword("errors");
        let undefined_default = given.keywords.iter_mut().find_map(|(name, value)| {
            (name.as_str() == "default" && value.is_undefined())
                .then(|| std::mem::replace(value, UNDEFINED_DEFAULT.into()))
        });
        let (name, terms) =
            given.positional.split_first().ok_or_else(|| Error::evaluation("lookup needs a plugin's name"))?;
        let name = python::text(name)?;

        let templar = self.templar.for_lookup()?;
        let quoted = self.frame().place.program.clone();
        let vouching = templar.vouching_for(&quoted.quoted_templates)?;
        let terms = terms.iter().map(|term| vouching.evaluate(&argument(term)?)).collect::<Result<Vec<_>>>()?;
        let options =
            given.keywords.iter().map(|(name, value)| Ok((name.clone(), argument(value)?))).collect::<Result<Map>>()?;
        let found = match (
            templar.scope().lookup(&name, &terms, &options, &templar),
            errors.as_ref().and_then(Value::as_str),
        ) {
            (Err(error), Some(handling @ ("warn" | "ignore"))) if can_be_ignored(&error, &name) => {
                if handling == "warn" {
                    templar.scope().warn(&format!("the lookup '{name}' failed, which is ignored: {error}"));
                }
                return Ok(if wants_list { Vec::new().into() } else { Value::None });
            }
            (found, _) => found.map_err(|error| error.with_exception(false))?,
        };
        if let Some(undefined) = undefined_default
            && found.iter().any(|value| value.as_str() == Some(UNDEFINED_DEFAULT))
        {
            undefined.defined()?;
        }
        let mark = |found: Value| templar.mark_found(found, &name, &terms, &options);
        if found.is_empty() || allows_unsafe {
            let origin = terms.iter().chain(options.values()).map(Value::origin).max().unwrap_or(Origin::Role);
            let found = self.templar.admit(mark(Value::from(found).with_origin(origin)))?;
            self.fetched.push(found.clone());
            return self.take_in(found);
        }
        let found =
            self.templar.admit(mark(if wants_list { found.into() } else { shape(found) }.marked(Origin::Data)))?;
        self.origin = Origin::Data;
        Ok(self.fetch(found))
    }
}

impl Templar<'_> {
    /// Runs the lookup of a `with_` loop. The result is a list.
    pub fn lookup(&self, name: &str, terms: &[Value]) -> Result<Value> {
        let options = Map::new();
        let found = Value::from(self.scope().lookup(name, terms, &options, self)?).marked(Origin::Data);
        Ok(self.mark_found(found, name, terms, &options))
    }

    /// Marks what a lookup found as volatile, if it said so or if the number of its terms was.
    fn mark_found(&self, found: Value, name: &str, terms: &[Value], options: &Map) -> Value {
        if !self.pending.take().is_volatile && terms.iter().all(|term| term.shape_digest().is_none()) {
            return found;
        }
        let digest = Digester::of(|digester| {
            digester.text(name);
            terms.iter().chain([&options.clone().into()]).for_each(|input| digester.value(input));
        });
        Whole::Volatile(digest).apply(&found)
    }
}

fn argument(value: &Value) -> Result<Value> {
    let value = views::unroll(value.clone())?;
    require_defined(&value)?;
    Ok(if value.is_undefined() { "".into() } else { value })
}

fn can_be_ignored(error: &Error, lookup: &str) -> bool {
    !error.message().starts_with(&crate::no_such_lookup(lookup))
        && matches!(error.kind(), ErrorKind::Syntax | ErrorKind::Evaluation | ErrorKind::Lookup | ErrorKind::File)
}

/// Texts are joined with commas, and one result of another type stands alone.
fn shape(mut found: Vec<Value>) -> Value {
    match found.iter().map(Value::as_text).collect::<Option<Vec<_>>>() {
        _ if found.len() == 1 => found.swap_remove(0),
        Some(texts) => {
            let flavor = found.first().and_then(Value::as_text).map_or(Flavor::Plain, Text::flavor);
            let mut joined = TextBuilder::default();
            for (index, text) in texts.into_iter().enumerate() {
                joined.push_str(if index == 0 { "" } else { "," });
                joined.push(text);
            }
            joined.finish(Origin::Data).with_flavor(flavor).into()
        }
        None => found.into(),
    }
}
