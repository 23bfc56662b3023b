//! Reading a [`Value`] with serde.

use std::fmt;

use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::deferred::Deferred;
use super::{Map, Origin, Text, Value};

impl Value {
    /// Reads JSON as data. A mapping under the key `seldom_read` is only checked now, and is built when it is needed.
    pub fn from_json_deferring(json: &[u8], seldom_read: &str) -> serde_json::Result<Self> {
        // One check of the whole text is quicker than one for each string.
        let json = std::str::from_utf8(json).map_err(serde_json::Error::custom)?;
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let mut reader = Reader { origin: Origin::Data, seldom_read: Some(seldom_read), entries: Vec::new() };
        let value = reader.deserialize(&mut deserializer)?;
        deserializer.end().map(|()| value)
    }
}

/// Whatever serde reads is [`Origin::Data`]; deserialize with an [`Origin`] as the seed to choose another.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Origin::Data.deserialize(deserializer)
    }
}

impl<'de> DeserializeSeed<'de> for Origin {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        Reader { origin: self, seldom_read: None, entries: Vec::new() }.deserialize(deserializer)
    }
}

struct Reader<'a> {
    origin: Origin,
    seldom_read: Option<&'a str>,
    /// The entries of the mappings that are open, so that each can be made at its final size.
    entries: Vec<(Value, Value)>,
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::None)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Text::copy_of(text, self.origin).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| access.next_element_seed(&mut *self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let first = self.entries.len();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            let value = if self.seldom_read.is_some() && key.as_str() == self.seldom_read {
                deferring(access.next_value()?).map_err(A::Error::custom)?
            } else {
                access.next_value_seed(&mut *self)?
            };
            self.entries.push((key, value));
        }
        Ok(Value::Map(self.entries.drain(first..).collect()))
    }
}

fn deferring(json: &RawValue) -> serde_json::Result<Value> {
    Deferred::new(json.get()).map_or_else(|| serde_json::from_str(json.get()), |later| Ok(Map::deferred(later).into()))
}
