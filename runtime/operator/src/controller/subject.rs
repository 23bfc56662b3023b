//! The controller's own reads and writes of the object that a run is about.
//!
//! Each write names the version that it builds on, so it can never undo what a role or anyone else wrote.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use rolecall_kubernetes::{ApiResource, Cluster, Error, PatchType, RawObject, Request, Target};
use rolecall_template::Value;

use super::roster::Snapshot;
use super::trigger::digest;
use crate::conditions::{self, Phase};
use crate::object::Metadata;

/// The name in `managedFields`. Roles write under another, so these writes never sway the choice of a version.
const FIELD_MANAGER: &str = "ansible-operator-controller";
const STATUS: &str = "status";

/// Why a step did not go through.
#[derive(Debug, thiserror::Error)]
pub(super) enum Halt {
    #[error("the object kept changing")]
    Stale,
    #[error("the object is gone")]
    Gone,
    #[error("the API server no longer serves the kind in this version")]
    Withdrawn,
    #[error("cannot update the finalizers: {0}")]
    Finalizers(#[source] Error),
    #[error("cannot {0}: {1}")]
    Api(&'static str, #[source] Error),
}

impl Halt {
    /// What a 404 means. Only one for an object names it, as opposed to one for a path that is not served.
    fn of_not_found(error: &Error) -> Self {
        if error.kind() == rolecall_kubernetes::ErrorKind::NotFound { Self::Gone } else { Self::Withdrawn }
    }
}

/// What this process has told the world about an object. A schema may prune it, so it is never read back.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reported {
    /// A digest of the generation, version and purpose of the last run that came to an end.
    pub(super) handled: Option<u64>,
    /// Digests of what was last sent, and of our conditions as the server then had them.
    written: Option<(u64, u64)>,
    /// A digest of the last run's failure.
    pub(super) failure: Option<u64>,
    pub(super) is_finalized: bool,
}

/// What became of a status write.
#[derive(PartialEq, Eq)]
pub(super) enum Written {
    Done,
    NoSubresource,
}

pub(super) struct Subject<'a> {
    cluster: &'a Cluster,
    /// Whether RBAC allows only `update`, the verb that upstream uses, and not the cheaper `patch`.
    by_update: &'a AtomicBool,
    /// The version of its kind that `object` is in.
    pub(super) kind: Arc<ApiResource>,
    pub(super) object: Value,
    /// `object` as text, unless it has been replaced since.
    packed: Option<RawObject>,
    pub(super) reported: Reported,
}

fn our_conditions(object: &Value) -> u64 {
    let ours = conditions::of(object).iter().filter(|condition| conditions::is_ours(condition));
    ours.map(|condition| digest(["type", "status", "reason", "message"].map(|key| condition.str_at(&[key]))))
        .fold(0, u64::wrapping_add)
}

impl<'a> Subject<'a> {
    pub(super) fn new(cluster: &'a Cluster, by_update: &'a AtomicBool, copy: &Snapshot, reported: Reported) -> Self {
        let (object, packed) = (copy.packed.unpack(&copy.kind), Some(copy.packed.clone()));
        Self { cluster, by_update, kind: copy.kind.clone(), object, packed, reported }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let packed = self.packed.clone().unwrap_or_else(|| RawObject::new(&self.object));
        Snapshot { packed, kind: self.kind.clone(), revision: self.object.revision() }
    }

    /// Takes `other` if it is a later state of the same object in the same version.
    pub(super) fn catch_up(&mut self, other: Value) {
        let is_same = other.uid() == self.object.uid() && other.get("apiVersion") == self.object.get("apiVersion");
        if is_same && other.revision() > self.object.revision() {
            (self.object, self.packed) = (other, None);
        }
    }

    /// Reads the object again, as `kind`.
    pub(super) async fn reload_as(&mut self, kind: Arc<ApiResource>) -> Result<(), Halt> {
        let target = Target::of(&kind, &self.object);
        self.object = match self.cluster.call(&Request::get(target.path())).await {
            Ok(found) if found.uid() == self.object.uid() => found,
            Ok(_) => return Err(Halt::Gone),
            Err(error) if error.is_not_found() => return Err(Halt::of_not_found(&error)),
            Err(error) => return Err(Halt::Api("read the object", error)),
        };
        (self.kind, self.packed) = (kind, None);
        Ok(())
    }

    pub(super) async fn reload(&mut self) -> Result<(), Halt> {
        self.reload_as(self.kind.clone()).await
    }

    pub(super) async fn set_finalizers(&mut self, names: Value) -> Result<(), Halt> {
        self.write("metadata", "finalizers", names).await
    }

    /// Makes the conditions say `phase` about `generation`, unless they still do.
    pub(super) async fn set_phase(&mut self, phase: &Phase, generation: Option<i64>) -> Result<Written, Halt> {
        let message = if let Phase::Failed(message, _) = phase { message.as_str() } else { "" };
        let meaning = digest((std::mem::discriminant(phase), message, generation));
        if self.reported.written == Some((meaning, our_conditions(&self.object))) {
            return Ok(Written::Done);
        }
        let conditions = conditions::updated(&self.object, phase, generation, Timestamp::now());
        let written = match self.write(STATUS, "conditions", conditions).await {
            Err(Halt::Gone | Halt::Withdrawn) => self.reload().await.map(|()| Written::NoSubresource)?,
            outcome => outcome.map(|()| Written::Done)?,
        };
        self.reported.written = Some((meaning, our_conditions(&self.object)));
        Ok(written)
    }

    /// Sets one field of one section, such as `conditions` of `status`.
    async fn write(&mut self, section: &'static str, field: &str, value: Value) -> Result<(), Halt> {
        let by_update = self.by_update.load(Ordering::Relaxed);
        let mut answer = self.send(by_update, section, field, &value).await;
        if answer.as_ref().is_err_and(Error::is_forbidden) {
            let other = self.send(!by_update, section, field, &value).await;
            if !other.as_ref().is_err_and(Error::is_forbidden) {
                self.by_update.store(!by_update, Ordering::Relaxed);
                answer = other;
            }
        }
        let (object, packed) = answer.map_err(|error| match error {
            error if error.is_conflict() => Halt::Stale,
            error if error.is_not_found() => Halt::of_not_found(&error),
            error if section == STATUS => Halt::Api("write the status", error),
            error => Halt::Finalizers(error),
        })?;
        (self.object, self.packed) = (object, Some(packed));
        Ok(())
    }

    async fn send(
        &self,
        by_update: bool,
        section: &str,
        field: &str,
        value: &Value,
    ) -> Result<(Value, RawObject), Error> {
        let mut body = self.object.as_map().filter(|_| by_update).cloned().unwrap_or_default();
        body.child_mut("metadata").insert("resourceVersion", self.object.text("resourceVersion"));
        body.child_mut(section).insert(field, value);
        let path = Target::of(&self.kind, &self.object).path() + if section == STATUS { "/status" } else { "" };
        let request = if by_update { Request::put(path, &body) } else { Request::patch(path, PatchType::Merge, &body) };
        let request = request?.query("fieldManager", FIELD_MANAGER).query("fieldValidation", "Ignore");
        let reply = self.cluster.send(&request).await?;
        Ok((reply.value()?, reply.raw()))
    }
}
