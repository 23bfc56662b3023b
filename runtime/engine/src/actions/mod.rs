//! The builtin modules that work on the run itself: its variables and its verdict.

mod include_vars;
mod inventory;
mod messages;
mod validate;

use rolecall_template::{Error, Map, Value, map};

use crate::model::is_identifier;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, Registry, module};

pub(crate) fn register(registry: &mut Registry) {
    registry.add_module(
        "ansible.builtin.set_fact",
        module(ArgSpec::new([Param::bool("cacheable")]).open().check_mode(), set_fact)
            .with_effects(|_| Effects::SETS_FACTS),
    );
    let stats = ["data", "per_host", "aggregate"].map(Param::raw);
    registry.add_module(
        "ansible.builtin.set_stats",
        module(ArgSpec::new(stats).check_mode(), set_stats).with_effects(|_| Effects::NONE),
    );
    let status = [Param::str("jid").required(), Param::str("mode").choices(&["status", "cleanup"])];
    registry.add_module(
        "ansible.builtin.async_status",
        module(ArgSpec::new(status).check_mode(), async_status)
            .with_effects(|_| Effects::SETS_FACTS | Effects::VOLATILE),
    );
    include_vars::register(registry);
    inventory::register(registry);
    messages::register(registry);
    validate::register(registry);
}

/// `entries` with their names evaluated and checked.
fn named<'a>(entries: impl Iterator<Item = (&'a Value, Value)>, context: &Context<'_>) -> Result<Map, Error> {
    let checked = entries.map(|(name, value)| match context.templar().template(name)? {
        name if name.as_str().is_some_and(is_identifier) => Ok((name, value)),
        name => Err(Error::evaluation(format!(
            "The variable name '{name}' is not valid. Variables must start with a letter or underscore character, and \
             contain only letters, numbers and underscores."
        ))),
    });
    checked.collect()
}

/// The value that `set_fact` stores: without native types, four words become booleans.
pub(crate) fn fact_value(value: &Value, native_types: bool) -> Value {
    let is_word = |text: &str| ["true", "false", "yes", "no"].iter().any(|word| word.eq_ignore_ascii_case(text));
    if !native_types && value.as_str().is_some_and(is_word) { value.as_option_bool().into() } else { value.clone() }
}

fn set_fact(args: &Args, context: &Context<'_>) -> ModuleResult {
    let native_types = context.engine().settings().template.native_types;
    let entries = args.all().iter().filter(|(name, _)| name.as_str() != Some("cacheable"));
    let facts = named(entries.map(|(name, value)| (name, fact_value(value, native_types))), context)?;
    if facts.is_empty() {
        return Err(Error::evaluation(
            "No key/value pairs provided, at least one is required for this action to succeed",
        )
        .into());
    }
    Ok(map! { "ansible_facts" => facts })
}

fn set_stats(args: &Args, context: &Context<'_>) -> ModuleResult {
    if args.all().get("data").is_some_and(|data| data.as_map().is_none()) {
        return Err(ModuleError::new("The 'data' option needs to be a dictionary/hash"));
    }
    let entries = args.map("data").into_iter().flatten().map(|(name, value)| (name, value.clone()));
    let data = named(entries, context).map_err(|error| ModuleError::new(error.message()))?;
    let flag = |name: &str, usual: bool| args.get(name).map_or(usual, |given| given.as_option_bool() == Some(true));
    let stats = map! { "data" => data, "per_host" => flag("per_host", false), "aggregate" => flag("aggregate", true) };
    Ok(map! { "changed" => false, "ansible_stats" => stats })
}

fn async_status(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (jobs, id) = (&context.engine().jobs, args.str("jid").unwrap_or_default());
    let no_lines = Value::from(Vec::<Value>::new());
    let mut result = map! { "stdout" => "", "stderr" => "", "stdout_lines" => &no_lines, "stderr_lines" => no_lines };
    let Some(status) = jobs.status(id) else {
        return Err(ModuleError::Failed(crate::jobs::finished(id, result.with("msg", "could not find job"))));
    };
    if args.str("mode") == Some("cleanup") {
        jobs.forget(id);
        result.update(&map! { "ansible_job_id" => id, "erased" => id, "started" => 0, "finished" => 0 });
    } else {
        result.update(&status);
    }
    Ok(result)
}
