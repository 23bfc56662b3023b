//! `validate_argument_spec`. A role's spec is data with rules of its own, and its check names every fault, where a
//! module's stops at the first.

use rolecall_template::{Error, MASK, Map, Origin, Result, Templar, Text, Value, map};

use crate::model::listed;
use crate::plugin::coerce;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleResult, Param, ParamType, Registry, module};

pub(super) fn register(registry: &mut Registry) {
    let spec = ArgSpec::new([
        Param::dict("argument_spec").required(),
        Param::dict("provided_arguments"),
        Param::dict("validate_args_context"),
    ]);
    registry.add_module(
        "ansible.builtin.validate_argument_spec",
        module(spec.check_mode(), validate).with_effects(|_| Effects::CHECKS),
    );
}

fn list<'a>(spec: &'a Value, key: &str) -> &'a [Value] {
    spec.get(key).map_or(&[], listed)
}

fn given<'a>(spec: &'a Value, key: &str) -> Option<&'a Value> {
    spec.get(key).filter(|value| !value.is_none())
}

fn is_set(spec: &Value, key: &str) -> bool {
    spec.get(key).is_some_and(Value::is_truthy)
}

fn joined<'a>(values: impl IntoIterator<Item = &'a Value>, separator: &str) -> String {
    values.into_iter().map(|value| value.masked().to_string()).collect::<Vec<_>>().join(separator)
}

fn sorted<'a>(names: impl IntoIterator<Item = &'a Value>) -> String {
    let mut names: Vec<String> = names.into_iter().map(Value::to_string).collect();
    names.sort();
    names.join(", ")
}

/// The options of a mapping, or of each mapping in a list.
fn inner_options(spec: &Value) -> Option<&Map> {
    let kind = spec.get("type")?.as_str()?;
    let holds_mappings = kind == "dict" || (kind == "list" && spec.str_at(&["elements"]) == Some("dict"));
    spec.get("options")?.as_map().filter(|_| holds_mappings)
}

/// What is wrong with `values` by the rules that `owner` has between its options.
fn broken_rules(owner: &Value, values: &Map) -> Vec<String> {
    let has = |name: &Value| values.get_by(name).is_some();
    let count = |names: &Value| listed(names).iter().filter(|name| has(name)).count();
    let mut faults = Vec::new();
    if let Some(names) =
        list(owner, "required_together").iter().find(|names| (1..listed(names).len()).contains(&count(names)))
    {
        faults.push(format!("parameters are required together: {}", joined(listed(names), ", ")));
    }
    if let Some(names) = list(owner, "required_one_of").iter().find(|names| count(names) == 0) {
        faults.push(format!("one of the following is required: {}", joined(listed(names), ", ")));
    }
    faults.extend(list(owner, "required_if").iter().find_map(|rule| {
        let [name, value, needed, rest @ ..] = listed(rule) else { return None };
        let is_one_enough = rest.first().is_some_and(Value::is_truthy);
        let missing: Vec<_> = listed(needed).iter().filter(|name| !has(name)).collect();
        let is_met = missing.is_empty() || (is_one_enough && count(needed) > 0);
        let amount = if is_one_enough { "any" } else { "all" };
        (values.get_by(name) == Some(value) && !is_met)
            .then(|| format!("{name} is {value} but {amount} of the following are missing: {}", joined(missing, ", ")))
    }));
    let has_value = |name: &Value| values.get_by(name).is_some_and(|value| !value.is_none());
    faults.extend(owner.get("required_by").and_then(Value::as_map).into_iter().flatten().find_map(|(name, needed)| {
        let missing = joined(listed(needed).iter().filter(|name| !has_value(name)), ", ");
        (has_value(name) && !missing.is_empty())
            .then(|| format!("missing parameter(s) required by '{name}': {missing}"))
    }));
    faults
}

