//! OmegaConf's `${...}`, resolved on demand and once for each place.

pub(crate) mod grammar;
pub(crate) mod hydra;
mod lookup;
mod python_str;
mod resolvers;

use std::collections::{HashMap, HashSet};

pub(crate) use resolvers::Resolvers;

use crate::environment;
use crate::error::{Error, Report, Result};
use crate::key_path::KeyPath;
use crate::limits::{self, Budget};
use crate::source::Span;
use crate::tree::{Node, Role, Value};
use grammar::Piece;
use lookup::LookupValue;
use python_str::python_str;

/// A place in the tree, as the position of each node in its parent.
type NodeIndices = Vec<usize>;

/// The value at `keys`, with every interpolation in it or on the way to it resolved.
pub(crate) fn resolve(root: &Node, keys: &[String], resolvers: &Resolvers) -> Result<Option<Node>> {
    let mut resolution = Resolution::new(root, resolvers);
    let site = ExpressionSite { place: &[], span: &root.span };
    match resolution.walk(Vec::new(), keys, site)? {
        Ok(LookupValue::Written(place, node)) => resolution.resolve(&place, node).map(Some),
        Ok(LookupValue::Computed(node)) => Ok(Some(node)),
        Err(_) => Ok(None),
    }
}

/// If the node at `keys` refers to a map or a list, puts a copy of that in its place, so that a
/// change inside it keeps the rest.
pub(crate) fn open_reference(root: &mut Node, keys: &[String]) {
    if !root.find(keys).is_some_and(|node| node.has_role(Role::Template)) {
        return;
    }
    let resolvers = Resolvers::default();
    let mut resolution = Resolution::new(root, &resolvers);
    let site = ExpressionSite { place: &[], span: &root.span };
    let Ok(Ok(LookupValue::Written(place, node))) = resolution.walk(Vec::new(), keys, site) else {
        return;
    };
    let Ok(LookupValue::Written(_, target)) = resolution.follow(place, node) else { return };
    let fits = Budget::default().spend_on_copy(target, keys.len(), &target.span).is_ok();
    let copy = Node::new(target.value.clone(), node.span.clone());
    if let Some(node) = root.find_mut(keys).filter(|_| fits && copy.is_collection()) {
        node.replace(Node { key: node.key.clone(), ..copy });
    }
}

/// Opens each reference that lies above `keys`.
pub(crate) fn open_references_above(root: &mut Node, keys: &[String]) {
    for length in 1..keys.len() {
        open_reference(root, &keys[..length]);
    }
}

/// The template that is being resolved.
#[derive(Clone, Copy)]
struct ExpressionSite<'a> {
    place: &'a [usize],
    span: &'a Span,
}

impl ExpressionSite<'_> {
    fn node(self, value: Value) -> Node {
        Node::new(value, self.span.clone())
    }

    fn report(self, message: String) -> Report {
        Report::at(self.span, message)
    }

    fn fault(self, message: String) -> Error {
        Error::Interpolation(self.report(message))
    }
}

struct Resolution<'a> {
    root: &'a Node,
    resolvers: &'a Resolvers,
    resolved: HashMap<NodeIndices, Node>,
    /// The templates that wait for the present one, outermost first.
    waiting: Vec<NodeIndices>,
    nesting: usize,
    budget: Budget,
    /// How often a value from the environment has been handed to a template.
    environment_reads: usize,
    /// The places that templates have asked for.
    selected: HashSet<NodeIndices>,
}

impl<'a> Resolution<'a> {
    fn new(root: &'a Node, resolvers: &'a Resolvers) -> Self {
        Self {
            root,
            resolvers,
            resolved: HashMap::new(),
            waiting: Vec::new(),
            nesting: 0,
            budget: Budget::default(),
            environment_reads: 0,
            selected: HashSet::new(),
        }
    }

    fn resolve(&mut self, place: &[usize], node: &'a Node) -> Result<Node> {
        let result = self.resolve_once(place, node)?;
        self.environment_reads += usize::from(environment::holds_any(&result));
        Ok(result)
    }

