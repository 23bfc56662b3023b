//! `pause` and `ping`.

use std::time::Duration;

use rolecall_template::{Value, map};

use crate::builtin::support::fail;
use crate::{ArgSpec, Args, Context, Module, ModuleResult, Param, module};

pub(super) fn ping() -> impl Module {
    module(ArgSpec::new([Param::str("data").default("pong")]).check_mode(), |args, _| match args.str("data") {
        Some("crash") => fail("boom"),
        data => Ok(map! { "ping" => data }),
    })
}

pub(super) fn pause() -> impl Module {
    let spec = ArgSpec::new([
        Param::raw("minutes"),
        Param::raw("seconds"),
        Param::str("prompt"),
        Param::bool("echo").default(true),
    ]);
    module(spec.mutually_exclusive(&["minutes", "seconds"]).check_mode(), run)
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (name, unit) = if args.get("seconds").is_some() { ("seconds", 1) } else { ("minutes", 60) };
    let start = jiff::ZonedDateTime::now();
    if let Some(given) = args.get(name) {
        // Python's `int`: a fraction is cut off a number, but refused in text.
        let count = given.as_f64().map(|number| number as i64).or_else(|| given.as_str()?.trim().parse().ok());
        let Some(count) = count else { return fail(format!("argument '{name}' must be an integer, got: {given}")) };
        context.control().sleep(Duration::from_secs(count.saturating_mul(unit).max(1).unsigned_abs()))?;
    } else {
        context.warn("Not waiting for response to prompt as stdin is not interactive");
    }
    let stop = jiff::ZonedDateTime::now();
    let taken = stop.duration_since(&start);
    let rounded = (taken.as_secs_f64() / unit as f64 * 100.0).round() / 100.0;
    Ok(map! {
        "rc" => 0,
        "stderr" => "",
        "stdout" => format!("Paused for {} {name}", Value::from(rounded)),
        "start" => super::show_time(&start),
        "stop" => super::show_time(&stop),
        "delta" => taken.as_secs(),
        "echo" => args.flag("echo"),
        "user_input" => "",
    })
}
