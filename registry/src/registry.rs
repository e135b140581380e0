//! The table of components.

use std::{
    any::{Any, type_name},
    collections::{BTreeMap, btree_map::Entry},
    marker::PhantomData,
};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    BoxError, Component, Context, Error, Registration,
    call::{Constructor, Constructors},
    settings,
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
            field_names: settings::field_names::<S>(),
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
        self.labels.get(kind).map_or_else(|| short_name(kind), String::as_str)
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
}

impl Constructors for Registry {
    fn constructor(&self, component: &str) -> Option<&Constructor> {
        self.component(component).map(|component| &component.build)
    }
}

/// `Backbone` for `alloc::boxed::Box<dyn my::Backbone + core::marker::Send>`.
fn short_name(type_name: &str) -> &str {
    let path = type_name.split_once(" + ").map_or(type_name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, name)| name).trim_end_matches('>')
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
