//! `railkit predict` and the `Predictor`, with the stored run's model.

use std::fs;
use std::path::Path;

use railkit::predictor::{Image, Predictor};
use railkit_checkpoint::Weights;
use railkit_vision::{Interpolation, Size};
use serde_json::{Value, json};

use crate::binary::{fails, railkit, succeeds};
use crate::stored_run::{copy, fixtures, rows};

pub fn predict(folder: &Path, words: &[&str]) -> Vec<Value> {
    succeeds(folder, &[&["predict", "--output-dir", "found"], words].concat());
    rows(&folder.join("found/detections.json"))
}

pub fn place(folder: &Path, names: &[&str]) {
    for path in names.iter().map(|name| folder.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Image::open(folder.join("shapes.png")).unwrap().save(path).unwrap();
    }
}

#[test]
fn a_program_gets_boxes_in_the_images_own_pixels() {
    let folder = fixtures();
    let predictor = Predictor::load(folder.path().join("run-v1")).unwrap();
    let image = Image::open(folder.path().join("shapes.png")).unwrap();
    let best = predictor.detect(&image, 0.1).unwrap()[0];
    let stored = &rows(&folder.path().join("shapes.json"))[0];
    assert_eq!(predictor.categories()[best.class].name, stored["category_name"]);

    let stretched = image.resized(Size::new(64 * 3, 64 * 2), Interpolation::default()).unwrap();
    let expected = railkit::predictor::BBox::new(
        best.bbox.x0 * 3.0,
        best.bbox.y0 * 2.0,
        best.bbox.x1 * 3.0,
        best.bbox.y1 * 2.0,
    );
    assert!(
        predictor.detect(&stretched, 0.1).unwrap().iter().any(|one| one.bbox.iou(expected) > 0.85)
    );
    assert!(predictor.classify(&image).is_err());
}

#[test]
fn images_of_one_name_keep_their_own_rows_and_pictures() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["a/x.png", "a/deep/é y.bmp", "b/x.png"]);
    let mut names: Vec<_> = predict(folder, &["run-v1", "a", "b", "a/x.png", "--threshold", "0,1"])
        .iter()
        .map(|row| row["file_name"].clone())
        .collect();
    names.dedup();
    assert_eq!(json!(names), json!(["deep/é y.bmp", "a/x.png", "b/x.png"]));
    for picture in ["x.png", "x.3.png", "deep/é y.bmp.jpg"] {
        assert_ne!(
            Image::open(folder.join("found").join(picture)).unwrap().pixels(),
            Image::open(folder.join("shapes.png")).unwrap().pixels()
        );
    }
}

#[test]
fn no_input_and_no_runs_file_is_overwritten() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/x.png"]);
    assert!(
        fails(folder, &["predict", "run-v1", "photos", "--output-dir", "photos"])
            .contains("would replace")
    );
    assert!(
        fails(folder, &["predict", "run-v1", "photos", "--output-dir", "run-v1"])
            .contains("would be lost")
    );
    for _ in 0..2 {
        assert!(
            succeeds(folder, &["predict", "run-v1", "photos", "--output-dir", "photos/found"])
                .contains(" 1 image")
        );
    }
}

#[test]
fn a_broken_image_fails_the_command_but_not_the_others() {
    let folder = fixtures();
    let folder = folder.path();
    fs::write(folder.join("broken.jpg"), "not a picture").unwrap();
    let words = [
        "predict",
        "run-v1",
        "broken.jpg",
        "shapes.png",
        "--output-dir",
        "found",
        "--threshold",
        "0.1",
    ];
    assert!(fails(folder, &words).contains("broken.jpg"));
    assert_eq!(rows(&folder.join("found/detections.json"))[0]["file_name"], "shapes.png");
}

#[test]
fn folds_are_fused_and_an_absent_one_is_reported() {
    let folder = fixtures();
    let folder = folder.path();
    ["cv/fold0", "cv/fold2"]
        .into_iter()
        .for_each(|fold| copy(&folder.join("run-v1"), &folder.join(fold)));
    let single = predict(folder, &["run-v1", "shapes.png", "--threshold", "0.1"]);
    assert_eq!(predict(folder, &["cv", "shapes.png", "--threshold", "0.1"]), single);

    let words = ["predict", "cv", "shapes.png", "--output-dir", "found"];
    let told = String::from_utf8(railkit(folder, &words).output().unwrap().stderr).unwrap();
    assert!(
        told.contains("no run of the folds [1]") && told.matches("model_best").count() == 2,
        "{told}"
    );
    assert!(fails(folder, &[&words[..], &["--fold", "1"]].concat()).contains("no run of fold 1"));
    assert_ne!(
        predict(folder, &["run-v1", "shapes.png", "--threshold", "0.1", "--mode", "all"]),
        single
    );
}

#[test]
fn weights_that_cannot_predict_say_why() {
    let folder = fixtures();
    let folder = folder.path();
    let mut weights = Weights::load(folder.join("run-v1/model_best.safetensors")).unwrap();
    let refusal = |weights: &Weights| {
        weights.save(folder.join("other.safetensors")).unwrap();
        fails(
            folder,
            &[
                "predict",
                "run-v1",
                "shapes.png",
                "--with",
                "other.safetensors",
                "--output-dir",
                "found",
            ],
        )
    };
    weights.tensors.pop_first();
    assert!(refusal(&weights).contains("1 missing"));
    weights.metadata.insert("categories".into(), r#"[{"id": 1, "name": "cat"}]"#.into());
    assert!(refusal(&weights).contains("different classes"));
    weights.metadata.clear();
    assert!(refusal(&weights).contains("does not say which model"));
}

#[test]
fn a_coco_file_lends_its_ids() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/listed.png", "photos/other.png"]);
    let best = rows(&folder.join("shapes.json")).swap_remove(0);
    let categories = json!([{"id": 7, "name": "triangle"}, {"id": 8, "name": "ellipse"}, {"id": 9, "name": "rectangle"}]);
    let class = &categories
        .as_array()
        .unwrap()
        .iter()
        .find(|class| class["name"] == best["category_name"])
        .unwrap()["id"];
    let truth = json!({
        "images": [{"id": 42, "file_name": "listed.png", "width": 64, "height": 64}],
        "annotations": [{"id": 1, "image_id": 42, "category_id": class, "bbox": best["bbox"]}],
        "categories": categories,
    });
    fs::write(folder.join("gt.json"), truth.to_string()).unwrap();
    predict(folder, &["run-v1", "photos", "--gt", "gt.json", "--threshold", "0", "--no-pictures"]);
    let scores = succeeds(
        folder,
        &["eval", "--gt", "gt.json", "--results", "found/detections.json", "--json"],
    );
    assert!(
        serde_json::from_str::<Value>(&scores).unwrap()["stats"]["AP"].as_f64().unwrap() > 0.99,
        "{scores}"
    );
    assert_eq!(railkit_vision::dataset::image_files(&folder.join("found")).unwrap().len(), 0);
}
