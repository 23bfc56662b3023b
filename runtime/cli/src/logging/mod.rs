//! The operator's log on stderr: zap's JSON and console forms, or coloured lines for a terminal.

mod writer;

use std::fmt::{self, Write as _};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::styling::{AnsiColor, Style};
use jiff::Timestamp;
use serde::Serializer as _;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::switch::Switch;
use crate::terminal;
use crate::traces::{self, Exporter};
use writer::Writer;

/// Libraries that are never heard: we report their errors with more context, and they may quote a Secret.
const LIBRARIES: [&str; 7] = ["kube", "hyper", "tower", "rustls", "tungstenite", "tokio", "ureq"];
const USUAL_LINE_BYTES: usize = 512;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogFlags {
    /// Default to the console encoder and the debug level
    #[arg(long, switch())]
    zap_devel: bool,
    /// The form of the log [default: readable on a terminal, else json]
    #[arg(long, ignore_case = true, value_name = "FORM")]
    zap_encoder: Option<Encoder>,
    /// debug, info, warn, error, panic, or a number above 0 for more detail [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<LevelFilter>,
    /// Accepted, with no effect
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = ["info", "error", "panic"])]
    zap_stacktrace_level: Option<String>,
    /// The form of each line's time
    #[arg(long, ignore_case = true, value_name = "FORM", default_value = "rfc3339")]
    zap_time_encoding: TimeEncoding,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Encoder {
    Json,
    Console,
    Readable,
}

#[derive(Clone, Copy, ValueEnum)]
enum TimeEncoding {
    Epoch,
    Millis,
    #[value(alias = "nano")]
    Nanos,
    Iso8601,
    Rfc3339,
    Rfc3339nano,
}

fn level(text: &str) -> Result<LevelFilter, String> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<u32>()) {
        ("panic", _) => Ok(LevelFilter::OFF),
        ("error", _) => Ok(LevelFilter::ERROR),
        ("warn", _) => Ok(LevelFilter::WARN),
        ("info", _) => Ok(LevelFilter::INFO),
        ("debug", _) | (_, Ok(1)) => Ok(LevelFilter::DEBUG),
        (_, Ok(2..)) => Ok(LevelFilter::TRACE),
        _ => Err("expected debug, info, warn, error, panic or a number above 0".into()),
    }
}

impl LogFlags {
    fn encoder(&self) -> Encoder {
        self.zap_encoder.unwrap_or(match self.zap_devel {
            true => Encoder::Console,
            false if std::io::stderr().is_terminal() => Encoder::Readable,
            false => Encoder::Json,
        })
    }

    /// Whether the log is laid out for a person.
    pub fn is_readable(&self) -> bool {
        self.encoder() == Encoder::Readable
    }

    /// Sends the process's log, panics included, to stderr, and its spans to a collector if one is named.
    pub fn install(&self) -> std::io::Result<LogGuard> {
        let usual = if self.zap_devel { LevelFilter::DEBUG } else { LevelFilter::INFO };
        let most = self.zap_log_level.unwrap_or(usual);
        let is_wanted = move |metadata: &Metadata<'_>| {
            if metadata.is_span() {
                return metadata.name() == rolecall_operator::RUN_SPAN;
            }
            // OpenTelemetry warns of dropped spans. Its errors repeat the exporter's own for every batch.
            let is_noise = metadata.target().starts_with("opentelemetry") && *metadata.level() != Level::WARN;
            *metadata.level() <= most && !is_noise && !LIBRARIES.iter().any(|name| metadata.target().starts_with(name))
        };
        let has_colour = terminal::has_colour(&std::io::stderr());
        let format = Format { encoder: self.encoder(), time: self.zap_time_encoding, has_colour };
        let writer = Writer::start(std::io::stderr().as_fd().try_clone_to_owned()?, move |lines| {
            let message = "Log lines were dropped, as the log was not read";
            let fields = Fields(vec![("message", message.into()), ("lines", lines.into())]);
            format.line(Level::WARN, module_path!(), fields, Timestamp::now()) + "\n"
        })?;
        let log = Log { format, writer: writer.clone() };
        let subscriber = tracing_subscriber::registry().with(log.with_filter(filter_fn(is_wanted)));
        let exporter = Exporter::from_environment();
        match &exporter {
            Ok(Some(exporter)) => subscriber.with(traces::layer(exporter)).init(),
            _ => subscriber.init(),
        }
        // The panic's own text may quote a secret. The run that catches it reports that, masked.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(place = panic.location().map(ToString::to_string), "A thread panicked")
        }));
        let exporter = exporter.inspect_err(|error| tracing::warn!(error = format!("{error:#}"), "Traces are off"));
        Ok(LogGuard { writer, exporter: exporter.unwrap_or_default() })
    }
}

/// Dropping it sends the spans and writes the lines that are left.
pub struct LogGuard {
    writer: Arc<Writer>,
    exporter: Option<Exporter>,
}

impl Drop for LogGuard {
    fn drop(&mut self) {
        self.exporter.take();
        self.writer.flush();
    }
}

/// The fields of a line, in order. They are too few to be worth hashing.
#[derive(Clone, Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(name, _)| *name == field.name()) {
            Some((_, earlier)) => *earlier = value.into(),
            None => self.0.push((field.name(), value.into())),
        }
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        let position = self.0.iter().position(|(other, _)| *other == name)?;
        Some(self.0.remove(position).1)
    }

    fn take_text(&mut self, name: &str) -> Option<String> {
        self.take(name).map(text_of)
    }
}

