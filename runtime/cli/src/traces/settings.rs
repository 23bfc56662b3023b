//! The standard `OTEL_*` variables, as far as they concern traces over HTTP.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;

/// Where the specification has a collector listen.
const USUAL_ENDPOINT: &str = "http://localhost:4318";

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) is_json: bool,
    pub(super) is_compressed: bool,
    pub(super) certificate: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) resource: Vec<(String, String)>,
    /// The share of runs that are traced.
    pub(super) share: f64,
    pub(super) delay: Duration,
    pub(super) queue_size: usize,
    pub(super) batch_size: usize,
}

/// `a=1,b=2`, with percent escapes in the values. The error quotes nothing, as a header may hold a token.
fn pairs(name: &str, list: Option<String>) -> anyhow::Result<Vec<(String, String)>> {
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('=').with_context(|| format!("{name} must be a list of key=value"))?;
        Ok((key.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
    };
    list.iter().flat_map(|list| list.split(',')).filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

impl Settings {
    /// The settings, unless traces are off: as they are where no variable names an endpoint or the exporter.
    pub(super) fn read(environment: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let variable = |name: &str| environment(&format!("OTEL_{name}")).filter(|value| !value.is_empty());
        let word = |name: &str| variable(name).map(|value| value.to_lowercase());
        let otlp = |name: &str| {
            variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("EXPORTER_OTLP_{name}")))
        };
        let exporter = word("TRACES_EXPORTER");
        let is_off = word("SDK_DISABLED").as_deref() == Some("true") || exporter.as_deref() == Some("none");
        if is_off || (exporter.is_none() && otlp("ENDPOINT").is_none()) {
            return Ok(None);
        }
        ensure!(exporter.is_none_or(|name| name == "otlp"), "OTEL_TRACES_EXPORTER must be otlp or none");
        let base = otlp("ENDPOINT").unwrap_or_else(|| USUAL_ENDPOINT.into());
        let url = variable("EXPORTER_OTLP_TRACES_ENDPOINT")
            .unwrap_or_else(|| format!("{}/v1/traces", base.trim_end_matches('/')));
        ensure!(
            url.starts_with("http://") || url.starts_with("https://"),
            "the OTLP endpoint must start with http:// or https://"
        );
        let number = |name: &str, given: Option<String>, usual: u32| match given {
            Some(text) => text
                .parse()
                .ok()
                .filter(|number| *number > 0)
                .with_context(|| format!("OTEL_{name} must be a number above 0")),
            None => Ok(usual),
        };
        let batching = |name: &str, usual| number(name, variable(name), usual);
        let sampler = word("TRACES_SAMPLER").unwrap_or_else(|| "always_on".into());
        // A run has no parent, so the samplers that follow one fall back on their own rule.
        let share = match (sampler.trim_start_matches("parentbased_"), variable("TRACES_SAMPLER_ARG")) {
            ("always_on", _) | ("traceidratio", None) => 1.0,
            ("always_off", _) => return Ok(None),
            ("traceidratio", Some(text)) => text
                .parse()
                .ok()
                .filter(|share| (0.0..=1.0).contains(share))
                .context("OTEL_TRACES_SAMPLER_ARG must be from 0 to 1")?,
            _ => bail!("the sampler {sampler} is not supported"),
        };
        let given = pairs("OTEL_RESOURCE_ATTRIBUTES", variable("RESOURCE_ATTRIBUTES"))?;
        let name =
            environment("OPERATOR_NAME").filter(|name| !name.is_empty()).unwrap_or_else(|| "ansible-operator".into());
        let usual = [
            ("service.name", name),
            ("telemetry.sdk.name", "rolecall".into()),
            ("telemetry.sdk.version", crate::version::VERSION.into()),
        ];
        let named = variable("SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
        let resource = usual.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(given).chain(named);
        Ok(Some(Self {
            url,
            headers: pairs("OTEL_EXPORTER_OTLP_HEADERS", otlp("HEADERS"))?,
            is_json: match otlp("PROTOCOL").as_deref() {
                None | Some("http/protobuf") => false,
                Some("http/json") => true,
                Some(other) => bail!("the OTLP protocol {other} is not supported; use http/protobuf or http/json"),
            },
            is_compressed: match otlp("COMPRESSION").as_deref() {
                None | Some("none") => false,
                Some("gzip") => true,
                Some(other) => bail!("the OTLP compression {other} is not supported; use gzip or none"),
            },
            certificate: otlp("CERTIFICATE").map(Into::into),
            // These defaults are the specification's.
            timeout: Duration::from_millis(number("EXPORTER_OTLP_TIMEOUT", otlp("TIMEOUT"), 10_000)?.into()),
            delay: Duration::from_millis(batching("BSP_SCHEDULE_DELAY", 5000)?.into()),
            queue_size: batching("BSP_MAX_QUEUE_SIZE", 2048)? as usize,
            batch_size: batching("BSP_MAX_EXPORT_BATCH_SIZE", 512)? as usize,
            resource: resource.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect(),
            share,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> anyhow::Result<Option<Settings>> {
        Settings::read(&|name| {
            variables.iter().find(|(key, _)| format!("OTEL_{key}") == name).map(|(_, value)| (*value).into())
        })
    }

    #[test]
    fn traces_are_off_until_asked_for_and_can_be_switched_off_again() {
        let endpoint = ("EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
        assert!(read(&[("SERVICE_NAME", "shop")]).unwrap().is_none());
        for off in [("SDK_DISABLED", "TRUE"), ("TRACES_EXPORTER", "none"), ("TRACES_SAMPLER", "always_off")] {
            assert!(read(&[endpoint, off]).unwrap().is_none());
        }
    }

    #[test]
    fn only_the_general_endpoint_gets_a_path() {
        let url = |name| read(&[(name, "https://collector/otlp/")]).unwrap().unwrap().url;
        assert_eq!(url("EXPORTER_OTLP_ENDPOINT"), "https://collector/otlp/v1/traces");
        assert_eq!(url("EXPORTER_OTLP_TRACES_ENDPOINT"), "https://collector/otlp/");
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        let faults =
            [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("EXPORTER_OTLP_HEADERS", "token"), ("BSP_SCHEDULE_DELAY", "soon")];
        for (fault, cause) in faults.into_iter().zip(["grpc", "key=value", "a number"]) {
            let error = read(&[("TRACES_EXPORTER", "otlp"), fault]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
