//! The settings in which runs differ.

use serde_json::{Map, Value};

use super::Rows;

/// One dotted key, with its value in each run that has it.
pub(super) struct Setting {
    pub key: String,
    pub values: Vec<Option<Value>>,
}

/// The settings that are not the same in all `configs`. A run without a config has no say.
pub(super) fn differing(configs: &[Option<Value>]) -> Vec<Setting> {
    let flat = |config: &Value| {
        let mut settings = Map::new();
        flatten("", config, &mut settings);
        // It differs between any two runs, and changes nothing.
        settings.shift_remove("output_dir");
        settings
    };
    let configs: Vec<_> = configs.iter().map(|config| config.as_ref().map(flat)).collect();
    let known: Vec<_> = configs.iter().flatten().collect();
    let mut settings = Vec::<Setting>::new();
    for key in known.iter().flat_map(|config| config.keys()) {
        let differs = known.iter().any(|config| config.get(key) != known[0].get(key));
        if differs && !settings.iter().any(|setting| setting.key == *key) {
            let values = configs.iter().map(|config| config.as_ref()?.get(key).cloned());
            settings.push(Setting { key: key.clone(), values: values.collect() });
        }
    }
    settings
}

pub(super) fn rows(settings: &[Setting]) -> Rows {
    let cell = |value: &Option<Value>| match value {
        None => "-".to_owned(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    settings.iter().map(|one| (one.key.clone(), one.values.iter().map(cell).collect())).collect()
}

fn flatten(path: &str, node: &Value, settings: &mut Map<String, Value>) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match node {
        Value::Object(block) if !block.is_empty() => {
            block.iter().for_each(|(key, child)| flatten(&below(key), child, settings));
        }
        // Components go by their type, so that one more transform does not shift all that follow.
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let names = item_names(items);
            if items.iter().any(|item| item["type"].is_string()) {
                settings.insert(path.to_owned(), names.join(", ").into());
            }
            for (name, item) in names.iter().zip(items) {
                flatten(&below(name), item, settings);
                settings.shift_remove(&below(&format!("{name}.type")));
            }
        }
        value => drop(settings.insert(path.to_owned(), value.clone())),
    }
}

/// Each item's type, numbered from its second use on, or else its index.
fn item_names(items: &[Value]) -> Vec<String> {
    let name = |(index, item): (usize, &Value)| {
        let Some(kind) = item["type"].as_str() else { return index.to_string() };
        match items[..index].iter().filter(|earlier| earlier["type"] == kind).count() {
            0 => kind.to_owned(),
            earlier => format!("{kind}#{}", earlier + 1),
        }
    };
    items.iter().enumerate().map(name).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_more_transform_is_one_difference() {
        let (resize, flip) = (json!({"type": "Resize", "size": [8, 8]}), json!({"type": "Flip"}));
        let one = json!({"output_dir": "a", "lr": 0.1, "ops": [resize]});
        let other = json!({"output_dir": "b", "lr": 0.1, "ops": [flip, resize], "seed": 1});
        let rows = rows(&differing(&[Some(one), None, Some(other)]));
        let lines: Vec<_> =
            rows.iter().map(|(key, cells)| format!("{key}: {}", cells.join(" | "))).collect();
        assert_eq!(lines, ["ops: Resize | - | Flip, Resize", "seed: - | - | 1"]);
    }
}
