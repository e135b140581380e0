//! `report.html`, and predicting with a classifier, on runs of a few steps.

use std::fs;
use std::path::Path;

use railkit_vision::dataset::Shapes;
use railkit_vision::{Image, Size};
use serde_json::{Value, json};

use crate::binary::succeeds;
use crate::stored_run::rows;

const MARKUP: &str = "<img src=x> & 'co'";

fn report(folder: &Path, words: &[&str]) -> String {
    let small = [
        "train",
        "--data",
        "data",
        "--output-dir",
        "run",
        "--image-size",
        "32",
        "--batch-size",
        "4",
        "-d",
        "cpu",
    ];
    succeeds(folder, &[&small, words].concat());
    let page = fs::read_to_string(folder.join("run/report.html")).unwrap();
    assert!(page.contains("&#60;img src=x&#62; &#38; ") && !page.contains("<img src=x"));
    assert!(page.contains("<polyline") && page.contains("data:image/jpeg;base64,"));
    assert!(page.contains("<table id=confusion>") && !page.contains("://"));
    page
}

#[test]
fn a_detectors_report_is_self_contained_and_keeps_class_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    for split in ["train", "val"] {
        let mut shapes = Shapes::default();
        (shapes.images, shapes.width, shapes.height) = (8, 32, 32);
        shapes.seed = split.len() as u64;
        shapes.write(&data, split).unwrap();
        let file = data.join(format!("{split}.json"));
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("ellipse", MARKUP)).unwrap();
    }
    let page = report(
        folder.path(),
        &["--epochs", "1", "-u", "CenterNet.backbone=TinyNet", "pretrained=false"],
    );
    let logged = fs::read_to_string(folder.path().join("run/metrics.jsonl")).unwrap();
    assert!(logged.contains("\"AP/triangle\":") && !page.contains("AP/triangle"));

    succeeds(folder.path(), &["train", "--test-only", "-t", "run", "--output-dir", "scored"]);
    let scored = fs::read_to_string(folder.path().join("scored/report.html")).unwrap();
    let errors = |page: &str| {
        page[page.find("<h2>AP per").unwrap()..page.find("<h2>Config").unwrap()].to_owned()
    };
    assert!(scored.contains("An evaluation on 8 images") && errors(&scored) == errors(&page));
    assert!(
        page.contains("AP per class on val")
            && page.contains("<td>triangle<td>")
            && page.contains("AP lost to each kind of error")
    );
}

#[cfg(unix)]
#[test]
fn a_classifier_reports_and_predicts_its_classes() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for split in ["train", "val"] {
        for (class, color) in [(MARKUP, [250, 0, 0]), ("blue", [0, 0, 250])] {
            let class = folder.join("data").join(split).join(class);
            fs::create_dir_all(&class).unwrap();
            for index in 0..8 {
                let color = [color[0], 2 * index + u8::from(split == "val"), color[2]];
                let image = Image::filled(Size::new(32, 32), color).unwrap();
                image.save(class.join(format!("{index}.png"))).unwrap();
            }
        }
    }
    let page = report(folder, &["-c", "classifier_small", "--epochs", "10"]);
    assert!(page.contains("<td>blue<td>8<td class=bar style=\"--share:100.0%\">1.000"), "{page}");

    succeeds(folder, &["predict", "run", "data/val", "--output-dir", "found", "--mode", "final"]);
    let rows = rows(&folder.join("found/detections.json"));
    assert_eq!(rows.len(), 16);
    assert!(rows.iter().all(|row| {
        row["file_name"].as_str().unwrap().starts_with(row["category_name"].as_str().unwrap())
    }));
    for results in ["found/detections.json", "run/predictions.json"] {
        let scores = succeeds(folder, &["eval", "--gt", "data", "--results", results, "--json"]);
        let scores: Value = serde_json::from_str(&scores).unwrap();
        assert_eq!(
            (&scores["stats"]["balanced_accuracy"], &scores["images"]),
            (&json!(1.0), &json!(16))
        );
    }
    let summary: Value =
        serde_json::from_slice(&fs::read(folder.join("run/summary.json")).unwrap()).unwrap();
    assert_eq!(summary["best"]["metric"], "balanced_accuracy");
    assert_eq!(summary["splits"]["val"]["scores"]["recall/blue"], 1.0);
}
