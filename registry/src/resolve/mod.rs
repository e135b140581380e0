//! From the config to a construction tree: which component each value names.

mod block;
mod check;
mod walk;

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::{Call, Component, Problem, Registry, Target, error::child};
use block::Block;

/// How deep components, and the values inside their blocks, may nest.
const MAX_DEPTH: usize = 128;
/// How many components one dry run or build may construct.
const MAX_CALLS: usize = 100_000;

/// The keys that name an inline block's component, in order of preference.
/// `!` is how a YAML tag appears in a JSON tree.
const COMPONENT_KEYS: [&str; 3] = ["!", "type", "name"];

/// Who wins when a setting is given in two places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precedence {
    /// A shared top-level key beats the component's own value, even when null.
    /// An inline block ignores the top-level block of its type.
    #[default]
    RtDetr,
    /// The component's own value beats a shared one, unless it is null.
    /// An inline block is laid over the top-level block of its type.
    Paddle,
}

pub(crate) struct Resolver<'a> {
    registry: &'a Registry,
    root: &'a Map<String, Value>,
    precedence: Precedence,
    pub problems: Vec<Problem>,
    /// The top-level keys that were read.
    pub used: HashSet<String>,
    reported: HashSet<(Vec<String>, String)>,
    /// The named blocks being resolved, outermost first.
    chain: Vec<&'a str>,
    depth: usize,
    calls: usize,
}

/// What a value at an injected setting turned out to be.
enum Injected {
    Call(Call),
    Data(Value),
    /// A mistake, which has been reported.
    Broken,
}

impl From<Option<Call>> for Injected {
    fn from(call: Option<Call>) -> Self {
        call.map_or(Self::Broken, Self::Call)
    }
}

impl<'a> Resolver<'a> {
    pub fn new(
        registry: &'a Registry,
        root: &'a Map<String, Value>,
        precedence: Precedence,
    ) -> Self {
        Self {
            registry,
            root,
            precedence,
            problems: Vec::new(),
            used: HashSet::new(),
            reported: HashSet::new(),
            chain: Vec::new(),
            depth: 0,
            calls: 0,
        }
    }

    /// A block that is injected twice has its mistakes reported once.
    fn report(&mut self, problem: Problem) {
        if self.reported.insert((problem.path.clone(), problem.message.clone())) {
            self.problems.push(problem);
        }
    }

