//! Modules and action plugins.

use std::sync::Arc;

use rolecall_engine::{ChildEnvironment, RunOptions};

use crate::Project;

#[test]
fn a_module_gets_its_arguments_and_libraries_and_reports_back() {
    let project = Project::new();
    project.passes(
        r#"
        - {probe: {number: "21", token: hunter22}, register: r}
        - assert:
            that:
              - r.double == 42 and r is changed and r.cwd == playbook_dir and from_module == 1
              - r.stdout_lines == ['a', 'b'] and r.invocation is undefined
              - "'hunter22' not in r.token"
        "#,
    );
    assert!(matches!(&project.warnings.0.lock()[..], [warning] if warning.ends_with("mind the gap")));
}

#[test]
fn a_group_gives_defaults_to_its_members_only() {
    Project::new().passes(
        "
        - module_defaults:
            group/shop.tools.all: {number: 4}
            group/shop.tools.plain: {wrong: 1}
            group/k8s: {wrong: 1}
            group/aws: {wrong: 1}
          block:
            - {probe: null, register: member}
            - {shop.tools.plain: null, register: other, ignore_errors: true}
            - assert: {that: [member.double == 8, \"'wrong' in other.msg\", \"'number' not in other.msg\"]}
        ",
    );
}

#[test]
fn a_failed_module_keeps_its_fields() {
    Project::new().passes(
        "
        - {probe: {then: fail}, register: refused, ignore_errors: true}
        - {probe: {numbr: 1}, register: misspelled, ignore_errors: true}
        - assert:
            that:
              - refused is failed and refused.msg == 'refused' and refused.code == 7
              - misspelled.msg is search('Unsupported parameters')
        ",
    );
}

#[test]
fn a_module_that_crashes_names_the_exception() {
    Project::new().fails("- probe: {then: raise}", &["MODULE FAILURE", "ValueError: broken"]);
}

#[test]
fn a_module_leaves_nothing_behind_for_the_next() {
    Project::new().passes(
        "
        - {probe: {}, environment: {SHADE: blue}, register: first}
        - {probe: {}, register: second}
        - {probe: {}, register: third}
        - assert:
            that:
              - first.shade == 'blue' and first.shade_at_import == 'blue'
              - second.shade is none and second.shade_at_import is none
              - third.calls == 1
        ",
    );
}

#[test]
fn modules_and_lookups_get_the_environment_of_their_own_run() {
    struct Shade(&'static str);
    impl ChildEnvironment for Shade {
        fn variables(&self) -> rolecall_template::Result<Vec<(String, String)>> {
            Ok(vec![("SHADE".into(), self.0.into())])
        }
    }
    let project = Project::new();
    for shade in ["red", "green"] {
        let tasks = format!(
            "- {{probe: {{}}, register: r}}\n- assert: {{that: \"r.shade == lookup('peek', 'shade') == '{shade}'\"}}"
        );
        let child_environment = Some(Arc::new(Shade(shade)) as _);
        project.passes_with(&tasks, RunOptions { child_environment, ..RunOptions::default() });
    }
}

#[test]
fn check_mode_reaches_a_module_and_skips_one_that_lacks_it() {
    Project::new().passes(
        "
        - {probe: {}, check_mode: true, register: able}
        - {shop.tools.plain: {}, check_mode: true, register: unable}
        - assert: {that: [able.check_mode, unable is skipped]}
        ",
    );
}

#[test]
fn a_collection_answers_to_full_names_short_names_and_redirects() {
    Project::new().passes(
        "
        - {shop.tools.plain: {}, register: full}
        - {plain: {}, collections: [shop.tools], register: short}
        - {shop.tools.former: {}, register: redirected}
        - {former: {}, collections: [shop.tools], register: both}
        - assert:
            that:
              - full.word == short.word == redirected.word == both.word == 'shared'
              - ('ab' | shop.tools.mirror) == 'ba'
        ",
    );
}

#[test]
fn a_module_in_another_language_runs_as_in_ansible() {
    Project::new().passes("- {in_shell: {a: 1}, register: r}\n- assert: {that: r.given.a == 1}");
}

#[test]
fn a_module_may_start_again_in_another_python() {
    Project::new().passes("- {probe: {then: respawn}, register: r}\n- assert: {that: r.respawned}");
}

#[test]
fn a_module_sees_a_python_path_from_its_task() {
    Project::new().passes(
        "
        - {probe: {}, environment: {PYTHONPATH: /some/where}, register: r}
        - assert: {that: \"'/some/where' in r.python_path\"}
        ",
    );
}

#[test]
fn an_action_plugin_reads_variables_templates_and_runs_modules() {
    Project::new().passes(
        r#"
        - greet: {number: 4}
          vars: {who: "{{ 'world' | upper }}", broken: "{{ nowhere }}"}
          register: r
        - assert: {that: ["r.greeting == 'hello WORLD'", r.double == 8]}
        "#,
    );
}

#[test]
fn the_modules_of_ansible_core_that_are_not_native_run() {
    let project = Project::new();
    std::fs::write(project.path("hello.sh"), "#!/bin/sh\necho hello $1\n").unwrap();
    project.passes(
        "
        - {ansible.builtin.getent: {database: passwd, key: root}}
        - {script: hello.sh you, register: r}
        - assert: {that: [\"getent_passwd.root[1] == '0'\", \"r.stdout_lines == ['hello you']\"]}
        ",
    );
}
