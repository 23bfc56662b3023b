//! `run --reload`.

use rolecall_tests::{Project, json};

use crate::snippets::await_note;

const TEMPLATE: &str = "roles/app/templates/note.j2";

fn write_template(project: &Project, note: &str) {
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: one, namespace: @NS@}\ndata:\n  note: ";
    project.write(TEMPLATE, &format!("{object}{note}\n"));
}

#[test]
fn an_edit_runs_the_objects_again_and_a_broken_one_leaves_the_last_good_version_serving() {
    let project = Project::new();
    project.app("- include_tasks: note.yml", "");
    project.write("roles/app/tasks/note.yml", "- k8s: {template: note.j2}");
    write_template(&project, "first {{ note }}");
    let operator = project.operator().arg("--reload").start();
    let app = project.create("one", json!({"note": "a"}));
    await_note(&project, "first a");

    write_template(&project, "second {{ note }}");
    await_note(&project, "second a");

    write_template(&project, "third {{ note | uper }}");
    assert!(operator.logged("no filter named 'uper'").contains("note.j2:5"));
    std::fs::remove_file(project.home().join("roles/app/tasks/note.yml")).unwrap();
    operator.logged("Could not find or access");
    project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    await_note(&project, "second b");

    project.write("roles/app/tasks/note.yml", "- k8s: {template: note.j2}");
    write_template(&project, "third {{ note | upper }}");
    await_note(&project, "third B");
}
