//! A container's environment, as the kubelet makes it from `envFrom` and `env`.

use std::collections::HashMap;

use anyhow::{Context, bail};
use rolecall_kubernetes::Cluster;
use rolecall_kubernetes::object::{self, items};
use rolecall_template::{Map, Origin, Text, TextBuilder, Value};

use super::{decode, fields, target};
use crate::terminal;

/// `text` with each `$(NAME)` that `variables` has replaced, and `$` for `$$`.
pub(super) fn expand(mut text: &str, variables: &Map) -> Value {
    let mut expanded = TextBuilder::default();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        text = reference.map_or(after.strip_prefix('$').unwrap_or(after), |(_, rest)| rest);
        match reference.map(|(name, _)| (name, variables.get(name))) {
            Some((_, Some(value))) => expanded.push_value(value),
            Some((name, None)) => expanded.push_str(&format!("$({name})")),
            None => expanded.push_str("$"),
        }
    }
    expanded.push_str(text);
    expanded.finish(Origin::Data).into()
}

/// The ConfigMaps and Secrets of one namespace, each of which is read once.
struct Sources<'a> {
    live: &'a Cluster,
    namespace: Option<&'a str>,
    read: HashMap<String, Option<Map>>,
}

impl Sources<'_> {
    /// The data of the object of `kind` that `reference` names, or only its `key` if it names one.
    async fn data(&mut self, kind: &str, reference: &Value) -> anyhow::Result<Map> {
        let name = reference.str_at(&["name"]).filter(|name| !name.is_empty());
        let name = name.with_context(|| format!("it refers to a {kind} without a name"))?;
        let target = target(self.live, "v1", kind, self.namespace, Some(name)).await?;
        if !self.read.contains_key(&target.path()) {
            let found = self.live.get(&target).await.with_context(|| format!("cannot read {target}"))?;
            let mut data = found.map(|found| found.get("data").and_then(Value::as_map).cloned().unwrap_or_default());
            if kind == "Secret" {
                let decoded = |(key, value): (&Value, &Value)| Some((key.clone(), decode(value.as_text()?)?));
                data = data.map(|data| data.iter().filter_map(decoded).collect());
            }
            self.read.insert(target.path(), data);
        }
        let is_optional = reference.get("optional").is_some_and(Value::is_truthy);
        match (&self.read[&target.path()], reference.str_at(&["key"])) {
            (Some(data), None) => Ok(data.clone()),
            (Some(data), Some(key)) if data.contains(key) => Ok(Map::new().with(key, data.get(key))),
            _ if is_optional => Ok(Map::new()),
            (Some(_), Some(key)) => bail!("{target} has no key '{key}'"),
            (None, _) => bail!("{target} does not exist"),
        }
    }
}

/// The variables of `container` in a pod of `deployment`, and the values that come from Secrets.
pub(super) async fn of(live: &Cluster, deployment: &Value, container: &Value) -> anyhow::Result<(Map, Vec<Text>)> {
    let mut sources = Sources { live, namespace: object::namespace(deployment), read: HashMap::new() };
    let (pod, mut variables, mut secrets) = (fields::pod(live, deployment).await?, Map::new(), Vec::new());
    let mut keep_secrets =
        |data: &Map| secrets.extend(data.values().filter_map(Value::as_text).filter(|text| text.is_secret()).cloned());
    for source in items(container, &["envFrom"]) {
        let prefix = source.str_at(&["prefix"]).unwrap_or_default();
        for (field, kind) in [("configMapRef", "ConfigMap"), ("secretRef", "Secret")] {
            let Some(reference) = source.get(field) else { continue };
            let data = sources.data(kind, reference).await?;
            keep_secrets(&data);
            variables.update(&data.iter().map(|(key, value)| (format!("{prefix}{key}"), value)).collect());
        }
    }
    for entry in items(container, &["env"]) {
        let name = entry.str_at(&["name"]).unwrap_or_default();
        let value = match entry.get("valueFrom").and_then(Value::as_map).and_then(|from| from.iter().next()) {
            None => Some(expand(entry.str_at(&["value"]).unwrap_or_default(), &variables)),
            Some((field, reference)) => match field.to_text().as_str() {
                field @ ("configMapKeyRef" | "secretKeyRef") => {
                    let kind = if field == "secretKeyRef" { "Secret" } else { "ConfigMap" };
                    let data = sources.data(kind, reference).await.with_context(|| format!("the variable {name}"))?;
                    keep_secrets(&data);
                    data.values().next().cloned()
                }
                field => {
                    let value = fields::value(field, reference, &pod, container);
                    if value.is_none() {
                        terminal::warn(&format!("{name} is left unset: only a running pod knows its {field}"));
                    }
                    value.map(Value::from)
                }
            },
        };
        variables.update(&value.into_iter().map(|value| (name, value)).collect());
    }
    if let Some(name) = object::name(&pod).filter(|_| !variables.contains("HOSTNAME")) {
        variables.insert("HOSTNAME", name);
    }
    Ok((variables, secrets))
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;

    #[test]
    fn references_expand_as_in_kubernetes_and_keep_their_secrecy() {
        let variables = map! { "A" => "$(B)", "B" => Value::from("hunter2").secret() };
        let expanded = expand("$(A) $$(A) $$$(A) $(C) $A $(B) $(A $", &variables);
        assert_eq!(expanded.to_string(), "$(B) $(A) $$(B) $(C) $A hunter2 $(A $");
        assert!(!expanded.masked().to_string().contains("hunter2"));
    }
}
