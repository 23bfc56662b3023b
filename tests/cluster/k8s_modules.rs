//! The Kubernetes modules in plain playbooks, whose `assert` tasks hold the expectations.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use rolecall_tests::{Node, Project, json, operator_binary};

const VARIABLES: &str = "
- hosts: localhost
  gather_facts: false
  module_defaults:
    k8s: &here {namespace: @NS@}
    k8s_info: *here
    k8s_scale: *here
    k8s_json_patch: *here
    k8s_status: *here
  vars:
    web:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: '{{ name | default(\"web\") }}', labels: {tier: web}}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: web, env: '{{ env | default([]) }}'}]}
  tasks:
    - import_tasks: tasks.yml
";

#[track_caller]
fn play(project: &Project, tasks: &str) {
    project.write("tasks.yml", tasks);
    let output = Command::new(operator_binary())
        .arg("playbook")
        .arg(project.write("play.yml", VARIABLES))
        .env("KUBECONFIG", &project.identity.kubeconfig)
        .output()
        .unwrap();
    let text = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&text));
}

#[test]
fn k8s_reports_each_method_and_whether_it_changed_anything() {
    play(
        &Project::new(),
        "
        - {k8s: {kind: cm, name: m, state: patched}, register: missing}
        - {k8s: {kind: cm, name: m, definition: {data: {a: x}}}, register: made}
        - {k8s: {kind: cm, name: m, definition: {data: {a: x}}}, register: same}
        - {k8s: {kind: cm, name: m, definition: {data: {b: z}}, hidden_fields: [metadata.uid]}, register: merged}
        - {k8s: {kind: cm, name: m, definition: {data: {c: w}}, force: true}, register: forced}
        - {k8s: {kind: cm, name: m, state: absent, wait: true}, register: gone}
        - {k8s: {kind: cm, name: m, state: absent}, register: still_gone}
        - assert:
            that:
              - not (missing.changed or same.changed or still_gone.changed)
              - made.changed and merged.changed and forced.changed and gone.changed
              - \"[made, merged, forced, gone] | map(attribute='method') == ['create', 'update', 'replace', 'delete']\"
              - merged.result.data == dict(a='x', b='z') and 'uid' not in merged.result.metadata
              - forced.result.data == dict(c='w')
        ",
    );
}

#[test]
fn lists_merge_by_key_unless_the_merge_type_or_apply_says_otherwise() {
    play(
        &Project::new(),
        "
        - {k8s: {definition: '{{ web }}', apply: true}, vars: {env: [{name: A}]}}
        - {k8s: {definition: '{{ web }}'}, vars: {env: [{name: B}]}, register: patched}
        - {k8s: {definition: '{{ web }}', apply: true}, vars: {env: [{name: C}]}, register: applied}
        - {k8s: {definition: '{{ web }}', apply: true}, vars: {env: [{name: C}]}, register: again}
        - {k8s: {definition: '{{ web }}', merge_type: merge}, vars: {env: [{name: D}]}, register: merged}
        - assert:
            that: item.0.result.spec.template.spec.containers[0].env | map(attribute='name') | sort | join == item.1
          loop: \"{{ [[patched, 'AB'], [applied, 'BC'], [merged, 'D']] }}\"
        - assert: {that: not again.changed}
        ",
    );
}

#[test]
fn server_side_apply_respects_other_managers_unless_forced() {
    let project = Project::new();
    project.add("ConfigMap", "m", json!({"data": {"a": "theirs"}}));
    play(
        &project,
        "
        - k8s: {kind: ConfigMap, name: m, definition: {data: {a: ours}}, apply: true, server_side_apply: {field_manager: me}}
          register: refused
          ignore_errors: true
        - k8s:
            definition: {kind: ConfigMap, metadata: {name: '{{ item }}'}, data: {a: ours}}
            apply: true
            server_side_apply: {field_manager: me, force_conflicts: true}
          loop: [m, m, new]
          register: forced
        - k8s: {kind: ConfigMap, name: m, definition: {data: {a: ours}}, apply: true, server_side_apply: {field_manager: too}}
          register: shared
        - assert:
            that:
              - shared.changed
              - refused.reason == 'Conflict' and refused.error == 409
              - forced.results | map(attribute='changed') == [true, false, true]
              - forced.results[2].result.metadata.managedFields[0].manager == 'me'
        ",
    );
}

