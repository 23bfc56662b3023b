//! The modules that reach into pods, and those for events and cluster facts.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rolecall_tests::{Node, Project, Signal, eventually, json};

/// Runs the tasks once, with the pod `web` and the two-container pod `pair` on a node. They must succeed.
#[track_caller]
fn run(project: &Project, tasks: &str) {
    let node = Node::start(project);
    node.pod("web", &["main"]);
    node.pod("pair", &["first", "second"]);
    project.app(tasks, "");
    project.start();
    let ended =
        |app: &_| rolecall_tests::succeeded(app) || rolecall_tests::condition(app, "Failure")["status"] == "True";
    let app = project.until(&project.create("one", json!({})), "finished", ended);
    assert!(rolecall_tests::succeeded(&app), "{:#}", app["status"]);
}

#[test]
fn exec_gives_the_output_and_the_exit_code() {
    run(
        &Project::new(),
        r#"
        - k8s_exec: {namespace: @NS@, pod: pair, command: "sh -c 'echo $CONTAINER; printf \"<%s>\" \"$@\"' sh '' #1 a+b"}
          register: good
        - k8s_exec: {namespace: @NS@, pod: pair, container: second, command: "sh -c 'echo $CONTAINER >&2; exit 3'"}
          register: bad
          ignore_errors: true
        - {k8s_exec: {namespace: @NS@, pod: web, command: no-such-program}, register: unknown, ignore_errors: true}
        - {k8s_exec: {namespace: @NS@, pod: gone, command: "true"}, register: gone, ignore_errors: true}
        - {k8s_exec: {namespace: @NS@, pod: web, command: "echo ran"}, register: checked, check_mode: true}
        - assert:
            that:
              - "good is changed and good.rc == 0 and good.stdout_lines == ['first', '<><#1><a+b>']"
              - bad is failed and bad.rc == bad.return_code == 3 and bad.stderr_lines == ['second']
              - unknown is failed and 'exec failed' in unknown.msg
              - gone.msg is match('Failed to execute on pod gone') and gone.status == 404
              - checked.stdout_lines == ['ran']
        "#,
    );
}

