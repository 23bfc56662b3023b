//! The one argument checker, and the checked arguments that a module reads.

use std::path::Path;

use rolecall_template::filters::paths::expand_variables_with;
use rolecall_template::{Error, Map, Origin, Result, Value, did_you_mean};

use super::coerce::coerce;
use super::{ArgSpec, Param, ParamType};
use crate::Secrets;

impl ArgSpec {
    /// Checks `given` and resolves its aliases, types and defaults. `owner` names the module in messages.
    pub fn check(&self, owner: &str, given: &Map) -> Result<Args> {
        let defaults = self.params.iter().filter(|param| param.default.is_some()).count();
        let mut checked = Map::with_capacity(given.len() + defaults);
        let mut unknown = Vec::new();
        for (key, value) in given {
            match key.as_str().and_then(|name| self.param(name)) {
                // An alias beats the parameter's own name, in whichever order they come.
                Some(param) if key.as_str() == Some(&param.name) && checked.contains(&param.name) => {}
                Some(param) => drop(checked.insert(param.name.clone(), value)),
                None if self.open => drop(checked.insert(key, value)),
                None => unknown.push(key.to_string()),
            }
        }
        if let Some(first) = unknown.first() {
            let hint = did_you_mean(first, self.names());
            return Err(Error::evaluation(format!(
                "Unsupported parameters for ({owner}) module: {}{hint}",
                unknown.join(", ")
            )));
        }
        self.check_presence(&checked)?;
        for param in &self.params {
            // An explicit null stands for "not given" only where there is no default to override.
            let value = match (checked.get(&param.name), &param.default) {
                (Some(Value::None), None) if !param.required => continue,
                (Some(Value::None), None) if matches!(param.kind, ParamType::Str | ParamType::Path) => {
                    return Err(Error::evaluation(format!(
                        "argument '{}' is required, and cannot be null",
                        param.name
                    )));
                }
                (Some(value), _) => param.check(owner, value)?,
                (None, Some(default)) => default.clone(),
                (None, None) => continue,
            };
            checked.insert(param.name.clone(), value);
        }
        Ok(Args(checked))
    }

    /// `given` with the variables of a task's `environment` filled in where a path names them. A path from a spec or
    /// from data stays as it is, since messages show paths and the variables may be secret.
    pub(crate) fn expand_paths(&self, mut given: Map, environment: &Map) -> Map {
        if environment.is_empty() {
            return given;
        }
        let value_of = |name: &str| environment.get(name).map(Value::to_string);
        let expand = |path: &Value| {
            let text = path.as_text().filter(|text| text.origin() == Origin::Role && text.contains(['$', '~']))?;
            let path = expand_variables_with(text, value_of);
            let home = path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
            let path = home.and_then(|rest| Some(value_of("HOME")? + rest)).unwrap_or(path);
            Some(text.derive(&path))
        };
        let is_path = |name: &Value| {
            let param = name.as_str().and_then(|name| self.param(name));
            param.is_some_and(|param| param.elements.unwrap_or(param.kind) == ParamType::Path)
        };
        let paths = given.iter().filter(|(name, _)| is_path(name));
        let expanded: Map = paths.filter_map(|(name, path)| Some((name, expand(path)?))).collect();
        given.update(&expanded);
        given
    }

    fn check_presence(&self, given: &Map) -> Result<()> {
        let count = |names: &[&str]| names.iter().filter(|name| given.contains(name)).count();
        let missing = self.params.iter().filter(|param| param.required && !given.contains(&param.name));
        let missing: Vec<&str> = missing.map(|param| param.name.as_str()).collect();
        let complaint = if let Some(names) = self.mutually_exclusive.iter().find(|names| count(names) > 1) {
            format!("parameters are mutually exclusive: {}", names.join("|"))
        } else if !missing.is_empty() {
            format!("missing required arguments: {}", missing.join(", "))
        } else if let Some(names) = self.required_one_of.iter().find(|names| count(names) == 0) {
            format!("one of the following is required: {}", names.join(", "))
        } else if let Some(names) = self.required_together.iter().find(|names| (1..names.len()).contains(&count(names)))
        {
            format!("parameters are required together: {}", names.join(", "))
        } else {
            return Ok(());
        };
        Err(Error::evaluation(complaint))
    }

    /// Adds the values of the `no_log` parameters to `secrets`.
    pub fn note_secrets(&self, args: &Args, secrets: &Secrets) {
        let hidden = self.params.iter().filter(|param| param.no_log);
        hidden.filter_map(|param| args.get(&param.name)?.as_text()).for_each(|text| secrets.add(text));
    }
}

