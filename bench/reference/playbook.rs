//! Running a role with ansible-playbook, on the variables that an operator would give it.

use std::fs;
use std::process::Command;

use kube::api::{ApiResource, DynamicObject};
use serde_json::{Value, json};

use crate::Error;

/// The spec's fields keep their case, so a workload names them in one word.
pub fn variables(object: &DynamicObject, kind: &ApiResource) -> Value {
    let whole = format!("_{}_{}", kind.group.replace(['.', '-'], "_"), kind.kind.to_lowercase());
    let mut variables = object.data["spec"].clone();
    variables[format!("{whole}_spec")] = object.data["spec"].clone();
    variables[whole] = json!(object);
    variables["ansible_operator_meta"] = json!({"name": object.metadata.name, "namespace": object.metadata.namespace});
    variables
}

pub fn run(role: &str, variables: &Value) -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let play = json!([{"hosts": "localhost", "gather_facts": false, "roles": [role]}]);
    fs::write(folder.path().join("play.yml"), play.to_string())?;
    let output = Command::new("ansible-playbook")
        // Tasks tagged `status` need operator_sdk.util, which is not on PyPI. Skipping them favours the baseline.
        .args(["play.yml", "--skip-tags=status", "--extra-vars", &variables.to_string()])
        .current_dir(folder.path())
        .output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(Error::Playbook(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    }
}
