//! Fills serde types from a tree. An error takes its place from the innermost node that it passes.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::error::{Error, Report};
use crate::json::{self, Form};
use crate::key_path::KeyPath;
use crate::tree::{Node, Role, Value};

pub(crate) fn deserialize<T: DeserializeOwned>(node: &Node, path: &KeyPath) -> Result<T, Error> {
    T::deserialize(NodeDeserializer(node)).map_err(|fault| {
        let ErrorDetails { message, misspelt, is_key, blamed, keys_inside_out } = *fault.0;
        let node = blamed.as_ref().unwrap_or(node);
        let path = KeyPath::from_iter(path.0.iter().chain(keys_inside_out.iter().rev()));
        let place = if path.0.is_empty() { String::new() } else { format!("`{path}`: ") };
        let report = node.report(place + &message);
        let report: Report = match (misspelt, node.spelling_advice()) {
            (Some((wrong, names)), _) => report.suggest(&wrong, names.iter().copied()),
            (None, Some(advice)) => report.hint(advice),
            (None, None) => report,
        };
        Error::Value(if is_key { report.at_key() } else { report })
    })
}

#[derive(Debug, Default)]
struct ErrorDetails {
    message: String,
    misspelt: Option<(String, &'static [&'static str])>,
    is_key: bool,
    blamed: Option<Node>,
    keys_inside_out: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct DeError(Box<ErrorDetails>);

type DeResult<T> = Result<T, DeError>;

impl DeError {
    fn inside(mut self, key: impl ToString, node: &Node) -> Self {
        self.0.blamed.get_or_insert_with(|| node.clone());
        self.0.keys_inside_out.push(key.to_string());
        self
    }

    fn misspelt(what: &str, name: &str, known: &'static [&'static str]) -> Self {
        let (message, misspelt) =
            (format!("unknown {what} `{name}`"), Some((name.to_owned(), known)));
        Self(Box::new(ErrorDetails { message, misspelt, ..ErrorDetails::default() }))
    }
}

impl de::Error for DeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(ErrorDetails { message: message.to_string(), ..ErrorDetails::default() }))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::misspelt("key", name, known)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::misspelt("choice", name, known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format!("the key `{name}` is missing"))
    }
}

#[derive(Clone, Copy)]
struct NodeDeserializer<'a>(&'a Node);

impl NodeDeserializer<'_> {
    /// Visits the value, whatever tag it has.
    fn content<'de, V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        match &self.0.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Int(number) => visit_int(*number, visitor),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Text(_, Role::Missing) => Err(de::Error::custom("`???` must be given a value")),
            Value::Text(text, _) => visitor.visit_str(text),
            Value::List(items) => {
                let mut access = Items { items, taken: 0 };
                let value = visitor.visit_seq(&mut access)?;
                match access.taken {
                    taken if taken == items.len() => Ok(value),
                    taken => {
                        Err(de::Error::invalid_length(items.len(), &&*format!("{taken} items")))
                    }
                }
            }
            Value::Map(map) => visitor.visit_map(Entries { rest: map.iter(), current: None }),
        }
    }
}

fn visit_int<'de, V: Visitor<'de>>(number: i128, visitor: V) -> DeResult<V::Value> {
    match u64::try_from(number) {
        Ok(number) => visitor.visit_u64(number),
        Err(_) => visitor.visit_i64(number as i64),
    }
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for NodeDeserializer<'_> {
    type Error = DeError;

    /// Serde reads flattened structs and internally tagged enums this way, without saying which
    /// type it wants, so an unquoted `1e-4` has to arrive as the number that it was meant to be.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        if self.0.has_role(Role::Numeral) {
            self.deserialize_f64(visitor)
        } else if self.0.tag.is_some() {
            json::to_json(self.0, Form::Plain).deserialize_any(visitor).map_err(de::Error::custom)
        } else {
            self.content(visitor)
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        match self.0.as_float() {
            Some(number) => visitor.visit_f64(number),
            None => self.content(visitor),
        }
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        match self.0.as_int() {
            Some(number) => visit_int(number, visitor),
            None => self.content(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> DeResult<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> DeResult<V::Value> {
        self.content(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> DeResult<V::Value> {
        self.content(visitor)
    }

    /// A variant is `Name`, `{Name: content}` or `!Name content`.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> DeResult<V::Value> {
        let only_entry = self.0.as_map().filter(|map| map.len() == 1).and_then(|map| map.first());
        match (&self.0.tag, only_entry, self.0.as_text()) {
            (Some(tag), ..) => visitor
                .visit_enum(Variant(tag, NodeDeserializer(&Node { tag: None, ..self.0.clone() }))),
            (_, Some((name, content)), _) => visitor
                .visit_enum(Variant(name, NodeDeserializer(content)))
                .map_err(|failure| failure.inside(name, content)),
            (.., Some(name)) => visitor.visit_enum(name.into_deserializer()),
            _ => self.content(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> DeResult<V::Value> {
        visitor.visit_unit()
    }

    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_i128: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(deserialize_i128: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_i128: deserialize_u128);
    forward!(content: deserialize_str deserialize_string deserialize_identifier deserialize_seq);
    forward_to_deserialize_any!(bool char bytes byte_buf unit unit_struct tuple_struct map);
}

struct Items<'a> {
    items: &'a [Node],
    taken: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = DeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> DeResult<Option<S::Value>> {
        let Some(item) = self.items.get(self.taken) else { return Ok(None) };
        self.taken += 1;
        seed.deserialize(NodeDeserializer(item))
            .map(Some)
            .map_err(|failure| failure.inside(self.taken - 1, item))
    }
}

struct Entries<'a> {
    rest: indexmap::map::Iter<'a, String, Node>,
    current: Option<(&'a String, &'a Node)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = DeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> DeResult<Option<S::Value>> {
        self.current = self.rest.next();
        let Some((key, node)) = self.current else { return Ok(None) };
        // As a node, a key such as `3` fills a number as well as a text.
        let key = Node::new(Value::text(key), node.span.clone());
        seed.deserialize(NodeDeserializer(&key)).map(Some).map_err(|mut failure| {
            (failure.0.blamed, failure.0.is_key) = (Some(node.clone()), true);
            failure
        })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> DeResult<S::Value> {
        let (key, node) = self.current.ok_or_else(|| de::Error::custom("a value has no key"))?;
        seed.deserialize(NodeDeserializer(node)).map_err(|failure| failure.inside(key, node))
    }
}

struct Variant<'a>(&'a str, NodeDeserializer<'a>);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = DeError;
    type Variant = NodeDeserializer<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> DeResult<(S::Value, NodeDeserializer<'a>)> {
        Ok((seed.deserialize(de::value::StrDeserializer::<DeError>::new(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for NodeDeserializer<'_> {
    type Error = DeError;

    fn unit_variant(self) -> DeResult<()> {
        let is_empty = self.0.is_collection() && self.0.children().next().is_none();
        if is_empty { Ok(()) } else { de::Deserialize::deserialize(self) }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> DeResult<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> DeResult<V::Value> {
        self.content(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> DeResult<V::Value> {
        self.content(visitor)
    }
}
