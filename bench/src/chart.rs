//! The report's comparisons as bars, for a terminal and as SVG. Each measure has its own linear scale.

use crate::report::{Report, Row, figure};
use crate::subject::Subject;

const TEXT_BAR: f64 = 50.0;

// In pixels. The panels stand in two columns.
const MARGIN: usize = 16;
const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: usize = 112;
const LONGEST_BAR: f64 = 240.0;
const LINE: usize = 20;

/// The measures that more than one subject has.
fn comparisons(report: &Report) -> Vec<&Row> {
    report.rows.iter().filter(|row| row.values.len() > 1).collect()
}

fn title(row: &Row) -> String {
    format!("{}{}", row.measure, if row.higher_is_better { ", more is better" } else { "" })
}

/// Each subject's figure, and the length of its bar if the longest is `full`. No bar is shorter than one.
fn bars(row: &Row, full: f64) -> impl Iterator<Item = (Subject, f64, usize)> {
    let largest = row.values.values().copied().fold(f64::MIN_POSITIVE, f64::max);
    row.values
        .iter()
        .map(move |(&subject, &value)| (subject, value, (value / largest * full).round().max(1.0) as usize))
}

pub fn text(report: &Report) -> String {
    let mut chart = String::new();
    for row in comparisons(report) {
        chart += &format!("{}\n", title(row));
        for (subject, value, length) in bars(row, TEXT_BAR) {
            chart += &format!("  {:<17}{} {}\n", subject.name(), "█".repeat(length), figure(value));
        }
    }
    chart
}

/// The chart, unless there is nothing to compare.
pub fn svg(report: &Report) -> Option<String> {
    let mut panels = String::new();
    let mut top = MARGIN;
    for pair in comparisons(report).chunks(2) {
        for (column, row) in pair.iter().enumerate() {
            panels += &panel(row, MARGIN + column * PANEL_WIDTH, top);
        }
        top += LINE * (pair.iter().map(|row| row.values.len()).max()? + 2);
    }
    let width = 2 * (MARGIN + PANEL_WIDTH);
    (!panels.is_empty()).then(|| {
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Rolecall beside a hand-written controller and ansible-playbook. Shorter bars are better unless noted.</title>
<rect width="100%" height="100%" fill="#fff"/>
{panels}</svg>
"##
        )
    })
}

fn panel(row: &Row, left: usize, top: usize) -> String {
    let mut panel =
        format!(r#"<g transform="translate({left} {top})"><text y="12" font-weight="bold">{}</text>"#, title(row));
    for (index, (subject, value, length)) in bars(row, LONGEST_BAR).enumerate() {
        let y = LINE * (index + 1);
        let colour = if subject == Subject::Rolecall { "#0969da" } else { "#8c959f" };
        panel += &format!(
            r#"
  <text y="{y}" dy="12">{}</text><rect x="{LABEL_WIDTH}" y="{y}" width="{length}" height="15" fill="{colour}"/><text x="{}" y="{y}" dx="6" dy="12">{}</text>"#,
            subject.name(),
            LABEL_WIDTH + length,
            figure(value)
        );
    }
    panel + "\n</g>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_comparisons_are_drawn_and_in_proportion() {
        let mut report = Report::default();
        report.cost("Alone", Subject::Rolecall, 1.0);
        assert_eq!(svg(&report), None);

        report.cost("Time", Subject::Rolecall, 1.0);
        report.cost("Time", Subject::Baseline, 4.0);
        let chart = svg(&report).unwrap();
        assert!(
            chart.contains(r#"width="60""#) && chart.contains(r#"width="240""#) && !chart.contains("Alone"),
            "{chart}"
        );
    }
}
