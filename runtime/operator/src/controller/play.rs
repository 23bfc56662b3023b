//! Runs the role or playbook for one object, on a thread that may block.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use rolecall_engine::{Control, Failure, Outcome, Recap, Report, RunOptions, Secrets, Stage};
use rolecall_kubernetes::{ObjectRef, RunSummary, Session};
use rolecall_template::{Map, Value};

use super::Controller;
use crate::LogEvents;
use crate::object::{Metadata, annotation};
use crate::task_log::TaskLog;

/// What a panic said.
pub(super) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

fn failed(message: String) -> Outcome {
    Outcome::Failed(Failure { stage: Stage::Setup, task: None, message })
}

impl Controller {
    /// Runs what `watch` has for `object`.
    pub(super) fn play(
        &self,
        watch: usize,
        object: &Value,
        control: Arc<Control>,
        _by_rollout: bool,
    ) -> (Report, RunSummary) {
        let (served, started) = (&self.served[watch], Instant::now());
        let (cache, history) = (self.shared.cache.clone(), self.history(&ObjectRef::of(object)));
        let cluster = cache.cluster().clone();
        let session = Arc::new(Session::new(cache, cluster, history, object.clone(), served.policy.clone()));
        let (mut options, log) = self.options(watch, object, control);
        options.extensions.insert(session.clone());
        options.child_environment = Some(self.shared.proxy.environment(&session, options.child_environment.take()));

        let engine = self.shared.engine.read().clone();
        let run = AssertUnwindSafe(|| engine.run(self.watches[watch].entry_for(object), &options));
        let mut report = catch_unwind(run).unwrap_or_else(|panic| {
            served.metrics.panics.inc();
            let outcome = failed(format!("internal error: {}", options.secrets.mask(panic_message(&*panic))));
            Report { outcome, recap: Recap::default(), stats: Map::new() }
        });
        log.flush();
        let summary = session.finish(matches!(report.outcome, Outcome::Succeeded));
        if let Some(error) = &summary.rollout_error {
            report.outcome = failed(format!("cannot roll out: {}", options.secrets.mask(&error.to_string())));
        }
        served.metrics.run_times.observe(started.elapsed().as_secs_f64());
        (report, summary)
    }

    fn options(&self, watch: usize, object: &Value, control: Arc<Control>) -> (RunOptions, Arc<TaskLog>) {
        let (config, served) = (&self.shared.config, &self.served[watch]);
        let asked = object.annotation(annotation::VERBOSITY).and_then(|text| {
            let complain =
                |_: &_| tracing::warn!(value = text, "The verbosity annotation is no number, and is ignored");
            text.parse::<u8>().inspect_err(complain).ok()
        });
        let verbosity = asked.unwrap_or(served.verbosity).saturating_add(config.base_options.verbosity);
        let level = match config.log_events {
            LogEvents::Tasks if asked.is_some_and(|asked| asked > 0) => LogEvents::Everything,
            level => level,
        };
        let secrets = Arc::new(secrets_in(object));
        let log =
            Arc::new(TaskLog::new(level, config.readable_log, verbosity, secrets.clone(), served.metrics.clone()));
        let mut base =
            RunOptions { control, secrets, verbosity, observer: Some(log.clone()), ..config.base_options.clone() };
        base.extensions.insert(self.shared.metrics.custom.clone());
        (self.watches[watch].run_options_over(base, object), log)
    }
}

/// The data of `object`, where the watched kind is Secret itself.
fn secrets_in(object: &Value) -> Secrets {
    let secrets = Secrets::default();
    if object.str_at(&["kind"]) == Some("Secret") && object.str_at(&["apiVersion"]) == Some("v1") {
        let data = object.get("data").and_then(Value::as_map).into_iter().flat_map(Map::values);
        data.filter_map(Value::as_text).for_each(|text| secrets.add_encoded(text));
    }
    secrets
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;
    use std::time::Duration;

    use rolecall_engine::{ArgSpec, Engine, Entry, Gathering, ModuleResult, Registry, Settings, module};
    use rolecall_kubernetes::Cluster;
    use rolecall_template::map;

    use super::*;
    use crate::watches::{Watch, sample};
    use crate::{Config, MetricsAccess, Operator};

    /// An engine whose module `probe` does `work`.
    fn engine(work: fn() -> ModuleResult) -> Engine {
        let mut registry = Registry::with_builtins();
        registry.add_module("acme.test.probe", module(ArgSpec::default(), move |_, _| work()));
        Engine::new(Settings { gathering: Gathering::Explicit, ..Settings::default() }, registry)
    }

    fn config(watch: Watch) -> Config {
        Config {
            watches: vec![watch],
            namespaces: Vec::new(),
            inject_owner_ref: true,
            reconcile_period: Duration::ZERO,
            max_concurrent_reconciles: NonZeroUsize::MIN,
            verbosity: 0,
            base_options: RunOptions::default(),
            log_events: LogEvents::Nothing,
            readable_log: false,
            probe_address: String::new(),
            metrics_address: String::new(),
            metrics_access: MetricsAccess::Open,
            metrics_api_port: 0,
            proxy_port: None,
            election: None,
            grace_period: Duration::ZERO,
            version: String::new(),
            commit: String::new(),
        }
    }

    #[test]
    fn a_panic_fails_only_its_run_and_a_replaced_engine_serves_the_next() {
        let role = tempfile::tempdir().unwrap();
        std::fs::create_dir(role.path().join("tasks")).unwrap();
        std::fs::write(role.path().join("tasks/main.yml"), "- probe:").unwrap();
        let watch = Watch { entry: Entry::Role(role.path().into()), ..sample("v1", "") };

        let runtime = crate::runtime().unwrap();
        let _entered = runtime.enter();
        // The runs make no request, so a port that never answers stands in for the API server.
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", silent.local_addr().unwrap());
        let cluster = Cluster::from_config(kube::Config::new(address.parse().unwrap())).unwrap();
        let handle = Operator::new(config(watch), engine(|| panic!("a bug")), cluster).handle();
        let play = || {
            let controller = handle.controllers[0].clone();
            let run = move || controller.play(0, &map! {}.into(), Arc::default(), false).0.outcome;
            runtime.block_on(runtime.spawn_blocking(run)).unwrap()
        };

        assert!(matches!(play(), Outcome::Failed(failure) if failure.message == "internal error: a bug"));
        handle.replace_engine(engine(|| Ok(map! {})));
        assert!(matches!(play(), Outcome::Succeeded));
    }
}
