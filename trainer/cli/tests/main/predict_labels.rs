//! `railkit predict` where it meets labels, other weights and its own threshold.

use std::fs;
use std::path::Path;

use railkit::predictor::{Image, Predictor};
use railkit_checkpoint::Weights;
use serde_json::{Value, json};

use crate::binary::{fails, succeeds};
use crate::predict::{place, predict};
use crate::stored_run::{fixtures, rows};

fn ap(folder: &Path, gt: &str) -> f64 {
    let scores =
        succeeds(folder, &["eval", "--gt", gt, "--results", "found/detections.json", "--json"]);
    serde_json::from_str::<Value>(&scores).unwrap()["stats"]["AP"].as_f64().unwrap()
}

/// Writes the stored weights again, with this metadata.
fn weights_with(folder: &Path, file: &str, key: &str, change: impl Fn(&str) -> String) {
    let mut weights = Weights::load(folder.join("run-v1/model_best.safetensors")).unwrap();
    let value = weights.metadata.entry(key.into()).or_default();
    *value = change(value);
    weights.save(folder.join(file)).unwrap();
}

#[test]
fn boxes_follow_the_labelled_size_and_namesakes_keep_their_folders() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["set/day1/a.png", "set/day2/a.png"]);
    let best = rows(&folder.join("shapes.json")).swap_remove(0);
    let doubled: Vec<_> = (0..4).map(|side| 2.0 * best["bbox"][side].as_f64().unwrap()).collect();
    let image = |id, name| json!({"id": id, "file_name": name, "width": 128, "height": 128});
    let name = best["category_name"].as_str().unwrap().to_uppercase();
    let mut labels = json!({
        "images": [image(5, "day1/a.png"), image(6, "day2/a.png")],
        "annotations": [{"image_id": 6, "category_id": 1, "bbox": doubled}],
        "categories": [{"id": 1, "name": name}],
    });
    fs::write(folder.join("set/labels.json"), labels.to_string()).unwrap();
    let words = ["run-v1", "set/day2", "--gt", "set/labels.json", "--threshold", "0"];
    let first = predict(folder, &words).swap_remove(0);
    assert_eq!(
        json!([first["image_id"], first["file_name"], first["category_id"]]),
        json!([6, "day2/a.png", 1])
    );
    assert!(ap(folder, "set/labels.json") > 0.99);

    labels["categories"][0]["name"] = json!("cat");
    fs::write(folder.join("set/labels.json"), labels.to_string()).unwrap();
    let message = fails(folder, &[&["predict", "--output-dir", "found"], &words[..]].concat());
    assert!(message.contains("no class in common"), "{message}");
}

#[test]
fn the_threshold_is_the_weights_own_and_an_ensembles_the_mean() {
    let folder = fixtures();
    let folder = folder.path();
    weights_with(folder, "low.safetensors", "threshold", |_| "0.1".into());
    assert_eq!(Predictor::load(folder.join("run-v1")).unwrap().threshold(), 0.3);
    assert_eq!(
        predict(folder, &["low.safetensors", "shapes.png"]),
        predict(folder, &["run-v1", "shapes.png", "--threshold", "0.1"])
    );
    let words =
        ["predict", "run-v1", "shapes.png", "--with", "low.safetensors", "--output-dir", "found"];
    assert!(succeeds(folder, &words).contains("threshold of 0.200"));
}

#[test]
fn an_ensemble_joins_classes_by_name() {
    let folder = fixtures();
    let folder = folder.path();
    weights_with(folder, "reversed.safetensors", "categories", |text| {
        let mut classes: Vec<Value> = serde_json::from_str(
            &text.to_uppercase().replace("\"ID", "\"id").replace("\"NAME", "\"name"),
        )
        .unwrap();
        classes.reverse();
        json!(classes).to_string()
    });
    let files =
        ["run-v1/model_best.safetensors", "reversed.safetensors"].map(|file| folder.join(file));
    let image = Image::open(folder.join("shapes.png")).unwrap();
    let best = Predictor::load(&files[0]).unwrap().detect(&image, 0.0).unwrap();
    let best = best.iter().find(|one| one.class != 1).unwrap();

    let (registry, device) =
        (railkit::components::builtin().unwrap(), railkit::predictor::Device::cpu(1).unwrap());
    let fused = Predictor::new(&registry, &files, &device).unwrap().detect(&image, 0.0).unwrap();
    // The second model has the same outputs under the opposite names.
    let score = |class| {
        fused.iter().find(|one| one.class == class && one.bbox.iou(best.bbox) > 0.55).unwrap().score
    };
    assert_eq!(score(0), score(2));
    assert!(score(0) >= best.score / 2.0);
}
