//! Text from a spec runs no code, and data is never a template, by any route.

use rolecall_template::objects::Vaulted;
use rolecall_template::{ErrorKind, Origin, Text, Value, map};

use crate::{Task, role, spec, written};

const RUN: &str = "{{ lookup('run') }}";

fn assert_forbidden(task: &Task, template: Text) {
    let error = task.template(template.clone()).expect_err(&template);
    assert_eq!((error.kind(), *task.runs.borrow()), (ErrorKind::Forbidden, 0), "{template}: {error}");
    assert!(error.message().contains("markUnsafe"), "{error}");
}

#[test]
fn spec_text_is_a_template_without_lookups_plugins_or_files() {
    let task = Task { files: map! { "a.j2" => "a" }, ..Task::with(written("name: web")) };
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
fn a_spec_reads_only_what_is_made_of_public_things() {
    let variables = written(
        r#"{product: shop, title: "{{ product | upper }}", runs: "{{ lookup('run') }}", quotes: "<{{ fact }}>",
            home: "{{ '$HOME' | expandvars }}", nested: {a: ["{{ quotes }}"]}, shouts: "{{ product | shout }}"}"#,
    );
    let sealed = rolecall_template::vault::encrypt(b"a", b"key", "default", None).unwrap();
    let variables = variables.with("sealed", Value::object(Vaulted::new(&sealed)));
    let task = Task { facts: map! { "fact" => 1 }, late: map! { "early" => 1 }, ..Task::with(variables) };
    assert_eq!(task.shown(spec("{{ title }}{{ absent | default('!') }}{{ early | default('') }}")), "'SHOP!'");
    for name in ["fact", "runs", "quotes", "home", "nested", "shouts", "sealed", "hostvars"] {
        for template in ["{{ NAME }}", "{{ NAME | default('') }}", "{% if NAME is defined %}{% endif %}"] {
            assert_forbidden(&task, spec(&template.replace("NAME", name)));
        }
    }
}

#[test]
fn a_role_still_reads_the_facts_that_it_names_beside_pasted_spec_text() {
    let variables = map! { "name" => spec("web"), "sly" => spec("' ~ other ~ '") };
    let task = Task { facts: map! { "out" => "web-0", "other" => "web" }, ..Task::with(variables) };
    let check = |condition: &str| task.templar(|templar| templar.condition(&role(condition).into()));
    assert!(check("'{{ name }}' in out").unwrap());
    assert_eq!(check("'{{ sly }}' in out").unwrap_err().kind(), ErrorKind::Forbidden);
    assert_eq!(task.shown("{{ lookup('list', '{{ out }}/' ~ name) }}"), "'web-0/web'");
}

#[test]
fn pasted_text_that_adds_no_code_leaves_a_condition_the_roles() {
    let check = |name: &str, condition: &str| {
        let task = Task { facts: map! { "web_port" => 80 }, ..Task::with(map! { "name" => spec(name) }) };
        task.templar(|templar| templar.condition(&role(condition).into())).map_err(|error| error.kind())
    };
    assert_eq!(check("a-b c", r#"'{{ name }}' == lookup('list', "{{ name | default('') }}")"#), Ok(true));
    assert_eq!(check("web", "{{ name }}_port == 80"), Ok(true));
    for (name, condition) in [
        ("' ~ lookup('run') ~ '", "'{{ name }}' == 'a'"),
        ("{% raw %}{{ web_port }}{% endraw %}", "lookup('list', '{{ name }}')"),
        ("web_port + 1", "'a' == {{ name }} ~ \"'\""),
        ("web_port + 1", "\"'\" == {{ name }}"),
        ("web_port", "{{ name }}"),
        ("shout", "1 | {{ name }}"),
    ] {
        assert_eq!(check(name, condition), Err(ErrorKind::Forbidden), "{name} in {condition}");
    }
}

#[test]
fn a_spec_does_not_read_what_a_roles_template_is_given() {
    let task = Task { files: map! { "a.j2" => "{{ note }}" }, ..Task::with(map! { "note" => spec("{{ key }}") }) };
    assert_forbidden(&task, role("{{ lookup('template', 'a.j2', template_vars={'key': 'private'}) }}"));
}

#[test]
fn spec_text_that_does_not_parse_stays_as_it_is() {
    for text in ["{{ $labels.job }} is down", "${#hosts[@]}", "{% if %}", "{{ a"] {
        let task = Task::with(map! { "note" => spec(text) });
        assert_eq!(task.template("<{{ note }}>").unwrap().to_string(), format!("<{text}>"));
        assert_eq!(task.template(text).unwrap_err().kind(), ErrorKind::Syntax);
    }
}

#[test]
fn slow_filters_count_against_a_specs_budget() {
    let task = Task::with(written(r#"{slow: "{{ 'a' | password_hash('bcrypt', rounds=17) }}"}"#));
    assert!(task.template(spec("{{ 'a' | password_hash('sha512', rounds=1000) }}")).is_ok());
    for template in [
        "{{ 'a' | password_hash('sha512', rounds=9000000) }}",
        "{{ ('a' * 4000) | password_hash('sha256', rounds=100000) }}",
        "{{ slow }}",
        "{{ (['a'] * 10000) | select('match', 'a') | list }}",
    ] {
        assert_eq!(task.template(spec(template)).unwrap_err().kind(), ErrorKind::Limit, "{template}");
    }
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
            Err(_) => assert_forbidden(&task, role(template)),
        }
    }
    let fact = task.template("{{ '{' }}{{ half }}").unwrap();
    assert_forbidden(&task, fact.to_text());
}

#[test]
fn a_conditional_made_from_a_spec_has_a_specs_rights() {
    let task =
        Task::with(map! { "harmless" => spec("1 < 2"), "other" => spec("lookup('run')"), "data" => Text::data("1") });
    let check = |condition: &str| task.templar(|templar| templar.condition(&role(condition).into()));
    assert!(check("{{ harmless }}").unwrap());
    assert_eq!(check("true and {{ other }}").unwrap_err().kind(), ErrorKind::Forbidden);
    assert!(check("{{ data }} == 1").unwrap_err().message().contains("marked as unsafe"));
}

#[test]
fn a_result_takes_the_least_trusted_origin_of_all_that_was_read() {
    let task = Task::with(map! { "own" => role("a"), "given" => spec("b"), "data" => Text::data("{{ own }}") });
    let origins = ["{{ own }}", "{{ own if given }}", "{{ [own, given, data] | first }}", "{{ lookup('list', 1) }}"]
        .map(|template| task.template(template).unwrap().origin());
    assert_eq!(origins, [Origin::Role, Origin::Spec, Origin::Data, Origin::Data]);
    assert_eq!(task.shown("{{ lookup('list', '<' ~ data) }}"), "'<{{ own }}'");
}

#[test]
fn data_without_braces_leaves_a_roles_term_a_template_without_rights() {
    let task =
        Task::with(map! { "folder" => role("a"), "name" => Text::data("b"), "call" => Text::data("lookup('run')") });
    assert_eq!(task.shown("{{ lookup('list', '{{ folder }}/' ~ name) }}"), "'a/b'");
    assert_forbidden(&task, role("{{ lookup('list', '{{ ' + call + ' }}') }}"));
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
