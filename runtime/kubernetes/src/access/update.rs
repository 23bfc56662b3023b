//! Read, decide, write: the loop around every change to an object.
//!
//! A write names the version that it is based on. So what comes back differs by that write alone, whatever other
//! controllers do, and a base from the cache can do no harm. On a conflict the object is read again.

use rolecall_engine::ModuleError;
use rolecall_template::{Map, Value};

use super::Access;
use super::early::Start;
use crate::client::retry_delay;
use crate::object::{self, diff, digest};
use crate::schema::has_numeric_text;
use crate::{Error, Target, failure};

/// After this many conflicts the write names no version, so that a busy object cannot starve it.
const GUARDED_ATTEMPTS: u32 = 5;
const MOST_ATTEMPTS: u32 = 8;

pub(crate) const RETRIEVING: &str = "Failed to retrieve requested object";

/// A failed step.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) doing: &'static str,
    pub(crate) error: Error,
}

impl Failure {
    pub(crate) fn of(doing: &'static str) -> impl Fn(Error) -> Self {
        move |error| Self { doing, error }
    }
}

impl From<Failure> for ModuleError {
    fn from(Failure { doing, error }: Failure) -> Self {
        failure(doing, &error)
    }
}

/// What a module's change needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    /// It creates the object if that is missing, and is harmless to repeat.
    Upsert,
    /// It is harmless to repeat.
    Edit,
    /// It depends on the status, and is harmless to repeat.
    Status,
    /// Made twice, it could do more than once.
    Once,
}

/// What one attempt starts from.
#[derive(Clone, Copy)]
pub(crate) struct Base<'a> {
    pub(crate) existing: Option<&'a Value>,
    /// The version that the write should name.
    pub(crate) version: Option<&'a str>,
}

impl Base<'_> {
    /// `body` with the version, unless the role has named one itself.
    pub(crate) fn guard(&self, mut body: Map) -> Map {
        let named =
            body.get("metadata").and_then(|metadata| metadata.get("resourceVersion")).is_some_and(Value::is_truthy);
        if let Some(version) = self.version.filter(|_| !named) {
            body.child_mut("metadata").insert("resourceVersion", version);
        }
        body
    }
}

/// An object around a change. Without `after`, there was nothing to change.
pub(crate) struct Updated {
    pub(crate) before: Option<Value>,
    pub(crate) after: Option<Value>,
}

impl Updated {
    pub(crate) fn changed(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                before != after && (diff::differs(before, after) || !appliers(before).eq(appliers(after)))
            }
            (_, after) => after.is_some(),
        }
    }
}

/// Who holds which fields by server-side apply. Coming to share a field is a change, although no value shows it.
fn appliers(object: &Value) -> impl Iterator<Item = &Value> {
    let managers = object::items(object, &["metadata", "managedFields"]).iter();
    managers.filter(|manager| manager.str_at(&["operation"]) == Some("Apply"))
}

fn with_warnings(outcome: u64) -> u64 {
    digest::of((outcome, "warnings"))
}

