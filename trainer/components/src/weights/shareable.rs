//! A run's config as it may be passed on: in weights, ONNX files and reports.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use railkit_checkpoint::Weights;
use railkit_hub::text::without_credentials;
use regex::Regex;
use serde_json::{Map, Value};

use super::metadata::CATEGORIES;

/// The data sets that are invalid without their files. An empty `DataFolder` stands in for them.
const NEED_FILES: [&str; 4] = ["CocoDetection", "VOCDetection", "YoloDetection", "ClassFolders"];
/// The data sets that stay valid without the keys in [`PLACES`].
const MAY_LACK_FILES: [&str; 4] = ["DataFolder", "COCODataSet", "VOCDataSet", "ImageFolder"];
/// The keys by which a block names its component: a YAML tag, RT-DETR's and LAVIS's.
const KIND_KEYS: [&str; 3] = ["!", "type", "name"];
const PLACES: [&str; 5] = ["dir", "dataset_dir", "image_dir", "anno_path", "label_list"];

/// How a path starts that tells more than the layout of a project.
const ROOT: &str = r"(?:file://|~[\w.-]*|[A-Za-z]:|\.\.|\\)?[/\\]";
static WHOLE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?s)^{ROOT}(?:.*[/\\])?([^/\\]+)[/\\]*$")).expect("the pattern is valid")
});
static FOLDERS_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"([\s="'\[(,]){ROOT}(?:[^\s/\\]+[/\\])+"#)).expect("the pattern is valid")
});
/// A path that is a key of a nested dict, as in Lightning's `best_k_models`.
static FOLDERS_IN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"\.{ROOT}(?:[^/\\]+[/\\])+")).expect("the pattern is valid")
});

/// A resolved training config without credentials or any path of this machine.
///
/// The model and its transforms can still be built from it; training on it asks for `--data`.
pub fn shareable(config: &Value) -> Value {
    let mut shared = config.clone();
    if let Some(root) = shared.as_object_mut() {
        for (key, rules) in [("pretrained", "pretrained_rules"), ("tuning", "tuning_rules")] {
            if config[key].as_str().is_some_and(|source| !railkit_hub::is_remote(source)) {
                root.shift_remove(key);
                root.shift_remove(rules);
            }
        }
        // It excused one file, and must not excuse the next fine-tuning's.
        root.shift_remove("allow_missing");
        // A block under a component's name holds the defaults of every use of that component.
        root.retain(|key, _| !NEED_FILES.contains(&key.as_str()));
        for (key, block) in root {
            if let (true, Some(block)) = (MAY_LACK_FILES.contains(&&**key), block.as_object_mut()) {
                remove_places(block);
            }
        }
    }
    clean(&mut shared, config);
    shared
}

/// Removes paths and credentials from weights of any origin.
pub fn make_shareable(weights: &mut Weights) {
    // Class names may look like paths, as Open Images' `/m/01g317` does.
    for (_, text) in weights.metadata.iter_mut().filter(|(key, _)| *key != CATEGORIES) {
        match serde_json::from_str::<Value>(text) {
            Ok(value) if value == shareable(&value) => {}
            Ok(value) => *text = shareable(&value).to_string(),
            Err(_) => *text = without_folders(text),
        }
    }
    clean_names(&mut weights.metadata);
    clean_names(&mut weights.tensors);
}

fn clean_names<T>(named: &mut BTreeMap<String, T>) {
    let telling: Vec<_> = named.extract_if(.., |name, _| FOLDERS_IN_NAME.is_match(name)).collect();
    for (index, (name, value)) in telling.into_iter().enumerate() {
        let mut name = FOLDERS_IN_NAME.replace_all(&name, ".").into_owned();
        while named.contains_key(&name) {
            name += &format!("#{index}");
        }
        named.insert(name, value);
    }
}

