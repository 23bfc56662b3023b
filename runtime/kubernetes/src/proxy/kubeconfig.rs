//! The kubeconfig of a run's child processes, and the user name in it that says whose run it is.
//!
//! The name is upstream's: the owner reference and a `Namespace`, as JSON in base64, and outside a pod a `Token` too.
//! It also stands in the path of
//! the server's URL, because Go clients send no user's credentials over plain HTTP. Upstream puts it before the host,
//! where `kubectl exec` refuses it.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use http::StatusCode;
use http::request::Parts;
use parking_lot::Mutex;
use rolecall_engine::ChildEnvironment;
use rolecall_template::{Error, ErrorKind, Value, map};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::relay::{Rejection, path_of};
use super::{Proxy, Run};
use crate::{Session, object};

/// Helm warns about a kubeconfig that others may read.
const MODE: u32 = 0o600;
/// What comes before the user name in a path.
const OWNER_PATH: &str = "/owners/";

/// Where a kubeconfig is kept until this is dropped.
enum Storage {
    /// Programs that edit their kubeconfig, such as `oc project`, put a lock file beside it.
    Folder(TempDir),
    /// For a container in which no folder is writable.
    #[cfg(target_os = "linux")]
    Memory(File),
}

impl Storage {
    fn new(text: &str) -> std::io::Result<Self> {
        let storage = Self::in_folder(text);
        #[cfg(target_os = "linux")]
        let storage = storage.or_else(|_| Self::in_memory(text));
        storage
    }

    fn in_folder(text: &str) -> std::io::Result<Self> {
        let storage = Self::Folder(TempDir::with_prefix("kubeconfig-")?);
        fill(&File::create_new(storage.path())?, text).map(|()| storage)
    }

    #[cfg(target_os = "linux")]
    fn in_memory(text: &str) -> std::io::Result<Self> {
        use nix::sys::memfd::{MFdFlags, memfd_create};

        let file = File::from(memfd_create("kubeconfig", MFdFlags::MFD_CLOEXEC)?);
        fill(&file, text).map(|()| Self::Memory(file))
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.path().join("config"),
            #[cfg(target_os = "linux")]
            Self::Memory(file) => {
                format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file)).into()
            }
        }
    }
}

fn fill(mut file: &File, text: &str) -> std::io::Result<()> {
    file.set_permissions(Permissions::from_mode(MODE))?;
    file.write_all(text.as_bytes())
}

/// One run's kubeconfig, which exists from the run's first process to its end.
pub(super) struct RunEnvironment {
    proxy: Proxy,
    session: Arc<Session>,
    base: Option<Arc<dyn ChildEnvironment>>,
    file: Mutex<Option<Storage>>,
}

impl RunEnvironment {
    pub(super) fn new(proxy: Proxy, session: Arc<Session>, base: Option<Arc<dyn ChildEnvironment>>) -> Self {
        Self { proxy, session, base, file: Mutex::new(None) }
    }

    fn create(&self) -> std::io::Result<Storage> {
        let owner = self.session.owner();
        let namespace = object::namespace(&owner).unwrap_or_default();
        let mut reference = json!({
            "apiVersion": owner.get("apiVersion"), "kind": owner.get("kind"), "name": object::name(&owner),
            "uid": object::uid(&owner), "Namespace": namespace,
        });
        if let Some(token) = &self.proxy.0.token {
            reference["Token"] = token.as_str().into();
        }
        let user = URL_SAFE.encode(reference.to_string());
        if self.proxy.0.token.is_some() {
            // Clients quote the server's URL in their errors.
            self.session.secrets().inspect(|secrets| secrets.add(&user.as_str().into()));
        }
        let context = format!("{namespace}/proxy-server");
        let server = format!("http://localhost:{}{OWNER_PATH}{user}", self.proxy.0.port.load(Ordering::Relaxed));
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": context,
            "clusters": [{"name": "proxy-server", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
            "contexts": [{"name": context, "context": {"cluster": "proxy-server", "user": "admin/proxy-server"}}],
            "users": [{"name": "admin/proxy-server", "user": {"username": user, "password": "unused"}}],
        });
        let file = Storage::new(&format!("{kubeconfig:#}\n"))?;
        let uid = object::uid(&owner).unwrap_or_default().to_owned();
        self.proxy.0.runs.lock().insert(uid, Arc::new(Run { session: self.session.clone(), looks: Mutex::default() }));
        Ok(file)
    }
}

impl ChildEnvironment for RunEnvironment {
    fn variables(&self) -> rolecall_template::Result<Vec<(String, String)>> {
        let failed = |cause| Error::new(ErrorKind::File, format!("cannot make a kubeconfig for the process: {cause}"));
        let mut slot = self.file.lock();
        let file = slot.take().map_or_else(|| self.create(), Ok).map_err(failed)?;
        let path = slot.insert(file).path().to_string_lossy().into_owned();
        let mut variables = self.base.as_ref().map_or(Ok(Vec::new()), |base| base.variables())?;
        variables.extend(["KUBECONFIG", "K8S_AUTH_KUBECONFIG"].map(|name| (name.to_owned(), path.clone())));
        Ok(variables)
    }
}

impl Drop for RunEnvironment {
    fn drop(&mut self) {
        if self.file.get_mut().is_some() {
            self.proxy.0.runs.lock().retain(|_, run| !Arc::ptr_eq(&run.session, &self.session));
        }
    }
}

/// The object that a request acts for, with the fields that identify it. It is taken out of the path. If there is a
/// `token`, the request must show it.
pub(super) fn take_owner(head: &mut Parts, token: Option<&str>) -> Result<Option<Value>, Rejection> {
    let unreadable = || Rejection::new(StatusCode::BAD_REQUEST, "the user name is not an owner reference in base64");
    let authorization = head.headers.get(http::header::AUTHORIZATION).and_then(|header| header.to_str().ok());
    let user = if let Some(below) = path_of(head).strip_prefix(OWNER_PATH) {
        let (user, path) = below.split_once('/').unwrap_or((below, ""));
        let user = decode_user(user.as_bytes());
        head.uri = format!("/{path}").parse().map_err(|_| unreadable())?;
        Some(user)
    } else {
        let credentials = authorization.and_then(|header| header.strip_prefix("Basic "));
        let credentials = credentials.map(|credentials| STANDARD.decode(credentials).unwrap_or_default());
        credentials.map(|credentials| decode_user(credentials.split(|byte| *byte == b':').next().unwrap_or_default()))
    };
    let shown = user.as_ref().and_then(|user| user.str_at(&["Token"])).unwrap_or_default();
    // Comparing digests keeps the time taken from telling how much of a guess is right.
    if token.is_some_and(|token| Sha256::digest(token) != Sha256::digest(shown)) {
        let message = "outside a pod, the proxy serves only the processes of runs, through their KUBECONFIG";
        return Err(Rejection::new(StatusCode::UNAUTHORIZED, message));
    }
    user.map(|user| owner_of(&user).ok_or_else(unreadable)).transpose()
}

fn decode_user(user: &[u8]) -> Value {
    let json = URL_SAFE.decode(user).or_else(|_| STANDARD.decode(user)).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

fn owner_of(user: &Value) -> Option<Value> {
    let text = |key| user.str_at(&[key]);
    let metadata = map! { "name" => text("name")?, "uid" => text("uid")?, "namespace" => text("Namespace") };
    Some(map! { "apiVersion" => text("apiVersion")?, "kind" => text("kind")?, "metadata" => metadata }.into())
}
