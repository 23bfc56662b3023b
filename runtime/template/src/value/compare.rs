//! Python's equality, hashing and ordering.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use super::Value;
use crate::{Error, Result};

/// Orders two numbers exactly. Booleans count as 0 and 1; NaN and anything that is no number give `None`.
fn compare_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Float(_), _) => compare_numbers(right, left).map(Ordering::reverse),
        (_, Value::Float(float)) => {
            let integer = left.to_big_int()?;
            match BigInt::from_f64(float.trunc()) {
                Some(whole) => Some(integer.cmp(&whole).then(0.0.partial_cmp(&float.fract())?)),
                None => 0.0.partial_cmp(float),
            }
        }
        _ => Some(left.to_big_int()?.cmp(&right.to_big_int()?)),
    }
}

impl Value {
    /// Whether Python counts this as a number, as it does booleans.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::BigInt(_) | Self::Float(_))
    }

    /// Any integer or boolean, at full size.
    pub fn to_big_int(&self) -> Option<BigInt> {
        match self {
            Self::Bool(flag) => Some(u8::from(*flag).into()),
            Self::Int(number) => Some((*number).into()),
            Self::BigInt(number) => Some((**number).clone()),
            _ => None,
        }
    }

    /// Python's ordering: an error between types that have none, and `None` where NaN takes part.
    pub fn compare(&self, other: &Self) -> Result<Option<Ordering>> {
        let unordered = || {
            let (left, right) = (self.type_name(), other.type_name());
            Error::evaluation(format!("'<' not supported between instances of '{left}' and '{right}'"))
        };
        match (self.defined()?, other.defined()?) {
            (Self::Text(a), Self::Text(b)) => Ok(Some(a.cmp(b))),
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => {
                match a.iter().zip(b).find(|(x, y)| x != y) {
                    Some((x, y)) => x.compare(y),
                    None => Ok(Some(a.len().cmp(&b.len()))),
                }
            }
            (Self::Object(object), _) => object.compare(other).map(Some).ok_or_else(unordered),
            (_, Self::Object(object)) => object.compare(self).map(|order| Some(order.reverse())).ok_or_else(unordered),
            (a, b) if a.is_number() && b.is_number() => Ok(compare_numbers(a, b)),
            _ => Err(unordered()),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::None, Self::None) | (Self::Undefined(_), Self::Undefined(_)) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Object(a), Self::Object(b)) if Arc::ptr_eq(a, b) => true,
            (Self::Object(object), value) | (value, Self::Object(object)) => {
                object.compare(value) == Some(Ordering::Equal)
            }
            (a, b) => a.is_number() && b.is_number() && compare_numbers(a, b) == Some(Ordering::Equal),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Equal numbers of different types must hash alike; adding zero turns -0.0 into 0.0.
        let bits = |number: f64| (number + 0.0).to_bits();
        match self {
            Self::Text(text) => text.hash(state),
            Self::Bool(flag) => bits(f64::from(u8::from(*flag))).hash(state),
            Self::Int(number) => bits(*number as f64).hash(state),
            Self::BigInt(number) => number.to_f64().map(bits).unwrap_or_default().hash(state),
            Self::Float(number) => bits(*number).hash(state),
            Self::List(items) | Self::Tuple(items) => items.iter().for_each(|item| item.hash(state)),
            Self::Map(map) => {
                // A sum, since equal mappings may differ in order.
                let hasher = foldhash::fast::FixedState::default();
                let entries = map.iter().map(|entry| std::hash::BuildHasher::hash_one(&hasher, entry));
                entries.fold(0, u64::wrapping_add).hash(state);
            }
            Self::None | Self::Object(_) | Self::Undefined(_) => state.write_u8(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Value, map};

    #[test]
    fn equal_numbers_are_one_key() {
        let map = map! { 1 => "int", 1.0 => "float", true => "bool" };
        assert_eq!(format!("{map:?}"), "{1: 'bool'}");
    }

    #[test]
    fn text_and_numbers_have_no_order() {
        assert!(Value::from("2").compare(&Value::from(1)).is_err());
        assert_eq!(Value::from(2).compare(&Value::from(2.5)).unwrap(), Some(std::cmp::Ordering::Less));
    }
}