impl Access<'_> {
    /// The object at `target`, from the server.
    pub(crate) fn fetch_one(&self, target: &Target) -> Result<Option<Value>, Failure> {
        if target.name.is_none() || !target.kind.verbs.iter().any(|verb| verb == "get") {
            return Ok(None);
        }
        Ok(self.fetch(target).map_err(Failure::of(RETRIEVING))?.pop())
    }

    /// What a change can start from without asking the server.
    fn known_start(&self, target: &Target, intent: Intent) -> Option<Start> {
        let session = self.cache().filter(|_| target.name.is_some())?;
        if (intent != Intent::Status || session.is_owner(target))
            && let Some(object) = session.cached_base(target)
        {
            self.note_result(target, &object);
            return Some(Start { existing: Some(object), is_guess: false });
        }
        // Creating at once saves a read. If that fails in any way, the read follows and decides.
        let is_guess = intent == Intent::Upsert && !self.context.check_mode() && session.seems_absent(target);
        is_guess.then_some(Start { existing: None, is_guess })
    }

    /// Calls `attempt` until it succeeds, or fails for a reason that another look at the object does not remove.
    pub(crate) fn update(
        &self,
        target: &Target,
        intent: Intent,
        mut attempt: impl FnMut(Base<'_>) -> Result<Option<Value>, Failure>,
    ) -> Result<Updated, Failure> {
        let Start { mut existing, is_guess: mut guessed } = self.start(target, || self.known_start(target, intent))?;
        // The object as it was before a write whose answer was lost.
        let mut before_lost_write = None;
        let mut attempts = 1;
        loop {
            let version = existing.as_ref().and_then(object::resource_version);
            let base = Base { existing: existing.as_ref(), version: version.filter(|_| attempts <= GUARDED_ATTEMPTS) };
            let failure = match attempt(base) {
                Ok(after) => return Ok(Updated { before: before_lost_write.unwrap_or(existing), after }),
                Err(failure) => failure,
            };
            let error = &failure.error;
            let uncertain = error.is_uncertain();
            let may_be_outdated = error.is_conflict() || error.is_not_found() || (guessed && error.status().is_some());
            let can_look = target.name.is_some() && !matches!(error, Error::Timeout(_));
            if attempts == MOST_ATTEMPTS || !can_look || !(uncertain || may_be_outdated) {
                return Err(failure);
            }
            if uncertain {
                self.cluster.block_on(async { tokio::time::sleep(retry_delay(attempts - 1)).await });
            }
            let now = self.fetch_one(target)?;
            let moved = now.as_ref().and_then(object::resource_version) != version;
            match (uncertain, moved) {
                (true, true) if intent == Intent::Once => return Err(failure),
                (true, true) => drop(before_lost_write.get_or_insert(existing)),
                // An object that was in the way of a create has gone since.
                (false, false) if error.is_conflict() && now.is_none() && attempts < GUARDED_ATTEMPTS => {}
                (false, false) => return Err(failure),
                _ => {}
            }
            (existing, guessed, attempts) = (now, false, attempts + 1);
        }
    }

    /// Calls `write` with `definition`, with numbers in place of text where the API is known to need that. If the
    /// server refuses it, its schema is fetched and may give reason for a second call.
    pub(crate) fn with_numbers<T>(
        &self,
        target: &Target,
        definition: &Map,
        write: impl Fn(&Map) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let known = self.cluster.known_schema(&target.kind);
        let first = known.map_or_else(|| definition.clone(), |schema| schema.with_numbers(definition));
        let failure = match write(&first) {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        if !failure.error.is_about_content() || !has_numeric_text(&definition.clone().into()) {
            return Err(failure);
        }
        let schema = self.cluster.block_on(self.cluster.schema(&target.kind)).ok().flatten();
        match schema.map(|schema| schema.with_numbers(definition)).filter(|second| *second != first) {
            Some(second) => write(&second),
            None => Err(failure),
        }
    }

    /// Whether this process has seen `outcome`: the digest of a request and of the object that it left.
    pub(crate) fn knows_outcome(&self, outcome: impl FnOnce() -> u64) -> bool {
        self.cache().is_some_and(|session| session.knows_outcome(outcome()))
    }

    pub(crate) fn remember_outcome(&self, outcome: impl FnOnce() -> u64) {
        let shows_warnings = self.context.registers_result() && !self.warnings.borrow().is_empty();
        if let Some(session) = self.cache().filter(|_| !self.context.check_mode()) {
            session.remember_outcome(if shows_warnings { with_warnings(outcome()) } else { outcome() });
        }
    }

    /// Whether `outcome` has come with warnings. A skipped write would lack them, and the role may act on them.
    pub(crate) fn shows_warnings(&self, outcome: impl FnOnce() -> u64) -> bool {
        self.context.registers_result() && self.knows_outcome(|| with_warnings(outcome()))
    }

    /// The result of a write of `wanted` that is skipped, which still counts as a write.
    pub(crate) fn skip(&self, target: &Target, existing: &Value, wanted: &Value) -> crate::Result<Value> {
        self.skip_in_turn()?;
        if let Some(session) = self.session.filter(|_| !self.context.check_mode()) {
            session.skip(target, existing, wanted, self.caller())?;
        }
        Ok(existing.clone())
    }
}
