//! What is found in a template without running it.

use rolecall_template::analysis::{self, Analysis, Guard};
use rolecall_template::{Environment, PluginKind, is_native, native_names};

fn analyse(text: &str) -> Analysis {
    analysis::of_text(&Environment::default(), &crate::role(text)).unwrap()
}

#[test]
fn variables_are_those_that_the_template_does_not_set() {
    let found = analyse(
        "{% set a = a + 1 %}{% for x in range(a) %}\n{{ x ~ loop.index ~ b.c | d }}{% endfor %}{{ x is defined }}",
    );
    let variables: Vec<_> = found.variables.iter().map(|read| (read.name.as_str(), read.line, read.guard)).collect();
    assert_eq!(variables, [("a", 1, Guard::None), ("b", 2, Guard::Default), ("x", 2, Guard::DefinedTest)]);
    assert!(!found.impure);
}

#[test]
fn plugins_lookups_and_files_are_found_on_every_branch() {
    let found = analyse(
        "{% if 0 %}{{ q('file', 'a', b) | map('select', 'mine') }}{% include 'x' %}{% import y as z %}{% endif %}",
    );
    assert_eq!(found.filters.iter().map(|used| used.name.as_str()).collect::<Vec<_>>(), ["map", "select"]);
    assert_eq!(found.tests[0].name.as_str(), "mine");
    assert_eq!(
        (found.lookups[0].name.as_deref(), &found.lookups[0].terms),
        (Some("file"), &vec![Some("a".into()), None])
    );
    assert_eq!(Vec::from_iter(found.includes.iter().map(|file| file.name.as_deref())), [Some("x"), None]);
}

#[test]
fn the_clock_randomness_mutation_and_unknown_filters_are_impure() {
    for text in ["{{ now() }}", "{{ 9 | random }}", "{{ l.append(1) }}", "{{ 1 | mine }}", "{{ l | map(name) }}"] {
        assert!(analyse(text).impure, "{text}");
    }
}

#[test]
fn a_conditional_is_read_with_or_without_braces() {
    for condition in ["a > 1", "{{ a }} > 1"] {
        let found = analysis::of_condition(&Environment::default(), &crate::role(condition)).unwrap();
        assert_eq!(found.variables.iter().map(|read| read.name.as_str()).collect::<Vec<_>>(), ["a"]);
    }
}

#[test]
fn only_ansibles_own_filters_have_full_names() {
    let answers = ["default", "ansible.builtin.default", "ansible.builtin.to_json", "ansible.legacy.to_json"];
    assert_eq!(answers.map(|name| is_native(PluginKind::Filter, name)), [true, false, true, true]);
    assert!(native_names(PluginKind::Test).contains(&("jinja2", "defined")));
}
