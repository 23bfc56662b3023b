//! Results in the XML form that CI systems read.

use super::Verdict;

fn escape(text: &str) -> String {
    let escape = |character: char| match character {
        '<' | '>' | '&' | '"' => format!("&#{};", u32::from(character)),
        // XML has no way to spell the other control characters.
        _ if character.is_control() && !matches!(character, '\n' | '\t') => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}

pub(super) fn report(verdicts: &[Verdict]) -> String {
    let failures = verdicts.iter().filter(|verdict| !verdict.faults.is_empty()).count();
    let time: f64 = verdicts.iter().map(|verdict| verdict.took.as_secs_f64()).sum();
    let totals = format!(r#"tests="{}" failures="{failures}" time="{time:.3}""#, verdicts.len());
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n");
    xml += &format!("  <testsuite name=\"ansible-operator test\" {totals}>\n");
    for Verdict { name, took, faults } in verdicts {
        xml += &format!(r#"    <testcase classname="cases" name="{}" time="{:.3}""#, escape(name), took.as_secs_f64());
        xml += &match faults.first().and_then(|fault| fault.lines().next()) {
            None => "/>\n".to_owned(),
            Some(first) => {
                let (message, all) = (escape(first.trim_start_matches("--- ")), escape(&faults.join("\n")));
                format!(">\n      <failure message=\"{message}\">{all}</failure>\n    </testcase>\n")
            }
        };
    }
    xml + "  </testsuite>\n</testsuites>\n"
}
