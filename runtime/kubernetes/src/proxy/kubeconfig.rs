//! The kubeconfig of a run's child processes, and the user name in it that says whose run it is.
//!
//! The name is upstream's: the owner reference and a `Namespace`, as JSON in base64. It also stands in the path of
//! the server's URL, because Go clients send no user's credentials over plain HTTP. Upstream puts it before the host,
//! where `kubectl exec` refuses it.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use http::StatusCode;
use http::request::Parts;
use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;
use rolecall_engine::ChildEnvironment;
use rolecall_template::{Error, ErrorKind, Value, map};
use serde_json::json;

use super::Proxy;
use super::relay::{Rejection, path_of};
use crate::{Session, object};

/// Helm warns about a kubeconfig that others may read.
const MODE: u32 = 0o600;
/// What comes before the user name in a path.
const OWNER_PATH: &str = "/owners/";

/// One run's kubeconfig, which exists from the run's first process to its end.
pub(super) struct RunEnvironment {
    proxy: Proxy,
    session: Arc<Session>,
    base: Option<Arc<dyn ChildEnvironment>>,
    file: Mutex<Option<File>>,
}

impl RunEnvironment {
    pub(super) fn new(proxy: Proxy, session: Arc<Session>, base: Option<Arc<dyn ChildEnvironment>>) -> Self {
        Self { proxy, session, base, file: Mutex::new(None) }
    }

    /// A file in memory, so that no folder need be writable and a crash leaves nothing behind.
    fn create(&self) -> std::io::Result<File> {
        let owner = self.session.owner();
        let namespace = object::namespace(&owner).unwrap_or_default();
        let reference = json!({
            "apiVersion": owner.get("apiVersion"), "kind": owner.get("kind"), "name": object::name(&owner),
            "uid": object::uid(&owner), "Namespace": namespace,
        });
        let user = URL_SAFE.encode(reference.to_string());
        let context = format!("{namespace}/proxy-server");
        let server = format!("http://localhost:{}{OWNER_PATH}{user}", self.proxy.0.port.load(Ordering::Relaxed));
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": context,
            "clusters": [{"name": "proxy-server", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
            "contexts": [{"name": context, "context": {"cluster": "proxy-server", "user": "admin/proxy-server"}}],
            "users": [{"name": "admin/proxy-server", "user": {"username": user, "password": "unused"}}],
        });
        let mut file = File::from(memfd_create("kubeconfig", MFdFlags::MFD_CLOEXEC)?);
        file.set_permissions(Permissions::from_mode(MODE))?;
        file.write_all(format!("{kubeconfig:#}\n").as_bytes())?;
        let uid = object::uid(&owner).unwrap_or_default().to_owned();
        self.proxy.0.sessions.lock().insert(uid, Arc::downgrade(&self.session));
        Ok(file)
    }
}

impl ChildEnvironment for RunEnvironment {
    fn variables(&self) -> rolecall_template::Result<Vec<(String, String)>> {
        let failed = |cause| Error::new(ErrorKind::File, format!("cannot make a kubeconfig for the process: {cause}"));
        let mut slot = self.file.lock();
        let file = slot.take().map_or_else(|| self.create(), Ok).map_err(failed)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), slot.insert(file).as_raw_fd());
        let mut variables = self.base.as_ref().map_or(Ok(Vec::new()), |base| base.variables())?;
        variables.extend(["KUBECONFIG", "K8S_AUTH_KUBECONFIG"].map(|name| (name.to_owned(), path.clone())));
        Ok(variables)
    }
}

impl Drop for RunEnvironment {
    fn drop(&mut self) {
        if self.file.get_mut().is_some() {
            self.proxy.0.sessions.lock().retain(|_, session| session.as_ptr() != Arc::as_ptr(&self.session));
        }
    }
}

/// The object that a request acts for, with the fields that identify it. It is taken out of the path.
pub(super) fn take_owner(head: &mut Parts) -> Result<Option<Value>, Rejection> {
    let unreadable = || Rejection::new(StatusCode::BAD_REQUEST, "the user name is not an owner reference in base64");
    let authorization = head.headers.get(http::header::AUTHORIZATION).and_then(|header| header.to_str().ok());
    let owner = if let Some(below) = path_of(head).strip_prefix(OWNER_PATH) {
        let (user, path) = below.split_once('/').unwrap_or((below, ""));
        let owner = decode_owner(user.as_bytes());
        head.uri = format!("/{path}").parse().map_err(|_| unreadable())?;
        owner
    } else if let Some(credentials) = authorization.and_then(|header| header.strip_prefix("Basic ")) {
        STANDARD.decode(credentials).unwrap_or_default().split(|byte| *byte == b':').next().and_then(decode_owner)
    } else {
        return Ok(None);
    };
    owner.map(Some).ok_or_else(unreadable)
}

fn decode_owner(user: &[u8]) -> Option<Value> {
    let reference: Value =
        serde_json::from_slice(&URL_SAFE.decode(user).or_else(|_| STANDARD.decode(user)).ok()?).ok()?;
    let text = |key| reference.str_at(&[key]);
    let metadata = map! { "name" => text("name")?, "uid" => text("uid")?, "namespace" => text("Namespace") };
    Some(map! { "apiVersion" => text("apiVersion")?, "kind" => text("kind")?, "metadata" => metadata }.into())
}
