//! One component's settings, laid together from its defaults, a preset, its blocks and shared keys.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::Resolver;
use crate::{Component, Precedence, Problem, error::child, settings, shape::Shape};

const PRESET_KEYS: [&str; 2] = ["preset", "model_type"];

/// Settings, each with the path at which it was written.
#[derive(Default)]
pub(super) struct Block {
    pub values: Map<String, Value>,
    origins: HashMap<String, Vec<String>>,
}

impl Block {
    /// Lays the block at `path` over the settings so far. Keys that start with `_` are notes.
    pub fn lay<'v>(
        &mut self,
        layer: impl IntoIterator<Item = (&'v String, &'v Value)>,
        path: &[String],
    ) {
        for (key, value) in layer.into_iter().filter(|(key, _)| !key.starts_with('_')) {
            self.values.insert(key.clone(), value.clone());
            self.origins.insert(key.clone(), child(path, key));
        }
    }

    /// Where `key` was written, or would be in the block at `path`.
    pub fn origin(&self, key: &str, path: &[String]) -> Vec<String> {
        self.origins.get(key).cloned().unwrap_or_else(|| child(path, key))
    }
}

impl Resolver<'_> {
    pub(super) fn apply_preset(
        &mut self,
        of: &Component,
        shape: &Shape,
        block: &mut Block,
        path: &[String],
    ) {
        if of.presets.is_empty() {
            return;
        }
        let key = PRESET_KEYS.into_iter().find(|key| block.values.contains_key(*key));
        let name = key.map_or(Value::from("default"), |key| block.values[key].clone());
        let name = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
        if let Some(preset) = of.presets.get(&name) {
            self.fill(&mut block.values, preset);
        } else if let Some(key) = key {
            let message = format!("{} has no preset `{name}`", of.name);
            let problem = Problem::new(&block.origin(key, path), message);
            self.report(problem.suggest(&name, of.presets.keys().map(String::as_str)));
        }
        if let Some(key) = key.filter(|key| shape.field(key).is_none()) {
            settings::remove_in_order(&mut block.values, key);
        }
    }

    pub(super) fn apply_shared(&mut self, component: &Component, block: &mut Block) {
        for key in &component.shared {
            let has_own = block.values.get(key).is_some_and(|value| !value.is_null());
            let own_wins = self.precedence == Precedence::Paddle && has_own;
            if let Some(value) = self.top_level(key).filter(|_| !own_wins) {
                block.lay([(key, value)], &[]);
            }
        }
    }

    /// Adds the defaults that serde cannot: injected ones, and the rest of a partly written map.
    /// Returns the others.
    pub(super) fn fill_defaults(
        &self,
        shape: &Shape,
        values: &mut Map<String, Value>,
    ) -> Map<String, Value> {
        let mut rest = Map::new();
        for (key, field, default) in shape.defaults() {
            let injects =
                field.kind().or(field.item(0).kind()).is_some() || field.names_component(default);
            match (values.get_mut(key), default) {
                (Some(Value::Object(own)), Value::Object(map)) if field.is_one_map() => {
                    self.fill(own, map);
                }
                (Some(_), _) => {}
                (None, _) if injects => drop(values.insert(key.to_owned(), default.clone())),
                (None, _) => drop(rest.insert(key.to_owned(), default.clone())),
            }
        }
        rest
    }

    /// Adds what `own` lacks, at any depth. A block of another type takes nothing.
    fn fill(&self, own: &mut Map<String, Value>, defaults: &Map<String, Value>) {
        for (key, default) in defaults {
            match (own.get_mut(key), default) {
                (Some(Value::Object(own)), Value::Object(defaults)) => {
                    if !self.is_of_another_type(own, defaults) {
                        self.fill(own, defaults);
                    }
                }
                (Some(_), _) => {}
                (None, _) => drop(own.insert(key.clone(), default.clone())),
            }
        }
    }

    /// `type` always counts, as it also tags enums. A key such as `name` may be a plain setting, so
    /// it counts only where both blocks name a component.
    fn is_of_another_type(&self, own: &Map<String, Value>, defaults: &Map<String, Value>) -> bool {
        let components = [own, defaults].map(|block| {
            let (_, name) = self.dispatch(block)?;
            self.registry.component(name).map(Component::name)
        });
        own.get("type").is_some_and(|name| defaults.get("type") != Some(name))
            || matches!(components, [Some(own), Some(default)] if own != default)
    }
}