    fn fail<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    fn top_level(&mut self, key: &str) -> Option<&'a Value> {
        self.used.insert(key.to_owned());
        self.root.get(key)
    }

    pub fn target(&mut self, target: &Target) -> Option<Call> {
        let Target { key, kind, values } = target;
        let path = [key.clone()];
        match self.top_level(key) {
            Some(Value::String(name)) => match self.top_level(name) {
                Some(Value::Object(alias)) if self.registry.component(name).is_none() => {
                    self.inline(alias, kind, std::slice::from_ref(name), values)
                }
                _ => self.named(name, kind, &path, values),
            },
            Some(Value::Object(block)) => self.inline(block, kind, &path, values),
            None | Some(Value::Null) => {
                let problem = Problem::new(&path, format!("the config has no `{key}`"));
                self.fail(problem.suggest("", self.registry.names_of(kind)))
            }
            Some(other) => self.fail(Problem::new(
                &path,
                format!("expected a component's name or a block with `type`, found {other}"),
            )),
        }
    }

    /// `takes_data` says whether the setting also accepts a value like this one as it is.
    fn inject(&mut self, value: &Value, kind: &str, path: &[String], takes_data: bool) -> Injected {
        let none = Map::new();
        match value {
            Value::String(name) if self.registry.component(name).is_some() => {
                self.named(name, kind, path, &none).into()
            }
            Value::String(name) => match self.top_level(name) {
                Some(Value::Object(block)) if block.contains_key("type") => {
                    let message = format!(
                        "`{name}` is a block with `type`, which only a top-level target can name; \
                         write the block here instead"
                    );
                    self.fail(Problem::new(path, message)).into()
                }
                Some(plain) => Injected::Data(plain.clone()),
                None if takes_data => Injected::Data(value.clone()),
                None => self.named(name, kind, path, &none).into(),
            },
            Value::Object(block) if !takes_data || self.dispatch(block).is_some() => {
                self.inline(block, kind, path, &none).into()
            }
            Value::Array(_) if !takes_data => {
                self.fail(Problem::new(path, "expected one component, found a list")).into()
            }
            other => Injected::Data(other.clone()),
        }
    }

    fn lookup(&mut self, name: &str, kind: &str, path: &[String]) -> Option<&'a Component> {
        let registry = self.registry;
        let wanted = registry.kind_label(kind);
        let message = match registry.component(name) {
            Some(component) if component.kind == kind => return Some(component),
            Some(other) => {
                format!("`{name}` is of the kind {}, not {wanted}", registry.kind_of(other))
            }
            None => format!("unknown {wanted} `{name}`"),
        };
        self.fail(Problem::new(path, message).suggest(name, registry.names_of(kind)))
    }

    /// A component by name, whose settings are the top-level block of that name.
    fn named(
        &mut self,
        name: &str,
        kind: &str,
        path: &[String],
        given: &Map<String, Value>,
    ) -> Option<Call> {
        let component = self.lookup(name, kind, path)?;
        if self.chain.contains(&name) {
            let chain = self.chain.join(" -> ");
            return self.fail(Problem::new(path, format!("cycle: {chain} -> {name}")));
        }
        let own = [name.to_owned()];
        let mut block = Block::default();
        let path = match self.top_level(name) {
            None => path,
            Some(Value::Object(written)) => {
                block.lay(written, &own);
                &own
            }
            Some(other) => return self.fail(not_a_map(name, other, &own)),
        };
        self.chain.push(&component.name);
        let call = self.call(component, block, path, given);
        self.chain.pop();
        call
    }

    /// The key that names the block's component, and the name.
    fn dispatch<'b>(&self, block: &'b Map<String, Value>) -> Option<(&'b str, &'b str)> {
        let by_key =
            COMPONENT_KEYS.into_iter().find_map(|key| Some((key, block.get(key)?.as_str()?)));
        by_key.or_else(|| {
            // PaddleDetection writes its transforms as `- Resize: {...}`.
            let (name, _) = block.iter().next().filter(|_| block.len() == 1)?;
            self.registry.component(name).map(|_| (name.as_str(), name.as_str()))
        })
    }

    fn inline(
        &mut self,
        written: &Map<String, Value>,
        kind: &str,
        path: &[String],
        given: &Map<String, Value>,
    ) -> Option<Call> {
        let Some((key, name)) = self.dispatch(written) else {
            let label = self.registry.kind_label(kind);
            let problem = Problem::new(path, format!("this {label} block needs a `type`"));
            let first = written.keys().next().map_or("", String::as_str);
            return self.fail(problem.suggest(first, self.registry.names_of(kind)));
        };
        let inner = child(path, key);
        let component = self.lookup(name, kind, &inner)?;
        let mut block = Block::default();
        let inherits = self.precedence == Precedence::Paddle && !self.chain.contains(&name);
        if inherits && let Some(Value::Object(named)) = self.top_level(name) {
            block.lay(named, &[name.to_owned()]);
        }
        match &written[key] {
            Value::Object(settings) => block.lay(settings, &inner),
            Value::Null => {}
            _ if COMPONENT_KEYS.contains(&key) => {
                block.lay(written.iter().filter(|(other, _)| *other != key), path);
            }
            other => return self.fail(not_a_map(name, other, &inner)),
        }
        self.call(component, block, path, given)
    }
}

fn not_a_map(component: &str, found: &Value, path: &[String]) -> Problem {
    Problem::new(path, format!("the settings of {component} must be a map, found {found}"))
}
