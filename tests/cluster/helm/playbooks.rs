//! The modules' parameters and results, in plain playbooks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use rolecall_tests::{Project, operator_binary};

use super::{add_chart, calls};

/// `user:sesame-42` in base64.
const CREDENTIALS: &str = "Basic dXNlcjpzZXNhbWUtNDI=";

/// Runs `tasks`, in which the helm modules have the project's helm and `home` is its folder.
#[track_caller]
fn play(project: &Project, tasks: &str) {
    let home = project.home().display();
    let modules = ["", "_info", "_template", "_repository", "_pull", "_plugin", "_plugin_info", "_registry_auth"];
    let defaults =
        modules.map(|name| format!("kubernetes.core.helm{name}: {{binary_path: {home}/bin/helm}}")).join(", ");
    project.write("tasks.yml", tasks);
    let play = format!(
        "[{{hosts: localhost, gather_facts: false, vars: {{home: {home}}}, module_defaults: {{{defaults}}}, \
         tasks: [import_tasks: tasks.yml]}}]"
    );
    let mut command = Command::new(operator_binary());
    command.arg("playbook").arg(project.write("play.yml", &play)).env("KUBECONFIG", &project.identity.kubeconfig);
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Serves the files of `folder` to whoever has the [`CREDENTIALS`], and gives its address.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
            let (status, body) = match head.iter().any(|line| line.ends_with(CREDENTIALS)) {
                true if path == "/v2/" => ("200 OK", Vec::new()),
                true => std::fs::read(folder.join(&path[1..]))
                    .map_or(("404 Not Found", Vec::new()), |file| ("200 OK", file)),
                false => ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"charts\"", Vec::new()),
            };
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            drop(stream.write_all(&[head.into_bytes(), body].concat()));
        }
    });
    address
}

const RELEASE: &str = r#"
    - copy: {dest: '{{ home }}/values.yaml', content: '{note: first, list: [{a: y, b: 2}], gone: null}'}
    - helm: &shop
        name: shop
        namespace: @NS@
        chart_ref: '{{ home }}/chart'
        values_files: ['{{ home }}/values.yaml']
        values: {note: second, text: "sesame \x7f \u2028 \U0001F600 $HOME", flag: 'n'}
        set_values: [{value: 'list[0].b=1000000,word="sesame"'}, {value: 'code=007', value_type: string}]
      check_mode: true
      register: dry
    - {helm: *shop, register: first}
    - {helm: *shop, register: again}
    - {helm_info: {name: shop, namespace: @NS@}, register: info}
    - {helm: {<<: *shop, values: {note: other}}, check_mode: true, diff: true, register: edit}
    - helm: &more {name: shop, namespace: @NS@, chart_ref: '{{ home }}/chart', reuse_values: true, reset_values: false, values: {more: 1}}
      register: reused
    - {helm: *more, register: reused_again}
    - {helm: &gone {name: shop, namespace: @NS@, state: absent, purge: false}, register: removed}
    - {helm: *gone, register: removed_again}
    - {helm_info: {name: shop, namespace: @NS@, release_state: deployed}, register: none}
    - {helm: {<<: *shop, replace: true, atomic: false}, register: replaced}
    - {helm: {<<: *shop, name: --dry-run}, register: dashed, ignore_errors: true}
    - {helm: {<<: *shop, binary_path: /no/helm}, register: missing, ignore_errors: true}
    - {helm: {<<: *shop, context: nowhere}, register: lost, ignore_errors: true}
    - assert:
        that:
          - dry is changed and dry.status.release_values.current == {} and first.status.revision == '1'
          - first is changed and first.status.chart == 'shop-1.0.0' and first.status.app_version == '2.10'
          - first.status.release_values == expected and again is not changed and again.status == first.status
          - info.status['values'] == expected and info.status.manifest | length == 5 and info.status.hooks | length == 1
          - "edit is changed and '+  note: other' in edit.diff.prepared"
          - reused.status.revision == '2' and reused.status.release_values.word == 'sesame' and reused_again is not changed
          - removed is changed and removed.status.status == 'uninstalled' and removed_again is not changed
          - none.status is undefined and replaced.status.status == 'deployed'
          - "'dash' in dashed.msg and '/no/helm: No such file' in missing.msg and 'nowhere' in lost.stderr"
      vars:
        expected:
          {note: second, text: "sesame \x7f \u2028 \U0001F600 $HOME", flag: 'n', list: [{a: true, b: 1000000}], gone: null, word: sesame, code: '007'}
    "#;

