//! The connection to an API server: requests with deadlines and retries, discovery and watches.

mod discovery;
mod error;
mod gate;
pub(crate) mod kind;
pub(crate) mod path;
mod request;
pub(crate) mod schema;
mod transport;
mod wake;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::RETRY_AFTER;
use rolecall_template::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub(crate) use error::found;
pub use error::{Error, Result, Status};
pub use gate::WriteGate;
pub use kind::{ApiResource, Target, split_api_version};
pub use request::{PatchType, Reply, Request};
pub use watch::{HasWork, WatchEvent};

/// A read that has had no answer for this long is tried again on another connection.
const READ_ATTEMPT_LIMIT: Duration = Duration::from_secs(20);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A broken webhook answers 500 for ever, so such answers get a second and a half instead of the whole deadline.
const SERVER_ERROR_RETRIES: u32 = 5;
/// Objects in one page of a list, as kubectl asks for.
const PAGE_SIZE: &str = "500";

/// The pause before retry number `retries`, counted from zero. Chance keeps many runs from retrying in step.
pub(crate) fn retry_delay(retries: u32) -> Duration {
    let delay = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_RETRY_DELAY);
    delay.mul_f64(rand::random_range(0.75..1.25))
}

struct Shared {
    client: kube::Client,
    config: Option<kube::Config>,
    runtime: Handle,
    gate: WriteGate,
    discovery: discovery::Discovery,
    refused_watches: watch::RefusedWatches,
    /// Held while a later page of a watch's list is fetched.
    list_turn: tokio::sync::Mutex<()>,
    schemas: schema::Documents,
    alarms: wake::Alarms,
}

/// One API server. Clones share connections, discovery and the write gate.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

impl Cluster {
    /// Connects as the kubeconfig says, or else as the pod's service account. It makes no request.
    pub async fn connect() -> Result<Self> {
        let config = kube::Config::infer().await.map_err(|error| Error::Configuration(error.to_string()))?;
        Self::from_config(config, WriteGate::default())
    }

    /// Connects as `config` says. It must be called inside a tokio runtime.
    pub fn from_config(config: kube::Config, gate: WriteGate) -> Result<Self> {
        let client = transport::client(config.clone()).map_err(|error| Error::Configuration(error.to_string()))?;
        Ok(Self::assemble(client, Some(config), gate))
    }

    /// Uses any client, such as one that answers from memory. It must be called inside a tokio runtime.
    pub fn from_client(client: kube::Client) -> Self {
        Self::assemble(client, None, WriteGate::default())
    }

    fn assemble(client: kube::Client, config: Option<kube::Config>, gate: WriteGate) -> Self {
        Self(Arc::new(Shared {
            client,
            config,
            runtime: Handle::current(),
            gate,
            discovery: Default::default(),
            refused_watches: Default::default(),
            list_turn: Default::default(),
            schemas: Default::default(),
            alarms: Default::default(),
        }))
    }

    /// The bare client, for streams and upgraded connections. It has no deadline, retries or gate.
    pub fn client(&self) -> &kube::Client {
        &self.0.client
    }

    /// The configuration, unless the cluster was made from a client.
    pub fn config(&self) -> Option<&kube::Config> {
        self.0.config.as_ref()
    }

    /// The gate that every write must pass.
    pub fn gate(&self) -> &WriteGate {
        &self.0.gate
    }

