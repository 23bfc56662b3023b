//! Bad input is refused with its file, line and cause.

use crate::playbook::Playbook;

#[test]
fn an_undefined_variable_names_its_task_its_line_and_the_nearest_name() {
    let tasks = "- set_fact: {owner: x}\n- name: Greet\n  debug: {msg: '{{ ownr }}'}\n";
    Playbook::with_tasks(tasks)
        .run(&[])
        .assert_ended(2, &["'Greet' at $DIR/tasks.yml:2", "'ownr'", "did you mean 'owner'"]);
}

#[test]
fn an_error_in_a_template_file_shows_that_file_and_its_source() {
    let playbook = Playbook::with_tasks("- debug: {msg: \"{{ lookup('template', 'a.j2') }}\"}")
        .file("a.j2", "fine\nsize: {{ 1 | defualt(2) }}\n");
    playbook.run(&[]).assert_ended(2, &["a.j2:2", "size: {{ 1 | defualt(2) }}", "did you mean 'default'"]);
}

#[test]
fn a_mistyped_keyword_module_or_option_is_refused_with_a_suggestion() {
    for (tasks, code, parts) in [
        ("- debug: {}\n  regster: x\n", 4, ["tasks.yml:2", "did you mean 'register'"]),
        ("- debug: {}\n- set_fcat: {a: 1}\n", 4, ["tasks.yml:2", "did you mean 'set_fact'"]),
        ("- block: []\n  rescu: []\n", 4, ["tasks.yml:2", "did you mean 'rescue'"]),
        ("- include_role: {name: a, task_from: b}\n", 4, ["tasks.yml:1", "did you mean 'tasks_from'"]),
        ("- debug: {}\n  loop: [1]\n  loop_control: {loop_vra: a}\n", 4, ["tasks.yml:3", "did you mean 'loop_var'"]),
        ("- debug: {mgs: x}\n", 2, ["tasks.yml:1", "did you mean 'msg'"]),
        ("- meta: end_paly\n", 1, ["tasks.yml:1", "did you mean 'end_play'"]),
    ] {
        Playbook::with_tasks(tasks).run(&[]).assert_ended(code, &parts);
    }
}

#[test]
fn a_task_for_another_host_is_refused_and_not_run_here() {
    Playbook::with_tasks("- {command: 'true', delegate_to: db-1}")
        .run(&[])
        .assert_ended(2, &["delegate_to: db-1 is not supported"]);
    Playbook::with_tasks("- {command: 'true', become: true, become_user: no-such-user}")
        .run(&[])
        .assert_ended(2, &["no-such-user"]);
}

#[test]
fn a_variable_or_a_play_cannot_send_a_task_elsewhere_unnoticed() {
    for (variables, cause) in [
        ("{ansible_connection: kubectl}", "connection: kubectl is not supported"),
        ("{ansible_connection: ssh}", "connection: ssh is not supported"),
        ("{ansible_become: true, ansible_become_user: no-such-user}", "no-such-user"),
    ] {
        Playbook::with_tasks(&format!("- {{command: 'true', vars: {variables}}}")).run(&[]).assert_ended(2, &[cause]);
    }
    let plays = "- {hosts: localhost, gather_facts: false, tasks: [add_host: {name: db-1, groups: db}]}\n- hosts: db\n";
    Playbook::empty().file("playbook.yml", plays).run(&[]).assert_ended(1, &["playbook.yml:2", "the host db-1"]);
}

#[test]
fn the_connection_of_a_group_or_of_a_roles_defaults_does_not_reach_localhost() {
    for file in ["roles/app/defaults/main.yml", "group_vars/all.yml"] {
        Playbook::with_tasks("- import_role: {name: app}")
            .file("roles/app/tasks/main.yml", "- ping:\n- debug: {msg: 'by {{ ansible_connection }}'}")
            .file(file, "ansible_connection: kubectl")
            .run(&[])
            .assert_ended(0, &["by local"]);
    }
}

#[test]
fn the_no_log_setting_hides_every_task_that_does_not_say_otherwise() {
    let ran = Playbook::with_tasks("- debug: {msg: hidden-word}\n- {debug: {msg: shown-word}, no_log: false}")
        .file("ansible.cfg", "[defaults]\nno_log = true\n")
        .run(&[]);
    ran.assert_ended(0, &["shown-word"]);
    assert!(!ran.output.contains("hidden-word"));
}

#[test]
fn a_cycle_of_role_dependencies_names_its_path() {
    let playbook = Playbook::with_tasks("- import_role: {name: app}")
        .file("roles/app/meta/main.yml", "dependencies: [db]")
        .file("roles/db/meta/main.yml", "dependencies: [disk]")
        .file("roles/disk/meta/main.yaml", "\ndependencies: [db]");
    playbook.run(&[]).assert_ended(1, &["disk/meta/main.yaml:2", "cycle: db -> disk -> db"]);
}

#[test]
fn a_file_that_is_not_text_names_the_line() {
    Playbook::with_tasks("")
        .file("tasks.yml", b"- debug:\n    msg: caf\xe9\n")
        .run(&[])
        .assert_ended(4, &["tasks.yml:2", "UTF-8"]);
}

#[test]
fn no_log_hides_the_cause_but_not_the_task() {
    let ran = Playbook::with_tasks("- {name: Log in, fail: {msg: \"{{ 'hunter' ~ item }}\"}, loop: [2], no_log: true}")
        .run(&["-v"]);
    ran.assert_ended(2, &["'Log in' at $DIR/tasks.yml:1", "no_log"]);
    assert!(!ran.output.contains("hunter2"));
}