impl Param {
    fn check(&self, owner: &str, value: &Value) -> Result<Value> {
        let typed = |value: &Value, kind| {
            coerce(value, kind).ok_or_else(|| {
                let (name, found, wanted) = (&self.name, value.type_name(), format!("{kind:?}").to_lowercase());
                Error::evaluation(format!(
                    "argument '{name}' is of type {found} and we were unable to convert to {wanted}"
                ))
            })
        };
        let check_one = |value: Value| match (&self.options, &value) {
            (Some(spec), Value::Map(inner)) => spec.check(owner, inner).map(|args| Value::Map(args.0)),
            _ => self.choose(value),
        };
        match (typed(value, self.kind)?, self.kind) {
            (Value::List(items), ParamType::List) => items
                .iter()
                .map(|item| check_one(self.elements.map_or_else(|| Ok(item.clone()), |kind| typed(item, kind))?))
                .collect(),
            (single, _) => check_one(single),
        }
    }

    fn choose(&self, value: Value) -> Result<Value> {
        if self.choices.is_empty() || self.choices.contains(&value) {
            return Ok(value);
        }
        // YAML reads `yes` as a boolean, which then prints as `True`.
        let flag = matches!(value.as_str(), Some("True" | "False")).then(|| value.as_option_bool()).flatten();
        self.choices.iter().find(|choice| flag.is_some() && choice.as_option_bool() == flag).cloned().ok_or_else(|| {
            let choices: Vec<String> = self.choices.iter().map(Value::to_string).collect();
            Error::evaluation(format!("value of {} must be one of: {}, got: {value}", self.name, choices.join(", ")))
        })
    }
}

/// Arguments that have passed their [`ArgSpec`], under their parameters' own names. A null counts as not given.
#[derive(Clone, Debug, Default)]
pub struct Args(Map);

impl Args {
    pub(crate) fn unchecked(written: Map) -> Self {
        Self(written)
    }

    /// All of them, nulls included.
    pub fn all(&self) -> &Map {
        &self.0
    }

    /// These with another value for one, which is not checked.
    #[must_use]
    pub fn with(self, name: &str, value: impl Into<Value>) -> Self {
        Self(self.0.with(name, value))
    }

    /// One of any type.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_none())
    }

    /// A text.
    pub fn str(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// A path.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.str(name).map(Path::new)
    }

    /// A boolean.
    pub fn bool(&self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }

    /// A boolean that is false unless given.
    pub fn flag(&self, name: &str) -> bool {
        self.bool(name).unwrap_or(false)
    }

    /// Whether one is `wanted`, or is a template that may yet come to that.
    pub fn may_be(&self, name: &str, wanted: impl Into<Value>) -> bool {
        let wanted = wanted.into();
        self.get(name).is_some_and(|given| {
            given.needs_templating()
                || *given == wanted
                || wanted.as_bool().is_some_and(|flag| given.as_option_bool() == Some(flag))
        })
    }

    /// An integer.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_i64()
    }

    /// A number.
    pub fn float(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_f64()
    }

    /// A list, which is empty unless given.
    pub fn list(&self, name: &str) -> &[Value] {
        self.get(name).and_then(Value::as_list).map_or(&[], |items| items)
    }

    /// The texts of a list.
    pub fn strings(&self, name: &str) -> impl Iterator<Item = &str> {
        self.list(name).iter().filter_map(Value::as_str)
    }

    /// A mapping.
    pub fn map(&self, name: &str) -> Option<&Map> {
        self.get(name)?.as_map()
    }

    /// The checked arguments inside a parameter that has `options`.
    pub fn nested(&self, name: &str) -> Option<Self> {
        self.map(name).cloned().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use rolecall_template::map;

    use super::*;

    fn spec() -> ArgSpec {
        ArgSpec::new([
            Param::str("name").aliases(&["n"]).required(),
            Param::int("size").default(1),
            Param::str("state").choices(&["present", "absent"]),
        ])
    }

    #[test]
    fn aliases_types_and_defaults_are_resolved() {
        let args = spec().check("m", &map! { "n" => 5 }).unwrap();
        assert_eq!((args.str("name"), args.int("size"), args.str("state")), (Some("5"), Some(1), None));
    }

    #[test]
    fn each_mistake_is_named() {
        let message = |given| spec().check("m", &given).unwrap_err().to_string();
        assert_eq!(message(map! {}), "missing required arguments: name");
        assert!(message(map! { "name" => "a", "sise" => 1 }).ends_with("sise; did you mean 'size'?"));
        assert!(message(map! { "name" => "a", "size" => "x" }).contains("unable to convert to int"));
        assert!(message(map! { "name" => "a", "state" => "gone" }).contains("one of: present, absent"));
    }
}
