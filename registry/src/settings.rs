//! From a resolved block to the user's settings struct.

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, Visitor},
};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::Problem;

/// Deserialises `block`, reporting every wrong value and not only the first.
/// The problems' paths start at the block.
pub(crate) fn read<S: DeserializeOwned>(block: &Map<String, Value>) -> Result<S, Vec<Problem>> {
    let mut block = Value::Object(block.clone());
    let mut problems = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(&block) {
            Ok(settings) if problems.is_empty() => return Ok(settings),
            Ok(_) => return Err(problems),
            Err(error) => error,
        };
        let path: Vec<_> = error.path().iter().filter_map(key_of).collect();
        // Without a path, an error after the first only says that the key we removed is missing.
        if !path.is_empty() || problems.is_empty() {
            problems.push(Problem::new(&path, error.into_inner().to_string()));
        }
        match path.first().zip(block.as_object_mut()) {
            Some((key, block)) if block.contains_key(key) => remove_in_order(block, key),
            _ => return Err(problems),
        }
    }
}

/// `Map::remove` would move the last key into the gap, if `serde_json` preserves the order.
pub(crate) fn remove_in_order(block: &mut Map<String, Value>, key: &str) {
    block.retain(|other, _| other != key);
}

fn key_of(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Unknown => None,
    }
}

/// The keys that serde accepts for `S`. Unlike the schema, they include `#[serde(alias)]`.
pub(crate) fn field_names<S: DeserializeOwned>() -> &'static [&'static str] {
    let mut fields: &'static [&'static str] = &[];
    let _ = S::deserialize(FieldProbe(&mut fields));
    fields
}

struct FieldProbe<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldProbe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the field names are wanted"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
