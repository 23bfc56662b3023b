//! Facts that grow in a loop, and templates that take long.

use rolecall_engine::{Interruption, Outcome};

use crate::play::{Play, eventually};

const GROWING: &str = "
        names: '{{ names | default([]) + [item] }}'
        table: '{{ table | default({}) | combine({item: item}) }}'
        nested: '{{ nested | default({}) | combine({0: {item: item}}, recursive=true) }}'
        text: '{{ text | default(0) }}{{ item | string | center(20) }}'
        'own{{ item }}': '{{ item }}'";

#[test]
fn each_registered_result_has_the_facts_of_its_own_item() {
    Play::new().succeeds(&format!(
        "
    - set_fact: {GROWING}
      loop: '{{{{ range(100) | list }}}}'
      when: item != 70
      register: looped
    - assert:
        quiet: true
        that:
          - facts.names == range(item + 1) | reject('eq', 70) | list
          - facts.table | list == facts.names and facts.nested[0] == facts.table
          - facts.text == text[:1 + 20 * facts.names | length]
      vars: {{facts: '{{{{ looped.results[item].ansible_facts }}}}'}}
      loop: [80, 60, 61, 0, 99, 71]
"
    ));
}

#[test]
fn a_fact_that_only_an_earlier_item_sets_is_kept() {
    Play::new().succeeds(&format!(
        "
    - set_fact: {GROWING}
      loop: '{{{{ range(100) | list }}}}'
    - assert: {{that: [names | length == 100, own80 == 80]}}
"
    ));
}

#[test]
fn a_failed_loop_leaves_the_fact_as_it_was_and_shows_a_rescue_every_result() {
    Play::new().succeeds(
        "
    - set_fact: {names: '{{ range(100) | list + [0] }}'}
    - block:
        - set_fact: {names: '{{ names + [item] }}'}
          loop: [1, 2, 3]
          failed_when: item == 3
      rescue:
        - assert: {that: 'ansible_failed_result.results[1].ansible_facts.names[-3:] == [0, 1, 2]'}
    - assert: {that: 'names[-2:] == [99, 0]'}
",
    );
}

#[test]
fn omit_is_found_in_what_was_added_and_in_json() {
    Play::new().succeeds(
        "
    - set_fact:
        names: '{{ range(100) | list + [dict(a=omit, b=1)] }}'
        read: '{{ dict(a=omit, b=range(100) | list) | to_json | from_json }}'
    - assert: {that: ['names[-1] == dict(b=1)', 'read | length == 1']}
",
    );
}

const SLOW: &str = "{% for a in range(40000) %}{% for b in range(40000) %}{% endfor %}{% endfor %}";

#[test]
fn a_slow_template_ends_when_its_run_is_cancelled() {
    let play = Play::new();
    play.write("slow.j2", ["{{ lookup('password', playbook_dir ~ '/started') }}", SLOW].concat());
    let tasks = "    - {set_fact: {text: \"{{ lookup('template', 'slow.j2') }}\"}, ignore_errors: true}";
    let outcome = play.run_with(tasks, |control| {
        eventually(|| play.path("started").exists());
        control.cancel();
    });
    assert!(matches!(outcome, Outcome::Interrupted(Interruption::Cancelled)), "{outcome:?}");
}

#[test]
fn a_slow_template_ends_at_the_timeout_of_its_module() {
    let play = Play::new();
    play.write("slow.j2", SLOW);
    play.fails(
        "    - {template: {src: slow.j2, dest: '{{ playbook_dir }}/out'}, timeout: 1}",
        "expected time frame (1)",
    );
    assert!(!play.path("out").exists());
}
