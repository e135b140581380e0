//! Walks a block beside its schema, to find unknown keys, injected components and numbers as text.

use serde_json::{Map, Value};

use super::{Injected, MAX_DEPTH, Resolver, block::Block};
use crate::{Call, Problem, error::child, inject::slot, shape::Shape};

/// What a walk over one component's settings carries along.
pub(super) struct Walk<'w> {
    /// What messages call the block.
    owner: &'w str,
    pub children: Vec<Call>,
    pub unknown: Vec<Problem>,
}

impl<'w> Walk<'w> {
    pub fn new(owner: &'w str) -> Self {
        Self { owner, children: Vec::new(), unknown: Vec::new() }
    }

    fn refuse(&mut self, key: &str, path: &[String], shape: &Shape) {
        let problem = Problem::new(path, format!("unknown key `{key}` for {}", self.owner));
        self.unknown.push(problem.suggest(key, shape.keys()));
    }
}

impl Resolver<'_> {
    /// The block's sound settings, and whether any was left out for a mistake inside it.
    pub(super) fn fields(
        &mut self,
        shape: &Shape,
        field_names: &[&str],
        block: &Block,
        path: &[String],
        walk: &mut Walk,
    ) -> (Map<String, Value>, bool) {
        let (mut settings, mut broken) = (Map::new(), false);
        for (key, value) in &block.values {
            let origin = block.origin(key, path);
            match shape.field(key).map(|field| self.walk(value, &field, &origin, walk)) {
                Some(Some(value)) => drop(settings.insert(key.clone(), value)),
                Some(None) => broken = true,
                None if field_names.contains(&key.as_str()) => {
                    settings.insert(key.clone(), value.clone());
                }
                None => walk.refuse(key, &origin, shape),
            }
        }
        (settings, broken)
    }

    /// `value` as serde should see it, or `None` after a reported mistake.
    fn walk(
        &mut self,
        value: &Value,
        shape: &Shape,
        at: &[String],
        walk: &mut Walk,
    ) -> Option<Value> {
        if self.depth >= MAX_DEPTH {
            let message = format!("components and values nest more than {MAX_DEPTH} deep");
            return self.fail(Problem::new(&at[..at.len().min(1)], message));
        }
        self.depth += 1;
        let walked = match shape.kind() {
            Some(kind) => match self.inject(value, kind, at, shape.admits(json_type(value))) {
                Injected::Call(call) => {
                    walk.children.push(call);
                    Some(slot(walk.children.len() - 1))
                }
                Injected::Data(data) => self.data(&data, shape, at, walk),
                Injected::Broken => None,
            },
            None => self.data(value, shape, at, walk),
        };
        self.depth -= 1;
        walked
    }

    fn data(
        &mut self,
        value: &Value,
        shape: &Shape,
        at: &[String],
        walk: &mut Walk,
    ) -> Option<Value> {
        match value {
            _ if shape.is_free() => Some(value.clone()),
            Value::Array(list) => {
                let walk_item = |(i, item)| self.walk(item, &shape.item(i), &child(at, i), walk);
                // Collected first, so that one mistake does not hide those after it.
                let items: Vec<_> = list.iter().enumerate().map(walk_item).collect();
                items.into_iter().collect()
            }
            Value::Object(map) if shape.admits("object") => self.entries(map, shape, at, walk),
            _ => Some(shape.number(value).unwrap_or_else(|| value.clone())),
        }
    }

    fn entries(
        &mut self,
        map: &Map<String, Value>,
        shape: &Shape,
        at: &[String],
        walk: &mut Walk,
    ) -> Option<Value> {
        // serde would fill these in too, but with components that no dry run has resolved.
        let injected_defaults = shape.defaults().filter(|(key, field, default)| {
            !map.contains_key(*key) && field.names_component(default) && shape.is_one_map()
        });
        let written = map.iter().map(|(key, inner)| (key.as_str(), inner));
        let mut entries = Vec::new();
        for (key, inner) in written.chain(injected_defaults.map(|(key, _, default)| (key, default)))
        {
            let path = child(at, key);
            match shape.field(key) {
                Some(field) => {
                    entries.push(self.walk(inner, &field, &path, walk).map(|v| (key, v)))
                }
                None if key.starts_with('_') => {}
                None => walk.refuse(key, &path, shape),
            }
        }
        entries.into_iter().collect()
    }
}

fn json_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
