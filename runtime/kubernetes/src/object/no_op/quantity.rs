//! Quantities, which the server stores in a spelling of its own: `0.5` as `500m`, and `1024Mi` as `1Gi`.

use rolecall_template::Value;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Whether two spellings are of one amount, both in powers of ten or both in powers of two.
pub(super) fn is_same(stored: &Value, given: &Value) -> bool {
    parse(&stored.to_text()).is_some_and(|stored| parse(&given.to_text()) == Some(stored))
}

/// The amount in billionths, and whether its suffix is binary.
fn parse(text: &str) -> Option<(u128, bool)> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let power = |suffixes: &[&str]| (0..).zip(suffixes).find(|(_, own)| **own == suffix).map(|(power, _)| power);
    let (unit, is_binary) = match power(&BINARY_SUFFIXES) {
        Some(power) => (1024_u128.pow(power + 1) * 1_000_000_000, true),
        None => (1000_u128.pow(power(&DECIMAL_SUFFIXES)?), false),
    };
    let scaled = [whole, fraction].concat().parse::<u128>().ok()?.checked_mul(unit)?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    scaled.is_multiple_of(divisor).then_some((scaled / divisor, is_binary))
}
