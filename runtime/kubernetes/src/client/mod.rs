//! The connection to an API server: requests with deadlines and retries, discovery and watches.

pub(crate) mod config;
mod discovery;
mod error;
mod fence;
pub(crate) mod kind;
mod list;
mod openapi;
pub(crate) mod path;
mod request;
mod transport;
mod wake;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::RETRY_AFTER;
use rolecall_engine::Control;
use rolecall_template::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub(crate) use error::found;
pub use error::{ApiError, Error, ErrorKind, Result};
pub use fence::Fence;
pub use kind::{ApiResource, Target};
pub use request::{PatchType, Reply, Request};
pub use watch::WatchEvent;

/// For all attempts together. The API server itself gives up on a request after a minute.
const DEADLINE: Duration = Duration::from_secs(60);
/// A read that has had no answer for this long is tried again on another connection.
const READ_ATTEMPT_LIMIT: Duration = Duration::from_secs(20);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A broken webhook answers 500 for ever, so such answers get a second and a half instead of the whole deadline.
const SERVER_ERROR_RETRIES: u32 = 5;

/// The pause before retry number `retries`, counted from zero. Chance keeps many runs from retrying in step.
pub(crate) fn retry_delay(retries: u32) -> Duration {
    let delay = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_RETRY_DELAY);
    delay.mul_f64(rand::random_range(0.75..1.25))
}

struct Connection {
    client: kube::Client,
    config: Option<kube::Config>,
    runtime: Handle,
    discovery: discovery::Discovery,
    refused_watches: watch::RefusedWatches,
    /// Held while a later page of a watch's list is fetched.
    list_turn: tokio::sync::Mutex<()>,
    schemas: openapi::Documents,
    alarms: wake::Alarms,
}

/// A handle on one API server. Clones share connections and discovery, and each has its own fence and scope.
#[derive(Clone)]
pub struct Cluster {
    connection: Arc<Connection>,
    fence: Option<Fence>,
    control: Option<Arc<Control>>,
}

impl Cluster {
    /// Connects as `KUBECONFIG` says, or else as the pod's service account, or else as `~/.kube/config` says. It makes
    /// no request.
    pub async fn connect() -> Result<Self> {
        config::Environment::read().for_operator().await?.connect()
    }

    /// Connects as `config` says. It must be called inside a tokio runtime.
    pub fn from_config(mut config: kube::Config) -> Result<Self> {
        config.cluster_url = config::server_url(&config.cluster_url)?;
        let client = transport::client(&config).map_err(|error| Error::Configuration(error::describe(&error)))?;
        Ok(Self::assemble(client, Some(config)))
    }

    /// Uses any client, such as one that answers from memory. It must be called inside a tokio runtime.
    pub fn from_client(client: kube::Client) -> Self {
        Self::assemble(client, None)
    }

    fn assemble(client: kube::Client, config: Option<kube::Config>) -> Self {
        let connection = Connection {
            client,
            config,
            runtime: Handle::current(),
            discovery: Default::default(),
            refused_watches: Default::default(),
            list_turn: Default::default(),
            schemas: Default::default(),
            alarms: Default::default(),
        };
        Self { connection: Arc::new(connection), fence: None, control: None }
    }

    /// A handle that writes only while `fence` is open.
    #[must_use]
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// A handle whose calls end when `control` is cancelled or its time is up.
    #[must_use]
    pub fn scoped(&self, control: Arc<Control>) -> Self {
        Self { control: Some(control), ..self.clone() }
    }

    /// A handle with the fence and the scope of `other`, which may lead to another server.
    pub(crate) fn bound_like(&self, other: &Self) -> Self {
        Self { connection: self.connection.clone(), ..other.clone() }
    }

    /// The bare client, for streams and upgraded connections. It has no deadline, retries or fence.
    pub fn client(&self) -> &kube::Client {
        &self.connection.client
    }

    /// The configuration, unless the cluster was made from a client.
    pub fn config(&self) -> Option<&kube::Config> {
        self.connection.config.as_ref()
    }

    /// Fails unless this handle may write now.
    pub fn check_fence(&self) -> Result<()> {
        self.fence.as_ref().map_or(Ok(()), Fence::check)
    }

    /// The runtime that its connections live on.
    pub fn runtime(&self) -> &Handle {
        &self.connection.runtime
    }

    /// Waits for `future` on a thread that may block, such as a run's.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.connection.runtime.block_on(future)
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
            let left = DEADLINE.saturating_sub(started.elapsed());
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
            if !may_retry(request, &error, retries) || started.elapsed().saturating_add(delay) >= DEADLINE {
                return Err(error);
            }
            tracing::debug!(%error, ?delay, "Trying an API call again");
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }

    async fn attempt(&self, request: &Request, left: Duration) -> Result<Reply> {
        if let Some(control) = &self.control {
            control.check().map_err(|source| Error::Interrupted { source, sent: false })?;
        }
        if !request.method.is_safe() {
            self.check_fence()?;
        }
        let limit = if request.method.is_safe() { left.min(READ_ATTEMPT_LIMIT) } else { left };
        self.exchange(request, limit).await
    }

    /// Sends a request once, and takes the whole answer within `limit`.
    async fn exchange(&self, request: &Request, limit: Duration) -> Result<Reply> {
        let (cluster, message) = (self.clone(), request.to_http()?);
        let exchange = async move {
            let (head, body) = cluster.connection.client.send(message).await?.into_parts();
            Ok(Reply { status: head.status, headers: head.headers, body: body.collect_bytes().await? })
        };
        // Beside its connection, it wakes a run's thread once instead of for each piece of the answer.
        let task = self.connection.runtime.spawn(async move { tokio::time::timeout(limit, exchange).await });
        match AbortOnDropHandle::new(task).await {
            Ok(outcome) => outcome.map_err(|_| Error::Timeout(DEADLINE))?,
            Err(error) => Err(Error::Transport { source: error.into(), sent: true }),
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
}

fn may_retry(request: &Request, error: &Error, retries: u32) -> bool {
    match error.kind() {
        ErrorKind::Throttled => true,
        ErrorKind::ServerError => request.repeatable && retries < SERVER_ERROR_RETRIES,
        ErrorKind::Transport | ErrorKind::Timeout => request.repeatable || !error.is_uncertain(),
        _ => false,
    }
}
