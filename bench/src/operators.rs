//! The measurements that set subjects side by side on a control plane.

use std::thread;
use std::time::{Duration, Instant};

use rolecall_tests::{Cluster, Operator, Signal, eventually, json};

use crate::meter::{Meter, Usage};
use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::trial::{Trial, Workload};
use crate::{Options, progress};

/// These differ by less than a shared machine's speed drifts, so they take turns.
const CLOSE_RIVALS: [Subject; 2] = [Subject::Rolecall, Subject::Limit];
const SLOW_SUBJECTS: [Subject; 2] = [Subject::Baseline, Subject::Other];
const FLEET_TURNS: usize = 5;
/// Runs that a request count is averaged over.
const REPEAT_RUNS: f64 = 3.0;
/// The smallest fleet keeps every core busy for this many runs.
const RUNS_FOR_EACH_CORE: usize = 2;

fn middle(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The numbers from 1 to `--rounds`, or as many as start within the budget.
fn rounds(options: &Options) -> impl Iterator<Item = usize> {
    let start = Instant::now();
    (1..=options.rounds).take_while(move |&number| number == 1 || start.elapsed() < options.budget)
}

/// The median of the [`rounds`], in milliseconds.
fn median(options: &Options, round: impl FnMut(usize) -> Duration) -> f64 {
    middle(rounds(options).map(round).map(milliseconds))
}

pub fn latency(options: &Options, report: &mut Report) {
    latency_in_turns(options, &CLOSE_RIVALS, report);
    for subject in options.among(&SLOW_SUBJECTS) {
        latency_in_turns(options, &[subject], report);
    }
}

fn latency_in_turns(options: &Options, subjects: &[Subject], report: &mut Report) {
    progress(format_args!("latency: {}", subjects.iter().map(|subject| subject.name()).collect::<Vec<_>>().join(", ")));
    let cluster = Cluster::private();
    let start = |&subject: &Subject| {
        let trial = Trial::new(options, cluster.clone(), subject, Workload::Cache);
        let (observer, operator) = (trial.observe(), trial.launch().spawn());
        move |number| observer.time(&operator, || trial.project.cluster.create(&trial.manifest(number)))
    };
    let timers: Vec<_> = subjects.iter().map(start).collect();
    let round = |number| timers.iter().map(|timer| milliseconds(timer(number))).collect::<Vec<_>>();
    // Start-up and discovery are no part of it.
    round(0);
    let times: Vec<_> = rounds(options).map(round).collect();
    for (index, &subject) in subjects.iter().enumerate() {
        report.cost("New object to Successful (ms)", subject, middle(times.iter().map(|round| round[index])));
    }
}

/// How a subject dealt with the objects that were waiting when it started.
pub struct Fleet {
    pub count: usize,
    pub time: Duration,
    pub usage: Usage,
}

impl Fleet {
    /// Serves `count` objects on a cluster of their own, which is returned with the trial.
    pub fn run(options: &Options, subject: Subject, count: usize) -> (Self, Trial<'_>) {
        progress(format_args!("fleet of {count}: {}", subject.name()));
        let trial = Trial::new(options, Cluster::private(), subject, Workload::Cache);
        trial.fill(count, |number| trial.manifest(number));
        let observer = trial.observe();
        let start = Instant::now();
        let operator = trial.launch().spawn();
        let meter = Meter::start(operator.id());
        let time = observer.all_succeed(&operator, count) - start;
        let usage = meter.read();
        operator.stop(Signal::SIGTERM);
        (Self { count, time, usage }, trial)
    }

    /// The largest fleet, up to `--fleet`, that a subject of unknown speed serves in about the budget. Each is served
    /// to its end, since stopping early would charge the subject for runs that it had not finished.
    fn within_budget(options: &Options, subject: Subject) -> Self {
        let mut count = RUNS_FOR_EACH_CORE * thread::available_parallelism().map_or(1, usize::from);
        loop {
            let (fleet, _trial) = Self::run(options, subject, count.min(options.fleet));
            let room = options.budget.div_duration_f64(fleet.time) as usize;
            if count >= options.fleet || room < 2 {
                return fleet;
            }
            count = count.saturating_mul(room);
        }
    }
}

pub fn fleet(options: &Options, report: &mut Report) {
    let mut fleets = CLOSE_RIVALS.map(|subject| (subject, Vec::new()));
    for _ in 0..FLEET_TURNS {
        fleets.iter_mut().for_each(|(subject, runs)| runs.push(Fleet::run(options, *subject, options.fleet).0));
    }
    let slow = options
        .among(&SLOW_SUBJECTS)
        .into_iter()
        .map(|subject| (subject, vec![Fleet::within_budget(options, subject)]));
    for (subject, runs) in fleets.into_iter().chain(slow) {
        let (count, typical) = (runs[0].count, |figure: fn(&Fleet) -> f64| middle(runs.iter().map(figure)));
        if count < options.fleet {
            report.note(format!("To save time, the fleet of {} had only {count} objects.", subject.name()));
        }
        let rate = count as f64 / typical(|fleet| fleet.time.as_secs_f64());
        report.rate(&format!("Objects a second, fleet of {}", options.fleet), subject, rate);
        report.cost("CPU for each object (ms)", subject, typical(|fleet| milliseconds(fleet.usage.cpu)) / count as f64);
        report.cost(
            &format!("Peak memory, fleet of {} (MiB)", options.fleet),
            subject,
            typical(|fleet| fleet.usage.peak_mib),
        );
    }
}

pub fn repeat(options: &Options, report: &mut Report) {
    let cluster = Cluster::private();
    for subject in options.among(&[Subject::Rolecall, Subject::Other]) {
        progress(format_args!("repeat runs: {}", subject.name()));
        let trial = Trial::new(options, cluster.clone(), subject, Workload::Cache);
        let operator = trial.launch().arg("--reconcile-period=1s").start();
        trial.project.reconciled(&trial.project.cluster.create(&trial.manifest(0)));
        let runs_reach =
            |wanted| eventually("more runs", || Some(finished_runs(&operator)).filter(|&runs| runs >= wanted));
        let before = runs_reach(2.0);
        let mark = trial.project.mark();
        let runs = runs_reach(before + REPEAT_RUNS) - before;
        let requests = trial.project.requests_since(mark).len();
        report.cost("API requests of a repeat run", subject, requests as f64 / runs);
    }
}

fn finished_runs(operator: &Operator) -> f64 {
    let metrics = operator.metrics();
    let counters = metrics.lines().filter(|line| line.starts_with("controller_runtime_reconcile_total"));
    counters.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

pub fn webapp(options: &Options, report: &mut Report) {
    let cluster = Cluster::private();
    cluster.install_example_operator();
    for subject in options.among(&[Subject::Rolecall, Subject::Baseline, Subject::Other]) {
        progress(format_args!("roles/webapp: {}", subject.name()));
        let trial = Trial::new(options, cluster.clone(), subject, Workload::WebApp);
        let (observer, operator) = (trial.observe(), trial.launch().spawn());
        let meter = Meter::start(operator.id());
        let install = |number| observer.time(&operator, || cluster.create(&trial.manifest(number)));
        report.cost("roles/webapp, install (ms)", subject, median(options, install));

        // A ClusterIP Service has no use for this field, so the whole role runs and finds nothing to change.
        let edit = |number| cluster.patch(&trial.manifest(1), json!({"spec": {"nodePort": number}}));
        let pass = |number| observer.time(&operator, || edit(number));
        report.cost("roles/webapp, pass with no change (ms)", subject, median(options, pass));
        report.cost("roles/webapp, peak memory (MiB)", subject, meter.read().peak_mib);
    }
}