#[test]
fn endless_output_fails_at_the_limit() {
    run(
        &Project::new(),
        "
        - {k8s_exec: {namespace: @NS@, pod: web, command: cat /dev/zero}, register: flood, ignore_errors: true}
        - assert: {that: \"'limit of 64 MiB' in flood.msg\"}
        ",
    );
}

#[test]
fn a_command_that_never_ends_does_not_hold_up_the_operators_stop() {
    let project = Project::new();
    let node = Node::start(&project);
    node.pod("web", &["main"]);
    project.app("- k8s_exec: {namespace: @NS@, pod: web, command: \"sh -c 'touch started; exec sleep 600'\"}", "");
    let operator = project.operator().arg("--graceful-shutdown-timeout=1s").start();
    project.create("one", json!({}));
    eventually("the command to start", || project.home().join("started").exists());
    operator.signal(Signal::SIGTERM);
    assert!(operator.wait().success());
}

#[test]
fn files_and_folders_are_copied_both_ways() {
    let project = Project::new();
    let home = project.home();
    let binary: Vec<u8> = (0..300_000_u32).map(|number| (number % 251) as u8).collect();
    fs::write(project.write("roles/app/files/tree/sub dir/.data", ""), &binary).unwrap();
    project.write("pod/keep", "");
    project.write("back/keep", "");
    run(
        &project,
        &"
        - k8s_cp: {namespace: @NS@, pod: web, local_path: tree, remote_path: @HOME@/pod}
        - k8s_cp: {namespace: @NS@, pod: web, local_path: tree/, remote_path: pod, no_preserve: true}
        - k8s_cp: {namespace: @NS@, pod: web, content: héllo, remote_path: @HOME@/pod/note}
        - {k8s_cp: {namespace: @NS@, pod: web, content: x, remote_path: pod/unwritten}, check_mode: true}
        - k8s_cp: {namespace: @NS@, pod: web, state: from_pod, remote_path: pod/tree, local_path: @HOME@/back}
        - k8s_cp: {namespace: @NS@, pod: web, state: from_pod, remote_path: pod/tree, local_path: @HOME@/fresh}
        - k8s_cp: {namespace: @NS@, pod: web, state: from_pod, remote_path: pod/note, local_path: @HOME@/note}
        "
        .replace("@HOME@", home.to_str().unwrap()),
    );
    for folder in ["pod/tree", "pod", "back/tree", "fresh"] {
        assert!(fs::read(home.join(folder).join("sub dir/.data")).unwrap() == binary, "{folder}");
    }
    assert_eq!(fs::read_to_string(home.join("note")).unwrap(), "héllo");
    assert_eq!(home.join("pod/note").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!home.join("pod/unwritten").exists());
}

#[test]
fn a_copy_reaches_an_init_container_but_none_that_has_yet_to_start() {
    run(
        &Project::new(),
        "
        - k8s_status:
            kind: Pod
            namespace: @NS@
            name: pair
            replace_lists: true
            status:
              initContainerStatuses: [{name: first, started: true}]
              containerStatuses: [{name: second, started: false}]
        - k8s_cp: {namespace: @NS@, pod: pair, container: '{{ item }}', content: a, remote_path: a}
          loop: [first, second]
          register: copies
          ignore_errors: true
        - assert: {that: copies.results.0.changed and copies.results.1.msg == 'Pod container second is not started'}
        ",
    );
}

#[test]
fn a_copy_that_cannot_be_made_says_why() {
    run(
        &Project::new(),
        "
        - k8s_cp: \"{{ {'namespace': '@NS@', 'pod': 'web', 'remote_path': 'a'} | combine(item.given) }}\"
          register: copy
          failed_when: item.says not in copy.msg | default('')
          loop:
            - {given: {content: a, pod: pair}, says: more than 1 container}
            - {given: {content: a, container: other}, says: no container other}
            - {given: {content: a, pod: gone}, says: Failed requested object}
            - {given: {content: a, remote_path: roles}, says: should not be an existing directory}
            - {given: {content: a, remote_path: watches.yaml/a}, says: Not a directory}
            - {given: {local_path: nothing}, says: does not exist in local filesystem}
            - {given: {local_path: a, state: from_pod}, says: does not exist in remote pod filesystem}
        ",
    );
}

#[test]
fn a_log_is_found_by_name_by_labels_or_through_a_workload() {
    let project = Project::new();
    project.add("Service", "front", json!({"spec": {"selector": {"app": "web"}, "clusterIP": "None"}}));
    run(
        &project,
        "
        - {k8s_log: {namespace: @NS@, name: pair, container: second, tail_lines: 5, previous: true}, register: named}
        - {k8s_log: {namespace: @NS@, label_selectors: [app=pair], all_containers: true}, register: all}
        - {k8s_log: {namespace: @NS@, kind: Service, name: front}, register: served}
        - {k8s_log: {namespace: @NS@, name: gone}, register: gone, ignore_errors: true}
        - assert:
            that:
              - named.log_lines[0] == '/containerLogs/@NS@/pair/second' and named.log_lines[-1] == ''
              - named.log is search('tailLines=5') and named.log is search('previous=true')
              - all.log is search('pair/first') and all.log is search('pair/second')
              - served.log is search('web/main') and served is not changed
              - gone.msg == 'Pod @NS@/gone not found.'
        ",
    );
}

#[test]
fn an_event_counts_its_repeats_and_names_its_object() {
    let project = Project::new();
    run(
        &project,
        "
        - k8s_event:
            name: hello
            namespace: @NS@
            message: it works
            reason: Greeted
            appendTimestamp: '{{ item }}'
            involvedObject: {apiVersion: v1, kind: Pod, name: web, namespace: @NS@}
          loop: [false, false, true]
        - k8s_event:
            name: late
            namespace: @NS@
            message: its CRD is not installed
            reason: Late
            involvedObject: {apiVersion: absent.example.com/v1, kind: Backup, name: nightly, namespace: @NS@}
        ",
    );
    let event = project.get("Event", "hello").unwrap();
    assert_eq!(event["count"], 2);
    assert_eq!(event["involvedObject"]["uid"], project.get("Pod", "web").unwrap()["metadata"]["uid"]);
    assert_eq!(project.list("Event").iter().filter(|event| event["reason"] == "Greeted").count(), 2);
}

#[test]
fn cluster_info_lists_the_version_and_every_kind() {
    run(
        &Project::new(),
        "
        - {k8s_cluster_info: {}, register: info}
        - assert:
            that:
              - info.version.server.kubernetes.major == '1' and info.connection.host is match('https://')
              - info.apis.v1.ConfigMap.short_names == ['cm'] and not info.apis.v1.Node.namespaced
              - info.apis['apps/v1'].Deployment.preferred and info.apis['@GROUP@/v1'].App.name == 'apps'
        ",
    );
}
