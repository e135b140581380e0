//! The one tree that every dialect produces. Collections are shared and copied on write, so an
//! alias, a history entry or a clone of the whole config costs no memory of its own.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::Report;
use crate::source::{Location, Span};

pub(crate) type Map = IndexMap<String, Node>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub value: Value,
    /// The class of a `!Tag` node.
    pub tag: Option<Arc<str>>,
    pub span: Span,
    /// Where the node's key was written, if it stands in a map.
    pub key: Option<Span>,
    /// What stood in this place before, oldest first. These nodes have no history of their own.
    pub history: Vec<Node>,
    /// Whether `oc.env` had a part in the value, or in that of a collection around it.
    pub is_from_environment: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// Within `i64::MIN..=u64::MAX`.
    Int(i128),
    Float(f64),
    Text(Arc<str>, Role),
    List(Arc<Vec<Node>>),
    Map(Arc<Map>),
}

/// What a text stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Literal,
    /// An unquoted number that YAML 1.1 reads as text, such as `1e-4`.
    Numeral,
    /// A date or a time, in ISO form.
    Date,
    /// Text with a `${...}` that is not yet resolved.
    Template,
    /// OmegaConf's `???`.
    Missing,
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into(), Role::Literal)
    }

    /// A text as OmegaConf sees it.
    pub fn interpolating_text(text: &str) -> Self {
        let role = match text {
            "???" => Role::Missing,
            _ if text.contains("${") => Role::Template,
            _ => Role::Literal,
        };
        Self::Text(text.into(), role)
    }

    pub fn int(number: i128) -> Option<Self> {
        (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&number).then_some(Self::Int(number))
    }

    pub fn list(items: Vec<Node>) -> Self {
        Self::List(Arc::new(items))
    }

    pub fn map(map: Map) -> Self {
        Self::Map(Arc::new(map))
    }
}

impl Node {
    pub fn new(value: Value, span: Span) -> Self {
        Self { value, tag: None, span, key: None, history: Vec::new(), is_from_environment: false }
    }

    pub fn empty_map(span: Span) -> Self {
        Self::new(Value::map(Map::new()), span)
    }

    /// This node under `keys`, in maps that have no other entry.
    pub fn nested_under(self, keys: &[String]) -> Self {
        keys.iter().rev().fold(self, |node, key| {
            let span = node.start().clone();
            Self::new(Value::map(Map::from([(key.clone(), node)])), span)
        })
    }

    /// Where the node's entry begins: at its key, if it has one.
    pub fn start(&self) -> &Span {
        self.key.as_ref().unwrap_or(&self.span)
    }

    /// Where to show the node. A block of many lines, or a value without text, is shown by its key.
    fn shown_span(&self) -> &Span {
        if self.is_collection() || self.span.bytes().is_empty() { self.start() } else { &self.span }
    }

    pub fn location(&self) -> Location {
        self.shown_span().location()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_collection(&self) -> bool {
        matches!(self.value, Value::List(_) | Value::Map(_))
    }

    pub fn has_role(&self, role: Role) -> bool {
        matches!(self.value, Value::Text(_, own) if own == role)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text, _) = &self.value { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    /// The items of a list, or any other value as the only item.
    pub fn one_or_many(&self) -> &[Node] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Value::Map(map) = &mut self.value { Some(Arc::make_mut(map)) } else { None }
    }

    /// The number that this node holds or spells.
    pub fn as_float(&self) -> Option<f64> {
        match &self.value {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Text(text, _) => text.parse().ok(),
            _ => None,
        }
    }

    /// The whole number that this node holds or spells, such as `1e3`.
    pub fn as_int(&self) -> Option<i128> {
        const LARGEST_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        if let Value::Int(number) = self.value {
            return Some(number);
        }
        let whole = self
            .as_float()
            .filter(|number| number.fract() == 0.0 && number.abs() < LARGEST_EXACT_FLOAT);
        whole.map(|number| number as i128)
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        let items = self.as_list().into_iter().flatten();
        items.chain(self.as_map().into_iter().flat_map(Map::values))
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        let (items, map) = match &mut self.value {
            Value::List(items) => (Some(Arc::make_mut(items)), None),
            Value::Map(map) => (None, Some(Arc::make_mut(map))),
            _ => (None, None),
        };
        items.into_iter().flatten().chain(map.into_iter().flat_map(Map::values_mut))
    }

    /// Levels of values below this node.
    pub fn depth(&self) -> usize {
        self.children().map(|child| child.depth() + 1).max().unwrap_or(0)
    }

    /// When this node, or anything in it, was last set.
    pub fn order(&self) -> (u64, u32) {
        let own = self.start().order();
        // What an interpolation brought in was written elsewhere.
        let is_copy = self.history.last().is_some_and(|was| was.has_role(Role::Template));
        self.children().filter(|_| !is_copy).map(Node::order).fold(own, Ord::max)
    }

    /// The entries of a map; nothing for any other value.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.as_map().into_iter().flatten().map(|(key, child)| (key.as_str(), child))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(key, _)| key)
    }

