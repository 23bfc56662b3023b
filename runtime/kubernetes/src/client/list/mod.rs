//! A role's list, page by page.

pub(super) mod parser;
mod pool;
mod stream;

use axum::body::Body;
use http::Response;
use rolecall_template::{Value, map};

use super::{ApiResource, Cluster, ErrorKind, Reply, Request, Result, Target};
use crate::object;
use parser::Part;
pub(super) use pool::Pool;
pub(super) use stream::Parts;

/// Objects in one page of a role's list, as kubectl asks for.
const PAGE_SIZE: &str = "500";

impl Cluster {
    /// The objects that `target` selects, from all pages.
    pub async fn list(&self, target: &Target) -> Result<Vec<Value>> {
        let whole = Request::list(target).of_items(&target.kind);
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
            let page = reply.value()?;
            objects.extend_from_slice(object::items(&page, &["items"]));
            next = page.str_at(&["continue"]).map(|token| first.clone().query("continue", token));
        }
        Ok(objects)
    }
}

/// Reads one page as it arrives. The reply has no body, but a value with the `items` and the token to `continue` with.
pub(super) async fn collect(answer: Response<Body>, kind: &ApiResource, pool: &Pool) -> Result<Reply> {
    let (head, body) = answer.into_parts();
    let (mut parts, mut items) = (Parts::new(body), Vec::new());
    loop {
        match parts.next().await? {
            Part::Object(object) => items.push(pool.unpack(&object, kind)),
            Part::End(metadata) => {
                let page = map! { "items" => items, "continue" => metadata.token() };
                return Ok(Reply::holding(head.status, head.headers, page.into()));
            }
        }
    }
}
