//! What a server does to an object before it stores it: defaults, pruning and the simpler checks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::{Map, Value};

/// Fields of the built-in kinds that take a number, and never digits as text.
const NUMBERS: &str = "activeDeadlineSeconds averageUtilization backoffLimit completions containerPort defaultMode \
    failedJobsHistoryLimit failureThreshold fsGroup hostPort initialDelaySeconds maxReplicas maxSurge maxUnavailable \
    minAvailable minReadySeconds minReplicas mode nodePort number parallelism periodSeconds port priority \
    progressDeadlineSeconds replicas revisionHistoryLimit runAsGroup runAsUser successThreshold \
    successfulJobsHistoryLimit targetCPUUtilizationPercentage targetPort terminationGracePeriodSeconds timeoutSeconds \
    tolerationSeconds ttlSecondsAfterFinished weight";
/// Mappings whose keys are the author's and whose values are always text.
const TEXT_MAPS: [&str; 7] = ["labels", "annotations", "data", "stringData", "matchLabels", "nodeSelector", "selector"];
/// What a CRD's schema never touches.
const OWN_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

fn as_number(value: &Value) -> Option<Value> {
    let number: serde_json::Number = value.as_str()?.trim().parse().ok()?;
    number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))
}

/// What was wrong with an object, each with the path of its field.
#[derive(Default)]
pub(super) struct Review {
    pub(super) faults: Vec<String>,
    pub(super) pruned: Vec<String>,
}

impl Review {
    /// `value` of a built-in kind, with numbers where a run would end up sending them, and without nulls.
    pub(super) fn built_in(&mut self, value: &Value, name: &str, path: &str) -> Value {
        match value {
            Value::List(items) => items.iter().map(|item| self.built_in(item, name, path)).collect(),
            Value::Map(entries) => {
                let is_text_map = TEXT_MAPS.contains(&name);
                let mut field = |(key, item): (&Value, &Value)| {
                    let (name, path) = (key.to_text(), format!("{path}.{key}"));
                    if (is_text_map || path.ends_with(".env.value")) && (item.is_number() || item.as_bool().is_some()) {
                        self.faults.push(format!("{path} must be text, not {}", item.type_name()));
                    }
                    let is_kept = is_text_map && item.as_str().is_some();
                    (key.clone(), if is_kept { item.clone() } else { self.built_in(item, &name, &path) })
                };
                Value::Map(entries.iter().filter(|(_, item)| !item.is_none()).map(&mut field).collect())
            }
            Value::Text(_) if NUMBERS.split(' ').any(|known| known == name) => {
                as_number(value).unwrap_or_else(|| value.clone())
            }
            other => other.clone(),
        }
    }

    /// `value` as `schema` leaves it.
    pub(super) fn custom(&mut self, value: &Value, schema: &Value, path: &str) -> Value {
        let kind = schema.str_at(&["type"]).unwrap_or_default();
        let value = as_number(value).filter(|_| matches!(kind, "integer" | "number")).unwrap_or_else(|| value.clone());
        let fits = match kind {
            _ if value.is_none() => true,
            "object" => value.as_map().is_some(),
            "array" => value.as_list().is_some(),
            "string" => value.as_str().is_some(),
            "boolean" => value.as_bool().is_some(),
            "integer" => value.as_bool().is_none() && value.as_f64().is_some_and(|number| number.fract() == 0.0),
            "number" => value.as_bool().is_none() && value.as_f64().is_some(),
            _ => true,
        };
        let choices = schema.get("enum").filter(|_| !value.is_none());
        let beyond = |key, side| {
            Some(schema.get(key)?).filter(|limit| value.as_f64().partial_cmp(&limit.as_f64()) == Some(side))
        };
        if !fits {
            self.faults.push(format!("{path} must be of type {kind}, not {}", value.type_name()));
        } else if let Some(choices) = choices.filter(|all| all.as_list().is_some_and(|all| !all.contains(&value))) {
            self.faults.push(format!("{path} must be one of {choices}"));
        } else if let Some(limit) = beyond("minimum", std::cmp::Ordering::Less).filter(|_| value.is_number()) {
            self.faults.push(format!("{path} must be at least {limit}"));
        } else if let Some(limit) = beyond("maximum", std::cmp::Ordering::Greater) {
            self.faults.push(format!("{path} must be at most {limit}"));
        }
        match (&value, schema.get("items")) {
            (Value::Map(entries), _) if fits => self.fields(entries, schema, path).into(),
            (Value::List(items), Some(inner)) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.custom(item, inner, &format!("{path}[{index}]")))
                .collect(),
            _ => value,
        }
    }

    fn fields(&mut self, entries: &Map, schema: &Value, path: &str) -> Map {
        let flag = |key| schema.get(key).is_some_and(Value::is_truthy);
        let properties = schema.get("properties").and_then(Value::as_map).cloned().unwrap_or_default();
        let is_resource = path.is_empty() || flag("x-kubernetes-embedded-resource");
        let mut kept = Map::new();
        for (key, item) in entries {
            let path = format!("{path}.{key}");
            match properties.get_by(key).or(schema.get("additionalProperties")) {
                _ if is_resource && OWN_FIELDS.contains(&key.to_text().as_str()) => drop(kept.insert(key, item)),
                Some(inner) if item.is_none() && !inner.get("nullable").is_some_and(Value::is_truthy) => {}
                Some(inner @ Value::Map(_)) => drop(kept.insert(key, self.custom(item, inner, &path))),
                _ if flag("x-kubernetes-preserve-unknown-fields") || flag("additionalProperties") => {
                    kept.insert(key, item);
                }
                _ => self.pruned.push(path),
            }
        }
        for (key, inner) in &properties {
            if let Some(default) = inner.get("default").filter(|_| kept.get_by(key).is_none()) {
                kept.insert(key, self.custom(default, inner, &format!("{path}.{key}")));
            }
        }
        let missing = crate::object::texts(schema, &["required"]).filter(|key| !kept.contains(key));
        self.faults.extend(missing.map(|key| format!("{path}.{key} is required")));
        kept
    }

    /// Moves a Secret's `stringData` into its `data`.
    pub(super) fn secret(&mut self, secret: &mut Map) {
        for (key, value) in secret.get("data").and_then(Value::as_map).into_iter().flatten() {
            if STANDARD.decode(value.to_text().replace(['\n', '\r'], "")).is_err() {
                self.faults.push(format!(".data.{key} is not base64"));
            }
        }
        for (key, value) in secret.remove("stringData").as_ref().and_then(Value::as_map).into_iter().flatten() {
            secret.child_mut("data").insert(key, STANDARD.encode(value.to_text().as_bytes()));
        }
    }
}
