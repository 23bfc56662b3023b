//! What a repair leaves alone, and what it must not turn into a failure.

use rolecall_tests::{Project, eventually, json};

use super::releases::edit;
use super::{add_chart, calls, release};
use crate::snippets::LOG_RUN;

const DATABASE: &str = "
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: '{{ .Values.pin }}'}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
{{- range list \"held\" \"moved\" \"settings\" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ . }} }
data: {note: {{ $.Values.note }} }
{{- end }}
";

#[test]
fn a_restore_a_new_password_and_a_takeover_are_not_undone() {
    let project = Project::new();
    add_chart(&project, "helm");
    project.write("chart/templates/all.yaml", DATABASE);
    project.add("Secret", "pin", json!({"stringData": {"pin": "12345678"}}));
    let pin = "set_values: [{value: \"pin={{ lookup('k8s', kind='Secret', namespace='@NS@', resource_name='pin')\
               .data.pin | b64decode }}\"}]";
    let restore = "- k8s: {state: absent, kind: ConfigMap, name: held, namespace: @NS@}\n  when: note == 'restore'\n";
    project.app(&format!("{restore}{}  when: note != 'restore'\n{LOG_RUN}", release(&project, pin)), "");
    project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    let login = project.wait("Secret", "login");
    assert_eq!(login["data"], json!({"password": "MTIzNDU2Nzg="}));
    assert!(!calls(&project).contains("12345678"));

    let cluster = &project.cluster;
    let scale = format!("{}/scale", cluster.path_of(&project.wait("Deployment", "db")));
    cluster.call("PATCH", &scale, "application/merge-patch+json", &json!({"spec": {"replicas": 0}}));
    cluster.patch(&login, json!({"data": {"password": "bmV3"}}));
    let taken =
        json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}, "data": {"note": "theirs"}});
    cluster.patch(&project.wait("ConfigMap", "moved"), taken);
    cluster.delete(&project.wait("PersistentVolumeClaim", "data"));

    // Another object's run deletes it, and the release's own run sees it go slowly.
    let held = project.wait("ConfigMap", "held");
    cluster.patch(&held, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    project.reconciled(&project.create("restore", json!({"note": "restore"})));
    edit(&project, &app, json!({"other": 1}));
    cluster.patch(&held, json!({"metadata": {"finalizers": null}}));

    cluster.patch(&project.wait("ConfigMap", "settings"), json!({"data": {"note": "edited"}}));
    eventually("the setting to come back", || project.data("settings")["note"] == "a");
    edit(&project, &app, json!({"other": 2}));
    assert_eq!(project.wait("Deployment", "db")["spec"]["replicas"], 0);
    assert_eq!(project.wait("Secret", "login")["data"]["password"], "bmV3");
    assert_eq!(project.data("moved")["note"], "theirs");
    assert_eq!((project.get("PersistentVolumeClaim", "data"), project.get("ConfigMap", "held")), (None, None));
}

#[test]
fn the_rights_that_helm_needs_to_install_are_enough() {
    let project = Project::restricted();
    add_chart(&project, "helm3");
    project.grant(json!([
        {"apiGroups": [project.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "create", "update"]},
        {"apiGroups": ["", "apps"], "resources": ["configmaps", "services", "deployments"], "verbs": ["get", "create"]},
    ]));
    project.app(&(release(&project, "disable_hook: true") + LOG_RUN), "");
    let operator = project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.cluster.patch(&project.wait("ConfigMap", "settings"), json!({"data": {"note": "edited"}}));
    edit(&project, &app, json!({"other": 1}));
    operator.logged("cannot be repaired");
}
