//! The figures of a run, printed as Markdown tables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use crate::subject::Subject;

/// One measure of several subjects.
pub struct Row {
    pub measure: String,
    pub higher_is_better: bool,
    pub values: BTreeMap<Subject, f64>,
}

impl Row {
    fn new(measure: &str, higher_is_better: bool, subject: Subject, value: f64) -> Self {
        Self { measure: measure.to_owned(), higher_is_better, values: [(subject, value)].into() }
    }

    /// The measure, and the figure of each of `subjects`.
    fn cells(&self, subjects: &BTreeSet<Subject>) -> Vec<String> {
        let values = subjects.iter().map(|subject| self.values.get(subject).copied().map(figure).unwrap_or_default());
        [self.measure.clone()].into_iter().chain(values).collect()
    }

    /// Rolecall's figure against another subject's, in words.
    fn ratio(&self, other: Subject) -> String {
        match (self.values.get(&Subject::Rolecall), self.values.get(&other)) {
            (Some(&ours), Some(&theirs)) if ours > 0.0 && theirs > 0.0 => {
                let gain = if self.higher_is_better { ours / theirs } else { theirs / ours };
                // The limit is something to approach, and the others something to beat.
                match other {
                    Subject::Limit => format!("{} of it", figure(ours / theirs)),
                    _ if gain >= 1.0 => format!("{}x better", figure(gain)),
                    _ => format!("{}x worse", figure(1.0 / gain)),
                }
            }
            _ => String::new(),
        }
    }
}

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    /// Measures that have a target, with that.
    growth: Vec<(Row, String)>,
    notes: Vec<String>,
}

impl Report {
    /// Records a figure of which less is better.
    pub fn cost(&mut self, measure: &str, subject: Subject, value: f64) {
        self.record(measure, false, subject, value);
    }

    /// Records a figure of which more is better.
    pub fn rate(&mut self, measure: &str, subject: Subject, value: f64) {
        self.record(measure, true, subject, value);
    }

    fn record(&mut self, measure: &str, higher_is_better: bool, subject: Subject, value: f64) {
        crate::progress(format_args!("    {measure}, {}: {}", subject.name(), figure(value)));
        match self.rows.iter_mut().find(|row| row.measure == measure) {
            Some(row) => drop(row.values.insert(subject, value)),
            None => self.rows.push(Row::new(measure, higher_is_better, subject, value)),
        }
    }

    /// Records a figure with what it should be.
    pub fn growth(&mut self, measure: &str, subject: Subject, value: f64, target: &str) {
        crate::progress(format_args!("    {measure}, {}: {}", subject.name(), figure(value)));
        match self.growth.iter_mut().find(|(row, _)| row.measure == measure) {
            Some((row, _)) => drop(row.values.insert(subject, value)),
            None => self.growth.push((Row::new(measure, false, subject, value), target.to_owned())),
        }
    }

    /// Adds something that a reader of the tables must know.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let subjects: BTreeSet<_> = self.rows.iter().flat_map(|row| row.values.keys().copied()).collect();
        let others = || subjects.iter().copied().filter(|&subject| subject != Subject::Rolecall);

        let mut header = vec!["Measure".to_owned()];
        header.extend(subjects.iter().map(|subject| subject.name().to_owned()));
        header.extend(others().map(|subject| format!("vs {}", subject.name())));
        let cells =
            |row: &Row| row.cells(&subjects).into_iter().chain(others().map(|other| row.ratio(other))).collect();
        table(out, &header, &self.rows.iter().map(cells).collect::<Vec<_>>())?;

        let subjects: BTreeSet<_> = self.growth.iter().flat_map(|(row, _)| row.values.keys().copied()).collect();
        let header = ["Growth"].into_iter().chain(subjects.iter().map(|subject| subject.name())).chain(["Target"]);
        let rows = self.growth.iter().map(|(row, target)| [row.cells(&subjects), vec![target.clone()]].concat());
        table(out, &header.map(str::to_owned).collect::<Vec<_>>(), &rows.collect::<Vec<_>>())?;
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}\n"))
    }
}

fn table(out: &mut fmt::Formatter, header: &[String], rows: &[Vec<String>]) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).fold(header[column].len(), usize::max);
    let rule: Vec<_> = (0..header.len()).map(|column| "-".repeat(width(column))).collect();
    for line in [header, &rule].into_iter().chain(rows.iter().map(Vec::as_slice)) {
        for (column, cell) in line.iter().enumerate() {
            write!(out, "| {cell:<0$} ", width(column))?;
        }
        writeln!(out, "|")?;
    }
    writeln!(out)
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// A number to three significant digits, or whole if it is larger.
pub fn figure(value: f64) -> String {
    let decimals = if value.is_normal() { (2.0 - value.abs().log10().floor()).max(0.0) } else { 0.0 };
    format!("{value:.0$}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_follow_the_direction_of_each_measure() {
        let mut report = Report::default();
        for (subject, time) in [(Subject::Rolecall, 20.0), (Subject::Limit, 16.0), (Subject::Baseline, 4000.0)] {
            report.cost("Time", subject, time);
        }
        report.rate("Rate", Subject::Rolecall, 0.5);
        report.rate("Rate", Subject::Baseline, 2.0);
        report.cost("Calls", Subject::Rolecall, 0.0);
        let expected = "\
| Measure | Rolecall | Hand-written | ansible-playbook | vs Hand-written | vs ansible-playbook |
| ------- | -------- | ------------ | ---------------- | --------------- | ------------------- |
| Time    | 20.0     | 16.0         | 4000             | 1.25 of it      | 200x better         |
| Rate    | 0.500    |              | 2.00             |                 | 4.00x worse         |
| Calls   | 0        |              |                  |                 |                     |

";
        assert_eq!(report.to_string(), expected);
    }
}
