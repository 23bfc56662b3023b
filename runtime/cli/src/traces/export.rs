//! Sends finished spans in batches, from a thread of its own, so that no run waits for a collector.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Context;
use flate2::write::GzEncoder;
use ureq::Agent;

use super::settings::Settings;
use super::{Span, otlp};

/// How long the last spans may hold up the exit.
const FAREWELL: Duration = Duration::from_secs(2);
/// The pauses before a batch is sent again, to a collector that is away or overloaded.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

enum Order {
    Send(Span),
    /// Send what is waiting, and then drop this.
    Flush(mpsc::Sender<()>),
}

/// The way to the exporter. When it is full, spans are dropped and counted.
#[derive(Clone)]
pub(super) struct Queue {
    orders: SyncSender<Order>,
    dropped: Arc<AtomicUsize>,
}

impl Queue {
    pub(super) fn push(&self, span: Span) {
        if self.orders.try_send(Order::Send(span)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Sends spans to the collector. Dropping it sends those that are left.
pub struct Exporter {
    queue: Queue,
    share: f64,
}

impl Exporter {
    /// An exporter, if the environment asks for traces.
    pub fn from_environment() -> anyhow::Result<Option<Self>> {
        let Some(settings) = Settings::read(&|name| std::env::var(name).ok())? else { return Ok(None) };
        let read =
            |file: &std::path::Path| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        let tls =
            rolecall_engine::builtin::trusting(settings.certificate.as_deref().map(read).transpose()?.as_deref())?;
        let agent = Agent::config_builder().tls_config(tls).timeout_global(Some(settings.timeout)).build().new_agent();
        let (orders, receiver) = mpsc::sync_channel(settings.queue_size);
        let exporter = Self { queue: Queue { orders, dropped: Arc::default() }, share: settings.share };
        let courier = Courier { settings, agent, dropped: exporter.queue.dropped.clone(), has_complained: false };
        std::thread::Builder::new().name("traces".into()).spawn(move || courier.serve(&receiver))?;
        Ok(Some(exporter))
    }

    pub(super) fn queue(&self) -> Queue {
        self.queue.clone()
    }

    pub(super) fn share(&self) -> f64 {
        self.share
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let (done, wait) = mpsc::channel();
        if self.queue.orders.try_send(Order::Flush(done)).is_ok() {
            // The sender's end is the message.
            let _ = wait.recv_timeout(FAREWELL);
        }
    }
}

struct Courier {
    settings: Settings,
    agent: Agent,
    dropped: Arc<AtomicUsize>,
    /// Whether the last batch failed too, so that an outage is logged once.
    has_complained: bool,
}

impl Courier {
    fn serve(mut self, orders: &Receiver<Order>) {
        while let Ok(mut order) = orders.recv() {
            let (mut batch, due) = (Vec::new(), Instant::now() + self.settings.delay);
            let _flush = loop {
                match order {
                    Order::Send(span) => batch.push(span),
                    Order::Flush(done) => break Some(done),
                }
                let is_full = batch.len() >= self.settings.batch_size;
                let next = if is_full {
                    Err(RecvTimeoutError::Timeout)
                } else {
                    orders.recv_timeout(due.saturating_duration_since(Instant::now()))
                };
                let Ok(next) = next else { break None };
                order = next;
            };
            if !batch.is_empty() {
                self.deliver(&batch);
            }
        }
    }

    fn deliver(&mut self, batch: &[Span]) {
        let mut outcome = self.post(batch);
        for delay in RETRY_DELAYS {
            match outcome {
                Err(ureq::Error::StatusCode(429 | 502..=504) | ureq::Error::Io(_)) => std::thread::sleep(delay),
                _ => break,
            }
            outcome = self.post(batch);
        }
        match (&outcome, self.dropped.swap(0, Ordering::Relaxed)) {
            (Err(error), _) if !self.has_complained => tracing::warn!(%error, "Cannot send traces to the collector"),
            (Ok(()), spans @ 1..) => {
                tracing::warn!(spans, "Spans were dropped, as they came faster than they could be sent")
            }
            _ => {}
        }
        self.has_complained = outcome.is_err();
    }

    fn post(&self, batch: &[Span]) -> Result<(), ureq::Error> {
        let (settings, message) = (&self.settings, otlp::request(&self.settings.resource, batch));
        let (media_type, mut body) = match settings.is_json {
            true => ("application/json", message.json().to_string().into_bytes()),
            false => ("application/x-protobuf", message.protobuf()),
        };
        let mut request = self.agent.post(&settings.url).content_type(media_type);
        for (name, value) in &settings.headers {
            request = request.header(name, value);
        }
        if settings.is_compressed {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&body)?;
            (body, request) = (encoder.finish()?, request.header("content-encoding", "gzip"));
        }
        // Reading the answer lets the connection be used again.
        request.send(&body[..])?.body_mut().read_to_vec().map(drop)
    }
}
