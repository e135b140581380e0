//! Giving every leaf of a pickle a dotted name, as a tensor or as metadata.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Id, Node, Object, Pickle, Storages, float};
use crate::contents::Contents;
use crate::entry::Entry;
use crate::limits::{self, Limit};
use crate::{Fault, Format};

/// What a name and a value cost beyond their text.
const OVERHEAD: usize = 64;

/// Paddle's bookkeeping, at the top of a flat state dict.
const PADDLE_TABLES: [&str; 2] = ["StructuredToParameterName@@", "UnpackBigParamInfor@@"];

pub(crate) fn flatten(
    pickle: &Pickle,
    storages: &Storages,
    format: Format,
) -> Result<Contents, Fault> {
    let mut walk = Walk {
        pickle,
        storages,
        contents: Contents::new(format),
        name: String::new(),
        ancestors: Vec::new(),
        listed: HashSet::new(),
        spent: 0,
        budget: limits::flattened_bytes(pickle.size),
    };
    walk.value(pickle.root, Place::Plain)?;
    Ok(walk.contents)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Plain,
    /// Inside an object of an unknown class, which must never keep the tensors from loading.
    Inert,
    /// In a module, but not in its `state_dict()`: tensors here are described and not listed.
    Attribute,
}

struct Walk<'a> {
    pickle: &'a Pickle,
    storages: &'a Storages,
    contents: Contents,
    name: String,
    ancestors: Vec<Id>,
    /// Objects often refer to each other in a web, so each is listed once.
    listed: HashSet<Id>,
    spent: u64,
    budget: Limit,
}

