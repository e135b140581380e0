//! The construction tree, and building it.

use std::any::{Any, type_name};

use serde_json::{Map, Value, json};

use crate::{
    BoxError, Error, Inject,
    inject::{Source, slot_index},
};

pub(crate) type Constructor =
    Box<dyn Fn(&Map<String, Value>, &Context) -> Result<Box<dyn Any>, BoxError> + Send + Sync>;

/// All that building needs of a registry.
pub(crate) trait Constructors {
    fn constructor(&self, component: &str) -> Option<&Constructor>;
}

/// One constructor call of a dry run, with the calls for its injected settings beneath it.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub(crate) component: String,
    pub(crate) path: Vec<String>,
    /// What serde is given. Injected settings are slots that index `children`.
    pub(crate) settings: Map<String, Value>,
    /// What serde will fill in.
    pub(crate) defaults: Map<String, Value>,
    pub(crate) children: Vec<Call>,
}

impl Call {
    /// The component's registered name.
    pub fn component(&self) -> &str {
        &self.component
    }

    /// The keys that lead to the component's block.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// The calls for the injected settings.
    pub fn children(&self) -> &[Call] {
        &self.children
    }

    /// The whole tree as `{"$new": NAME, "args": {...}}`, defaults included.
    pub fn to_json(&self) -> Value {
        let all = self.settings.iter().chain(&self.defaults);
        let args: Map<_, _> = all.map(|(key, value)| (key.clone(), self.expand(value))).collect();
        json!({"$new": self.component, "args": args})
    }

    fn expand(&self, value: &Value) -> Value {
        if let Some(child) = slot_index(value).and_then(|index| self.children.get(index)) {
            return child.to_json();
        }
        match value {
            Value::Array(list) => list.iter().map(|item| self.expand(item)).collect(),
            Value::Object(map) => map.iter().map(|(k, v)| (k.clone(), self.expand(v))).collect(),
            other => other.clone(),
        }
    }

    pub(crate) fn build<T: Any>(
        &self,
        registry: &dyn Constructors,
        given: &Arguments,
    ) -> Result<T, Error> {
        let wrong_type =
            || Error::WrongType { name: self.component.clone(), expected: type_name::<T>() };
        let construct = registry.constructor(&self.component).ok_or_else(wrong_type)?;
        let context = Context { registry, call: self, arguments: given };
        match construct(&self.settings, &context) {
            Ok(built) => built.downcast().map(|built| *built).map_err(|_| wrong_type()),
            // The innermost component is the one to blame.
            Err(inner) if matches!(inner.downcast_ref(), Some(Error::Build { .. })) => {
                Err(inner.downcast().map_or_else(|_| wrong_type(), |error| *error))
            }
            Err(source) => Err(Error::Build {
                component: self.component.clone(),
                path: self.path.clone(),
                source,
            }),
        }
    }
}

/// What the caller adds at run time.
#[derive(Default, Clone)]
pub struct Arguments<'a> {
    pub(crate) values: Map<String, Value>,
    objects: Vec<&'a dyn Any>,
}

impl<'a> Arguments<'a> {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one setting of the target itself, whatever the config says.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.values.insert(key.to_owned(), value.into());
        self
    }

    /// Lends an object to the target and all beneath it, through [`Context::provided`].
    pub fn provide(mut self, object: &'a dyn Any) -> Self {
        self.objects.push(object);
        self
    }
}

/// What a constructor can reach besides its settings.
pub struct Context<'a> {
    registry: &'a dyn Constructors,
    call: &'a Call,
    arguments: &'a Arguments<'a>,
}

impl<'a> Context<'a> {
    /// Builds an injected setting. Each use makes a new object.
    pub fn build<T: Any>(&self, setting: &Inject<T>) -> Result<T, Error> {
        self.child(setting)?.build(self.registry, self.arguments)
    }

    /// Builds an injected setting, and lends it one more object.
    pub fn build_with<T: Any>(&self, setting: &Inject<T>, object: &dyn Any) -> Result<T, Error> {
        self.child(setting)?.build(self.registry, &self.arguments.clone().provide(object))
    }

    /// The call that an injected setting stands for.
    pub fn child<T>(&self, setting: &Inject<T>) -> Result<&'a Call, Error> {
        match setting.source {
            Source::Slot(index) => self.call.children.get(index).ok_or(Error::ForeignInjection),
            Source::Default(_) => Err(Error::ForeignInjection),
        }
    }

    /// The last object of this type that was [provided](Arguments::provide).
    pub fn provided<T: Any>(&self) -> Result<&'a T, Error> {
        let found = self.arguments.objects.iter().rev().find_map(|object| object.downcast_ref());
        found.ok_or(Error::NotProvided(type_name::<T>()))
    }

    /// The call that is being built.
    pub fn call(&self) -> &'a Call {
        self.call
    }
}
