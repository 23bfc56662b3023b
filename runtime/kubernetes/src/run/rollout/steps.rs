//! The moments of a run at which rollouts have something to do: around its writes, before it pauses, and at its end.

use rolecall_engine::Change;
use rolecall_template::{Map, Value};

use super::source::{self, Source, SourceId, source_id};
use super::usage::Usage;
use super::workload::Workload;
use super::{Rollouts, is_workload, shows_pods};
use crate::object::{self, items, marks};
use crate::run::write::{Verb, Write};
use crate::{Error, ObjectRef, PatchType, ROLE_FIELD_MANAGER, Result, RolloutPolicy, Session, Target};

/// After this many conflicts a patch names no version, so that a busy workload cannot starve it.
const GUARDED_ATTEMPTS: u32 = 5;

/// What a run is about to do that owed rollouts must come before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::run) enum Pause {
    /// To start a process, exec, or act on another system.
    Process,
    Wait,
    /// To read pods or workloads, or to end and so let others look.
    Look,
}

/// Why a workload is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// To store what a crash must not lose.
    Checkpoint,
    /// To roll it if its pods are stale.
    Roll,
}

impl Session {
    pub(super) fn rolls_out(&self) -> bool {
        self.policy.rollout != RolloutPolicy::Never
    }

    /// Marks the keys that `write` is about to change as pending, or has it carry what its workload needs.
    pub(in crate::run) fn before_write(&self, write: &mut Write<'_>) -> Result<()> {
        if write.subresource.is_some() {
            Ok(())
        } else if is_workload(&write.target.kind) {
            self.before_workload_write(write)
        } else if let Some((id, before)) = source_id(write.target).zip(write.before).filter(|_| self.rolls_out()) {
            self.before_source_write(&mut self.rollouts.lock(), id, before, write)
        } else {
            Ok(())
        }
    }

    /// Whether `write`, which [`Self::before_write`] has seen, is to a source that workloads use. Their marks allow for
    /// one such write at a time, and for a source that is made anew they come only with its answer.
    pub(in crate::run) fn marks_workloads(&self, write: &Write<'_>) -> bool {
        source_id(write.target).is_some_and(|id| !self.rollouts.lock().users_of(&id).is_empty())
    }

    fn before_source_write(
        &self,
        rollouts: &mut Rollouts,
        id: SourceId,
        before: &Value,
        write: &Write<'_>,
    ) -> Result<()> {
        let expected = source::expected(before, write);
        let values = |object| source::entries(object).collect::<std::collections::BTreeMap<_, _>>();
        if expected.as_ref().is_some_and(|expected| values(expected) == values(before)) {
            return Ok(());
        }
        self.find_users(rollouts, &id, true)?;
        if rollouts.users_of(&id).is_empty() {
            return Ok(());
        }
        let actual = rollouts.configuration.sources.get(&id).cloned();
        let mut source = actual.clone().unwrap_or_else(|| Source::new(Some(before)));
        let (opaque, was_read) = (self.process_inputs(rollouts, write)?, self.has_read(write));
        source.note(write.definition(), opaque, was_read, Some(before), expected.as_ref());
        rollouts.configuration.sources.insert(id.clone(), source);
        let mut users = rollouts.users_of(&id);
        // Their pods are taken to have the new values only once those are written.
        users.retain(|user| !rollouts.workloads.get(user).is_some_and(Workload::has_checksum_in_hand));
        let stored = users.iter().try_for_each(|user| self.take_step(rollouts, user, Step::Checkpoint));
        rollouts.configuration.sources.insert(id, actual.unwrap_or_else(|| Source::new(Some(before))));
        stored
    }

    fn has_read(&self, write: &Write<'_>) -> bool {
        self.record.lock().has_read(&write.target.object_ref())
    }

    /// Takes in the workloads that could use a source which is changing.
    fn find_users(&self, rollouts: &mut Rollouts, id: &SourceId, existed: bool) -> Result<()> {
        let is_new = rollouts.configuration.sources.get(id).map_or(!existed, |source| source.original.is_none());
        // An object's first run has no workloads but those that it writes.
        if !is_new || object::generation(&self.owner()) > Some(1) {
            self.find_owned(rollouts, &id.0)?;
        }
        self.find_remembered(rollouts)
    }

