//! The differences between two trees.

use std::fmt;

use crate::environment::concealed;
use crate::explain::Assignment;
use crate::key_path::KeyPath;
use crate::tree::{Node, Value};

/// A key whose value differs between two configs. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The key.
    pub key: KeyPath,
    /// Its value in the first config, if it has the key.
    pub before: Option<Assignment>,
    /// Its value in the second config, if it has the key.
    pub after: Option<Assignment>,
}

/// Maps compare key by key. So do lists of maps, if they are equally long.
pub(crate) fn diff(path: &KeyPath, before: Option<&Node>, after: Option<&Node>) -> Vec<Change> {
    let keys: Vec<String> = match (before, after) {
        _ if before == after => return Vec::new(),
        (Some(a), Some(b)) if a.tag == b.tag => match (&a.value, &b.value) {
            (Value::Map(a), Value::Map(b)) => {
                a.keys().chain(b.keys().filter(|&key| !a.contains_key(key))).cloned().collect()
            }
            (Value::List(a), Value::List(b))
                if a.len() == b.len() && a.iter().any(|item| item.as_map().is_some()) =>
            {
                (0..a.len()).map(|index| index.to_string()).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    if keys.is_empty() {
        let [before, after] =
            [before, after].map(|node| node.map(|node| Assignment::of(&concealed(node))));
        return vec![Change { key: path.clone(), before, after }];
    }
    let changes = keys.iter().flat_map(|key| {
        let [before, after] = [before, after].map(|node| node?.child(key));
        diff(&path.child(key), before, after)
    });
    changes.collect()
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                write!(f, "~ {key}: {} -> {}", before.value, after.value)
            }
            (Some(before), None) => write!(f, "- {key}: {}", before.value),
            (None, after) => write!(f, "+ {key}: {}", after.as_ref().map_or("", |a| &a.value)),
        }
    }
}
