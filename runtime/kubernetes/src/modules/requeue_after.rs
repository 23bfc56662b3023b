//! `operator_sdk.util.requeue_after`: asks for another run after a time.

use std::time::Duration;

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, ModuleResult, Param};
use rolecall_template::map;

use crate::Session;

pub(super) fn spec() -> ArgSpec {
    ArgSpec::new([Param::str("time").required()])
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let time = args.str("time").unwrap_or_default();
    let delay = parse(time)
        .ok_or_else(|| ModuleError::new(format!("invalid time input: '{time}' is not like 90s or 1h30m")))?;
    if let Some(session) = context.extension::<Session>().filter(|_| !delay.is_zero()) {
        session.requeue_after(delay);
    }
    Ok(map! { "period" => time })
}

/// Whole numbers of `h`, `m`, `s` and `ms`, or a bare zero.
fn parse(time: &str) -> Option<Duration> {
    crate::duration::parse(time)
        .ok()
        .filter(|_| time.chars().all(|letter| letter.is_ascii_digit() || "hms".contains(letter)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_whole_numbers_with_units() {
        assert_eq!(parse("1h30m5s500ms"), Some(Duration::from_millis(5_405_500)));
        assert_eq!(parse("0"), Some(Duration::ZERO));
        for bad in ["", "60", "s", "1.5s", "1d", "5s6", "99999999999h"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
