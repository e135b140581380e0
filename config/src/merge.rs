//! Laying one tree over another.

use std::sync::Arc;

use indexmap::map::Entry;

use crate::error::{Error, Result};
use crate::interpolation;
use crate::tree::{Node, Role, Value};
use crate::yaml::Reader;

/// Merges a whole layer into the root of a config.
pub(crate) fn layer(root: &mut Node, newer: Node, reader: Reader) -> Result<()> {
    if reader == Reader::OmegaConf {
        open_references(root, &mut Vec::new(), &newer);
    }
    merge(root, newer, reader)
}

/// Two untagged maps merge key by key; in any other pairing the newer value replaces.
pub(crate) fn merge(older: &mut Node, newer: Node, reader: Reader) -> Result<()> {
    if older.tag.is_none() && newer.tag.is_none() {
        merge_ignoring_tags(older, newer, reader)
    } else {
        older.replace(newer);
        Ok(())
    }
}

pub(crate) fn merge_ignoring_tags(older: &mut Node, newer: Node, reader: Reader) -> Result<()> {
    match (&mut older.value, newer) {
        (Value::Map(entries), Node { value: Value::Map(newer), .. }) => {
            let entries = Arc::make_mut(entries);
            entries.reserve(newer.len());
            for (key, child) in Arc::unwrap_or_clone(newer) {
                match entries.entry(key) {
                    Entry::Occupied(entry) => merge(entry.into_mut(), child, reader)?,
                    Entry::Vacant(entry) => drop(entry.insert(child)),
                }
            }
        }
        (_, newer) if newer.has_role(Role::Missing) => {}
        (Value::Map(_), newer @ Node { value: Value::List(_), .. })
        | (Value::List(_), newer @ Node { value: Value::Map(_), .. })
            if reader == Reader::OmegaConf =>
        {
            let report = newer.report("a map and a list cannot be merged");
            let other = older.start().location();
            return Err(Error::Merge(report.hint(format!("the other is at {other}"))));
        }
        (_, newer) => older.replace(newer),
    }
    Ok(())
}

/// A map that lands on `${other}` extends a copy of `other`.
pub(crate) fn open_references(root: &mut Node, keys: &mut Vec<String>, newer: &Node) {
    let Some(entries) = newer.as_map() else { return };
    interpolation::open_reference(root, keys);
    if root.find(keys).is_none() {
        return;
    }
    for (key, child) in entries.iter().filter(|(_, child)| child.as_map().is_some()) {
        keys.push(key.clone());
        open_references(root, keys, child);
        keys.pop();
    }
}
