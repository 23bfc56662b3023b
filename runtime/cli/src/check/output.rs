//! A report as text with its lines of source, or as JSON.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use rolecall_engine::lint::rules::{MissingFile, Syntax};
use rolecall_engine::lint::{Finding, Severity};
use rolecall_template::Location;
use serde_json::{Value, json};

use super::Report;
use super::rules::{BuildStep, LegacyPlugin, MissingBinary, MissingCollection, Watches};
use super::sources::Sources;
use crate::image::Image;
use crate::terminal::{BAD, DOUBTFUL, GOOD, STRONG, count, has_colour, paint, short_path, shorten};

/// The line at `location`, with the word at its column marked, or all of it.
fn excerpt<'a>(sources: &Sources, location: &Location, kind: AnnotationKind, label: Option<&'a str>) -> Element<'a> {
    let path = short_path(&location.file);
    let Some(line) = sources.line(location).filter(|line| !line.trim().is_empty()) else {
        return Origin::path(path).line(location.line as usize).into();
    };
    let column = (location.column as usize).checked_sub(1).and_then(|column| line.char_indices().nth(column));
    let start = column.map_or(line.len() - line.trim_start().len(), |(start, _)| start);
    let word = line[start..].find(|letter: char| !letter.is_alphanumeric() && !"_-/".contains(letter) && letter != '.');
    let end = word.filter(|length| *length > 0 && column.is_some()).map_or(line.len(), |length| start + length);
    let mark = kind.span(start..end).label(label);
    Snippet::source(line).line_start(location.line as usize).path(path).annotation(mark).into()
}

fn describe(sources: &Sources, finding: &Finding) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let related =
        finding.related.iter().map(|(place, label)| excerpt(sources, place, AnnotationKind::Context, Some(label)));
    let group = Group::with_title(level.primary_title(shorten(&finding.message)).id(finding.code))
        .element(excerpt(sources, &finding.location, AnnotationKind::Primary, None))
        .elements(related)
        .elements(finding.help.iter().map(|help| Level::HELP.message(help)));
    let renderer = if has_colour(&std::io::stdout()) { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group]) + "\n\n"
}

pub(super) fn text(report: &Report) -> String {
    let mut text: String = report.findings.iter().map(|finding| describe(&report.sources, finding)).collect();
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let tally = match (errors, warnings) {
        (0, 0) => paint(GOOD.bold(), "no problems"),
        (0, _) => paint(DOUBTFUL.bold(), &count(warnings, "warning")),
        (_, 0) => paint(BAD.bold(), &count(errors, "error")),
        _ => paint(BAD.bold(), &format!("{} and {}", count(errors, "error"), count(warnings, "warning"))),
    };
    let (tasks, templates) = (count(report.tasks.len(), "task"), count(report.templates.len(), "template"));
    let silenced = if report.silenced > 0 { format!(" ({} silenced)", report.silenced) } else { String::new() };
    text += &format!("Checked {}, {tasks} and {templates}: {tally}{silenced}.\n", count(report.watches, "kind"));
    text + &verdict(report)
}

fn verdict(report: &Report) -> String {
    let list = |heading: &str, entries: Vec<(String, &Location)>| {
        let line = |(what, at): &(String, &Location)| format!("  {what}, at {}:{}\n", short_path(&at.file), at.line);
        let lines: String = entries.iter().map(line).collect();
        if lines.is_empty() { lines } else { format!("{}\n{lines}", paint(STRONG, heading)) }
    };
    let has = |is_such: fn(&Finding) -> bool| report.findings.iter().any(is_such);
    let is_lacking = has(|it| {
        it.is::<BuildStep>() || it.is::<MissingBinary>() || it.is::<MissingCollection>() || it.is::<LegacyPlugin>()
    });
    if report.smallest_image() == Image::Full {
        let plugins = report.foreign.iter().map(|((kind, name), used)| (format!("{kind} {name}"), &used.location));
        let others = report.verdict.needs_full.iter().map(|(what, at)| (what.clone(), at));
        list("These plugins need Python, and so the full image:", plugins.collect())
            + &list("Only the full image has these:", others.collect())
    } else if is_lacking {
        "The image needs more than it has: see the findings above.\n".into()
    } else if has(|it| it.is::<Watches>() || it.is::<Syntax>() || it.is::<MissingFile>()) {
        // A file that was out of reach may hold a plugin.
        "The slim image will do for all that could be read.\n".into()
    } else {
        "Everything is native: the slim image will do.\n".into()
    }
}

pub(super) fn json(report: &Report) -> Value {
    let place = |location: &Location| {
        let column = Some(location.column).filter(|column| *column > 0);
        json!({"file": short_path(&location.file), "line": location.line, "column": column, "source": report.sources.line(location)})
    };
    let findings = report.findings.iter().map(|finding| {
        json!({
            "severity": finding.severity.word(),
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
        .map(|((kind, name), used)| json!({"kind": kind, "name": name.as_str(), "location": place(&used.location)}));
    json!({
        "findings": findings.collect::<Value>(),
        "errors": report.count(Severity::Error),
        "warnings": report.count(Severity::Warning),
        "checked": {"kinds": report.watches, "tasks": report.tasks.len(), "templates": report.templates.len()},
        "silenced": report.silenced,
        "image": report.smallest_image().name(),
        "chosenImage": report.verdict.chosen.map(Image::name),
        "fullImageFor": Value::from_iter(report.verdict.needs_full.iter().map(|(what, at)| json!({"what": what, "location": place(at)}))),
        "pythonPlugins": plugins.collect::<Value>(),
    })
}
