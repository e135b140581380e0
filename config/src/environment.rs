//! Values that came from `${oc.env:...}`, and so may be secrets.

use crate::key_path::KeyPath;
use crate::tree::{Node, Role, Value};

/// Marks a node, and all that it holds, as having come from the environment.
pub(crate) fn mark(node: &mut Node) {
    node.is_from_environment = true;
    node.children_mut().for_each(mark);
}

pub(crate) fn holds_any(node: &Node) -> bool {
    node.is_from_environment || node.children().any(holds_any)
}

/// The keys of the outermost marked nodes at or below `path`, in order.
pub(crate) fn keys(node: &Node, path: KeyPath, into: &mut Vec<KeyPath>) {
    if node.is_from_environment {
        return into.push(path);
    }
    for (position, child) in node.children().enumerate().filter(|(_, child)| holds_any(child)) {
        keys(child, path.child(node.key_at(position)), into);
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
    if holds_any(node) {
        result.children_mut().for_each(|child| *child = concealed(child));
    }
    result
}
