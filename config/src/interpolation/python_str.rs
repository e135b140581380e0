//! Values as Python prints them.

use crate::tree::{Node, Value};
use crate::yaml::python_float;

/// The value as Python's `str` prints it, which is how it appears inside a longer text.
pub(super) fn python_str(node: &Node) -> String {
    let repr = |node: &Node| node.as_text().map_or_else(|| python_str(node), python_quoted);
    match &node.value {
        Value::Null => "None".to_owned(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => python_float(*number),
        Value::Text(text, _) => text.to_string(),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(repr)).join(", ")),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, child)| python_quoted(key) + ": " + &repr(child));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
    }
}

fn python_quoted(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('\n', "\\n").replace('\t', "\\t");
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', "\\'"))
    }
}
