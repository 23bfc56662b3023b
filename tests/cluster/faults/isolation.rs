//! A run that goes wrong harms no other, and leaves nothing behind.

use std::path::Path;
use std::process::Command;

use rolecall_tests::{Project, Signal, condition, eventually, json};

use crate::snippets::CONFIG_MAP;

const COMMAND: &str = "- shell: '{{ script | default(\"true\") }}'\n  timeout: '{{ limit | default(0) }}'\n";
/// Notes the id of a process two levels below the operator, which never ends.
const ENDLESS: &str = "sleep 100000 & echo $! >> $RUN_LOG; wait";

fn await_end_of(process: &str) {
    eventually("the command's child to end", || {
        let state = Command::new("ps").args(["-o", "state=", "-p", process]).output().unwrap().stdout;
        state.first().is_none_or(|&state| state == b'Z')
    });
}

#[test]
fn an_endless_command_holds_up_only_its_object_and_ends_with_the_operator() {
    let project = Project::new();
    project.app(&[COMMAND, CONFIG_MAP].concat(), "");
    let operator = project.operator().arg("--graceful-shutdown-timeout=100ms").start();
    let stuck = project.create("stuck", json!({"script": ENDLESS}));
    let child = eventually("the command", || project.runs().pop());
    project.reconciled(&project.create("other", json!({})));
    assert_eq!(condition(&project.cluster.fresh(&stuck).unwrap(), "Running")["reason"], "Running");
    assert!(operator.stop(Signal::SIGTERM).success());
    await_end_of(&child);
}

#[test]
fn a_tasks_timeout_ends_its_command_and_frees_the_only_worker() {
    let project = Project::new();
    project.app(COMMAND, "");
    let operator =
        project.operator().args(["--max-concurrent-reconciles=1", "--graceful-shutdown-timeout=100ms"]).start();
    let stuck = project.create("stuck", json!({"script": ENDLESS, "limit": 1}));
    let child = eventually("the command", || project.runs().into_iter().next());
    project.reconciled(&project.create("other", json!({})));
    project.failure(&stuck);
    await_end_of(&child);
    operator.stop(Signal::SIGTERM);
}

#[test]
fn endless_output_and_endless_templates_fail_only_their_objects() {
    let project = Project::new();
    project.app(&[COMMAND, CONFIG_MAP].concat(), "");
    let operator = project.start();
    let faulty = [
        ("output", json!({"script": "yes"}), "output limit"),
        ("text", json!({"note": "{{ 'x' * 10000000000 }}"}), "limit"),
        ("recursion", json!({"note": "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"}), "limit"),
    ];
    let faulty = faulty.map(|(name, spec, cause)| (project.create(name, spec), cause));
    project.reconciled(&project.create("other", json!({})));
    for (app, cause) in faulty {
        let failure = project.failure(&app);
        assert!(failure["message"].as_str().unwrap().contains(cause), "{failure}");
    }
    operator.assert_running();
}

#[test]
fn a_failure_larger_than_any_object_still_reaches_the_status() {
    let project = Project::new();
    project.app("- fail: {msg: \"{{ 'too long ' * 400000 }}\"}", "");
    project.operator().arg("--ansible-log-events=Nothing").start();
    assert!(project.failure(&project.create("one", json!({})))["message"].as_str().unwrap().contains("too long"));
}

#[test]
fn what_runs_leave_on_disk_goes_with_their_objects() {
    let project = Project::new();
    project.app(&[CONFIG_MAP, COMMAND].concat(), "");
    let scratch = tempfile::tempdir().unwrap();
    let files_in = |folder: &Path| {
        let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).count()
    };
    project.operator().env("HOME", scratch.path()).env("TMPDIR", scratch.path()).start();
    let before = files_in(project.home());
    let good = project.reconciled(&project.create("good", json!({"script": "touch note"})));
    eventually("only the note to be left", || files_in(scratch.path()) == 1);
    let bad = project.create("bad", json!({"script": "touch note; false"}));
    project.failure(&bad);
    project.cluster.delete(&good);
    project.cluster.delete(&bad);
    eventually("no file to be left", || files_in(scratch.path()) == 0);
    assert_eq!(files_in(project.home()), before);
}
