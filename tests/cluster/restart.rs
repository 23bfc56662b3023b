//! A new process writes nothing that is as it should be, and all that is not.

use std::process::Command;

use rolecall_tests::{Operator, Project, Signal, Value, eventually, json, operator_binary, secret_value};

/// Manifests that the server stores otherwise than they are written.
const MANIFESTS: &str = "
{% set metadata %}{name: {{ item.key }}, namespace: @NS@, labels: {}, creationTimestamp: null}{% endset %}
{% set labels %}{app: {{ item.key }}}{% endset %}
{% set template %}
    metadata: {labels: {{ labels }}, annotations: {}}
    spec:
      serviceAccountName: default
      hostNetwork: false
      hostPID: false
      hostIPC: false
      priorityClassName: ''
      nodeSelector: {}
      imagePullSecrets: []
      tolerations: [{key: '', operator: Exists, value: '', effect: ''}]
      initContainers: [{name: a, image: 'host:5000/a'}, {name: b, image: 'b:latest'}, {name: c, image: 'c@sha256:{{ '0' * 64 }}'}]
      containers:
        - name: web
          image: 'web:{{ tag | default(1) }}'
          args: []
          workingDir: ''
          stdin: false
          tty: false
          ports: [{containerPort: 80, name: ''}, {containerPort: 81}]
          envFrom: [{secretRef: {name: {{ item.key }}}}]
          env:
            - {name: EMPTY, value: ''}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {}}
          readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}
          volumeMounts: [{name: map, mountPath: /map, readOnly: false, subPath: ''}]
      volumes:
        - {name: map, configMap: {name: {{ item.key }}}}
        - {name: secret, secret: {secretName: {{ item.key }}}}
        - {name: empty, emptyDir: {medium: '', sizeLimit: 0.5Gi}}
        - {name: claim, persistentVolumeClaim: {claimName: a, readOnly: false}}
        - {name: host, hostPath: {path: /host}}
        - {name: own, projected: {sources: [{downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}]}}
{% endset %}
---
{apiVersion: v1, kind: ConfigMap, metadata: {{ metadata }}, data: {note: '{{ note }}'}, binaryData: {}}
---
{apiVersion: v1, kind: Secret, metadata: {{ metadata }}, stringData: {password: secret}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ metadata }}
spec:
  replicas: 0
  paused: false
  minReadySeconds: 0
  selector: {matchLabels: {{ labels }}}
  template:
{{ template }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ metadata }}
spec:
  replicas: 0
  serviceName: db
  selector: {matchLabels: {{ labels }}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1.5Gi}}}}]
  template:
{{ template }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: none}
subjects: [{kind: User, name: nobody}, {kind: ServiceAccount, name: default}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ metadata }}
spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 80}], from: []}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ metadata }}
spec: {minAvailable: 1, selector: {matchLabels: {{ labels }}, matchExpressions: []}}
{% if item.key != 'replaced' %}
---
apiVersion: v1
kind: Service
metadata: {{ metadata }}
spec: {selector: {}, publishNotReadyAddresses: false, loadBalancerIP: '', ports: [{port: 80, name: ''}]}
{% endif %}
";

const WAYS: [&str; 5] = ["patched", "merged", "applied", "replaced", "server-side"];
const WRITE: &str = "
- k8s: {template: all.j2}
  args: '{{ item.value }}'
  with_dict:
    patched: {}
    merged: {merge_type: merge}
    applied: {apply: true}
    replaced: {force: true}
    server-side: {apply: true, server_side_apply: {field_manager: app, force_conflicts: true}}
  register: written
";
const STATUS: &str =
    "- k8s_status: {api_version: @GROUP@/v1, kind: App, namespace: @NS@, name: one, status: {note: '{{ note }}'}}\n";

