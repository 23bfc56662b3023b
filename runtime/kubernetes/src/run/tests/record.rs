//! What a run records, the second pass, and owners.

use super::*;
use crate::AccessKind::{Created, Deleted, Read, Unchanged, Updated};

const WRITE: &str = "- k8s: {kind: ConfigMap, namespace: shop, name: m, definition: {data: {a: '{{ a }}'}}}\n";
const LOOK: &str = "- k8s_info: {kind: ConfigMap, namespace: shop, name: m}\n";

#[test]
fn each_object_has_one_entry_with_the_sum_of_its_accesses() {
    let entry = |record: RunRecord| {
        let [(object, access)] = record.accesses().collect::<Vec<_>>()[..] else { panic!("{record:?}") };
        assert_eq!(object.to_string(), "ConfigMap shop/m");
        (access.kind, access.field.clone(), record.changes().count())
    };
    let mut fixture = Fixture::new();
    assert_eq!(entry(fixture.edit("{a: x}").run(&[LOOK])), (Read, None, 0));
    assert_eq!(entry(fixture.run(&[WRITE, WRITE, LOOK])), (Created, None, 1));
    assert_eq!(entry(fixture.run(&[WRITE])), (Unchanged, None, 0));
    assert_eq!(entry(fixture.edit("{a: z}").run(&[WRITE, WRITE])), (Updated, Some("data.a".into()), 1));
    assert_eq!(entry(fixture.run(&[&WRITE.replace("name: m", "name: m, state: absent")])), (Deleted, None, 1));
}

#[test]
fn a_second_pass_follows_an_update_that_the_role_could_act_on() {
    let (list, registered) = (LOOK.replace(", name: m", ""), format!("{WRITE}  register: written\n"));
    for (tasks, is_watched, follows) in [
        ([WRITE, ""], true, false),
        ([WRITE, LOOK], true, false),
        ([LOOK, WRITE], true, true),
        ([&list, WRITE], true, true),
        ([&registered, ""], true, true),
        ([LOOK, WRITE], false, false),
    ] {
        let mut fixture = Fixture::new();
        fixture.policy.watch_dependents = is_watched;
        assert!(fixture.edit("{a: x}").run(&tasks).needs_second_pass().is_none(), "a creation: {tasks:?}");
        assert_eq!(fixture.edit("{a: z}").run(&tasks).needs_second_pass().is_some(), follows, "{tasks:?}");
        assert!(fixture.run(&tasks).needs_second_pass().is_none(), "no change: {tasks:?}");
    }
}

#[test]
fn an_update_of_someone_elses_object_brings_no_second_pass() {
    let mut fixture = Fixture::new();
    fixture.policy.watch_dependents = true;
    fixture.add("{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}");
    assert!(fixture.edit("{a: x}").run(&[LOOK, WRITE]).needs_second_pass().is_none());
}
