//! The builtin modules that work on the run itself: its variables and its verdict.

mod include_vars;
mod inventory;
mod messages;
mod validate;

use rolecall_template::{Map, Value, map};

use crate::model::is_identifier;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, Registry, module};

pub(crate) fn register(registry: &mut Registry) {
    registry.add_module(
        "ansible.builtin.set_fact",
        module(ArgSpec::new([Param::bool("cacheable")]).open().check_mode(), set_fact)
            .with_effects(|_| Effects::SETS_FACTS),
    );
    let stats = [
        Param::dict("data").required(),
        Param::bool("per_host").default(false),
        Param::bool("aggregate").default(true),
    ];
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
fn named<'a>(entries: impl Iterator<Item = (&'a Value, Value)>, context: &Context<'_>) -> Result<Map, ModuleError> {
    let checked = entries.map(|(name, value)| match context.templar().template(name)? {
        name if name.as_str().is_some_and(is_identifier) => Ok((name, value)),
        name => Err(ModuleError::new(format!(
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
        return Err(ModuleError::new(
            "No key/value pairs provided, at least one is required for this action to succeed",
        ));
    }
    Ok(map! { "ansible_facts" => facts })
}

fn set_stats(args: &Args, context: &Context<'_>) -> ModuleResult {
    let data = named(args.map("data").into_iter().flatten().map(|(name, value)| (name, value.clone())), context)?;
    let stats = map! { "data" => data, "per_host" => args.flag("per_host"), "aggregate" => args.flag("aggregate") };
    Ok(map! { "changed" => false, "ansible_stats" => stats })
}

fn async_status(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (jobs, id) = (&context.engine().jobs, args.str("jid").unwrap_or_default());
    let missing = || ModuleError::Failed(crate::jobs::finished(id, map! { "msg" => "could not find job" }));
    let status = jobs.status(id).ok_or_else(missing)?;
    if args.str("mode") == Some("cleanup") {
        jobs.forget(id);
        return Ok(map! { "ansible_job_id" => id, "erased" => id });
    }
    Ok(status)
}
