//! What the scope learns about reads of variables that do not exist.

use rolecall_template::{ErrorKind, map};

use crate::{Task, role};

fn missed(task: &Task) -> Vec<(String, bool)> {
    task.missed.take().iter().map(|read| (read.name.to_string(), read.defaulted_in_file)).collect()
}

#[test]
fn each_read_that_is_reached_is_reported_but_no_defined_test() {
    let task = Task::default();
    let template = "{{ a.b | default(1) }}{{ c.d is defined }}{{ e if false }}{{ 1 | default(f) }}";
    task.file(template).unwrap();
    assert_eq!(missed(&task), [("a".into(), true), ("f".into(), false)]);
    task.template(template).unwrap();
    assert_eq!(missed(&task), [("a".into(), false), ("f".into(), false)]);
}

#[test]
fn a_site_is_the_same_each_time_and_differs_between_reads() {
    let task = Task::default();
    let sites = [(); 2].map(|()| {
        task.file("{{ a | d }}{{ a | d }}").unwrap();
        task.missed.take().iter().map(|read| read.site).collect::<Vec<_>>()
    });
    assert_eq!(sites[0], sites[1]);
    assert_ne!(sites[0][0], sites[0][1]);
}

#[test]
fn a_supplied_value_is_used_as_a_fact_would_be() {
    let task = Task { late: map! { "port" => 80 }, ..Task::default() };
    assert_eq!([task.shown("{{ port }}"), task.shown("{{ [port + 1] }}")], ["80", "[81]"]);
}

#[test]
fn the_error_carries_the_read_through_lazy_variables_and_lookups() {
    let task = Task {
        files: map! { "a.j2" => "x{{ lazy.key }}" },
        ..Task::with(map! { "lazy" => role("{{ absent | upper }}") })
    };
    let error = task.template("{{ lookup('template', 'a.j2', errors='ignore') }}").unwrap_err();
    let read = error.read().unwrap();
    assert_eq!((error.kind(), read.name.as_str()), (ErrorKind::Undefined, "absent"));
    assert_eq!(read.site, task.missed.borrow()[0].site);
}

#[test]
fn a_hosts_variable_is_evaluated_only_when_it_is_read() {
    let task = Task::with(map! { "good" => role("{{ 1 + 1 }}"), "bad" => role("{{ 1 / 0 }}") });
    assert_eq!(task.shown("{{ [hostvars.localhost.good, 'bad' in hostvars.localhost] }}"), "['2', True]");
    assert!(task.template("{{ hostvars.localhost.bad }}").is_err());
}