    fn resolve_once(&mut self, place: &[usize], node: &'a Node) -> Result<Node> {
        if !holds_template(node) {
            return Ok(node.clone());
        }
        if let Some(known) = self.resolved.get(place) {
            return Ok(known.clone());
        }
        let mut result = node.clone();
        let site = ExpressionSite { place, span: &node.span };
        if let Some(template) = node.as_text() {
            let reads_before = self.environment_reads;
            let mut value = self.waiting_on(site, |this| this.template(template, site))?;
            if self.environment_reads > reads_before {
                environment::mark(&mut value);
            }
            result.replace(Node { key: node.key.clone(), history: Vec::new(), ..value });
        } else {
            for (position, (child, slot)) in node.children().zip(result.children_mut()).enumerate()
            {
                if holds_template(child) {
                    let place = [place, &[position]].concat();
                    *slot = self.nested(site, |this| this.resolve(&place, child))?;
                }
            }
        }
        self.resolved.insert(place.to_vec(), result.clone());
        Ok(result)
    }

    fn nested<T>(
        &mut self,
        site: ExpressionSite,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.nesting == limits::REFERENCES {
            let message = format!("more than {} values wait on each other", limits::REFERENCES);
            return Err(limits::exceeded(message, site.span));
        }
        self.budget.spend(0, 0, site.span)?;
        self.nesting += 1;
        let result = work(self);
        self.nesting -= 1;
        result
    }

    fn waiting_on<T>(
        &mut self,
        site: ExpressionSite,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(start) = self.waiting.iter().position(|place| place == site.place) {
            let cycle = self.waiting[start..].iter().chain([&self.waiting[start]]);
            let cycle: Vec<String> = cycle.map(|place| self.path_of(place).to_string()).collect();
            return Err(site.fault(format!("values refer to each other: {}", cycle.join(" -> "))));
        }
        self.waiting.push(site.place.to_vec());
        let result = self.nested(site, work);
        self.waiting.pop();
        result
    }

    fn path_of(&self, place: &[usize]) -> KeyPath {
        let mut node = self.root;
        let keys = place.iter().map(|&position| {
            let key = node.key_at(position);
            node = node.child_at(position).unwrap_or(node);
            key
        });
        keys.collect()
    }

    /// A lone interpolation keeps its type; with anything around it, the result is text.
    fn template(&mut self, template: &str, site: ExpressionSite) -> Result<Node> {
        let mut values = Vec::new();
        for piece in grammar::pieces(template).map_err(|why| site.fault(why))? {
            let value = match piece {
                Piece::Text(text) => site.node(Value::text(&text)),
                Piece::Reference(key) => {
                    let key = self.text(key, site)?;
                    self.require(&key, site)?
                }
                Piece::Call(name, arguments) => {
                    let name = self.text(name, site)?;
                    let written = grammar::elements(arguments, site.span);
                    let written = Value::list(written.map_err(|why| site.fault(why))?);
                    let arguments = self.argument(&site.node(written), site)?;
                    self.call(&name, arguments.as_list().unwrap_or_default(), site)?
                }
            };
            self.budget.spend_on_copy(&value, site.place.len(), site.span)?;
            values.push(value);
        }
        Ok(match <[Node; 1]>::try_from(values) {
            Ok([lone]) => lone,
            Err(values) => {
                site.node(Value::text(&String::from_iter(values.iter().map(python_str))))
            }
        })
    }

    fn text(&mut self, template: &str, site: ExpressionSite) -> Result<String> {
        if !template.contains("${") {
            return Ok(template.to_owned());
        }
        Ok(python_str(&self.nested(site, |this| this.template(template, site))?))
    }

    /// Resolves a value that was written inside an interpolation.
    fn argument(&mut self, written: &Node, site: ExpressionSite) -> Result<Node> {
        self.nested(site, |this| {
            if let Value::Text(template, Role::Template) = &written.value {
                return this.template(template, site);
            }
            let mut result = written.clone();
            for child in result.children_mut() {
                *child = this.argument(child, site)?;
            }
            Ok(result)
        })
    }
}

fn holds_template(node: &Node) -> bool {
    node.has_role(Role::Template) || node.children().any(holds_template)
}