    fn before_workload_write(&self, write: &mut Write<'_>) -> Result<()> {
        let Some(body) = &mut write.body else { return Ok(()) };
        match (write.verb, write.before, body.as_map_mut()) {
            (Verb::Replace, Some(before), Some(body)) => marks::keep_in_replacement(before, body),
            (Verb::Patch(PatchType::Merge | PatchType::Strategic), Some(before), Some(body)) => {
                marks::keep_in_patch(before, body);
            }
            (Verb::Create, ..) => {}
            (Verb::Patch(PatchType::Json), Some(before), _) => {
                *body = marks::keep_in_operations(before, body);
                return Ok(());
            }
            // In a server-side apply, marks would become the role's fields and conflict with the next rollout.
            _ => return Ok(()),
        }
        if !self.rolls_out() {
            return Ok(());
        }
        let rollouts = &mut *self.rollouts.lock();
        let id = write.before.map(|before| rollouts.observe(write.target, before));
        id.iter().try_for_each(|id| self.find_pending_sources(rollouts, id))?;
        let mut unborn = Workload::new(write.target.clone(), Vec::new());
        let workload = id.and_then(|id| rollouts.workloads.get_mut(&id)).unwrap_or(&mut unborn);
        let configuration = &rollouts.configuration;
        let usage = Usage::of(write.before.into_iter().chain([&*body]), configuration.policy);
        let kept = workload.assess(&usage, configuration, write.before.is_none());
        let rolls = kept.is_stale && (write.caller.waits || workload.gets_new_template(body));
        let digests = if rolls { workload.assess(&usage, configuration, true).digests } else { kept.digests };
        let Some(body) = body.as_map_mut() else { return Ok(()) };
        for (mark, value) in workload.marks(&digests, rolls).into_iter().flatten() {
            match write.verb {
                Verb::Patch(_) => mark.set_in_patch(&workload.object, body, value.as_deref()),
                _ => mark.set(body, value.as_deref()),
            }
        }
        Ok(())
    }

    /// Takes in what a write, made or skipped, has left of the object at `target`.
    pub(in crate::run) fn after_write(&self, write: &Write<'_>, target: &Target, after: Option<&Value>) -> Result<()> {
        let id = source_id(target).filter(|_| write.subresource.is_none());
        if !self.rolls_out() || (id.is_none() && !is_workload(&target.kind)) {
            return Ok(());
        }
        let rollouts = &mut *self.rollouts.lock();
        let concerned = match (id, after) {
            (Some(id), _) => self.after_source_write(rollouts, id, write, after)?,
            (None, Some(after)) => {
                let id = rollouts.observe(target, after);
                let before = write.before.or(Some(after).filter(|_| !write.creates()));
                rollouts
                    .workloads
                    .entry(id.clone())
                    .and_modify(|known| known.note_write(before, &rollouts.configuration));
                vec![id]
            }
            (None, None) => {
                rollouts.forget(&target.object_ref());
                Vec::new()
            }
        };
        rollouts.due.extend(concerned.iter().cloned());
        if write.before == after {
            return Ok(());
        }
        concerned.iter().try_for_each(|id| self.take_step(rollouts, id, Step::Checkpoint))
    }

    fn after_source_write(
        &self,
        rollouts: &mut Rollouts,
        id: SourceId,
        write: &Write<'_>,
        after: Option<&Value>,
    ) -> Result<Vec<ObjectRef>> {
        let (before, opaque) = (write.before, self.process_inputs(rollouts, write)?);
        let source = rollouts.configuration.sources.entry(id.clone());
        let source = source.or_insert_with(|| Source::new(before.or(after.filter(|_| !write.creates()))));
        if write.creates() && !source.touched {
            source.regenerated = opaque.is_none() && self.has_read(write);
            rollouts.created.push(id.clone());
        }
        source.note(write.definition(), opaque, self.has_read(write), before, after);
        if before != after || rollouts.memory.follows_failure {
            self.find_users(rollouts, &id, before.is_some())?;
        }
        if before != after {
            for user in rollouts.users_of(&id) {
                rollouts.workloads.entry(user).and_modify(|workload| workload.deleted_pods.clear());
            }
        }
        Ok(rollouts.users_of(&id))
    }

    /// Notes that the role has deleted or evicted this pod, or those in this list.
    pub(in crate::run) fn after_pod_deletion(&self, deleted: &Value) -> Result<()> {
        let rollouts = &mut *self.rollouts.lock();
        for id in rollouts.due.clone() {
            let Some(workload) = rollouts.workloads.get_mut(&id) else { continue };
            for pod in items(deleted, &["items"]).iter().chain([deleted]) {
                workload.note_deleted_pod(pod, &rollouts.configuration);
            }
            self.take_step(rollouts, &id, Step::Checkpoint)?;
        }
        Ok(())
    }

    /// Makes the rollouts that are owed if `kind` would show them.
    pub(crate) fn roll_before_read(&self, kind: &crate::ApiResource) -> Result<()> {
        if shows_pods(kind) { self.roll_before(Pause::Look) } else { Ok(()) }
    }

