//! A registry paired with one config: dry runs, and targets that are built on demand.

use std::{
    any::{Any, type_name},
    cell::RefCell,
    collections::HashMap,
    rc::Rc,
};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    Arguments, Call, Error, Precedence, Problem, Registry, Target, closest, resolve::Resolver,
};

/// The result of a dry run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// Each target's key and construction tree. It is complete only without problems.
    pub calls: Vec<(String, Call)>,
    /// Every mistake in the blocks that the targets use.
    pub problems: Vec<Problem>,
    /// The top-level keys that no target reads. The caller may know uses for some.
    pub unused: Vec<Problem>,
}

/// A registry and one config, from [`Registry::scope`].
pub struct Scope<'a> {
    registry: &'a Registry,
    root: Map<String, Value>,
    precedence: Precedence,
    kept: RefCell<HashMap<String, Rc<dyn Any>>>,
}

impl Registry {
    /// Pairs the registry with a config: any tree that serialises to a map.
    pub fn scope(&self, config: &impl Serialize) -> Result<Scope<'_>, Error> {
        match serde_json::to_value(config).map_err(|error| Error::Tree(error.to_string()))? {
            Value::Object(root) => Ok(Scope {
                registry: self,
                root,
                precedence: Precedence::default(),
                kept: RefCell::default(),
            }),
            _ => Err(Error::Tree("its top level is no map".to_owned())),
        }
    }
}

impl<'a> Scope<'a> {
    fn resolver(&self) -> Resolver<'_> {
        Resolver::new(self.registry, &self.root, self.precedence)
    }

    /// Chooses whose rules settle conflicts.
    pub fn precedence(mut self, precedence: Precedence) -> Self {
        self.precedence = precedence;
        self
    }

    /// Whether the config gives this top-level key a value other than null.
    pub fn has(&self, key: &str) -> bool {
        self.root.get(key).is_some_and(|value| !value.is_null())
    }

    /// Resolves and checks the targets, and runs no constructor.
    pub fn dry_run(&self, targets: &[Target]) -> Plan {
        let mut resolver = self.resolver();
        let resolve = |target: &Target| Some((target.key.clone(), resolver.target(target)?));
        let calls = targets.iter().filter_map(resolve).collect();
        let names = self.registry.components().map(|component| component.name());
        let names: Vec<_> = names.chain(targets.iter().map(Target::key)).collect();
        let unused = self.root.keys().filter(|key| !resolver.used.contains(*key));
        let unused = unused.filter(|key| !key.starts_with('_')).map(|key| {
            let mut problem = Problem::new(&[key], format!("nothing uses `{key}`"));
            let near = closest(key, names.iter().copied()).filter(|near| !self.has(near));
            problem.suggestion = near.map(|near| format!("did you mean `{near}`?"));
            problem
        });
        Plan { calls, unused: unused.collect(), problems: resolver.problems }
    }

    /// Builds the target `key` anew. Nothing is constructed unless its whole tree is sound.
    pub fn build<T: Any>(&self, key: &str, arguments: &Arguments) -> Result<T, Error> {
        let mut resolver = self.resolver();
        match resolver.target(&Target::new::<T>(key).with(arguments)) {
            Some(call) if resolver.problems.is_empty() => call.build(self.registry, arguments),
            _ => Err(Error::Config(resolver.problems)),
        }
    }

    /// Builds the target `key` on first use and keeps it. Later arguments are not looked at.
    pub fn get<T: Any>(&self, key: &str, arguments: &Arguments) -> Result<Rc<T>, Error> {
        let kept = self.kept.borrow().get(key).cloned();
        if let Some(kept) = kept {
            let expected = type_name::<T>();
            return kept.downcast().map_err(|_| Error::WrongType { name: key.into(), expected });
        }
        let built = Rc::new(self.build::<T>(key, arguments)?);
        self.kept.borrow_mut().insert(key.to_owned(), built.clone());
        Ok(built)
    }

    /// Reads the block at the top-level `key`, or the whole top level for `None`, as plain
    /// settings: numbers written as text are taken, and each unknown key is returned beside them.
    pub fn settings<S>(&self, key: Option<&str>) -> Result<(S, Vec<Problem>), Error>
    where
        S: serde::de::DeserializeOwned + schemars::JsonSchema,
    {
        self.resolver().plain(key).map_err(Error::Config)
    }
}
