//! Text from a spec runs no code, and data is never a template, by any route.

use rolecall_template::{ErrorKind, Origin, Text, map};

use crate::{Task, spec};

const RUN: &str = "{{ lookup('run') }}";

fn assert_forbidden(task: &Task, template: Text) {
    let error = task.template(template.clone()).expect_err(&template);
    assert_eq!((error.kind(), *task.runs.borrow()), (ErrorKind::Forbidden, 0), "{template}: {error}");
    assert!(error.message().contains("markUnsafe"), "{error}");
}

#[test]
fn spec_text_is_a_template_without_lookups_plugins_or_files() {
    let task = Task { files: map! { "a.j2" => "a" }, ..Task::with(map! { "name" => "web" }) };
    assert_eq!(task.shown(spec("{{ name | upper }}-{{ [2, 1] | sort | first }}")), "'WEB-1'");
    for template in [
        RUN,
        "{{ q('run', errors='ignore') }}",
        "{% set f = [query] | first %}{{ f('run') }}",
        "{{ name | shout }}",
        "{{ [name] | map('sh' ~ 'out') }}",
        "{{ [name] | select('shout') }}",
        "{% include 'a.j2' ignore missing %}",
        "{% import 'a.j2' as a %}",
        "{% extends 'a.j2' %}",
        "{{ '$HOME' | expandvars }}",
        "{{ ['*'] | map('fileglob') }}",
        "{{ 'a' is exists }}",
    ] {
        assert_forbidden(&task, spec(template));
    }
}

#[test]
fn a_roles_variable_keeps_its_rights_when_a_spec_reads_it() {
    let task = Task::with(map! { "own" => RUN });
    assert_eq!(task.shown(spec("<{{ own }}>")), "'<ran>'");
}

#[test]
fn spec_text_gains_no_rights_on_its_way_through_a_role() {
    let variables = map! {
        "direct" => spec(RUN),
        "hidden" => spec("{% raw %}{{ lookup('run') }}{% endraw %}"),
        "half" => spec("{ lookup('run') }}"),
        "keyed" => map! { spec(RUN) => 1 },
    };
    let task = Task { files: map! { "v.j2" => "{{ v }}" }, ..Task::with(variables) };
    for template in [
        "{{ direct | default('') }}",
        "{{ hostvars.localhost.direct }}",
        "{{ lookup('list', hidden) }}",
        "{{ lookup('list', '{' ~ half) }}",
        "{{ lookup('list', '{' + half) }}",
        "{{ lookup('list', '{%s' % half) }}",
        "{{ lookup('list', '{{{}'.format(half)) }}",
        "{{ lookup('list', ['{', half] | join) }}",
        "{{ lookup('list', hidden | b64encode | b64decode) }}",
        "{{ lookup('list', hidden.encode().decode()) }}",
        "{{ lookup('list', [hidden] | to_json | from_json) }}",
        "{{ lookup('list', hidden.split('|')) }}",
        "{{ lookup('list', (keyed.keys() - []) | join) }}",
        "{{ lookup('list', namespace(v=hidden) | string) }}",
        "{{ lookup('list', keyed | dict2items) }}",
        "{% set v %}{{ '{' }}{{ half }}{% endset %}{{ lookup('list', v) }}",
        "{% set v = hidden %}{% include 'v.j2' %}",
        "{{ lookup('template', 'v.j2', template_vars={'v': hidden | trim}, errors='ignore') }}",
    ] {
        match task.template(template) {
            Ok(result) => assert_eq!((result.origin(), *task.runs.borrow()), (Origin::Data, 0), "{template}"),
            Err(_) => assert_forbidden(&task, template.into()),
        }
    }
    let fact = task.template("{{ '{' }}{{ half }}").unwrap();
    assert_forbidden(&task, fact.to_text());
}

#[test]
fn a_conditional_made_from_a_spec_has_a_specs_rights() {
    let task =
        Task::with(map! { "harmless" => spec("1 < 2"), "other" => spec("lookup('run')"), "data" => Text::data("1") });
    let check = |condition: &str| task.templar(|templar| templar.condition(&condition.into()));
    assert!(check("{{ harmless }}").unwrap());
    assert_eq!(check("true and {{ other }}").unwrap_err().kind(), ErrorKind::Forbidden);
    assert!(check("{{ data }} == 1").unwrap_err().message().contains("marked as unsafe"));
}

#[test]
fn a_result_takes_the_least_trusted_origin_of_all_that_was_read() {
    let task = Task::with(map! { "own" => "a", "given" => spec("b"), "data" => Text::data("{{ own }}") });
    let origins = ["{{ own }}", "{{ own if given }}", "{{ [own, given, data] | first }}", "{{ lookup('list', 1) }}"]
        .map(|template| task.template(template).unwrap().origin());
    assert_eq!(origins, [Origin::Role, Origin::Spec, Origin::Data, Origin::Data]);
    assert_eq!(task.shown("{{ lookup('list', '<' ~ data) }}"), "'<{{ own }}'");
}

#[test]
fn data_without_braces_leaves_a_roles_term_a_template_without_rights() {
    let task = Task::with(map! { "folder" => "a", "name" => Text::data("b"), "call" => Text::data("lookup('run')") });
    assert_eq!(task.shown("{{ lookup('list', '{{ folder }}/' ~ name) }}"), "'a/b'");
    assert_forbidden(&task, "{{ lookup('list', '{{ ' + call + ' }}') }}".into());
}

#[test]
fn ignoring_a_lookups_errors_does_not_ignore_an_interruption() {
    let task = Task::default();
    assert_eq!(task.shown("{{ q('template', 'absent.j2', errors='ignore') }}"), "[]");
    assert_eq!(task.template("{{ q('stop', errors='ignore') }}").unwrap_err().kind(), ErrorKind::Interrupted);
}

#[test]
fn a_change_to_a_variable_ends_with_the_render() {
    let task = Task::with(map! { "seen" => map! { "list" => Vec::new() } });
    let twice = [(); 2].map(|()| task.shown("{{ seen.list.append(1) }}{{ seen }}"));
    assert_eq!(twice, ["{'list': [1]}"; 2]);
}
