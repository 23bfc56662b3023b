//! Runs docs/tutorial.md: each `sh` block must succeed, and each `console` block must print what it shows.

use std::process::Command;
use std::{env, fs};

use rolecall_tests::{Project, operator_binary, repository, tool};
use tempfile::TempDir;

use super::Ended;

/// `text` as lines, without the times of cases.
fn lines(text: &str) -> Vec<&str> {
    text.lines()
        .map(|line| line.rsplit_once(" (").filter(|_| line.ends_with(" ms)")).map_or(line, |(start, _)| start))
        .collect()
}

/// Whether `actual` is `shown`, in which `...` stands for any lines.
fn fits(shown: &[&str], actual: &[&str]) -> bool {
    match shown.split_first() {
        None => actual.is_empty(),
        Some((&"...", rest)) => (0..=actual.len()).any(|skipped| fits(rest, &actual[skipped..])),
        Some((line, rest)) => actual.first() == Some(line) && fits(rest, &actual[1..]),
    }
}

#[test]
fn the_tutorials_commands_do_what_it_says() {
    let (project, folder) = (Project::new(), TempDir::new().unwrap());
    let programs = [operator_binary(), tool("kubectl")].map(|program| program.parent().unwrap().to_owned());
    let path = env::join_paths(programs.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&folder).env("PATH", &path).env("KUBECACHEDIR", project.home());
        Ended::of(command.env("KUBECONFIG", project.cluster.kubeconfig()))
    };
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if let Some(flags) = script.strip_prefix("ansible-operator run ") => {
                project
                    .operator()
                    .folder(folder.path())
                    .env("WATCH_NAMESPACE", "default")
                    .args(flags.split_whitespace())
                    .start();
            }
            ("sh", script) => drop(shell(script).expect(0, &[])),
            ("console", session) => {
                for step in format!("\n{session}").split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    let Ended { out, err, .. } = shell(command);
                    assert!(err.is_empty() && fits(&lines(shown), &lines(&out)), "$ {command}\n{out}{err}");
                }
            }
            (language, _) => panic!("a block of {language:?} would not be run"),
        }
    }
}
