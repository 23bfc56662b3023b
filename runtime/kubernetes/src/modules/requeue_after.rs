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
    let mut total = Duration::ZERO;
    let mut rest = if time == "0" { "0s" } else { time };
    loop {
        let (number, tail) = rest.split_at(rest.find(|character: char| !character.is_ascii_digit())?);
        let (unit, tail) = tail.split_at(tail.find(|character: char| character.is_ascii_digit()).unwrap_or(tail.len()));
        let unit = match unit {
            "h" => Duration::from_hours(1),
            "m" => Duration::from_mins(1),
            "s" => Duration::from_secs(1),
            "ms" => Duration::from_millis(1),
            _ => return None,
        };
        total = total.checked_add(unit.checked_mul(number.parse().ok()?)?)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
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
