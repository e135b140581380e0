//! Applies the changes of a command line to a tree.

mod words;

use std::sync::Arc;

pub(crate) use words::{Action, Override};

use crate::dialect::Dialect;
use crate::error::{Error, Report, Result};
use crate::interpolation::{self, grammar};
use crate::key_path::KeyPath;
use crate::merge;
use crate::tree::{Node, Role, Value};
use crate::yaml::{self, Parser};

/// The changes that the words of a command line ask for.
pub(crate) fn read(words: &[String], dialect: Dialect) -> Result<Vec<Override>> {
    let mut overrides = words::read(words, dialect)?;
    if dialect != Dialect::Hydra {
        words::mark_cancelled(&mut overrides);
    }
    Ok(overrides)
}

/// Makes an error of the first report about an override that has no effect.
pub(crate) fn refuse_ineffective(reports: &[Report]) -> Result<()> {
    reports.first().map_or(Ok(()), |report| Err(Error::Override(report.clone())))
}

impl Override {
    /// Returns a report if the override has no effect. The caller decides whether that is an error.
    pub fn apply(
        &self,
        root: &mut Node,
        dialect: Dialect,
        parser: &mut Parser,
    ) -> Result<Option<Report>> {
        let keys = self.path.keys();
        self.key.source.mark_as_newest_layer();
        interpolation::open_references_above(root, keys);
        if self.action == Action::Append {
            interpolation::open_reference(root, keys);
        }
        let present = root.find(keys);
        let is_block = |node: &Node| node.is_collection() || node.has_role(Role::Template);
        if self.is_cancelled && present.is_some_and(is_block) {
            let report = self.report("a later override sets a key inside this one and cancels it");
            return Ok(Some(report.hint("to start afresh, write `KEY:={...}`")));
        }
        let mut value = self.read_value(present, dialect, parser)?;
        value.key = Some(self.key.clone());
        self.check(root, &value, dialect)?;
        let lack_of_effect = self.lack_of_effect(root, &value, dialect);
        if self.action != Action::Replace {
            merge::open_references(root, &mut keys.to_vec(), &value);
        }
        match (self.action, root.find_mut(keys)) {
            (Action::Delete, _) => drop(remove(root, keys)),
            (Action::Append, Some(list)) => append(list, value),
            (Action::Replace, _) | (_, None) => put(root, keys, value)?,
            // An untagged map goes inside a `!Tag` node, as a dotted key does.
            (_, Some(node)) if value.tag.is_none() => {
                merge::merge_ignoring_tags(node, value, parser.reader)?;
            }
            (_, Some(node)) => node.replace(value),
        }
        Ok(lack_of_effect)
    }

    fn check(&self, root: &Node, value: &Node, dialect: Dialect) -> Result<()> {
        let path = &self.path;
        let how_to_add = || format!("to add it, write `+{path}=...`");
        let absent = || {
            let (parent, rest) = root.nearest(path.keys());
            let report = self.report(format!("there is no key `{path}`"));
            let report =
                if self.action == Action::Set { report.hint(how_to_add()) } else { report };
            report.suggest_close(&rest[0], parent.keys())
        };
        let report = match (self.action, root.find(path.keys())) {
            (Action::Set, None) if dialect == Dialect::Hydra => absent(),
            (Action::Set, Some(node)) if dialect == Dialect::Hydra => match new_key(node, value) {
                Some((key, child)) => {
                    child.report(format!("`{path}` has no key `{key}`")).hint(how_to_add())
                }
                None => return Ok(()),
            },
            (Action::Delete | Action::Append, None) => absent(),
            (Action::Delete, Some(node)) if !self.value.text().is_empty() && node != value => {
                self.report(format!("`{path}` is not deleted, as it holds {}", yaml::inline(node)))
            }
            (Action::Append, Some(node)) if node.as_list().is_none() && !node.is_null() => {
                self.report(format!("cannot append to `{path}`, which is not a list"))
            }
            (Action::Add, Some(node)) if !node.is_null() && !value.is_collection() => self
                .report(format!("`{path}` exists already"))
                .hint(format!("to change it, write `{path}=...` or `++{path}=...`")),
            _ => return Ok(()),
        };
        Err(Error::Override(report))
    }

    /// Why this override will change nothing, if the dialect's own loader passes over it.
    fn lack_of_effect(&self, root: &Node, value: &Node, dialect: Dialect) -> Option<Report> {
        let keys = self.path.keys();
        let merges = matches!(self.action, Action::Set | Action::Add | Action::Force);
        let reason = if dialect.include_key() == Some(&keys[0]) {
            "the files have been read by now; name them in a file of your own".to_owned()
        } else if merges && root.find(keys).is_some_and(|node| leaves_alone(node, value)) {
            format!("`???` leaves a value alone; to replace it, write `{}:=...`", self.path)
        } else {
            return None;
        };
        Some(self.report("this override has no effect").hint(reason))
    }

