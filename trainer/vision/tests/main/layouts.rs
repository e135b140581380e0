//! Recognising folders.

use railkit_vision::dataset::{Layout, Split};

use crate::folder::{Folder, problems};
use crate::voc::xml;

pub const COCO: &str = r#"{"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "dog"}],
    "annotations": [{"image_id": 1, "category_id": 1, "score": 1, "bbox": [1, 1, 5, 5]}]}"#;

/// Fills each named file with what its extension calls for.
fn folder_of(files: &str) -> Folder {
    let folder = Folder::new();
    for name in files.split(' ') {
        match name.rsplit('.').next().unwrap() {
            "json" => drop(folder.write(name, COCO)),
            "xml" => drop(folder.write(name, xml("a.jpg", "dog", "1"))),
            "yaml" => drop(folder.write(
                name,
                "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [dog]",
            )),
            "txt" if name.contains("ImageSets") || name.contains("classes") => {
                drop(folder.write(name, "a"))
            }
            "txt" => drop(folder.write(name, "0 0.5 0.5 0.2 0.2")),
            _ => folder.images(&[name]),
        }
    }
    folder
}

#[test]
fn the_usual_layouts_are_recognised_and_their_images_found() {
    for (files, said) in [
        (
            "annotations/instances_train2017.json annotations/instances_val2017.json annotations/captions_val2017.json train2017/a.jpg val2017/a.jpg",
            "COCO JSON with train in annotations/instances_train2017.json, val in annotations/instances_val2017.json",
        ),
        (
            "train/_annotations.coco.json train/a.jpg valid/_annotations.coco.json valid/a.jpg",
            "COCO JSON with train in train/_annotations.coco.json, val in valid/_annotations.coco.json",
        ),
        (
            "train/train.json train/a.jpg val/train.json val/a.jpg",
            "COCO JSON with train in train/train.json, val in val/train.json",
        ),
        (
            "annotations/instances_default.json images/default/a.jpg",
            "COCO JSON with train in annotations/instances_default.json",
        ),
        (
            "train.json test.json JPEGImages/a.jpg",
            "COCO JSON with train in train.json, test in test.json",
        ),
        (
            "data.yaml train/images/a.jpg train/labels/a.txt valid/images/a.jpg valid/labels/a.txt",
            "YOLO text with train in train/images, val in valid/images",
        ),
        ("classes.txt images/a.jpg labels/a.txt", "YOLO text with train in images"),
        (
            "VOCdevkit/VOC2007/Annotations/a.xml VOCdevkit/VOC2007/JPEGImages/a.jpg VOCdevkit/VOC2007/ImageSets/Main/train.txt VOCdevkit/VOC2007/ImageSets/Main/val.txt VOCdevkit/VOC2007/ImageSets/Main/trainval.txt VOCdevkit/VOC2007/ImageSets/Main/dog_val.txt",
            "Pascal VOC with train in ImageSets/Main/train.txt, val in ImageSets/Main/val.txt",
        ),
        (
            "Annotations/a.xml JPEGImages/a.jpg ImageSets/Main/trainval.txt ImageSets/Main/val.txt",
            "Pascal VOC with train in ImageSets/Main/trainval.txt",
        ),
        (
            "train/a.xml train/a.jpg valid/a.xml valid/a.jpg",
            "Pascal VOC with train in train, val in valid",
        ),
        ("annotations/a.xml images/a.jpg", "Pascal VOC with train in DIR"),
        ("a.xml a.jpg", "Pascal VOC with train in DIR"),
        (
            "Train/cat/a.jpg Train/dog/a.jpg Test/cat/a.jpg __MACOSX/Train/a.jpg",
            "class folders with train in Train, test in Test",
        ),
        ("bus/a.jpg bus/._a.jpg train/a.jpg .cache/a.jpg", "class folders with train in DIR"),
    ] {
        let folder = folder_of(files);
        let layout = Layout::detect(&folder.path("")).expect(files);
        assert_eq!(layout.to_string().replace(folder.path("").to_str().unwrap(), "DIR"), said);
        for split in Split::ALL.into_iter().filter(|&split| layout.has(split)) {
            let dataset = layout.open(split).unwrap();
            assert_eq!(problems(&dataset), [], "{files}");
            let record = &dataset.records()[0];
            assert_eq!(
                record.annotations.len(),
                usize::from(!layout.is_classification()),
                "{files}"
            );
            assert!(
                split == Split::Train || !record.path.to_string_lossy().contains("/train"),
                "{files}"
            );
        }
    }
}

#[test]
fn a_folder_without_labels_says_what_was_expected() {
    let message = Layout::detect(&folder_of("photos/a.jpg").path("")).unwrap_err().to_string();
    assert!(message.contains("no labels found"), "{message}");
    for name in ["train.json", "data.yaml"] {
        let folder = Folder::new();
        folder.write(name, "");
        assert!(Layout::detect(&folder.path("")).unwrap_err().to_string().contains(name));
    }
}
