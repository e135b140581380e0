//! Folders with more than one reading, with files that nothing explains, and with clutter.

use railkit_vision::dataset::{LabelFormat, Layout, ProblemKind, Split};

use crate::sketch::{assert_read, sketched, summary, voc};

const YOLO: &str = "data.yaml = train: images/train\nval: images/val\nnames: [dog]
    | images/train/a.jpg labels/train/a.txt images/val/b.jpg labels/val/b.txt";
const YOLO_READ: &str = "yolo train: images/train/a.jpg val: images/val/b.jpg";

#[test]
fn the_format_that_explains_the_most_is_read() {
    assert_read(&[
        (&format!("{YOLO} | annotations/instances_val.json < b.jpg"), YOLO_READ),
        (
            "data.yaml = train: [a.jpg]\nval: [b.jpg]\nnames: [dog] | a.jpg a.txt b.jpg b.txt | all.json < a.jpg b.jpg",
            "yolo train: a.jpg val: b.jpg",
        ),
        (&format!("train.json < a.jpg | a.jpg | a.xml = {}", voc("Dog", 11)), "coco train: a.jpg"),
        ("images/a.jpg labels/a.txt xml/a.xml", "voc train: images/a.jpg"),
        ("train/a.jpg train/a.xml | train_labels.csv < a.jpg", "voc train: train/a.jpg"),
        ("cat/a.jpg dog/a.jpg | data.yaml = nc: 2", "classes train: cat/a.jpg=cat dog/a.jpg=dog"),
    ]);
}

#[test]
fn readings_that_disagree_are_refused_until_a_format_is_named() {
    let other_box = format!("train.json < a.jpg | a.jpg | a.xml = {}", voc("dog", 20));
    assert_read(&[
        (&other_box, "error..train.json..\"a.jpg\" different boxes..--label-format voc"),
        (
            &format!("train.json < a.jpg | a.jpg | a.xml = {}", voc("cat", 10)),
            "error..different boxes",
        ),
        (
            &format!("{YOLO} | train.csv < b.jpg | val.csv < a.jpg"),
            "error..different splits..--label-format csv",
        ),
        (
            &format!("images/a.jpg new/a.xml | old/a.xml = {}", voc("dog", 20)),
            "error..new/a.xml..old/a.xml",
        ),
        (
            "train.csv < a.jpg | train2.csv = a.jpg,1,1,5,5,dog | a.jpg",
            "error..train.csv..train2.csv",
        ),
        ("ann/a.xml one/a.jpg | two/a.jpg = other", "voc train: !ann/a.xml !one !two"),
    ]);
    assert_eq!(summary(&sketched(&other_box), "", Some(LabelFormat::Coco)), "coco train: a.jpg");
}

#[test]
fn all_label_files_of_a_split_are_used() {
    assert_read(&[
        (
            "train_batch1.json < a.jpg | train_batch2.json < a.jpg b.jpg | images/a.jpg images/b.jpg",
            "coco train: images/a.jpg images/b.jpg",
        ),
        (
            "all.json < a.jpg b.jpg | train.json < b.jpg | val.json < a.jpg | a.jpg b.jpg",
            "coco train: b.jpg val: a.jpg",
        ),
        ("trainval.json < a.jpg b.jpg | val.json < a.jpg | a.jpg b.jpg", "coco train: a.jpg b.jpg"),
        ("train.json < a.jpg | val.json < | a.jpg", "coco train: a.jpg"),
        ("test.json < a.jpg | a.jpg", "coco test: a.jpg"),
        (
            "all.json < a.jpg b.jpg | train.txt = b | val.txt = a | a.jpg b.jpg",
            "coco train: b.jpg val: a.jpg",
        ),
        (
            "all.json < a.jpg b.jpg | train/b.jpg val/a.jpg",
            "coco train: train/b.jpg val: val/a.jpg",
        ),
        (
            "all.csv < train/a.jpg val/a.jpg | train/a.jpg val/a.jpg",
            "csv train: train/a.jpg val: val/a.jpg",
        ),
    ]);
}

