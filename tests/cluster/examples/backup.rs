//! WebAppBackup and WebAppRestore. No pod runs, so each test reports its Jobs' ends itself.

use rolecall_tests::{Project, Value, eventually, json, secret_value};

use super::{assert_fails_with, named, owners, pod_template, secret_behind, serve, shop};

fn in_phase(project: &Project, object: &Value, phase: &str) -> Value {
    project.until(object, phase, |now| now["status"]["phase"] == phase)
}

fn complete(project: &Project, object: &Value, job: &str) -> Value {
    in_phase(project, object, "Running");
    project.cluster.mark_ready(&project.wait("Job", job));
    in_phase(project, object, "Complete")
}

fn back_up(project: &Project) -> Value {
    complete(project, &project.create_example("WebAppBackup", "nightly", json!({"webApp": "shop"})), "nightly-backup")
}

fn restore(project: &Project, name: &str, into: &str) -> Value {
    project.create_example("WebAppRestore", name, json!({"backup": "nightly", "webApp": into}))
}

fn scaled_to(project: &Project, replicas: u32) {
    eventually(&format!("{replicas} replicas"), || project.wait("Deployment", "shop")["spec"]["replicas"] == replicas);
}

fn admin_password(project: &Project) -> String {
    secret_value(&project.wait("Secret", "shop-admin"), "password")
}

/// The claim and the path of the dump that a Job works on.
fn dump_of(project: &Project, job: &str) -> [Value; 2] {
    let pod = pod_template(project, "Job", job)["spec"].take();
    assert_eq!(secret_behind(&pod["containers"][0], "PGHOST"), "shop-postgres");
    let path = &named(&pod["containers"][0]["env"], "DUMP")["value"];
    [pod["volumes"][0]["persistentVolumeClaim"]["claimName"].clone(), path.clone()]
}

#[test]
fn a_backup_saves_the_database_the_spec_and_the_password_once() {
    let (project, app) = shop(json!({"extraSettings": {"pageSize": 5}}));
    let backup = back_up(&project);
    let file = backup["status"]["file"].as_str().unwrap();
    assert_eq!(dump_of(&project, "nightly-backup"), ["nightly-backup", &format!("/backup/{file}")]);
    assert!(owners(&project.wait("PersistentVolumeClaim", "nightly-backup")).is_empty());
    let saved = project.wait("Secret", "nightly-backup");
    assert_eq!(secret_value(&saved, "password"), admin_password(&project));
    assert_eq!(serde_json::from_str::<Value>(&secret_value(&saved, "spec.json")).unwrap(), app["spec"]);

    project.cluster.delete(&project.wait("Job", "nightly-backup"));
    project.settle();
    assert_eq!(project.get("Job", "nightly-backup"), None);
}

#[test]
fn a_complete_backup_gives_up_a_claim_that_it_still_owns() {
    let (project, _) = shop(json!({}));
    let backup = back_up(&project);
    let claim = project.wait("PersistentVolumeClaim", "nightly-backup");
    let owner = &project.wait("Secret", "nightly-backup")["metadata"]["ownerReferences"];
    project.cluster.patch(&claim, json!({"metadata": {"ownerReferences": owner}}));
    project.cluster.delete(&project.wait("Job", "nightly-backup"));
    project.until(&claim, "no owner", |now| owners(now).is_empty());
    in_phase(&project, &backup, "Complete");
}

#[test]
fn delete_dump_takes_along_only_a_claim_that_the_backup_made() {
    let (project, _) = shop(json!({}));
    let spec = json!({"webApp": "shop", "deleteDump": true});
    complete(&project, &project.create_example("WebAppBackup", "scratch", spec.clone()), "scratch-backup");
    assert_eq!(owners(&project.wait("PersistentVolumeClaim", "scratch-backup")), ["scratch"]);

    project.cluster.delete(&back_up(&project));
    project.cluster.delete(&project.wait("Job", "nightly-backup"));
    complete(&project, &project.create_example("WebAppBackup", "nightly", spec), "nightly-backup");
    assert!(owners(&project.wait("PersistentVolumeClaim", "nightly-backup")).is_empty());
}

