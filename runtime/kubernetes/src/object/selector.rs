//! Label and field selectors, matched against objects in hand.

use std::cmp::Ordering;

use rolecall_template::Value;

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    path: Vec<String>,
    /// The values that count, or none if any does.
    values: Option<Vec<String>>,
    negated: bool,
    /// How a label's number must compare with the value: equal, except after `<` or `>`.
    order: Ordering,
    /// A missing field reads as empty text, unlike a missing label.
    is_field: bool,
}

/// Requirements that must all hold. Text that is no selector is left for the API server to refuse.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selector(Vec<Requirement>);

impl Selector {
    pub(crate) fn new(labels: &str, fields: &str) -> Self {
        let labels = terms(labels).map(|term| Requirement::parse(term, false));
        Self(labels.chain(terms(fields).map(|term| Requirement::parse(term, true))).collect())
    }

    pub(crate) fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|requirement| requirement.matches(object))
    }
}

/// Splits at the commas outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_separator = move |character| {
        inside = (inside || character == '(') && character != ')';
        character == ',' && !inside
    };
    selector.split(is_separator).map(str::trim).filter(|term| !term.is_empty())
}

impl Requirement {
    fn parse(term: &str, is_field: bool) -> Self {
        let mut order = Ordering::Equal;
        let (key, values, negated) = if let Some((head, set)) = term.split_once('(') {
            let (key, operator) = head.trim().rsplit_once(' ').unwrap_or((head, ""));
            (key, Some(set.trim_end_matches(')')), operator == "notin")
        } else if let Some((key, value)) = term.split_once('=') {
            (key.trim_end_matches('!'), Some(value.trim_start_matches('=')), key.ends_with('!'))
        } else if let Some((key, bound)) = term.split_once(['<', '>']) {
            order = if term.contains('<') { Ordering::Less } else { Ordering::Greater };
            (key, Some(bound), false)
        } else {
            (term.trim_start_matches('!'), None, term.starts_with('!'))
        };
        let path = if is_field { key.trim().split('.').collect() } else { vec!["metadata", "labels", key.trim()] };
        Self {
            path: path.into_iter().map(str::to_owned).collect(),
            values: values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect()),
            negated,
            order,
            is_field,
        }
    }

    fn matches(&self, object: &Value) -> bool {
        let found = self.path.iter().try_fold(object, |value, key| value.get(key)).map(|value| match value {
            Value::Bool(flag) => flag.to_string(),
            other => other.to_string(),
        });
        let found = found.or_else(|| self.is_field.then(String::new));
        let counts = |found: &str, value: &str| match (self.order, found.parse::<i64>(), value.parse()) {
            (Ordering::Equal, ..) => found == value,
            (order, Ok(found), Ok(bound)) => found.cmp(&bound) == order,
            _ => false,
        };
        let is_met =
            |found: String| self.values.as_ref().is_none_or(|all| all.iter().any(|value| counts(&found, value)));
        found.is_some_and(is_met) != self.negated
    }
}

/// `spec.selector` as text. A Service's is a plain mapping of labels.
pub(crate) fn of_workload(workload: &Value) -> Option<String> {
    let selector = workload.at(&["spec", "selector"])?;
    let expressions = super::items(selector, &["matchExpressions"]);
    let labels = selector.get("matchLabels").or(expressions.is_empty().then_some(selector));
    let labels =
        labels.and_then(Value::as_map).into_iter().flatten().map(|(key, value)| Some(format!("{key}={value}")));
    let expressions = expressions.iter().map(|expression| {
        let key = expression.str_at(&["key"])?;
        let values = super::texts(expression, &["values"]).collect::<Vec<_>>().join(", ");
        Some(match expression.str_at(&["operator"])? {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({values})", operator.to_lowercase()),
        })
    });
    Some(labels.chain(expressions).collect::<Option<Vec<_>>>()?.join(",")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;

    #[test]
    fn every_form_of_requirement_is_understood() {
        let labels = map! { "app.io/tier" => "gold", "b" => "x", "n" => "10" };
        let pod = map! { "metadata" => map! { "labels" => labels }, "status" => map! { "phase" => "Running" } }.into();
        for selector in
            ["", "app.io/tier=gold", "b == x", "b!=y,c!=y", "b in (w, x),!c", "c notin (a,b), b", "n>9,n < 11"]
        {
            assert!(Selector::new(selector, "status.phase=Running,spec.nodeName=").matches(&pod), "{selector}");
        }
        for selector in ["b=y", "b!=x", "c", "!b", "b notin (x,y)", "c in (x)", "n>10", "b<1"] {
            assert!(!Selector::new(selector, "").matches(&pod), "{selector}");
        }
        assert!(!Selector::new("", "status.phase!=Running").matches(&pod));
    }

    #[test]
    fn every_form_of_selector_becomes_text() {
        let text = |selector: &str| {
            of_workload(&serde_json::from_str(&format!(r#"{{"spec": {{"selector": {selector}}}}}"#)).unwrap())
        };
        assert_eq!(text(r#"{"a": "1", "b": "2"}"#).unwrap(), "a=1,b=2");
        let mixed = r#"{"matchLabels": {"a": "1"}, "matchExpressions": [
            {"key": "b", "operator": "NotIn", "values": ["x", "y"]}, {"key": "c", "operator": "DoesNotExist"}]}"#;
        assert_eq!(text(mixed).unwrap(), "a=1,b notin (x, y),!c");
        assert_eq!(text("{}"), None);
    }
}
