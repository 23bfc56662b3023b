//! The whole operator: its servers, its election, its controllers, and the way in which they stop.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::RwLock;
use rolecall_engine::Engine;
use rolecall_kubernetes::{Cache, CacheEvents, Cluster, Fence, Proxy, ProxyError};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::controller::{Controller, Shared};
use crate::election::Candidate;
use crate::events::Recorder;
use crate::metrics::{self, Metrics, Tls};
use crate::{Config, MetricsAccess, server, watches};

/// How long cancelled runs get to end their child processes.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);
/// Far above any sum of limits, so that only those limits hold a run back, and a name lookup always finds a thread.
const MOST_THREADS: usize = 16_384;

/// Why the operator could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A server could not start.
    #[error("cannot serve {what} on {address}")]
    Listen {
        /// What it serves.
        what: &'static str,
        /// Its address as given.
        address: String,
        /// The cause.
        source: io::Error,
    },
    /// The API proxy could not start.
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    /// The certificate for secure metrics could not be read or made.
    #[error("cannot set up TLS for the metrics")]
    Tls(#[source] io::Error),
    /// The lease ran out or was taken.
    #[error("this replica has lost the leader lease")]
    LeaseLost,
    /// A background task ended, which none should.
    #[error("a background task has died")]
    TaskDied(#[source] Option<tokio::task::JoinError>),
}

/// A runtime whose blocking threads can hold runs. An [`Operator`] needs one like it.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // No role runs here. One thread keeps up with an API server, and more would spend their time waking each other.
    builder.worker_threads(1);
    builder.enable_all().thread_stack_size(Engine::STACK_SIZE).max_blocking_threads(MOST_THREADS).build()
}

/// An operator that has yet to run.
pub struct Operator {
    handle: Handle,
    triggers: CacheEvents,
}

/// Reaches an operator while it runs.
#[derive(Clone)]
pub struct Handle {
    shared: Arc<Shared>,
    pub(crate) controllers: Arc<[Arc<Controller>]>,
}

impl Handle {
    /// Gives later runs another engine, and queues every object again. Runs in progress keep the one they have.
    pub fn replace_engine(&self, engine: Engine) {
        *self.shared.engine.write() = Arc::new(engine);
        self.controllers.iter().for_each(|controller| controller.run_all_again());
    }

    /// What follows the dependents and begins each run's session.
    pub fn cache(&self) -> &Cache {
        &self.shared.cache
    }

    fn render_metrics(&self) -> String {
        self.controllers.iter().for_each(|controller| controller.measure());
        self.shared.metrics.render()
    }

    async fn start_servers(&self) -> Result<JoinSet<()>, Error> {
        let config = &self.shared.config;
        let listen = async |what, address: &str| {
            server::listen(address).await.map_err(|source| Error::Listen { what, address: address.to_owned(), source })
        };
        let mut servers = JoinSet::new();
        servers.spawn(self.shared.proxy.listen(config.proxy_port).await?);
        if let Some(listener) = listen("the metrics", &config.metrics_address).await? {
            let tls = (config.metrics_access != MetricsAccess::Open).then(Tls::new).transpose().map_err(Error::Tls)?;
            let gatekeeper =
                (config.metrics_access == MetricsAccess::Authorized).then(|| self.shared.cluster().client().clone());
            let handle = self.clone();
            servers.spawn(server::serve(
                listener,
                metrics::page(move || handle.render_metrics(), gatekeeper),
                tls.map(Arc::new),
            ));
        }
        if config.metrics_api_port != 0 {
            let address = format!("127.0.0.1:{}", config.metrics_api_port);
            match tokio::net::TcpListener::bind(&address).await {
                Ok(listener) => {
                    drop(servers.spawn(server::serve(listener, metrics::api(self.shared.metrics.custom.clone()), None)))
                }
                Err(error) => tracing::warn!(address, %error, "Other processes cannot post custom metrics"),
            }
        }
        if let Some(listener) = listen("the probes", &config.probe_address).await? {
            servers.spawn(server::serve(listener, server::probes(), None));
        }
        Ok(servers)
    }

