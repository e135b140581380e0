//! Writes a tree as YAML that this crate, PyYAML and OmegaConf all read back unchanged.

use std::fmt::Write;

use super::{Reader, plain_scalar, python_float};
use crate::printable::is_control;
use crate::tree::{Node, Role, Value};

/// YAML allows 1,024 characters for a key that has no `?` before it.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// The node as indented lines.
pub(crate) fn block(node: &Node) -> String {
    let mut out = String::new();
    if fits_a_line(node) {
        flow(&mut out, node);
        out.push('\n');
    } else {
        out.extend(node.tag.iter().map(|tag| format!("!{tag}\n")));
        entries(&mut out, node, 0);
    }
    out
}

/// The node on one line.
pub(crate) fn inline(node: &Node) -> String {
    let mut out = String::new();
    flow(&mut out, node);
    out
}

fn fits_a_line(node: &Node) -> bool {
    node.as_map().is_none_or(|map| map.is_empty()) && node.children().all(fits_a_line)
}

/// Writes a collection's entries. The first continues the current line.
fn entries(out: &mut String, node: &Node, indent: usize) {
    let mut keys = node.keys();
    for (position, child) in node.children().enumerate() {
        if position > 0 {
            pad(out, indent);
        }
        let key = keys.next().map(key);
        match &key {
            Some(key) if key.len() > LONGEST_SIMPLE_KEY => {
                let _ = write!(out, "? {key}\n{:indent$}:", "");
            }
            Some(key) => out.extend([key, ":"]),
            None => out.push('-'),
        }
        if fits_a_line(child) {
            out.push(' ');
            flow(out, child);
            out.push('\n');
            continue;
        }
        if key.is_none() && child.tag.is_none() {
            out.push(' ');
        } else {
            out.extend(child.tag.iter().flat_map(|tag| [" !", tag]));
            out.push('\n');
            pad(out, indent + 2);
        }
        entries(out, child, indent + 2);
    }
}

fn pad(out: &mut String, indent: usize) {
    out.extend(std::iter::repeat_n(' ', indent));
}

fn flow(out: &mut String, node: &Node) {
    out.extend(node.tag.iter().flat_map(|tag| ["!", tag, " "]));
    match &node.value {
        Value::Null => out.push_str("null"),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Int(number) => out.push_str(&number.to_string()),
        Value::Float(number) => out.push_str(&float(*number)),
        Value::Text(text, Role::Numeral | Role::Date) => out.push_str(text),
        Value::Text(text, Role::Literal) if is_plain(text) => out.push_str(text),
        Value::Text(text, role) => {
            // The tag keeps a text that only looks like `${a}` or `???` from being read as one.
            let looks_special = text.contains("${") || &**text == "???";
            if *role == Role::Literal && looks_special {
                out.push_str("!!str ");
            }
            out.push_str(&quoted(text));
        }
        Value::List(_) | Value::Map(_) => {
            let (open, close) = if node.as_map().is_some() { ('{', '}') } else { ('[', ']') };
            out.push(open);
            let mut keys = node.keys();
            for (position, child) in node.children().enumerate() {
                out.push_str(if position > 0 { ", " } else { "" });
                out.extend(keys.next().map(|name| key(name) + ": "));
                flow(out, child);
            }
            out.push(close);
        }
    }
}

/// PyYAML takes a float only with a dot in it.
fn float(number: f64) -> String {
    match python_float(number) {
        text if !number.is_finite() => text.replace("inf", ".inf").replace("nan", ".nan"),
        text if text.contains('.') => text,
        text => text.replace('e', ".0e"),
    }
}

/// Whole numbers stay unquoted, as Python programs expect the keys of a class map to be.
fn key(name: &str) -> String {
    let is_number = name.parse::<i64>().is_ok_and(|number| number.to_string() == name);
    if is_number || is_plain(name) { name.to_owned() } else { quoted(name) }
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || "_/".contains(c))
        && text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
        && matches!(plain_scalar(text, Reader::PyYaml), Ok(Value::Text(..)))
}

fn quoted(text: &str) -> String {
    let needs_escape = |c: char| is_control(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' => out.extend(c.escape_default()),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}