/// The fault of a value that is not among its option's `choices`. A number has lost the mark of the text that it was
/// made from, so the caller says whether it `is_secret`.
fn unchosen(name: &Value, spec: &Value, value: &Value, is_secret: bool) -> Option<String> {
    let shown = |got: String| if is_secret { MASK.into() } else { got };
    let choices = listed(given(spec, "choices")?);
    if let Value::List(items) = value {
        let others = joined(items.iter().filter(|item| !choices.contains(item)), ", ");
        let choices = joined(choices, ", ");
        return (!others.is_empty()).then(|| {
            format!("value of {name} must be one or more of: {choices}. Got no match for: {}", shown(others))
        });
    }
    // YAML reads `yes` as a boolean, which then prints as `True`.
    let flag = matches!(value.as_str(), Some("True" | "False")).then(|| value.as_option_bool()).flatten();
    let is_chosen = choices.iter().any(|choice| choice == value || (flag.is_some() && choice.as_option_bool() == flag));
    (!is_chosen).then(|| {
        format!("value of {name} must be one of: {}, got: {}", joined(choices, ", "), shown(value.to_string()))
    })
}

struct Checker<'a> {
    context: &'a Context<'a>,
    faults: Vec<String>,
    /// The arguments that no option declares, each with its path. They make one fault at the end.
    unsupported: Vec<Value>,
    supported: String,
}

