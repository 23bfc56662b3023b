//! A list, page by page. The caller sends the requests, with the patience that suits it.

use serde::Deserialize;

use super::{Cluster, Error, ErrorKind, Reply, Request, Result, Target};
use crate::RawObject;
use crate::object::Unread;
use rolecall_template::Value;

/// Objects in one page of a role's list, as kubectl asks for.
const PAGE_SIZE: &str = "500";

#[derive(Deserialize)]
struct Body {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<Unread>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: String,
}

/// One answer to a list.
pub(super) struct Page {
    /// The state of the collection that all pages show.
    pub(super) version: String,
    pub(super) objects: Vec<RawObject>,
    /// The request for the next page, unless this is the last.
    pub(super) next: Option<Request>,
}

impl Page {
    /// Reads `reply`, which is a page of the list that began with `first`.
    pub(super) fn read(first: &Request, reply: &Reply) -> Result<Self> {
        let Body { metadata, items } = serde_json::from_slice(&reply.body).map_err(Error::Unreadable)?;
        let token = Some(metadata.r#continue).filter(|token| !token.is_empty());
        Ok(Self {
            version: metadata.resource_version,
            objects: items.into_iter().flatten().map(|unread| unread.0).collect(),
            next: token.map(|token| first.clone().query("continue", &token)),
        })
    }
}

impl Cluster {
    /// The objects that `target` selects, from all pages.
    pub async fn list(&self, target: &Target) -> Result<Vec<Value>> {
        let whole = Request::list(target);
        let first = whole.clone().query("limit", PAGE_SIZE);
        let (mut next, mut objects) = (Some(first.clone()), Vec::new());
        while let Some(request) = next {
            let reply = match self.send(&request).await {
                // The snapshot behind the pages has expired, which cannot happen to a single page.
                Err(error) if error.kind() == ErrorKind::Expired && request.path != first.path => {
                    objects.clear();
                    self.send(&whole).await?
                }
                Err(error) if error.is_not_found() => {
                    self.forget_kinds(&target.kind.api_version);
                    return Err(error);
                }
                reply => reply?,
            };
            let page = Page::read(&first, &reply)?;
            objects.extend(page.objects.iter().map(|object| object.unpack(&target.kind)));
            next = page.next;
        }
        Ok(objects)
    }
}