/// A project whose object has settled, and whose operator has stopped.
fn settled() -> (Project, Value) {
    let project = Project::new();
    project.app(&[WRITE, STATUS].concat(), "finalizer: {name: example.com/f, vars: {bye: true}}");
    project.write("roles/app/templates/all.j2", MANIFESTS);
    let operator = project.start();
    let app = project.reconciled(&project.create("one", json!({"note": "a"})));
    project.settle();
    operator.stop(Signal::SIGTERM);
    (project, app)
}

/// The writes of the operator that `start` gives, until `objects` runs have succeeded.
pub fn writes_of_restart(project: &Project, objects: usize, start: impl FnOnce() -> Operator) -> Vec<String> {
    let (mark, operator) = (project.mark(), start());
    eventually("the runs of a new process", || operator.log().matches("Run succeeded").count() >= objects);
    project.settle();
    operator.stop(Signal::SIGTERM);
    project.writes_since(mark).into_iter().map(|write| format!("{} {}", write.verb, write.uri)).collect()
}

#[test]
fn a_restart_skips_every_write_and_none_of_them_would_have_changed_anything() {
    let (project, _) = settled();
    assert_eq!(writes_of_restart(&project, 1, || project.start()), [""; 0]);

    // A playbook skips nothing. It has no owner either, so its server-side apply is another write.
    let check =
        "- assert: {that: not item.changed or item.item.key == 'server-side'}\n  loop: '{{ written.results }}'\n";
    project.write("roles/app/tasks/main.yml", &[WRITE, check].concat());
    let play = project.write("play.yml", "- {hosts: localhost, gather_facts: false, roles: [app], vars: {note: a}}");
    let mut command = Command::new(operator_binary());
    let output = command.arg("playbook").arg(play).env("KUBECONFIG", &project.identity.kubeconfig).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn drift_an_edit_and_a_new_role_from_while_it_was_down_are_all_written() {
    let (project, app) = settled();
    let container = |kind, name| project.wait(kind, name)["spec"]["template"]["spec"]["containers"][0].take();
    for name in WAYS {
        let mut drifted = container("Deployment", name);
        drifted["resources"]["limits"]["cpu"] = json!("5");
        let patch = json!({"spec": {"template": {"spec": {"containers": [drifted]}}}});
        project.cluster.patch(&project.wait("Deployment", name), patch);
        project.cluster.patch(&project.wait("Secret", name), json!({"stringData": {"password": "drifted"}}));
    }
    let budget = || project.wait("PodDisruptionBudget", "patched");
    project.cluster.patch(&budget(), json!({"spec": {"selector": {"matchLabels": {"role": "primary"}}}}));
    project.cluster.patch_status(&app, json!({"note": "drifted"}));
    writes_of_restart(&project, 1, || project.start());
    assert_eq!(project.reconciled(&app)["status"]["note"], "a");
    assert_eq!(budget()["spec"]["selector"], json!({"matchLabels": {"app": "patched"}}));
    for name in WAYS {
        assert_eq!(container("Deployment", name)["resources"]["limits"]["cpu"], "500m", "{name}");
        assert_eq!(secret_value(&project.wait("Secret", name), "password"), "secret", "{name}");
    }

    project.write("roles/app/defaults/main.yml", "tag: 2");
    writes_of_restart(&project, 1, || project.start());
    WAYS.iter().for_each(|name| assert_eq!(container("StatefulSet", name)["image"], "web:2", "{name}"));

    project.write("roles/app/templates/all.j2", &MANIFESTS.replace(", {containerPort: 81}", ""));
    let edited = project.cluster.patch(&app, json!({"spec": {"note": "b"}}));
    writes_of_restart(&project, 1, || project.start());
    project.reconciled(&edited);
    for name in WAYS {
        let ports = container("StatefulSet", name)["ports"].as_array().unwrap().len();
        assert_eq!(
            (&project.data(name)["note"], ports),
            (&json!("b"), if name == "patched" { 2 } else { 1 }),
            "{name}"
        );
    }
}
