//! The JSON Schema of a whole config.

use serde_json::{Map, Value, json};

use crate::{Registry, Target, inject::KIND};

impl Registry {
    /// A JSON Schema for editors, of a config with these targets.
    ///
    /// It requires no key, because a file may be one layer of several.
    pub fn schema(&self, targets: &[Target]) -> Value {
        let mut properties = Map::new();
        let mut definitions = Map::new();
        for target in targets {
            properties.insert(target.key.clone(), self.choice_schema(target.kind));
        }
        for component in self.components() {
            let mut schema = component.schema.clone();
            self.prepare_for_editors(&mut schema, &component.name);
            definitions.insert(component.name.clone(), schema);
            properties.insert(component.name.clone(), reference(&component.name));
        }
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": properties,
            "$defs": definitions,
        })
    }

    fn choice_schema(&self, kind: &str) -> Value {
        let names: Vec<_> = self.names_of(kind).collect();
        let settings = names.iter().map(|name| {
            let chosen = json!({"properties": {"type": {"const": name}}, "required": ["type"]});
            json!({"if": chosen, "then": reference(name)})
        });
        let settings: Vec<_> = settings.chain([json!(true)]).collect();
        json!({"anyOf": [
            {"type": ["string", "null"], "examples": names},
            {"type": "object", "properties": {"type": {"enum": names}}, "allOf": settings},
        ]})
    }

    fn prepare_for_editors(&self, schema: &mut Value, component: &str) {
        if let Some(kind) = schema[KIND].as_str() {
            *schema = self.choice_schema(kind);
            return;
        }
        match schema {
            Value::Object(map) => {
                map.retain(|keyword, value| match keyword.as_str() {
                    "required" => !value.is_array(),
                    "additionalProperties" => *value != false,
                    _ => true,
                });
                if let Some(Value::String(to)) = map.get_mut("$ref") {
                    *to = to.replacen('#', &format!("#/$defs/{component}"), 1);
                }
                map.values_mut().for_each(|inner| self.prepare_for_editors(inner, component));
            }
            Value::Array(list) => {
                list.iter_mut().for_each(|inner| self.prepare_for_editors(inner, component));
            }
            _ => {}
        }
    }
}

fn reference(component: &str) -> Value {
    json!({"$ref": format!("#/$defs/{component}")})
}
