//! The list with which a watch begins. Its objects are handed on as they arrive.

use std::time::Duration;

use foldhash::HashSet;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::client::list::Parts;
use crate::client::list::parser::{ListMeta, Part, cut_short};
use crate::object::digest;
use crate::{Cluster, Error, RawObject, Request, Result, Target};

/// The first page is short, as changes are heard of only after it, and the objects may be large.
const FIRST_PAGE_SIZE: usize = 200;
/// Later pages are about this long, for the API server's sake: each costs it a pass over the whole collection, and may
/// be held there whole.
const PAGE_BYTES: usize = 8 << 20;
const LARGEST_PAGE_SIZE: usize = 5000;
/// The API server's own limit is a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// As many as client-go makes.
const PAGE_RETRIES: u32 = 10;
/// How long a page waits for another list, which may be stuck.
const TURN_PATIENCE: Duration = Duration::from_secs(1);
/// One read can bring hundreds of objects. Every request of a run would wait for them all, on the same thread.
const OBJECTS_AT_A_TIME: usize = 16;

/// What a list has next.
pub(super) enum Listed {
    /// A page has ended, which has shown the collection as of this version.
    Page {
        version: String,
        is_last: bool,
    },
    Object(RawObject),
    End,
}

pub(super) struct List {
    steps: BoxStream<'static, Result<Listed>>,
    /// The objects that have been shown already in a later state.
    shown: HashSet<u64>,
    count: usize,
}

impl List {
    pub(super) fn start(cluster: &Cluster, target: &Target) -> Self {
        let (cluster, whole) = (cluster.clone(), Request::list(target));
        let pages = Pages { cluster, whole, page: None, turn: None, next: Some((String::new(), FIRST_PAGE_SIZE)) };
        let steps = stream::try_unfold(Box::new(pages), |mut pages| async { Ok(Some((pages.next().await?, pages))) });
        Self { steps: steps.boxed(), shown: HashSet::default(), count: 0 }
    }

    /// Dropping this future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Listed> {
        loop {
            self.count += 1;
            if self.count.is_multiple_of(OBJECTS_AT_A_TIME) {
                tokio::task::yield_now().await;
            }
            match self.steps.try_next().await? {
                Some(Listed::Object(object)) if !self.shown.is_empty() && self.shown.contains(&identity(&object)) => {}
                step => return step.ok_or_else(|| Error::Unreadable(cut_short())),
            }
        }
    }

    /// Leaves `object` out of the rest of the list.
    pub(super) fn pass_over(&mut self, object: &RawObject) {
        self.shown.insert(identity(object));
    }
}

struct Pages {
    cluster: Cluster,
    whole: Request,
    page: Option<Page>,
    /// The token and the size of the next page.
    next: Option<(String, usize)>,
    /// It is kept from page to page, so that the list which began first, that of a watched kind, ends soonest.
    turn: Option<OwnedMutexGuard<()>>,
}

impl Pages {
    async fn next(&mut self) -> Result<Listed> {
        if let Some((token, size)) = self.next.take() {
            let request = self.whole.clone().query("continue", &token).query("limit", &size.to_string());
            let page = if token.is_empty() {
                Page::open(&self.cluster, &request).await
            } else {
                self.open_later(&request).await
            };
            self.page = Some(page?);
        }
        let Some(page) = &mut self.page else { return Ok(Listed::End) };
        let metadata: ListMeta = match page.next().await? {
            Part::Object(object) => return Ok(Listed::Object(object)),
            Part::End(metadata) => metadata,
        };
        let size =
            (PAGE_BYTES / page.parts.bytes.div_ceil(page.objects.max(1))).clamp(FIRST_PAGE_SIZE, LARGEST_PAGE_SIZE);
        (self.page, self.next) = (None, metadata.token().map(|token| (token.to_owned(), size)));
        self.turn.take_if(|_| self.next.is_none());
        Ok(Listed::Page { version: metadata.resource_version.unwrap_or_default(), is_last: self.next.is_none() })
    }

    /// A throttled page is asked for again, since a busy server is the last to want the whole list anew.
    async fn open_later(&mut self, request: &Request) -> Result<Page> {
        let mut retries = 0;
        loop {
            // Long lists take turns. Several at once keep an API server so busy that each request of a run has to wait.
            if self.turn.is_none() {
                self.turn = timeout(TURN_PATIENCE, self.cluster.connection.list_turn.clone().lock_owned()).await.ok();
            }
            let error = match Page::open(&self.cluster, request).await {
                Ok(page) => return Ok(page),
                Err(error) => error,
            };
            self.turn = None;
            sleep(error.retry_after().filter(|_| retries < PAGE_RETRIES).ok_or(error)?).await;
            retries += 1;
        }
    }
}

/// One answer that is being read.
struct Page {
    parts: Parts,
    deadline: Instant,
    objects: usize,
}

impl Page {
    async fn open(cluster: &Cluster, request: &Request) -> Result<Self> {
        let deadline = Instant::now() + PAGE_DEADLINE;
        let parts = Parts::new(by(deadline, cluster.open(request)).await??.into_body());
        Ok(Self { parts, deadline, objects: 0 })
    }

    async fn next(&mut self) -> Result<Part> {
        let part = by(self.deadline, self.parts.next()).await??;
        self.objects += usize::from(matches!(part, Part::Object(_)));
        Ok(part)
    }
}

async fn by<T>(deadline: Instant, work: impl Future<Output = T>) -> Result<T> {
    timeout_at(deadline, work).await.map_err(|_| Error::Timeout(PAGE_DEADLINE))
}

fn identity(object: &RawObject) -> u64 {
    let meta = object.meta();
    digest::of((meta.namespace, meta.name))
}