    /// The key or list index of the child at `position`.
    pub fn key_at(&self, position: usize) -> String {
        let entry = self.as_map().and_then(|map| map.get_index(position));
        entry.map_or_else(|| position.to_string(), |(key, _)| key.clone())
    }

    /// Where the child `key` stands. In a list, a negative index counts from the end.
    pub fn position(&self, key: &str) -> Option<usize> {
        match &self.value {
            Value::Map(map) => map.get_index_of(key),
            Value::List(items) => match key.parse::<isize>().ok()? {
                index if index < 0 => items.len().checked_add_signed(index),
                index => Some(index.unsigned_abs()).filter(|&index| index < items.len()),
            },
            _ => None,
        }
    }

    pub fn child_at(&self, position: usize) -> Option<&Node> {
        match &self.value {
            Value::Map(map) => map.get_index(position).map(|(_, child)| child),
            Value::List(items) => items.get(position),
            _ => None,
        }
    }

    fn child_at_mut(&mut self, position: usize) -> Option<&mut Node> {
        match &mut self.value {
            Value::Map(map) => Arc::make_mut(map).get_index_mut(position).map(|(_, child)| child),
            Value::List(items) => Arc::make_mut(items).get_mut(position),
            _ => None,
        }
    }

    pub fn child(&self, key: &str) -> Option<&Node> {
        self.child_at(self.position(key)?)
    }

    pub fn find(&self, keys: &[impl AsRef<str>]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| node.child(key.as_ref()))
    }

    pub fn find_mut(&mut self, keys: &[String]) -> Option<&mut Node> {
        keys.iter().try_fold(self, |node, key| node.child_at_mut(node.position(key)?))
    }

    /// The last node on the way along `keys`, and the keys that lead nowhere.
    pub fn nearest<'k>(&self, keys: &'k [String]) -> (&Node, &'k [String]) {
        match keys.split_first().and_then(|(key, rest)| Some((self.child(key)?, rest))) {
            Some((child, rest)) => child.nearest(rest),
            None => (self, keys),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let position = self.position(key)?;
        match &mut self.value {
            Value::List(items) => Some(Arc::make_mut(items).remove(position)),
            _ => self.as_map_mut()?.shift_remove_index(position).map(|(_, child)| child),
        }
    }

    /// Puts `newer` in this place and remembers what it overrode.
    pub fn replace(&mut self, newer: Node) {
        let mut older = std::mem::replace(self, newer);
        let mut history = std::mem::take(&mut older.history);
        // Most values are replaced once, and a first `push` would make room for four.
        history.reserve_exact(usize::from(history.is_empty()));
        history.push(older);
        history.append(&mut self.history);
        self.history = history;
    }

    /// Advice for a text that was likely meant as something else.
    pub fn spelling_advice(&self) -> Option<&'static str> {
        let text = self.as_text()?;
        if text.contains(',') && text.replace(',', ".").parse::<f64>().is_ok() {
            Some("write numbers with a decimal point and no comma")
        } else {
            text.eq_ignore_ascii_case("none").then_some("for no value, write `null`")
        }
    }

    /// A message that points at this node.
    pub fn report(&self, message: impl Into<String>) -> Report {
        Report::at(self.shown_span(), message).with_key(self.key.as_ref())
    }
}

/// Equal content, wherever it was written and in whichever order its keys stand.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        use Value::*;
        self.tag == other.tag
            && match (&self.value, &other.value) {
                (Null, Null) => true,
                (Bool(a), Bool(b)) => a == b,
                (Int(a), Int(b)) => a == b,
                (Float(a), Float(b)) => a == b || (a.is_nan() && b.is_nan()),
                (Text(a, _), Text(b, _)) => a == b,
                (List(a), List(b)) => a == b,
                (Map(a), Map(b)) => a == b,
                _ => false,
            }
    }
}
