//! The HTTP client under a cluster. [`Transport::new`] makes every one, for the operator and for tasks.
//!
//! It gives each request its server, its headers and the [`credentials`] of the moment, which come from files or a
//! [`plugin`]. A change of certificates brings a new pool of connections ([`connector`]).

mod connector;
mod credentials;
mod plugin;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::config::Config;
use super::request::escape;
use super::{Error, Result};
use connector::Pool;
use credentials::Credentials;

/// The part before the slash is the field manager of a write that names none, and is upstream's.
const AGENT: &str = concat!("ansible-operator/v", env!("CARGO_PKG_VERSION"), " rolecall");
/// How long files are believed. client-go reads a token again after a minute.
const FILE_LIFETIME: Duration = Duration::from_secs(30);

pub(super) struct Transport {
    pub(super) config: Config,
    /// Those that every request has, unless it brings its own of the same name.
    headers: HeaderMap,
    current: Mutex<Arc<Login>>,
    /// Held while credentials are renewed, so that a plugin runs once for all who wait.
    renewal: Mutex<()>,
}

/// Credentials, and the connections that were made with them.
struct Login {
    credentials: Credentials,
    pool: Pool,
    made_at: Instant,
    is_void: AtomicBool,
}

impl Login {
    fn new(credentials: Credentials, pool: Pool) -> Arc<Self> {
        Arc::new(Self { credentials, pool, made_at: Instant::now(), is_void: AtomicBool::new(false) })
    }

    fn load(config: &Config, last: Option<&Self>) -> Result<Arc<Self>, String> {
        let credentials = Credentials::load(config, last.is_none())?;
        let pool = match last.filter(|last| last.credentials.certificates == credentials.certificates) {
            Some(last) => last.pool.clone(),
            None => connector::pool(config, credentials.certificates.tls(config)?)?,
        };
        Ok(Self::new(credentials, pool))
    }
}

impl Transport {
    /// Reads the files and runs the plugin that `config` names. It makes no request.
    pub(super) fn new(config: Config) -> Result<Arc<Self>> {
        let headers = headers(&config).ok_or_else(|| config.unusable("the name to impersonate is not one line"))?;
        let login = Login::load(&config, None).map_err(|cause| config.unusable(cause))?;
        Ok(Arc::new(Self { config, headers, current: Mutex::new(login), renewal: Mutex::default() }))
    }

    /// Has the plugin asked again for the next request, unless it has said how long its credentials last.
    pub(super) fn drop_undated_credentials(&self) {
        let login = self.current.lock();
        if self.config.plugin().is_some() && login.credentials.expiry.is_none() {
            login.is_void.store(true, Ordering::Relaxed);
        }
    }

    /// Sends a request that names only a path. If its credentials are refused and there are new ones, it is sent again
    /// with those: the server has done nothing with it.
    pub(super) async fn send(self: &Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>> {
        let (mut head, body) = request.into_parts();
        self.address(&mut head)?;
        let mut login = self.current.lock().clone();
        if self.is_due(&login) {
            login = self.renew(login).await?;
        }
        let is_renewable = self.config.has_files() || self.config.plugin().is_some();
        let spare = body.try_clone().filter(|_| is_renewable).map(|body| (head.clone(), body));
        let outcome = attempt(&login, head, body).await;
        let is_refused =
            outcome.as_ref().map_or_else(Error::is_handshake_refused, |got| got.status() == StatusCode::UNAUTHORIZED);
        let Some((head, body)) = spare.filter(|_| is_refused) else { return outcome };
        let renewed = self.renew(login.clone()).await?;
        if renewed.credentials == login.credentials { outcome } else { attempt(&renewed, head, body).await }
    }

    fn address(&self, head: &mut Parts) -> Result<()> {
        let mut parts = self.config.server.clone().into_parts();
        let (prefix, path) = (self.config.server.path().trim_end_matches('/'), head.uri.path_and_query());
        let invalid = |error: http::Error| Error::Invalid(format!("cannot call {}: {error}", head.uri));
        parts.path_and_query = match path {
            Some(path) if !prefix.is_empty() => {
                Some(format!("{prefix}{path}").parse().map_err(http::Error::from).map_err(invalid)?)
            }
            path => path.cloned(),
        };
        head.uri = Uri::from_parts(parts).map_err(http::Error::from).map_err(invalid)?;
        for name in self.headers.keys() {
            if !head.headers.contains_key(name) {
                for value in self.headers.get_all(name) {
                    head.headers.append(name, value.clone());
                }
            }
        }
        Ok(())
    }

    fn is_due(&self, login: &Login) -> bool {
        login.is_void.load(Ordering::Relaxed)
            || match self.config.plugin() {
                Some(_) => login.credentials.expiry.is_some_and(|expiry| expiry <= Timestamp::now()),
                None => self.config.has_files() && login.made_at.elapsed() >= FILE_LIFETIME,
            }
    }

    /// What follows `old`. The work is finished and kept even if the request that began it is given up.
    async fn renew(self: &Arc<Self>, old: Arc<Login>) -> Result<Arc<Login>> {
        old.is_void.store(true, Ordering::Relaxed);
        let this = self.clone();
        let renewed = tokio::task::spawn_blocking(move || {
            let _turn = this.renewal.lock();
            let current = this.current.lock().clone();
            if !Arc::ptr_eq(&current, &old) {
                return Ok(current);
            }
            let new = match Login::load(&this.config, Some(&old)) {
                Ok(new) => new,
                // A certificate and its key are seldom replaced in the same instant.
                Err(cause) if this.config.plugin().is_none() => {
                    tracing::warn!(%cause, "Cannot read the credentials again, so the old ones stay in use");
                    Login::new(old.credentials.clone(), old.pool.clone())
                }
                Err(cause) => return Err(this.config.unusable(cause)),
            };
            *this.current.lock() = new.clone();
            Ok(new)
        });
        renewed.await.map_err(|error| Error::Transport { source: error.into(), sent: false })?
    }
}

async fn attempt(login: &Login, mut head: Parts, body: Body) -> Result<Response<Incoming>> {
    if let Some(authorization) = &login.credentials.authorization {
        head.headers.insert(AUTHORIZATION, authorization.clone());
    }
    let answer = login.pool.request(Request::from_parts(head, body)).await;
    answer.map_err(|error| Error::Transport { sent: !error.is_connect(), source: error.into() })
}

fn headers(config: &Config) -> Option<HeaderMap> {
    let mut headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(AGENT))]);
    let acting = &config.impersonation;
    let extra = acting.extra.iter().map(|(key, values)| (format!("extra-{}", escape(key)), values.as_slice()));
    let named = [("user", acting.user.as_slice()), ("uid", acting.uid.as_slice()), ("group", acting.groups.as_slice())];
    for (name, values) in named.into_iter().map(|(name, values)| (name.to_owned(), values)).chain(extra) {
        let name = HeaderName::try_from(format!("impersonate-{name}")).ok()?;
        for value in values {
            headers.append(&name, HeaderValue::from_bytes(value.as_bytes()).ok()?);
        }
    }
    let proxy = config.proxy.as_ref().filter(|proxy| connector::forwards(proxy, &config.server));
    let user = proxy.and_then(|proxy| proxy.user.as_ref());
    headers.extend(user.and_then(credentials::basic).map(|value| (PROXY_AUTHORIZATION, value)));
    Some(headers)
}
