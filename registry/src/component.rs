//! One registered component: how it is described, checked and built.

use std::{collections::BTreeMap, marker::PhantomData};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Problem, call::Constructor, settings, shape::Shape};

type Block = Map<String, Value>;
type Check = Box<dyn Fn(&Block) -> Vec<Problem> + Send + Sync>;

/// A registered component, as [`Registry::components`](crate::Registry::components) lists it.
pub struct Component {
    pub(crate) name: String,
    /// The name of the Rust type that it builds.
    pub(crate) kind: &'static str,
    pub(crate) schema: Value,
    pub(crate) field_names: &'static [&'static str],
    pub(crate) shared: Vec<String>,
    pub(crate) presets: BTreeMap<String, Block>,
    pub(crate) check: Check,
    pub(crate) build: Constructor,
}

/// One setting of a component, for help texts.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Setting<'a> {
    /// Its key.
    pub name: &'a str,
    /// What it takes, such as "integer or null".
    pub takes: String,
    /// Its doc comment.
    pub description: Option<&'a str>,
    /// Its default.
    pub default: Option<Value>,
    /// Whether a config must give it.
    pub required: bool,
    /// Whether a top-level key of this name sets it.
    pub shared: bool,
}

impl Component {
    /// The name that configs use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The doc comment of its settings struct.
    pub fn description(&self) -> Option<&str> {
        Shape::new(&self.schema).description()
    }

    /// Its settings, in the order of the struct's fields.
    pub fn settings(&self) -> Vec<Setting<'_>> {
        let shape = Shape::new(&self.schema);
        let describe = |name| {
            let field = shape.field(name)?;
            Some(Setting {
                name,
                takes: field.summary(),
                description: field.description(),
                default: field.default().cloned(),
                required: shape.required().any(|key| key == name),
                shared: self.shared.iter().any(|key| key == name),
            })
        };
        shape.keys().into_iter().filter_map(describe).collect()
    }

    /// Its named default configs.
    pub fn presets(&self) -> impl Iterator<Item = (&str, &Map<String, Value>)> {
        self.presets.iter().map(|(name, block)| (name.as_str(), block))
    }
}

/// A component that was just added, with the settings type `S`. Its methods add shared keys, presets
/// and rules.
pub struct Registration<'a, S> {
    pub(crate) component: &'a mut Component,
    pub(crate) settings: PhantomData<fn(S)>,
}

impl<S: DeserializeOwned + 'static> Registration<'_, S> {
    /// Lets top-level keys of these names set the settings of the same names.
    pub fn share<'k>(self, keys: impl IntoIterator<Item = &'k str>) -> Self {
        self.component.shared.extend(keys.into_iter().map(str::to_owned));
        self
    }

    /// Adds a named default config, which a block chooses with `preset: NAME` or LAVIS's
    /// `model_type: NAME` and then overrides. The one named `default` applies otherwise.
    pub fn preset<'k>(
        self,
        name: &str,
        values: impl IntoIterator<Item = (&'k str, Value)>,
    ) -> Self {
        let block = values.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        self.component.presets.insert(name.to_owned(), block);
        self
    }

    /// Adds a rule that types cannot express. A dry run applies it, and builds nothing.
    pub fn check<E: ToString>(
        self,
        rule: impl Fn(&S) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        let earlier = std::mem::replace(&mut self.component.check, Box::new(|_| Vec::new()));
        self.component.check = Box::new(move |block| {
            let mut problems = earlier(block);
            if let Ok(Err(error)) = settings::read(block).map(|settings| rule(&settings)) {
                problems.push(Problem::without_path(error.to_string()));
            }
            problems
        });
        self
    }

    /// Replaces the derived schema, for a component whose settings are only known at run time.
    /// Take `serde_json::Value` as `S`, and read the defaults from [`Context::call`](crate::Context::call).
    pub fn schema(self, schema: Value) -> Self {
        self.component.schema = schema;
        self
    }
}
