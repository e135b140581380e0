//! What a config is asked to build.

use std::any::{Any, type_name};

use serde_json::{Map, Value};

use crate::Arguments;

/// A top-level key that holds a component, such as `model` or `optimizer`.
#[derive(Debug, Clone)]
pub struct Target {
    pub(crate) key: String,
    pub(crate) kind: &'static str,
    pub(crate) values: Map<String, Value>,
}

impl Target {
    /// The key `key`, which must build a `T`.
    pub fn new<T: Any>(key: &str) -> Self {
        Self { key: key.to_owned(), kind: type_name::<T>(), values: Map::new() }
    }

    /// Takes the settings that the caller will [set](Arguments::set).
    pub fn with(mut self, arguments: &Arguments) -> Self {
        self.values = arguments.values.clone();
        self
    }

    /// The top-level key.
    pub fn key(&self) -> &str {
        &self.key
    }
}
