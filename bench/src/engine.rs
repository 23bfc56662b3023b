//! The engine alone: the playbooks in `workloads/engine`, each of which loops `count` times.

use std::process::Command;
use std::time::{Duration, Instant};

use rolecall_tests::{operator_binary, repository};

use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::{Options, progress};

/// A playbook is run again, and its best time taken, until this much time has gone or it has run `MOST_RUNS` times.
const ENOUGH_TIME: Duration = Duration::from_secs(1);
const MOST_RUNS: usize = 7;
/// ansible-playbook gets fewer items, by this factor, and so does the slower work of a Python module.
const SLOW_WORK_SHARE: usize = 20;
/// Fewer items than this vanish in the noise of start-up.
const FEWEST_ITEMS: usize = 10;
const LOOP_GROWTH: usize = 10;

fn best_time(subject: Subject, playbook: &str, count: usize) -> Duration {
    let mut command =
        Command::new(if subject == Subject::Baseline { "ansible-playbook".into() } else { operator_binary() });
    if subject != Subject::Baseline {
        command.arg("playbook");
    }
    command.current_dir(repository().join("bench/workloads/engine"));
    command.args([playbook, "--extra-vars", &format!("count={count}")]);

    let first_start = Instant::now();
    let mut best = Duration::MAX;
    for _ in (0..MOST_RUNS).take_while(|_| first_start.elapsed() < ENOUGH_TIME) {
        let start = Instant::now();
        let output = command.output().expect("the playbook command starts");
        best = best.min(start.elapsed());
        let shown = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{playbook} failed:\n{}", String::from_utf8_lossy(&shown));
    }
    best
}

/// The time in milliseconds of `count` items, without start-up and whatever the first item loads.
fn time_of_items(subject: Subject, playbook: &str, count: usize) -> f64 {
    milliseconds(best_time(subject, playbook, count + 1).saturating_sub(best_time(subject, playbook, 1)))
}

fn time_of_one_item(subject: Subject, playbook: &str, items: usize) -> f64 {
    // A bare loop item is so quick that a share of them would vanish in the noise of ansible-playbook's start-up.
    let is_slow = subject == Subject::Baseline && playbook != "loop.yml";
    let count = if is_slow { items / SLOW_WORK_SHARE } else { items }.max(FEWEST_ITEMS);
    time_of_items(subject, playbook, count) / count as f64
}

pub fn basics(options: &Options, report: &mut Report) {
    for subject in options.among(&[Subject::Rolecall, Subject::Baseline]) {
        progress(format_args!("engine: {}", subject.name()));
        report.cost("Engine, start-up (ms)", subject, milliseconds(best_time(subject, "loop.yml", 1)));
        for (measure, playbook) in [
            ("Engine, one loop item (ms)", "loop.yml"),
            ("Engine, an include of ten tasks (ms)", "tasks.yml"),
            ("Engine, a manifest rendered and parsed (ms)", "template.yml"),
        ] {
            report.cost(measure, subject, time_of_one_item(subject, playbook, options.items));
        }
    }
}

pub fn loop_growth(options: &Options, report: &mut Report) {
    progress("loops");
    let (few, many) = (options.items, options.items * LOOP_GROWTH);
    let [short, long] = [few, many].map(|count| time_of_items(Subject::Rolecall, "loop.yml", count));
    report.growth(&format!("A loop from {few} to {many} items (times)"), long / short, &format!("about {LOOP_GROWTH}"));
}

pub fn bridge(options: &Options, report: &mut Report) {
    for subject in options.among(&[Subject::Rolecall, Subject::Baseline]) {
        progress(format_args!("Python module: {}", subject.name()));
        let time = time_of_one_item(subject, "python_module.yml", options.items / SLOW_WORK_SHARE);
        report.cost("A task in a Python module (ms)", subject, time);
    }
}
