//! Past a limit a template fails at once, with a message that names it, and the process lives.

use rolecall_template::{ErrorKind, Map, Value, map};

use crate::{Source, Task, spec};

/// The stack of a run's thread.
const STACK_BYTES: usize = 64 << 20;

fn on_a_runs_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
}

fn assert_limit(task: &Task, template: impl Source, limit: &str) {
    let template = template.into_value().to_text();
    let start: String = template.chars().take(100).collect();
    let error = task.template(template).map(drop).expect_err(&start);
    assert!(error.kind() == ErrorKind::Limit && error.message().contains(limit), "{start}: {}", error.message());
}

#[test]
fn sizes_are_refused_before_they_are_built() {
    let grow = |start: &str, step: &str| {
        format!(
            "{{% set n = namespace(v={start}) %}}{{% for _ in range(9999) %}}{{% set n.v = {step} %}}{{% endfor %}}"
        )
    };
    on_a_runs_stack(move || {
        for (template, limit) in [
            ("{{ 'a' * 10 ** 12 }}", "text size"),
            ("{{ 'a' | center(10 ** 12) }}", "text size"),
            ("{{ '{:999999999999}'.format(1) }}", "text size"),
            ("{{ '%999999999999d' % 1 }}", "text size"),
            ("{{ '%.999999999f' % 1 }}", "precision"),
            ("{{ range(999) | join('a' * 10 ** 6) }}", "text size"),
            ("{{ [0] * 10 ** 12 }}", "value size"),
            ("{{ [1] | batch(10 ** 12, 0) }}", "value size"),
            ("{{ range(10 ** 12) | list }}", "range size"),
            ("{{ 9 ** 999999999 }}", "integer size"),
            (&grow("2", "n.v * n.v"), "integer size"),
            (&grow("1", "[n.v, n.v]"), "value size"),
            (&grow("1", "[n.v]"), "value nesting"),
            (&grow("1", "{'k': n.v}.values()"), "value nesting"),
            (&grow("1", "cycler(n.v)"), "value nesting"),
            (&grow("[]", "n.v + [n.v]"), "value size"),
        ] {
            assert_limit(&Task::default(), template, limit);
        }
        let error = Task::default().template("{% set l = [] %}{{ l.append(l) }}{{ l }}").unwrap_err();
        assert!(error.kind() == ErrorKind::Evaluation && error.message().contains("holds itself"), "{error}");
    });
}

#[test]
fn endless_work_is_stopped() {
    for turn in ["{% for b in r %}{% endfor %}", "{{ range(99999) | max }}", "{{ [r, r] == [r, r] }}"] {
        let template = format!("{{% set r = range(9999) | list %}}{{% for a in r %}}{turn}{{% endfor %}}");
        assert_limit(&Task::default(), spec(&template), "template work");
    }
    assert_limit(
        &Task::default(),
        spec("{% set l = [1] %}{% for a in l %}{{ l.append(a) }}{% endfor %}"),
        "template work",
    );
    let doubling = (0..40).map(|n| (format!("v{n}"), spec(&format!("{{{{ v{0} and w{0} }}}}", n + 1))));
    let variables: Map =
        doubling.flat_map(|(name, text)| [(name.replace('v', "w"), text.clone()), (name, text)]).collect();
    on_a_runs_stack(|| assert_limit(&Task::with(variables.with("v40", 1).with("w40", 1)), "{{ v0 }}", "template work"));
}

#[test]
fn deep_recursion_and_nesting_do_not_overflow_the_stack() {
    on_a_runs_stack(|| {
        let files = map! { "a" => "{% include 'a' %}", "b" => "{{ q('template', 'b', errors='ignore') }}", "c" => "{% extends 'c' %}" };
        let task = Task { files, ..Task::default() };
        for (template, limit) in [
            ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".to_owned(), "recursion depth"),
            (
                format!("{{% macro m() %}}{{{{ m(){} }}}}{{% endmacro %}}{{{{ m() }}}}", "|d".repeat(990)),
                "recursion depth",
            ),
            ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "recursion depth"),
            ("{% include 'a' %}".into(), "recursion depth"),
            ("{{ lookup('template', 'b') }}".into(), "recursion depth"),
            ("{% include 'c' %}".into(), "recursion depth"),
            ("{{ ['a'] | map(*['map'] * 9999) }}".into(), "recursion depth"),
            (format!("{{{{ {}1 }}}}", "not ".repeat(99_999)), "chain length"),
            (format!("{{{{ 1{} }}}}", "+1".repeat(99_999)), "chain length"),
            (format!("{{{{ {}", "(".repeat(99_999)), "chain length"),
            (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(9999)), "chain length"),
            ("{% if 1 %}".repeat(999), "syntax nesting"),
            ("{% include 'a' %}".repeat(9999), "definitions"),
        ] {
            assert_limit(&task, template, limit);
        }
        let chain =
            "{% set n = namespace() %}{% for _ in range(99999) %}{% set n.v = namespace(v=n.v) %}{% endfor %}ok";
        assert_eq!(task.shown(chain), "'ok'");
    });
}

#[test]
fn large_honest_work_stays_below_the_limits() {
    let collect = "{% set d = {} %}{% for n in range(20000) %}{% if n not in d and d | length == n %}\
                   {{ d.update({n: [n]}) }}{% endif %}{% endfor %}{{ d | length }}";
    assert_eq!(Task::default().shown(collect), "'20000'");
    // A spec's small budget would not last if each step copied the list.
    let append = "{% set ns = namespace(l=[]) %}{% for n in range(20000) %}{% set ns.l = ns.l + [n] %}{% endfor %}";
    assert_eq!(Task::default().shown(spec(&format!("{append}{{{{ ns.l | length }}}}"))), "'20000'");
    assert_eq!(Task::default().shown(spec("{{ ([[1, 2, 3]] * 20000) | sum(start=[]) | length }}")), "'60000'");
    assert_eq!(
        Task::default().shown("{{ [range(10 ** 12) | length, 7 in range(10 ** 12)] }}"),
        "[1000000000000, True]"
    );
}

#[test]
fn a_large_value_that_is_only_passed_on_or_cut_costs_no_more_than_a_small_one() {
    let numbers = Value::from_iter(0..100_000);
    let table: Map = (0..30_000).map(|number| (number, number)).collect();
    let task = Task::with(map! { "numbers" => numbers, "table" => table, "text" => "x".repeat(3 << 20) });
    for turn in
        ["(numbers | default([]) | list)[n]", "(table | default({}))[n]", "text[n] ~ text[n:n + 2] ~ text | length"]
    {
        let template = format!("{{% for n in range(25000) %}}{{% set _ = {turn} %}}{{% endfor %}}ok");
        assert_eq!(task.shown(template), "'ok'", "{turn}");
    }
}

#[test]
fn a_long_evaluation_ends_with_its_run() {
    let task = Task { is_cancelled: true, ..Task::default() };
    for template in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{{ range(99999) | map('string') | list | default('caught') }}",
    ] {
        assert_eq!(task.template(template).map(drop).unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
