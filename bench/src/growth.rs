//! How Rolecall's time and memory grow with the cluster.

use std::time::Instant;

use rolecall_tests::{Cluster, json};

use crate::meter::Meter;
use crate::operators::Fleet;
use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::trial::{Trial, Workload};
use crate::{Options, progress};

/// About the size of a token or a private key.
const SECRET_BYTES: usize = 1024;

pub fn scale(options: &Options, report: &mut Report) {
    let (few, many) = (options.fleet, options.large_fleet);
    let small = Fleet::run(options, Subject::Rolecall, few).0;
    let (large, trial) = Fleet::run(options, Subject::Rolecall, many);
    let linear = format!("at most {:.0}", many as f64 / few as f64);
    for (what, growth) in [
        ("Time", large.time.div_duration_f64(small.time)),
        ("CPU", large.usage.cpu.div_duration_f64(small.usage.cpu)),
        ("Memory", large.usage.peak_mib / small.usage.peak_mib),
    ] {
        report.growth(&format!("{what} from {few} to {many} objects (times)"), growth, &linear);
    }
    report.growth(&format!("Peak memory at {many} objects (MiB)"), large.usage.peak_mib, "at most 150 at 10000");

    progress("scale: restart");
    let observer = trial.observe();
    let start = Instant::now();
    let operator = trial.launch().start();
    report.growth(&format!("Restart with {many} settled objects, to ready (ms)"), milliseconds(start.elapsed()), "");
    let wait = observer.time(&operator, || trial.project.cluster.create(&trial.manifest(many)));
    report.growth("A new object just after that, to Successful (ms)", milliseconds(wait), "at most 1000");
}

pub fn foreign_secrets(options: &Options, report: &mut Report) {
    let cluster = Cluster::private();
    let [without, with] = [0, options.secrets].map(|count| {
        progress(format_args!("secrets: {count} that are not ours"));
        let trial = Trial::new(options, cluster.clone(), Subject::Rolecall, Workload::Secret);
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
    report.growth(
        &format!("Peak memory added by {} foreign Secrets (MiB)", options.secrets),
        with - without,
        "under 10",
    );
}
