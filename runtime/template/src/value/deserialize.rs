//! Reading a [`Value`] with serde.

use std::fmt;

use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::deferred::Deferred;
use super::{Map, Origin, Text, Value};

/// serde_json reads 128 levels, so what lies below this many is handed to a new parser.
const LEVELS_A_PARSER: usize = 100;
/// The API server takes 10,000 levels, and `managedFields` puts a few more around them.
const MOST_LEVELS: usize = 10_100;

impl Value {
    /// Reads JSON as data, as deep as Kubernetes allows. The mappings in the list at the path `seldom_read` are only
    /// checked now, and are built when they are needed.
    pub fn from_json_deferring(json: &[u8], seldom_read: &[&str]) -> serde_json::Result<Self> {
        // One check of the whole text is quicker than one for each string.
        let json = std::str::from_utf8(json).map_err(serde_json::Error::custom)?;
        let seldom_read = Some(seldom_read).filter(|path| !path.is_empty());
        Reader { is_json: true, seldom_read, ..Reader::new(Origin::Data) }.json(json)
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
        Reader::new(self).deserialize(deserializer)
    }
}

struct Reader<'a> {
    origin: Origin,
    is_json: bool,
    /// The path from the value that is being read to the list whose mappings are deferred, if that lies inside it.
    seldom_read: Option<&'a [&'a str]>,
    depth: usize,
    /// The entries of the mappings that are open, so that each can be made at its final size.
    entries: Vec<(Value, Value)>,
}

impl Reader<'_> {
    fn new(origin: Origin) -> Self {
        Self { origin, is_json: false, seldom_read: None, depth: 0, entries: Vec::new() }
    }

    fn deferring(&mut self, json: &RawValue) -> serde_json::Result<Value> {
        Deferred::new(json.get()).map_or_else(|| self.json(json.get()), |later| Ok(Map::deferred(later).into()))
    }

    fn json(&mut self, json: &str) -> serde_json::Result<Value> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let value = deserializer.deserialize_any(self)?;
        deserializer.end().map(|()| value)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.depth += 1;
        let value = if !self.depth.is_multiple_of(LEVELS_A_PARSER) || !self.is_json {
            deserializer.deserialize_any(&mut *self)
        } else if self.depth < MOST_LEVELS {
            self.json(<&RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
        } else {
            Err(D::Error::custom("it is nested too deeply"))
        };
        self.depth -= 1;
        value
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
        if self.seldom_read.take().is_some_and(<[_]>::is_empty) {
            let items = std::iter::from_fn(|| access.next_element::<&RawValue>().transpose());
            return items.map(|json| self.deferring(json?).map_err(A::Error::custom)).collect();
        }
        std::iter::from_fn(|| access.next_element_seed(&mut *self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (first, step) = (self.entries.len(), self.seldom_read.take().and_then(<[_]>::split_first));
        while let Some(key) = access.next_key_seed(&mut *self)? {
            self.seldom_read = step.filter(|(name, _)| key.as_str() == Some(name)).map(|(_, rest)| rest);
            let value = access.next_value_seed(&mut *self)?;
            self.entries.push((key, value));
        }
        Ok(Value::Map(self.entries.drain(first..).collect()))
    }
}
