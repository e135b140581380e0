//! All the keys that a training config may have.

use railkit_registry::Registry;
use serde_json::{Map, Value};

use super::targets::targets;
use super::{AUTO, Settings, auto};

/// A JSON Schema of training configs, for editors.
pub fn schema(registry: &Registry) -> Value {
    let mut schema = registry.schema(&targets());
    let inlining = || {
        let settings = schemars::generate::SchemaSettings::draft2020_12();
        settings.with(|settings| settings.inline_subschemas = true).into_generator()
    };
    let plain = [
        inlining().into_root_schema_for::<railkit_trainer::Settings>(),
        inlining().into_root_schema_for::<Settings>(),
    ];
    let mut properties = Map::new();
    for part in plain.iter().map(|part| part.as_value()).chain([&schema]) {
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
    }
    properties.insert("epoches".to_owned(), properties["epochs"].clone());
    for (key, description) in [
        ("data", "A data folder that replaces the loaders' data sets."),
        ("val_data", "A data folder that is the validation set."),
        ("test_data", "A data folder that is the test set."),
        (
            "image_size",
            "The input's longer side, or [height, width]; replaces every `Resize` size.",
        ),
    ] {
        properties.insert(key.to_owned(), serde_json::json!({"description": description}));
    }
    schema["properties"] = properties.into();
    allow_auto(&mut schema);
    schema
}

/// Lets the settings that can be derived from the data say `auto`.
fn allow_auto(schema: &mut Value) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (_, field) in properties.into_iter().flatten().filter(|(key, _)| auto::can_derive(key)) {
        *field = serde_json::json!({"anyOf": [field.take(), {"const": AUTO}]});
    }
    let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut);
    definitions.into_iter().flat_map(|all| all.values_mut()).for_each(allow_auto);
}
