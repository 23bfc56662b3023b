//! A role's list, page by page.

pub(super) mod parser;

use rolecall_template::Value;

use super::{Cluster, Error, ErrorKind, Request, Result, Target};
use parser::{Parser, Part, cut_short};

/// Objects in one page of a role's list, as kubectl asks for.
const PAGE_SIZE: &str = "500";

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
            let (mut parser, mut input) = (Parser::default(), &*reply.body);
            next = loop {
                match parser.next(&mut input).and_then(|part| part.ok_or_else(cut_short)).map_err(Error::Unreadable)? {
                    Part::Object(object) => objects.push(object.unpack(&target.kind)),
                    Part::End(metadata) => break metadata.token().map(|token| first.clone().query("continue", token)),
                }
            };
        }
        Ok(objects)
    }
}
