//! The cases in tests/conformance, whose README gives their format.

use std::path::{Path, PathBuf};

use rolecall_tests::{Value, json, repository};

use crate::playbook::{Playbook, Ran};

const EXPECTATION: &str = "-- expect.json --\n";

fn files(is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(repository().join("tests/conformance")).sort_by_file_name();
    let found: Vec<_> = walk
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| is_wanted(path.to_str().unwrap()))
        .collect();
    assert!(!found.is_empty());
    found
}

/// The program that records the expectations that are missing.
fn recorder() -> Option<PathBuf> {
    std::env::var_os("RECORD_WITH").map(PathBuf::from)
}

fn run(playbook: &Playbook, arguments: &[&str], recorder: Option<&Path>) -> Ran {
    recorder.map_or_else(|| playbook.run(arguments), |program| playbook.run_with(program, arguments))
}

fn run_case(archive: &str, recorder: Option<&Path>) -> Ran {
    let mut sections: Vec<(&str, String)> = Vec::new();
    for line in archive.split_inclusive('\n') {
        match line.strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --\n")) {
            Some(header) => sections.push((header, String::new())),
            None => sections.last_mut().into_iter().for_each(|(_, text)| text.push_str(line)),
        }
    }
    let (mut playbook, mut arguments) = (Playbook::empty(), Vec::new());
    for (header, mut text) in sections {
        if header.contains(" +noeol") {
            text.pop();
        }
        if header.contains(" +crlf") {
            text = text.replace('\n', "\r\n");
        }
        if header.contains(" +bom") {
            text.insert(0, '\u{feff}');
        }
        match header.split(' ').next().unwrap() {
            "args" => arguments = shlex::split(&text).unwrap(),
            path => playbook = playbook.file(path, text),
        }
    }
    run(&playbook, &arguments.iter().map(String::as_str).collect::<Vec<_>>(), recorder)
}

#[test]
fn every_play_ends_as_recorded() {
    let mut differences = Vec::new();
    for path in files(|name| name.ends_with(".case")) {
        let mut text = std::fs::read_to_string(&path).unwrap();
        if let Some(program) = recorder().filter(|_| !text.contains(EXPECTATION)) {
            text = format!("{text}{EXPECTATION}{:#}\n", run_case(&text, Some(&program)).seen);
            std::fs::write(&path, &text).unwrap();
        }
        let (archive, expected) =
            text.split_once(EXPECTATION).unwrap_or_else(|| panic!("{} is not recorded", path.display()));
        let (expected, ran) = (serde_json::from_str::<Value>(expected).unwrap(), run_case(archive, None));
        if ran.seen != expected {
            let error = ran.output.lines().find(|line| line.starts_with("ERROR")).unwrap_or_default();
            differences.push(format!("{}\n  expected {expected}\n  got      {} {error}", path.display(), ran.seen));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// What each case gives. A batch that breaks as a whole is halved until the culprit is alone.
fn evaluate(cases: &[Value], recorder: Option<&Path>) -> Vec<Value> {
    let task = |(number, case): (usize, &Value)| json!({"debug": {"msg": {"value": case["template"]}}, "vars": case["vars"], "register": format!("outcome_{number}"), "ignore_errors": true});
    let names: Vec<String> = (0..cases.len()).map(|number| format!("outcome_{number}")).collect();
    let report = json!({"copy": {"dest": "{{ playbook_dir }}/result.json", "content": format!("{{{{ [{}] | to_json }}}}", names.join(", "))}});
    let tasks: Vec<Value> = cases.iter().enumerate().map(task).chain([report]).collect();
    let play = json!([{"hosts": "localhost", "gather_facts": false, "tasks": tasks}]);
    let ran = run(&Playbook::empty().file("playbook.yml", format!("{play:#}")), &[], recorder);
    match ran.seen["result"].as_array() {
        Some(results) => {
            let outcome = |result: &Value| {
                if result["failed"] == true {
                    json!({"error": true})
                } else {
                    json!({"expect": result["msg"]["value"]})
                }
            };
            results.iter().map(outcome).collect()
        }
        None if cases.len() == 1 => vec![json!({"crash": ran.output})],
        None => cases.chunks(cases.len().div_ceil(2)).flat_map(|half| evaluate(half, recorder)).collect(),
    }
}

#[test]
fn every_expression_gives_what_was_recorded() {
    const BATCH: usize = 64;
    let expectation = |case: &Value| -> Value {
        ["expect", "error"].into_iter().filter_map(|key| Some((key, case.get(key)?.clone()))).collect()
    };
    let mut differences = Vec::new();
    for path in files(|name| name.ends_with(".jsonl")) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut cases: Vec<Value> =
            text.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect();
        if let Some(program) = recorder().filter(|_| cases.iter().any(|case| expectation(case) == json!({}))) {
            for case in cases.iter_mut().filter(|case| expectation(case) == json!({})) {
                let outcome = evaluate(std::slice::from_ref(case), Some(&program)).remove(0);
                case.as_object_mut().unwrap().extend(outcome.as_object().unwrap().clone());
            }
            std::fs::write(&path, cases.iter().map(|case| format!("{case}\n")).collect::<String>()).unwrap();
        }
        for (case, got) in cases.iter().zip(cases.chunks(BATCH).flat_map(|batch| evaluate(batch, None))) {
            if got != expectation(case) {
                differences.push(format!(
                    "{} {}\n  expected {}\n  got      {got}",
                    case["id"],
                    case["template"],
                    expectation(case)
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
