//! Python's arithmetic, and its conversions between numbers and text.

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use super::operators::Operator;
use super::wrong_type;
use crate::{Error, Result, Value, limits};

/// Python refuses to read an integer with more digits.
const READ_DIGITS: usize = 4300;

fn division_by_zero() -> Error {
    Error::evaluation("division by zero").with_exception(true)
}

/// `float(number)`
pub(crate) fn to_float(number: &Value) -> Result<f64> {
    match number {
        Value::Bool(flag) => Ok(f64::from(u8::from(*flag))),
        Value::BigInt(_) => number
            .as_f64()
            .filter(|float| float.is_finite())
            .ok_or_else(|| Error::evaluation("int too large to convert to float")),
        _ => number.as_f64().ok_or_else(|| wrong_type(number, "a number")),
    }
}

/// `int(number)`
pub(crate) fn to_integer(number: &Value) -> Result<BigInt> {
    match number {
        Value::Float(float) => BigInt::from_f64(float.trunc())
            .ok_or_else(|| Error::evaluation(format!("cannot convert {number} to an integer"))),
        _ => number.to_big_int().ok_or_else(|| wrong_type(number, "a number")),
    }
}

/// Applies an operator to two numbers.
pub(crate) fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Result<Value> {
    if let (Value::Int(left), Value::Int(right)) = (left, right)
        && let Some(result) = small(operator, *left, *right)
    {
        return Ok(result.into());
    }
    match (left.to_big_int(), right.to_big_int()) {
        (Some(left), Some(right))
            if operator != Operator::Divide && !(operator == Operator::Power && right.is_negative()) =>
        {
            big(operator, left, &right).map(Value::from)
        }
        _ => float(operator, to_float(left)?, to_float(right)?).map(Value::from),
    }
}

fn small(operator: Operator, left: i64, right: i64) -> Option<i64> {
    match operator {
        Operator::Add => left.checked_add(right),
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        Operator::FloorDivide if right > 0 => left.checked_div_euclid(right),
        Operator::Remainder if right > 0 => left.checked_rem_euclid(right),
        _ => None,
    }
}

/// The quotient rounded down, and a remainder with the sign of the divisor.
pub(crate) fn divide(left: &BigInt, right: &BigInt) -> Result<(BigInt, BigInt)> {
    if right.is_zero() {
        return Err(division_by_zero());
    }
    let (quotient, remainder) = (left / right, left % right);
    let overshot = !remainder.is_zero() && remainder.is_negative() != right.is_negative();
    Ok(if overshot { (quotient - 1, remainder + right) } else { (quotient, remainder) })
}

fn big(operator: Operator, left: BigInt, right: &BigInt) -> Result<BigInt> {
    Ok(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::FloorDivide => divide(&left, right)?.0,
        Operator::Remainder => divide(&left, right)?.1,
        Operator::Power => {
            // Only the parity of a huge exponent can matter, since only 0, 1 and -1 survive one.
            let exponent = right.to_u32().unwrap_or(u32::MAX - u32::from(!right.bit(0)));
            limits::check_integer(left.bits().saturating_sub(1).saturating_mul(exponent.into()))?;
            left.pow(exponent)
        }
    })
}

fn float(operator: Operator, left: f64, right: f64) -> Result<f64> {
    let remainder = || match left % right {
        0.0 => 0.0f64.copysign(right),
        rest if (rest < 0.0) != (right < 0.0) => rest + right,
        rest => rest,
    };
    match operator {
        Operator::Add => Ok(left + right),
        Operator::Subtract => Ok(left - right),
        Operator::Multiply => Ok(left * right),
        Operator::Power if left == 0.0 && right < 0.0 => Err(division_by_zero()),
        Operator::Power => match left.powf(right) {
            result if result.is_finite() || !left.is_finite() || !right.is_finite() => Ok(result),
            _ => Err(Error::evaluation("the power is too large, or is not a real number")),
        },
        _ if right == 0.0 => Err(division_by_zero()),
        Operator::Divide => Ok(left / right),
        Operator::Remainder => Ok(remainder()),
        Operator::FloorDivide => {
            let rest = left % right;
            let adjustment = if rest != 0.0 && (rest < 0.0) != (right < 0.0) { 1.0 } else { 0.0 };
            let quotient = ((left - rest) / right - adjustment).round();
            Ok(if quotient == 0.0 { 0.0f64.copysign(left / right) } else { quotient })
        }
    }
}

/// `digits` without underscores, if each of them stands between two digits.
fn without_underscores(digits: &str, radix: u32) -> Option<String> {
    let is_digit = |byte: Option<&u8>| byte.is_some_and(|byte| char::from(*byte).is_digit(radix));
    let bytes = digits.as_bytes();
    let placed_well = |(at, _): (usize, _)| is_digit(bytes[..at].last()) && is_digit(bytes.get(at + 1));
    digits.match_indices('_').all(placed_well).then(|| digits.replace('_', ""))
}

/// `int(text, base)`. Base 0 means that of a literal.
pub(crate) fn parse_integer(text: &str, base: u32) -> Option<BigInt> {
    let text = text.trim().to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|_| base == 0 || base == radix)?;
        Some((digits.strip_prefix('_').unwrap_or(digits), radix))
    });
    let (digits, radix) = match (prefixed, base) {
        (Some(prefixed), _) => prefixed,
        (None, 0) if unsigned.starts_with('0') && unsigned.contains(|digit| !matches!(digit, '0' | '_')) => {
            return None;
        }
        (None, 0) => (unsigned, 10),
        (None, 2..=36) => (unsigned, base),
        _ => return None,
    };
    let digits = without_underscores(digits, radix)?;
    if digits.len() > READ_DIGITS || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    BigInt::parse_bytes(digits.as_bytes(), radix).map(|number| if text.starts_with('-') { -number } else { number })
}

/// `float(text)`
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    without_underscores(text.trim(), 10)?.parse().ok()
}

/// `round(number, digits)`: exact, with halves going to the even neighbour.
pub(crate) fn round(number: &Value, digits: i64) -> Result<Value> {
    // A float has no digits beyond these places.
    let digits = digits.clamp(-400, 400);
    let to_multiple = |whole: &BigInt, has_fraction: bool| {
        let unit = BigInt::from(10).pow(digits.unsigned_abs() as u32);
        let (quotient, remainder) = divide(&whole.abs(), &unit)?;
        let twice = remainder * 2;
        let goes_up = twice > unit || (twice == unit && (has_fraction || quotient.bit(0)));
        Ok::<_, Error>((quotient + u8::from(goes_up)) * unit * whole.signum())
    };
    match number {
        Value::Float(float) if !float.is_finite() => Ok(number.clone()),
        Value::Float(float) if digits >= 0 => {
            Ok(format!("{float:.*}", digits as usize).parse().unwrap_or(*float).into())
        }
        Value::Float(float) => {
            Ok(to_float(&to_multiple(&to_integer(number)?, float.fract() != 0.0)?.into())?.copysign(*float).into())
        }
        _ if digits >= 0 => to_integer(number).map(Value::from),
        _ => to_multiple(&to_integer(number)?, false).map(Value::from),
    }
}