#[test]
fn a_failed_backup_says_so_and_is_retried_by_deleting_its_job() {
    let (project, _) = shop(json!({}));
    let backup = project.create_example("WebAppBackup", "nightly", json!({"webApp": "shop", "claim": "archive"}));
    assert_eq!(dump_of(&project, "nightly-backup")[0], "archive");
    assert!(project.list("PersistentVolumeClaim").is_empty());

    let job = project.cluster.mark_failed(&project.wait("Job", "nightly-backup"));
    assert_fails_with(&project, &backup, "The Job nightly-backup failed");
    in_phase(&project, &backup, "Failed");
    project.cluster.delete(&job);
    complete(&project, &backup, "nightly-backup");
}

#[test]
fn a_missing_source_is_named() {
    let (project, _) = serve();
    let backup = project.create_example("WebAppBackup", "nightly", json!({"webApp": "shop"}));
    assert_fails_with(&project, &backup, "The WebApp shop does not exist");
    assert_fails_with(&project, &restore(&project, "undo", "shop"), "nightly does not exist, or is not complete");
    assert!(project.list("Job").is_empty());
}

#[test]
fn a_restore_loads_the_dump_while_the_application_is_stopped() {
    let (project, _) = shop(json!({"replicas": 2}));
    let original = admin_password(&project);
    back_up(&project);
    project.cluster.patch(&project.wait("Secret", "shop-admin"), json!({"stringData": {"password": "later-password"}}));
    let labels = pod_template(&project, "Deployment", "shop")["metadata"]["labels"].take();
    let pod = project.cluster.running_pod(&project.ns, "shop-1", labels);

    let mark = project.mark();
    let undo = restore(&project, "undo", "shop");
    scaled_to(&project, 0);
    eventually("a look at the pods", || project.requests_since(mark).iter().any(|request| request.resource == "pods"));
    assert_fails_with(&project, &restore(&project, "rival", "shop"), "is being restored by undo");
    project.cluster.delete(&project.example_manifest("WebAppRestore", "rival", json!({})));
    assert_eq!(project.get("Job", "undo-restore"), None);

    project.cluster.delete(&pod);
    assert_eq!(dump_of(&project, "undo-restore"), dump_of(&project, "nightly-backup"));
    assert_eq!(project.wait("Deployment", "shop")["spec"]["replicas"], 0);
    complete(&project, &undo, "undo-restore");
    scaled_to(&project, 2);
    assert_eq!(admin_password(&project), original);
}

#[test]
fn a_restore_brings_back_a_deleted_webapp_without_owning_it() {
    let (project, app) = shop(json!({"replicas": 2, "nodeSelector": {"diskType": "ssd"}}));
    let original = admin_password(&project);
    back_up(&project);
    project.cluster.delete(&app);
    project.cluster.delete(&project.wait("Secret", "shop-admin"));
    project.cluster.delete(&project.wait("Deployment", "shop"));

    assert_fails_with(&project, &restore(&project, "copy", "other"), "Create it first");
    complete(&project, &restore(&project, "undo", "shop"), "undo-restore");
    scaled_to(&project, 2);
    let restored = project.cluster.fresh(&app).unwrap();
    assert_eq!(restored["spec"], app["spec"]);
    assert!(owners(&restored).is_empty());
    assert_eq!(admin_password(&project), original);
}

#[test]
fn the_application_starts_again_when_a_restore_fails_or_is_deleted() {
    let (project, _) = shop(json!({}));
    back_up(&project);
    let failing = restore(&project, "failing", "shop");
    project.cluster.mark_failed(&project.wait("Job", "failing-restore"));
    assert_fails_with(&project, &failing, "the database is as it was");
    scaled_to(&project, 1);

    let dropped = in_phase(&project, &restore(&project, "dropped", "shop"), "Running");
    scaled_to(&project, 0);
    project.cluster.delete(&dropped);
    project.gone(&dropped);
    assert_eq!(project.get("Job", "dropped-restore"), None);
    scaled_to(&project, 1);
}