fn json_object<'a>(fields: impl IntoIterator<Item = &'a (&'static str, Value)>) -> String {
    let mut json = Vec::with_capacity(USUAL_LINE_BYTES);
    let entries = fields.into_iter().map(|(name, value)| (name, value));
    // Writing JSON values to memory cannot fail.
    let _ = serde_json::Serializer::new(&mut json).collect_map(entries);
    String::from_utf8(json).unwrap_or_default()
}

fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }
}

struct Log {
    format: Format,
    writer: Arc<Writer>,
}

#[derive(Clone, Copy)]
struct Format {
    encoder: Encoder,
    time: TimeEncoding,
    has_colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let run = context.event_span(event).and_then(|span| span.extensions().get::<Fields>().cloned());
        let mut fields = run.unwrap_or_default();
        event.record(&mut fields);
        let line =
            self.format.line(*event.metadata().level(), event.metadata().target(), fields, Timestamp::now()) + "\n";
        self.writer.push(&line);
    }
}

impl Format {
    fn line(&self, level: Level, logger: &str, mut fields: Fields, now: Timestamp) -> String {
        let message = fields.take_text("message").unwrap_or_default();
        match self.encoder {
            Encoder::Json => {
                let level = level.min(Level::DEBUG).as_str().to_lowercase();
                let head = [
                    ("level", level.into()),
                    ("ts", self.time(now)),
                    ("logger", logger.into()),
                    ("msg", message.into()),
                ];
                json_object(head.iter().chain(&fields.0))
            }
            Encoder::Console => {
                let rest = if fields.0.is_empty() { String::new() } else { format!("\t{}", json_object(&fields.0)) };
                format!("{}\t{level}\t{logger}\t{message}{rest}", text_of(self.time(now)))
            }
            Encoder::Readable => self.readable_line(level, &message, fields, now),
        }
    }

    fn time(&self, now: Timestamp) -> Value {
        let seconds = now.as_duration().as_secs_f64();
        match self.time {
            TimeEncoding::Epoch => seconds.into(),
            TimeEncoding::Millis => (seconds * 1e3).into(),
            TimeEncoding::Nanos => (now.as_nanosecond() as i64).into(),
            TimeEncoding::Iso8601 => format!("{now:.3}").into(),
            TimeEncoding::Rfc3339 => format!("{now:.0}").into(),
            TimeEncoding::Rfc3339nano => now.to_string().into(),
        }
    }

    fn readable_line(&self, level: Level, message: &str, mut fields: Fields, now: Timestamp) -> String {
        let paint = |style: Style, text: &str| {
            if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
        };
        let faint = Style::new().dimmed();
        let mut line =
            paint(faint, &now.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S%.3f ").to_string());
        if fields.take_text("job").and(fields.take_text("gvk")).is_some() {
            let parts = ["namespace", "name"].into_iter().filter_map(|name| fields.take_text(name));
            line += &paint(
                Style::new().bold(),
                &(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/") + " "),
            );
        }
        line += &match (fields.take_text("status"), level) {
            (Some(status), _) => {
                let colour = match status.as_str() {
                    "ok" => AnsiColor::Green,
                    "changed" => AnsiColor::Yellow,
                    "failed" => AnsiColor::Red,
                    _ => AnsiColor::Cyan,
                };
                format!(
                    "  {} {}",
                    paint(colour.on_default(), &format!("{status:7}")),
                    fields.take_text("task").unwrap_or_default()
                )
            }
            (_, Level::ERROR) => paint(AnsiColor::Red.on_default(), &format!("error: {message}")),
            (_, Level::WARN) => paint(AnsiColor::Yellow.on_default(), &format!("warning: {message}")),
            _ => message.to_owned(),
        };
        if let Some(took) =
            fields.take("seconds").and_then(|seconds| Duration::try_from_secs_f64(seconds.as_f64()?).ok())
        {
            line += &paint(faint, &format!(" ({took:.1?})"));
        }
        for (name, value) in fields.0 {
            let _ = write!(line, " {}{}", paint(faint, &format!("{name}=")), text_of(value));
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(encoder: Encoder, time: TimeEncoding, fields: Value) -> String {
        let fields = fields.as_object().unwrap().clone().into_iter();
        let fields = Fields(fields.map(|(name, value)| (&*name.leak(), value)).collect());
        Format { encoder, time, has_colour: false }.line(
            Level::INFO,
            "reconciler",
            fields,
            Timestamp::from_second(1).unwrap(),
        )
    }

    #[test]
    fn json_and_console_lines_have_zaps_layout() {
        let fields = json!({"message": "Hi", "name": "one"});
        let expected = r#"{"level":"info","ts":"1970-01-01T00:00:01Z","logger":"reconciler","msg":"Hi","name":"one"}"#;
        assert_eq!(line(Encoder::Json, TimeEncoding::Rfc3339, fields.clone()), expected);
        assert_eq!(
            line(Encoder::Console, TimeEncoding::Nanos, fields),
            "1000000000\tINFO\treconciler\tHi\t{\"name\":\"one\"}"
        );
    }

    #[test]
    fn a_readable_task_line_has_its_object_status_and_time() {
        let run = json!({"job": "1", "gvk": "g", "namespace": "shop", "name": "one", "status": "ok", "task": "Greet", "seconds": 0.0025});
        assert!(line(Encoder::Readable, TimeEncoding::Rfc3339, run).ends_with(" shop/one   ok      Greet (2.5ms)"));
    }
}
