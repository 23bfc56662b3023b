//! Past a limit the run fails with a message that names it. Every run here is under a cap on memory.

use crate::playbook::Playbook;

#[test]
fn a_file_that_includes_or_imports_itself_meets_the_depth_limit() {
    Playbook::with_tasks("- include_tasks: tasks.yml").run(&[]).assert_ended(2, &["include depth limit of 256"]);
    Playbook::with_tasks("- import_tasks: tasks.yml")
        .run(&[])
        .assert_ended(1, &["tasks.yml:1", "include depth limit of 256"]);
    let role =
        Playbook::with_tasks("- include_role: {name: a}").file("roles/a/tasks/main.yml", "- include_role: {name: a}");
    role.run(&[]).assert_ended(2, &["include depth limit of 256"]);
    Playbook::empty()
        .file("playbook.yml", "- import_playbook: playbook.yml")
        .run(&[])
        .assert_ended(1, &["limit of 64"]);
}

#[test]
fn imports_that_double_at_each_level_meet_the_task_limit() {
    let twice = |next: usize| format!("- import_tasks: {next}.yml\n- import_tasks: {next}.yml\n");
    let playbook = (0..30).fold(Playbook::with_tasks(&twice(0)), |playbook, level| {
        playbook.file(&format!("{level}.yml"), twice(level + 1))
    });
    playbook.file("30.yml", "- debug:\n".repeat(500)).run(&[]).assert_ended(1, &["limit of 1000000 tasks"]);
}

#[test]
fn no_rescue_or_ignore_errors_hides_a_limit() {
    let tasks =
        "- block: [{debug: {}, loop: '{{ [0] * 1000001 }}', ignore_errors: true}]\n  rescue: [debug: {msg: went on}]";
    let ran = Playbook::with_tasks(tasks).run(&[]);
    ran.assert_ended(2, &["limit"]);
    assert!(!ran.output.contains("went on"));
}

#[test]
fn an_endless_file_meets_the_size_limit() {
    Playbook::with_tasks("- include_vars: /dev/zero").run(&[]).assert_ended(2, &["file size limit of 64 MiB"]);
}

#[test]
fn aliases_that_multiply_meet_a_limit() {
    let levels: String =
        (1..40).map(|level| format!("v{level}: &v{level} [*v{0}, *v{0}, *v{0}]\n", level - 1)).collect();
    let playbook = Playbook::with_tasks("- include_vars: bomb.yml\n- debug: {var: v39}")
        .file("bomb.yml", format!("v0: &v0 x\n{levels}"));
    playbook.run(&[]).assert_ended(2, &["bomb.yml", "limit"]);
}

#[test]
fn deep_nesting_meets_a_limit() {
    let deep = format!("deep: {}{}", "[".repeat(100_000), "]".repeat(100_000));
    Playbook::with_tasks("- include_vars: deep.yml")
        .file("deep.yml", deep)
        .run(&[])
        .assert_ended(2, &["deep.yml", "limit"]);
    let growing = "- set_fact: {deep: '{{ [deep | default(0)] }}'}\n  loop: '{{ range(100000) }}'\n  no_log: true";
    Playbook::with_tasks(growing).run(&[]).assert_ended(2, &["limit"]);
}

#[test]
fn a_template_that_never_ends_or_grows_without_end_meets_a_limit() {
    for template in [
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{{ 'x' * 10 ** 12 }}",
        "{% set ns = namespace(text='x') %}{% for n in range(64) %}{% set ns.text = ns.text ~ ns.text %}{% endfor %}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    ] {
        Playbook::with_tasks("- debug: {msg: \"{{ lookup('template', 'a.j2') }}\"}")
            .file("a.j2", template)
            .run(&[])
            .assert_ended(2, &["limit"]);
    }
}

#[test]
fn facts_that_grow_in_a_loop_stay_within_the_cap_on_memory() {
    // A copy for each item would take 4 GiB, of either fact.
    let task = "- set_fact:
    names: '{{ names | default([]) + [item] }}'
    table: '{{ table | default({}) | combine({item: 1}) }}'
  loop: '{{ range(16000) }}'
";
    for ending in ["", "  register: looped\n"] {
        Playbook::with_tasks(&[task, ending].concat()).run(&[]).assert_ended(0, &["ok=1"]);
    }
}
