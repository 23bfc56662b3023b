//! Durations as Go writes them: `300ms`, `1.5h`, `2h45m`.

use std::time::Duration;

const UNITS: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 3.6e12)];

/// Text that is not a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid duration {0:?}: write a number and a unit (ns, us, ms, s, m or h), such as 30s or 1h30m")]
pub struct InvalidDuration(String);

/// Go's `time.ParseDuration`. A negative duration gives zero, which is how every period treats it.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let invalid = || InvalidDuration(text.to_owned());
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_number(c)).ok_or_else(invalid)?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(invalid)?;
        nanoseconds += number.parse::<f64>().map_err(|_| invalid())? * scale;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    if nanoseconds > i64::MAX as f64 {
        return Err(invalid());
    }
    Ok(if text.starts_with('-') { Duration::ZERO } else { Duration::from_nanos(nanoseconds.round() as u64) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_go_is_read() {
        for (text, millis) in
            [("0", 0), ("300ms", 300), ("1.5s", 1500), ("+1h2m3s", 3_723_000), (".5m", 30_000), ("-1s", 0)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for text in ["", "5", "s", "1d", "1 s", "1e3s", "1s5", "1..2s", "--1s", "9999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