impl Checker<'_> {
    /// `value` as the type `kind`, if it can be one.
    fn convert(&self, value: &Value, kind: &str) -> Result<Option<Value>> {
        let kind = match kind {
            "raw" => ParamType::Raw,
            _ if value.is_none() => return Ok(None),
            "str" => ParamType::Str,
            "bool" => ParamType::Bool,
            "int" => ParamType::Int,
            "float" => ParamType::Float,
            "path" => ParamType::Path,
            "list" => ParamType::List,
            "dict" => ParamType::Dict,
            "json" | "jsonarg" => ParamType::Json,
            "bytes" | "bits" => {
                let variables = map! { "size" => value.marked(Origin::Data), "in_bits" => kind == "bits" };
                let templar = Templar::new(self.context.engine().environment(), &variables);
                return Ok(templar.expression(&Text::role("size | human_to_bytes(isbits=in_bits)")).ok());
            }
            other => return Err(Error::evaluation(format!("the argument spec names the unknown type '{other}'"))),
        };
        Ok(coerce(value, kind))
    }

    /// Gives `value` the type of its option, or notes why it cannot have it.
    fn check_type(&mut self, name: &Value, spec: &Value, value: &mut Value, path: &[String]) -> Result<()> {
        if value.is_none() && !is_set(spec, "required") && given(spec, "default").is_none() {
            return Ok(());
        }
        let place = if path.is_empty() { String::new() } else { format!(" found in '{}'", path.join(" -> ")) };
        let fault = |subject: &str, value: &Value, kind: &str| {
            format!(
                "{subject} '{name}'{place} is of type {} and we were unable to convert to {kind}",
                value.type_name()
            )
        };
        let kind = spec.str_at(&["type"]).unwrap_or("str");
        match self.convert(value, kind)? {
            Some(converted) if value.as_text().is_some_and(Text::is_secret) => *value = converted.secret(),
            Some(converted) => *value = converted,
            None => {
                self.faults.push(fault("argument", value, kind));
                return Ok(());
            }
        }
        if let Some(element) = spec.str_at(&["elements"]) {
            if kind != "list" {
                self.faults.push(format!("the option '{name}'{place} has elements, but its type is not list"));
                return Ok(());
            }
            let mut items = Vec::new();
            for item in listed(value) {
                match self.convert(item, element)? {
                    Some(converted) => items.push(converted),
                    None => self.faults.push(fault("Elements value for option", item, element)),
                }
            }
            *value = items.into();
        }
        Ok(())
    }

    fn note_unsupported(&mut self, options: &Map, arguments: &Map, path: &[String]) {
        let aliases = || options.values().flat_map(|spec| list(spec, "aliases"));
        for name in arguments.keys().filter(|name| options.keys().chain(aliases()).all(|known| known != *name)) {
            self.unsupported.push([path, &[name.to_string()]].concat().join(".").into());
            self.supported = match sorted(aliases()) {
                aliases if aliases.is_empty() => sorted(options.keys()),
                aliases => format!("{} ({aliases})", sorted(options.keys())),
            };
        }
    }

    /// Checks `arguments` against `options`, which belong to the option `owner` at `path`.
    fn check(&mut self, options: &Map, owner: &Value, arguments: &Map, path: &[String]) -> Result<()> {
        let place = if path.is_empty() { String::new() } else { format!(" found in {}", path.join(" -> ")) };
        self.note_unsupported(options, arguments, path);
        let mut values = arguments.clone();
        for (name, spec) in options {
            if let Some(value) = list(spec, "aliases").iter().rev().find_map(|alias| arguments.get_by(alias)) {
                values.insert(name, value);
            }
            if is_set(spec, "required") && given(spec, "default").is_some() {
                self.faults.push(format!("required and default are mutually exclusive for {name}{place}"));
            }
        }
        let clashes = |names: &&Value| listed(names).iter().filter(|name| values.get_by(name).is_some()).count() > 1;
        let clashing = list(owner, "mutually_exclusive").iter().filter(clashes);
        let clashing: Vec<_> = clashing.map(|names| joined(listed(names), "|")).collect();
        if !clashing.is_empty() {
            self.faults.push(format!("parameters are mutually exclusive: {}{place}", clashing.join(", ")));
        }
        for (name, spec) in options {
            if let Some(default) = given(spec, "default").filter(|_| values.get_by(name).is_none()) {
                values.insert(name, default);
            }
        }
        let missing = options.iter().filter(|(name, spec)| is_set(spec, "required") && values.get_by(name).is_none());
        let missing = sorted(missing.map(|(name, _)| name));
        if !missing.is_empty() {
            self.faults.push(format!("missing required arguments: {missing}{place}"));
        }
        let unconverted = values.clone();
        for (name, spec) in options {
            if let Some(value) = values.get_mut(&name.to_text()) {
                self.check_type(name, spec, value, path)?;
            }
        }
        let unchosen = options.iter().filter_map(|(name, spec)| {
            unchosen(name, spec, values.get_by(name)?, unconverted.get_by(name)?.is_secret())
        });
        self.faults.extend(unchosen.chain(broken_rules(owner, &values)).map(|fault| fault + &place));
        options.iter().try_for_each(|(name, spec)| self.check_inside(name, spec, values.get_by(name), path))
    }

    fn check_inside(&mut self, name: &Value, spec: &Value, value: Option<&Value>, path: &[String]) -> Result<()> {
        let Some(options) = inner_options(spec) else { return Ok(()) };
        let empty = is_set(spec, "apply_defaults").then(|| Value::Map(Map::new()));
        for item in value.filter(|value| !value.is_none()).or(empty.as_ref()).map_or(&[][..], listed) {
            match item.as_map() {
                Some(arguments) => self.check(options, spec, arguments, &[path, &[name.to_string()]].concat())?,
                // Ansible comes upon this twice: when it looks for secrets, and when it checks the options.
                None => self.faults.extend([
                    format!("the options of '{name}' cannot be read from {}", item.type_name()),
                    format!("value of '{name}' must be of type dict or list of dicts"),
                ]),
            }
        }
        Ok(())
    }
}

fn validate(args: &Args, context: &Context<'_>) -> ModuleResult {
    let options = args.map("argument_spec").cloned().unwrap_or_default();
    let mut arguments = Map::new();
    for name in options.keys() {
        context.templar().variable(&name.to_text())?.map(|value| arguments.insert(name, value));
    }
    args.map("provided_arguments").inspect(|provided| arguments.update(provided));
    let mut checker = Checker { context, faults: Vec::new(), unsupported: Vec::new(), supported: String::new() };
    checker.check(&options, &Value::None, &arguments, &[])?;
    let Checker { faults: mut errors, unsupported, supported, .. } = checker;
    if !unsupported.is_empty() {
        errors.push(format!("{}. Supported parameters include: {supported}.", sorted(&unsupported)));
    }

    let result = map! { "validate_args_context" => args.map("validate_args_context").cloned().unwrap_or_default() };
    if errors.is_empty() {
        return Ok(result.with("changed", false).with("msg", "The arg spec validation passed"));
    }
    let message = format!("Validation of arguments failed:\n{}", errors.join("\n"));
    Ok(result
        .with("failed", true)
        .with("msg", message)
        .with("argument_spec_data", args.get("argument_spec"))
        .with("argument_errors", Value::from_iter(errors)))
}
