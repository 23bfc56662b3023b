//! The metrics that roles define with `osdk_metric`.
//!
//! They are written out here because prometheus-client has no summaries and adds `_total` to a counter's name.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use parking_lot::Mutex;
use rolecall_template::Value;

use super::process::unix_time;

/// The buckets that Prometheus' clients use by default.
pub(super) const DEFAULT_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
pub(super) const TYPES: [&str; 4] = ["counter", "gauge", "histogram", "summary"];

struct Metric {
    kind: &'static str,
    help: String,
    /// The value, or the sum of the observations.
    value: f64,
    observations: u64,
    /// How many observations were at most each of [`DEFAULT_BUCKETS`].
    buckets: [u64; DEFAULT_BUCKETS.len()],
}

#[derive(Default)]
pub(crate) struct CustomMetrics(Mutex<BTreeMap<String, Metric>>);

impl CustomMetrics {
    /// Creates or updates the metric that `request` describes, or says why not.
    pub(crate) fn record(&self, request: &Value) -> Result<(), String> {
        let name = request.str_at(&["name"]).unwrap_or_default();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | ':');
        if !name.starts_with(|c: char| !c.is_ascii_digit()) || !name.chars().all(is_allowed) {
            return Err(format!("{name:?} is not a valid metric name"));
        }
        let mut given = TYPES.into_iter().filter_map(|kind| Some((kind, request.get(kind).filter(|v| !v.is_none())?)));
        let (kind, change) = given.next().ok_or("a request should contain at least one metric")?;
        if given.next().is_some() {
            return Err("only one metric can be processed at a time".into());
        }
        let change = change.as_map().ok_or_else(|| format!("{kind} must be a mapping"))?;
        let flag = |key| change.get(key).is_some_and(Value::is_truthy);
        let number = |key| match change.get(key).filter(|value| !value.is_none()) {
            None => Ok(None),
            Some(value) => value.as_f64().map(Some).ok_or_else(|| format!("{key} must be a number")),
        };
        let (add, subtract, set, observed) = (number("add")?, number("subtract")?, number("set")?, number("observe")?);
        let steps = [flag("increment").then_some(1.0), flag("decrement").then_some(-1.0), add, subtract.map(|n| -n)];
        let step = steps.into_iter().flatten().find(|step| *step != 0.0);
        if kind == "counter" && step.is_some_and(|step| step < 0.0) {
            return Err("counter metrics cannot decrease in value".into());
        }

        let mut metrics = self.0.lock();
        let metric = metrics.entry(name.to_owned()).or_insert_with(|| {
            let help = request.str_at(&["description"]).unwrap_or_default().replace('\\', r"\\").replace('\n', r"\n");
            Metric { kind, help, value: 0.0, observations: 0, buckets: Default::default() }
        });
        match (kind, step) {
            _ if metric.kind != kind => {
                return Err(format!("cannot change metric type of {name}, which is a {}", metric.kind));
            }
            ("histogram" | "summary", _) => metric.observe(observed.unwrap_or_default()),
            (_, Some(step)) => metric.value += step,
            ("gauge", None) => {
                metric.value = set.or(flag("set_to_current_time").then(unix_time)).unwrap_or(metric.value)
            }
            _ => {}
        }
        Ok(())
    }

    /// Appends the metrics to `page`, apart from any whose name it already has: that would fail the whole scrape.
    pub(super) fn encode(&self, page: &mut String) -> fmt::Result {
        let built_in = page.len();
        for (name, metric) in self.0.lock().iter() {
            if !page[..built_in].contains(&format!("# TYPE {name} ")) {
                metric.encode(name, page)?;
            }
        }
        Ok(())
    }
}

impl Metric {
    fn observe(&mut self, value: f64) {
        self.value += value;
        self.observations += 1;
        for (count, bound) in self.buckets.iter_mut().zip(DEFAULT_BUCKETS) {
            *count += u64::from(value <= bound);
        }
    }

    fn encode(&self, name: &str, page: &mut String) -> fmt::Result {
        writeln!(page, "# HELP {name} {}\n# TYPE {name} {}", self.help, self.kind)?;
        if matches!(self.kind, "counter" | "gauge") {
            return writeln!(page, "{name} {}", self.value);
        }
        if self.kind == "histogram" {
            for (count, bound) in self.buckets.iter().zip(DEFAULT_BUCKETS) {
                writeln!(page, "{name}_bucket{{le=\"{bound}\"}} {count}")?;
            }
            writeln!(page, "{name}_bucket{{le=\"+Inf\"}} {}", self.observations)?;
        }
        writeln!(page, "{name}_sum {}\n{name}_count {}", self.value, self.observations)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::from_json;

    fn page(kind: &str, changes: &[Json]) -> Result<String, String> {
        let metrics = CustomMetrics::default();
        for change in changes {
            metrics.record(&from_json(json!({"name": "m", "description": "a\nb", kind: change})))?;
        }
        let mut page = String::new();
        metrics.encode(&mut page).unwrap();
        Ok(page)
    }

    #[test]
    fn a_counter_keeps_its_name_and_never_falls() {
        let changes = [json!({}), json!({"increment": true, "add": null}), json!({"add": 1.5})];
        assert_eq!(page("counter", &changes).unwrap(), "# HELP m a\\nb\n# TYPE m counter\nm 2.5\n");
        assert!(page("counter", &[json!({"add": -1})]).unwrap_err().contains("cannot decrease"));
    }

    #[test]
    fn a_gauge_can_be_moved_and_set_to_zero() {
        let changes = [json!({"set": 5}), json!({"decrement": true}), json!({"subtract": 2}), json!({"set": 0})];
        assert!(page("gauge", &changes[..3]).unwrap().ends_with("\nm 2\n"));
        assert!(page("gauge", &changes).unwrap().ends_with("\nm 0\n"));
    }

    #[test]
    fn observations_are_counted_and_summed() {
        let changes = [json!({"observe": 2}), json!({"observe": 20})];
        let tail = "m_bucket{le=\"10\"} 1\nm_bucket{le=\"+Inf\"} 2\nm_sum 22\nm_count 2\n";
        assert!(page("histogram", &changes).unwrap().ends_with(tail));
        assert!(page("summary", &changes).unwrap().ends_with("summary\nm_sum 22\nm_count 2\n"));
    }

    #[test]
    fn a_request_that_would_spoil_the_page_is_refused() {
        let metrics = CustomMetrics::default();
        metrics.record(&from_json(json!({"name": "m", "gauge": {}}))).unwrap();
        let requests = [
            json!({"name": "m", "counter": {}}),
            json!({"name": "a b", "gauge": {}}),
            json!({"gauge": {}}),
            json!({"name": "n"}),
            json!({"name": "n", "gauge": {}, "counter": {}}),
            json!({"name": "n", "gauge": {"set": "x"}}),
        ];
        for request in requests {
            assert!(metrics.record(&from_json(request.clone())).is_err(), "{request}");
        }
    }
}
