//! `make demo`: our own operator at work, on a control plane that exists only for this run.

use std::io::{Write, stdout};
use std::time::Instant;

use rolecall_tests::{Cluster, Mark, Project, Signal, eventually, json};

fn main() {
    println!("Rolecall runs roles/memcached against a real Kubernetes API server. No node runs, so no pod starts.\n");
    let cluster = step("Start etcd and kube-apiserver on loopback", Cluster::private);
    let project = step("Apply examples/operator: CRDs and RBAC", || {
        cluster.install_example_operator();
        let project = Project::restricted_on(cluster);
        project.grant_example_role();
        project
    });
    let operator = step("Start ansible-operator", || project.example_operator().start());

    let mark = project.mark();
    let cache = step("Create the Memcached \"sessions\" with size 2", || {
        project.reconciled(&project.create_example("Memcached", "sessions", json!({"size": 2})))
    });
    show_outcome(&project, mark, 2);

    let mark = project.mark();
    step("Change its size to 5", || project.reconciled(&project.cluster.patch(&cache, json!({"spec": {"size": 5}}))));
    show_outcome(&project, mark, 5);

    let mark = project.mark();
    step("Delete its Deployment, and wait for a new one", || {
        project.cluster.delete(&project.wait("Deployment", "sessions"));
        project.wait("Deployment", "sessions");
    });
    show_outcome(&project, mark, 5);

    println!("\n$ kubectl get memcacheds,deployments,services");
    println!("{}", project.cluster.kubectl(&["get", "memcacheds,deployments,services", "--namespace", &project.ns]));

    step("Stop the operator and the servers", || {
        assert!(operator.stop(Signal::SIGTERM).success(), "the operator did not stop cleanly");
        drop(project);
    });
    println!("\nThese times are of an unoptimised build. `make bench` measures an optimised one.");
}

/// Runs one step, and prints how long it took.
fn step<T>(title: &str, work: impl FnOnce() -> T) -> T {
    print!("{title:<56}");
    stdout().flush().expect("standard output is open");
    let start = Instant::now();
    let outcome = work();
    println!("{:>7} ms", start.elapsed().as_millis());
    outcome
}

/// Checks the Deployment, and prints the operator's writes as the API server recorded them.
fn show_outcome(project: &Project, mark: Mark, replicas: u32) {
    assert_eq!(project.wait("Deployment", "sessions")["spec"]["replicas"], replicas);
    let writes = eventually("the audit log", || {
        Some(project.writes_since(mark)).filter(|writes| writes.iter().any(|write| write.resource == "deployments"))
    });
    for write in writes {
        let target = format!("{}/{} {}", write.resource, write.name, write.subresource);
        println!("    the operator sent: {:<6} {}", write.verb, target.trim_end());
    }
    println!("    the Deployment has {replicas} replicas");
}
