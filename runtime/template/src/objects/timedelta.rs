//! Python's `timedelta`: what one date minus another gives.

use std::cmp::Ordering;

use jiff::SignedDuration;

use crate::{Call, Error, Object, Result, Value};

const SECOND: i128 = 1_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Python's bound on a `timedelta`.
const MAX_DAYS: i128 = 999_999_999;

/// A length of time, in microseconds.
#[derive(Clone, Copy)]
pub struct TimeDelta(i128);

impl TimeDelta {
    pub(super) fn of(duration: SignedDuration) -> Value {
        Value::object(Self(duration.as_micros()))
    }

    pub(crate) fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub(super) fn days(self) -> i64 {
        self.0.div_euclid(DAY) as i64
    }

    pub(super) fn duration(self) -> SignedDuration {
        SignedDuration::new((self.0 / SECOND) as i64, (self.0 % SECOND) as i32 * 1000)
    }

    fn seconds(self) -> i64 {
        (self.0.rem_euclid(DAY) / SECOND) as i64
    }

    fn microseconds(self) -> i64 {
        self.0.rem_euclid(SECOND) as i64
    }

    fn checked(microseconds: Option<i128>) -> Result<Value> {
        let delta = microseconds.filter(|length| (length / DAY).abs() <= MAX_DAYS).map(Self);
        delta.map(Value::object).ok_or_else(|| Error::evaluation("the timedelta is out of range, or divided by zero"))
    }

    fn rounded(microseconds: f64) -> Result<Value> {
        Self::checked(microseconds.is_finite().then(|| microseconds.round_ties_even() as i128))
    }
}

fn floor_divide(dividend: i128, divisor: i128) -> Option<i128> {
    (dividend * divisor.signum()).checked_div_euclid(divisor.abs())
}

impl Object for TimeDelta {
    fn type_name(&self) -> &'static str {
        "timedelta"
    }

    fn repr(&self) -> String {
        let parts = [("days", self.days()), ("seconds", self.seconds()), ("microseconds", self.microseconds())];
        let parts: Vec<_> =
            parts.iter().filter(|part| part.1 != 0).map(|(name, size)| format!("{name}={size}")).collect();
        format!("datetime.timedelta({})", if parts.is_empty() { "0".into() } else { parts.join(", ") })
    }

    fn display(&self) -> String {
        let days = match self.days() {
            0 => String::new(),
            days => format!("{days} day{}, ", if days.abs() == 1 { "" } else { "s" }),
        };
        let fraction = if self.microseconds() == 0 { String::new() } else { format!(".{:06}", self.microseconds()) };
        let seconds = self.seconds();
        format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }

    fn is_truthy(&self) -> bool {
        self.0 != 0
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        match name {
            "days" => Some(self.days().into()),
            "seconds" => Some(self.seconds().into()),
            "microseconds" => Some(self.microseconds().into()),
            _ => None,
        }
    }

    fn call_method(&self, name: &str, call: &Call<'_>) -> Option<Result<Value>> {
        (name == "total_seconds").then(|| call.bind([]).map(|[]| (self.0 as f64 / SECOND as f64).into()))
    }

    fn operate(&self, operator: &str, other: &Value, self_is_left: bool) -> Option<Result<Value>> {
        if let Some(other) = other.downcast::<Self>() {
            let (left, right) = if self_is_left { (self.0, other.0) } else { (other.0, self.0) };
            let quotient = floor_divide(left, right).ok_or_else(|| Error::evaluation("division by zero"));
            return Some(match operator {
                "+" => Self::checked(Some(left + right)),
                "-" => Self::checked(Some(left - right)),
                "/" => quotient.map(|_| (left as f64 / right as f64).into()),
                "//" => quotient.map(|quotient| num_bigint::BigInt::from(quotient).into()),
                "%" => quotient.and_then(|quotient| Self::checked(Some(left - quotient * right))),
                _ => return None,
            });
        }
        Some(match (operator, other) {
            ("*", Value::Int(factor)) => Self::checked(self.0.checked_mul((*factor).into())),
            ("*", _) => Self::rounded(self.0 as f64 * other.as_f64()?),
            ("/", _) if self_is_left => Self::rounded(self.0 as f64 / other.as_f64()?),
            ("//", Value::Int(divisor)) if self_is_left => Self::checked(floor_divide(self.0, (*divisor).into())),
            ("+", Value::Object(object)) => return object.operate("+", &Value::object(*self), !self_is_left),
            _ => return None,
        })
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast::<Self>()?.0))
    }
}
