//! Checks the standard `OTEL_*` variables, and reads those that the exporter would not read as the manual says.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol};
use percent_encoding::percent_decode_str;

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) endpoint: Option<String>,
    pub(super) protocol: Protocol,
    pub(super) certificate: Option<String>,
    pub(super) timeout: Duration,
    /// A later attribute beats an earlier one.
    pub(super) resource: Vec<(String, String)>,
    /// The share of runs that are traced.
    pub(super) share: f64,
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
        let is_http = |url: String| url.starts_with("http://") || url.starts_with("https://");
        ensure!(otlp("ENDPOINT").is_none_or(is_http), "the OTLP endpoint must start with http:// or https://");
        let is_known = |compression: String| compression == "gzip" || compression == "none";
        ensure!(otlp("COMPRESSION").is_none_or(is_known), "the OTLP compression must be gzip or none");
        pairs("OTEL_EXPORTER_OTLP_HEADERS", otlp("HEADERS"))?;
        let number = |name: &str, given: Option<String>| {
            let number = given.map(|text| text.parse::<NonZeroU32>()).transpose();
            number.ok().with_context(|| format!("OTEL_{name} must be a number above 0"))
        };
        for name in ["BSP_SCHEDULE_DELAY", "BSP_MAX_QUEUE_SIZE", "BSP_MAX_EXPORT_BATCH_SIZE"] {
            number(name, variable(name))?;
        }
        let timeout = number("EXPORTER_OTLP_TIMEOUT", otlp("TIMEOUT"))?;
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
        let usual = [("service.name".to_owned(), name), ("service.version".to_owned(), crate::version::VERSION.into())];
        let named = variable("SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
        Ok(Some(Self {
            endpoint: otlp("ENDPOINT"),
            protocol: match otlp("PROTOCOL").as_deref() {
                None | Some("http/protobuf") => Protocol::HttpBinary,
                Some("http/json") => Protocol::HttpJson,
                Some(other) => bail!("the OTLP protocol {other} is not supported; use http/protobuf or http/json"),
            },
            certificate: otlp("CERTIFICATE"),
            timeout: timeout
                .map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, |millis| Duration::from_millis(millis.get().into())),
            resource: usual.into_iter().chain(given).chain(named).collect(),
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
    fn what_cannot_be_honoured_is_named() {
        let faults =
            [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("EXPORTER_OTLP_HEADERS", "token"), ("BSP_SCHEDULE_DELAY", "soon")];
        for (fault, cause) in faults.into_iter().zip(["grpc", "key=value", "a number"]) {
            let error = read(&[("TRACES_EXPORTER", "otlp"), fault]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