    /// Starts runs until `stop`, and then lets those in progress finish within the grace period.
    async fn serve(&self, triggers: CacheEvents, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let mut tasks = JoinSet::new();
        for controller in self.controllers.iter() {
            tasks.spawn(controller.clone().serve());
        }
        let controllers = self.controllers.clone();
        tasks.spawn(triggers.for_each(move |trigger| {
            controllers.iter().for_each(|controller| controller.offer(&trigger));
            std::future::ready(())
        }));
        tokio::select! {
            () = stop => {}
            error = first_death(&mut tasks) => return Err(error),
        }
        tasks.shutdown().await;
        let grace_period = self.shared.config.grace_period;
        tracing::info!(?grace_period, "Stopping; runs in progress may finish");
        if !self.drain(grace_period).await {
            tracing::warn!("The grace period is over, so the remaining runs are cancelled");
        }
        Ok(())
    }

    /// Whether all runs ended within `limit`.
    async fn drain(&self, limit: Duration) -> bool {
        timeout(limit, join_all(self.controllers.iter().map(|controller| controller.drained()))).await.is_ok()
    }

    /// Ends all writing, and every run with its child processes.
    async fn halt(&self) {
        self.controllers.iter().for_each(|controller| controller.cancel_runs());
        self.shared.fence.close();
        self.drain(CANCEL_PATIENCE).await;
    }

    async fn lead(&self, triggers: CacheEvents, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (cluster, mut stop) = (self.shared.cluster(), std::pin::pin!(stop));
        let Some(terms) = &self.shared.config.election else {
            let outcome = self.serve(triggers, stop).await;
            self.halt().await;
            return outcome;
        };
        let is_leader = self.shared.metrics.leader(&terms.name);
        let extend = |until: Instant| self.shared.fence.open_until(until.into_std());
        let mut candidate = Candidate::new(cluster.client().clone(), terms.clone());
        let acquired = tokio::select! {
            until = candidate.acquire() => Some(until),
            () = &mut stop => None,
        };
        let mut outcome = Ok(());
        if let Some(until) = acquired {
            extend(until);
            is_leader.set(1);
            outcome = tokio::select! {
                outcome = self.serve(triggers, stop) => outcome,
                () = candidate.hold(until, extend) => Err(Error::LeaseLost),
            };
            is_leader.set(0);
        }
        self.halt().await;
        candidate.release().await;
        outcome
    }
}

/// Waits for one of `tasks` to end. With none, it waits for ever.
async fn first_death(tasks: &mut JoinSet<()>) -> Error {
    match tasks.join_next().await {
        Some(ended) => Error::TaskDied(ended.err()),
        None => std::future::pending().await,
    }
}

impl Operator {
    /// Puts an operator together. It makes no request and opens no port.
    pub fn new(mut config: Config, engine: Engine, cluster: Cluster) -> Self {
        let fence = Fence::default();
        let cluster = cluster.fenced(fence.clone());
        if config.election.is_some() {
            fence.close();
        }
        let kinds = watches::by_kind(std::mem::take(&mut config.watches));
        let (cache, triggers) = Cache::new(cluster.clone(), config.namespaces.clone());
        let shared = Arc::new(Shared {
            engine: RwLock::new(engine.into()),
            metrics: Metrics::new(&config.version, &config.commit).into(),
            recorder: Recorder::new(cluster),
            proxy: Proxy::new(cache.clone(), config.inject_owner_ref),
            cache,
            fence,
            config,
        });
        let controllers = kinds.into_iter().filter_map(|watches| Controller::new(shared.clone(), watches));
        Self { handle: Handle { controllers: controllers.map(Arc::new).collect(), shared }, triggers }
    }

    /// A way to reach it once it runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves until `stop` is ready. It must be awaited on a [`runtime`].
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let mut servers = self.handle.start_servers().await?;
        let mut failure = None;
        let stop = async {
            tokio::select! {
                () = stop => {}
                error = first_death(&mut servers) => failure = Some(error),
            }
        };
        self.handle.lead(self.triggers, stop).await?;
        failure.map_or(Ok(()), Err)
    }
}
