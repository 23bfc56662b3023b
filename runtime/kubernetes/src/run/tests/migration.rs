//! Workloads as version 0.1.0 has left them.

use super::*;

/// What its binary wrote for these tasks, after one rollout to `pass: a`.
const OLD_DIGESTS: &str = "ConfigMap/m=ead76f8e70b5dd3b.6eb2650e7258cc09,Secret/db=all.d6dce302f9263238";
const OLD_STAMP: &str = "d04f9fcd19a05d49";
const SETTINGS: &str = "- k8s: {kind: ConfigMap, namespace: shop, name: m, definition: {data: {A: x, B: z}}}\n";

fn workload() -> String {
    DATABASE.replace("envFrom:", "env: [{name: A, valueFrom: {configMapKeyRef: {name: m, key: A}}}], envFrom:")
}

/// The cluster with pods that have `pass: a`, and a Secret that has been given `stored` since.
fn left_behind(stored: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.policy.rollout = crate::RolloutPolicy::Never;
    fixture.edit("{pass: a}").run(&[SECRET, SETTINGS, &workload()]);
    let (digests, stamp) = (marks::DIGESTS.key, marks::STAMP.key);
    let template = format!("{{template: {{metadata: {{annotations: {{{stamp}: {OLD_STAMP}}}}}}}}}");
    fixture.patch(
        "StatefulSet",
        "db",
        &format!("{{metadata: {{annotations: {{{digests}: '{OLD_DIGESTS}'}}}}, spec: {template}}}"),
    );
    fixture.patch("Secret", "db", &format!("{{stringData: {stored}}}"));
    fixture.policy = Fixture::new().policy;
    fixture.restart();
    fixture
}

#[test]
fn an_upgrade_rolls_only_what_was_owed_and_leaves_no_guessable_digest() {
    let (workload, salted) = (workload(), SECRET.replace("'{{ pass }}'", "'{{ pass }}{{ 999999999 | random }}'"));
    for (stored, spec, secret, restarts) in [
        ("{}", "{}", SECRET, 0),
        ("{THEIRS: added}", "{}", SECRET, 0),
        ("{PASS: drifted}", "{}", SECRET, 0),
        ("{PASS: held back}", "{}", &salted, 0),
        ("{PASS: b}", "{pass: b}", SECRET, 1),
        ("{}", "{pass: b}", SECRET, 1),
    ] {
        for tasks in [[secret, SETTINGS, &workload], [&workload, SETTINGS, secret], [secret, &workload, ""]] {
            let mut fixture = left_behind(stored);
            assert_eq!(
                [fixture.edit(spec).restarts(&tasks), fixture.restarts(&tasks)],
                [restarts, 0],
                "{stored} {spec} {tasks:?}"
            );
            let now = fixture.get("StatefulSet", "db");
            assert!(!["d6dce302f9263238", "6eb2650e7258cc09"].iter().any(|old| now.to_string().contains(old)));
            assert_eq!(marks::STAMP.of(&now) == Some(OLD_STAMP), restarts == 0);
            assert_eq!(fixture.edit("{pass: c}").restarts(&tasks), 1);
        }
    }
}

#[test]
fn a_digest_that_matches_nothing_is_not_owed_if_it_has_come_from_a_backup() {
    let (role, before, since) = (crate::ROLE_FIELD_MANAGER, "1960-01-01T00:00:00Z", "2999-01-01T00:00:00Z");
    for (manager, time, restarts) in [("velero", since, 0), (role, before, 0), (role, since, 1)] {
        let (backed_up, mut fixture) = (left_behind("{PASS: b}"), Fixture::new());
        for (kind, name) in [("Secret", "db"), ("ConfigMap", "m"), ("StatefulSet", "db")] {
            let mut object = backed_up.get(kind, name).as_map().unwrap().clone();
            object
                .child_mut("metadata")
                .insert("managedFields", Value::from_iter([map! { "manager" => manager, "time" => time }]));
            fixture.fake.add(&object, "shop").unwrap();
        }
        assert_eq!(fixture.edit("{pass: b}").restarts(&[&workload(), SECRET, SETTINGS]), restarts, "{manager}");
        assert!(!fixture.get("StatefulSet", "db").to_string().contains("d6dce302f9263238"));
    }
}