#[test]
fn objects_come_from_files_templates_urls_and_lists() {
    let project = Project::new();
    project.write(
        "files/two.yml",
        "{kind: ConfigMap, metadata: {name: a}}\n---\n---\n{kind: ConfigMap, metadata: {name: b}}",
    );
    project.write("templates/c.j2", "{kind: ConfigMap, metadata: {name: '[[ 1 + 1 ]]c'}, data: {gone: '[[ omit ]]'}}");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/d.yml", server.local_addr().unwrap());
    thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\n{kind: ConfigMap, metadata: {name: d}}").unwrap();
    });
    play(
        &project,
        &"
        - {k8s: {src: two.yml}, register: file}
        - k8s: {template: {path: c.j2, variable_start_string: '[[', variable_end_string: ']]'}}
        - k8s: {src: URL}
        - k8s: {definition: {kind: ConfigMapList, items: [{metadata: {name: e}}]}}
        - {k8s: {kind: ConfigMap, generate_name: f-}, register: generated}
        - {k8s: {kind: ConfigMap, name: g, append_hash: true}, register: hashed}
        - assert:
            that:
              - file.result.results | map(attribute='result.metadata.name') == ['a', 'b']
              - generated.result.metadata.name is match('f-.{5}$')
              - hashed.result.metadata.name == dict(kind='ConfigMap', metadata=dict(name='g')) | k8s_config_resource_name
        "
        .replace("URL", &url),
    );
    assert_eq!(project.list("ConfigMap").len(), 7);
    assert!(project.get("ConfigMap", "2c").unwrap()["data"].is_null());
}

