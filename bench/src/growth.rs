//! How Rolecall's time and memory grow with the cluster.

use std::thread;
use std::time::Duration;

use rolecall_tests::{Cluster, Signal, json};

use crate::meter::Meter;
use crate::operators::Fleet;
use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::trial::{Trial, Workload};
use crate::{Options, progress, turns};

/// About the size of a token or a private key.
const SECRET_BYTES: usize = 1024;
const RESTARTS: usize = 5;
/// By this time the settled objects have been listed, and are being run again.
const INTO_RESYNC: Duration = Duration::from_secs(5);

pub fn scale(options: &Options, report: &mut Report) {
    let (few, many) = (options.fleet, options.large_fleet);
    // The hand-written controller shows how much of the growth is the API server's own.
    let subjects = options.quick_among(&[Subject::Rolecall, Subject::Limit, Subject::Other]);
    // A small fleet on each side of the large one evens out a machine whose speed drifts.
    let fleets = turns::take(&subjects, 0..3, |&subject, round| {
        let (fleet, trial) = Fleet::run(options, subject, if round == 1 { many } else { few });
        if round == 1 && subject != Subject::Limit {
            restarts(&trial, subject, many, report);
        }
        fleet
    });
    for (subject, fleets) in subjects.into_iter().zip(fleets) {
        let (before, large, after) = (&fleets[0], &fleets[1], &fleets[2]);
        let growth = |figure: fn(&Fleet) -> f64| 2.0 * figure(large) / (figure(before) + figure(after));
        for (what, growth) in [
            ("Time", growth(|fleet| fleet.time.as_secs_f64())),
            ("CPU", growth(|fleet| fleet.usage.cpu.as_secs_f64())),
            ("Memory", growth(|fleet| fleet.usage.peak_mib)),
        ] {
            report.cost(&format!("{what} from {few} to {many} objects (times)"), subject, growth);
        }
        report.cost(&format!("Peak memory, fleet of {many} (MiB)"), subject, large.usage.peak_mib);
    }
}

/// How long a new object takes around a restart with `count` settled ones, at worst.
fn restarts(trial: &Trial<'_>, subject: Subject, count: usize, report: &mut Report) {
    progress("scale: restarts");
    let observer = trial.observe();
    let mut numbers = 0..;
    // Lists come in the order of names, so these come last.
    let mut create = || {
        let mut manifest = trial.manifest(0);
        manifest["metadata"]["name"] = json!(format!("new-{}", numbers.next().unwrap_or(0)));
        trial.project.cluster.create(&manifest)
    };
    for (when, delay) in [("just before", None), ("just after", Some(Duration::ZERO)), ("5 s after", Some(INTO_RESYNC))]
    {
        let restart = |_| {
            let waiting = delay.is_none().then(&mut create);
            let launch = trial.launch();
            let operator = if waiting.is_some() { launch.spawn() } else { launch.start() };
            thread::sleep(delay.unwrap_or_default());
            let wait = observer.time(&operator, || waiting.unwrap_or_else(&mut create));
            operator.stop(Signal::SIGTERM);
            wait
        };
        let slowest = (0..RESTARTS).map(restart).max().unwrap_or_default();
        let measure = format!("A new object {when} a restart with {count}, slowest of {RESTARTS} (ms)");
        report.growth(&measure, subject, milliseconds(slowest), "at most 1000");
    }
}

pub fn foreign_secrets(options: &Options, report: &mut Report) {
    let cluster = Cluster::private();
    let subjects = options.quick_among(&[Subject::Rolecall, Subject::Other]);
    let peaks = turns::take(&subjects, 0..2, |&subject, round| {
        let count = round * options.secrets;
        progress(format_args!("secrets: {count} that are not those of {}", subject.name()));
        let trial = Trial::new(options, cluster.clone(), subject, Workload::Secret);
        trial.fill(count, |number| {
            let metadata = json!({"name": format!("foreign-{number}"), "namespace": trial.project.ns});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "x".repeat(SECRET_BYTES)}})
        });
        let (observer, operator) = (trial.observe(), trial.launch().spawn());
        let meter = Meter::start(operator.id());
        observer.time(&operator, || cluster.create(&trial.manifest(0)));
        // The watch of Secrets may still be listing them.
        trial.project.settle();
        meter.read().peak_mib
    });
    let measure = format!("Peak memory added by {} foreign Secrets (MiB)", options.secrets);
    for (subject, peaks) in subjects.into_iter().zip(peaks) {
        report.growth(&measure, subject, peaks[1] - peaks[0], "under 10");
    }
}
