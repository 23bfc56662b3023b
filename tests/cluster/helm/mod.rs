//! The helm modules, with the real helm in both of its major versions.

mod playbooks;
mod releases;
mod restraint;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rolecall_tests::{Project, tool};

const OBJECTS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  note: {{ .Values.note | quote }}
  at: 12:30
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: '{{ randAlphaNum 12 }}'}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}
data: {revision: '{{ .Release.Revision }}'}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80, targetPort: port-{{ .Values.note }} }]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: web, envFrom: [{configMapRef: {name: settings}}], resources: {limits: {cpu: 0.5}}}
";

/// Writes the chart `chart`, and `bin/helm`, which logs its arguments to `calls.log` and runs the real `program`.
pub fn add_chart(project: &Project, program: &str) -> PathBuf {
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: '2.10'}");
    project.write("chart/templates/all.yaml", OBJECTS);
    let (home, real) = (project.home().display(), tool(program));
    let script = format!("#!/bin/sh\necho \"$*\" >> {home}/calls.log\nHOME={home} exec {} \"$@\"", real.display());
    let helm = project.write("bin/helm", &script);
    std::fs::set_permissions(&helm, PermissionsExt::from_mode(0o755)).unwrap();
    helm
}

/// A task that keeps the chart installed as `shop`, with more parameters.
pub fn release(project: &Project, more: &str) -> String {
    let home = project.home().display();
    format!(
        "- kubernetes.core.helm: {{binary_path: {home}/bin/helm, name: shop, namespace: @NS@, chart_ref: {home}/chart, \
         values: {{note: '{{{{ note }}}}'}}, {more}}}\n  register: shop\n"
    )
}

fn calls(project: &Project) -> String {
    std::fs::read_to_string(project.home().join("calls.log")).unwrap()
}
