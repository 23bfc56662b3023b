//! `validate_argument_spec`: a role's declared arguments, held to the same checker as a module's.

use rolecall_template::{Error, Map, Result, Value, map};

use crate::model::listed;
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

fn type_named(name: &Value) -> Result<ParamType> {
    Ok(match name.to_text().as_str() {
        "str" | "bytes" | "bits" => ParamType::Str,
        "bool" => ParamType::Bool,
        "int" => ParamType::Int,
        "float" => ParamType::Float,
        "path" => ParamType::Path,
        "list" => ParamType::List,
        "dict" => ParamType::Dict,
        "json" | "jsonarg" => ParamType::Json,
        "raw" => ParamType::Raw,
        other => return Err(Error::evaluation(format!("the argument spec names the unknown type '{other}'"))),
    })
}

fn declared(options: &Map) -> Result<Vec<Param>> {
    let param = |(name, details): (&Value, &Value)| {
        let list = |key: &str| details.get(key).map_or(&[][..], listed);
        Ok(Param {
            aliases: list("aliases").iter().map(Value::to_text).collect(),
            required: details.get("required").and_then(Value::as_option_bool) == Some(true),
            default: details.get("default").filter(|value| !value.is_none()).cloned(),
            choices: list("choices").to_vec(),
            elements: details.get("elements").map(type_named).transpose()?,
            options: details.get("options").and_then(Value::as_map).map(declared).transpose()?.map(ArgSpec::new),
            ..Param::new(&name.to_text(), details.get("type").map_or(Ok(ParamType::Str), type_named)?)
        })
    };
    options.iter().map(param).collect()
}

fn validate(args: &Args, context: &Context<'_>) -> ModuleResult {
    let mut params = declared(args.map("argument_spec").unwrap_or(&Map::new()))?;
    params.sort_by(|a, b| a.name.cmp(&b.name));
    let mut given = Map::new();
    for param in &params {
        context.templar().variable(&param.name)?.map(|value| given.insert(param.name.clone(), value));
    }
    args.map("provided_arguments").inspect(|provided| given.update(provided));

    // The checker stops at the first fault, so each argument gets a check of its own; the missing ones share one.
    let (present, absent): (Vec<Param>, Vec<Param>) = params.into_iter().partition(|param| given.contains(&param.name));
    let specs = [absent].into_iter().chain(present.into_iter().map(|param| vec![param]));
    let errors: Vec<String> = specs
        .filter_map(|params| ArgSpec::new(params).open().check("role", &given).err())
        .map(|error| error.to_string())
        .collect();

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
