//! Predictions as labels, which railkit reads back.

use std::fs;
use std::path::Path;

use railkit::predictor::{BBox, Image, Size};
use railkit_vision::Dataset;
use railkit_vision::dataset::{DataFolder, Split};
use serde_json::{Value, json};

use crate::binary::{fails, railkit, succeeds};
use crate::predict::place;
use crate::stored_run::{fixtures, rows};

const PREDICT: [&str; 8] = [
    "predict",
    "run-v1",
    "photos",
    "--output-dir",
    "photos/found",
    "--threshold=0.15",
    "--save-txt",
    "--save-crops",
];

fn read(path: &Path) -> Dataset {
    DataFolder::new(path, Split::Train).layout().unwrap().open(Split::Train).unwrap()
}

#[test]
fn coco_yolo_and_crops_hold_the_detections_on_the_original_images() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/a.png", "photos/images/a.png", "photos/a.bmp"]);
    Image::filled(Size::new(64, 64), [30; 3])
        .unwrap()
        .save(folder.join("photos/blank.png"))
        .unwrap();
    fs::write(folder.join("photos/broken.png"), "no picture").unwrap();
    let original = Image::open(folder.join("shapes.png")).unwrap();
    // The second call finds the first one's files in the folder that it searches.
    for _ in 0..2 {
        let output = railkit(folder, &[&PREDICT[..], &["--json"]].concat()).output().unwrap();
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), &summary["images"]), (Some(1), &json!(4)), "{summary}");
        assert_eq!(summary["failed"][0]["file_name"], "broken.png");
    }
    let found = folder.join("photos/found");
    let all = rows(&found.join("detections.json"));
    let expected = Vec::from_iter(all.iter().filter(|row| row["file_name"] == "a.png"));
    assert!(!expected.is_empty() && all.len() == 3 * expected.len(), "{all:?}");

    for name in ["predictions.coco.json", "yolo"] {
        let dataset = read(&found.join(name));
        let (empty, labelled): (Vec<_>, Vec<_>) =
            dataset.records().iter().partition(|record| record.annotations.is_empty());
        assert!(empty.len() == 1 && empty[0].path.ends_with("blank.png") && labelled.len() == 3);
        for record in labelled {
            assert_eq!(record.image().unwrap(), original, "{}", record.path.display());
            assert_eq!(record.annotations.len(), expected.len());
            for (annotation, row) in record.annotations.iter().zip(&expected) {
                let bbox = BBox::from_xywh(serde_json::from_value(row["bbox"].clone()).unwrap());
                assert!(BBox::from_xywh(annotation.bbox).iou(bbox) > 0.999);
                assert_eq!(dataset.categories()[annotation.class].name, row["category_name"]);
            }
        }
        succeeds(&found, &["data", "check", name]);
    }
    let coco: Value =
        serde_json::from_slice(&fs::read(found.join("predictions.coco.json")).unwrap()).unwrap();
    assert_eq!(coco["info"]["failed"][0]["file_name"], "broken.png");

    let crops = railkit_vision::dataset::image_files(&found.join("crops")).unwrap();
    assert_eq!(crops.len(), all.len());
    let told =
        succeeds(folder, &["predict", "run-v1", "photos/found/crops", "--output-dir", "again"]);
    assert!(told.contains(&format!(" {} images", all.len())), "{told}");
}

#[test]
fn corrected_labels_are_kept_and_outdated_ones_go() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/a.png", "photos/b.png"]);
    succeeds(folder, &PREDICT);
    for name in ["yolo/labels/a.txt", "predictions.coco.json"] {
        let file = folder.join("photos/found").join(name);
        fs::write(&file, "corrected").unwrap();
        let message = fails(folder, &PREDICT);
        assert!(
            message.contains("--force") && fs::read(&file).unwrap() == b"corrected",
            "{message}"
        );
        succeeds(folder, &[&PREDICT[..], &["--force"]].concat());
    }
    fs::remove_file(folder.join("photos/b.png")).unwrap();
    succeeds(folder, &PREDICT);
    assert_eq!(read(&folder.join("photos/found/yolo")).len(), 1);
    assert!(!folder.join("photos/found/yolo/labels/b.txt").exists());
}

#[test]
fn predictions_within_a_data_folder_do_not_become_its_labels() {
    let project = crate::project::Project::new();
    project.write("set", "train", 1..9);
    let (run, before) = (fixtures(), read(&project.path("set")));
    for (output, flag) in [("set/found", "--save-txt"), ("set", "--no-pictures")] {
        let run = run.path().join("run-v1");
        let words =
            ["predict", run.to_str().unwrap(), "set/train", "--threshold=0", "--output-dir"];
        succeeds(&project.path(""), &[&words[..], &[output, flag]].concat());
        assert_eq!(read(&project.path("set")).records(), before.records());
    }
}
