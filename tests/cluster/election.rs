//! Replicas share a Lease, and never write at the same time.

use rolecall_tests::{Operator, Project, Signal, json};

use crate::snippets::{CONFIG_MAP, LOG_RUN, await_note, await_runs};

fn replica(project: &Project, lease_duration: &str, renew_deadline: &str) -> Operator {
    let flags = [
        "--leader-elect".to_owned(),
        format!("--leader-election-namespace={}", project.ns),
        format!("--leader-elect-lease-duration={lease_duration}"),
        format!("--leader-elect-renew-deadline={renew_deadline}"),
    ];
    project.operator().args(flags).env("OPERATOR_NAME", "lock").start()
}

#[test]
fn a_standby_runs_nothing_until_the_leader_hands_over() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let leader = replica(&project, "1h", "30m");
    leader.logged("Acquired the leader lease");
    let standby = replica(&project, "1h", "30m");
    project.reconciled(&project.create("one", json!({})));
    assert_eq!(project.settle(), ["one -"]);
    assert!(standby.metrics().contains("leader_election_master_status{name=\"lock\"} 0"));

    assert!(leader.stop(Signal::SIGTERM).success());
    await_runs(&project, &["one -", "one -"]);
    assert_eq!(project.wait("Lease", "lock")["spec"]["leaseTransitions"], 1);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_more() {
    let project = Project::new();
    let pause_once = "- pause: {seconds: 3}\n  when: note == 'stale'\n";
    project.app(&[LOG_RUN, pause_once, CONFIG_MAP].concat(), "");
    let frozen = replica(&project, "5s", "4s");
    let app = project.create("one", json!({"note": "stale"}));
    await_runs(&project, &["one stale"]);
    frozen.signal(Signal::SIGSTOP);
    project.cluster.patch(&app, json!({"spec": {"note": "fresh"}}));
    replica(&project, "1h", "30m");
    await_note(&project, "fresh");
    project.settle();

    let mark = project.mark();
    frozen.signal(Signal::SIGCONT);
    assert!(!frozen.wait().success());
    frozen.logged("lost the leader lease");
    assert!(project.writes_since(mark).iter().all(|request| request.resource == "leases"));
}

#[test]
fn a_leader_whose_lease_is_taken_stops() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let leader = replica(&project, "1h", "30m");
    let lease = project.wait("Lease", "lock");
    project.cluster.patch(&lease, json!({"spec": {"holderIdentity": "another"}}));
    assert!(!leader.wait().success());
    assert_eq!(project.wait("Lease", "lock")["spec"]["holderIdentity"], "another");
}

#[test]
fn a_leader_makes_a_deleted_lease_again_and_goes_on() {
    let project = Project::new();
    project.app(LOG_RUN, "");
    let leader = replica(&project, "1h", "30m");
    project.cluster.delete(&project.wait("Lease", "lock"));
    project.wait("Lease", "lock");
    project.reconciled(&project.create("one", json!({})));
    leader.assert_running();
}
