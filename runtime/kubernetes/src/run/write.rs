//! The path that every write of a run takes, whether a module or the proxy makes it.

use std::time::Instant;

use http::Method;
use rolecall_engine::TaskInfo;
use rolecall_template::{Map, Value};

use super::{Change, Session};
use crate::object::{self, diff};
use crate::run::rollout::Marks;
use crate::{Cluster, PatchType, Reply, Request, Result, Target};

/// The field manager of roles' writes. It is the name that they have under upstream, so that rules which name it,
/// such as Argo CD's `managedFieldsManagers`, go on working.
pub const ROLE_FIELD_MANAGER: &str = "OpenAPI-Generator";
/// Enough to explain why an object keeps running.
const MOST_CHANGES: usize = 16;

/// A request that changes something, with what it is about.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    /// The object. For a create without a name, or the deletion of a collection, it is the collection.
    pub target: &'a Target,
    /// The subresource, such as `status`.
    pub subresource: Option<&'a str>,
    /// The request. A create must have had [`Session::add_owner`].
    pub request: &'a Request,
    /// The object as it stood, where known.
    pub before: Option<&'a Value>,
    /// The task that makes it, where known.
    pub task: Option<&'a TaskInfo>,
}

impl Session {
    /// Sends a write and keeps the books: it starts the dependent's watch, notes the new version as the run's own,
    /// updates the cache, and records what rollouts need. Only an answer in JSON can be known as the run's own.
    pub fn write(&self, write: Write<'_>) -> Result<Reply> {
        self.write_through(self.cluster(), write).map(|(reply, _)| reply)
    }

    /// Like [`Self::write`], with any connection to the same cluster. It also gives the answer as a value.
    pub(crate) fn write_through(&self, cluster: &Cluster, write: Write<'_>) -> Result<(Reply, Option<Value>)> {
        let Write { target, request, .. } = write;
        if request.is_dry_run() {
            let reply = cluster.block_on(cluster.send(request))?;
            let answer = reply.value().ok();
            return Ok((reply, answer));
        }
        let creates = request.method == Method::POST && write.subresource.is_none();
        if creates {
            self.watch_dependents(target);
        }
        let cached = if write.before.is_none() && !creates { self.cached_base(target) } else { None };
        let before = write.before.or(cached.as_ref());
        if let Some(before) = before {
            self.state.lock().rollouts.note_original(target, before);
        }
        let flight = self.history.begin_write();
        let asked_at = Instant::now();
        let reply = cluster.block_on(cluster.send(request)).inspect_err(|error| {
            if error.is_uncertain() || error.is_conflict() || error.is_not_found() {
                self.invalidate(target);
            }
        })?;
        let answer = reply.value().ok();
        if request.method == Method::DELETE {
            self.note_deletion(target);
            self.state.lock().rollouts.note_deletion(target);
            self.note_change(write.task, target, "deleted");
            return Ok((reply, answer));
        }
        let Some((object, version)) = answer.as_ref().and_then(|object| Some((object, object::version(object)?)))
        else {
            self.invalidate(target);
            return Ok((reply, answer));
        };
        let target = &Target::new(&target.kind, target.namespace.as_deref(), object::name(object));
        let moved = before.and_then(object::version) != Some(version);
        if moved {
            flight.made(target.key(), version);
        }
        if object.str_at(&["kind"]) != Some(&target.kind.kind) {
            self.invalidate(target);
            self.note_change(write.task, target, write.subresource.unwrap_or("written"));
            return Ok((reply, answer));
        }
        self.note_owner(target, object);
        self.note_answer(target, &reply.raw(), asked_at);
        self.note_result(target, before, object, creates);
        let field = match before {
            Some(before) => moved.then(|| diff::changed_field(before, object)).flatten(),
            None => Some(if creates { "created" } else { "written" }.to_owned()),
        };
        if let Some(field) = field {
            self.note_change(write.task, target, &field);
        }
        Ok((reply, answer))
    }

    /// Records for rollouts how a write, made or skipped, has left an object.
    pub(crate) fn note_result(&self, target: &Target, before: Option<&Value>, after: &Value, created: bool) {
        let rolled = self.state.lock().rollouts.note_result(target, before, after, created);
        if rolled {
            tracing::info!(workload = %target, "Rolling a workload whose configuration has changed");
        }
    }

    fn note_change(&self, task: Option<&TaskInfo>, target: &Target, field: &str) {
        let changes = &mut self.state.lock().changes;
        if changes.len() == MOST_CHANGES {
            changes.remove(0);
        }
        changes.push(Change { task: task.cloned(), object: target.to_string(), field: field.to_owned() });
    }

    /// Whether a request has already left an object as it now stands. `outcome` is the digest of both.
    pub(crate) fn knows_outcome(&self, outcome: u64) -> bool {
        let known = self.history.knows_outcome(outcome);
        let outcomes = &mut self.state.lock().outcomes;
        if known {
            outcomes.insert(outcome);
        }
        outcomes.contains(&outcome)
    }

    pub(crate) fn remember_outcome(&self, outcome: u64) {
        self.state.lock().outcomes.insert(outcome);
    }

    /// The annotations that a write of `definition` must carry, if it is a workload whose configuration was written.
    pub(crate) fn rollout_marks(&self, target: &Target, existing: Option<&Value>, definition: &Value) -> Option<Marks> {
        self.state.lock().rollouts.marks(target, existing, Some(definition))
    }

    /// Brings a workload that the run has written up to date with its configuration. It gives the object if that took
    /// a write.
    pub(crate) fn settle(&self, cluster: &Cluster, target: &Target) -> Result<Option<Value>> {
        let Some((workload, marks)) = self.state.lock().rollouts.pending(target) else { return Ok(None) };
        let mut patch = Map::new();
        marks.add_to(&mut patch);
        let request =
            Request::patch(target.path(), PatchType::Merge, &patch)?.query("fieldManager", ROLE_FIELD_MANAGER);
        let write = Write { target, subresource: None, request: &request, before: Some(&workload), task: None };
        match self.write_through(cluster, write) {
            Err(error) if error.is_not_found() => Ok(None),
            // A role that only ever creates or replaces the workload ran without this right before, and still must.
            Err(error) if error.is_forbidden() => {
                tracing::warn!(workload = %target, %error, "Cannot roll a workload when its configuration changes");
                Ok(None)
            }
            outcome => outcome.map(|(_, object)| object),
        }
    }
}