    /// Makes the rollouts that are owed.
    pub(in crate::run) fn roll_before(&self, pause: Pause) -> Result<()> {
        if !self.rolls_out() {
            return Ok(());
        }
        let rollouts = &mut *self.rollouts.lock();
        if (rollouts.memory.may_owe || !rollouts.memory.has_recovered)
            && (pause == Pause::Look || rollouts.configuration.sources.values().any(|source| source.touched))
        {
            self.find_owed(rollouts)?;
        }
        // What an earlier run has left waits for this one to get that far, as it may yet replace the pods itself.
        if pause == Pause::Look {
            rollouts.due.extend(std::mem::take(&mut rollouts.inherited));
        }
        let mut outcome = Ok(());
        for id in rollouts.due.clone() {
            match rollouts.workloads.get_mut(&id).filter(|workload| workload.has_checksum_in_hand()) {
                Some(_) if pause == Pause::Process => continue,
                // Its new pods start with the configuration as it is now.
                Some(workload) => workload.note_restart(&rollouts.configuration, false),
                None => {}
            }
            match self.take_step(rollouts, &id, Step::Roll) {
                Ok(()) => drop(rollouts.due.remove(&id)),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        // Pods that were waiting for a source start with it now.
        for id in std::mem::take(&mut rollouts.created) {
            if let Some(source) = rollouts.configuration.sources.get_mut(&id).filter(|source| source.original.is_none())
            {
                source.original.clone_from(&source.current);
            }
        }
        outcome
    }

    /// Makes the rollout that is owed to the one workload at `target`, and gives it as it then stands.
    pub(crate) fn roll_workload(&self, target: &Target) -> Result<Option<Value>> {
        let (rollouts, id) = (&mut *self.rollouts.lock(), target.object_ref());
        let made = rollouts.made.len();
        self.take_step(rollouts, &id, Step::Roll)?;
        Ok(rollouts.workloads.get(&id).filter(|_| rollouts.made.len() > made).map(|workload| workload.object.clone()))
    }

    /// Makes all that is still owed at the successful end of a run, and brings the digests up to date.
    pub(in crate::run) fn roll_at_end(&self) -> Result<()> {
        {
            let rollouts = &mut *self.rollouts.lock();
            rollouts.configuration.is_end = true;
            rollouts.due.extend(rollouts.workloads.keys().cloned());
        }
        self.roll_before(Pause::Look)
    }

    fn take_step(&self, rollouts: &mut Rollouts, id: &ObjectRef, step: Step) -> Result<()> {
        for attempt in 1.. {
            self.find_pending_sources(rollouts, id)?;
            let configuration = &rollouts.configuration;
            let Some(workload) = rollouts.workloads.get_mut(id) else { break };
            let kept = workload.assess(&workload.usage, configuration, false);
            let rolls = step == Step::Roll && kept.is_stale;
            if !(rolls || configuration.is_end || workload.must_store(&kept)) {
                break;
            }
            let digests =
                if rolls { workload.assess(&workload.usage, configuration, true).digests } else { kept.digests };
            let Some(marks) = workload.marks(&digests, rolls) else { break };
            let (target, before) = (workload.target.clone(), workload.object.clone());
            let mut patch = Map::new();
            marks.iter().for_each(|(mark, value)| mark.set_in_patch(&before, &mut patch, value.as_deref()));
            if attempt <= GUARDED_ATTEMPTS {
                patch.child_mut("metadata").insert("resourceVersion", object::resource_version(&before));
            }
            let (now, is_done) = match self.patch_workload(&target, &before, patch, rolls) {
                Ok(after) => (Some(after), true),
                Err(error) if error.is_not_found() => (None, true),
                Err(error) if error.is_conflict() && attempt <= GUARDED_ATTEMPTS => {
                    (self.cluster.block_on(self.cluster.get(&target))?, false)
                }
                // A role that only ever creates the workload has run without this right before.
                Err(error) if error.is_forbidden() && !rolls => break,
                Err(error) => return Err(Error::Rollout { workload: id.to_string(), source: error.into() }),
            };
            match now {
                Some(now) => drop(rollouts.observe(&target, &now)),
                None => rollouts.forget(id),
            }
            if is_done {
                break;
            }
        }
        Ok(())
    }

    fn patch_workload(&self, target: &Target, before: &Value, patch: Map, rolls: bool) -> Result<Value> {
        let send = |verb, body: Map| {
            let mut write = Write::new(target, None, verb, body.into())?.before(Some(before));
            write.request = write.request.query("fieldManager", ROLE_FIELD_MANAGER);
            self.send(&self.cluster, &mut write)?.value()
        };
        let outcome = match send(Verb::Patch(PatchType::Merge), patch.clone()) {
            // A role that replaces its workloads needs only the right to update them.
            Err(refusal) if refusal.is_forbidden() && rolls => {
                let whole = object::merge::merge_patch(&before.as_map().cloned().unwrap_or_default(), &patch);
                send(Verb::Replace, whole).map_err(|error| if error.is_forbidden() { refusal } else { error })
            }
            outcome => outcome,
        };
        if rolls {
            self.note_change(Change::Reversible);
        }
        outcome
    }
}