impl Walk<'_> {
    fn value(&mut self, id: Id, place: Place) -> Result<(), Fault> {
        self.spend(self.name.len() + OVERHEAD)?;
        if self.ancestors.contains(&id) {
            return self.leaf(json!({"omitted": "it contains itself"}));
        }
        match limits::NESTING.check(self.ancestors.len() as u64) {
            Err(_) if place != Place::Plain => {
                return self.leaf(json!({"omitted": "it is nested too deeply"}));
            }
            result => result?,
        }
        self.ancestors.push(id);
        self.expand(id, place)?;
        self.ancestors.pop();
        Ok(())
    }

    fn expand(&mut self, id: Id, place: Place) -> Result<(), Fault> {
        let pickle = self.pickle;
        if let Some(entry) = pickle.tensor(id, self.storages) {
            return self.tensor(entry?, place);
        }
        if let Some(entry) = self.paddle_tensor(id) {
            self.contents.by_paddle = true;
            return self.tensor(entry?, place);
        }
        if let Some(inner) = pickle.wrapped(id) {
            return self.value(inner, place);
        }
        if pickle.bytes(id).is_some() {
            return self.leaf(json!({"omitted": "bytes"}));
        }
        let leaf = match &pickle.nodes[id] {
            Node::List(items) | Node::Tuple(items) => return self.items(items, place),
            Node::Dict(entries) => return self.entries(entries, place),
            Node::Object(object) => match pickle.numpy_scalar(id) {
                Some(number) => number,
                None => return self.object(id, object, place),
            },
            Node::Persistent(_) | Node::Global(_) | Node::Bytes(_) => {
                self.text(pickle.global(id).unwrap_or("?"))?
            }
            Node::Text(text) => self.text(text)?,
            Node::LongText(source) => {
                self.spend(source.len() as usize)?;
                String::from_utf8_lossy(&source.to_vec()?).into()
            }
            Node::BigInt(digits) => match digits.parse::<u64>() {
                Ok(number) => number.into(),
                Err(_) => json!({"int": self.text(digits)?}),
            },
            Node::None => Value::Null,
            &Node::Bool(value) => value.into(),
            &Node::Int(value) => value.into(),
            &Node::Float(value) => float(value),
        };
        self.leaf(leaf)
    }

    /// Paddle saves a nested tensor as `(internal name, array)`.
    fn paddle_tensor(&self, id: Id) -> Option<Result<Entry, Fault>> {
        let (Format::Pickle, Node::Tuple(pair)) = (self.contents.format, &self.pickle.nodes[id])
        else {
            return None;
        };
        let &[name, array] = &pair[..] else { return None };
        // Only a pickle of PyTorch's tensors has storages.
        let name = self.pickle.text(name).filter(|_| self.storages.is_empty())?;
        Some(self.pickle.tensor(array, self.storages)?.map(|mut entry| {
            entry.mark_as_paddles(name);
            entry
        }))
    }

    fn tensor(&mut self, entry: Entry, place: Place) -> Result<(), Fault> {
        self.spend(size_of::<Entry>() + 24 * entry.info.shape.len())?;
        if place == Place::Attribute {
            let described = format!(
                "a {} tensor {:?} outside the state dict",
                entry.info.dtype, entry.info.shape
            );
            return self.leaf(json!({"omitted": described}));
        }
        self.contents.add(self.name.clone(), entry)
    }

    fn object(&mut self, id: Id, object: &Object, place: Place) -> Result<(), Fault> {
        let pickle = self.pickle;
        let class = pickle.global(object.class).unwrap_or("?");
        // A class with `__slots__` has the state (fields or None, slots).
        let parts = match object.state.and_then(|state| pickle.sequence(state)) {
            Some(parts @ &[fields, slots])
                if matches!(pickle.nodes[fields], Node::None | Node::Dict(_))
                    && !pickle.entries(slots).is_empty() =>
            {
                parts
            }
            _ => object.state.as_slice(),
        };
        let fields: Vec<_> = parts.iter().flat_map(|&part| pickle.entries(part)).copied().collect();
        self.spend(fields.len())?;
        let is_module =
            object.state.is_some_and(|state| pickle.get(state, "_parameters").is_some());
        match class {
            "argparse.Namespace" | "types.SimpleNamespace" => return self.entries(&fields, place),
            "collections.OrderedDict" | "collections.defaultdict" | "collections.Counter" => {
                return self.entries(&object.entries, place);
            }
            // Subclasses of dict and list. Their fields repeat the entries, or are bookkeeping.
            _ if !object.entries.is_empty() && !is_module => {
                return self.entries(&object.entries, place);
            }
            _ if !object.items.is_empty() && !is_module => return self.items(&object.items, place),
            _ => {}
        }
        // A shared module is in the state dict under each of its names.
        if !self.listed.insert(id) && (!is_module || place == Place::Attribute) {
            return self.leaf(json!({"omitted": "it is listed under an earlier name"}));
        }
        self.under("__class__", |walk| walk.text(class).and_then(|class| walk.leaf(class)))?;
        let inert = if place == Place::Plain { Place::Inert } else { place };
        match object.state {
            Some(state) if is_module => return self.module(state, place),
            Some(state) if fields.is_empty() => {
                self.under("__state__", |walk| walk.value(state, inert))?
            }
            Some(_) => self.entries(&fields, inert)?,
            None => {}
        }
        if object.args.is_empty() {
            Ok(())
        } else {
            self.under("__args__", |walk| walk.items(&object.args, inert))
        }
    }

    /// A `torch.nn.Module`: its tensors get the names that `state_dict()` gives them.
    fn module(&mut self, state: Id, place: Place) -> Result<(), Fault> {
        let pickle = self.pickle;
        let transient = pickle
            .get(state, "_non_persistent_buffers_set")
            .map(|set| pickle.wrapped(set).unwrap_or(set));
        let transient = transient.and_then(|set| pickle.sequence(set)).unwrap_or_default();
        self.spend(transient.len() * OVERHEAD)?;
        let transient: HashSet<_> = transient.iter().map(|&name| pickle.text(name)).collect();
        for &(key, value) in pickle.entries(state) {
            match pickle.text(key) {
                Some("_parameters" | "_buffers" | "_modules") => {
                    for (index, &(key, member)) in pickle.entries(value).iter().enumerate() {
                        let place = if transient.contains(&pickle.text(key)) {
                            Place::Attribute
                        } else {
                            place
                        };
                        self.under(&self.key(key, index), |walk| walk.value(member, place))?;
                    }
                }
                Some(name) if !name.starts_with('_') => {
                    self.under(name, |walk| walk.value(value, Place::Attribute))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn items(&mut self, items: &[Id], place: Place) -> Result<(), Fault> {
        if items.is_empty() {
            return self.leaf(json!([]));
        }
        items.iter().enumerate().try_for_each(|(index, &item)| {
            self.under(&index.to_string(), |walk| walk.value(item, place))
        })
    }

    fn entries(&mut self, entries: &[(Id, Id)], place: Place) -> Result<(), Fault> {
        if entries.is_empty() {
            return self.leaf(json!({}));
        }
        for (index, &(key, value)) in entries.iter().enumerate() {
            let key = self.key(key, index);
            self.spend(1)?;
            if PADDLE_TABLES.contains(&key.as_str()) {
                self.contents.by_paddle = true;
            } else {
                self.under(&key, |walk| walk.value(value, place))?;
            }
        }
        Ok(())
    }

    /// As Python prints it; a key that has no short text, such as a tensor, is named by its position.
    fn key(&self, key: Id, index: usize) -> String {
        match &self.pickle.nodes[key] {
            Node::Text(text) => text.to_string(),
            Node::BigInt(digits) => digits.clone(),
            Node::Int(value) => value.to_string(),
            Node::Float(value) => format!("{value:?}"),
            Node::Bool(value) => if *value { "True" } else { "False" }.into(),
            Node::None => "None".into(),
            _ => self
                .pickle
                .numpy_scalar(key)
                .map_or_else(|| format!("#{index}"), |number| number.to_string()),
        }
    }

    fn under(
        &mut self,
        key: &str,
        visit: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let length = self.name.len();
        if length > 0 {
            self.name.push('.');
        }
        self.name.push_str(key);
        visit(self)?;
        self.name.truncate(length);
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<Value, Fault> {
        self.spend(text.len()).map(|()| text.into())
    }

    fn leaf(&mut self, value: Value) -> Result<(), Fault> {
        if value.as_object().is_some_and(|fields| !fields.is_empty()) {
            self.spend(4 * OVERHEAD)?;
        }
        if !self.name.is_empty() || value != json!({}) {
            self.contents.metadata.insert(self.name.clone(), value);
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.spent = self.spent.saturating_add(bytes as u64);
        self.budget.check(self.spent)
    }
}
