//! A report as text with its lines of source, or as JSON.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use rolecall_engine::{Finding, Severity};
use rolecall_template::Location;
use serde_json::{Value, json};

use super::Report;
use crate::terminal::{BAD, DOUBTFUL, GOOD, STRONG, count, has_colour, paint, short_path, shorten};

fn source_line(location: &Location) -> Option<String> {
    let text = std::fs::read_to_string(&location.file).ok()?;
    text.lines().nth((location.line as usize).checked_sub(1)?).map(str::to_owned)
}

/// The line at `location`, with the word at its column marked, or all of it.
fn excerpt<'a>(location: &Location, kind: AnnotationKind, label: Option<&'a str>) -> Element<'a> {
    let path = short_path(&location.file);
    let Some(line) = source_line(location).filter(|line| !line.trim().is_empty()) else {
        return Origin::path(path).line(location.line as usize).into();
    };
    let column = (location.column as usize).checked_sub(1).and_then(|column| line.char_indices().nth(column));
    let start = column.map_or(line.len() - line.trim_start().len(), |(start, _)| start);
    let word = line[start..].find(|letter: char| !letter.is_alphanumeric() && !"_-/".contains(letter) && letter != '.');
    let end = word.filter(|length| *length > 0 && column.is_some()).map_or(line.len(), |length| start + length);
    let mark = kind.span(start..end).label(label);
    Snippet::source(line).line_start(location.line as usize).path(path).annotation(mark).into()
}

fn describe(finding: &Finding) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let related = finding.related.iter().map(|(place, label)| excerpt(place, AnnotationKind::Context, Some(label)));
    let group = Group::with_title(level.primary_title(shorten(&finding.message)).id(finding.code))
        .element(excerpt(&finding.location, AnnotationKind::Primary, None))
        .elements(related)
        .elements(finding.help.iter().map(|help| Level::HELP.message(help)));
    let renderer = if has_colour(&std::io::stdout()) { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n\n"
}

pub(super) fn text(report: &Report) -> String {
    let mut text: String = report.findings.iter().map(describe).collect();
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let tally = match (errors, warnings) {
        (0, 0) => paint(GOOD.bold(), "no problems"),
        (0, _) => paint(DOUBTFUL.bold(), &count(warnings, "warning")),
        (_, 0) => paint(BAD.bold(), &count(errors, "error")),
        _ => paint(BAD.bold(), &format!("{} and {}", count(errors, "error"), count(warnings, "warning"))),
    };
    let (tasks, templates) = (count(report.tasks.len(), "task"), count(report.templates.len(), "template"));
    text += &format!("Checked {}, {tasks} and {templates}: {tally}.\n", count(report.watches, "kind"));
    if !report.foreign.is_empty() {
        text += &paint(STRONG, "These plugins need Python, and so the full image:");
        for ((kind, name), place) in &report.foreign {
            text += &format!("\n  {kind} {name}, at {}:{}", short_path(&place.file), place.line);
        }
        text += "\n";
    } else if report.is_whole() {
        text += "Everything is native: the slim image will do.\n";
    } else {
        text += "The slim image will do for all that could be read.\n";
    }
    text
}

impl Report {
    /// Whether no file was out of reach, which might have held a plugin.
    fn is_whole(&self) -> bool {
        !self.findings.iter().any(|finding| matches!(finding.code, "watches" | "syntax" | "missing-file"))
    }
}

pub(super) fn json(report: &Report) -> Value {
    let place = |location: &Location| {
        let column = Some(location.column).filter(|column| *column > 0);
        json!({"file": short_path(&location.file), "line": location.line, "column": column, "source": source_line(location)})
    };
    let findings = report.findings.iter().map(|finding| {
        json!({
            "severity": if finding.severity == Severity::Error { "error" } else { "warning" },
            "code": finding.code,
            "message": shorten(&finding.message),
            "location": place(&finding.location),
            "related": finding.related.as_ref().map(|(at, message)| json!({"message": message, "location": place(at)})),
            "help": finding.help,
        })
    });
    let plugins = report
        .foreign
        .iter()
        .map(|((kind, name), at)| json!({"kind": kind, "name": name.as_str(), "location": place(at)}));
    json!({
        "findings": findings.collect::<Value>(),
        "errors": report.count(Severity::Error),
        "warnings": report.count(Severity::Warning),
        "checked": {"kinds": report.watches, "tasks": report.tasks.len(), "templates": report.templates.len()},
        "image": if report.foreign.is_empty() { "slim" } else { "full" },
        "pythonPlugins": plugins.collect::<Value>(),
    })
}
