//! One component's settings: laid together from presets, blocks, shared keys and the caller,
//! then walked beside their schema.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Injected, MAX_CALLS, MAX_DEPTH, Resolver};
use crate::{
    Call, Component, Precedence, Problem, closest, error::child, inject::slot, settings,
    shape::Shape,
};

const PRESET_KEYS: [&str; 2] = ["preset", "model_type"];

/// Settings, each with the path at which it was written.
#[derive(Default)]
pub(super) struct Block {
    values: Map<String, Value>,
    origins: std::collections::HashMap<String, Vec<String>>,
}

impl Block {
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
    fn origin(&self, key: &str, path: &[String]) -> Vec<String> {
        self.origins.get(key).cloned().unwrap_or_else(|| child(path, key))
    }
}

/// What a walk over one component's settings carries along.
struct Walk<'w> {
    owner: &'w str,
    children: Vec<Call>,
    unknown: Vec<Problem>,
}

impl Walk<'_> {
    fn refuse(&mut self, key: &str, path: &[String], shape: &Shape) {
        let problem = Problem::new(path, format!("unknown key `{key}` for {}", self.owner));
        self.unknown.push(problem.suggest(key, shape.keys()));
    }
}

impl Resolver<'_> {
    pub(super) fn call(
        &mut self,
        component: &Component,
        mut block: Block,
        path: &[String],
        given: &Map<String, Value>,
    ) -> Option<Call> {
        self.calls += 1;
        if self.calls > MAX_CALLS {
            let message = format!("the config builds more than {MAX_CALLS} components");
            return self.fail(Problem::new(&[""; 0], message));
        }
        let shape = Shape::new(&component.schema);
        self.apply_preset(component, &shape, &mut block, path);
        self.apply_shared(component, &mut block);
        block.lay(given, path);
        let defaults = self.fill_defaults(&shape, &mut block.values);

        let mut walk = Walk { owner: &component.name, children: Vec::new(), unknown: Vec::new() };
        let (settings, broken) =
            self.fields(&shape, component.field_names, &block, path, &mut walk);
        // A misspelt key is one mistake, though it leaves a required key missing.
        let is_misspelt = |key| block.values.keys().any(|other| closest(other, [key]).is_some());
        let mut complete = !broken;
        for key in shape.required().filter(|key| !block.values.contains_key(*key)) {
            let may_have_alias = block.values.keys().any(|other| {
                shape.field(other).is_none() && component.field_names.contains(&other.as_str())
            });
            if !may_have_alias {
                complete = false;
                if walk.unknown.is_empty() || !is_misspelt(key) {
                    self.report(Problem::new(path, format!("{} needs `{key}`", component.name)));
                }
            }
        }
        walk.unknown.into_iter().for_each(|problem| self.report(problem));
        for mut problem in (component.check)(&settings) {
            problem.path = match problem.path.split_first() {
                Some((key, rest)) => [&block.origin(key, path), rest].concat(),
                None if complete => path.to_vec(),
                None => continue,
            };
            problem.message = format!("{}: {}", component.name, problem.message);
            self.report(problem);
        }
        let (component, path) = (component.name.clone(), path.to_vec());
        Some(Call { component, path, settings, defaults, children: walk.children })
    }

    /// Settings that belong to no component, and the keys that they do not know.
    pub fn plain<S: DeserializeOwned + JsonSchema>(
        mut self,
        key: Option<&str>,
    ) -> Result<(S, Vec<Problem>), Vec<Problem>> {
        let path: Vec<_> = key.into_iter().map(str::to_owned).collect();
        let mut block = Block::default();
        match key.map(|key| self.root.get(key).unwrap_or(&Value::Null)) {
            None => block.lay(self.root, &path),
            Some(Value::Object(written)) => block.lay(written, &path),
            Some(Value::Null) => {}
            Some(other) => {
                return Err(vec![Problem::new(&path, format!("expected a map, found {other}"))]);
            }
        }
        let schema = schemars::schema_for!(S).to_value();
        let owner = key.map_or("the top level".to_owned(), |key| format!("`{key}`"));
        let mut walk = Walk { owner: &owner, children: Vec::new(), unknown: Vec::new() };
        let field_names = settings::field_names::<S>();
        let (values, _) = self.fields(&Shape::new(&schema), field_names, &block, &path, &mut walk);
        match settings::read(&values) {
            Ok(settings) if self.problems.is_empty() => Ok((settings, walk.unknown)),
            result => {
                for mut problem in result.err().unwrap_or_default() {
                    problem.path.splice(..0, path.iter().cloned());
                    self.report(problem);
                }
                Err(self.problems)
            }
        }
    }

    fn apply_preset(&mut self, of: &Component, shape: &Shape, block: &mut Block, path: &[String]) {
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

    fn apply_shared(&mut self, component: &Component, block: &mut Block) {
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
    fn fill_defaults(&self, shape: &Shape, values: &mut Map<String, Value>) -> Map<String, Value> {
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

    /// The block's sound settings, and whether any was left out for a mistake inside it.
    fn fields(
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
    fn walk(&mut self, value: &Value, shape: &Shape, at: &[String], w: &mut Walk) -> Option<Value> {
        if self.depth >= MAX_DEPTH {
            let message = format!("components and values nest more than {MAX_DEPTH} deep");
            return self.fail(Problem::new(&at[..at.len().min(1)], message));
        }
        self.depth += 1;
        let walked = match shape.kind() {
            Some(kind) => match self.inject(value, kind, at, shape.admits(json_type(value))) {
                Injected::Call(call) => {
                    w.children.push(call);
                    Some(slot(w.children.len() - 1))
                }
                Injected::Data(data) => self.data(&data, shape, at, w),
                Injected::Broken => None,
            },
            None => self.data(value, shape, at, w),
        };
        self.depth -= 1;
        walked
    }

    fn data(&mut self, value: &Value, shape: &Shape, at: &[String], w: &mut Walk) -> Option<Value> {
        match value {
            _ if shape.is_free() => Some(value.clone()),
            Value::Array(list) => {
                let walk = |(i, item)| self.walk(item, &shape.item(i), &child(at, i), w);
                // Collected first, so that one mistake does not hide those after it.
                let items: Vec<_> = list.iter().enumerate().map(walk).collect();
                items.into_iter().collect()
            }
            Value::Object(map) if shape.admits("object") => self.entries(map, shape, at, w),
            _ => Some(shape.number(value).unwrap_or_else(|| value.clone())),
        }
    }

    fn entries(
        &mut self,
        map: &Map<String, Value>,
        shape: &Shape,
        at: &[String],
        w: &mut Walk,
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
                Some(field) => entries.push(self.walk(inner, &field, &path, w).map(|v| (key, v))),
                None if key.starts_with('_') => {}
                None => w.refuse(key, &path, shape),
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
