//! Tasks and probes that the controller's tests share.

use rolecall_tests::{Project, Value, eventually, json};

/// Logs the object's name and its `note` as one run.
pub const LOG_RUN: &str =
    "- shell: echo \"{{ ansible_operator_meta.name }} {{ note | default('-') }}\" >> \"$RUN_LOG\"\n";

/// Keeps `note` in a ConfigMap that is named after the object.
pub const CONFIG_MAP: &str = "\
- name: Write the note
  k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: '{{ ansible_operator_meta.name }}', namespace: @NS@}
      data: {note: \"{{ note | default('-') }}\"}
";

/// Holds the run, without blocking it, until [`open_gate`].
/// It also ends once its operator has gone, so that no test leaves it behind.
pub const GATE: &str = "- shell: until test -e \"$RUN_LOG.gate\" || ! kill -0 $PPID; do sleep 0.02; done\n";

pub fn open_gate(project: &Project) {
    project.write("runs.log.gate", "");
}

/// Waits until exactly these runs have been logged.
#[track_caller]
pub fn await_runs(project: &Project, runs: &[&str]) {
    eventually(&format!("the runs {runs:?}"), || project.runs().len() >= runs.len());
    assert_eq!(project.runs(), runs);
}

/// Waits until the ConfigMap of [`CONFIG_MAP`] for the object `one` holds `note`.
#[track_caller]
pub fn await_note(project: &Project, note: &str) {
    eventually(&format!("the note {note:?}"), || project.data("one")["note"] == note);
}

/// Sets or, with null, removes one of the operator's annotations.
#[track_caller]
pub fn annotate(project: &Project, object: &Value, name: &str, value: Value) {
    let key = format!("ansible.sdk.operatorframework.io/{name}");
    project.cluster.patch(object, json!({"metadata": {"annotations": {key: value}}}));
}
