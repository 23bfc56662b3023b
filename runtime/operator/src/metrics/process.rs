//! The `process_*` metrics of Prometheus' own clients, which the scaffolded dashboards chart.

use std::fmt;
use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

#[derive(Debug)]
pub(super) struct Process {
    started: f64,
}

pub(super) fn unix_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Outside Linux there is no such file, and its figures are left out.
fn status() -> String {
    fs::read_to_string("/proc/self/status").unwrap_or_default()
}

fn figure(status: &str, name: &str) -> Option<u64> {
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

pub(crate) fn resident_bytes() -> Option<u64> {
    figure(&status(), "VmRSS:").map(|kibibytes| kibibytes << 10)
}

impl Process {
    pub(super) fn new() -> Self {
        Self { started: unix_time() }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
            let used = ConstCounter::new((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6);
            used.encode(encoder.encode_descriptor(
                "process_cpu_seconds",
                "CPU time used.",
                None,
                used.metric_type(),
            )?)?;
        }
        let status = status();
        let field = |name| figure(&status, name).map(|figure| figure as f64);
        let bytes = |name| field(name).map(|kibibytes: f64| kibibytes * 1024.0);
        let gauges = [
            ("process_start_time_seconds", "When the process started.", Some(self.started)),
            ("process_resident_memory_bytes", "Resident memory.", bytes("VmRSS:")),
            ("process_virtual_memory_bytes", "Virtual memory.", bytes("VmSize:")),
            ("process_threads", "Threads.", field("Threads:")),
            ("process_open_fds", "Open files.", fs::read_dir("/proc/self/fd").ok().map(|open| open.count() as f64)),
            (
                "process_max_fds",
                "The limit on open files.",
                getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft as f64),
            ),
        ];
        for (name, help, value) in gauges {
            if let Some(gauge) = value.map(ConstGauge::new) {
                gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
            }
        }
        Ok(())
    }
}
