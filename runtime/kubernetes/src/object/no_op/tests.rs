use rolecall_template::{Origin, map, yaml};

use super::*;

fn read(text: &str) -> Map {
    yaml::parse(text, Origin::Data).unwrap().as_map().unwrap().clone()
}

fn kind(group: &str, name: &str) -> ApiResource {
    let api_version = "v1".into();
    ApiResource { group: group.into(), kind: name.into(), api_version, namespaced: true, ..ApiResource::default() }
}

const POD: &str = "{spec: {containers: [{name: mesh}, {name: web, image: 'web:1', args: [a, b],
    env: [{name: A}, {name: B, value: b}], resources: {limits: {cpu: 500m, memory: 1Gi}}}]}}";

#[test]
fn a_strategic_patch_is_idle_only_if_all_that_it_names_is_there_in_its_order() {
    for (container, expected) in [
        ("image: 'web:1', env: [{name: A, value: ''}, {name: B}], command: [], tty: false", true),
        ("resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {}}, workingDir: null", true),
        ("image: 'web:2'", false),
        ("image: null", false),
        ("args: [a]", false),
        ("args: []", false),
        ("env: [{name: B}, {name: A}]", false),
        ("env: [{name: A}, {name: A}]", false),
        ("env: [{name: B, value: ''}]", false),
        ("env: [{name: A, value: 0}]", false),
        ("env: [{name: B, $patch: delete}]", false),
        ("env: [{name: A}, {$patch: replace}]", false),
        ("resources: {$retainKeys: []}", false),
        ("resources: {limits: {cpu: 5}}", false),
        ("resources: {limits: {memory: 1G}}", false),
        ("resources: {limits: {memory: 1073741824}}", false),
        ("securityContext: {}", false),
        ("misspelt: ''", false),
    ] {
        let patch = read(&format!("{{spec: {{containers: [{{name: web, {container}}}]}}}}"));
        let is_idle = |group, by| is_patched(&kind(group, "Pod"), &read(POD).into(), &patch, by);
        assert_eq!(is_idle("", PatchType::Strategic), expected, "{container}");
        assert!(!is_idle("", PatchType::Merge) && !is_idle("example.com", PatchType::Strategic), "{container}");
    }
}

#[test]
fn a_strategic_patch_replaces_the_selector_of_a_disruption_budget() {
    let live = read("{spec: {minAvailable: 1, selector: {matchLabels: {app: db, role: primary}}}}").into();
    for (labels, by, expected) in [
        ("{app: db, role: primary}", PatchType::Strategic, true),
        ("{app: db}", PatchType::Strategic, false),
        ("{app: db}", PatchType::Merge, true),
    ] {
        let patch = read(&format!("{{spec: {{selector: {{matchLabels: {labels}}}}}}}"));
        assert_eq!(is_patched(&kind("policy", "PodDisruptionBudget"), &live, &patch, by), expected, "{labels}");
    }
}

#[test]
fn a_custom_kind_stores_what_it_is_given() {
    let live = read("{metadata: {}, spec: {on: 1, none: null, list: [{a: null}]}}").into();
    for (patch, expected) in [
        ("{metadata: {labels: {}, annotations: {a: null}}, spec: {list: [{a: null}], gone: null}}", true),
        ("{spec: {on: true}}", false),
        ("{spec: {none: null}}", false),
        ("{spec: {more: []}}", false),
        ("{spec: {list: [{}]}}", false),
        ("{metadata: {labels: {a: ''}}}", false),
    ] {
        assert_eq!(is_patched(&kind("a.io", "App"), &live, &read(patch), PatchType::Merge), expected, "{patch}");
    }
}

#[test]
fn a_replacement_is_idle_only_if_all_that_it_lacks_comes_back() {
    let live = read("{metadata: {uid: u, labels: {a: b}}, type: Opaque, data: {k: dg==}}").into();
    for (body, expected) in [
        ("{metadata: {labels: {a: b}}, stringData: {k: v}}", true),
        ("{metadata: {labels: {a: b}}, stringData: {k: w}}", false),
        ("{metadata: {labels: {a: b, c: null}}, stringData: {k: v}}", false),
        ("{metadata: {labels: {a: b}, uid: other}, stringData: {k: v}}", false),
        ("{metadata: {labels: {a: b}}}", false),
        ("{metadata: {}, stringData: {k: v}}", false),
    ] {
        assert_eq!(is_replaced(&kind("", "Secret"), &live, &read(body)), expected, "{body}");
    }
}

#[test]
fn a_server_side_apply_is_idle_only_with_the_same_fields_as_the_last() {
    let entry = |manager: &str, fields: &str| {
        let fields = map! { "f:spec" => read(fields) };
        map! { "manager" => manager, "operation" => "Apply", "apiVersion" => "v1", "fieldsV1" => fields }
    };
    let ours = r#"{'f:a': {}, 'f:m': {}, 'f:ports': {'k:{"port":53,"protocol":"TCP"}': {.: {}, 'f:port': {}}}}"#;
    let is_idle = |spec: &str, theirs: &str, manager| {
        let managers = Value::from_iter([entry("us", ours), entry("them", theirs)]);
        let live =
            read("{spec: {a: 1, b: 2, m: {x: 1}, ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}}");
        let live = live.with("metadata", map! { "managedFields" => managers }).into();
        is_applied(&kind("a.io", "App"), &live, &read(&format!("{{metadata: {{name: n}}, spec: {spec}}}")), manager)
    };
    let same = "{a: 1, m: {x: 1}, ports: [{port: 53}]}";
    assert!(is_idle(same, "{'f:b': {}}", "us"));
    assert!(!is_idle(same, "{'f:b': {}}", "new") && !is_idle(same, "{'f:m': {'f:x': {}}}", "us"));
    for other in [
        "{a: 2, m: {x: 1}, ports: [{port: 53}]}",
        "{b: 2, m: {x: 1}, ports: [{port: 53}]}",
        "{a: 1, b: 2, m: {x: 1}, ports: [{port: 53}]}",
        "{m: {x: 1}, ports: [{port: 53}]}",
        "{a: 1, m: {}, ports: [{port: 53}]}",
        "{a: 1, m: {x: 1}, ports: []}",
        "{a: 1, m: {x: 1}, ports: [{port: 53, protocol: UDP}]}",
    ] {
        assert!(!is_idle(other, "{}", "us"), "{other}");
    }
}
