//! A report as a SARIF 2.1.0 log, which code review shows beside the lines that it is about.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rolecall_engine::lint::{Finding, Rule};
use rolecall_template::Location;
use serde_json::{Value, json};

use super::{Report, rules};
use crate::terminal::{short_path, shorten};
use crate::version::VERSION;

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn place(location: &Location) -> Value {
    let path = short_path(&location.file);
    let scheme = if Path::new(&path).is_absolute() { "file://" } else { "" };
    let mut region = json!({"startLine": location.line.max(1)});
    if location.column > 0 {
        region["startColumn"] = location.column.into();
    }
    let uri = format!("{scheme}{}", utf8_percent_encode(&path, ESCAPED_IN_PATH));
    json!({"artifactLocation": {"uri": uri}, "region": region})
}

fn descriptor(rule: &Rule) -> Value {
    let whole = [rule.summary(), rule.details()].join(" ");
    json!({
        "id": rule.name,
        "shortDescription": {"text": rule.summary()},
        "fullDescription": {"text": whole.trim()},
        "help": {"text": whole.trim()},
        "defaultConfiguration": {"level": rule.severity.word()},
    })
}

pub(super) fn log(report: &Report) -> Value {
    let rules = rules::all();
    let result = |finding: &Finding| {
        let help = finding.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        let related =
            finding.related.iter().map(|(at, text)| json!({"physicalLocation": place(at), "message": {"text": text}}));
        json!({
            "ruleId": finding.code,
            "ruleIndex": rules.iter().position(|rule| rule.name == finding.code),
            "level": finding.severity.word(),
            "message": {"text": shorten(&finding.message) + &help},
            "locations": [{"physicalLocation": place(&finding.location)}],
            "relatedLocations": related.collect::<Value>(),
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Rolecall", "version": VERSION, "rules": Value::from_iter(rules.iter().map(descriptor))}},
            "columnKind": "unicodeCodePoints",
            "results": Value::from_iter(report.findings.iter().map(result)),
        }],
    })
}