#[test]
fn what_nothing_explains_is_fatal() {
    assert_read(&[
        (
            &format!("{YOLO} | labels/train/lost.txt"),
            &format!("{YOLO_READ} !labels/train/lost.txt"),
        ),
        (
            &format!("{YOLO} | images/more/c.jpg labels/more/c.txt"),
            &format!("{YOLO_READ} !images/more"),
        ),
        (&format!("{YOLO} | more/c.jpg"), &format!("{YOLO_READ} !more")),
        (
            &format!("{YOLO} | images/train/c.jpg images/train/c.xml"),
            &format!("{YOLO_READ} !images/train"),
        ),
        (&format!("{YOLO} | old/a.txt = 0 0.1 0.1 0.1 0.1"), &format!("{YOLO_READ} !old/a.txt")),
        ("train.json < a.jpg | more.json < b.jpg | a.jpg b.jpg", "coco train: a.jpg !more.json"),
        ("train.json < a.jpg | val.json = | a.jpg", "coco train: a.jpg !val.json"),
        ("train.json = {\"images\": [ | val.json < a.jpg | a.jpg", "error..train.json"),
        (
            "ImageSets/Main/train.txt = a | Annotations/a.xml Annotations/b.xml JPEGImages/a.jpg JPEGImages/b.jpg",
            "voc train: JPEGImages/a.jpg !Annotations",
        ),
        ("a.jpg a.json b.jpg | b.json = {\"sha", "labelme train: a.jpg !b.json"),
        (
            "ann/one/a.xml ann/one/b.xml ann/two/c.xml img/one/a.jpg img/two/b.jpg img/two/c.jpg",
            "voc train: img/one/a.jpg img/one/b.jpg? img/two/c.jpg",
        ),
        (
            "cat/a.jpg cat/a.HEIC dog/a.jpg fox/b.HEIC",
            "classes train: cat/a.jpg=cat dog/a.jpg=dog !fox/b.HEIC",
        ),
        ("a.jpg a.xml b.CR2", "voc train: a.jpg !b.CR2"),
    ]);
    let folder = sketched(&format!("{YOLO} | more/c.jpg"));
    let layout = Layout::detect(&folder.path("")).unwrap();
    for split in [Split::Train, Split::Val] {
        let [problem] = &layout.open(split).unwrap().problems()[..] else { panic!("{split}") };
        assert!(problem.kind == ProblemKind::Unexplained && problem.detail.contains("c.jpg"));
    }
}

#[test]
fn formats_that_are_not_read_are_not_taken_for_class_folders() {
    for (labels, format) in [
        (
            r#"export.json = [{"annotations": [{"result": [{"from_name": 1, "to_name": 2}]}]}]"#,
            "Label Studio",
        ),
        (r#"one/a.json = [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}]"#, "Create ML"),
        ("annotations.xml = <annotations><track id=\"0\"/></annotations>", "video"),
        ("one/a.txt = Car 0 0 0 1 1 5 5 0 0 0 0 0 0 0", "KITTI"),
        ("one/_annotations.txt = a.jpg 1,1,5,5,0", "Keras"),
        ("boxes.csv = image_id,bbox\na,\"[1,1,5,5]\"", "other columns"),
    ] {
        let folder = sketched(&format!("one/a.jpg two/b.jpg | {labels}"));
        let found = summary(&folder, "", None);
        assert!(found.starts_with("error") && found.contains(format), "{found}");
        assert!(summary(&folder, "", Some(LabelFormat::Classes)).starts_with("classes train"));
    }
}

#[test]
fn clutter_stops_nothing() {
    let clutter = r#"README.md = x | LICENSE.txt = MIT | example.jpg docs/figure.png preview/train_0.jpg
        | val_results.json = [{"image_id": 1, "bbox": [1, 1, 5, 5], "score": 1}]
        | predictions.json = {"images": [], "annotations": [{"image_id": 1, "score": 1}]}
        | stats.json = {"images": 2, "annotations": 2} | results.txt = 1 0.5 0.4 0.3 0.2
        | submission.csv = image,xmin,ymin,xmax,ymax,score | labels.cache = x
        | run/metrics.jsonl = | run/train.json = | run/a.jpg test/z.jpg
        | found/detections.json = [{"category_name": "dog"}] | found/a.jpg
        | runs/detect/predict/labels/a.txt = 0 0.1 0.1 0.1 0.1 0.9"#;
    let split_classes = "train/cat/a.jpg train/dog/a.jpg";
    assert_read(&[
        (&format!("{YOLO} | {clutter}"), YOLO_READ),
        (
            &format!("train.json < a.jpg | images/a.jpg images/b.jpg | {clutter}"),
            "coco train: images/a.jpg",
        ),
        (&format!("Annotations/a.xml JPEGImages/a.jpg | {clutter}"), "voc train: JPEGImages/a.jpg"),
        (
            &format!("{split_classes} | {clutter}"),
            "classes train: train/cat/a.jpg=cat train/dog/a.jpg=dog",
        ),
    ]);
}

#[cfg(unix)]
#[test]
fn pipes_and_circular_links_are_passed_over() {
    let folder = sketched(&format!("{YOLO} | images/train/c.jpg"));
    let pipes =
        ["images/train/camera.jpg", "labels/train/c.txt", "val.json"].map(|n| folder.path(n));
    assert!(std::process::Command::new("mkfifo").args(pipes).status().unwrap().success());
    std::os::unix::fs::symlink(folder.path(""), folder.path("again")).unwrap();
    let wanted = "yolo train: images/train/a.jpg images/train/c.jpg=[] val: images/val/b.jpg";
    assert_eq!(summary(&folder, "", None), wanted);
}
