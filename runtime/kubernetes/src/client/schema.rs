//! The server's OpenAPI schemas, fetched only for `validate` or after a write with numbers in text was refused.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rolecall_template::{Map, Value};
use serde::Deserialize;

use super::kind::api_path;
use super::{ApiResource, Cluster, Error, Request, Result};

/// A CRD can change, but a role that fails again and again must not fetch megabytes each time.
const REFRESH_AFTER: Duration = Duration::from_secs(30);
/// Kubernetes wraps a reference in at most one `allOf`.
const MOST_INDIRECTIONS: usize = 4;

#[derive(Default)]
pub(super) struct Documents(Mutex<HashMap<String, (Instant, Arc<Document>)>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    components: Components,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    r#type: Box<str>,
    format: Box<str>,
    #[serde(rename = "$ref")]
    reference: Box<str>,
    all_of: Box<[Node]>,
    properties: BTreeMap<Box<str>, Box<Node>>,
    additional_properties: Option<Additional>,
    items: Option<Box<Node>>,
    required: Box<[String]>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Box<[KindTag]>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Additional {
    Any(bool),
    Typed(Box<Node>),
}

#[derive(Deserialize)]
struct KindTag {
    group: String,
    version: String,
    kind: String,
}

/// The schema of one kind.
pub(crate) struct Schema {
    document: Arc<Document>,
    name: String,
}

impl Cluster {
    /// The schema of `kind`, if it has been fetched.
    pub(crate) fn known_schema(&self, kind: &ApiResource) -> Option<Schema> {
        let document = self.connection.schemas.0.lock().get(&kind.api_version)?.1.clone();
        let describes = |tag: &KindTag| kind.is(&tag.group, &tag.kind) && tag.version == kind.version;
        let name = document.components.schemas.iter().find(|(_, node)| node.kinds.iter().any(describes))?.0.clone();
        Some(Schema { document, name })
    }

    /// The schema of `kind`, if the server publishes one.
    pub(crate) async fn schema(&self, kind: &ApiResource) -> Result<Option<Schema>> {
        let is_recent =
            self.connection.schemas.0.lock().get(&kind.api_version).is_some_and(|(at, _)| at.elapsed() < REFRESH_AFTER);
        if !is_recent || self.known_schema(kind).is_none() {
            let request =
                Request::get(format!("/openapi/v3{}", api_path(&kind.api_version))).accept("application/json");
            let Some(reply) = super::found(self.send(&request).await)? else { return Ok(None) };
            let document = serde_json::from_slice(&reply.body).map_err(Error::Unreadable)?;
            self.connection.schemas.0.lock().insert(kind.api_version.clone(), (Instant::now(), Arc::new(document)));
        }
        Ok(self.known_schema(kind))
    }
}

/// Whether any text inside `value` spells a number.
pub(crate) fn has_numeric_text(value: &Value) -> bool {
    match value {
        Value::Text(text) => number(text).is_some(),
        Value::List(items) | Value::Tuple(items) => items.iter().any(has_numeric_text),
        Value::Map(map) => map.values().any(has_numeric_text),
        _ => false,
    }
}

/// JSON's rules leave `0644` alone, which could mean either of two numbers.
fn number(text: &str) -> Option<Value> {
    let number: serde_json::Number = text.trim().parse().ok()?;
    number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))
}

impl Node {
    fn field(&self, key: &Value) -> Option<&Self> {
        let declared = key.as_str().and_then(|key| self.properties.get(key));
        match (declared, &self.additional_properties) {
            (Some(node), _) | (None, Some(Additional::Typed(node))) => Some(node),
            _ => None,
        }
    }

    fn takes_unknown_fields(&self) -> bool {
        self.is_open || self.properties.is_empty() || matches!(self.additional_properties, Some(Additional::Any(true)))
    }

    fn accepts(&self, value: &Value) -> bool {
        match &*self.r#type {
            _ if value.is_none() => true,
            "object" => value.as_map().is_some(),
            "array" => value.as_list().is_some(),
            "string" => matches!(value, Value::Text(_) | Value::Object(_)),
            "boolean" => value.as_bool().is_some(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            "number" => value.as_f64().is_some(),
            _ => true,
        }
    }
}

impl Schema {
    fn resolve<'a>(&'a self, node: &'a Node) -> &'a Node {
        let step = |node: &&'a Node| match node.reference.rsplit_once('/') {
            Some((_, name)) => self.document.components.schemas.get(name),
            None => node.all_of.first().filter(|_| node.r#type.is_empty()),
        };
        std::iter::successors(Some(node), step).take(MOST_INDIRECTIONS).last().unwrap_or(node)
    }

    fn root(&self) -> Option<&Node> {
        self.document.components.schemas.get(&self.name)
    }

    /// `object` with numbers in place of the texts that spell them, where the API takes no such text.
    pub(crate) fn with_numbers(&self, object: &Map) -> Map {
        match self.convert(self.root(), &object.clone().into()) {
            Value::Map(converted) => converted,
            _ => object.clone(),
        }
    }

    fn convert(&self, node: Option<&Node>, value: &Value) -> Value {
        let Some(node) = node.map(|node| self.resolve(node)) else { return value.clone() };
        match value {
            // In the built-in kinds, such a field takes a name or a percentage as text, but never plain digits.
            Value::Text(text) if matches!(&*node.r#type, "integer" | "number") || &*node.format == "int-or-string" => {
                number(text).filter(|number| node.accepts(number)).unwrap_or_else(|| value.clone())
            }
            Value::List(items) => items.iter().map(|item| self.convert(node.items.as_deref(), item)).collect(),
            Value::Map(map) => {
                Value::Map(map.iter().map(|(key, item)| (key, self.convert(node.field(key), item))).collect())
            }
            other => other.clone(),
        }
    }

    /// What is wrong with `object`. Unknown fields count only if `strict`.
    pub(crate) fn faults(&self, object: &Map, strict: bool) -> Vec<String> {
        let mut faults = Vec::new();
        self.check(self.root(), &self.with_numbers(object).into(), "", strict, &mut faults);
        faults
    }

    fn check(&self, node: Option<&Node>, value: &Value, path: &str, strict: bool, faults: &mut Vec<String>) {
        let Some(node) = node.map(|node| self.resolve(node)) else { return };
        let place = path.trim_start_matches('.');
        if !node.accepts(value) {
            return faults.push(format!("{place} must be of type '{}', not {}", node.r#type, value.type_name()));
        }
        for (index, item) in value.as_list().into_iter().flatten().enumerate() {
            self.check(node.items.as_deref(), item, &format!("{path}[{index}]"), strict, faults);
        }
        let Some(map) = value.as_map() else { return };
        let inside = |key: &dyn std::fmt::Display| format!("{path}.{key}").trim_start_matches('.').to_owned();
        faults.extend(
            node.required.iter().filter(|key| !map.contains(key)).map(|key| format!("{} is required", inside(key))),
        );
        for (key, item) in map {
            match node.field(key) {
                None if strict && !node.takes_unknown_fields() => {
                    faults.push(format!("{} is not a known field", inside(key)))
                }
                field => self.check(field, item, &inside(key), strict, faults),
            }
        }
    }
}
