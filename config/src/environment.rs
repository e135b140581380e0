//! Values that came from `${oc.env:...}`, and so may be secrets.

use crate::key_path::KeyPath;
use crate::tree::{Node, Role, Value};

/// Marks a node, and all that it holds, as having come from the environment.
pub(crate) fn mark(node: &mut Node) {
    node.is_from_environment = true;
    for position in 0..node.children().count() {
        node.child_at_mut(position).into_iter().for_each(mark);
    }
}

pub(crate) fn holds_any(node: &Node) -> bool {
    node.is_from_environment || node.children().any(holds_any)
}

/// The keys of the outermost marked nodes at or below `path`, in order.
pub(crate) fn keys(node: &Node, path: KeyPath, into: &mut Vec<KeyPath>) {
    if node.is_from_environment {
        return into.push(path);
    }
    let mut names = node.keys();
    for (position, child) in node.children().enumerate() {
        let name = names.next();
        if holds_any(child) {
            keys(child, name.map_or_else(|| path.child(position), |name| path.child(name)), into);
        }
    }
}

/// The node with each marked value turned back into the interpolation that gave it.
pub(crate) fn concealed(node: &Node) -> Node {
    let mut result = node.clone();
    if node.is_from_environment {
        return match result.history.pop_if(|was| was.has_role(Role::Template)) {
            Some(template) => Node { history: result.history, ..template },
            None => Node { value: Value::text("<from the environment>"), ..result },
        };
    }
    for (position, child) in node.children().enumerate().filter(|(_, child)| holds_any(child)) {
        if let Some(slot) = result.child_at_mut(position) {
            *slot = concealed(child);
        }
    }
    result
}
