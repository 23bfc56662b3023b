//! The simpler things that a server does to an object of a built-in kind, whose schemas are not at hand.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::{Map, Value};

use crate::schema::{inside, spelled_number};

/// Fields of the built-in kinds that take a number, and never digits as text.
const NUMBERS: &str = "activeDeadlineSeconds averageUtilization backoffLimit completions containerPort defaultMode \
    failedJobsHistoryLimit failureThreshold fsGroup hostPort initialDelaySeconds maxReplicas maxSurge maxUnavailable \
    minAvailable minReadySeconds minReplicas mode nodePort number parallelism periodSeconds port priority \
    progressDeadlineSeconds replicas revisionHistoryLimit runAsGroup runAsUser successThreshold \
    successfulJobsHistoryLimit targetCPUUtilizationPercentage targetPort terminationGracePeriodSeconds timeoutSeconds \
    tolerationSeconds ttlSecondsAfterFinished weight";
/// Mappings whose keys are the author's and whose values are always text.
const TEXT_MAPS: [&str; 7] = ["labels", "annotations", "data", "stringData", "matchLabels", "nodeSelector", "selector"];

/// `value` with numbers where a run would end up sending them, and without nulls.
pub(super) fn admit(value: &Value, name: &str, path: &str, faults: &mut Vec<String>) -> Value {
    match value {
        Value::List(items) => items.iter().map(|item| admit(item, name, path, faults)).collect(),
        Value::Map(entries) => {
            let is_text_map = TEXT_MAPS.contains(&name);
            let mut field = |(key, item): (&Value, &Value)| {
                let (name, path) = (key.to_text(), inside(path, key));
                if (is_text_map || path.ends_with(".env.value")) && (item.is_number() || item.as_bool().is_some()) {
                    faults.push(format!("{path} must be text, not {}", item.type_name()));
                }
                let is_kept = is_text_map && item.as_str().is_some();
                (key.clone(), if is_kept { item.clone() } else { admit(item, &name, &path, faults) })
            };
            Value::Map(entries.iter().filter(|(_, item)| !item.is_none()).map(&mut field).collect())
        }
        Value::Text(_) if NUMBERS.split(' ').any(|known| known == name) => {
            spelled_number(value).unwrap_or_else(|| value.clone())
        }
        other => other.clone(),
    }
}

/// Moves a Secret's `stringData` into its `data`.
pub(super) fn admit_secret(secret: &mut Map, faults: &mut Vec<String>) {
    for (key, value) in secret.get("data").and_then(Value::as_map).into_iter().flatten() {
        if STANDARD.decode(value.to_text().replace(['\n', '\r'], "")).is_err() {
            faults.push(format!("data.{key} is not base64"));
        }
    }
    for (key, value) in secret.remove("stringData").as_ref().and_then(Value::as_map).into_iter().flatten() {
        secret.child_mut("data").insert(key, STANDARD.encode(value.to_text().as_bytes()));
    }
}