    /// The value is YAML, but text that replaces text is kept as typed, so that a pattern or a
    /// prompt needs no second layer of quotes.
    fn read_value(
        &self,
        over: Option<&Node>,
        dialect: Dialect,
        parser: &mut Parser,
    ) -> Result<Node> {
        let (span, text) = (&self.value, self.value.text());
        let depth = self.path.keys().len();
        let over_text = over.is_some_and(|node| node.as_text().is_some());
        let is_marked_up = text.trim_start().starts_with(['[', '{', '"', '\'', '!']);
        let parsed = if dialect == Dialect::Hydra {
            self.hydra_value().and_then(|node| {
                parser.budget.spend_on_copy(&node, depth, span)?;
                Ok(node)
            })
        } else if text.starts_with('#') || (over_text && !is_marked_up) {
            let scalar = yaml::plain_scalar(text, parser.reader);
            Ok(Node::new(scalar.unwrap_or_else(|_| Value::text(text)), span.clone()))
        } else {
            parser.parse(span, depth)
        };
        match parsed {
            Err(Error::Syntax(_)) if over_text || !is_marked_up => {
                Ok(Node::new(yaml::quoted_scalar(text, parser.reader), span.clone()))
            }
            parsed => parsed,
        }
    }

    /// The value in Hydra's grammar.
    pub fn hydra_value(&self) -> Result<Node> {
        let span = &self.value;
        let values = grammar::elements(span.text(), span);
        let mut values = values.map_err(|why| Error::Syntax(Report::at(span, why)))?;
        if values.len() > 1 {
            let report = Report::at(span, "a comma separates the values of a Hydra sweep");
            return Err(Error::Override(report.hint("write `[a,b]`, `'a,b'` or `0.5`")));
        }
        Ok(values.pop().unwrap_or_else(|| Node::new(Value::text(""), span.clone())))
    }
}

/// Whether a `???` in `newer` meets a value of `older`.
fn leaves_alone(older: &Node, newer: &Node) -> bool {
    let inside = |(key, child)| older.child(key).is_some_and(|old| leaves_alone(old, child));
    (newer.has_role(Role::Missing) && !older.has_role(Role::Missing)) || newer.entries().any(inside)
}

/// A key that merging `newer` would add to a map of `older`.
fn new_key<'a>(older: &Node, newer: &'a Node) -> Option<(&'a str, &'a Node)> {
    let (older, newer) = (older.as_map()?, newer.as_map()?);
    newer.iter().find_map(|(key, child)| match older.get(key) {
        Some(present) => new_key(present, child),
        None => Some((key, child)),
    })
}

/// A list adds its items; any other value adds itself.
fn append(list: &mut Node, value: Node) {
    if list.is_null() {
        let empty = Node::new(Value::list(Vec::new()), value.span.clone());
        list.replace(Node { key: value.key.clone(), ..empty });
    }
    let Value::List(items) = &mut list.value else { return };
    match value.as_list().filter(|_| value.tag.is_none()) {
        Some(more) => Arc::make_mut(items).extend_from_slice(more),
        None => Arc::make_mut(items).push(value),
    }
}

/// Sets the value at `keys`, with new maps on the way where there are none.
pub(crate) fn put(root: &mut Node, keys: &[String], value: Node) -> Result<()> {
    let (known, rest) = keys.split_at(keys.len() - root.nearest(keys).1.len());
    let Some(node) = root.find_mut(known) else { return Ok(()) };
    match (&mut node.value, rest) {
        (Value::Map(map), [key, rest @ ..]) => {
            Arc::make_mut(map).insert(key.clone(), value.nested_under(rest));
        }
        (Value::List(items), [key, ..]) => {
            let (list, length) = (KeyPath::from_iter(known), items.len());
            let message = format!("`{list}` is a list of {length} and has no item `{key}`");
            let hint = format!("items count from 0; to append, write `{list}+=VALUE`");
            return Err(Error::Override(value.report(message).at_key().hint(hint)));
        }
        _ => node.replace(value.nested_under(rest)),
    }
    Ok(())
}

pub(crate) fn remove(root: &mut Node, keys: &[String]) -> Option<Node> {
    let (key, parent) = keys.split_last()?;
    root.find_mut(parent)?.remove(key)
}
