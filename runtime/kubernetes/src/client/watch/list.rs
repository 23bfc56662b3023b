//! The list with which a watch begins, page by page.

use std::time::Duration;

use foldhash::HashSet;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use serde::Deserialize;

use super::collection;
use crate::object::{Unread, digest};
use crate::{Cluster, Error, RawObject, Request, Result, Target};

/// A page is held twice while it is read, and other people's Secrets can be large.
const PAGE_SIZE: &str = "200";
/// The API server's own limit is a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// How long a page waits for that of another list, which may be stuck.
const TURN_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct Page {
    metadata: PageMetadata,
    items: Option<Vec<Unread>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Page {
    pub(super) async fn fetch(cluster: &Cluster, request: &Request) -> Result<Self> {
        let reply = cluster.exchange(request, PAGE_DEADLINE).await?.successful()?;
        serde_json::from_slice(&reply.body).map_err(Error::Unreadable)
    }

    pub(super) fn into_objects(self) -> Vec<RawObject> {
        self.items.into_iter().flatten().map(|unread| unread.0).collect()
    }
}

/// What a list has next.
pub(super) enum Step {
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
    request: Request,
    objects: std::vec::IntoIter<RawObject>,
    next_page: Option<BoxFuture<'static, Result<Page>>>,
    /// Members that come ahead of their pages.
    advanced: Option<BoxStream<'static, RawObject>>,
    /// The objects that have been shown already, as the list has them or in a later state.
    shown: HashSet<u64>,
}

impl List {
    pub(super) fn start(cluster: &Cluster, target: &Target) -> Self {
        let request = Request::get(collection(target)).selecting(target).query("limit", PAGE_SIZE);
        let (asker, first) = (cluster.clone(), request.clone());
        Self {
            cluster: cluster.clone(),
            request,
            objects: Vec::new().into_iter(),
            next_page: Some(async move { Page::fetch(&asker, &first).await }.boxed()),
            advanced: None,
            shown: HashSet::default(),
        }
    }

    /// Long lists take turns. Several at once keep an API server so busy that each request of a run has to wait.
    fn later_page(&self, token: &str) -> BoxFuture<'static, Result<Page>> {
        let (cluster, request) = (self.cluster.clone(), self.request.clone().query("continue", token));
        async move {
            let _turn = tokio::time::timeout(TURN_PATIENCE, cluster.0.list_turn.lock()).await;
            Page::fetch(&cluster, &request).await
        }
        .boxed()
    }

    /// Dropping this future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Step> {
        loop {
            let is_new = |object: &RawObject| self.shown.is_empty() || !self.shown.contains(&identity(object));
            if let Some(object) = self.objects.find(is_new) {
                return Ok(Step::Object(object));
            }
            let Some(page) = &mut self.next_page else { return Ok(Step::End) };
            tokio::select! {
                page = page => return self.turn_to(page),
                Some(member) = OptionFuture::from(self.advanced.as_mut().map(StreamExt::next)) => match member {
                    Some(object) if self.shown.insert(identity(&object)) => return Ok(Step::Object(object)),
                    Some(_) => {}
                    None => self.advanced = None,
                },
            }
        }
    }

    fn turn_to(&mut self, page: Result<Page>) -> Result<Step> {
        self.next_page = None;
        let mut page = page?;
        let PageMetadata { resource_version, r#continue: token } = std::mem::take(&mut page.metadata);
        self.next_page = (!token.is_empty()).then(|| self.later_page(&token));
        self.objects = page.into_objects().into_iter();
        Ok(Step::Page { version: resource_version, is_last: token.is_empty() })
    }

    /// Shows `members` as they come. They must be of the list's own version.
    pub(super) fn bring_forward(&mut self, members: BoxStream<'static, RawObject>) {
        self.advanced = Some(members);
    }

    /// Leaves `object` out of the rest of the list.
    pub(super) fn pass_over(&mut self, object: &RawObject) {
        self.shown.insert(identity(object));
    }
}

pub(super) fn identity(object: &RawObject) -> u64 {
    let header = object.header();
    digest::of((header.namespace, header.name))
}
