//! Durations as Go writes them: `300ms`, `1.5h`, `2h45m`.

use std::time::Duration;

/// Text that is not a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid duration {0:?}: write a number and a unit (ns, us, ms, s, m or h), such as 30s or 1h30m")]
pub struct InvalidDuration(String);

/// Go's `time.ParseDuration`. A negative duration gives zero, which is how every period treats it.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    // Go refuses these and kube does not: no text, a second sign, a last zero with no unit, and over 292 years.
    let is_whole = unsigned == "0" || (unsigned.ends_with(char::is_alphabetic) && !unsigned.starts_with(['+', '-']));
    match unsigned.parse::<kube::core::Duration>().map(Duration::from) {
        Ok(length) if is_whole && i64::try_from(length.as_nanos()).is_ok() => {
            Ok(if text.starts_with('-') { Duration::ZERO } else { length })
        }
        _ => Err(InvalidDuration(text.to_owned())),
    }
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
        for text in ["", "5", "s", "1d", "1 s", "1e3s", "1s5", "1s0", "-", "1..2s", "--1s", "9999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
