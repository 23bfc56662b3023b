//! Filters for arithmetic and for sizes.

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::Builtin;
use super::arguments::{flag, given, number, only, printed, text};
use crate::python::strings::is_space;
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[
    Builtin::new("log", logarithm),
    Builtin::new("pow", |value, call| power(number(value)?, number(only(call, "y")?)?)),
    Builtin::new("root", root),
    Builtin::new("human_readable", human_readable),
    Builtin::new("human_to_bytes", human_to_bytes),
];

/// The prefixes of sizes, each 1024 times the one before, spelled as Ansible spells them.
const PREFIXES: [&str; 9] = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta"];
const LETTERS: &str = "BKMGTPEZY";

fn out_of_domain() -> Error {
    Error::evaluation("math domain error")
}

fn logarithm(value: &Value, call: &Call<'_>) -> Result<Value> {
    let (value, base) = (number(value)?, call.bind(["base"])?[0].map_or(Ok(std::f64::consts::E), number)?);
    if value <= 0.0 || base <= 0.0 || base == 1.0 {
        return Err(out_of_domain());
    }
    Ok(if base == 10.0 { value.log10() } else { value.ln() / base.ln() }.into())
}

fn power(base: f64, exponent: f64) -> Result<Value> {
    match base.powf(exponent) {
        result if !result.is_finite() && base.is_finite() && exponent.is_finite() => Err(out_of_domain()),
        result => Ok(result.into()),
    }
}

fn root(value: &Value, call: &Call<'_>) -> Result<Value> {
    let value = number(value)?;
    match call.bind(["base"])?[0].map_or(Ok(2.0), super::arguments::number_or_text)? {
        2.0 if value >= 0.0 => Ok(value.sqrt().into()),
        0.0 => Err(out_of_domain()),
        degree => power(value, 1.0 / degree),
    }
}

fn multiple(step: usize) -> f64 {
    1024_f64.powi(step as i32)
}

fn human_readable(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [bits, unit] = call.bind(["isbits", "unit"])?;
    let (size, word) = (number(value)?, if flag(bits)? { "bits" } else { "Bytes" });
    let unit = given(unit).map(text).transpose()?;
    let fits =
        |step: &usize| unit.map_or(size >= multiple(*step), |unit| unit.eq_ignore_ascii_case(&LETTERS[*step..=*step]));
    Ok(match (1..LETTERS.len()).rfind(fits) {
        Some(step) => format!("{:.2} {}{}", size / multiple(step), &LETTERS[step..=step], &word[..1]),
        None => format!("{size:.2} {word}"),
    }
    .into())
}

/// The power of 1024 that a unit such as `k`, `KB` or `kilobyte` stands for.
fn unit_step(unit: &str, bits: bool) -> Option<usize> {
    let step = LETTERS.find(unit.chars().next()?.to_ascii_uppercase())?;
    let (word, letter) = if bits { ("bit", "b") } else { ("byte", "B") };
    let is_short = step > 0 && unit == [&LETTERS[step..=step], letter].concat();
    (unit.len() == 1 || is_short || unit.eq_ignore_ascii_case(&[PREFIXES[step], word].concat())).then_some(step)
}

fn human_to_bytes(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [default_unit, bits] = call.bind(["default_unit", "isbits"])?;
    let (size, default_unit, bits) = (printed(value)?, given(default_unit).map(text).transpose()?, flag(bits)?);
    let convert = || {
        let unit = size.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
        let amount: f64 =
            Some(&size[..size.len() - unit.len()]).filter(|digits| !digits.ends_with('.'))?.parse().ok()?;
        let unit = Some(unit.trim_matches(is_space)).filter(|unit| !unit.is_empty()).or(default_unit);
        BigInt::from_f64((amount * multiple(unit.map_or(Some(0), |unit| unit_step(unit, bits))?)).round_ties_even())
    };
    convert()
        .map(Value::from)
        .ok_or_else(|| Error::evaluation(format!("'{size}' is not a size such as 10, 2K or 1.5 MB")))
}
