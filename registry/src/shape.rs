//! What a JSON Schema says about one position in a tree, with its alternatives laid side by side.
//!
//! serde stops at its first error and cannot see into flattened or untagged types, so unknown
//! keys, injections and numbers written as text are found from the schema instead.

use serde_json::{Number, Value};

use crate::inject::KIND;

#[derive(Clone)]
pub(crate) struct Shape<'a> {
    root: &'a Value,
    alternatives: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self::of(root, [root])
    }

    fn of(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut shape = Self { root, alternatives: Vec::new() };
        schemas.into_iter().for_each(|schema| shape.add(schema));
        shape
    }

    fn add(&mut self, schema: &'a Value) {
        if self.alternatives.iter().any(|seen| std::ptr::eq(*seen, schema)) {
            return;
        }
        self.alternatives.push(schema);
        let reference = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        if let Some(target) = reference.and_then(|to| self.root.pointer(to)) {
            self.add(target);
        }
        for keyword in ["anyOf", "oneOf", "allOf"] {
            schema[keyword].as_array().into_iter().flatten().for_each(|branch| self.add(branch));
        }
    }

    fn keyword(&self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.alternatives.iter().filter_map(move |schema| schema.get(name))
    }

    /// Whether the schema says nothing, as for `serde_json::Value`.
    pub fn is_free(&self) -> bool {
        let constraints = ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const", KIND];
        let is_free = |schema: &&Value| constraints.iter().all(|name| schema.get(name).is_none());
        self.alternatives.is_empty() || self.alternatives.iter().any(is_free)
    }

    pub fn admits(&self, json_type: &str) -> bool {
        self.is_free() || self.alternatives.iter().any(|schema| has_type(schema, json_type))
    }

    /// The kind of component that may be injected here.
    pub fn kind(&self) -> Option<&'a str> {
        self.keyword(KIND).find_map(Value::as_str)
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.keyword("default").next()
    }

    /// Whether `default` holds an [`Inject::named`](crate::Inject::named), at any depth.
    pub fn names_component(&self, default: &Value) -> bool {
        match default {
            Value::String(_) => self.kind().is_some(),
            Value::Array(list) => {
                list.iter().enumerate().any(|(index, item)| self.item(index).names_component(item))
            }
            Value::Object(map) => map.iter().any(|(key, inner)| {
                self.field(key).is_some_and(|field| field.names_component(inner))
            }),
            _ => false,
        }
    }

    /// Each key that has a default, with its shape and that default.
    pub fn defaults(&self) -> impl Iterator<Item = (&'a str, Self, &'a Value)> {
        self.keys().into_iter().filter_map(|key| {
            let field = self.field(key)?;
            let default = field.default()?;
            Some((key, field, default))
        })
    }

    pub fn description(&self) -> Option<&'a str> {
        self.keyword("description").find_map(Value::as_str)
    }

    pub fn keys(&self) -> Vec<&'a str> {
        let mut keys = Vec::new();
        for (key, _) in self.keyword("properties").filter_map(Value::as_object).flatten() {
            if !keys.contains(&key.as_str()) {
                keys.push(key.as_str());
            }
        }
        keys
    }

    /// The keys that the outermost schema requires, whichever alternative is taken.
    pub fn required(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let outermost = self.alternatives.first().and_then(|schema| schema["required"].as_array());
        outermost.into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether a map here has one form only, so that a default can be merged into it.
    pub fn is_one_map(&self) -> bool {
        self.kind().is_none()
            && self.alternatives.iter().filter(|schema| has_type(schema, "object")).count() == 1
    }

    /// The shape under `key`, or `None` if the key is unknown.
    pub fn field(&self, key: &str) -> Option<Self> {
        let mut schemas: Vec<_> = self.keyword("properties").filter_map(|p| p.get(key)).collect();
        if schemas.is_empty() {
            let patterns = self.keyword("patternProperties").filter_map(Value::as_object);
            schemas.extend(patterns.flat_map(|patterns| patterns.values()));
            schemas.extend(self.keyword("additionalProperties").filter(|rest| **rest != false));
            schemas.extend(self.keyword("unevaluatedProperties").filter(|rest| **rest != false));
        }
        (!schemas.is_empty() || self.is_free()).then(|| Self::of(self.root, schemas))
    }

    pub fn item(&self, index: usize) -> Self {
        let fixed = self.keyword("prefixItems").filter_map(|items| items.get(index));
        Self::of(self.root, fixed.chain(self.keyword("items")))
    }

    /// The number that `value` stands for, if a number is wanted and it is written otherwise:
    /// YAML 1.1 reads `1e-4` as text, and people write `1e4` or `100.0` for a count.
    pub fn number(&self, value: &Value) -> Option<Value> {
        let takes_text = self.is_free()
            || self.alternatives.iter().any(|schema| {
                has_type(schema, "string") && schema["enum"].is_null() && schema["const"].is_null()
            });
        let number = match value {
            Value::String(text) if !takes_text => text.parse::<f64>().ok()?,
            Value::Number(number) if number.is_f64() => number.as_f64()?,
            _ => return None,
        };
        let exact_integer = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
        if self.admits("number") {
            Number::from_f64(number).map(Value::Number)
        } else {
            (self.admits("integer") && exact_integer).then(|| Value::from(number as i64))
        }
    }

    /// A few words for the help, such as "integer or null".
    pub fn summary(&self) -> String {
        let mut words: Vec<String> = Vec::new();
        for schema in &self.alternatives {
            let choices =
                schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
            let mut found: Vec<_> = choices.map(|choice| choice.to_string()).collect();
            if found.is_empty() {
                found.extend(types(schema).map(str::to_owned));
                found.extend(schema.get(KIND).map(|_| "component".to_owned()));
            }
            found.retain(|word| !words.contains(word));
            words.extend(found);
        }
        if words.is_empty() { "any".to_owned() } else { words.join(" or ") }
    }
}

fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let several = schema["type"].as_array().into_iter().flatten();
    several.chain([&schema["type"]]).filter_map(Value::as_str)
}

fn has_type(schema: &Value, json_type: &str) -> bool {
    types(schema).any(|name| name == json_type)
}
