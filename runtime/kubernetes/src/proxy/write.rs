//! Writes to stored objects: a create gets its owner, and the run's books are kept as for a module's write.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use rolecall_template::{Map, Origin, Value, yaml};

use super::protobuf;
use super::relay::{self, Rejection};
use crate::cache::owner::add_owner;
use crate::client::path::ResourcePath;
use crate::{Cache, Cluster, Request, Session, Target, Write};

const JSON: &str = "application/json";

/// What a write's path names.
pub(super) struct Addressed {
    target: Target,
    subresource: Option<String>,
}

impl Addressed {
    fn is_created_by(&self, head: &Parts) -> bool {
        head.method == Method::POST && self.target.name.is_none()
    }
}

/// The object or collection at `uri`, unless that is no stored one: a review, say, or a service behind the server.
pub(super) async fn address(cluster: &Cluster, uri: &Uri) -> crate::Result<Option<Addressed>> {
    let path = percent_decode_str(uri.path()).decode_utf8_lossy();
    let Some(ResourcePath { api_version, namespace, plural, name, subresource }) = ResourcePath::parse(&path) else {
        return Ok(None);
    };
    let subresource = subresource.map(str::to_owned);
    let kind = cluster.find_kind(&api_version, plural).await?;
    let kind = kind.filter(|kind| kind.api_version == api_version && kind.plural == plural && kind.is_stored());
    Ok(kind.map(|kind| Addressed { target: Target::new(&kind, namespace, name), subresource }))
}

/// A write by a process of a run that is still going.
pub(super) async fn for_run(
    session: Arc<Session>,
    addressed: Addressed,
    mut head: Parts,
    mut body: Bytes,
) -> Result<Response, Rejection> {
    if addressed.is_created_by(&head) {
        body = rewrite(&mut head.headers, &body, |object| session.add_owner(&addressed.target, object))?;
    }
    // The session must be able to read the answer. Clients that prefer protobuf go by the answer's own type.
    head.headers.remove(ACCEPT_ENCODING);
    if mentions(&head.headers, ACCEPT, "protobuf") {
        head.headers.insert(ACCEPT, HeaderValue::from_static(JSON));
    }
    let request = Request::new(head.method.clone(), relay::path_of(&head).to_owned(), head.headers, body);
    let written = tokio::task::spawn_blocking(move || {
        let Addressed { target, subresource } = &addressed;
        session.write(Write {
            target,
            subresource: subresource.as_deref(),
            request: &request,
            before: None,
            task: None,
        })
    });
    let mut reply = written.await.map_err(|error| Rejection::new(StatusCode::BAD_GATEWAY, error.to_string()))??;
    reply.headers.remove(TRANSFER_ENCODING);
    Ok((reply.status, reply.headers, reply.body).into_response())
}

/// A write by a sidecar, or by a process that has outlived its run.
pub(super) async fn for_others(
    cache: &Cache,
    owner: Option<Value>,
    addressed: Addressed,
    mut head: Parts,
    mut body: Bytes,
) -> Result<Response, Rejection> {
    let target = &addressed.target;
    if let Some(owner) = owner.filter(|_| addressed.is_created_by(&head)) {
        body = rewrite(&mut head.headers, &body, |object| add_owner(&owner, target, object))?;
    }
    let answer = relay::pass(cache.cluster(), head, body).await;
    // The caller may be a task that knows only the port, and the next task must see its write.
    cache.stores(target).iter().for_each(|store| store.invalidate(target));
    answer
}

fn mentions(headers: &HeaderMap, name: http::HeaderName, word: &str) -> bool {
    headers.get(name).and_then(|header| header.to_str().ok()).is_some_and(|header| header.contains(word))
}

/// `body` after `edit`, which may only add owner references and annotations. YAML comes out as JSON.
fn rewrite(headers: &mut HeaderMap, body: &[u8], edit: impl FnOnce(&mut Map)) -> Result<Bytes, Rejection> {
    let unreadable = |cause: &dyn ToString| {
        Rejection::new(StatusCode::BAD_REQUEST, format!("the object cannot be given its owner: {}", cause.to_string()))
    };
    if mentions(headers, CONTENT_TYPE, "protobuf") {
        let mut additions = Map::new();
        edit(&mut additions);
        let rewritten = protobuf::add_metadata(body, additions.child_mut("metadata"));
        return rewritten.map(Bytes::from).ok_or_else(|| unreadable(&"it is not valid protobuf"));
    }
    let mut object: Value = if mentions(headers, CONTENT_TYPE, "yaml") {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        yaml::parse(str::from_utf8(body).map_err(|error| unreadable(&error))?, Origin::Data)
            .map_err(|error| unreadable(&error))?
    } else {
        serde_json::from_slice(body).map_err(|error| unreadable(&error))?
    };
    edit(object.as_map_mut().ok_or_else(|| unreadable(&"it is not a mapping"))?);
    serde_json::to_vec(&object).map(Bytes::from).map_err(|error| unreadable(&error))
}