const SOURCES: &str = r#"
    - copy: {dest: '{{ home }}/chart/templates/size.yaml', content: "size: {{ '{{ .Values.size }}' }}"}
    - helm_template: {chart_ref: '{{ home }}/chart', show_only: templates/size.yaml, set_values: [{value: size=1000000}]}
      register: rendered
    - shell: bin/helm package chart -d served && bin/helm repo index served --url http://ADDRESS
    - helm_repository: &repository {name: ours, url: 'http://ADDRESS/', username: user, password: sesame-42}
      register: added
    - {helm_repository: *repository, register: added_again}
    - {helm_repository: {<<: *repository, url: 'http://ADDRESS/other'}, register: clash, ignore_errors: true}
    - helm_pull: {chart_ref: ours/shop, chart_version: 1.0.0, destination: '{{ home }}', username: user, password: sesame-42}
      loop: [1, 2]
      register: archives
    - {helm_repository: {name: ours, state: absent}, loop: [1, 2], register: dropped}
    - helm_pull: &pull {chart_ref: shop, url: 'http://ADDRESS', destination: '{{ home }}/out', untar_chart: true, username: user, password: sesame-42}
    - {helm_pull: {<<: *pull, force: true, password: wrong}, register: refused, ignore_errors: true}
    - {helm_pull: {<<: *pull, chart_version: 1.0.0}, register: kept}
    - {helm_pull: {<<: *pull, force: true}}
    - helm_pull: {chart_ref: 'http://ADDRESS/shop-1.0.0.tgz', destination: '{{ home }}/out', username: user, password: sesame-42}
    - helm_registry_auth: {host: ADDRESS, username: user, password: sesame-42, plain_http: true}
      register: login
    - helm_registry_auth: {host: ADDRESS, state: absent}
    - file: {path: '{{ home }}/shout', state: directory}
    - copy: {dest: '{{ home }}/shout/plugin.yaml', content: '{name: shout, version: 1.2.3, command: echo}'}
    - {helm_plugin: {plugin_path: '{{ home }}/shout', verify: false}, loop: [1, 2], register: installed}
    - {helm_plugin_info: {plugin_name: shout}, register: plugins}
    - {helm_plugin: {plugin_name: shout, state: absent}, loop: [1, 2], register: uninstalled}
    - assert:
        that:
          - "'size: 1000000' in rendered.stdout_lines"
          - added is changed and added_again is not changed and 'already' in clash.msg
          - refused is failed and kept is not changed and (home ~ '/out/shop-1.0.0.tgz') is file
          - login is changed and plugins.plugin_list[0].version == '1.2.3'
          - "[archives, dropped, installed, uninstalled] | map(attribute='results') | map('map', attribute='changed') | map('list') | list == [[true, false]] * 4"
    "#;

#[test]
fn a_release_is_installed_upgraded_and_removed_with_no_value_on_a_command_line() {
    for program in ["helm3", "helm"] {
        let project = Project::new();
        add_chart(&project, program);
        play(&project, RELEASE);
        assert!(!calls(&project).contains("sesame"), "{}", calls(&project));
    }
}

#[test]
fn charts_and_plugins_are_fetched_with_no_password_on_a_command_line() {
    for program in ["helm3", "helm"] {
        let project = Project::new();
        add_chart(&project, program);
        play(&project, &SOURCES.replace("ADDRESS", &serve(project.home().join("served"))));
        assert!(!calls(&project).contains("sesame"), "{}", calls(&project));
    }
}
