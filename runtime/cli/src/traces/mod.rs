//! OpenTelemetry traces: one for each run, with a span for each task and API call.
//!
//! The other crates make `tracing` spans. Unless the [`settings`] name a collector nothing listens to those of tasks
//! and calls, and they cost one comparison each. Otherwise [`Recorder`] times them, and [`export`] sends them as [`otlp`].

mod export;
mod otlp;
mod settings;

use std::fmt;
use std::time::SystemTime;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

pub use export::Exporter;
use rolecall_operator::RUN_SPAN;

const TASK_SPAN: &str = "task";
const API_SPAN: &str = "api";
/// For each span and field, the attribute that it becomes. No other field leaves the process.
const ATTRIBUTES: [(&str, &str, &str); 10] = [
    (RUN_SPAN, "gvk", "rolecall.object.kind"),
    (RUN_SPAN, "name", "rolecall.object.name"),
    (RUN_SPAN, "namespace", "k8s.namespace.name"),
    (RUN_SPAN, "job", "rolecall.job"),
    (TASK_SPAN, "name", "rolecall.task.name"),
    (TASK_SPAN, "action", "rolecall.task.module"),
    (TASK_SPAN, "location", "rolecall.task.location"),
    (API_SPAN, "method", "http.request.method"),
    (API_SPAN, "path", "url.path"),
    (API_SPAN, "status", STATUS_CODE),
];
const STATUS_CODE: &str = "http.response.status_code";

/// One span, from its start until it is sent.
struct Span {
    sort: &'static str,
    trace: [u8; 16],
    id: [u8; 8],
    parent: Option<[u8; 8]>,
    start: SystemTime,
    end: SystemTime,
    attributes: Vec<(&'static str, String)>,
    has_failed: bool,
}

impl Span {
    fn attribute(&self, key: &str) -> &str {
        self.attributes.iter().find(|(known, _)| *known == key).map_or("", |(_, value)| value)
    }

    /// A name that is the same for all spans of its sort, so that they can be grouped.
    fn name(&self) -> String {
        match self.sort {
            TASK_SPAN => self.attribute("rolecall.task.name").to_owned(),
            API_SPAN => self.attribute("http.request.method").to_owned(),
            _ => format!("reconcile {}", self.attribute("rolecall.object.kind").rsplit('=').next().unwrap_or_default()),
        }
    }
}

impl Visit for Span {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if let Some((.., key)) = ATTRIBUTES.iter().find(|(sort, name, _)| *sort == self.sort && *name == field.name()) {
            // A query holds selectors, which are a role's data.
            let value = if *key == "url.path" { value.split('?').next().unwrap_or(value) } else { value };
            self.attributes.push((key, value.to_owned()));
        }
    }
}

struct Recorder {
    queue: export::Queue,
    /// The share of runs that are traced.
    share: f64,
}

/// What records spans for `exporter`.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(exporter: &Exporter) -> impl Layer<S> + use<S> {
    let is_wanted = |metadata: &Metadata<'_>| match metadata.is_span() {
        true => [RUN_SPAN, TASK_SPAN, API_SPAN].contains(&metadata.name()) && metadata.target().starts_with("rolecall"),
        false => *metadata.level() == Level::ERROR,
    };
    Recorder { queue: exporter.queue(), share: exporter.share() }.with_filter(filter_fn(is_wanted))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let (Some(own), sort) = (context.span(id), attributes.metadata().name()) else { return };
        let above = own.parent().and_then(|parent| parent.extensions().get::<Span>().map(|span| (span.trace, span.id)));
        let (trace, parent) = match above {
            _ if sort == RUN_SPAN && rand::random::<f64>() < self.share => (rand::random(), None),
            Some((trace, parent)) if sort != RUN_SPAN => (trace, Some(parent)),
            // Lease renewals and the like belong to no run.
            _ => return,
        };
        let now = SystemTime::now();
        let mut span = Span {
            sort,
            trace,
            id: rand::random(),
            parent,
            start: now,
            end: now,
            attributes: Vec::new(),
            has_failed: false,
        };
        attributes.record(&mut span);
        own.extensions_mut().insert(span);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(own) = context.span(id)
            && let Some(span) = own.extensions_mut().get_mut::<Span>()
        {
            values.record(span);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if let Some(own) = context.event_span(event)
            && let Some(span) = own.extensions_mut().get_mut::<Span>()
        {
            span.has_failed = true;
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(mut span) = context.span(&id).and_then(|own| own.extensions_mut().remove::<Span>()) else { return };
        span.end = SystemTime::now();
        // Asking for an object that is not there is how a run learns that it must make one.
        let is_fine = |status: u16| status < 400 || status == 404;
        span.has_failed |= span.sort == API_SPAN && !span.attribute(STATUS_CODE).parse().is_ok_and(is_fine);
        self.queue.push(span);
    }
}
