//! A setting that is itself a component.

use std::{any::type_name, borrow::Cow, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

/// The schema keyword that marks an injected setting and holds its kind.
pub(crate) const KIND: &str = "x-component";
const SLOT: &str = "$slot";

/// A setting that holds another component, by name or as an inline block.
///
/// Pass it to [`Context::build`](crate::Context::build) to get the `T`. It may stand anywhere in
/// a settings struct: in an `Option`, a `Vec`, a map or an untagged enum.
pub struct Inject<T> {
    pub(crate) source: Source,
    kind: PhantomData<fn() -> T>,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// A position among the children of the call whose settings hold it.
    Slot(usize),
    Default(&'static str),
}

impl<T> Inject<T> {
    /// The component to inject when the config names none, for use in `#[serde(default)]`.
    pub fn named(name: &'static str) -> Self {
        Self { source: Source::Default(name), kind: PhantomData }
    }
}

pub(crate) fn slot(index: usize) -> Value {
    json!({ SLOT: index })
}

pub(crate) fn slot_index(value: &Value) -> Option<usize> {
    usize::try_from(value.get(SLOT)?.as_u64()?).ok()
}

impl<T> Clone for Inject<T> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), kind: PhantomData }
    }
}

impl<T> fmt::Debug for Inject<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inject").field(&self.source).finish()
    }
}

impl<T> Serialize for Inject<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.source {
            Source::Slot(index) => slot(index).serialize(serializer),
            Source::Default(name) => serializer.serialize_str(name),
        }
    }
}

impl<'de, T> Deserialize<'de> for Inject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match slot_index(&value) {
            Some(index) => Ok(Self { source: Source::Slot(index), kind: PhantomData }),
            None => Err(de::Error::custom(format!(
                "expected a component's name or a block with `type`, found {value}"
            ))),
        }
    }
}

impl<T> JsonSchema for Inject<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Inject<{}>", type_name::<T>()).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // The `anyOf` keeps schemars from folding `Option`'s null into this schema.
        json_schema!({ "anyOf": [{ KIND: type_name::<T>() }] })
    }
}
