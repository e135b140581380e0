//! The table of components, and its JSON Schema.

use std::{
    any::{Any, type_name},
    collections::{BTreeMap, btree_map::Entry},
    marker::PhantomData,
};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    BoxError, Component, Context, Error, Registration, Scope, Target, inject::KIND, settings,
};

/// Components by name. It is an ordinary value: there is no global table.
#[derive(Default)]
pub struct Registry {
    components: BTreeMap<String, Component>,
    labels: BTreeMap<&'static str, String>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers `build` under `name`. Components that build the same `T`, usually a
    /// `Box<dyn Trait>`, are of one kind and can stand in for each other.
    pub fn add<S, T>(
        &mut self,
        name: &str,
        build: impl Fn(S, &Context) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Result<Registration<'_, S>, Error>
    where
        S: DeserializeOwned + JsonSchema + 'static,
        T: Any,
    {
        let Entry::Vacant(entry) = self.components.entry(name.to_owned()) else {
            return Err(Error::Duplicate(name.to_owned()));
        };
        let generator = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = generator.into_generator().into_root_schema_for::<S>().to_value();
        shorten_floats(&mut schema);
        let component = entry.insert(Component {
            name: name.to_owned(),
            kind: type_name::<T>(),
            schema,
            spellings: settings::spellings::<S>(),
            shared: Vec::new(),
            presets: BTreeMap::new(),
            check: Box::new(|block| settings::read::<S>(block).err().unwrap_or_default()),
            build: Box::new(move |block, context| {
                let settings = settings::read(block).map_err(Error::Config)?;
                Ok(Box::new(build(settings, context)?))
            }),
        });
        Ok(Registration { component, settings: PhantomData })
    }

    /// Registers a ready value without settings, such as a function.
    pub fn add_value<T: Any + Clone + Send + Sync>(
        &mut self,
        name: &str,
        value: T,
    ) -> Result<(), Error> {
        #[derive(serde::Deserialize, JsonSchema)]
        struct NoSettings {}
        self.add(name, move |_: NoSettings, _| Ok(value.clone())).map(drop)
    }

    /// Names the kind of the components that build a `T`, for messages and listings.
    pub fn label<T: Any>(&mut self, label: &str) {
        self.labels.insert(type_name::<T>(), label.to_owned());
    }

    /// The label of a component's kind, or else the name of the type that it builds.
    pub fn kind_of<'a>(&'a self, component: &Component) -> &'a str {
        self.kind_label(component.kind)
    }

    pub(crate) fn kind_label<'a>(&'a self, kind: &'a str) -> &'a str {
        let unqualified = || kind.rsplit("::").next().unwrap_or(kind).trim_end_matches('>');
        self.labels.get(kind).map_or_else(unqualified, String::as_str)
    }

    /// The component of this name.
    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components.get(name)
    }

    /// All components, by name.
    pub fn components(&self) -> impl Iterator<Item = &Component> {
        self.components.values()
    }

    pub(crate) fn names_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.components().filter(move |component| component.kind == kind).map(Component::name)
    }

    /// Pairs the registry with a config: any tree that serialises to a map.
    pub fn scope(&self, config: &impl Serialize) -> Result<Scope<'_>, Error> {
        match serde_json::to_value(config).map_err(|error| Error::Tree(error.to_string()))? {
            Value::Object(root) => Ok(Scope::new(self, root)),
            _ => Err(Error::Tree("its top level is no map".to_owned())),
        }
    }

    /// A JSON Schema for editors, of a config with these targets.
    ///
    /// It requires no key, because a file may be one layer of several.
    pub fn schema(&self, targets: &[Target]) -> Value {
        let mut properties = Map::new();
        let mut definitions = Map::new();
        for target in targets {
            properties.insert(target.key.clone(), self.choice_schema(target.kind));
        }
        for component in self.components() {
            let mut schema = component.schema.clone();
            self.prepare_for_editors(&mut schema, &component.name);
            definitions.insert(component.name.clone(), schema);
            properties.insert(component.name.clone(), reference(&component.name));
        }
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": properties,
            "$defs": definitions,
        })
    }

    fn choice_schema(&self, kind: &str) -> Value {
        let names: Vec<_> = self.names_of(kind).collect();
        let settings = names.iter().map(|name| {
            let chosen = json!({"properties": {"type": {"const": name}}, "required": ["type"]});
            json!({"if": chosen, "then": reference(name)})
        });
        let settings: Vec<_> = settings.chain([json!(true)]).collect();
        json!({"anyOf": [
            {"type": ["string", "null"], "examples": names},
            {"type": "object", "properties": {"type": {"enum": names}}, "allOf": settings},
        ]})
    }

    fn prepare_for_editors(&self, schema: &mut Value, component: &str) {
        if let Some(kind) = schema[KIND].as_str() {
            *schema = self.choice_schema(kind);
            return;
        }
        match schema {
            Value::Object(map) => {
                map.retain(|keyword, value| match keyword.as_str() {
                    "required" => !value.is_array(),
                    "additionalProperties" => *value != false,
                    _ => true,
                });
                if let Some(Value::String(to)) = map.get_mut("$ref") {
                    *to = to.replacen('#', &format!("#/$defs/{component}"), 1);
                }
                map.values_mut().for_each(|inner| self.prepare_for_editors(inner, component));
            }
            Value::Array(list) => {
                list.iter_mut().for_each(|inner| self.prepare_for_editors(inner, component));
            }
            _ => {}
        }
    }
}

fn reference(component: &str) -> Value {
    json!({"$ref": format!("#/$defs/{component}")})
}

/// An `f32` default of 0.1 reaches the schema as 0.10000000149011612.
fn shorten_floats(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(shorten_floats),
        Value::Array(list) => list.iter_mut().for_each(shorten_floats),
        Value::Number(number) if number.is_f64() => {
            let narrow = number.as_f64().filter(|wide| f64::from(*wide as f32) == *wide);
            if let Some(Ok(short)) = narrow.map(|wide| (wide as f32).to_string().parse::<f64>()) {
                *value = short.into();
            }
        }
        _ => {}
    }
}