fn clean(node: &mut Value, config: &Value) {
    match node {
        Value::String(name) if NEED_FILES.contains(&name.as_str()) => {
            *node = serde_json::json!({"type": name});
            clean(node, config);
        }
        Value::String(text) => *text = without_folders(text),
        Value::Array(items) => items.iter_mut().for_each(|item| clean(item, config)),
        Value::Object(block) => {
            let mut kinds = KIND_KEYS.iter().filter_map(|key| block.get(*key)?.as_str());
            let kind = kinds.next().unwrap_or_default();
            if NEED_FILES.contains(&kind) {
                let transforms = block.get("transforms").or(config[kind].get("transforms"));
                let transforms = transforms.map(|ops| ("transforms".to_owned(), ops.clone()));
                *block = Map::from_iter([("type".to_owned(), "DataFolder".into())]);
                block.extend(transforms);
            } else if MAY_LACK_FILES.contains(&kind) {
                remove_places(block);
            }
            block.values_mut().for_each(|value| clean(value, config));
        }
        _ => {}
    }
}

fn remove_places(block: &mut Map<String, Value>) {
    block.retain(|key, _| !PLACES.contains(&key.as_str()));
}

/// `text` with each absolute path cut to its file name, and each URL without credentials.
fn without_folders(text: &str) -> String {
    let text = without_credentials(text);
    // A lone backslash starts a regular expression, not a path.
    let is_pattern = text.starts_with('\\') && !text.starts_with(r"\\");
    match WHOLE_PATH.captures(&text).filter(|_| !is_pattern) {
        Some(_)
            if std::env::home_dir().is_some_and(|home| home == std::path::Path::new(&*text)) =>
        {
            "~".to_owned()
        }
        Some(path) => path[1].to_owned(),
        None => FOLDERS_IN_TEXT.replace_all(&text, "$1").into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_data_set_loses_its_places_and_keeps_its_transforms() {
        let registry = crate::builtin().unwrap();
        let ops = json!([{"type": "Resize", "size": [32, 32]}]);
        let coco = json!({"type": "CocoDetection", "ann_file": "/ann/a.json", "img_folder": "ann"});
        for mut dataset in [
            json!({"type": "DataFolder", "dir": "/home/ann/d", "split": "val"}),
            json!({"type": "VOCDetection", "root": "ann", "ann_file": "ann.txt"}),
            json!({"type": "YoloDetection", "data": "ann/data.yaml", "split": "val"}),
            json!({"type": "ClassFolders", "root": "C:\\ann"}),
            json!({"type": "Mixed", "datasets": [coco]}),
            coco.clone(),
            json!({"type": "COCODataSet", "dataset_dir": "ann", "anno_path": "ann.json"}),
            json!({"type": "VOCDataSet", "dataset_dir": "ann", "label_list": "ann.txt"}),
            json!({"type": "ImageFolder", "image_dir": "ann"}),
            json!("CocoDetection"),
        ] {
            match dataset["type"].as_str() {
                Some("Mixed") => dataset["datasets"][0]["transforms"] = ops.clone(),
                // PaddleDetection's have one transform of their own.
                Some("COCODataSet" | "VOCDataSet" | "ImageFolder") | None => {}
                Some(_) => dataset["transforms"] = ops.clone(),
            }
            let shared = shareable(&json!({
                "val_dataloader": {"type": "DataLoader", "batch_size": 1, "dataset": dataset},
                "CocoDetection": {"ann_file": "ann.json", "transforms": ops},
            }));
            assert!(!shared.to_string().contains("ann"), "{shared}");
            let pipeline = crate::data::evaluation_transforms(&registry, &shared).unwrap();
            assert_eq!(pipeline.transforms.len(), 1, "{shared}");
        }
    }

    #[test]
    fn other_values_lose_only_folders_and_credentials() {
        let kept = json!({
            "pretrained": "timm/resnet18.a1_in1k",
            "dataset": {"type": "Shapes", "images": 8, "seed": 1},
            "params": ["^(?=.*norm).*$", "\\.bias$", "a/b", "/"],
        });
        assert_eq!(shareable(&kept), kept);
        let config = json!({
            "pretrained": "weights/r18.pth",
            "pretrained_rules": {},
            "allow_missing": ["neck"],
            "tuning": "https://ann:pw@example.org/w.pt",
            "own": ["/home/ann/my files/a.txt", "~/b/", "D:\\ann\\c", "--table=/home/ann/d -v"],
        });
        let own = ["a.txt", "b", "c", "--table=d -v"];
        assert_eq!(shareable(&config), json!({"tuning": "https://example.org/w.pt", "own": own}));
    }
}
