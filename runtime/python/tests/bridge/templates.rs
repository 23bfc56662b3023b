//! Filters, tests and lookups.

use rolecall_engine::{Outcome, RunOptions};
use rolecall_template::{Origin, Text, map};

use crate::Project;

#[test]
fn values_come_back_as_they_went() {
    Project::new().passes(
        r#"
        - vars:
            values: [null, true, 1, 1.0, 123456789012345678901234567890, -.inf, "é\n", [], {1: a, null: b},
                     2024-02-29, 2024-02-29T01:02:03.5+01:00, !!binary aGk=]
          assert:
            that:
              - values | same | string == values | string
              - >-
                values | map('python_type') | join(' ')
                == 'NoneType bool int float int float str list dict date datetime bytes'
              - (1, 2) | same == (1, 2)
              - 3 | fraction | python_type == 'Fraction' and 3 | fraction | string == '1/3'
              - ('2024-01-02 00:00:00' | to_datetime - '2024-01-01 00:00:00' | to_datetime) | same | python_type == 'timedelta'
        "#,
    );
}

#[test]
fn filters_and_tests_take_arguments_and_may_print() {
    Project::new().holds(&["'a' | shout == 'A!'", "'a' | shout(mark='?') == 'A?'", "6 is multiple_of 3", "'b' | same"]);
}

#[test]
fn a_roles_filter_beats_the_native_one_of_the_same_short_name() {
    Project::new().holds(&["'a/b' | basename == 'mine'", "'a/b' | ansible.builtin.basename == 'b'"]);
}

#[test]
fn a_word_that_only_looks_like_a_filter_overrides_nothing() {
    Project::new().holds(&["'a/b' | dirname == 'a'"]);
}

#[test]
fn a_filter_with_a_computed_name_is_found() {
    Project::new().holds(&["2 | times_3 == 6"]);
}

#[test]
fn an_undefined_value_is_undefined_in_python() {
    let project = Project::new();
    project.holds(&["nowhere | python_type == 'AnsibleUndefined'", "nowhere | same | default(1) == 1"]);
    project.fails("- debug: {msg: \"{{ nowhere | times_3 }}\"}", &["'nowhere' is undefined"]);
}

#[test]
fn a_filter_that_raises_is_named_with_its_line() {
    Project::new().fails("- debug: {msg: \"{{ 0 | fraction }}\"}", &["'fraction'", "ZeroDivisionError", ".py:"]);
}

#[test]
fn a_filter_may_ask_for_the_context() {
    Project::new().passes("- {vars: {a: '{{ 1 + 1 }}'}, assert: {that: \"'a' | variable | int == 2\"}}");
}

#[test]
fn a_lookup_sees_variables_and_can_template() {
    let project = Project::new();
    project.passes(
        r#"
        - vars: {size: "{{ 1 + 1 }}", broken: "{{ nowhere }}"}
          assert:
            that:
              - lookup('peek', 'template', name='size') | int == 2
              - lookup('peek', 'written', name='size') is search('1 . 1')
              - lookup('peek', 'override') == 'big'
              - lookup('peek', 'host') == 'localhost'
              - "'size' in query('peek', 'names')[0]"
              - lookup('peek', 'template', name='absent', errors='ignore') is none
        "#,
    );
    project.fails(
        "- {vars: {broken: '{{ nowhere }}'}, debug: {msg: \"{{ lookup('peek', 'template', name='broken') }}\"}}",
        &["nowhere"],
    );
    project.holds(&["lookup('peek', 'warn') == 'warned'"]);
    assert!(project.warnings.0.lock().contains(&"look out".to_owned()));
}

#[test]
fn text_from_a_spec_gains_no_rights_by_passing_through_python() {
    let project = Project::new();
    let proof = project.path("proof");
    let text = Text::new(format!("{{{{ lookup('pipe', 'touch {}') }}}}", proof.display()), Origin::Spec);
    let options = || RunOptions { extra_vars: map! { "size" => text.clone() }, ..RunOptions::default() };
    for way in ["template", "template_in_python"] {
        let tasks = format!("- debug: {{msg: \"{{{{ lookup('peek', '{way}', name='size') }}}}\"}}");
        assert!(matches!(project.run_with(&tasks, options()), Outcome::Failed(_)));
        assert!(!proof.exists());
    }
}

#[test]
fn json_text_stays_text_through_a_filter() {
    Project::new().passes("- {vars: {text: '{{ [1] | to_json | same }}'}, assert: {that: text is string}}");
}

#[test]
fn data_stays_data_through_a_filter() {
    Project::new().passes(
        r#"
        - set_fact: {loud: "{{ quoted | shout }}"}
          vars: {quoted: !unsafe "{{ a }}"}
        - assert: {that: "loud | length == 8"}
        "#,
    );
}
