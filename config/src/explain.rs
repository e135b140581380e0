//! Where each value came from, and what it overrode.

use std::fmt;
use std::sync::Arc;

use crate::environment::concealed;
use crate::key_path::KeyPath;
use crate::source::Location;
use crate::tree::Node;
use crate::yaml;

/// A value, and the place that gave it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assignment {
    /// The value as one line of YAML.
    pub value: String,
    /// Where it was written.
    pub location: Location,
}

impl Assignment {
    pub(crate) fn of(node: &Node) -> Self {
        Self { value: yaml::inline(node), location: node.location() }
    }
}

/// A key's value and those that it replaced. It prints them newest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The key.
    pub key: KeyPath,
    /// The value that holds.
    pub current: Assignment,
    /// The values that stood here before, newest first. An interpolation is among them.
    pub earlier: Vec<Assignment>,
}

/// One explanation for the value at `path`, or one for each value inside it if it is a map or
/// a list that was changed in parts.
pub(crate) fn explain(root: &Node, path: KeyPath, into: &mut Vec<Explanation>) {
    let Some(node) = root.find(path.keys()) else { return };
    if node.keys().next().is_some() {
        return node.keys().for_each(|key| explain(root, path.child(key), into));
    }
    if let Some(items) = node.as_list().filter(|_| !is_of_one_piece(node)) {
        return (0..items.len()).for_each(|index| explain(root, path.child(index), into));
    }
    let mut chain = Vec::new();
    collect(root, path.keys(), &mut chain);
    let earlier = chain.into_iter().skip(1).map(|was| Assignment::of(&concealed(was))).collect();
    into.push(Explanation { key: path, current: Assignment::of(node), earlier });
}

fn is_of_one_piece(node: &Node) -> bool {
    node.children().all(|child| {
        child.history.is_empty()
            && Arc::ptr_eq(&child.span.source, &node.span.source)
            && is_of_one_piece(child)
    })
}

/// Gathers all that has stood at `keys`, also inside lists and maps that were replaced whole.
fn collect<'a>(node: &'a Node, keys: &[String], chain: &mut Vec<&'a Node>) {
    for version in std::iter::once(node).chain(node.history.iter().rev()) {
        match keys.split_first() {
            None => chain.push(version),
            Some((key, rest)) => {
                if let Some(child) = version.child(key) {
                    collect(child, rest, chain);
                }
            }
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}\n  set at {}", self.key, self.current.value, self.current.location)?;
        self.earlier
            .iter()
            .try_for_each(|was| write!(f, "\n  was {} at {}", was.value, was.location))
    }
}
