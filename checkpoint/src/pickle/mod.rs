//! Python's pickle, read as data. Nothing is imported and nothing is called: a call is recorded as an [`Object`].
//!
//! `machine` turns the instructions into a [`Pickle`], `arrays` recognises the calls that stand for tensors, and
//! `flatten` walks the values to give each leaf a dotted name. `write` goes the other way, for state dicts alone.

mod arrays;
mod flatten;
mod input;
mod machine;
mod opcode;
#[cfg(feature = "pytorch")]
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::arrays::{Embedded, Storages, Stored};
pub(crate) use self::flatten::flatten;
pub(crate) use self::input::Input;
pub(crate) use self::machine::parse;
#[cfg(feature = "pytorch")]
pub(crate) use self::write::state_dict;
use crate::source::Source;

/// A position in [`Pickle::nodes`]. Values refer to each other by position, so cycles and depth cost nothing to drop.
pub(crate) type Id = usize;

pub(crate) enum Node {
    None,
    Bool(bool),
    Int(i64),
    /// The decimal digits, or the size, of an integer past 64 bits.
    BigInt(String),
    Float(f64),
    Text(Arc<str>),
    /// UTF-8 that was left in the file, because it may be an array's data.
    LongText(Source),
    Bytes(Source),
    /// A list or a set.
    List(Vec<Id>),
    Tuple(Vec<Id>),
    Dict(Vec<(Id, Id)>),
    /// The dotted name of a class or function.
    Global(String),
    /// A reference to data outside the pickle.
    Persistent(Id),
    Object(Box<Object>),
}

/// What calling `class` with `args` would have made, and what was then put into it.
pub(crate) struct Object {
    class: Id,
    args: Vec<Id>,
    state: Option<Id>,
    items: Vec<Id>,
    entries: Vec<(Id, Id)>,
}

pub(crate) struct Pickle {
    pub nodes: Vec<Node>,
    pub root: Id,
    /// The calls that stand for a storage, once their bytes have been looked into.
    pub embedded: HashMap<Id, Embedded>,
    /// How many bytes were read rather than skipped.
    size: u64,
}

impl Pickle {
    pub fn text(&self, id: Id) -> Option<&str> {
        if let Node::Text(text) = &self.nodes[id] { Some(text) } else { None }
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        match &self.nodes[id] {
            Node::List(items) | Node::Tuple(items) => Some(items),
            _ => None,
        }
    }

    pub fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        let items = match self.object(id) {
            Some(("torch.Size", object)) => self.sequence(*object.args.first()?)?,
            _ => self.sequence(id)?,
        };
        // One more than a tensor may have, so that a huge list is refused without being copied.
        items
            .iter()
            .take(crate::limits::DIMENSIONS.max as usize + 1)
            .map(|&item| self.size(item))
            .collect()
    }

    /// The value of a text key in a dict or a subclass of it.
    pub fn get(&self, dict: Id, key: &str) -> Option<Id> {
        self.entries(dict)
            .iter()
            .find(|&&(name, _)| self.text(name) == Some(key))
            .map(|&(_, value)| value)
    }

    pub fn entries(&self, id: Id) -> &[(Id, Id)] {
        match &self.nodes[id] {
            Node::Dict(entries) => entries,
            Node::Object(object) => &object.entries,
            _ => &[],
        }
    }

    fn size(&self, id: Id) -> Option<usize> {
        if let Node::Int(value) = self.nodes[id] { value.try_into().ok() } else { None }
    }

    fn is_true(&self, id: Id) -> bool {
        matches!(self.nodes[id], Node::Bool(true) | Node::Int(1))
    }

    fn global(&self, id: Id) -> Option<&str> {
        // Legacy PyTorch files wrap a module's class as ("module", class, file, source code).
        let id = match self.nodes[id] {
            Node::Persistent(reference) => *self.sequence(reference)?.get(1)?,
            _ => id,
        };
        if let Node::Global(name) = &self.nodes[id] { Some(name) } else { None }
    }

    /// An object and the name of its class, which is `?` if the class is itself the result of a call.
    fn object(&self, id: Id) -> Option<(&str, &Object)> {
        let Node::Object(object) = &self.nodes[id] else { return None };
        Some((self.global(object.class).unwrap_or("?"), object))
    }
}

/// JSON has no infinity and no NaN.
fn float(value: f64) -> Value {
    if value.is_finite() {
        value.into()
    } else {
        json!({"float": value.to_string().to_lowercase()})
    }
}
