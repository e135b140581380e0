//! Trees as JSON values, and back.

use serde_json::{Value as Json, json};

use crate::source::Span;
use crate::tree::{Node, Role, Value};
use crate::yaml::python_float;

/// How to write the values that JSON lacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// `"inf"`, `"2020-01-01"`.
    Plain,
    /// `{"$float": "inf"}`, `{"$date": "2020-01-01"}`.
    Exact,
}

pub(crate) fn to_json(node: &Node, form: Form) -> Json {
    let tag = node.tag.as_deref();
    match &node.value {
        Value::Null => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Int(number) => serde_json::Number::from_i128(*number).into(),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Float(number) if form == Form::Exact => json!({"$float": python_float(*number)}),
        Value::Float(number) => python_float(*number).into(),
        Value::Text(text, Role::Date) if form == Form::Exact => json!({"$date": &**text}),
        Value::Text(text, _) => json!(&**text),
        Value::List(items) => {
            let items = items.iter().map(|item| to_json(item, form)).collect();
            match tag {
                Some(tag) => Json::from_iter([("!", json!(tag)), ("!args", items)]),
                None => items,
            }
        }
        Value::Map(map) => {
            let entries = map.iter().map(|(key, child)| (key.as_str(), to_json(child, form)));
            tag.map(|tag| ("!", json!(tag))).into_iter().chain(entries).collect()
        }
    }
}

/// A tree whose every node comes from `span`.
pub(crate) fn from_json(json: &Json, span: &Span) -> Node {
    let value = match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match number.as_i128().and_then(Value::int) {
            Some(whole) => whole,
            None => number.as_f64().map_or(Value::Null, Value::Float),
        },
        Json::String(text) => Value::text(text),
        Json::Array(items) => Value::list(items.iter().map(|item| from_json(item, span)).collect()),
        Json::Object(map) => Value::map(
            map.iter().map(|(key, child)| (key.clone(), from_json(child, span))).collect(),
        ),
    };
    Node::new(value, span.clone())
}
