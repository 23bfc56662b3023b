//! Sets up OpenTelemetry's batch exporter, which sends from a thread of its own so that no run waits for a collector.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use opentelemetry::KeyValue;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use ureq::{Agent, Proxy};

use super::settings::Settings;

/// How long the last spans may hold up the exit.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(2);

/// Sends spans to the collector. Dropping it sends those that are left.
pub struct Exporter(pub(super) SdkTracerProvider);

impl Exporter {
    /// An exporter, if the environment asks for traces.
    pub fn from_environment() -> anyhow::Result<Option<Self>> {
        let Some(settings) = Settings::read(&|name| std::env::var(name).ok())? else { return Ok(None) };
        let read = |file: String| std::fs::read(&file).with_context(|| format!("cannot read {file}"));
        let proxy = settings.endpoint.as_deref().map_or(Ok(None), proxy_for)?;
        let config = Agent::config_builder().proxy(proxy).timeout_global(Some(settings.timeout)).build();
        let agent =
            rolecall_engine::builtin::http_agent(config, settings.certificate.map(read).transpose()?.as_deref())?;
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(Client { agent, is_failing: AtomicBool::new(false) })
            .with_protocol(settings.protocol)
            .with_retry_policy(
                RetryPolicy::default().with_max_retries(2).with_initial_delay(Duration::from_millis(400)),
            )
            .build()?;
        let attributes = settings.resource.into_iter().map(|(key, value)| KeyValue::new(key, value));
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_attributes(attributes).build())
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(settings.share))))
            .with_batch_exporter(exporter);
        Ok(Some(Self(provider.build())))
    }
}

/// The proxy that Go's exporter would take. The default endpoint is on loopback, and so has none.
fn proxy_for(endpoint: &str) -> anyhow::Result<Option<Proxy>> {
    let url = endpoint.parse().context("the OTLP endpoint is no URL")?;
    let Some(address) = rolecall_kubernetes::proxy_from_environment(&url) else { return Ok(None) };
    let proxy = Proxy::new(&address).ok().filter(|_| address.starts_with("http"));
    proxy.map(Some).context("traces can only be sent through an http or https proxy; put the collector in NO_PROXY")
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // The client has logged why spans could not be sent.
        let _ = self.0.shutdown_with_timeout(SHUTDOWN_WAIT);
    }
}

/// The binary's own HTTP client, in place of the exporter's reqwest.
#[derive(Debug)]
struct Client {
    agent: Agent,
    /// Whether the last request failed, so that an outage is logged once.
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.agent.run(request.map(Vec::from));
        let was_failing = self.is_failing.swap(answer.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&answer, was_failing) {
            tracing::warn!(%error, "Cannot send traces to the collector");
        }
        // The status tells the exporter whether to try again.
        let status = match answer {
            Ok(answer) => answer.status().as_u16(),
            Err(ureq::Error::StatusCode(status)) => status,
            Err(error) => return Err(error.into()),
        };
        Ok(Response::builder().status(status).body(Bytes::new())?)
    }
}