    /// The runtime that its connections live on.
    pub fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Waits for `future` on a thread that may block, such as a run's.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.runtime.block_on(future)
    }

    /// Makes a call. It tries again after throttling and failed connections, and after server errors and lost answers
    /// where repeating the request is harmless.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        let span =
            tracing::debug_span!("api", method = %request.method, path = request.path, status = tracing::field::Empty);
        let outcome = self.send_with_retries(request).instrument(span.clone()).await;
        let status = outcome.as_ref().map_or_else(Error::status, |reply| Some(reply.status));
        span.record("status", status.map(|status| status.as_u16()));
        outcome
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Reply> {
        let started = Instant::now();
        let mut retries = 0;
        loop {
            let left = request.deadline.saturating_sub(started.elapsed());
            let (error, asked_delay) = match self.attempt(request, left).await {
                Ok(reply) => {
                    let seconds = reply.headers.get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
                    match reply.successful() {
                        Ok(reply) => return Ok(reply),
                        Err(error) => (error, seconds.map(Duration::from_secs)),
                    }
                }
                Err(error) => (error, None),
            };
            let delay = asked_delay.unwrap_or_default().max(retry_delay(retries));
            if !may_retry(request, &error, retries) || started.elapsed().saturating_add(delay) >= request.deadline {
                return Err(error);
            }
            tracing::debug!(%error, ?delay, "Trying an API call again");
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }

    async fn attempt(&self, request: &Request, left: Duration) -> Result<Reply> {
        if request.gated {
            self.0.gate.check()?;
        }
        let limit = if request.method.is_safe() { left.min(READ_ATTEMPT_LIMIT) } else { left };
        self.exchange(request, limit).await
    }

    /// Sends a request once, and takes the whole answer within `limit`.
    async fn exchange(&self, request: &Request, limit: Duration) -> Result<Reply> {
        let (cluster, message) = (self.clone(), request.to_http()?);
        let exchange = async move {
            let (head, body) = cluster.0.client.send(message).await?.into_parts();
            Ok(Reply { status: head.status, headers: head.headers, body: body.collect_bytes().await? })
        };
        // Beside its connection, it wakes a run's thread once instead of for each piece of the answer.
        let task = self.0.runtime.spawn(async move { tokio::time::timeout(limit, exchange).await });
        match AbortOnDropHandle::new(task).await {
            Ok(outcome) => outcome.map_err(|_| Error::Timeout(request.deadline))?,
            Err(error) => Err(Error::Transport { cause: error.to_string(), sent: true }),
        }
    }

    /// Makes a call and reads its answer as a value.
    pub async fn call(&self, request: &Request) -> Result<Value> {
        self.send(request).await?.value()
    }

    /// The object that `target` names, if it exists.
    pub async fn get(&self, target: &Target) -> Result<Option<Value>> {
        found(self.call(&Request::get(target.path())).await)
    }

    /// The objects that `target` selects, from all pages.
    pub async fn list(&self, target: &Target) -> Result<Vec<Value>> {
        let whole = Request::get(target.path()).selecting(target);
        let mut request = whole.clone().query("limit", PAGE_SIZE);
        let mut objects = Vec::new();
        loop {
            let page = match self.call(&request).await {
                // The snapshot behind the pages has expired, which cannot happen to a single page.
                Err(error) if error.status() == Some(StatusCode::GONE) && !objects.is_empty() => {
                    objects.clear();
                    self.call(&whole).await?
                }
                Err(error) if error.is_not_found() => {
                    self.forget_kinds(&target.kind.api_version);
                    return Err(error);
                }
                page => page?,
            };
            objects
                .extend(crate::object::items(&page, &["items"]).iter().map(|item| target.kind.complete(item.clone())));
            match page.str_at(&["metadata", "continue"]).filter(|token| !token.is_empty()) {
                Some(token) => request = whole.clone().query("limit", PAGE_SIZE).query("continue", token),
                None => return Ok(objects),
            }
        }
    }
}

fn may_retry(request: &Request, error: &Error, retries: u32) -> bool {
    match error {
        Error::Refused(refusal) if refusal.status == StatusCode::TOO_MANY_REQUESTS => true,
        Error::Refused(refusal) => {
            refusal.status.is_server_error() && request.repeatable && retries < SERVER_ERROR_RETRIES
        }
        Error::Transport { sent, .. } => !sent || request.repeatable,
        Error::Timeout(_) => request.repeatable,
        _ => false,
    }
}
