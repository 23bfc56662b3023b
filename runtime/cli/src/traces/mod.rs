//! OpenTelemetry traces: one for each run, with a span for each task and API call.
//!
//! The other crates make `tracing` spans. Unless the [`settings`] name a collector nothing listens to those of tasks
//! and calls, and they cost one comparison each. Otherwise [`Recorder`] times them, and [`export`] sends them.

mod export;
mod settings;

use std::fmt;

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::trace::SdkTracer;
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
    (API_SPAN, "status", "http.response.status_code"),
];

/// One span, from its start until it is sent.
struct Span {
    sort: &'static str,
    inner: opentelemetry_sdk::trace::Span,
    has_failed: bool,
}

impl Span {
    fn set(&mut self, field: &Field, value: impl Into<opentelemetry::Value>) {
        if let Some((.., key)) = ATTRIBUTES.iter().find(|(sort, name, _)| *sort == self.sort && *name == field.name()) {
            self.inner.set_attribute(KeyValue::new(*key, value));
        }
    }
}

impl Visit for Span {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, mut value: &str) {
        match (self.sort, field.name()) {
            (RUN_SPAN, "gvk") => {
                self.inner.update_name(format!("reconcile {}", value.rsplit('=').next().unwrap_or(value)))
            }
            (TASK_SPAN, "name") | (API_SPAN, "method") => self.inner.update_name(value.to_owned()),
            // A query holds selectors, which are a role's data.
            (API_SPAN, "path") => value = value.split('?').next().unwrap_or(value),
            _ => {}
        }
        self.set(field, value.to_owned());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        if (self.sort, field.name()) != (API_SPAN, "status") {
            return self.record_debug(field, &value);
        }
        // Asking for an object that is not there is how a run learns that it must make one.
        self.has_failed = value >= 400 && value != 404;
        self.set(field, value as i64);
    }
}

struct Recorder(SdkTracer);

/// What records spans for `exporter`.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(exporter: &Exporter) -> impl Layer<S> + use<S> {
    let is_wanted = |metadata: &Metadata<'_>| match metadata.is_span() {
        true => [RUN_SPAN, TASK_SPAN, API_SPAN].contains(&metadata.name()) && metadata.target().starts_with("rolecall"),
        false => *metadata.level() == Level::ERROR,
    };
    Recorder(exporter.0.tracer("rolecall")).with_filter(filter_fn(is_wanted))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let (Some(own), sort) = (context.span(id), attributes.metadata().name()) else { return };
        let above =
            own.parent().and_then(|parent| Some(parent.extensions().get::<Span>()?.inner.span_context().clone()));
        let parent = match above {
            _ if sort == RUN_SPAN => opentelemetry::Context::new(),
            Some(above) if above.is_sampled() => opentelemetry::Context::new().with_remote_span_context(above),
            // Lease renewals and the like belong to no run.
            _ => return,
        };
        let kind = if sort == API_SPAN { SpanKind::Client } else { SpanKind::Internal };
        let inner = self.0.span_builder(sort).with_kind(kind).start_with_context(&self.0, &parent);
        // A call has failed until it is answered.
        let mut span = Span { sort, inner, has_failed: sort == API_SPAN };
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
        if span.has_failed {
            span.inner.set_status(Status::error(""));
        }
        span.inner.end();
    }
}
