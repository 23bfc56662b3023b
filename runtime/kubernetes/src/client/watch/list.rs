//! The list with which a watch begins.

use std::time::Duration;

use foldhash::HashSet;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::client::list::Page;
use crate::object::digest;
use crate::{Cluster, RawObject, Reply, Request, Result, Target};

/// A page is held twice while it is read, and other people's Secrets can be large.
const PAGE_SIZE: &str = "200";
/// The API server's own limit is a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// How long a page waits for that of another list, which may be stuck.
const TURN_PATIENCE: Duration = Duration::from_secs(1);

/// What a list has next.
pub(super) enum Listed {
    /// A page has come, which shows the collection as of this version.
    Page {
        version: String,
        is_last: bool,
    },
    Object(RawObject),
    End,
}

pub(super) struct List {
    cluster: Cluster,
    first: Request,
    objects: std::vec::IntoIter<RawObject>,
    next_page: Option<BoxFuture<'static, Result<Reply>>>,
    /// The objects that have been shown already in a later state.
    shown: HashSet<u64>,
}

impl List {
    pub(super) fn start(cluster: &Cluster, target: &Target) -> Self {
        let first = Request::list(target).query("limit", PAGE_SIZE);
        Self {
            cluster: cluster.clone(),
            next_page: Some(fetch(cluster.clone(), first.clone()).boxed()),
            first,
            objects: Vec::new().into_iter(),
            shown: HashSet::default(),
        }
    }

    /// Dropping this future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Listed> {
        let is_new = |object: &RawObject| self.shown.is_empty() || !self.shown.contains(&identity(object));
        if let Some(object) = self.objects.find(is_new) {
            return Ok(Listed::Object(object));
        }
        let Some(reply) = &mut self.next_page else { return Ok(Listed::End) };
        let reply = reply.await;
        self.next_page = None;
        let Page { version, objects, next } = Page::read(&self.first, &reply?)?;
        self.next_page = next.map(|request| fetch_in_turn(self.cluster.clone(), request).boxed());
        self.objects = objects.into_iter();
        Ok(Listed::Page { version, is_last: self.next_page.is_none() })
    }

    /// Leaves `object` out of the rest of the list.
    pub(super) fn pass_over(&mut self, object: &RawObject) {
        self.shown.insert(identity(object));
    }
}

async fn fetch(cluster: Cluster, request: Request) -> Result<Reply> {
    cluster.exchange(&request, PAGE_DEADLINE).await?.successful()
}

/// Long lists take turns. Several at once keep an API server so busy that each request of a run has to wait.
async fn fetch_in_turn(cluster: Cluster, request: Request) -> Result<Reply> {
    let _turn = tokio::time::timeout(TURN_PATIENCE, cluster.connection.list_turn.lock()).await;
    fetch(cluster.clone(), request).await
}

fn identity(object: &RawObject) -> u64 {
    let meta = object.meta();
    digest::of((meta.namespace, meta.name))
}
