//! What an operator asks a cluster once for all its objects, and so the forks of a fake cluster do too.

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use rolecall_template::Value;
use tokio::sync::OnceCell;

use super::FakeCluster;
use super::serve::{Answer, relayed};
use crate::cache::{Survey, owner};
use crate::object::PartialMeta;
use crate::{Cache, ObjectRef, Target};

/// The answers to questions, each of which is asked by the first who needs it.
pub(super) struct Memo<T>(Mutex<HashMap<String, Arc<OnceCell<Answer<T>>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// A refusal is kept only if asking again would bring the same.
    pub(super) async fn once(&self, question: String, ask: impl Future<Output = Answer<T>>) -> Answer<T> {
        let cell = self.0.lock().entry(question).or_default().clone();
        let lasting = || async {
            match ask.await {
                Err(refusal) if ![StatusCode::FORBIDDEN, StatusCode::NOT_FOUND].contains(&refusal.code) => Err(refusal),
                answer => Ok(answer),
            }
        };
        cell.get_or_try_init(lasting).await?.clone()
    }
}

#[derive(Default)]
pub(super) struct Shared {
    survey: Arc<Survey>,
    /// Discovery and the version.
    pub(super) answers: Memo<Value>,
    /// The live objects of a collection, by their owners of one kind.
    dependents: Memo<Arc<HashMap<ObjectRef, Vec<Value>>>>,
}

impl FakeCluster {
    /// A cache on a new connection, for runs that start no watch. It must be called inside a tokio runtime.
    pub fn cache(&self, namespaces: Vec<String>) -> Cache {
        let fake = self.clone();
        // Without a live cluster, each fork may have been given other workloads.
        let survey = if self.0.live.is_some() { self.0.shared.survey.clone() } else { Arc::default() };
        Cache::simulated(
            self.connect(),
            namespaces,
            survey,
            Box::new(move |owner, collection| fake.dependents(owner, collection)),
        )
    }

    /// What `owner` owns in `collection`, unless the live cluster will not list that. It blocks.
    fn dependents(&self, owner: &ObjectRef, collection: &Target) -> Option<Vec<Value>> {
        let (live, kind) = (self.0.live.as_ref()?, owner.owner_kind());
        let index = async {
            let mut index = HashMap::<_, Vec<_>>::new();
            for object in live.list(collection).await.map_err(relayed)? {
                kind.owners_of(&PartialMeta::of(&object))
                    .for_each(|of| index.entry(of).or_default().push(object.clone()));
            }
            Ok(Arc::new(index))
        };
        let index = live.block_on(self.0.shared.dependents.once(format!("{} {kind:?}", collection.identity()), index));
        let found =
            index.inspect_err(|refusal| self.note_refusal(refusal)).ok()?.get(owner).cloned().unwrap_or_default();
        Some(self.0.state.lock().entries.overlay(collection, found, |object| owner::is_owned_by(object, owner)))
    }
}
