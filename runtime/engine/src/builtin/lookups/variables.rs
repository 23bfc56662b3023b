//! The lookups that read variables: of the task, and of the process.

use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Error, ErrorKind, Map, Result, Value, did_you_mean, process_env};

use super::{each_text, text_of};
use crate::Context;

pub(super) fn env(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    each_text(terms, |term| {
        let name = term.split_whitespace().next().ok_or_else(|| Error::lookup("the env lookup needs a name"))?;
        // The run's own variables lead to the API proxy, which is set up only when they are asked for.
        let source = context.options().child_environment.as_ref().filter(|_| name.ends_with("KUBECONFIG"));
        let of_run = source.map(|source| source.variables()).transpose()?.unwrap_or_default();
        if let Some((_, path)) = of_run.into_iter().find(|(key, _)| key == name) {
            // Each run has another, which is no change of what a command was given.
            return Ok(Value::from(path).volatile(&name.into()));
        }
        match (process_env::get(name), options.get("default")) {
            (Some(value), _) => Ok(value),
            (None, Some(Value::Undefined(_))) => Err(Error::new(
                ErrorKind::Undefined,
                format!("The \"env\" lookup, found an undefined variable: {name}"),
            )),
            (None, None | Some(Value::None)) => Ok("".into()),
            (None, Some(default)) => Ok(default.clone()),
        }
    })
}

pub(super) fn vars(terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let default = options.get("default").filter(|default| !default.is_none());
    each_text(terms, |name| {
        let missing = || {
            let hint = did_you_mean(name, context.templar().scope().variable_names());
            Error::new(ErrorKind::Undefined, format!("No variable found with this name: {name}{hint}"))
        };
        match (context.templar().variable(name), default) {
            (Ok(Some(value)), _) => Ok(value),
            (Ok(None), Some(default)) => Ok(default.clone()),
            (Err(error), Some(default)) if error.kind() == ErrorKind::Undefined => Ok(default.clone()),
            (Ok(None), None) => Err(missing()),
            (Err(error), _) => Err(error),
        }
    })
}

pub(super) fn varnames(terms: &[Value], _: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
    let (names, mut found) = (context.templar().scope().variable_names(), Vec::new());
    for term in terms {
        let pattern = Regex::compile(text_of(term)?, Flags::default())?;
        for name in &names {
            found.extend(pattern.search(name)?.map(|_| Value::from(name.clone())));
        }
    }
    Ok(found)
}
