//! Each promise's example does what `examples/README.md` says.

use rolecall_tests::{Operator, Project, Value, eventually, json, repository};

use super::{edit, pod_template};

fn object(project: &Project, version: &str, kind: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": project.ns});
    json!({"apiVersion": format!("demo.example.com/{version}"), "kind": kind, "metadata": metadata})
}

fn run_example(folder: &str) -> (Project, Operator) {
    let project = Project::new();
    let folder = repository().join("examples").join(folder);
    let kubectl = |arguments: &[&str], file| {
        let file = folder.join(file);
        project.cluster.kubectl(&[arguments, &["--namespace", &project.ns, "-f", file.to_str().unwrap()]].concat())
    };
    kubectl(&["apply"], "crd.yaml");
    kubectl(&["wait", "--for=condition=Established"], "crd.yaml");
    kubectl(&["apply"], "objects.yaml");
    let operator = project.operator().folder(&folder).start();
    (project, operator)
}

#[test]
fn each_greeter_runs_the_role_of_its_version_and_can_move() {
    let (project, _) = run_example("one-version");
    project.reconciled(&object(&project, "v1", "Greeter", "old"));
    project.reconciled(&object(&project, "v2", "Greeter", "new"));
    assert_eq!(project.data("old"), json!({"settings.ini": "greeting=hello"}));
    assert_eq!(project.data("new"), json!({"settings.yaml": "greeting: \"hello\""}));

    let objects = std::fs::read_to_string(repository().join("examples/one-version/objects.yaml")).unwrap();
    let moved = project.write("objects.yaml", &objects.replace("/v1", "/v2"));
    project.cluster.kubectl(&["apply", "--namespace", &project.ns, "-f", moved.to_str().unwrap()]);
    eventually("the v2 role's settings", || project.data("old") == project.data("new"));
}

#[test]
fn a_late_fact_reaches_the_template_with_a_warning() {
    let (project, operator) = run_example("late-fact");
    assert_eq!(project.wait("ConfigMap", "custom")["data"]["image"], "example.com/mine:2");
    assert_eq!(project.wait("ConfigMap", "stock")["data"]["image"], "example.com/stock:1");
    let names_both = |line: &str| line.contains("Write the settings") && line.contains("Choose the image");
    eventually("a warning that names both tasks", || operator.log().lines().any(names_both));
}

#[test]
fn a_site_rolls_for_its_title_and_not_for_its_comment() {
    let (project, _) = run_example("config-rollout");
    let site = project.reconciled(&object(&project, "v1", "Site", "home"));
    let template = || pod_template(&project, "Deployment", "home");
    let first = template();

    edit(&project, &site, json!({"title": "Sale"}));
    let second = template();
    assert_eq!(project.data("home")["index.html"], "<h1>Sale</h1>");
    assert_ne!(second, first);

    edit(&project, &site, json!({"comment": "unused"}));
    assert_eq!(project.data("home")["comment"], "unused");
    assert_eq!(template(), second);
}
