//! A start over objects that are all as they should be, as after an upgrade or a move to another node.

use std::thread;
use std::time::{Duration, Instant};

use rolecall_tests::{Cluster, Signal};

use crate::meter::Meter;
use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::trial::{STALL_LIMIT, Trial, Workload};
use crate::turns::{self, FEW_ROUNDS, median};
use crate::{Options, progress};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Restart {
    time: Duration,
    cpu: Duration,
    requests: usize,
    writes: usize,
}

impl Restart {
    /// From the start of the process until it has run `count` objects.
    fn run(trial: &Trial<'_>, count: usize) -> Self {
        let (mark, start) = (trial.project.mark(), Instant::now());
        let operator = trial.launch().spawn();
        let meter = Meter::start(operator.id());
        while trial.finished_runs(&operator) < count {
            operator.assert_running();
            assert!(start.elapsed() < STALL_LIMIT, "the restart has not ended in {STALL_LIMIT:?}");
            thread::sleep(POLL_INTERVAL);
        }
        let (time, cpu) = (start.elapsed(), meter.read().cpu);
        operator.stop(Signal::SIGTERM);
        let requests = trial.project.requests_since(mark);
        let writes = requests.iter().filter(|request| request.is_write()).count();
        Self { time, cpu, requests: requests.len(), writes }
    }
}

pub fn settled_fleet(options: &Options, report: &mut Report) {
    let (cluster, count) = (Cluster::private(), options.fleet);
    let subjects = options.quick_among(&[Subject::Rolecall, Subject::Limit, Subject::Other]);
    let settle = |&subject: &Subject| {
        progress(format_args!("restart: {} settles {count} objects", subject.name()));
        let trial = Trial::new(options, cluster.clone(), subject, Workload::Cache);
        trial.fill(count, |number| trial.manifest(number));
        let (observer, operator) = (trial.observe(), trial.launch().spawn());
        observer.all_succeed(&operator, count);
        operator.stop(Signal::SIGTERM);
        trial
    };
    let restart = |trials: &[Trial<'_>]| turns::take(trials, 1..=FEW_ROUNDS, |trial, _| Restart::run(trial, count));
    let trials: Vec<_> = subjects.iter().map(settle).collect();
    let near = restart(&trials);
    let distant = restart(&trials.into_iter().map(Trial::distant).collect::<Vec<_>>());
    for ((&subject, near), distant) in subjects.iter().zip(near).zip(distant) {
        let mut record = |measure: &str, restarts: &[Restart], figure: fn(&Restart) -> f64| {
            report.cost(&format!("Restart over {count}{measure}"), subject, median(restarts.iter().map(figure)));
        };
        record(" (ms)", &near, |restart| milliseconds(restart.time));
        record(", 20 ms away (ms)", &distant, |restart| milliseconds(restart.time));
        record(", CPU (ms)", &near, |restart| milliseconds(restart.cpu));
        record(", API requests", &near, |restart| restart.requests as f64);
        record(", writes", &near, |restart| restart.writes as f64);
    }
}
