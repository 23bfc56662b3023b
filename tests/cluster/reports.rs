//! What users of upstream keep running into.

use rolecall_tests::{Project, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note};

#[test]
fn braces_in_metadata_status_and_api_results_stay_text() {
    let project = Project::new();
    let tasks = "
        - {k8s_info: {kind: ConfigMap, namespace: @NS@, name: rules}, register: found}
        - set_fact: {whole: \"{{ vars['_@NS@_example_com_app'] }}\"}
        - set_fact:
            note: \"{{ whole.metadata.annotations.a }} {{ whole.status.b }} {{ found.resources[0].data.c | trim }}\"
    ";
    project.app("- import_tasks: read.yml\n- import_tasks: write.yml", "");
    project.write("roles/app/tasks/read.yml", tasks);
    project.write("roles/app/tasks/write.yml", CONFIG_MAP);
    project.add("ConfigMap", "rules", json!({"data": {"c": "{{ 1 + 1 }}"}}));
    let app = project.create("one", json!({}));
    project.cluster.patch(&app, json!({"metadata": {"annotations": {"a": "{{ $labels.pod }}"}}}));
    project.cluster.patch_status(&app, json!({"b": "{% if"}));
    project.start();
    await_note(&project, "{{ $labels.pod }} {% if {{ 1 + 1 }}");
}

#[test]
fn spec_text_runs_no_code_by_way_of_facts_loops_filters_or_includes() {
    let project = Project::new();
    project.app("- include_tasks: '{{ route }}.yml'", "");
    let routes = [
        ("fact", "- set_fact: {copy: '{{ text }}'}\n- debug: {msg: '{{ copy }}'}"),
        ("loop", "- debug: {msg: '{{ item }}'}\n  loop: ['{{ text }}']"),
        ("decoded", "- set_fact: {copy: '{{ encoded | b64decode }}'}\n- debug: {var: copy}"),
        ("include", "- include_tasks: fact.yml\n  vars: {text: '{{ encoded | b64decode }}'}"),
        ("file", "- debug: {msg: \"{{ lookup('template', 'text.j2') }}\"}"),
        ("condition", "- debug:\n  when: '{{ call }}'"),
    ];
    let call = "lookup('pipe', 'echo ran >> $RUN_LOG')";
    let text = format!("{{{{ {call} }}}}");
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &text);
    project.write("roles/app/templates/text.j2", "{{ text }}");
    routes.iter().for_each(|(route, tasks)| drop(project.write(&format!("roles/app/tasks/{route}.yml"), tasks)));
    project.start();
    for (route, _) in routes {
        let app = project.create(route, json!({"route": route, "text": text, "encoded": encoded, "call": call}));
        let message = project.failure(&app)["message"].to_string();
        assert!(message.contains("a template in an object's spec may not call a lookup"), "{route}: {message}");
        assert!(project.runs().is_empty(), "the route {route} ran the lookup");
    }
}

#[test]
fn a_syntax_error_in_an_included_file_reaches_the_status_with_its_line() {
    let project = Project::new();
    project.app("- include_tasks: '{{ file }}.yml'", "");
    project.write("roles/app/tasks/yaml.yml", "- debug:\n- debug: {msg: [a}");
    project.write("roles/app/tasks/jinja.yml", "- debug:\n- debug: {msg: '{{ a | }}'}");
    project.start();
    for file in ["yaml", "jinja"] {
        let failure = project.failure(&project.create(file, json!({"file": file})));
        assert!(failure["message"].as_str().unwrap().contains(&format!("{file}.yml:2")), "{failure}");
    }
}

#[test]
fn a_rescued_failure_is_a_success_and_lets_the_finalizer_go() {
    let project = Project::new();
    let tasks = ["- block: [fail: {}]\n  rescue: [debug: {}]\n", LOG_RUN].concat();
    project.app(&tasks, "finalizer: {name: example.com/last, vars: {note: last}}");
    project.start();
    let app = project.reconciled(&project.create("one", json!({})));
    project.cluster.delete(&app);
    project.gone(&app);
    assert_eq!(project.runs(), ["one -", "one last"]);
}

#[test]
fn one_secret_is_read_with_get_alone_and_its_forbidden_watch_stalls_no_other() {
    let project = Project::restricted();
    let read =
        "- {k8s_info: {kind: Secret, namespace: @NS@, name: key}, register: found, failed_when: not found.resources}\n";
    project.app(&[read, CONFIG_MAP].concat(), "watchReadResources: true");
    project.grant(json!([
        {"apiGroups": [project.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["key"], "verbs": ["get"]},
    ]));
    project.add("Secret", "key", json!({}));
    let operator = project.start();
    project.reconciled(&project.create("one", json!({"note": "a"})));
    project.cluster.delete(&project.wait("ConfigMap", "one"));
    await_note(&project, "a");
    assert_eq!(operator.log().matches("Watching is forbidden").count(), 1);
}

#[test]
fn no_folder_need_be_writable_even_for_commands() {
    let project = Project::new();
    project.app(&["- shell: test -r $KUBECONFIG\n", CONFIG_MAP].concat(), "");
    let below_a_file = project.home().join("watches.yaml/none");
    project.operator().env("HOME", &below_a_file).env("TMPDIR", &below_a_file).start();
    project.reconciled(&project.create("one", json!({})));
}
