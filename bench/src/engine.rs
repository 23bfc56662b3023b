//! The engine alone: the playbooks in `workloads/engine`, each of which loops `count` times.

use std::process::Command;
use std::time::{Duration, Instant};

use rolecall_tests::{operator_binary, repository};

use crate::report::{Report, milliseconds};
use crate::subject::Subject;
use crate::{Options, progress, turns};

/// A playbook is run again, and its best time taken, until each subject has had this much time or `MOST_RUNS` runs.
const ENOUGH_TIME: Duration = Duration::from_secs(1);
const MOST_RUNS: usize = 8;
/// ansible-playbook gets fewer items, by this factor, and so does the slower work of a Python module.
const SLOW_WORK_SHARE: usize = 20;
/// Fewer items than this vanish in the noise of start-up.
const FEWEST_ITEMS: usize = 10;
const LOOP_GROWTH: usize = 10;

/// Subjects that take turns at playbooks.
struct Players<'a> {
    options: &'a Options,
    subjects: Vec<Subject>,
}

impl<'a> Players<'a> {
    /// Rolecall, with the other binary if that runs playbooks.
    fn native(options: &'a Options) -> Self {
        let subjects = [Subject::Rolecall, Subject::Other].into_iter();
        Self { options, subjects: subjects.filter(|&it| it != Subject::Other || options.other_has_playbook).collect() }
    }

    /// Those, and then ansible-playbook alone.
    fn all(options: &'a Options) -> impl Iterator<Item = Self> {
        let baseline = options.among(&[Subject::Baseline]).into_iter();
        [Self::native(options)].into_iter().chain(baseline.map(move |it| Self { options, subjects: vec![it] }))
    }

    fn time(&self, subject: Subject, playbook: &str, count: usize) -> Duration {
        let mut command = Command::new(match (subject, &self.options.against) {
            (Subject::Baseline, _) => "ansible-playbook".into(),
            (Subject::Other, Some(other)) => other.clone(),
            _ => operator_binary(),
        });
        if subject != Subject::Baseline {
            command.arg("playbook");
        }
        command.current_dir(repository().join("bench/workloads/engine"));
        command.args([playbook, "--extra-vars", &format!("count={count}")]);

        let start = Instant::now();
        let output = command.output().expect("the playbook command starts");
        let (time, shown) = (start.elapsed(), [output.stdout, output.stderr].concat());
        assert!(output.status.success(), "{playbook} failed:\n{}", String::from_utf8_lossy(&shown));
        time
    }

    /// Each subject's best time in milliseconds.
    fn best_times(&self, playbook: &str, count: usize) -> Vec<f64> {
        let (start, enough) = (Instant::now(), ENOUGH_TIME.mul_f64(self.subjects.len() as f64));
        let rounds = (0..MOST_RUNS).take_while(|_| start.elapsed() < enough);
        let times = turns::take(&self.subjects, rounds, |&subject, _| self.time(subject, playbook, count));
        times.into_iter().map(|times| milliseconds(times.into_iter().min().unwrap_or_default())).collect()
    }

    /// The times of `count` items, without start-up and whatever the first item loads.
    fn times_of_items(&self, playbook: &str, count: usize) -> impl Iterator<Item = f64> + use<> {
        let (all, first) = (self.best_times(playbook, count + 1), self.best_times(playbook, 1));
        all.into_iter().zip(first).map(|(all, first)| (all - first).max(0.0))
    }

    fn times_of_one_item(&self, playbook: &str, items: usize) -> Vec<f64> {
        // A bare loop item is so quick that a share of them would vanish in the noise of ansible-playbook's start-up.
        let is_slow = self.subjects == [Subject::Baseline] && playbook != "loop.yml";
        let count = if is_slow { items / SLOW_WORK_SHARE } else { items }.max(FEWEST_ITEMS);
        self.times_of_items(playbook, count).map(|time| time / count as f64).collect()
    }

    fn record(&self, report: &mut Report, measure: &str, times: Vec<f64>) {
        self.subjects.iter().zip(times).for_each(|(&subject, time)| report.cost(measure, subject, time));
    }
}

pub fn basics(options: &Options, report: &mut Report) {
    for players in Players::all(options) {
        progress(format_args!("engine: {}", Subject::names(&players.subjects)));
        players.record(report, "Engine, start-up (ms)", players.best_times("loop.yml", 1));
        for (measure, playbook) in [
            ("Engine, one loop item (ms)", "loop.yml"),
            ("Engine, an include of ten tasks (ms)", "tasks.yml"),
            ("Engine, a manifest rendered and parsed (ms)", "template.yml"),
        ] {
            players.record(report, measure, players.times_of_one_item(playbook, options.items));
        }
    }
}

pub fn loop_growth(options: &Options, report: &mut Report) {
    progress("loops");
    let (players, few, many) = (Players::native(options), options.items, options.items * LOOP_GROWTH);
    let [short, long] = [few, many].map(|count| players.times_of_items("loop.yml", count));
    let (measure, target) = (format!("A loop from {few} to {many} items (times)"), format!("about {LOOP_GROWTH}"));
    for (&subject, (short, long)) in players.subjects.iter().zip(short.zip(long)) {
        report.growth(&measure, subject, long / short, &target);
    }
}

pub fn bridge(options: &Options, report: &mut Report) {
    for players in Players::all(options) {
        progress(format_args!("Python module: {}", Subject::names(&players.subjects)));
        let times = players.times_of_one_item("python_module.yml", options.items / SLOW_WORK_SHARE);
        players.record(report, "A task in a Python module (ms)", times);
    }
}
