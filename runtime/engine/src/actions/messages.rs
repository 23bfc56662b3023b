//! `debug`, `fail` and `assert`.

use rolecall_template::{Error, ErrorKind, Origin, Value, map};

use crate::model::listed;
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleResult, Param, Registry, module};

const NOT_DEFINED: &str = "VARIABLE IS NOT DEFINED!";

pub(super) fn register(registry: &mut Registry) {
    let spec = ArgSpec::new([
        Param::raw("msg").default("Hello world!"),
        Param::raw("var"),
        Param::int("verbosity").default(0),
    ]);
    registry.add_module(
        "ansible.builtin.debug",
        module(spec.mutually_exclusive(&["msg", "var"]).check_mode(), debug).with_effects(|_| Effects::NONE),
    );
    let spec = ArgSpec::new([Param::raw("msg").default("Failed as requested from task")]);
    registry.add_module("ansible.builtin.fail", module(spec.check_mode(), fail).with_effects(|_| Effects::CHECKS));
    let spec = ArgSpec::new([
        Param::raw("that").required(),
        Param::raw("fail_msg"),
        Param::raw("msg"),
        Param::raw("success_msg"),
        Param::raw("quiet"),
    ]);
    registry.add_module("ansible.builtin.assert", module(spec.check_mode(), assert).with_effects(|_| Effects::CHECKS));
}

fn debug(args: &Args, context: &Context<'_>) -> ModuleResult {
    if args.int("verbosity").is_some_and(|wanted| wanted > context.options().verbosity.into()) {
        return Ok(map! { "skipped_reason" => "Verbosity threshold not met.", "skipped" => true });
    }
    let written = args.get("var").cloned().unwrap_or_default();
    let is_written = written.as_text().is_some_and(|text| text.origin() == Origin::Role);
    let var = if is_written { context.templar().template(&written)? } else { written.clone() };
    Ok(match Some(&var).filter(|var| var.is_truthy()) {
        None => map! { "msg" => args.all().get("msg") },
        Some(Value::Text(expression)) => match context.templar().expression_from(&written, expression) {
            Err(error) if error.kind() == ErrorKind::Undefined => {
                map! { expression.clone() => NOT_DEFINED }
            }
            value => map! { expression.clone() => value? },
        },
        Some(value @ (Value::List(_) | Value::Map(_))) => {
            map! { format!("<class '{}'>", value.type_name()) => NOT_DEFINED }
        }
        Some(value) => map! { value => NOT_DEFINED },
    })
}

fn fail(args: &Args, _: &Context<'_>) -> ModuleResult {
    Ok(map! { "failed" => true, "msg" => args.all().get("msg") })
}

fn assert(args: &Args, context: &Context<'_>) -> ModuleResult {
    let message = |name: &str, default: &str| match args.get(name) {
        Some(given) if listed(given).iter().all(|line| line.as_text().is_some()) => Ok(given.clone()),
        Some(given) => {
            Err(Error::evaluation(format!("{name} must be text or a list of texts, not {}", given.type_name())))
        }
        None => Ok(default.into()),
    };
    let failure = message(if args.all().contains("fail_msg") { "fail_msg" } else { "msg" }, "Assertion failed")?;
    let success = message("success_msg", "All assertions passed")?;
    for assertion in args.get("that").map_or(&[][..], listed) {
        if !context.templar().condition(assertion)? {
            return Ok(map! { "failed" => true, "evaluated_to" => false, "assertion" => assertion, "msg" => failure });
        }
    }
    Ok(map! { "changed" => false, "msg" => success })
}