#[test]
fn selectors_filter_what_is_written_and_choose_what_is_deleted() {
    let project = Project::new();
    play(
        &project,
        "
        - k8s:
            definition: {kind: Secret, metadata: {name: '{{ item }}', labels: {tier: '{{ item }}'}}}
            label_selectors: ['tier notin (d)']
          loop: [a, b, c, d]
        - {k8s: {kind: Secret, state: absent, label_selectors: [tier=a], delete_options: {gracePeriodSeconds: 0}}}
        - {k8s: {kind: Secret, state: absent}, register: unnamed}
        - {k8s_info: {kind: Secret}, register: left}
        - k8s: {kind: Secret, state: absent, delete_all: true}
        - assert:
            that: [not unnamed.changed, \"left.resources | map(attribute='metadata.name') == ['b', 'c']\"]
        ",
    );
    assert!(project.list("Secret").is_empty());
}

#[test]
fn a_refusal_carries_the_servers_reason_and_can_be_passed_over() {
    play(
        &Project::new(),
        "
        - {k8s: {kind: ConfigMap, name: Bad_Name}, register: refused, ignore_errors: true}
        - {k8s: {kind: Nothing, name: x}, register: unknown, ignore_errors: true}
        - k8s:
            definition: [{kind: ConfigMap, metadata: {name: Bad_Name}}, {kind: ConfigMap, metadata: {name: good}}]
            continue_on_error: true
          register: both
        - assert:
            that:
              - refused.reason == 'Unprocessable Entity' and refused.status == 422 and 'RFC 1123' in refused.msg
              - unknown.msg is search('exact match for v1.Nothing')
              - both.result.results[0].error.reason == refused.reason and both.result.results[1].changed
        ",
    );
}

#[test]
fn check_mode_changes_nothing() {
    let project = Project::new();
    let before = project.add("ConfigMap", "m", json!({"data": {"a": "old"}}));
    play(
        &project,
        "
        - check_mode: true
          block:
            - {k8s: {kind: ConfigMap, name: new}, register: made}
            - {k8s: {kind: ConfigMap, name: m, definition: {data: {a: new}}}, register: patched}
            - {k8s_json_patch: {kind: ConfigMap, name: m, patch: [{op: remove, path: /data}]}, register: edited}
            - {k8s: {kind: ConfigMap, name: m, state: absent, wait: true}, register: gone}
        - assert: {that: made.changed and patched.result.data.a == 'new' and edited.changed and gone.changed}
        ",
    );
    assert_eq!(project.list("ConfigMap"), [before]);
}

#[test]
fn validate_names_unknown_fields_and_wrong_types() {
    play(
        &Project::new(),
        "
        - k8s: {kind: ConfigMap, name: m, definition: {dta: {}, immutable: maybe}, validate: {fail_on_error: true}}
          register: strict
          ignore_errors: true
        - {k8s: {kind: ConfigMap, name: m, definition: {dta: {}}, validate: {fail_on_error: true, strict: false}}}
        - {k8s: {definition: '{{ web }}', validate: {fail_on_error: true}}}
        - assert:
            that: strict.msg is search('dta is not a known field') and strict.msg is search('immutable must be')
        ",
    );
}

#[test]
fn validate_only_warns_about_a_custom_kind() {
    let project = Project::new();
    let mut crd = project.crd_manifest("App", &["v1"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object"}}});
    project.cluster.install_crd(&crd);
    let object = project.manifest("v1", "App", "one", json!({}));
    let tasks = "
        - k8s: {definition: '{{ app | combine(dict(sepc=1)) }}', validate: {fail_on_error: true}}
          vars: {app: APP}
          register: made
          # The server publishes a CRD's schema a moment after it serves the kind.
          until: made.warnings | default([]) is search('sepc is not a known field')
          retries: 300
          delay: 0.1
        ";
    play(&project, &tasks.replace("APP", &object.to_string()));
}

#[test]
fn a_new_order_of_a_keyed_list_is_no_change() {
    play(
        &Project::new(),
        "
        - k8s: {kind: Service, name: web, definition: {spec: {ports: '{{ item }}'}}}
          loop: [[{name: a, port: 80}, {name: b, port: 81}], [{name: b, port: 81}, {name: a, port: 80}]]
          register: made
        - assert: {that: made.results.1.result.spec.ports.0.name == 'b' and not made.results.1.changed}
        ",
    );
}

#[test]
fn numbers_in_text_become_numbers_only_where_the_api_needs_them() {
    play(
        &Project::new(),
        "
        - k8s:
            kind: Service
            name: web
            definition: {metadata: {labels: {port: '{{ item }}'}}, spec: {ports: [{name: 'p{{ item }}', port: '{{ item }}', targetPort: '90'}]}}
          loop: ['80', '81']
          register: made
        - assert:
            that:
              - made.results[1].result.spec.ports | map(attribute='port') | sort == [80, 81]
              - made.results[1].result.metadata.labels.port == '81'
        ",
    );
}

#[test]
fn a_kind_can_be_used_right_after_its_crd_is_made() {
    let project = Project::new();
    let mut crd = project.crd_manifest("Tool", &["v1"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"size": {"type": "integer"}});
    project.write("files/crd.json", &crd.to_string());
    play(
        &project,
        "
        - {k8s_info: {api_version: @GROUP@/v1, kind: Tool}, register: before}
        - k8s: {src: crd.json}
        - {k8s: {api_version: @GROUP@/v1, kind: Tool, name: t, definition: {size: '{{ item }}'}}, loop: ['1', '2']}
        - {k8s_info: {api_version: @GROUP@/v1, kind: tools}, register: after}
        - assert: {that: not before.api_found and after.resources.0.size == 2}
        ",
    );
}

#[test]
fn k8s_info_and_the_lookup_find_objects_by_name_label_and_field() {
    let project = Project::new();
    project.add("ConfigMap", "a", json!({"data": {"k": "{{ not a template }}"}}));
    project.cluster.running_pod(&project.ns, "p", json!({"app": "x"}));
    play(
        &project,
        "
        - k8s: {definition: '{{ web }}'}
        - {k8s_facts: {namespace: @NS@, kind: Deployment, label_selectors: [tier=web]}, register: loose}
        - {k8s_info: {kind: Pod, field_selectors: [status.phase=Running], wait: true}, register: running}
        - {k8s_info: {kind: Pod, name: none}, register: missing}
        - assert:
            that:
              - loose.resources | map(attribute='apiVersion') == ['apps/v1']
              - running.resources | length == 1 and missing.resources == []
              - lookup('k8s', kind='ConfigMap', namespace='@NS@', resource_name='a').data.k | length == 20
              - query('k8s', kind='Pod', namespace='@NS@', label_selector='app=y') == []
              - query('k8s', resource_definition=web, namespace='@NS@') | length == 1
              - lookup('k8s', cluster_info='api_groups') is contains('apps')
              - lookup('k8s', cluster_info='version').kubernetes.major == '1'
        ",
    );
}

#[test]
fn k8s_scale_scales_one_or_many_and_minds_its_preconditions() {
    play(
        &Project::new(),
        "
        - {k8s: {definition: '{{ web }}'}, loop: [a, b], loop_control: {loop_var: name}}
        - {k8s_scale: {kind: Deployment, name: a, replicas: 3, current_replicas: 2}, register: held}
        - {k8s_scale: {kind: Deployment, name: a, replicas: 3, wait: false}, register: one}
        - {k8s_scale: {kind: Deployment, label_selectors: [tier], replicas: 3, wait: false}, register: many}
        - {k8s_scale: {kind: Deployment, name: a, replicas: 1, wait_timeout: 0}, register: late, ignore_errors: true}
        - assert:
            that:
              - not held.changed and one.changed and one.result.spec.replicas == 3
              - many.results | map(attribute='changed') == [false, true]
              - late.msg == 'Resource scaling timed out'
        ",
    );
}

#[test]
fn k8s_json_patch_applies_its_operations_or_says_why_not() {
    let project = Project::new();
    project.add("ConfigMap", "m", json!({"data": {"a": "x"}}));
    play(
        &project,
        "
        - k8s_json_patch: {kind: ConfigMap, name: '{{ item }}', patch: [{op: move, from: /data/a, path: /data/b}]}
          loop: [m, m, none]
          register: moves
          ignore_errors: true
        - assert:
            that: moves.results.0.result.data == dict(b='x') and moves.results[1:] | map(attribute='status') == [422, 404]
        ",
    );
}

#[test]
fn k8s_status_merges_fields_and_conditions_or_replaces_them() {
    let project = Project::new();
    project.crd("App", &["v1"]);
    project.create("one", json!({}));
    play(
        &project,
        "
        - k8s_status: {api_version: @GROUP@/v1, kind: App, name: one}
          args: '{{ item }}'
          loop:
            - {status: {list: [1, 2]}, conditions: [{type: A, status: true, lastTransitionTime: '2020-01-01T00:00:00Z'}]}
            - {status: {list: [1]}, conditions: [{type: A, status: 'True', lastTransitionTime: '2021-01-01T00:00:00Z'}]}
            - {status: {list: [1]}, replace_lists: true, conditions: [{type: B, status: Unknown}]}
            - {status: {phase: new}, replace: true}
            - {conditions: [{type: A, status: 'False', reason: two words}]}
          register: steps
          ignore_errors: true
        - assert:
            that:
              - steps.results[:4] | map(attribute='changed') == [true, false, true, true]
              - steps.results.2.result.status.conditions | map(attribute='type') == ['A', 'B']
              - steps.results.3.result.status == dict(phase='new') and steps.results.4.failed
        ",
    );
}

#[test]
fn connection_options_choose_another_identity() {
    let project = Project::new();
    let nobody = project.cluster.service_account(&project.ns, "nobody");
    let tasks = "
        - k8s_info: {kind: Secret}
          args: '{{ item }}'
          loop:
            - {kubeconfig: KUBECONFIG}
            - {kubeconfig: \"{{ lookup('file', 'KUBECONFIG') | from_yaml }}\"}
            - {host: 'HOST', api_key: TOKEN, ca_cert: CERTIFICATE}
            - {impersonate_user: 'USER'}
          register: reads
          ignore_errors: true
        - {k8s_info: {kind: Secret}, environment: {K8S_AUTH_KUBECONFIG: KUBECONFIG}, register: read, ignore_errors: true}
        - {assert: {that: item.status == 403 and 'nobody' in item.msg}, loop: '{{ reads.results + [read] }}'}
        "
    .replace(" KUBECONFIG", &format!(" {}", nobody.kubeconfig.display()))
    .replace("'KUBECONFIG'", &format!("'{}'", nobody.kubeconfig.display()))
    .replace("HOST", project.cluster.url())
    .replace("CERTIFICATE", project.cluster.certificate().to_str().unwrap())
    .replace("USER", &nobody.user)
    .replace("TOKEN", &nobody.token);
    play(&project, &tasks);
}

#[test]
fn results_have_the_servers_warnings_and_a_diff_without_the_hidden_fields() {
    play(
        &Project::new(),
        "
        - {k8s: {kind: ConfigMap, name: m, definition: {datum: {}, data: {a.b: x, c: x}}}, register: made}
        - k8s: {kind: ConfigMap, name: m, definition: {data: {a.b: z, c: z}}, hidden_fields: ['data[a.b]']}
          diff: true
          register: edited
        - k8s_json_patch: {kind: ConfigMap, name: m, patch: [{op: test, path: /data/c, value: z}], hidden_fields: [data]}
          diff: true
          register: tested
        - k8s: {kind: ConfigMap, name: m, definition: {data: {c: '{{ item | length }}'}}, hidden_fields: '{{ item }}'}
          loop: [[data], [data, metadata.managedFields]]
          register: unseen
        - assert:
            that:
              - made.warnings == ['unknown field \"datum\"'] and edited.warnings is undefined
              - edited.diff.before.data == dict(c='x') and edited.diff.after.data == edited.result.data
              - unseen.results | map(attribute='changed') == [true, false]
              - tested.diff == {} and tested.result.data is undefined
        ",
    );
}

#[test]
fn a_drain_stops_at_a_disruption_budget_and_warns_of_pods_that_linger() {
    let project = Project::new();
    let node = Node::start(&project);
    node.pod("db", &["main"]);
    node.pod("web", &["main"]);
    let budget = project.cluster.create(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": project.ns},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    }));
    let counts = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
    project.cluster.patch_status(&budget, counts);
    let mark = project.mark();
    play(
        &project,
        "
        - {k8s_drain: {name: @NS@, delete_options: {force: true}}, register: held, ignore_errors: true}
        - k8s_drain:
            name: @NS@
            pod_selectors: [app=web]
            delete_options: {force: true, terminate_grace_period: 7, wait_timeout: 1, wait_sleep: 1}
          register: slow
        - assert:
            that:
              - held.status == 429 and 'disruption budget' in held.msg
              - slow.changed and 'already marked' in slow.result and 'timeout' in slow.warnings.0
        ",
    );
    let grace = |name| project.get("Pod", name).unwrap()["metadata"]["deletionGracePeriodSeconds"].as_i64();
    assert_eq!([grace("db"), grace("web")], [None, Some(7)]);
    // The cordon, nine tries for the one pod, and one for the other.
    assert_eq!(project.writes_since(mark).len(), 11);
}

#[test]
fn a_daemon_set_goes_back_to_its_last_revision() {
    play(
        &Project::new(),
        "
        - k8s: {definition: \"{{ web | combine(dict(kind='DaemonSet')) }}\"}
          register: first
        - k8s:
            kind: ControllerRevision
            name: first
            definition:
              metadata: {labels: {app: web}}
              revision: 1
              data: {spec: {template: \"{{ first.result.spec.template | combine({'$patch': 'replace'}) }}\"}}
        - {k8s: {definition: \"{{ web | combine(dict(kind='DaemonSet')) }}\"}, vars: {env: [{name: A}]}}
        - {k8s_rollback: {kind: DaemonSet, namespace: @NS@, label_selectors: [tier=web]}, register: back}
        - assert: {that: back.changed and back.rollback_info.0.resources.spec.template == first.result.spec.template}
        ",
    );
}

#[test]
fn a_kustomization_is_built_by_the_tool_that_is_found() {
    let project = Project::new();
    project.write("base/kustomization.yaml", "configMapGenerator: [{name: m, literals: [a=x]}]");
    let tool = project.write("bin/kustomize", "#!/bin/sh\necho \"$A $*\"\n");
    std::fs::set_permissions(tool, PermissionsExt::from_mode(0o755)).unwrap();
    let tasks = "
        - {k8s: {definition: \"{{ lookup('kustomize', dir='base', binary_path='KUBECTL') }}\"}, register: made}
        - {debug: {msg: \"{{ lookup('kustomize', dir='none', binary_path='KUBECTL') }}\"}, register: bad, ignore_errors: true}
        - assert:
            that:
              - made.result.data == dict(a='x') and 'exit code' in bad.msg
              - lookup('kustomize', dir='-x', opt_dirs=playbook_dir ~ '/bin', enable_helm=true, environment='A=b=c') | trim
                == 'b=c build ./-x --enable-helm'
        ";
    play(&project, &tasks.replace("KUBECTL", &rolecall_tests::tool("kubectl").to_string_lossy()));
}
