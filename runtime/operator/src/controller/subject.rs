//! The controller's own reads and writes of the object that a run is about.
//!
//! Each write names the version that it builds on, so it can never undo what a role or anyone else wrote.

use std::sync::Arc;

use jiff::Timestamp;
use rolecall_kubernetes::{Cluster, Error, Kind, Packed, PatchType, Request, Target};
use rolecall_template::{Map, Value, map};

use super::roster::Snapshot;
use super::trigger::digest;
use crate::conditions::{self, Phase};
use crate::object::Metadata;

/// The name in `managedFields`. Roles write under another, so these writes never sway the choice of a version.
const FIELD_MANAGER: &str = "ansible-operator-controller";

/// Why a step did not go through.
#[derive(Debug, thiserror::Error)]
pub(super) enum Halt {
    #[error("the object kept changing")]
    Stale,
    #[error("the object is gone")]
    Gone,
    #[error("cannot {0}: {1}")]
    Api(&'static str, #[source] Error),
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
    /// The version of its kind that `object` is in.
    pub(super) kind: Arc<Kind>,
    pub(super) object: Value,
    /// `object` as text, unless it has been replaced since.
    packed: Option<Packed>,
    pub(super) reported: Reported,
}

fn our_conditions(object: &Value) -> u64 {
    let ours = conditions::of(object).iter().filter(|condition| conditions::is_ours(condition));
    ours.map(|condition| digest(["type", "status", "reason", "message"].map(|key| condition.str_at(&[key]))))
        .fold(0, u64::wrapping_add)
}

impl<'a> Subject<'a> {
    pub(super) fn new(cluster: &'a Cluster, copy: &Snapshot, reported: Reported) -> Self {
        let (object, packed) = (copy.packed.unpack(&copy.kind), Some(copy.packed.clone()));
        Self { cluster, kind: copy.kind.clone(), object, packed, reported }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let packed = self.packed.clone().unwrap_or_else(|| Packed::new(&self.object));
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
    pub(super) async fn reload_as(&mut self, kind: Arc<Kind>) -> Result<(), Halt> {
        let target = Target::of(&kind, &self.object);
        let found = self.cluster.get(&target).await.map_err(|error| Halt::Api("read the object", error))?;
        self.object = found.filter(|found| found.uid() == self.object.uid()).ok_or(Halt::Gone)?;
        (self.kind, self.packed) = (kind, None);
        Ok(())
    }

    pub(super) async fn reload(&mut self) -> Result<(), Halt> {
        self.reload_as(self.kind.clone()).await
    }

    pub(super) async fn set_finalizers(&mut self, names: Value) -> Result<(), Halt> {
        self.patch("update the finalizers", "", map! { "metadata" => map! { "finalizers" => names } }).await
    }

    /// Makes the conditions say `phase` about `generation`, unless they still do.
    pub(super) async fn set_phase(&mut self, phase: &Phase, generation: Option<i64>) -> Result<Written, Halt> {
        let message = if let Phase::Failed(message, _) = phase { message.as_str() } else { "" };
        let meaning = digest((std::mem::discriminant(phase), message, generation));
        if self.reported.written == Some((meaning, our_conditions(&self.object))) {
            return Ok(Written::Done);
        }
        let conditions = conditions::updated(&self.object, phase, generation, Timestamp::now());
        let patch = map! { "status" => map! { "conditions" => conditions } };
        let written = match self.patch("write the status", "/status", patch).await {
            Err(Halt::Gone) => self.reload().await.map(|()| Written::NoSubresource)?,
            outcome => outcome.map(|()| Written::Done)?,
        };
        self.reported.written = Some((meaning, our_conditions(&self.object)));
        Ok(written)
    }

    async fn patch(&mut self, action: &'static str, subresource: &str, mut patch: Map) -> Result<(), Halt> {
        patch.child_mut("metadata").insert("resourceVersion", self.object.text("resourceVersion"));
        let path = Target::of(&self.kind, &self.object).path() + subresource;
        let send = async {
            let request = Request::patch(path, PatchType::Merge, &patch)?;
            self.cluster.call(&request.query("fieldManager", FIELD_MANAGER).query("fieldValidation", "Ignore")).await
        };
        self.object = send.await.map_err(|error| match error {
            error if error.is_conflict() => Halt::Stale,
            error if error.is_not_found() => Halt::Gone,
            error => Halt::Api(action, error),
        })?;
        self.packed = None;
        Ok(())
    }
}
